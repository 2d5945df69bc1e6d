"""The two priors that a fit leaves behind, and the columns that come from them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import ndtri

from ebshrink.core import tuning
from ebshrink.core.bayes.base import Rows
from ebshrink.core.bayes.lattice import Lattice, between_forms, fits_lattice
from ebshrink.core.bayes.mixture import Mixture
from ebshrink.core.bayes.tiles import tabulate
from ebshrink.core.calibration.cautious import leading_rate
from ebshrink.core.calibration.normals import equal_tailed, in_units, normal_mixture, stacked
from ebshrink.core.numerics.arrays import Array, Indices, flushed_exp, take
from ebshrink.core.numerics.slabs import probabilities
from ebshrink.core.parallel import map_blocks
from ebshrink.core.priors.model import Model
from ebshrink.core.priors.power import NO_POWER, Power

VERSION = 1
_NORMALS = ("weight", "mean", "sd")
TABLES = {"broad": _NORMALS, "cautious": _NORMALS, "leading": ("p_value", "rate")}
# For limits, in standard errors, and for the logarithms of rates.
_TOLERANCE = 1e-6
# For the tail beyond a limit, as a share of it. The lattice itself is out by more.
_EXACT, _ON_LATTICE = 1e-8, 2e-4
_LOG_TINY = -746.0
# Where it must be a normal, the null is this much narrower than any other.
_NULL_WIDTH = 1e-3
# A fit to more rows than this is scored on the lattice, however many rows it is then asked about.
# Costlier noise gets there sooner, and with longer steps.
LARGE_FIT = 5000
_STEP, _KNEE = 1 / 16, 4.0

# By rows and unit, as intervals and error rates mostly need the same one. It goes when its rows do.
_LATTICES = WeakKeyDictionary[Rows, dict[float, Lattice]]()

_Function: TypeAlias = Callable[[Rows, Mixture, float], Array]


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """What intervals and error rates need from a fit to this many `rows`, of typical standard error `unit`.

    `broad` is the prior for intervals, measured from `centre`. `cautious` is the prior of the effects that
    differ from `reference`, measured from it; the others have `null_odds`. Both have a row (weight, mean, sd)
    for each normal, in units. `leading` has a row (p-value, local rate) for each step of `leading_rates`.
    """

    rows: int
    unit: float
    centre: float
    reference: float
    broad: Array
    cautious: Array
    null_odds: float
    leading: Array
    # A row with a larger s may have no evidence. The prior alone must not make it a discovery.
    blank_error: float = math.inf
    # The prior's own, which is not saved twice. `cautious` follows it only if its reference is the centre.
    power: Power = NO_POWER

    def to_dict(self) -> dict[str, object]:
        tables = {
            name: dict(zip(columns, vars(self)[name].T.tolist(), strict=True))
            for name, columns in TABLES.items()
        }
        numbers = {name: vars(self)[name] for name in SAVED if name in TABLES or vars(self)[name] < math.inf}
        return {"version": VERSION, **numbers, **tables}

    def middle_table(self) -> Array:
        """An even mixture of the two priors, in the caller's units and measured from the reference.

        Each prior errs to one side on purpose. For one row that is safe, but ranks look surer under a
        wider prior, and in a total the errors of many rows add up.
        """
        broad, cautious = (in_units([table], [self.unit]) for table in (self.broad, self.cautious))
        broad[1] += self.centre - self.reference
        broad[2] /= tuning.STRETCH
        cautious[0] /= 1 + self.null_odds
        null = [[[self.null_odds / (1 + self.null_odds)]], [[0.0]], [[_NULL_WIDTH * broad[2].min()]]]
        table = np.hstack([broad, cautious, null])
        table[0] /= 2
        return table

    def broad_only(self) -> Self:
        """For a fit whose cautious prior saw the rows on another scale, and so cannot be mixed in."""
        unstretched = self.broad / (1.0, 1.0, tuning.STRETCH)
        return replace(
            self, reference=self.centre, cautious=unstretched, null_odds=tuning.FAR_ROWS / self.rows
        )

    def middle_model(self) -> Model:
        mixed = self.mixable
        return self.power.model(Model(0.0, normal_mixture(mixed.middle_table()), mixed.reference))

    @property
    def mixable(self) -> Self:
        return self.broad_only() if self.power and self.reference != self.centre else self

    def interval(self, rows: Rows, level: float) -> tuple[Array, Array]:
        lower, upper = Uncertainties([self]).interval(self.power.unstretched(rows, self.centre), level)
        if not self.power:
            return lower, upper
        stretch = self.power.stretch(rows.s)
        return self.centre + stretch * (lower - self.centre), self.centre + stretch * (upper - self.centre)

    def tails(self, rows: Rows) -> tuple[Array, Array, Array]:
        """Local rates: P(μ ≤ reference), P(μ ≥ reference) and P(μ = reference). NaN with no evidence."""
        power = self.power if self.reference == self.centre else Power()
        return Uncertainties([self]).tails(power.unstretched(rows, self.centre))


SAVED = [each.name for each in fields(Uncertainty) if each.name != "power"]


class Uncertainties:
    """Scores the rows of many groups at once. Row i belongs to `members[group[i]]`."""

    def __init__(self, members: Sequence[Uncertainty], group: Indices | None = None) -> None:
        self.members = members
        self.group = group if len(members) > 1 else None

    def interval(self, rows: Rows, level: float) -> tuple[Array, Array]:
        def limits(some: Rows, prior: Mixture, tolerance: float) -> Array:
            return equal_tailed(some, prior, level, tolerance) / some.s

        centre = self._for_rows([each.centre for each in self.members])
        tables = [each.broad for each in self.members]
        lower, upper = self._answers(limits, rows.shifted(centre), tables)
        return centre + lower * rows.s, centre + upper * rows.s

    def tails(self, rows: Rows) -> tuple[Array, Array, Array]:
        """As `Uncertainty.tails`."""

        def logs(some: Rows, prior: Mixture, _: float) -> Array:
            posterior = some.posterior(prior)
            return np.array(
                [posterior.log_ratio, *(np.log(each).clip(_LOG_TINY) for each in posterior.signs)]
            )

        rows = rows.shifted(self._for_rows([each.reference for each in self.members]))
        found = self._answers(logs, rows, [each.cautious for each in self.members])
        prior_log_odds = np.log(self._for_rows([each.null_odds for each in self.members]))
        # Each block's rates overwrite the logarithms that they come from.
        rates = found

        def fill(block: slice) -> None:
            log_ratio, *log_signs = found[:, block]
            log_odds = take(prior_log_odds, block) - log_ratio
            null, effect = probabilities(-np.maximum(log_odds, tuning.NULL_ODDS_POWER * log_odds))
            rates[:, block] = (
                *(np.minimum(null + effect * flushed_exp(each), 1.0) for each in log_signs),
                null,
            )

        map_blocks(fill, len(rows))
        below, above, null = rates
        self._take_leading_rates(null, rows)
        if (is_blank := rows.s > self._for_rows([each.blank_error for each in self.members])).any():
            rates[:, is_blank & (rows.size < 1) & (np.minimum(below, above) < 0.5)] = np.nan
        return rates[0], rates[1], rates[2]

    def _for_rows(self, values: Sequence[float]) -> Array | float:
        return values[0] if self.group is None else np.array(values)[self.group]

    def _columns(self, stack: Array, chosen: Indices | slice) -> Array:
        return stack if self.group is None else stack.take(self.group[chosen], axis=-1)

    def _answers(self, function: _Function, rows: Rows, tables: Sequence[Array]) -> Array:
        """`function` of each row, under its own group's table."""
        if self.group is None:
            return _under_one_prior(function, rows, self.members[0], tables[0])
        stack = in_units(tables, [each.unit for each in self.members])
        is_large = np.array([_is_large(each, rows) for each in self.members])
        # The rows of all the small groups come first, and then those of each large one.
        part = (is_large * is_large.cumsum())[self.group]
        order = np.argsort(part, kind="stable")
        small, *large = np.split(order, np.bincount(part, minlength=is_large.sum() + 1).cumsum()[:-1])

        def work(block: slice) -> Array:
            return function(rows[small[block]], normal_mixture(self._columns(stack, small[block])), _EXACT)

        parts = map_blocks(work, len(small), stack.shape[1] * rows.cost)
        for index, chosen in zip(np.flatnonzero(is_large).tolist(), large, strict=True):
            parts.append(_under_one_prior(function, rows[chosen], self.members[index], tables[index]))
        answers = np.empty((len(parts[0]), len(rows)))
        answers[:, order] = np.hstack(parts)
        return answers

    def _take_leading_rates(self, null: Array, rows: Rows) -> None:
        steps = stacked([each.leading for each in self.members], padding=(1.0, 1.0))
        # No noise is lighter than normal noise, so no other row can have a p-value within the steps.
        last = np.max(steps[0], where=steps[1] < 1, initial=0.0)
        chosen = np.flatnonzero(rows.size >= -ndtri(last / 2))
        rate = leading_rate(self._columns(steps, chosen), rows[chosen].p_value)
        null[chosen] = np.minimum(null[chosen], rate)


def _is_large(fit: Uncertainty, rows: Rows) -> bool:
    return bool(fit.rows * math.sqrt(rows.nodes) > LARGE_FIT)


def _under_one_prior(function: _Function, rows: Rows, fit: Uncertainty, table: Array) -> Array:
    prior = normal_mixture(in_units([table], [fit.unit]))

    def answers(some: Rows, tolerance: float = _EXACT) -> Array:
        return function(some, prior, tolerance)

    def on_lattice(some: Rows) -> Array:
        if fit.unit not in (known := _LATTICES.setdefault(some, {})):
            step = _STEP if some.nodes == 1 else 2 * _STEP
            known[fit.unit] = Lattice(some, unit=fit.unit, step=step, knee=_KNEE)
        lattice = known[fit.unit]
        nodes, cost = lattice.nodes, len(table) * some.cost
        return lattice.interpolate(
            np.hstack(map_blocks(lambda block: answers(nodes[block], _ON_LATTICE), len(nodes), cost))
        )

    if _is_large(fit, rows) and fits_lattice(rows):
        return on_lattice(rows)
    if _is_large(fit, rows) and len(rows) and isinstance(rows.form, np.ndarray):
        return between_forms(on_lattice, rows)
    return tabulate(answers, rows, symmetric=False, tolerance=_TOLERANCE, cost=len(table) * rows.cost)

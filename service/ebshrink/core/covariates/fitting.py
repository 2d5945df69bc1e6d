"""Fits the terms, in turn with the shape of the prior that they move."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from ebshrink.core import tuning
from ebshrink.core.covariates.axes import Axis, LabelSet, Placement, spans
from ebshrink.core.covariates.census import CovariateCensus
from ebshrink.core.covariates.dependence import Dependence, free_parameters
from ebshrink.core.covariates.design import Design, design_of
from ebshrink.core.covariates.expansion import Objective
from ebshrink.core.covariates.fisher import Fisher
from ebshrink.core.covariates.link import MODE, PI, SCALE
from ebshrink.core.covariates.links import link_of
from ebshrink.core.covariates.regression import Estimates, Regression
from ebshrink.core.covariates.residuals import residuals
from ebshrink.core.covariates.terms import Terms, moved_by
from ebshrink.core.data.dataset import ArrayDataset, Dataset
from ebshrink.core.fit.fitting import fit_prior
from ebshrink.core.numerics.arrays import Array, Mask
from ebshrink.core.priors.families.parsing import parse_prior
from ebshrink.core.priors.families.registry import FAMILIES, model_of
from ebshrink.core.priors.power import Power
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior

# The log-likelihood that a last step may still gain: in the search, under penalties, and for a plain maximum.
_ROUGH, _TOLERANCE, _PLAIN_TOLERANCE = 0.5, 0.05, 1e-8
# The last two grow by their own size with each so many rows beyond the sample, as passes grow dear.
_ROWS_PER_TOLERANCE = 1500
# The information is summed over at least this many rows, and enough to hold this many of each label.
_INFORMING_ROWS, _ROWS_PER_LABEL = 60_000, 60


@dataclass(frozen=True, eq=False)
class FittedTerms:
    terms: Terms
    design: Design
    estimates: Estimates


def fit_terms(
    asked: Prior,
    overall: Prior,
    data: Dataset,
    census: CovariateCensus,
    dependence: Dependence,
    *,
    guarded: bool,
    is_family_open: bool,
    power: Power,
    only_widens: bool,
) -> FittedTerms | None:
    """`overall` is the fit of `asked` to all the rows alike. None if no covariate earns a term.

    At every size, a search on the sample settles the base, and a fit to all the rows then chooses the terms.
    """
    if not census.axes:
        return None
    search, base, found = (
        _Search(asked, overall, data, census, dependence, guarded, power, only_widens),
        overall,
        None,
    )
    if MODE in search.wanted and not search.family.counts and (found := search.rough_mode(overall)):
        base = search.refitted(asked, found.terms, ArrayDataset.of(census.pilot)) or base
    if (found := search.fit(base, found)) is None:
        return None
    if is_family_open and asked.family == "point_laplace":
        found = search.with_better_slab(found)
    base = found.terms.base
    if search.has_shape and found.terms.moves[[SCALE, MODE], 1:].any():
        base = search.refitted(asked, found.terms, data) or base
    found = search.fit(base, found, on_all_rows=True)
    if found and _needs_last_fit(found.terms, census):
        found = search.fit(base, found, on_all_rows=True, is_last=True)
        # Strata are drawn on the sample, which may hold none of a very few rows.
        return found if found and len(found.terms.at(census.pilot).places) else None
    return found


def in_family(asked: Prior, family: str) -> Prior:
    """For a request that gave no parameter but the mode."""
    return parse_prior({"family": family, "mode": asked.mode})


def _needs_last_fit(terms: Terms, census: CovariateCensus) -> bool:
    """Guessed modes have widened the scale. But a few complete rows would give worse terms than all do."""
    if not census.incomplete & {each.name for each in terms.axes}:
        return False
    omitted = terms.at(census.pilot).omitted
    return bool(np.count_nonzero(omitted == 0) >= tuning.LEAST_COMPLETE * len(omitted))


class _Search:
    """Until its last fit, a covariate that a row lacks counts as average."""

    def __init__(
        self,
        asked: Prior,
        overall: Prior,
        data: Dataset,
        census: CovariateCensus,
        dependence: Dependence,
        guarded: bool,
        power: Power,
        only_widens: bool,
    ) -> None:
        self.power, self.only_widens, self.rule = (
            power,
            only_widens,
            data.selection.rule if data.selection else None,
        )
        self.asked, self.data, self.census, self.guarded = asked, data, census, guarded
        self.wanted, self.smooth = dependence.under(asked), dependence.smooth
        self.family = FAMILIES[asked.family]
        self.working = rows = link_of(model_of(overall)).working(census.pilot.rows, np.empty(0))
        self.free = set(free_parameters(asked))
        if MODE in self.wanted and not (self.family.can_estimate_mode or self.family.counts):
            # A family with no mode of its own is stretched about the centre of the rows.
            self.free.add(MODE)
        # The noisiest rows would hide how far the effects spread.
        self.precise = rows[rows.s <= np.median(rows.s)]
        self.unit = math.hypot(self.precise.z.std(), self.precise.s.max())
        self.penalty = tuning.TERM_PENALTY + tuning.TERM_PENALTY_PER_LOG * math.log(len(census.axes))

    @property
    def has_shape(self) -> bool:
        """Whether the family fits more than π, a scale and a mode, or has no rough fit to start from."""
        plain = (each.name for each in self.family.parameters if each.kind != "shape")
        return bool(self.family.counts or set(self.family.free(self.asked)) - set(plain))

    def rough_mode(self, overall: Prior) -> FittedTerms | None:
        """By least absolute deviations, or nearly. A point mass would cling to the first rows it met."""
        rows = self.precise
        centre = float(np.median(rows.z)) if MODE in self.free else overall.mode
        scale = float(np.abs(rows.z - centre).mean() + np.median(rows.s) / 2)
        base = Prior("laplace", lambda_=1 / scale, mode=centre)
        return self._run(base, {MODE: self.wanted[MODE]}, {SCALE, *self.free} - {PI}, None)

    def refitted(self, asked: Prior, terms: Terms, data: Dataset) -> Prior | None:
        """The family's own fit, guard included, to the rows as a typical row's prior sees them."""
        family, centre = FAMILIES[asked.family], terms.link.centre
        centre = float(terms.tables[MODE, 0]) if terms.moves[MODE, 0] else centre
        asked = asked if asked.mode == ESTIMATE or family.counts else asked.replace(mode=centre)
        if not family.free(asked):
            return asked
        if self.rule or self.only_widens:
            # Residuals were not selected by the rule, and overstated errors would narrow the base.
            return None
        left = residuals(data, self.census, terms, centre, were_fitted=self.guarded)
        return fit_prior(asked, left, self.guarded).prior if left else None

    def with_better_slab(self, found: FittedTerms) -> FittedTerms:
        """A Laplace slab suits mixed scales. Once the terms have parted them, a normal may do better."""
        normal = in_family(self.asked, "point_normal")
        base = self.refitted(normal, found.terms, ArrayDataset.of(self.census.pilot))
        rival = self.fit(base, found) if base else None
        least = found.estimates.score(self.penalty)
        return rival if rival and rival.estimates.score(self.penalty) > least else found

    def fit(
        self, base: Prior, earlier: FittedTerms | None, *, on_all_rows: bool = False, is_last: bool = False
    ) -> FittedTerms | None:
        """The last fit tries no new term, and sees only the rows whose own modes are known."""
        wanted, free = self.wanted, self.free
        if model_of(base).pi == 1:
            wanted, free = {MODE: wanted.get(MODE, ())}, free & {MODE}
        return self._run(base, wanted, free, earlier, on_all_rows=on_all_rows, is_last=is_last)

    def _run(
        self,
        base: Prior,
        wanted: Mapping[int, Sequence[str]],
        free: set[int],
        earlier: FittedTerms | None,
        *,
        on_all_rows: bool = False,
        is_last: bool = False,
    ) -> FittedTerms | None:
        if not any(axis.name in names for axis in self.census.axes for names in wanted.values()):
            return None
        kept = earlier.terms if earlier and is_last else None
        axes, pilot, model = kept.axes if kept else self.census.axes, self.census.pilot, model_of(base)
        mass = Placement.of(axes, pilot).totals(np.ones((1, len(pilot))))[0]
        options = {"smooth": self.smooth, "guarded": self.guarded}
        design = design_of(axes, wanted, intercepts=sorted(free), mass=mass, unit=self.unit, **options)
        logit_pi = float(logit(max(model.pi, tuning.LEAST_STARTING_PI) if PI in free else model.pi))
        start = _start(design, earlier, base, logit_pi)
        if not (moves := _moves(design, start, axes))[:, 1:].any():
            return None
        link = link_of(model, moves[:, 0] | moved_by(self.power))
        objective = Objective(
            link,
            Fisher.of(link, self.working),
            axes,
            origin=np.array([logit_pi, 0.0, link.centre]),
            needed=kept.moves[MODE, 1:] if kept else np.zeros(len(axes), bool),
            null_pseudo_count=(self.asked.get("null_weight", 1) - 1) / self.data.count,
            power=self.power,
            rule=self.rule,
        )
        is_plain = not self.guarded and all(each.widest is None for each in design.blocks)
        # A sample is no ground for leaving a term out, so the search has no penalty.
        regression = Regression(design, objective.on_batch(pilot), _ROUGH, None, is_plain)
        estimates = start if earlier and earlier.terms.base is base else regression.fit(start)
        if on_all_rows:
            count = self.data.count
            tolerance = _PLAIN_TOLERANCE if is_plain else _TOLERANCE
            tolerance *= 1 + (count - len(pilot)) / _ROWS_PER_TOLERANCE
            # The same sums either way, but the sample's rows are already placed.
            expand = regression.expand
            if count > len(pilot):
                expand = objective.on_dataset(self.data, _informing_rows(axes, mass, count))
            regression = replace(regression, expand=expand, tolerance=tolerance, penalty=self.penalty)
            estimates = regression.fit(replace(estimates, variances=estimates.variances * len(pilot) / count))
        moves = _moves(design, estimates, axes)
        tables = np.where(moves[:, :1], objective.tables(design.tables(estimates.coefficients)), 0.0)
        # As they will be read back from their saved sds.
        terms = Terms(
            base,
            axes,
            tables,
            np.square(np.sqrt(estimates.variances)),
            moves,
            power=self.power,
            only_widens=self.only_widens,
        ).trimmed()
        return FittedTerms(terms, design, estimates) if terms.axes else None


def _informing_rows(axes: Sequence[Axis], mass: Array, count: int) -> int:
    """How many rows give the information. `mass` has the sample's rows at each entry, the first being all.

    The far knots of a skewed covariate are not rare, as its curve ties them to their neighbours.
    """
    pairs = zip(axes, spans(axes), strict=True)
    apart = [mass[span].min() for axis, span in pairs if isinstance(axis, LabelSet) or len(axis) == 2]
    rarest = min(apart, default=mass[0]) / mass[0]
    return max(_INFORMING_ROWS, int(_ROWS_PER_LABEL / rarest)) if rarest else count


def _start(design: Design, earlier: FittedTerms | None, base: Prior, logit_pi: float) -> Estimates:
    """Each term where an earlier fit left it, or out if that left it out.

    A new base holds the intercepts of the scale and the mode, but its π is only an average over the rows.
    """
    coefficients, sds = np.zeros(len(design.parameters)), np.array([each.sd for each in design.blocks])
    variances = design.tables(coefficients)
    if earlier is None:
        return Estimates(coefficients, sds, variances)
    found = zip(earlier.design.blocks, earlier.design.spans, earlier.estimates.sds, strict=True)
    left = {block.key: (earlier.estimates.coefficients[span], sd) for block, span, sd in found}
    for index, (block, span) in enumerate(zip(design.blocks, design.spans, strict=True)):
        if block.key in left and (block.name is not None or base is earlier.terms.base):
            coefficients[span], sds[index] = left[block.key]
        elif block.key in left and block.parameter == PI:
            coefficients[span] = earlier.terms.tables[PI, 0] - logit_pi
    if earlier.estimates.variances.shape == variances.shape:
        variances = earlier.estimates.variances
    return Estimates(coefficients, sds, variances)


def _moves(design: Design, estimates: Estimates, axes: Sequence[Axis]) -> Mask:
    """As `Terms.moves`."""
    terms = [None, *(each.name for each in axes)]
    moves = np.zeros((3, len(terms)), bool)
    for block, sd in zip(design.blocks, estimates.sds, strict=True):
        moves[block.parameter, [0, terms.index(block.name)]] |= bool(sd)
    return moves

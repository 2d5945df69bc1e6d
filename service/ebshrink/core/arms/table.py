"""The caller's arms, checked and set against their controls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ebshrink.core import tuning
from ebshrink.core.data.count_table import read_counts
from ebshrink.core.data.table import Table, read_rows
from ebshrink.core.numerics.arrays import Array, Floats, Indices, Mask, lazy
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import label_text, read_labels, refuse_first
from ebshrink.core.request.options import ArmsRequest, Columns, CountColumns
from ebshrink.core.request.remedies import Remedy, remedy

MOST_ARMS = 1000
# An arm with no error is given this part of its experiment's largest, as the quadrature needs some.
_LEAST_ERROR = 1e-3
_USUAL_CONTROL = "control"


@dataclass(frozen=True, eq=False)
class Experiments:
    """Some that have equally many arms, each in a column. The controls' errors and rows lie apart."""

    lift: Array
    s: Array
    control_s: Array
    rows: Indices
    control_rows: Indices

    def __len__(self) -> int:
        return len(self.control_s)

    def __getitem__(self, chosen: Indices | slice) -> "Experiments":
        return Experiments(*(each[..., chosen] for each in vars(self).values()))

    @property
    def lift_error(self) -> Array:
        return np.hypot(self.s, self.control_s)


class Pooling(NamedTuple):
    """For relative lifts: each arm's `weight` in its pooled level, and their `divisor` as a part of that.

    `kept` is the part of the arms' departures from it that their errors allow for.
    """

    weight: Array
    divisor: Array
    kept: Array


@dataclass(frozen=True, eq=False)
class Arms:
    """Each array has a value for each row. A control's `lift` is 0, and a missing arm's NaN.

    `s` is the arm's own error, `control` the row of its control, and `rate` its experiment's pooled level.
    `order` lists the usable arms other than controls, by experiment and then by name.
    """

    lift: Array
    s: Array
    control: Indices
    rate: Array
    order: Indices
    labels: Sequence[str]
    owner: Indices | None
    # Each lift as a spreadsheet would have it, and its error.
    raw: tuple[Array, Array]
    pooling: Pooling | None
    # What `lift` and `s` have been divided by.
    unit: Floats = 1.0

    @lazy
    def lifts(self) -> Table:
        """Each lift as a row of its own. The controls are its exact rows."""
        is_control = (self.control == np.arange(len(self.s))) & (self.lift == 0)
        s = np.where(is_control, 0.0, np.sqrt(np.square(self.s) + np.square(self.s[self.control])))
        return Table(self.lift, s, None, self.order, np.flatnonzero(is_control), self.labels, self.owner)

    def divided(self, unit: Floats) -> "Arms":
        return replace(self, lift=self.lift / unit, s=self.s / unit, unit=unit)

    def by_size(self, usable: Indices) -> Iterator[Experiments]:
        """The experiments of these arms, which are some of `order`."""
        starts = np.flatnonzero(np.diff(self.control[usable], prepend=-1))
        sizes = np.diff(starts, append=len(usable))
        for size in np.bincount(sizes).nonzero()[0]:
            rows = usable[starts[sizes == size] + np.arange(size)[:, None]]
            controls = self.control[rows[0]]
            yield Experiments(self.lift[rows], self.s[rows], self.s[controls], rows, controls)


def read_arms(request: ArmsRequest) -> Arms:
    table, are_counts = _measured(request), request.events is not None
    experiment, control, order = _design(request, table)
    level = table.z / table.s if are_counts else table.z
    is_usable = np.isfinite(level + table.s)
    is_usable &= is_usable[control]
    # A control that is left alone has nothing to be compared with.
    is_usable &= np.bincount(experiment, is_usable)[experiment] > 1

    def summed(values: Floats) -> Array:
        return np.asarray(np.bincount(experiment, np.where(is_usable, values, 0.0)), float)[experiment]

    if are_counts:
        weight, greatest = table.s, np.inf if request.trials is None else 1.0
        # Half an event keeps the error of an experiment without any above 0.
        pooled = (summed(table.z) + 0.5) / (summed(weight) + 1 / greatest)
        s = np.sqrt(pooled * (1 - pooled / greatest) / weight)
    else:
        s = _with_some_error(table.s, experiment, is_usable)
        weight, pooled = np.ones(len(s)), level
        if request.relative or request.prior is not None or request.groups is not None:
            weight = s**-2
            pooled = summed(weight * level) / summed(weight)
    lift = np.where(is_usable, level - level[control], np.nan)
    pooling, base = None, np.ones(len(s))
    if are_counts or request.relative:
        chi_square = summed(np.square((level - pooled) / s))
        others = np.maximum(summed(1.0) - 1, 1).astype(np.intp)
        by_chance = chdtri(np.arange(others.max() + 1), tuning.POOLING_P)[others]
        # An error that followed its own lift's noise would weigh losers above winners.
        kept = np.fmax(1 - by_chance / chi_square, 0.0)
        steady = pooled + kept * (level - pooled)
        s = np.sqrt(steady * (1 - steady / greatest) / weight) if are_counts else s
        if request.relative:
            lift, s = _as_shares(lift, s, steady, control, "events" if are_counts else "z")
            pooling = Pooling(
                np.where(is_usable, weight / summed(weight), 0.0), steady[control] / pooled, kept
            )
            base = np.where(
                level[control] > 0, steady[control] / level[control], np.where(lift == 0, 1, np.nan)
            )
    is_lift = is_usable & (control != np.arange(len(s)))
    raw = lift * base, np.where(is_lift, np.hypot(s, s[control]) * base, lift)
    return Arms(lift, s, control, pooled, order[is_lift[order]], table.labels, table.owner, raw, pooling)


def _measured(request: ArmsRequest) -> Table:
    of_counts = [name for name in ("events", "trials", "exposure") if getattr(request, name) is not None]
    of_means = [name for name in ("z", "s") if getattr(request, name) is not None]
    if request.events is not None and not of_means:
        return read_counts(
            CountColumns(request.events, trials=request.trials, exposure=request.exposure), request.group
        )
    if request.z is not None and request.s is not None and not of_counts:
        return read_rows(Columns(request.z, request.s), request.group)
    reason = "give each arm's mean as `z` with its error `s`, or else `events` with `trials`"
    raise InputError(reason, "events" if of_counts else "s" if of_means == ["z"] else "z")


def _with_some_error(s: Array, experiment: Indices, is_usable: Mask) -> Array:
    if s.all():
        return s
    largest = np.zeros(len(s))
    np.maximum.at(largest, experiment[is_usable], s[is_usable])
    refuse_first(is_usable & (largest[experiment] == 0), "cannot be 0 for every arm of an experiment", "s")
    return np.where(s == 0, _LEAST_ERROR * largest[experiment], s)


def _as_shares(lift: Array, s: Array, level: Array, control: Indices, field: str) -> tuple[Array, Array]:
    """By the delta method, the ratio R of an arm to its control has the variance (s² + R² s₀²) / level₀²."""
    base = level[control]
    refuse_first((base <= 0) & (lift == 0), "a relative lift needs a control whose level is above 0", field)
    # What R adds to the control's part is counted as the arm's own. An R below 1 takes nothing away.
    added = np.maximum(np.square(level / base) - 1, 0.0) * np.square(s[control])
    return lift / base, np.sqrt(np.square(s) + added) / base


def _design(request: ArmsRequest, table: Table) -> tuple[Indices, Indices, Indices]:
    """Each row's experiment and the row of its control, and the rows by experiment and then by arm."""
    count = len(table)
    if request.arm is None or not count:
        raise InputError("must be a flat list with a label for each row, and at least two rows", "arm")
    names, arm = read_labels(request.arm, count, "arm")
    titles, named = [""], np.zeros(count, np.intp)
    if request.experiment is not None:
        titles, named = read_labels(request.experiment, count, "experiment")
    experiment = named
    if table.owner is not None:
        experiment = np.unique(table.owner * len(titles) + named, return_inverse=True)[1]

    def refuse(is_bad: Mask, fault: str, field: str = "arm", remedies: Sequence[Remedy] = ()) -> None:
        if is_bad.any():
            row = int(is_bad.argmax())
            which = "the experiment" + f" {quoted(titles[named[row]])}" * (request.experiment is not None)
            where = "" if table.owner is None else f" in the group {quoted(table.labels[table.owner[row]])}"
            reason = f"{which}{where} {fault.replace('{arm}', quoted(names[arm[row]]))}"
            raise InputError(reason, field, row, remedies)

    wanted = _control_among(names, request.control)
    key = experiment * len(names) + np.argsort(np.argsort(np.array(names, object)))[arm]
    order, is_repeat = np.argsort(key, kind="stable"), np.zeros(count, bool)
    is_repeat[order[1:]] = np.diff(key[order]) == 0
    advice = "Give one row for each arm, and put metrics or days in groups of their own"
    remedies = [remedy("tell experiments apart", experiment=None)] * (request.experiment is None)
    refuse(is_repeat & (arm == wanted), f"has its control {{arm}} more than once. {advice}", "arm", remedies)
    refuse(is_repeat, f"has the arm {{arm}} more than once. {advice}", "arm", remedies)
    sizes = np.bincount(experiment)[experiment]
    refuse(sizes == 1, "has only one arm, {arm}, and needs a control and another")
    refuse(sizes > MOST_ARMS, f"has more than {MOST_ARMS:,} arms", "experiment")
    controls = np.full(experiment.max() + 1, -1)
    controls[experiment[arm == wanted]] = np.flatnonzero(arm == wanted)
    refuse(controls[experiment] < 0, f"has no row for the control, {quoted(names[wanted])}")
    return experiment, controls[experiment], order


def _control_among(names: list[str], given: object) -> int:
    if given is None:
        found = [place for place, name in enumerate(names) if name.strip().lower() == _USUAL_CONTROL]
        reason = "is spelled in several ways" if found else "name the arm that the others are compared with"
    else:
        found = [place for place, name in enumerate(names) if name == label_text(given)]
        reason = f"no arm is named {quoted(given)}"
    if len(found) != 1:
        shown = ", ".join(map(quoted, names[:8])) + ", …" * (len(names) > 8)
        raise InputError(f"{reason}. The arms are {shown}", "control")
    return found[0]

"""The caller's counts, checked and sorted as `Table` sorts estimates."""

from dataclasses import dataclass

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.data.table import EVERYONE, Table, read_rows
from ebshrink.core.likelihoods.counts import BinomialRows, CountRows, PoissonRows
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.request.covariate_columns import read_covariates
from ebshrink.core.request.declaration import LARGEST, SMALLEST
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.inputs import numbers, read_labels, refuse_first
from ebshrink.core.request.options import MOST_COUNT, Columns, CountColumns

_WHOLE = f"must be a whole number from 0 to {MOST_COUNT:g}, or else missing"


@dataclass(frozen=True, eq=False, kw_only=True)
class CountTable(Table):
    """`z` holds the events, and `s` the trials or the exposure."""

    kind: type[CountRows]

    def rows(self, places: Indices | slice) -> Rows:
        return self.kind.of(self.z[places], self.s[places])

    def informative(self) -> Indices | None:
        if self.usable is None and self.s.all():
            return None
        return np.flatnonzero((self.s > 0) & (self.z == self.z))


def kind_of_counts(trials: object, exposure: object) -> type[CountRows]:
    if (trials is None) == (exposure is None):
        reason = "give either trials, for counts out of a total, or exposure, for Poisson counts"
        raise InputError(reason, "trials" if trials is None else "exposure")
    return PoissonRows if trials is None else BinomialRows


def read_counts(columns: CountColumns, group: object = None) -> CountTable:
    kind = kind_of_counts(columns.trials, columns.exposure)
    events = numbers(columns.events, "events")
    exposure = numbers(getattr(columns, kind.field), kind.field, len(events))
    _check(events, exposure, kind)
    is_missing = np.isnan(events + exposure)
    usable = np.flatnonzero(~is_missing) if is_missing.any() else None
    labels, owner = ([EVERYONE], None) if group is None else read_labels(group, len(events))
    covariates = read_covariates(columns.covariates, len(events))
    return CountTable(
        events, exposure, usable=usable, labels=labels, owner=owner, covariates=covariates, kind=kind
    )


def read_either(columns: Columns | CountColumns, group: object = None) -> Table:
    return read_counts(columns, group) if isinstance(columns, CountColumns) else read_rows(columns, group)


def _check(events: Array, exposure: Array, kind: type[CountRows]) -> None:
    faults = [((events < 0) | (events > MOST_COUNT) | (np.floor(events) < events), _WHOLE, "events")]
    if kind is BinomialRows:
        faults += [
            ((exposure < 0) | (exposure > MOST_COUNT) | (np.floor(exposure) < exposure), _WHOLE, "trials"),
            (events > exposure, "there are more events than trials", "events"),
        ]
    else:
        is_outside = ((exposure < SMALLEST) & (exposure != 0)) | (exposure > LARGEST)
        faults += [
            (exposure < 0, "cannot be negative", "exposure"),
            (is_outside, f"must be 0, or from {SMALLEST:g} to {LARGEST:g}, or else missing", "exposure"),
            ((exposure == 0) & (events > 0), "there are events, but no exposure", "events"),
        ]
    if found := [fault for fault in faults if fault[0].any()]:
        refuse_first(*min(found, key=lambda fault: int(fault[0].argmax())))

"""The rows with their terms taken out, as a dataset that any family can be fitted to."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np

from ebshrink.core.covariates.census import PILOT_ROWS, CovariateCensus
from ebshrink.core.covariates.link import SCALE
from ebshrink.core.covariates.terms import Terms
from ebshrink.core.data.dataset import ArrayDataset, Dataset, sample_places
from ebshrink.core.data.points import Points
from ebshrink.core.data.table import Batch
from ebshrink.core.numerics.arrays import lazy

T = TypeVar("T")


def residuals(
    data: Dataset, census: CovariateCensus, terms: Terms, centre: float, *, were_fitted: bool
) -> Dataset | None:
    """Those of the rows whose own modes are known, about `centre` and at a typical row's scale."""
    tables = terms.tables.copy()
    tables[SCALE, 0] = 0.0
    terms = replace(terms, tables=tables, widens=False)
    transform = partial(_residuals, terms, centre, were_fitted)
    count = data.count - (terms.unknown(data)[0] if census.incomplete else 0)
    pilot = transform(census.pilot)
    if not len(pilot):
        return None
    if count <= PILOT_ROWS:
        return ArrayDataset.of(pilot if len(pilot) == count else data.scan(transform, Batch.joined))
    return _Transformed(data, transform, count, pilot)


def _residuals(terms: Terms, centre: float, were_fitted: bool, batch: Batch) -> Batch:
    return Batch(terms.at(batch).standardised(about=centre, were_fitted=were_fitted))


class _Transformed(Dataset):
    def __init__(self, data: Dataset, transform: Callable[[Batch], Batch], count: int, pilot: Batch) -> None:
        super().__init__(count, data.has_df)
        self._data, self._transform, self._pilot = data, transform, pilot

    def scan(self, measure: Callable[[Batch], T], merge: Callable[[list[T]], T]) -> T:
        found: list[T] = self._data.scan(
            partial(_measured, self._transform, measure), partial(_merged, merge)
        )
        return found[0]

    @lazy
    def sample(self) -> Points:
        rows = self._pilot.rows[sample_places(len(self._pilot))]
        return Points(rows, np.ones(len(rows)))


def _measured(transform: Callable[[Batch], Batch], measure: Callable[[Batch], T], batch: Batch) -> list[T]:
    """A list of one measure, or of none if no row is left."""
    return [measure(left)] if len(left := transform(batch)) else []


def _merged(merge: Callable[[list[T]], T], parts: list[list[T]]) -> list[T]:
    return [merge(found)] if (found := list(chain(*parts))) else []

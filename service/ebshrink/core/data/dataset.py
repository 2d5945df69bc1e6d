"""The usable rows as a fit sees them: through summaries, wherever the rows themselves are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from ebshrink.core.bayes.base import Rows
from ebshrink.core.data.points import FRINGE, Points
from ebshrink.core.data.summary import Layout, Summary, combine, summarise, summarised
from ebshrink.core.data.table import Batch
from ebshrink.core.likelihoods.base import NoiseFields, SelectionRule
from ebshrink.core.likelihoods.selection import Selection
from ebshrink.core.likelihoods.student import MOST_DF, StudentRows
from ebshrink.core.numerics.arrays import Array, Indices, lazy
from ebshrink.core.request.covariate_columns import Covariates

T = TypeVar("T")

SAMPLE_ROWS = 1500
_MOST_CELLS, _MOST_MOVES = 16_000, 8
# A second summary pays for itself on this many points, with cells this much larger.
_WORTH_COARSENING, _LEAST_COARSENING = 500, 1.3
# Knees and least steps, from the most faithful to the cheapest. Whole knees make cells line up.
_COMPROMISES = ((np.inf, 0), (1024, 0), (128, 0), (128, 0.3), (64, 0.3), (64, 0.5), (32, 0.5), (8, 0.5))


class Dataset(ABC):
    """`count` rows with finite z and positive s. Each new layout costs one pass over them."""

    def __init__(self, count: int, has_df: bool = False) -> None:
        self.count, self.has_df = count, has_df
        # The fields of a prior's `noise` that these rows have been given.
        self.noise: NoiseFields = {}
        self.selection: Selection | None = None
        self._steps: tuple[float, ...] = ()
        self._summaries: dict[Layout, Summary] = {}
        self._points: dict[Layout, Points] = {}
        self._remembered: dict[object, Any] = {}

    @abstractmethod
    def scan(self, measure: Callable[[Batch], T], merge: Callable[[list[T]], T]) -> T:
        """One pass over the rows. `merge` joins the measures of consecutive batches of them."""

    def reduce(self, measure: Callable[[Rows], T], merge: Callable[[list[T]], T]) -> T:
        """`scan`, for a measure that needs no covariates."""
        return self.scan(partial(_of_rows, measure), merge)

    def total(self, measure: Callable[[Rows], Array]) -> Array:
        """A sum over all the rows, such as an objective's value and gradient."""
        return self.reduce(measure, partial(np.sum, axis=0))

    def changed(self, change: Callable[[Rows], Rows]) -> "Dataset":
        """With `change` made to every row."""
        return _ChangedDataset(self, change)

    def select(self, rule: SelectionRule) -> None:
        """From now on, these are the rows that this rule kept."""
        self._steps = rule.steps
        self._summaries.clear()
        self._points.clear()
        self.selection = Selection.of(rule, self.survey(0.0).rows)
        self.sample = replace(self.sample, selection=self.selection)
        self._points.clear()

    def remembered(self, function: Callable[["Dataset"], T]) -> T:
        """What the function makes of these rows, worked out once."""
        if function not in self._remembered:
            self._remembered[function] = function(self)
        found: T = self._remembered[function]
        return found

    def summarise(self, layout: Layout) -> Summary:
        """The layout is never folded."""
        return self.reduce(partial(summarise, layout), combine)

    @lazy
    def sample(self) -> Points:
        """SAMPLE_ROWS rows of weight 1 spread over the input, or all the rows if there are no more."""
        raise NotImplementedError

    @property
    def typical_df(self) -> float:
        rows = self.sample.rows
        return float(np.median(rows.df)) if isinstance(rows, StudentRows) else MOST_DF

    @property
    def is_small(self) -> bool:
        """Whether fits see the rows themselves."""
        return self.count <= SAMPLE_ROWS

    @property
    def step(self) -> float:
        """A cell size at which a parametric fit loses well under 1e-3, even on heavily tied rows.

        The loss grows with the rows and falls as a high power of the size. Both numbers are measured.
        """
        return float(0.3 * (self.count / 1e4) ** -0.13)

    def points(self, layout: Layout) -> Points:
        """Pseudo-observations for the rows, measured from the layout's centre."""
        if self.is_small:
            return self.sample.shifted(layout.centre)
        if layout not in self._points:
            signed = replace(layout, folded=False)
            if signed not in self._summaries:
                self._summaries[signed] = self.summarise(replace(signed, steps=self._steps))
            summary = self._summaries[signed]
            points = (summary.folded() if layout.folded else summary).points()
            self._points[layout] = replace(
                points, selection=self.selection and self.selection.shifted(layout.centre)
            )
        return self._points[layout]

    def survey(self, centre: float) -> Points:
        """Signed pseudo-observations about this centre, from a pass already made if one was near enough.

        They share no memory with the rows, so they may be kept.
        """
        if self.is_small:
            sample = self.sample
            return Points(sample.rows[np.arange(self.count)], sample.weight, sample.selection).shifted(centre)
        for layout in sorted(self._summaries, key=lambda each: (abs(each.centre - centre), each.level)):
            points = self.points(layout)
            if layout.centre == centre or abs(layout.centre - centre) <= points.resolution():
                return points.shifted(centre - layout.centre)
        return self.points(Layout(centre, self.step))

    def any_points(self, centre: float) -> Points:
        """Pseudo-observations that keep each row's |t| about this centre, from an earlier pass if any."""
        if self.is_small:
            return self.sample.shifted(centre)
        for layout, points in self._points.items():
            if not layout.level and layout.centre == centre:
                return points
        return self.points(Layout(centre, self.step, folded=True))

    def middle(self, mode: float) -> float:
        """The mode if the rows surround it, and otherwise a place in their midst."""
        for _ in range(_MOST_MOVES):
            low, median, high = self.points(Layout(mode, self.step)).quantiles([FRINGE, 0.5, 1 - FRINGE])
            if low <= 0 <= high:
                break
            mode += float(median)
        return mode

    def level_layout(self, centre: float, step: float) -> Layout:
        """The most even layout whose cells are not too many."""
        if self.is_small:
            return Layout(centre, step, np.inf, level=True)
        survey = Layout(centre, self.step)
        points = self.points(survey)
        t = points.z / points.s
        # The area that each point stands for, in cells of side 1.
        area = np.hypot(1, t / survey.knee) * survey.step**2 / 4
        for knee, least_step in _COMPROMISES:
            size = max(step, least_step)
            if np.minimum(points.weight, area / np.hypot(1, t / knee) / size**2).sum() <= _MOST_CELLS:
                break
        return Layout(centre, size, knee, level=True)


def _of_rows(measure: Callable[[Rows], T], batch: Batch) -> T:
    return measure(batch.rows)


class ArrayDataset(Dataset):
    def __init__(
        self, rows: Rows, covariates: Covariates | None = None, best_of: Array | None = None
    ) -> None:
        super().__init__(len(rows), isinstance(rows, StudentRows) and bool(np.min(rows.df) < MOST_DF))
        self.rows, self._batch = rows, Batch(rows, covariates or {}, best_of=best_of)

    @classmethod
    def of(cls, batch: Batch) -> "ArrayDataset":
        return cls(batch.rows, batch.covariates, batch.best_of)

    def scan(self, measure: Callable[[Batch], T], merge: Callable[[list[T]], T]) -> T:
        return measure(self._batch)

    def changed(self, change: Callable[[Rows], Rows]) -> "ArrayDataset":
        return ArrayDataset.of(replace(self._batch, rows=change(self.rows)))

    @lazy
    def sample(self) -> Points:
        rows = self.rows if self.is_small else self.rows[sample_places(self.count)]
        return Points(rows, np.ones(len(rows)))


class RebatchedDataset(Dataset):
    """With the rows that `rows_of` makes of each batch. Its sample needs a pass of its own."""

    def __init__(self, source: Dataset, rows_of: Callable[[Batch], Rows]) -> None:
        super().__init__(source.count, source.has_df)
        self._source, self._rows_of = source, rows_of

    def scan(self, measure: Callable[[Batch], T], merge: Callable[[list[T]], T]) -> T:
        return self._source.scan(partial(_of_rebatched, measure, self._rows_of), merge)

    @lazy
    def sample(self) -> Points:
        rows = self.scan(partial(Batch.among, places=sample_places(self.count)), Batch.joined).rows
        return Points(rows, np.ones(len(rows)))


def _of_rebatched(measure: Callable[[Batch], T], rows_of: Callable[[Batch], Rows], batch: Batch) -> T:
    return measure(replace(batch, rows=rows_of(batch)))


class _ChangedDataset(RebatchedDataset):
    """A change that needs only the rows can be made to the source's sample."""

    def __init__(self, source: Dataset, change: Callable[[Rows], Rows]) -> None:
        super().__init__(source, partial(_of_rows, change))
        self._change = change

    @lazy
    def sample(self) -> Points:
        return replace(self._source.sample, rows=self._change(self._source.sample.rows))


class SummarisedDataset(_ChangedDataset):
    """With `change` made to a summary about `centre`, which spares a search its passes over the rows."""

    def __init__(self, source: Dataset, change: Callable[[Rows], Rows], centre: float) -> None:
        super().__init__(source, change)
        self._centre = centre

    def summarise(self, layout: Layout) -> Summary:
        points = self._source.survey(self._centre).shifted(-self._centre)
        return summarise(layout, self._change(points.rows), points.weight)


def sample_places(count: int, size: int = SAMPLE_ROWS) -> Indices:
    """Which of `count` rows make a sample of at most this size: one from each of so many stretches.

    One more row changes at most one place, so nothing that rests on the sample jumps with the count.
    For that, rows meet in a fixed knock-out: each stretch of 2ᵏ is won by the winner of one of its halves.
    """
    if count <= size:
        return np.arange(count)
    # There are from `size` to twice as many stretches of 2 ** levels rows.
    places, priority = _knock_out(size, int(count // size).bit_length() - 1)
    present = priority[: places.searchsorted(count)]
    return places[np.flatnonzero(present >= np.partition(present, -size)[-size])]


@cache
def _knock_out(size: int, levels: int) -> tuple[Indices, Indices]:
    """The winner of each stretch, and the order in which they leave a sample that has too many."""
    golden = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio

    def winning_half(stretch: Indices, level: int) -> Indices:
        """By a hash of the stretch's middle, so that no period in the rows can bias the sample."""
        mixed = ((2 * stretch + 1) << level).astype(np.uint64) * golden
        for _ in range(2):
            mixed = (mixed ^ (mixed >> 32)) * golden
        return 2 * stretch + (mixed >> 63).astype(np.intp)

    places = stretches = np.arange(2 * size)
    for level in reversed(range(levels)):
        places = winning_half(places, level)
    # The first to leave are losers of the next round, which multiples of the golden ratio spread evenly.
    wins_again = winning_half(stretches // 2, levels) == stretches
    order = np.argsort(
        (stretches // 2).astype(np.uint64) * golden // 2 + (wins_again.astype(np.uint64) << 63)
    )
    priority = np.empty_like(order)
    priority[order] = stretches
    return places, priority


def coarsened(points: Points, layout: Layout, step: float) -> Points:
    """Fewer pseudo-observations for points that are measured from the layout's centre, for a first search."""
    if len(points) < _WORTH_COARSENING or step < _LEAST_COARSENING * layout.step:
        return points
    return summarised(points, replace(layout, centre=0.0, step=step))

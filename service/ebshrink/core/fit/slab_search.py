"""The global maximum for a spike and slab at a given mode, over whichever of π, scale and shape are free."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.data.dataset import Dataset, coarsened
from ebshrink.core.data.summary import Layout, Points
from ebshrink.core.fit.climb import DIFFERENCE_IN_ERRORS, FIRST_DIFFERENCE, Bounded, climb
from ebshrink.core.fit.guard import Guard
from ebshrink.core.fit.modes import (
    local_maxima,
    typical_spread,
)
from ebshrink.core.fit.profile import Profile, SlabForm, Trials
from ebshrink.core.fit.scale_search import (
    LEAST_GAIN,
    LOG_SCALE_LIMIT,
    RANKING_TOLERANCE,
    SCALE_TOLERANCE,
    ScaleFits,
    best_scales,
    scan_grid,
)
from ebshrink.core.numerics.arrays import Array

# A free shape is tried at so many values, and climbed from the best few.
_SHAPES, _SHAPE_STARTS = 7, 2
# Tolerances in log-likelihood for a climb on coarsened points, and on the summary itself.
_ROUGH_TOLERANCE, _CLIMB_TOLERANCE = 1e-2, 1e-6
# A peak on coarsened points is climbed again if it trails by less than this, in all and for each row.
_ROUGH_MARGIN, _ROUGH_MARGIN_PER_ROW = 3.0, 2e-5
# Cell sizes, over the dataset's own: a sharp slab needs finer cells, and a costly one is smooth.
_SHARP_CELLS, _COSTLY_CELLS = 0.6, 1.6
# The sizes of coarsened cells.
_ROUGH_STEP, _COSTLY_ROUGH_STEP = 0.7, 1.0
# A slab this far under the scanned log scales is the point mass, to every digit that matters.
_VANISHING = 12


@dataclass(frozen=True)
class SlabFit:
    """`scale` is None where no slab beats the point mass. `objective` includes any penalty."""

    pi: float
    scale: float | None
    shape: float
    mode: float
    objective: float
    log_likelihood: float
    # The log-likelihood over that of a point mass at the mode.
    gain: float
    converged: bool


def best_of(fits: Iterable[SlabFit]) -> SlabFit:
    return max(fits, key=lambda fit: fit.objective)


@dataclass(frozen=True, kw_only=True)
class SlabSearch:
    """A parameter that is None is free, as is a shape given as bounds."""

    form: SlabForm
    pi: float | None
    scale: float | None
    shape: float | Bounded
    null_count: float
    guard: Guard | None = None

    @property
    def shapes(self) -> Array:
        if isinstance(self.shape, Bounded):
            return np.geomspace(self.shape.low, self.shape.high, _SHAPES)
        return np.array([self.shape])

    @property
    def may_vanish(self) -> bool:
        """Whether the point mass alone is among the priors searched."""
        return (self.scale is None or self.pi is None) and not self.guard

    def layout(self, data: Dataset, centre: float, *, folded: bool) -> Layout:
        sharpness = float(self.form.sharpness(self.shapes[0]))
        if sharpness < 1:
            return Layout(centre, _SHARP_CELLS * data.step, knee=1 / sharpness, level=True)
        step = data.step * (_COSTLY_CELLS if self.form.costly else 1)
        return Layout(centre, step, folded=folded and self.form.symmetric)

    def profile(self, points: Points) -> Profile:
        """On one table of points, or on several along a first axis."""
        rows = points.rows[None] if points.weight.ndim == 1 else points.rows
        return Profile(
            self.form,
            rows,
            np.atleast_2d(points.weight),
            self.pi,
            self.null_count,
            self.guard,
            points.selection,
        )

    def at_mode(self, data: Dataset, mode: float, *, folded: bool = True) -> SlabFit:
        layout = self.layout(data, mode, folded=folded)
        points = rough = data.points(layout)
        # With no π to solve for, scanning a small table costs less than summarising it.
        if self.pi != 0 or not data.is_small or self.form.costly:
            rough = coarsened(points, layout, _COSTLY_ROUGH_STEP if self.form.costly else _ROUGH_STEP)
        profile, trials = self.profile(points), Trials(self.shapes)
        if len(trials) == 1:
            best = self._best(profile, trials, rough=None if rough is points else self.profile(rough))
            return self._fits(profile, trials, best, mode, may_vanish=self.may_vanish)[0]
        starts = self.starts(self.profile(rough), trials, mode)
        peaks = local_maxima(np.array([each.objective for each in starts]))
        starts = [starts[index] for index in peaks[:_SHAPE_STARTS]]
        if rough is not points:
            starts = [self.climbed(rough, start, tolerance=_ROUGH_TOLERANCE) for start in starts]
            least = best_of(starts).objective - _ROUGH_MARGIN - _ROUGH_MARGIN_PER_ROW * data.count
            starts = [start for start in starts if start.objective >= least]
        return self.or_point_mass(best_of(self.climbed(points, start) for start in starts), points, mode)

    def in_batch(self, tables: Points, mode: float) -> list[SlabFit]:
        """The best fit to each table of points, which are measured from the mode. The shape must be held."""
        profile = self.profile(tables)
        trials = Trials(self.shapes.repeat(len(tables)), table=np.arange(len(tables)))
        return self._fits(profile, trials, self._best(profile, trials), mode, may_vanish=self.may_vanish)

    def starts(self, profile: Profile, trials: Trials, centre: float) -> list[SlabFit]:
        """A rough fit for each trial. Each keeps its slab, for a climb to start from."""
        return self._fits(profile, trials, self._best(profile, trials, tolerance=RANKING_TOLERANCE), centre)

    def _best(
        self,
        profile: Profile,
        trials: Trials,
        rough: Profile | None = None,
        tolerance: float = SCALE_TOLERANCE,
    ) -> ScaleFits:
        if self.scale is None:
            return best_scales(profile, trials, rough=rough, tolerance=tolerance)
        log_scale = np.full(len(trials), math.log(self.scale))
        value, slab_weight = profile(trials, log_scale)
        return ScaleFits(log_scale, slab_weight, value, converged=np.ones(len(trials), bool))

    def _fits(
        self, profile: Profile, trials: Trials, best: ScaleFits, centre: float, *, may_vanish: bool = False
    ) -> list[SlabFit]:
        null = profile.null_value(trials)
        is_null = (best.value <= null + LEAST_GAIN) & may_vanish
        value, constant = np.where(is_null, null, best.value), profile.constant(trials)
        penalty = np.where(is_null, 0.0, profile.penalty(trials, best.log_scale, best.slab_weight))
        columns = (
            np.where(is_null, 1.0, 1 - best.slab_weight),
            np.where(is_null, np.array(None), np.exp(best.log_scale)),
            trials.shape,
            np.full(len(trials), centre) if trials.shift is None else centre + trials.shift,
            value + constant,
            value + constant - penalty,
            value - penalty - null,
            best.converged | is_null,
        )
        return [SlabFit(*fields) for fields in zip(*(column.tolist() for column in columns), strict=True)]

    def climbed(
        self, points: Points, start: SlabFit, *, free_mode: bool = False, tolerance: float = _CLIMB_TOLERANCE
    ) -> SlabFit:
        """The local maximum from `start`, on points measured from its mode."""
        assert start.scale is not None
        profile, bounds = self.profile(points), self.shape if isinstance(self.shape, Bounded) else None
        unit = typical_spread(points) if free_mode else 1.0
        # The coordinates are the log scale, the shape's angle and the mode in those units.
        origin = np.array([math.log(start.scale), bounds.angle(start.shape) if bounds else 0.0, 0.0])
        free = np.array([self.scale is None, bounds is not None, free_mode])

        def unpacked(places: Array) -> tuple[Trials, Array]:
            full = np.tile(origin, (len(places), 1))
            full[:, free] = places
            shape = bounds.value(full[:, 1]) if bounds else np.full(len(full), start.shape)
            log_scale = np.clip(full[:, 0], -LOG_SCALE_LIMIT, LOG_SCALE_LIMIT)
            return Trials(shape, shift=unit * full[:, 2] if free_mode else None), log_scale

        def objective(places: Array) -> Array:
            return profile(*unpacked(places), start=np.full(len(places), 1 - start.pi))[0]

        differences = np.minimum(FIRST_DIFFERENCE, [1, 1, DIFFERENCE_IN_ERRORS * points.s.min() / unit])
        top = climb(objective, origin[free], tolerance=tolerance, differences=differences[free])
        trials, log_scale = unpacked(top.place[None])
        if bounds:
            trials = replace(trials, shape=np.array([bounds.snapped(trials.shape[0])]))
        value, slab_weight = profile(trials, log_scale, start=np.array([1 - start.pi]))
        best = ScaleFits(log_scale, slab_weight, value, converged=np.array([top.converged]))
        return self._fits(profile, trials, best, start.mode)[0]

    def or_point_mass(self, fit: SlabFit, points: Points, mode: float) -> SlabFit:
        """The fit, or a point mass at `mode` if that is as good. `points` are measured from there."""
        null = points.null_log_likelihood()
        if not self.may_vanish or (
            fit.scale is not None and fit.pi < 1 and fit.objective > null + LEAST_GAIN
        ):
            return fit
        return replace(
            fit, pi=1.0, scale=None, mode=mode, objective=null, log_likelihood=null, gain=0.0, converged=True
        )

    def vanishing_scale(self, points: Points, shape: float) -> float:
        """A scale at which the slab cannot be told from the point mass."""
        lowest = scan_grid(self.profile(points), Trials(np.array([shape])))[0][0, 0]
        return math.exp(max(lowest - _VANISHING, -LOG_SCALE_LIMIT))

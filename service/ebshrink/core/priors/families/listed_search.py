"""Fits a list of components: the weights exactly, inside a search over any free parameters."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, xlogy

from ebshrink.core.data.dataset import Dataset
from ebshrink.core.data.summary import Layout, Points
from ebshrink.core.fit.climb import DIFFERENCE_IN_ERRORS, FIRST_DIFFERENCE, Bounded, climb
from ebshrink.core.fit.guard import Determination, Guard, refitted
from ebshrink.core.fit.modes import best_null_log_likelihood, candidate_modes, typical_spread
from ebshrink.core.fit.scale_search import LOG_SCALE_LIMIT, RANKING_TOLERANCE, SCAN_STEP
from ebshrink.core.fit.weights import best_weights, floored, scaled
from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.priors.families.family import Family, Fitted, Parameter
from ebshrink.core.priors.families.listed import (
    MOST_FREE,
    component_model,
    free_parameters,
    is_at_mode,
    listed_model,
)
from ebshrink.core.request.notices import notice
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior

# Starts for a search over several parameters, and the sweeps of each parameter from each.
_STARTS, _SWEEPS = 4, 2
# How far each start moves along each parameter's choices. No two irrational strides fall into step.
_STRIDES = np.sqrt(np.arange(MOST_FREE) + 2.5)
# Tolerances in log-likelihood: for the last climb, and for the weights inside any climb.
_CLIMB_TOLERANCE, _WEIGHT_TOLERANCE = 1e-5, 1e-7
# The first climbs use the sample if the summary is this many times larger.
_LARGE_SUMMARY = 4
# Values to sweep: quantiles for a location, coordinates for a bounded number, and at most so many scales.
_LEVELS, _BOUNDED_CHOICES, _MOST_SCALES = np.linspace(0, 1, 13), np.linspace(-2.8, 2.8, 5), 30
# The narrowest scale swept, over the median s.
_FINEST = 1 / 8
_LOGIT_LIMIT = 30
_CACHED_COLUMNS = 300


def fit_list(kinds: Mapping[str, Family], prior: Prior, data: Dataset, guarded: bool) -> Fitted:
    plain = _ListSearch(kinds, prior, data).fit()
    if not guarded:
        return plain
    points = data.survey(plain.prior.mode)
    null = best_null_log_likelihood(points) if prior.mode == ESTIMATE else points.null_log_likelihood()
    known = Determination.by_gain(plain.log_likelihood - null, pi_is_free=True, scale_is_free=True)

    def refit(tables: Indices, guard: Guard) -> list[Fitted]:
        return [_ListSearch(kinds, prior.replace(mode=plain.prior.mode), data, guard).fit()]

    fit = refitted([plain], known.guard(points), refit)[0]
    was_null, is_null = (
        listed_model(kinds, each.prior.components, each.prior.mode).pi == 1 for each in (plain, fit)
    )
    notices = [notice("all_null")] if was_null and not is_null else []
    return replace(fit, dimension=plain.dimension, notices=notices + fit.notices)


class _Weighted(NamedTuple):
    weights: Array
    log_likelihood: float
    objective: float
    converged: bool


class _ListSearch:
    """Its coordinates are log scales, logits, the angles of shapes, and locations in units of the spread."""

    def __init__(
        self, kinds: Mapping[str, Family], prior: Prior, data: Dataset, guard: Guard | None = None
    ) -> None:
        self.kinds, self.prior, self.data, self.guard = kinds, prior, data, guard
        self.free = free_parameters(kinds, prior)
        self.sample = data.sample
        self.centre = float(np.median(self.sample.z)) if prior.mode == ESTIMATE else prior.mode
        self.unit = typical_spread(self.sample)
        is_plain = prior.mode != ESTIMATE and all(
            "mode" not in each and each.family not in ("uniform", "generalized_binary")
            for each in prior.components
        )
        self.all_points = data.points(
            Layout(self.centre, data.step) if is_plain else data.level_layout(self.centre, data.step)
        )
        self.given = np.array([each.weight for each in prior.components], float)
        self._use(self.all_points)

    def _use(self, points: Points) -> None:
        self.points = points
        self.columns: dict[tuple[object, ...], tuple[Array, Array]] = {}

    def fit(self) -> Fitted:
        place, converged = self._search() if self.free else (np.empty(0), True)
        prior = self._prior_at(place)
        weights, log_likelihood, _, solved = self._weighted(prior)
        notices = [
            notice("at_bound", f"{each.label} is {value:g}.")
            for each, coordinate in zip(self.free, place, strict=True)
            if each.parameter.kind == "shape"
            and (value := self._value(each.parameter, coordinate))
            in (each.parameter.minimum, each.parameter.maximum)
        ]
        dimension = len(self.free) + max(0, int(np.count_nonzero(weights[np.isnan(self.given)])) - 1)
        return Fitted(
            self._with_weights(prior, weights), log_likelihood, converged and solved, dimension, notices
        )

    def _with_weights(self, prior: Prior, weights: Array) -> Prior:
        pairs = zip(prior.components, weights.tolist(), strict=True)
        return prior.replace(components=[each.replace(weight=weight) for each, weight in pairs])

    def _value(self, parameter: Parameter, coordinate: float) -> float:
        if parameter.kind == "location":
            return float(np.clip(self.centre + self.unit * coordinate, parameter.minimum, parameter.maximum))
        if parameter.kind == "probability":
            return float(expit(np.clip(coordinate, -_LOGIT_LIMIT, _LOGIT_LIMIT)))
        if parameter.kind == "shape":
            bounds = Bounded(parameter.minimum, parameter.maximum)
            return bounds.snapped(float(bounds.value(coordinate)))
        log_scale = float(np.clip(coordinate, -LOG_SCALE_LIMIT, LOG_SCALE_LIMIT))
        return math.exp(-log_scale if parameter.kind == "rate" else log_scale)

    def _choices(self, parameter: Parameter) -> Array:
        """Coordinates that span what the data could support."""
        if parameter.kind == "location":
            spaced = self.sample.quantiles(_LEVELS)
            return (
                np.union1d(spaced, candidate_modes(self.sample, symmetric=True)) - self.centre
            ) / self.unit
        if parameter.kind in ("probability", "shape"):
            return _BOUNDED_CHOICES
        low = math.log(_FINEST * np.median(self.sample.s))
        high = max(math.log(np.abs(self.all_points.z).max() + self.unit), low + 2)
        return np.linspace(low, high, int(min(_MOST_SCALES, 2 + (high - low) / SCAN_STEP)))

    def _prior_at(self, place: Array) -> Prior:
        prior, components = self.prior, list(self.prior.components)
        for each, coordinate in zip(self.free, place, strict=True):
            value = {each.parameter.name: self._value(each.parameter, coordinate)}
            if each.index is None:
                prior = prior.replace(**value)
            else:
                components[each.index] = components[each.index].replace(**value)
        return prior.replace(components=components)

    def _column(self, component: Prior, mode: float) -> tuple[Array, Array]:
        """Its log evidence at each point, and its chance of being selected there."""
        key = (*component.items(), component.get("mode", mode))
        if key not in self.columns:
            if len(self.columns) > _CACHED_COLUMNS + len(self.given):
                self.columns.clear()
            model = component_model(self.kinds, component, mode)
            model = replace(model, mode=model.mode - self.centre)
            log_evidence = self.points.rows.shifted(model.mode).posterior(model.whole()).log_evidence
            self.columns[key] = log_evidence, floored(self.points.log_chance(model))
        return self.columns[key]

    def _weighted(self, prior: Prior) -> _Weighted:
        table, chance = np.stack([self._column(each, prior.mode) for each in prior.components], axis=1)
        is_open, weights = np.isnan(self.given), np.nan_to_num(self.given)
        is_null = np.array(
            [each.family == "point_mass" and is_at_mode(each, prior) for each in prior.components]
        )
        counts = np.zeros(len(weights))
        null = np.flatnonzero(is_null & is_open)[:1]
        # The null's pseudo-rows have to pass any edge like the others.
        counts[null] = (prior.get("null_weight", 1.0) - 1) * chance[null].mean(axis=1)
        room = max(0.0, 1 - weights.sum())
        if self.guard and (is_effect := is_open & ~is_null).any():
            # A floor under each weight serves as the effects' pseudo-count, at no cost to a long list.
            rows = self.data.count / chance[is_open].mean(axis=1).min()
            weights[is_effect] = room * self.guard.effect_count / rows / is_effect.sum()
            room = max(0.0, 1 - weights.sum())
            counts[null] += self.guard.null_count
        reference = table[(weights > 0) | is_open & (room > 0)].max(axis=0)
        likelihood = scaled(table, reference)
        penalty, converged = 0.0, True
        if is_open.any() and room > 0:
            # The weights that are held are mixed into every component.
            completed, passed = (weights @ each + room * each[is_open] for each in (likelihood, chance))
            solved = best_weights(
                completed,
                self.points.weight,
                counts[is_open],
                tolerance=_WEIGHT_TOLERANCE,
                chance=passed if self.points.selection else None,
            )
            weights[is_open] += room * solved.weights
            penalty, converged = xlogy(counts[is_open], solved.shares).sum(), solved.converged
        log_evidence = reference + np.log(weights @ likelihood / (weights @ chance))
        value = self.points.weight @ self.points.rows.log_density(log_evidence)
        return _Weighted(weights, float(value), float(value + penalty), converged)

    def _objective(self, places: Array) -> Array:
        values = np.array([self._weighted(self._prior_at(place)).objective for place in places])
        for each, coordinate in zip(self.free, places.T, strict=True):
            if self.guard and each.parameter.kind in ("scale", "rate"):
                values += self.guard.scale_penalty(coordinate)
            elif self.guard and each.parameter.kind == "probability":
                values += self.guard.null_count * log_expit(coordinate) + self.guard.effect_count * log_expit(
                    -coordinate
                )
        return values

    def _search(self) -> tuple[Array, bool]:
        """From several starts, sweep each parameter over its whole range, then climb."""
        choices = [self._choices(each.parameter) for each in self.free]
        finest = DIFFERENCE_IN_ERRORS * self.sample.s.min() / self.unit
        is_location = np.array([each.parameter.kind == "location" for each in self.free])
        differences = np.where(is_location, min(finest, FIRST_DIFFERENCE), FIRST_DIFFERENCE)
        if len(self.all_points) > _LARGE_SUMMARY * len(self.sample):
            self._use(self.sample.shifted(self.centre))
        tops = [
            climb(self._objective, start, tolerance=RANKING_TOLERANCE, differences=differences).place
            for start in self._starts(choices)
        ]
        self._use(self.all_points)
        start = self._swept(tops[self._objective(np.array(tops)).argmax()], choices)
        top = climb(self._objective, start, tolerance=_CLIMB_TOLERANCE, differences=differences)
        return top.place, top.converged

    def _starts(self, choices: list[Array]) -> Array:
        """Spread over the choices, and swept. A free mode is the first parameter."""
        parts = np.outer(np.arange(1, _STARTS + 1), _STRIDES[: len(choices)]) % 1
        places = np.column_stack(
            [each[(part * len(each)).astype(int)] for each, part in zip(choices, parts.T, strict=True)]
        )
        if len(choices) == 1:
            places = places[:1]
        elif self.prior.mode == ESTIMATE:
            # Moving the mode to another cluster pays only if the other parameters move with it.
            held = [np.empty(0), *choices[1:]]
            at_modes = np.array([self._swept(np.append(mode, places[0, 1:]), held) for mode in choices[0]])
            places[1:] = np.resize(at_modes[np.argsort(-self._objective(at_modes))], places[1:].shape)
        for _ in range(min(_SWEEPS, len(choices))):
            places = np.array([self._swept(place, choices) for place in places])
        return np.unique(places, axis=0)

    def _swept(self, place: Array, choices: list[Array]) -> Array:
        for axis, values in enumerate(choices):
            places = np.tile(place, (len(values) + 1, 1))
            places[1:, axis] = values
            place = places[np.nan_to_num(self._objective(places), nan=-np.inf).argmax()]
        return place

"""The likelihood of rows that were each kept with a probability w(z, s).

A kept row has the density f(z) w(z, s) / C(s), where f is the marginal density in the complete table and

    C(s) = ∫ w(z, s) f(z) dz

is the selection probability. C is an integral of f itself, so one quadrature serves every component, noise
and rule. A row's posterior is the usual one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import roots_legendre

from ebshrink.core.bayes.base import Rows, concatenate
from ebshrink.core.likelihoods.base import SelectionRule
from ebshrink.core.numerics.arrays import Array, Floats, Indices
from ebshrink.core.request.options import MOST_EDGE

# log C is interpolated by a spline of this degree. In log s, and in the noise's form, it has a knot for each
# such step, beside the least number and up to the most.
_DEGREE, _S_KNOTS, _FORM_KNOTS = 5, (0.25, 4, 60), (1.0, 3, 6)
# Values that differ by less than this are equal.
_SAME = 1e-9
# Gauss-Legendre nodes between two edges, where f is as smooth as the noise: so many, and more for each unit.
_LEAST_NODES, _NODES_PER_UNIT = 6, 1.5
# Below this, 1 − ∫(1 − w) f has too few digits, and ∫ w f is taken instead.
_SMALL_PROBABILITY = 1e-3
_LOG_NOTHING = -1e300
# Past the last edge, nodes are exp(x − exp(−x)) for even x (Takahasi and Mori 1974), which suits any tail.
_TAIL_X, _TAIL_STEP = np.linspace(-2.5, 13, 32, retstep=True)
_TAIL = np.exp(_TAIL_X - np.exp(-_TAIL_X))
_TAIL_WEIGHTS = _TAIL_STEP * _TAIL * (1 + np.exp(-_TAIL_X))


@dataclass(frozen=True, eq=False)
class Quadrature:
    """∫ g(z, s) f(z) dz at the s of some rows. `weights`, of shape (rows, z), hold g at the `nodes`."""

    nodes: Rows
    weights: Array

    @classmethod
    def of(cls, rows: Rows, z: Array, weights: Array) -> Self:
        """Nodes that no row needs are left out."""
        z, weights = (each[:, weights.any(axis=0) | ~weights.any()] for each in (z, weights))
        return cls(_repeated(rows, z), weights)

    @property
    def owners(self) -> Indices:
        """The row of each node."""
        return np.arange(len(self.weights)).repeat(self.weights.shape[1])

    def log_integrals(self, log_evidence: Array) -> Array:
        log_f = self.nodes.log_density(log_evidence)
        terms = log_f.reshape(*log_f.shape[:-1], *self.weights.shape) + np.log(self.weights)
        peak = terms.max(axis=-1, initial=_LOG_NOTHING)
        return np.asarray(peak + np.log(np.exp(terms - peak[..., None]).sum(axis=-1)))


def _repeated(rows: Rows, z: Array) -> Rows:
    """Each row, moved to each z in its line."""
    return replace(rows[np.arange(len(rows)).repeat(z.shape[1])], z=z.ravel())


@dataclass(frozen=True, eq=False)
class Integrals:
    """Quadratures of w on the rule's top step, of 1 less that, and of w on each lower step."""

    kept: Quadrature
    lost: Quadrature
    lower: Sequence[Quadrature]

    @classmethod
    def of(cls, rule: SelectionRule, rows: Rows, *, is_folded: bool = False) -> Self:
        """Folded ones have nodes of one sign, and serve priors that are symmetric about 0."""
        edges = np.sort(np.broadcast_arrays(0 * rows.s, *rule.edges(rows)), axis=0).clip(0, MOST_EDGE)
        t, dt = _half_line_rule(edges[..., None])
        z, dz, step = t * rows.s[:, None], dt * rows.s[:, None], np.digitize(t, rule.steps)
        w = np.array([rule.probability(_repeated(rows, sign * z)).reshape(z.shape) for sign in (1, -1)])

        def quadrature(g: Array) -> Quadrature:
            if is_folded:
                return Quadrature.of(rows, z, g.sum(axis=0) * dz)
            return Quadrature.of(rows, np.hstack([z, -z]), np.hstack(list(g * dz)))

        *lower, top = (w * (step == each) for each in range(len(rule.steps) + 1))
        return cls(quadrature(top), quadrature(1 - top), list(map(quadrature, lower)))

    def log_probability(self, log_evidence: Callable[[Quadrature], Array], step: int) -> Array:
        """Of a row's being kept, and on this step."""
        if step < len(self.lower):
            return self.lower[step].log_integrals(log_evidence(self.lower[step]))
        log_kept = np.log1p(-np.exp(self.lost.log_integrals(log_evidence(self.lost))))
        if (is_small := ~(log_kept > math.log(_SMALL_PROBABILITY))).any():
            log_kept = np.where(is_small, self.kept.log_integrals(log_evidence(self.kept)), log_kept)
        return np.asarray(log_kept)


def on_own_steps(rule: SelectionRule, rows: Rows, on_step: Callable[[int], Array]) -> Array:
    """For each row, what `on_step` gives it on the step where it lies."""
    answers = on_step(len(rule.steps))
    for step, top in reversed(list(enumerate(rule.steps))):
        if (is_below := rows.size.ravel() < top).any():
            answers = np.where(is_below, on_step(step), answers)
    return answers


@dataclass(frozen=True, eq=False)
class Selection:
    """A rule, with its integrals at a few s, between which log C is interpolated."""

    rule: SelectionRule
    # Where a z of 0 lies, from the centre that the rows are measured from.
    origin: float
    integrals: Integrals
    folded_integrals: Integrals
    # From log s to the weight of each of the few s, and the same for the noise's form if it has one.
    along_s: Callable[[Array], Array]
    along_form: Callable[[Array], Array] | None

    @classmethod
    def of(cls, rule: SelectionRule, rows: Rows) -> Self:
        """For rows like these, measured from 0."""
        log_s, along_s = _spline_over(rows.log_s, *_S_KNOTS)
        forms, along_form = (None, None) if rows.form is None else _spline_over(rows.form, *_FORM_KNOTS)
        s = np.tile(np.exp(log_s), 1 if forms is None else len(forms))
        knots = rows.at(0 * s, s, None if forms is None else forms.repeat(len(log_s)))
        return cls(
            rule,
            0.0,
            Integrals.of(rule, knots),
            Integrals.of(rule, knots, is_folded=True),
            along_s,
            along_form,
        )

    def shifted(self, centre: float) -> Self:
        return replace(self, origin=self.origin - centre)

    def folded(self) -> Self:
        """For priors that are symmetric about the centre. If that is 0, one sign's nodes will do."""
        return self if self.origin else replace(self, integrals=self.folded_integrals)

    def log_probability(self, log_evidence: Callable[[Rows], Array], rows: Rows) -> Array:
        """log C for each of these rows, under priors that give this log evidence to any rows."""
        weights = self.along_s(rows.log_s.ravel())
        if self.along_form and rows.form is not None:
            of_form = self.along_form(np.ravel(rows.form + np.zeros(rows.s.shape)))
            weights = (of_form[:, :, None] * weights[:, None]).reshape(len(weights), -1)

        def at_nodes(quadrature: Quadrature) -> Array:
            return log_evidence(quadrature.nodes.shifted(-self.origin))

        def on_step(step: int) -> Array:
            return np.asarray(self.integrals.log_probability(at_nodes, step) @ weights.T)

        return on_own_steps(self.rule, rows.shifted(self.origin), on_step)

    def support(self, rows: Rows) -> Rows:
        """Where the effects behind these rows may lie: anywhere from each z down to 0."""
        edges = self.rule.edges(rows.typical(np.zeros(1), np.median(rows.s, keepdims=True)))
        parts = np.linspace(1, 0, math.ceil(min(max(map(np.max, [0.0, *edges])), MOST_EDGE)) + 1)
        return concatenate([replace(rows, z=self.origin + part * (rows.z - self.origin)) for part in parts])


def _spline_over(
    values: Floats, step: float, least: int, most: int
) -> tuple[Array, Callable[[Array], Array]]:
    """Even knots over these values, and the function that gives each knot's weight at any value."""
    from scipy.interpolate import make_interp_spline  # Slow to load, and few requests need it.

    span = np.ptp(values)
    count = min(least + int(span / step), most) if span > _SAME else 1
    knots = np.min(values) + np.linspace(0, span, count)
    return knots, make_interp_spline(knots, np.eye(count), k=min(_DEGREE, count - 1))


_legendre = cache(roots_legendre)


def _half_line_rule(edges: Array) -> tuple[Array, Array]:
    """Nodes in z/s and their weights, of shape (s, nodes), for edges from 0 up, of shape (edges, s, 1)."""
    nodes, weights = [], []
    for start, end in pairwise(edges):
        x, w = _legendre(_LEAST_NODES + int(_NODES_PER_UNIT * np.max(end - start)))
        nodes.append(start + (end - start) * (x + 1) / 2)
        weights.append((end - start) * w / 2)
    # A normal tail beyond t falls on a scale of 1/t.
    unit = 1 / np.maximum(edges[-1], 1)
    return np.hstack([*nodes, edges[-1] + unit * _TAIL]), np.hstack([*weights, unit * _TAIL_WEIGHTS])

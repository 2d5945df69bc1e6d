"""The likelihood of rows that were each kept with a probability w(z, s).

A kept row has the density f(z) w(z, s) / C(s), where f is the marginal density in the complete table and

    C(s) = ∫ w(z, s) f(z) dz

is the selection probability. C is an integral of f itself, so one quadrature serves every component, noise
and rule. A row's posterior is the usual one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.polynomial.legendre import leggauss

from ebshrink.core.bayes.base import Rows, concatenate
from ebshrink.core.likelihoods.base import SelectionRule
from ebshrink.core.numerics.arrays import Array, Floats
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
    """∫ g(z, s) f(z) dz at a few s. `weights`, of shape (s, z), hold g. `nodes` are where f is needed."""

    nodes: Rows
    weights: Array

    @classmethod
    def of(cls, like: Rows, forms: Array | None, z: Array, s: Array, weights: Array) -> Self:
        """For tables of shape (s, z), repeated for each form of noise. Nodes that no s needs are left out."""
        z, s, weights = (each[:, weights.any(axis=0) | ~weights.any()] for each in (z, s, weights))
        if forms is None:
            return cls(like.at(z.ravel(), s.ravel()), weights)
        copies = len(forms)
        nodes = like.at(np.tile(z.ravel(), copies), np.tile(s.ravel(), copies), forms.repeat(z.size))
        return cls(nodes, np.tile(weights, (copies, 1)))

    def log_integrals(self, log_evidence: Callable[[Rows], Array]) -> Array:
        log_f = self.nodes.log_density(log_evidence(self.nodes))
        terms = log_f.reshape(*log_f.shape[:-1], *self.weights.shape) + np.log(self.weights)
        peak = terms.max(axis=-1, initial=_LOG_NOTHING)
        return np.asarray(peak + np.log(np.exp(terms - peak[..., None]).sum(axis=-1)))


@dataclass(frozen=True, eq=False)
class Selection:
    """A rule, with quadratures of w and of 1 − w for some rows."""

    rule: SelectionRule
    # Where a z of 0 lies, from the centre that the rows are measured from.
    origin: float
    # Over both signs of z; and over one, for priors that are symmetric about 0.
    kept: Quadrature
    lost: Quadrature
    one_sign: tuple[Quadrature, Quadrature]
    # From log s to the weight of each of the few s, and the same for the noise's form if it has one.
    along_s: Callable[[Array], Array]
    along_form: Callable[[Array], Array] | None

    @classmethod
    def of(cls, rule: SelectionRule, rows: Rows) -> Self:
        """For rows like these, measured from 0."""
        log_s, along_s = _spline_over(rows.log_s, *_S_KNOTS)
        forms, along_form = (None, None) if rows.form is None else _spline_over(rows.form, *_FORM_KNOTS)
        s = np.exp(log_s)[:, None]
        t, dt = _half_line_rule(np.sort(rule.edges(s), axis=0).clip(0, MOST_EDGE))
        z, dz, s = t * s, dt * s, np.broadcast_to(s, t.shape)
        above, below = rule.probability(z, s), rule.probability(-z, s)

        def both_signs(g_above: Array, g_below: Array) -> Quadrature:
            return Quadrature.of(
                rows, forms, np.hstack([z, -z]), np.hstack([s, s]), np.hstack([g_above * dz, g_below * dz])
            )

        return cls(
            rule=rule,
            origin=0.0,
            kept=both_signs(above, below),
            lost=both_signs(1 - above, 1 - below),
            one_sign=(
                Quadrature.of(rows, forms, z, s, (above + below) * dz),
                Quadrature.of(rows, forms, z, s, (2 - above - below) * dz),
            ),
            along_s=along_s,
            along_form=along_form,
        )

    def shifted(self, centre: float) -> Self:
        return replace(self, origin=self.origin - centre)

    def folded(self) -> Self:
        """For priors that are symmetric about the centre. If that is 0, one sign's nodes will do."""
        return self if self.origin else replace(self, kept=self.one_sign[0], lost=self.one_sign[1])

    def log_probability(self, log_evidence: Callable[[Rows], Array], rows: Rows) -> Array:
        """log C for each of these rows, under priors that give this log evidence to any rows."""

        def at_nodes(nodes: Rows) -> Array:
            return log_evidence(nodes.shifted(-self.origin))

        log_lost = self.lost.log_integrals(at_nodes)
        log_kept = np.log1p(-np.exp(log_lost))
        if (is_small := ~(log_kept > math.log(_SMALL_PROBABILITY))).any():
            log_kept = np.where(is_small, self.kept.log_integrals(at_nodes), log_kept)
        weights = self.along_s(rows.log_s.ravel())
        if self.along_form and rows.form is not None:
            of_form = self.along_form(np.ravel(rows.form + np.zeros(rows.s.shape)))
            weights = (of_form[:, :, None] * weights[:, None]).reshape(len(weights), -1)
        return np.asarray(log_kept @ weights.T)

    def support(self, rows: Rows) -> Rows:
        """Where the effects behind these rows may lie: anywhere from each z down to 0."""
        steps = math.ceil(min(np.max(self.rule.edges(np.median(rows.s, keepdims=True))), MOST_EDGE))
        parts = np.linspace(1, 0, steps + 1)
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


def _half_line_rule(edges: Array) -> tuple[Array, Array]:
    """Nodes in z/s from 0 up, and their weights, of shape (s, nodes), for edges of shape (edges, s, 1)."""
    nodes, weights = [], []
    for start, end in pairwise([0 * edges[0], *edges]):
        x, w = leggauss(_LEAST_NODES + int(_NODES_PER_UNIT * np.max(end - start)))
        nodes.append(start + (end - start) * (x + 1) / 2)
        weights.append((end - start) * w / 2)
    # A normal tail beyond t falls on a scale of 1/t.
    unit = 1 / np.maximum(edges[-1], 1)
    return np.hstack([*nodes, edges[-1] + unit * _TAIL]), np.hstack([*weights, unit * _TAIL_WEIGHTS])

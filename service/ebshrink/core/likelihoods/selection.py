"""The likelihood of rows that were each kept with a probability w(z, s).

A kept row has the density f(z) w(z, s) / C(s), where f is the marginal density in the complete table and

    C(s) = ∫ w(z, s) f(z) dz

is the selection probability. C is an integral of f itself, so one quadrature serves every component, noise and
rule. A row's posterior is the usual one.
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
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.request.options import MOST_EDGE

# log C is interpolated in log s, by a spline of this degree on nodes about this far apart.
_DEGREE, _LOG_S_STEP = 5, 0.25
_LEAST_ERRORS, _MOST_ERRORS = 4, 60
# Standard errors that differ by less than this in their logs are equal.
_SAME_S = 1e-9
# Gauss-Legendre nodes between two edges, where f is as smooth as the noise: so many, and more for each unit.
_LEAST_NODES, _NODES_PER_UNIT = 6, 1.5
# Below this, 1 − ∫(1 − w) f has too few digits, and ∫ w f is taken instead.
_SMALL_PROBABILITY = 1e-3
# Past the last edge, nodes are exp(x − exp(−x)) for even x (Takahasi and Mori 1974), which suits any tail.
_TAIL_X, _TAIL_STEP = np.linspace(-2.5, 13, 32, retstep=True)
_TAIL = np.exp(_TAIL_X - np.exp(-_TAIL_X))
_TAIL_WEIGHTS = _TAIL_STEP * _TAIL * (1 + np.exp(-_TAIL_X))


@dataclass(frozen=True, eq=False)
class Selection:
    """A rule, and its quadrature for some rows. `nodes` are where f is needed: a few s, and many z at each."""

    rule: SelectionRule
    # Where a z of 0 lies, from the centre that rows and nodes are measured from.
    origin: float
    nodes: Rows
    # Of shape (s, z): the quadrature's weights times w, and times 1 − w.
    kept: Array
    lost: Array
    # From log s to the weight of each of the few.
    interpolation: Callable[[Array], Array]

    @classmethod
    def of(cls, rule: SelectionRule, rows: Rows) -> Self:
        """For rows like these, measured from 0."""
        from scipy.interpolate import make_interp_spline  # Slow to load, and few requests need it.

        span = np.ptp(rows.log_s)
        count = min(_LEAST_ERRORS + int(span / _LOG_S_STEP), _MOST_ERRORS) if span > _SAME_S else 1
        log_s = rows.log_s.min() + np.linspace(0, span, count)
        s = np.exp(log_s)[:, None]
        t, weights = _half_line_rule(np.sort(rule.edges(s), axis=0).clip(0, MOST_EDGE))
        z, weights = np.hstack([t, -t]) * s, np.hstack([weights, weights]) * s
        s = np.broadcast_to(s, z.shape)
        w = rule.probability(z, s)
        return cls(
            rule=rule,
            origin=0.0,
            nodes=rows.typical(z.ravel(), s.ravel()),
            kept=w * weights,
            lost=(1 - w) * weights,
            interpolation=make_interp_spline(log_s, np.eye(count), k=min(_DEGREE, count - 1)),
        )

    def shifted(self, centre: float) -> Self:
        return replace(self, origin=self.origin - centre, nodes=self.nodes.shifted(centre))

    def folded(self) -> Self:
        """For priors that are symmetric about the centre. If that is 0, one side's nodes will do."""
        if self.origin:
            return self
        above, _ = np.hsplit(np.arange(len(self.nodes)).reshape(self.kept.shape), 2)
        kept, lost = (np.add(*np.hsplit(each, 2)) for each in (self.kept, self.lost))
        return replace(self, nodes=self.nodes[above.ravel()], kept=kept, lost=lost)

    def log_probability(self, log_evidence: Array, rows: Rows) -> Array:
        """log C for each of these rows, from a prior's log evidence at the nodes."""
        log_f = self.nodes.log_density(log_evidence).reshape(*log_evidence.shape[:-1], *self.kept.shape)
        by_difference = 1 - np.vecdot(np.exp(log_f), self.lost)
        terms = log_f + np.log(self.kept)
        peak = terms.max(axis=-1)
        direct = peak + np.log(np.exp(terms - peak[..., None]).sum(axis=-1))
        at_nodes = np.where(by_difference > _SMALL_PROBABILITY, np.log(by_difference), direct)
        return np.asarray(at_nodes @ self.interpolation(rows.log_s.ravel()).T)

    def support(self, rows: Rows) -> Rows:
        """Where the effects behind these rows may lie: anywhere from each z down to 0."""
        steps = math.ceil(min(np.max(self.rule.edges(np.median(rows.s, keepdims=True))), MOST_EDGE))
        parts = np.linspace(1, 0, steps + 1)
        return concatenate([replace(rows, z=self.origin + part * (rows.z - self.origin)) for part in parts])


def _half_line_rule(edges: Array) -> tuple[Array, Array]:
    """Nodes in z/s from 0 up, and their weights, each of shape (s, nodes), for edges of shape (edges, s, 1)."""
    nodes, weights = [], []
    for start, end in pairwise([0 * edges[0], *edges]):
        x, w = leggauss(_LEAST_NODES + int(_NODES_PER_UNIT * np.max(end - start)))
        nodes.append(start + (end - start) * (x + 1) / 2)
        weights.append((end - start) * w / 2)
    # A normal tail beyond t falls on a scale of 1/t.
    unit = 1 / np.maximum(edges[-1], 1)
    return np.hstack([*nodes, edges[-1] + unit * _TAIL]), np.hstack([*weights, unit * _TAIL_WEIGHTS])

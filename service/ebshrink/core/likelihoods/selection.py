"""Rows that were kept only where |z/s| passed an edge (Yekutieli 2012, JRSS B 74).

Each row's likelihood is then f(z) / P(|z/s| > edge), both under the prior. Its posterior is the usual one.
The chance is an integral of f itself, so it serves every component and every kind of noise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logsumexp

from ebshrink.core.bayes.base import Rows
from ebshrink.core.numerics.arrays import Array, Floats

# The log chance is interpolated in log s, by a spline of this degree on nodes about this far apart.
_DEGREE, _LOG_S_STEP = 5, 0.25
_LEAST_ERRORS, _MOST_ERRORS = 4, 60
# Standard errors that differ by less than this in their logs are equal.
_SAME_S = 1e-9
# Gauss-Legendre nodes from 0 to the edge, where f is as smooth as the noise: so many, and more for each unit.
_LEAST_NODES, _NODES_PER_UNIT = 6, 1.5
# Below this, 1 less the chance between the edges has too few digits, and the tails are integrated instead.
_SMALL_CHANCE = 1e-3
# Their nodes are exp(x − exp(−x)) for even x (Takahasi and Mori 1974), which suits light and heavy tails.
_TAIL_X, _TAIL_STEP = np.linspace(-2.5, 13, 32, retstep=True)
_TAIL = np.exp(_TAIL_X - np.exp(-_TAIL_X))
_TAIL_WEIGHTS = _TAIL_STEP * _TAIL * (1 + np.exp(-_TAIL_X))


@dataclass(frozen=True, eq=False)
class Selection:
    """`nodes` are where f is needed. Flattened, their axes are each side of 0, a few s, and the z/s."""

    edge: float
    # Where a z of 0 lies, from the centre.
    origin: Floats
    nodes: Rows
    sides: int
    # Of the z/s below the edge, which come first, and of those above it.
    inside_weights: Array
    tail_weights: Array
    # From log s to the weight of each of the few.
    interpolation: Callable[[Array], Array]

    @classmethod
    def of(cls, edge: float, rows: Rows) -> Self:
        """For rows like these, measured from 0."""
        from scipy.interpolate import make_interp_spline  # Slow to load, and few requests need it.

        span = np.ptp(rows.log_s)
        count = min(_LEAST_ERRORS + int(span / _LOG_S_STEP), _MOST_ERRORS) if span > _SAME_S else 1
        log_s = rows.log_s.min() + np.linspace(0, span, count)
        half = _LEAST_NODES + int(_NODES_PER_UNIT * edge)
        inside, weights = (each[half:] for each in np.polynomial.legendre.leggauss(2 * half))
        unit = 1 / max(edge, 1)
        t = np.concatenate([edge * inside, edge + unit * _TAIL])
        s = np.exp(log_s).repeat(len(t))
        z = np.tile(t, count) * s
        return cls(
            edge=edge,
            origin=0.0,
            nodes=rows.typical(np.append(z, -z), np.append(s, s)),
            sides=2,
            inside_weights=edge * weights,
            tail_weights=unit * _TAIL_WEIGHTS,
            interpolation=make_interp_spline(log_s, np.eye(count), k=min(_DEGREE, count - 1)),
        )

    def shifted(self, centre: Floats) -> Self:
        return replace(self, origin=self.origin - centre, nodes=self.nodes.shifted(centre))

    def folded(self) -> Self:
        """For a prior that is symmetric about the centre. If that is 0, one side will do."""
        return replace(self, nodes=self.nodes[: len(self.nodes) // 2], sides=1) if self.origin == 0 else self

    def log_chance(self, log_evidence: Array, rows: Rows) -> Array:
        """Of being kept, for each of these rows, from a prior's log evidence at the nodes."""
        inside, size = len(self.inside_weights), len(self.inside_weights) + len(self.tail_weights)
        log_density = self.nodes.log_density(log_evidence) + self.nodes.log_s + math.log(2 / self.sides)
        by_side = log_density.reshape(*log_density.shape[:-1], self.sides, -1, size)
        log_density = np.logaddexp.reduce(by_side, axis=-3)
        chance = 1 - np.exp(log_density[..., :inside]) @ self.inside_weights
        in_tails = logsumexp(log_density[..., inside:], b=self.tail_weights, axis=-1)
        at_nodes = np.where(chance > _SMALL_CHANCE, np.log(chance), in_tails)
        return np.asarray(at_nodes @ self.interpolation(rows.log_s.ravel()).T)

    def log_null_chance(self, rows: Rows) -> Array:
        return self.log_chance(self.nodes.log_null, rows)

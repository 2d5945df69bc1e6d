"""A row's expected information on logit π and the log stretch, for any slab and noise, from a small table.

The marginal density is f = π f₀ + (1 − π) f₁. Its slope in logit π is π (1 − π) (f₀ − f₁), and in the log
stretch (1 − π) f₁′. The information on two predictors is the integral over z of their slopes' product over f.

The rows' own curvatures would do for a large table, but within a label they swing with every step.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ebshrink.core.bayes.base import Rows
from ebshrink.core.covariates.link import STEP, Link
from ebshrink.core.covariates.links import RateLink
from ebshrink.core.numerics.arrays import Array, Floats, Indices
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.gaussian import Normal

# The table's nodes: logit π, and the log of the slab's size over s.
_LOGITS, _LOG_SIZES = np.arange(-8.0, 15.0), np.arange(-15, 19) / 3
# The integral over z/s has nodes that are even in asinh, out to this many of the marginal's widths.
_NODES, _REACH = np.linspace(-1, 1, 81), 30.0


@dataclass(frozen=True, eq=False)
class Fisher:
    """`table` is of shape (3, logits · sizes): the information on π, on both, and on the stretch."""

    size: float
    table: Array

    @classmethod
    def of(cls, link: Link, rows: Rows) -> "Fisher":
        """Under the noise of a row from the middle of these working rows."""
        shape = Normal(link.size) if isinstance(link, RateLink) else link.base.slab
        ratio = np.exp(_LOG_SIZES)[:, None]
        angle = _NODES * np.arcsinh(_REACH * np.hypot(1, ratio))
        s = link.size / ratio + 0 * angle
        nodes = rows[np.full(s.size, len(rows) // 2)].at((np.sinh(angle) * s).ravel(), s.ravel())
        stretched = (Affine(shape, stretch=np.exp(each)) for each in (-STEP, STEP))
        logs = np.reshape(
            [nodes.log_null, *(each.log_evidences(1, nodes)[0] for each in stretched)], (3, *s.shape)
        )
        masses = np.exp(logs - logs.max(axis=2, keepdims=True)) * np.cosh(angle)
        null, narrower, wider = masses / masses.sum(axis=2, keepdims=True)
        slab, pi = (narrower + wider) / 2, expit(_LOGITS)[:, None]
        inverse = 1 / (pi[..., None] * null + (1 - pi[..., None]) * slab + 1e-300)
        of_pi, of_stretch = null - slab, (wider - narrower) / (2 * STEP)
        table = [
            np.vecdot(inverse, of_pi * of_pi) * pi * pi,
            np.vecdot(inverse, of_pi * of_stretch) * pi,
            np.vecdot(inverse, of_stretch * of_stretch),
        ]
        return cls(link.size, (np.array(table) * np.square(1 - pi)).reshape(3, -1))

    def at(self, logit_pi: Floats, log_stretch: Floats, rows: Rows) -> Array:
        """Of shape (3, rows), by bilinear interpolation."""
        line, down = _placed(logit_pi, _LOGITS)
        column, across = _placed(np.log(self.size) + log_stretch - rows.log_s, _LOG_SIZES)
        corner = line * len(_LOG_SIZES) + column

        def along(start: Indices) -> Array:
            left = self.table.take(start, axis=1)
            return np.asarray(left + across * (self.table.take(start + 1, axis=1) - left))

        upper = along(corner)
        return upper + down * (along(corner + len(_LOG_SIZES)) - upper)


def _placed(values: Floats, nodes: Array) -> tuple[Indices, Array]:
    """The node before each value, and its share of the way to the next."""
    place = np.clip((values - nodes[0]) / (nodes[1] - nodes[0]), 0, len(nodes) - 1.001)
    before = place.astype(np.intp)
    return before, place - before

"""Efron's g-model: log weights on a grid follow a natural spline, with a penalty on its coefficients.

See Efron (2016), Biometrika 103.
"""

from dataclasses import replace

import numpy as np

from ebshrink.core.data.points import Points
from ebshrink.core.data.summary import Layout
from ebshrink.core.numerics.arrays import Array, Mask
from ebshrink.core.priors.families.family import MODE, Parameter
from ebshrink.core.priors.families.npmle import Npmle
from ebshrink.core.priors.grids import Grid, Spline, finest_lattice, located, nodes_near
from ebshrink.core.request.prior import Prior

_MOST_PLACES = 250
# A row earns places if its s is within this many typical ones, or it is this many of its own from the centre.
_TYPICAL_ERRORS, _CLEAR = 4, 3
# Places on each side of a row.
_MARGIN = 3
# The bulk reaches this many times the span of these quantiles, plus this many steps or typical s.
_BULK_LEVELS, _BULK_SPANS, _BULK_STEPS = (0.01, 0.99), 5, 20


class Deconvolver(Npmle):
    name = "deconvolver"
    description = "A smooth prior of any shape: Efron's g-model, on a grid."
    parameters = (
        MODE,
        Parameter(
            "spline_df", "The spline's degrees of freedom, rounded to a whole number.", "setting", 1, 30, 5.0
        ),
        Parameter("penalty", "Multiplies the length of the spline's coefficients.", "setting", 0, 1e6, 1.0),
    )

    def grids(self, prior: Prior, points: Points, layout: Layout) -> list[Grid]:
        grid, is_near = _even_grid(layout, points)
        basis = _spline_basis(int(is_near.sum()), round(prior.spline_df))
        return [replace(grid, spline=Spline(basis, is_near, prior.penalty))]


def _even_grid(layout: Layout, points: Points) -> tuple[Grid, Mask]:
    """Even steps near the rows, and which of them lie in the bulk.

    Empty stretches are skipped, so an outlier adds only a few places.
    """
    # A summary keeps the mean of log s exactly, but not its median.
    is_summary = points.weight.max() > 1
    rows, typical_s = (
        points.support,
        float(np.exp(points.log_typical_s) if is_summary else np.median(points.s)),
    )
    z = rows.z[(rows.s <= _TYPICAL_ERRORS * typical_s) | (rows.size > _CLEAR)]
    cells, step = finest_lattice(
        lambda step: nodes_near(z / step, -_MARGIN, _MARGIN), typical_s / 2, _MOST_PLACES
    )
    low, high = points.quantiles(_BULK_LEVELS)
    reach = _BULK_SPANS * (high - low) + _BULK_STEPS * max(typical_s, step)
    is_near = np.abs(cells * step - (low + high) / 2) < reach
    # The margins bridge small gaps, but past the bulk's ends they would only waste the spline's freedom.
    near = np.flatnonzero(is_near)
    margins = [*near[:_MARGIN], *near[-_MARGIN:]] if len(near) > 3 * _MARGIN else []
    cells, is_near = np.delete(cells, margins), np.delete(is_near, margins)
    # Where steps or cells are wider than the noise, normals take the place of point masses.
    is_coarse = step > 2 * points.s.min() or np.max(np.abs(points.z) / points.s) > layout.knee / 2
    return located(
        cells * step, layout.centre, least_width=step / 2 if is_coarse else 0.0, blur=1 / (2 * layout.knee)
    ), is_near


def _spline_basis(size: int, freedom: int) -> Array:
    """Orthonormal natural cubic splines over the grid, without the constant."""
    from scipy.interpolate import CubicSpline  # Slow to load, and no other family needs it.

    knots = np.linspace(0, 1, min(freedom, size - 1) + 1)
    splines = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(np.linspace(0, 1, size))
    return np.asarray(np.linalg.qr(splines[:, 1:] - splines[:, 1:].mean(axis=0)).Q)

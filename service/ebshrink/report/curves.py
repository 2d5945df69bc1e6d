"""The lines and bars that the plots draw, as numbers."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import ndtr, stdtr

from ebshrink.catalogue import density
from ebshrink.core.likelihoods.registry import Noise
from ebshrink.core.likelihoods.student import StudentRows
from ebshrink.core.numerics.arrays import TINY, WIDEST, Array
from ebshrink.core.request.declaration import LARGEST
from ebshrink.report.fit_view import FitView

_S_STRATA = 24
_PRIOR_CELLS = 401


@dataclass(frozen=True, eq=False)
class Histogram:
    """Of t = (z − mode) / s. At each `x`, the rows that a bin centred there should hold."""

    edges: Array
    counts: Array
    x: Array
    fitted: Array | None
    noise: Array | None


def histogram(view: FitView) -> Histogram:
    """Dividing by s puts rows of any precision on one axis, where pure noise is a standard normal or a t."""
    t = (view.z - view.mode) / view.s
    edges = _bin_edges(t)
    counts = np.histogram(t, edges)[0].astype(float)
    if simulated := view.simulated():
        drawn, noise = (np.histogram(each, edges)[0] * len(t) / len(each) for each in simulated)
        return Histogram(edges, counts, (edges[1:] + edges[:-1]) / 2, drawn, noise)
    half, x = (edges[1] - edges[0]) / 2, np.linspace(edges[0], edges[-1], 400)
    fitted = None
    if view.prior.family != "flat":
        grid, cdf = _marginal_cdf(view, edges[0] - half, edges[-1] + half)
        fitted = len(t) * (np.interp(x + half, grid, cdf) - np.interp(x - half, grid, cdf))
    cdf_of_noise = ndtr if view.df is None else partial(stdtr, view.df)
    noise = np.diff(cdf_of_noise(np.array([x - half, x + half]) / view.inflation), axis=0)[0]
    # A list of hits does not say how many rows of noise it was taken from.
    return Histogram(edges, counts, x, fitted, None if view.selection else len(t) * noise)


def _bin_edges(t: Array) -> Array:
    """The bulk of the rows. Far tails are left out, or the bulk would fall in one bin."""
    low, high = np.quantile(t, [0.001, 0.999], method="nearest")
    first, third = np.quantile(t, [0.25, 0.75], method="nearest")
    reach = 8 * max(third - first, 1.35)
    within = t[(t >= max(low - 1, first - reach)) & (t <= min(high + 1, third + reach))]
    least, most = float(within.min()), float(within.max())
    if least < 10 and most > -10:
        least, most = min(least, -3.0), max(most, 3.0)
    margin = max(0.5, 0.02 * (most - least), 1e-9 * abs(most))
    return np.linspace(least - margin, most + margin, int(np.clip(1.5 * np.sqrt(len(t)), 9, 70)) + 1)


def _marginal_cdf(view: FitView, low: float, high: float) -> tuple[Array, Array]:
    """The fitted CDF of t less its value at `low`, averaged over equal shares of the standard errors."""
    strata = min(_S_STRATA, len(view.s))
    quantiles = np.quantile(view.s, (np.arange(strata) + 0.5) / strata, method="inverted_cdf")
    s, shares = np.unique(quantiles, return_counts=True)
    # No feature of this density is narrower than the noise, whose width is 1.
    evenly = np.linspace(low, high, int(np.clip(2 * (high - low), 300, 3000)))
    grid = np.union1d(evenly, np.linspace(-6, 6, 97).clip(low, high))
    z = view.mode + np.outer(s, grid)
    scored = view.scored_at(_in_range(z.ravel()), s.repeat(len(grid)), ["log_marginal"])
    density = s[:, None] * np.exp(scored["log_marginal"].reshape(z.shape))
    if rule := Noise.of(view.selection).rule:
        # Selected rows follow the part that was kept, scaled here to those of them that are in view.
        rows = StudentRows.of(z.ravel(), s.repeat(len(grid)), view.df or np.inf)
        density *= rule.probability(rows).reshape(z.shape)
        t = (view.z - view.mode) / view.s
        density *= np.mean((t > low) & (t < high)) / np.trapezoid(density + TINY, grid)[:, None]
    height = shares / strata @ density
    return grid, cumulative_trapezoid(height, grid, initial=0)


def continuous_prior(view: FitView) -> tuple[Array, Array] | None:
    """Places across the bulk of the prior's continuous part, and its mean density around each.

    Means over cells, unlike values at points, neither miss a narrow component nor blow up at a pole.
    """
    mass = 1 - sum(view.atoms.values())
    if mass < 1e-9:
        return None

    def cdf(x: Array) -> Array:
        steps = sum(weight * (x >= place) for place, weight in view.atoms.items())
        return density(view.prior, _in_range(x)).cdf - steps

    steps = np.geomspace(1 / WIDEST, LARGEST, 2000)
    probes = view.mode + np.concatenate([-steps[::-1], [0], steps])
    below = np.maximum.accumulate(cdf(probes)) / mass
    first, third, low, high = np.interp([0.25, 0.75, 0.002, 0.998], below, probes)
    low, high = max(low, first - 4 * (third - first)), min(high, third + 4 * (third - first))
    margin = max(0.05 * (high - low), 1e-10 * abs(high))
    edges = np.linspace(low - margin, high + margin, _PRIOR_CELLS + 1)
    return (edges[1:] + edges[:-1]) / 2, np.maximum(np.diff(cdf(edges)), 0) / np.diff(edges)


def shrinkage_curve(view: FitView, z: Array) -> tuple[Array, float | None]:
    """The posterior mean at the median standard error, and its cutoff if there is one to draw."""
    scored = view.scored_at(_in_range(z), view.median_s)
    cutoff = float(scored["z_star"][0]) if "z_star" in scored else 0.0
    return scored["mean"], cutoff if 0 < cutoff < np.inf else None


def _in_range(x: Array) -> Array:
    """A plot's margins may reach past what the core accepts."""
    return x.clip(-LARGEST, LARGEST)

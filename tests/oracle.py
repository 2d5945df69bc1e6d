"""Answers worked out from the definitions with general SciPy tools. Nothing here uses ebshrink."""

from itertools import pairwise

import numpy as np
from scipy import integrate, optimize, special, stats

# Where each scale mixture's shape is searched; the ends are the documented bounds.
SHAPES = {"student_t": (0.5, 200), "normal_gamma": (0.01, 100)}


def simulate(n, seed, pi=0.8, effects=lambda rng, n: rng.laplace(0, 2, n), spread=0.5):
    rng = np.random.default_rng(seed)
    s = np.exp(spread * rng.standard_normal(n))
    return effects(rng, n) * (rng.random(n) >= pi) + s * rng.standard_normal(n), s


def small_study(n, seed, df=4, variance_df=4, real=0.1, effects=lambda rng, n: rng.normal(0, 2, n)):
    """Estimates, estimated standard errors and true effects. The true variances have a scale of 1/4."""
    rng = np.random.default_rng(seed)
    variance = 0.25 * variance_df / rng.chisquare(variance_df, n)
    effect = effects(rng, n) * (rng.random(n) < real)
    return rng.normal(effect, np.sqrt(variance)), np.sqrt(variance * rng.chisquare(df, n) / df), effect


def log_slab(slab, z, s, scale):
    """The closed forms, with scale = 1/λ for a rate."""
    if slab == "normal":
        return -0.5 * (z**2 / (s**2 + scale**2) + np.log(2 * np.pi * (s**2 + scale**2)))

    def one_side(z):
        return (s / scale) ** 2 / 2 - z / scale + special.log_ndtr(z / s - s / scale) - np.log(scale)

    return one_side(z) if slab == "exponential" else np.logaddexp(one_side(z), one_side(-z)) - np.log(2)


def best_over_pi(z, s, log_slab_values):
    log_null = log_slab("normal", z, s, 0.0)
    top = np.maximum(log_null, log_slab_values)
    null, slab = np.exp(log_null - top), np.exp(log_slab_values - top)

    def slope(share):
        return np.sum((slab - null) / (null + share * (slab - null)))

    low, high = 1e-13, 1 - 1e-13
    share = (
        low
        if slope(low) <= 0
        else high
        if slope(high) >= 0
        else optimize.brentq(slope, low, high, xtol=1e-15)
    )
    return np.sum(top + np.log(null + share * (slab - null)))


def best_on_grid(objective, grid):
    """The maximum over the grid, polished between the best point's neighbours."""
    values = [objective(x) for x in grid]
    best = int(np.argmax(values))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    polished = optimize.minimize_scalar(lambda x: -objective(x), bounds=bounds, options={"xatol": 1e-7})
    return max(values[best], -polished.fun)


def best_spike_and_slab(slab, z, s, step=0.15):
    grid = np.arange(np.log(np.max(s) / 2000), np.log(3 * np.abs(z).max() + np.max(s)), step)
    return best_on_grid(lambda x: best_over_pi(z, s, log_slab(slab, z, s, np.exp(x))), grid)


def variance_masses(slab, edges, scale, shape):
    """The prior mass of log v between consecutive edges, by the midpoint rule, with the rest put first."""
    y = (edges[1:] + edges[:-1]) / 2 - 2 * np.log(scale)
    if slab == "student_t":
        density = stats.loggamma.pdf(np.log(shape / 2) - y, shape / 2)
    elif slab == "normal_gamma":
        density = stats.loggamma.pdf(y - np.log(2), shape)
    elif slab == "horseshoe":
        density = stats.hypsecant.pdf(y / 2) / 2
    else:
        density = y / 2 / np.sinh(y / 2) / np.pi**2
    masses = density * np.diff(edges)
    if slab == "normal_gamma":
        masses[0] += stats.loggamma.cdf(edges[0] - 2 * np.log(scale) - np.log(2), shape)
    return masses


def best_scale_mixture(family, z, s, starts=6):
    """A multi-start Nelder-Mead search on the exact rows."""
    slab = family.removeprefix("point_")
    edges = np.arange(2 * np.log(s.min()) - 60, 2 * np.log(np.abs(z).max() + s.max()) + 30, 0.08) + 1e-4
    kernel = np.exp(log_slab("normal", z[:, None], s[:, None], np.exp((edges[1:] + edges[:-1]) / 4)))
    shape_bounds = np.log(SHAPES.get(slab, (1, 1)))

    def loss(x):
        with np.errstate(all="ignore"):
            values = np.log(kernel @ variance_masses(slab, edges, np.exp(x[0]), np.exp(x[1])) + 1e-300)
        return -(values.sum() if slab == family else best_over_pi(z, s, values))

    bounds = [(np.log(s.min()) - 12, np.log(np.abs(z).max()) + 3), shape_bounds]
    rng = np.random.default_rng(0)
    origins = np.column_stack(
        [np.log(np.median(s)) + np.linspace(-3, 1.5, starts), rng.uniform(*shape_bounds, starts)]
    )
    origins = np.clip(origins, *np.transpose(bounds))
    return -min(optimize.minimize(loss, x, method="Nelder-Mead", bounds=bounds).fun for x in origins)


class DirectPosterior:
    """The posterior under point masses plus a continuous density, by integration over μ."""

    def __init__(self, z, s, density, atoms=(), kinks=(0.0,), df=None):
        def likelihood(x):
            square = ((z - x) / s) ** 2
            return np.exp(-0.5 * square) if df is None else (1 + square / df) ** (-(df + 1) / 2)

        self.unnormalised = lambda x: density(x) * likelihood(x)
        self.atoms = [(place, mass * likelihood(place)) for place, mass in atoms]
        reaches = s * np.array([12] if df is None else np.geomspace(10, 1e7, 7))
        self.low, *self.breaks, self.high = sorted(
            {z, *kinks, *min(z, *kinks) - reaches, *max(z, *kinks) + reaches}
        )
        self.total = self._integral(lambda x: 1.0, self.high)

    def _integral(self, function, end):
        cuts = [self.low, *(x for x in self.breaks if x < end), end]
        parts = (
            integrate.quad(
                lambda x: function(x) * self.unnormalised(x), a, b, epsabs=0, epsrel=1e-10, limit=200
            )[0]
            for a, b in pairwise(cuts)
        )
        return sum(parts) + sum(mass * function(place) for place, mass in self.atoms if place <= end)

    def expect(self, function):
        return self._integral(function, self.high) / self.total

    def cdf(self, x):
        return self._integral(lambda x: 1.0, x) / self.total

    def quantile(self, level):
        for place, mass in self.atoms:
            if self.cdf(place) - mass / self.total <= level <= self.cdf(place):
                return place
        return optimize.brentq(lambda x: self.cdf(x) - level, self.low + 1e-9, self.high, xtol=1e-10)


def clustered_study(count, seed, df=4):
    """Half of the true variances are 20 times the others."""
    rng = np.random.default_rng(seed)
    variance = rng.choice([0.056, 1.12], count)
    effect = rng.normal(0, 2, count) * (rng.random(count) < 0.1)
    return rng.normal(effect, np.sqrt(variance)), np.sqrt(variance * rng.chisquare(df, count) / df), effect

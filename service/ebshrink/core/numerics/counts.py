"""Gamma-Poisson and beta-binomial likelihoods, in the saddle-point form that Loader (2000) gave the binomial.

Written with log-gamma functions alone, they lose a digit for each digit of the counts. Here the large terms
cancel on paper. An evidence is a likelihood over that of the row's own raw rate.
"""

import numpy as np

from ebshrink.core.numerics.arrays import LOG_ROOT_TWO_PI, Array, Floats

# Stirling's series, highest power first. It is right to 1e-12 from 6 up.
_STIRLING = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_ALMOST_ONE, _ALMOST_ZERO = float(np.nextafter(1.0, 0.0)), 1e-200


def stirling_rest(x: Floats) -> Array:
    """log Γ(x) − x log x + x, from Γ(x + 6) = x (x + 1) … (x + 5) Γ(x)."""
    inverse, ends = 1 / (x + 6), x * (x + 5)
    square = inverse * inverse
    series: Floats = _STIRLING[0]
    for coefficient in _STIRLING[1:]:
        series = series * square + coefficient
    product = (ends * square) * ((ends + 4) * square) * ((ends + 6) * inverse) * np.sqrt(inverse)
    return np.subtract(x * np.log1p(6 / x) + series * inverse + (LOG_ROOT_TWO_PI - 6), np.log(product))


def log_poisson_peak(count: Array) -> Array:
    """The log probability of a Poisson count whose mean is that count."""
    some = np.maximum(count, _ALMOST_ZERO)
    return -stirling_rest(some) - np.log(some)


def _log_ratio_sum(count: Floats, excess: Floats, expected: Floats) -> Array:
    """count · log(count / expected), given count − expected. It is 0 for a count of 0."""
    return np.multiply(count, np.log1p(-np.fmin(-excess / expected, _ALMOST_ONE)))


def poisson_evidence(events: Floats, expected: Floats) -> Array:
    """The log evidence of one known mean."""
    excess = events - expected
    return excess - _log_ratio_sum(events, excess, expected)


def gamma_evidence(events: Array, exposure: Array, shape: Floats, rate: Floats) -> Array:
    """The log evidence of a gamma prior."""
    excess = (events * rate - exposure * shape) / (rate + exposure)
    return _pooled(events, exposure, shape, rate, excess)


def beta_evidence(events: Array, trials: Array, alpha: Floats, beta: Floats) -> Array:
    """The log evidence of a beta prior: the events and the failures are Poisson, given their total."""
    failures, strength = trials - events, alpha + beta
    excess = (events * beta - failures * alpha) / (strength + trials)
    both = _pooled(events, trials, alpha, strength, excess) + _pooled(
        failures, trials, beta, strength, -excess
    )
    return both - (stirling_rest(strength + trials) - stirling_rest(strength))


def _pooled(events: Array, exposure: Array, shape: Floats, rate: Floats, excess: Array) -> Array:
    """`excess` is the events less those expected at the posterior mean."""
    total = shape + events
    mean = total / (rate + exposure)
    deviance = _log_ratio_sum(events, excess, exposure * mean) + _log_ratio_sum(shape, -excess, rate * mean)
    return stirling_rest(total) - stirling_rest(shape) - deviance

"""Gamma-Poisson and beta-binomial likelihoods, in the saddle-point form that Loader (2000) gave the binomial.

Written with log-gamma functions alone, they lose a digit for each digit of the counts. Here the large terms
cancel on paper. An evidence is a likelihood over that of the row's own raw rate.
"""

import numpy as np
from scipy.special import gammaln

from ebshrink.core.arrays import LOG_ROOT_TWO_PI, Array, Floats

# From here, three terms of Stirling's series are right to 1e-12.
_STIRLING_FROM = 20.0
_ALMOST_MINUS_ONE = np.nextafter(-1.0, 0.0)


def stirling_rest(x: Floats) -> Array:
    """log Γ(x) − x log x + x."""
    x = np.atleast_1d(x)
    log_x, inverse = np.log(x), 1 / x
    square = inverse * inverse
    rest: Array = LOG_ROOT_TWO_PI - 0.5 * log_x + inverse * (1 / 12 - square * (1 / 360 - square / 1260))
    small = np.flatnonzero(x < _STIRLING_FROM)
    few = x.take(small)
    rest.put(small, gammaln(few) + few * (1 - log_x.take(small)))
    return rest


def log_poisson_peak(count: Array) -> Array:
    """The log probability of a Poisson count whose mean is that count."""
    some = np.where(count > 0, count, 1.0)
    return (count > 0) * (-stirling_rest(some) - np.log(some))


def _log_ratio_sum(count: Floats, excess: Floats, expected: Floats) -> Array:
    """count · log(count / expected), given count − expected. It is 0 for a count of 0."""
    return np.multiply(count, np.log1p(np.fmax(excess / expected, _ALMOST_MINUS_ONE)))


def poisson_evidence(events: Array, expected: Floats) -> Array:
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
    return both - stirling_rest(strength + trials) + stirling_rest(strength)


def _pooled(events: Array, exposure: Array, shape: Floats, rate: Floats, excess: Array) -> Array:
    """`excess` is the events less those expected at the posterior mean."""
    total = shape + events
    mean = total / (rate + exposure)
    deviance = _log_ratio_sum(events, excess, exposure * mean) + _log_ratio_sum(shape, -excess, rate * mean)
    return stirling_rest(total) - stirling_rest(shape) - deviance

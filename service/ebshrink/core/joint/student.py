"""Standard errors that were estimated: each condition's are moderated, and a cell's noise is Student's t.

A t is a normal of unknown variance. Under each component of the prior, a cell gets the variance that its
residual suggests, as in variational Bayes (Tipping and Lawrence 2005). Under the point
mass, with uncorrelated errors, that gives the t's own likelihood.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtr

from ebshrink.core.data.dataset import ArrayDataset
from ebshrink.core.fit.variances import fitted_moderation
from ebshrink.core.joint.cells import observed
from ebshrink.core.likelihoods.base import NoiseFields
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.likelihoods.registry import Noise
from ebshrink.core.likelihoods.student import MOST_DF, StudentRows
from ebshrink.core.numerics.arrays import Array, Mask, quietly

# The widening is level near 0, where its two parts would lose their digits.
_LEAST_T = 1e-4
_LEAST_TAIL = 1e-280
_STEPS = 3
# Gauss-Hermite nodes and weights, for an average over a residual.
_NODES = ((-np.sqrt(3), 1 / 6), (0.0, 2 / 3), (np.sqrt(3), 1 / 6))


def _by_condition(z: Array, s: Array, df: Array) -> Iterator[tuple[Mask, StudentRows]]:
    for *own, seen in zip(z.T, s.T, df.T, (observed(z, s) & (df == df)).T, strict=True):
        yield seen, StudentRows.of(*(each[seen] for each in own))


def fit_noise(z: Array, s: Array, df: Array) -> list[NoiseFields]:
    """How to moderate each condition."""
    return [
        fitted_moderation(ArrayDataset(rows)) if len(rows) else {"variance_df": 0.0}
        for _, rows in _by_condition(z, s, df)
    ]


def typical_df(df: Array) -> Array:
    """Each condition's median."""
    given = (np.minimum(each[each == each], MOST_DF) for each in df.T)
    return np.array([np.median(each) if len(each) else MOST_DF for each in given])


def moderated(z: Array, s: Array, df: Array, noise: list[NoiseFields]) -> tuple[Array, Array]:
    """The new s and df. A cell without a df becomes missing, and an exact one stays exact."""
    new_s, new_df = np.where(s == 0, 0.0, np.nan), np.full(s.shape, MOST_DF)
    for place, (seen, rows) in enumerate(_by_condition(z, s, df)):
        if len(rows):
            changed = Noise.of(noise[place]).applied(rows)
            assert isinstance(changed, StudentRows)
            new_s[seen, place], new_df[seen, place] = changed.s, changed.df
    return new_s, new_df


@quietly
def widened(z: Array, s: Array, df: Array) -> Array:
    """Normal errors under which each cell keeps its p-value.

    They are right for a null and too wide for a large effect, so no estimate or interval rests on them.
    """
    t = np.maximum(np.abs(z) / s, _LEAST_T)
    tail = stdtr(df, -t)
    # Where the tail underflows, this bound of Wallace (1959) is within 1% of the normal deviate.
    deviate = np.where(tail > _LEAST_TAIL, -ndtri(tail), np.sqrt(df * np.log1p(t * t / df)))
    return np.where(observed(z, s), s * np.fmax(t / deviate, 1.0), s)


@dataclass(frozen=True, eq=False)
class StudentErrors:
    """As (conditions, rows), with z = 0 and s = ∞ where a cell was not observed."""

    z: Array
    s: Array
    df: Array

    def as_normal(self, start: Array, moments: Callable[[Array], tuple[Array, Array]]) -> tuple[Array, Array]:
        """Normal errors that approximate these, and a correction to each cell's log evidence under them.

        `moments` gives the effects' posterior mean and variance under any normal errors. The correction is
        the posterior mean of log t(z − μ) − log N(z − μ), which makes the evidence a variational lower bound.
        """
        s = start
        for _ in range(_STEPS):
            mean, variance = moments(s)
            # s² = (df s₀² + residual²) / (df + 1 − 3k), for k = variance / s². A null has k = 0, and gets its
            # variational error. A large effect has k = 1, and gets the t's own variance, df s₀² / (df − 2).
            freedom = np.maximum(self.df + 1 - 3 * variance / np.square(s), np.minimum(self.df, 1.0))
            s = np.sqrt((self.df * np.square(self.s) + np.square(self.z - mean)) / freedom)
        mean, variance = moments(s)
        correction = np.zeros(np.broadcast_shapes(s.shape, mean.shape))
        for node, weight in _NODES:
            residual = self.z - mean + node * np.sqrt(variance)
            student, normal = StudentRows(residual, self.s, self.df), NormalRows(residual, s)
            correction += weight * (
                student.log_density(student.log_null) - normal.log_density(normal.log_null)
            )
        return s, np.where(self.s < np.inf, correction, 0.0)

"""Student's t noise, for standard errors that were estimated: (z − μ)/s ~ t(df) (Lu and Stephens 2019).

A t is a normal with an inverse-gamma variance, so one integral over u, the log of that variance, turns
any posterior under normal noise into one under t noise. For each fixed effect the integrand is the same
log-gamma curve, moved along u. One step therefore suits every prior, and every question about it.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from scipy.special import betaln, gammaln, stdtr, stdtrit

from ebshrink.core.bayes.base import Component, Posterior, Rows
from ebshrink.core.bayes.mixture import MixturePosterior
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics import trapezoid
from ebshrink.core.numerics.arrays import LOG_ROOT_TWO_PI, Array, Floats, Indices, take

# No double can tell more degrees of freedom than this from infinitely many.
LEAST_DF, MOST_DF = 0.5, 1e12
# Past about this df, the shape of the noise hardly changes.
_NEARLY_NORMAL = 200
# Forms that differ by less than this differ by rounding.
_SAME_FORM = 1e-10
# The nodes run to the left until the integrand has fallen this far, in logs.
_LEFT_DEPTH = 22.0
# A longer stretch than this many steps is first probed for the part within _PROBE_DEPTH of the peak.
_LONGEST_STRETCH, _PROBES, _PROBE_DEPTH = 40, 17, 30.0
# Probing goes on while it leaves at most this part of the stretch.
_WORTH_PROBING = 0.7
# Noise with no variance needs nodes out to the prior's widest part, which takes about this many times more.
_NO_VARIANCE_COST = 3
# From here Stirling's series is exact, while the difference of its large terms is not.
_STIRLING_FROM = 1e3


@dataclass(frozen=True, eq=False)
class StudentRows(Rows):
    """The evidence is the marginal density over that of pure noise at its peak."""

    df: Floats
    nodes = 24

    @property
    def cost(self) -> float:
        return self.nodes * self.span * (_NO_VARIANCE_COST if np.min(self.df, initial=MOST_DF) <= 2 else 1)

    @classmethod
    def of(cls, z: Array, s: Array, df: Floats) -> Self:
        """With one number for `df` if the rows agree on it, which is much quicker."""
        is_one = np.size(df) and np.min(df) == np.max(df)
        return cls(z, s, min(float(np.max(df)), MOST_DF) if is_one else np.minimum(df, MOST_DF))

    @property
    def form(self) -> Floats:
        return np.log(1 / self.df + 1 / _NEARLY_NORMAL)

    def at(self, z: Array, s: Array, form: Array | None = None) -> Self:
        if form is None:
            return replace(self, z=z, s=s)
        form = form[:1] if np.ptp(form) < _SAME_FORM else form
        return self.of(z, s, 1 / np.maximum(np.exp(form) - 1 / _NEARLY_NORMAL, 1 / MOST_DF))

    def log_likelihood(self, effect: Floats) -> Array:
        return np.log1p(np.square(self.shifted(effect).t) / self.df) * (-0.5 * (self.df + 1))

    def log_density(self, log_evidence: Array) -> Array:
        return np.asarray(log_evidence - self.log_s - (0.5 * np.log(self.df) + betaln(self.df / 2, 0.5)))

    @property
    def p_value(self) -> Array:
        return np.asarray(2 * stdtr(self.df, -self.size))

    def size_with(self, p_value: Floats) -> Floats:
        return np.asarray(-stdtrit(self.df, p_value / 2))

    def integrated(self, component: Component) -> Posterior:
        if component.is_flat:
            return StudentPosterior(component, self, log_evidence=self.z * np.nan)
        shape = (self.df + 1) / 2
        first, last, step = *self._stretch(component), trapezoid.step_for(shape)
        steps = np.max((last - first) / step, initial=0)
        if steps <= _LONGEST_STRETCH:
            # With as many steps for every row, rows of one df share their nodes.
            first = np.reshape(first, (1,) * (last.ndim - np.ndim(first)) + np.shape(first))
            last = first + steps * step
        else:
            first, last = self._narrowed(component, first + 0 * last, last, step)
        decay = np.inf, float(np.min(self.df, initial=MOST_DF)) / 2
        u, spacing = trapezoid.nodes(first, last + step, step, decay)
        given = self._given(np.minimum(u, last + trapezoid.FURTHEST_NODE))
        log_weights = _log_gamma(shape, u) + np.log(spacing)
        if steps <= _LONGEST_STRETCH:
            # The null then comes out exactly, so that no error can pass for evidence of a narrow slab.
            null = np.exp(log_weights + given.log_null - self.log_null).sum(axis=0)
            log_weights = log_weights - np.log(null)
        return MixturePosterior(component, self, [given.posterior(component)], [log_weights])

    def _given(self, u: Array) -> NormalRows:
        """The rows given their noise's variance, which is likeliest at u = 0 where the effect is z itself."""
        s = self.s * np.sqrt(np.exp(u) * (self.df / (self.df + 1)))
        return NormalRows(np.broadcast_to(self.z, np.broadcast_shapes(self.z.shape, s.shape)), s)

    def _stretch(self, component: Component) -> tuple[Floats, Array]:
        """From where the effect explains all of z, to where the noise does."""
        fall = 2 * _LEFT_DEPTH / (self.df + 1)
        furthest = reduce(np.maximum, (np.abs(self.z - each) for each in component.landmarks), np.abs(self.z))
        last = np.log1p(np.square(furthest / self.s) / self.df)
        if component.symmetric:
            # Past the centre, the posterior variance grows like exp(u) for as long as the prior is wider.
            last = np.minimum(last, np.log1p(np.square(self.t) / self.df) + trapezoid.variance_reach(self.df))
        shape = np.broadcast(last, *component.parameters).shape
        return -np.log1p(fall + np.sqrt(2 * fall)), last if last.shape == shape else np.broadcast_to(
            last, shape
        )

    def _narrowed(self, component: Component, first: Array, last: Array, step: Floats) -> tuple[Array, Array]:
        """The part of each stretch that matters to the evidence, or to the variance."""
        shape, steps = (self.df + 1) / 2, np.max((last - first) / step)
        while True:
            u, gap = np.linspace(first, last, _PROBES, retstep=True)
            height = _log_gamma(shape, u) + self._given(u).posterior(component).log_evidence
            # No peak is sharper than the log-gamma's, so none can hide more than this between two probes.
            depth = _PROBE_DEPTH + shape * (gap + np.expm1(-gap))
            matters = np.any([each >= each.max(axis=0) - depth for each in (height, height + u)], axis=0)
            first = np.maximum(first, np.where(matters, u, last).min(axis=0) - gap)
            last = np.minimum(last, np.where(matters, u, first).max(axis=0) + gap)
            before, steps = steps, np.max((last - first) / step)
            if not _LONGEST_STRETCH < steps < _WORTH_PROBING * before:
                return first, last


def _log_gamma(shape: Floats, u: Array) -> Array:
    """The log density of u, where shape · exp(−u) is a standard gamma."""
    stirling = 0.5 * np.log(shape) - LOG_ROOT_TWO_PI - 1 / (12 * shape)
    peak = np.where(shape < _STIRLING_FROM, shape * (np.log(shape) - 1) - gammaln(shape), stirling)
    return peak - shape * (u + np.expm1(-u))


class StudentPosterior(Posterior):
    """A t distribution: these rows' noise, about their z, as under a flat prior."""

    rows: StudentRows

    def __init__(self, component: Component, rows: StudentRows, log_evidence: Array) -> None:
        super().__init__(component, rows)
        self.log_evidence = log_evidence

    def take(self, rows: Indices, members: Indices | None = None) -> Posterior:
        return StudentPosterior(
            self.component, self.rows.take(rows, members), take(self.log_evidence, rows, members)
        )

    def mean_and_variance(self) -> tuple[Floats, Floats]:
        return self.rows.z, np.square(self.rows.s) * self.rows.df / np.maximum(self.rows.df - 2, 0.0)

    def tail(self, x: Floats, side: Floats) -> Array:
        return np.asarray(stdtr(self.rows.df, side * self.rows.shifted(x).t))

    def density(self, x: Floats) -> Array:
        return np.exp(self.rows.log_density(self.rows.log_likelihood(x)))

    def expected_loss(self, x: Floats) -> Array:
        gap, df = x - self.rows.z, self.rows.df
        spread = (df * np.square(self.rows.s) + np.square(gap)) / np.maximum(df - 1, 0.0)
        return np.maximum(gap * self.tail(x, -1) + spread * self.density(x), 0.0)

    def quantile(self, level: Array, side: Floats) -> Array:
        return np.asarray(self.rows.z - side * self.rows.s * stdtrit(self.rows.df, level))

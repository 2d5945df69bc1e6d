"""The outputs of a block's cells, or of some of its contrasts."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ebshrink.core.joint.marginals import Marginals
from ebshrink.core.joint.prepared import Prepared
from ebshrink.core.joint.uncertainty import Targets, key_of
from ebshrink.core.numerics.arrays import Array


class Settings(NamedTuple):
    """The options that outputs read. `better` is the sign of a gain."""

    level: float
    threshold: float
    better: int


@dataclass(frozen=True, eq=False)
class Summaries:
    """Each output as (targets, rows). `s_value` is still each row's own error rate."""

    block: Prepared
    contrasts: Array | None
    settings: Settings

    @cached_property
    def _coefficients(self) -> Array | None:
        return None if self.contrasts is None else self.contrasts * ~self.block.is_baseline

    @cached_property
    def posterior(self) -> tuple[Marginals, Array]:
        """And each row's log marginal density."""
        return self.block.model.given(self.block.evidence, self._coefficients, self.block.student)

    @cached_property
    def targets(self) -> Targets:
        return Targets.of(self.block.model, self.block.cells, self.block.prior.sums, self._coefficients)

    @cached_property
    def _widened(self) -> Marginals:
        """With effects too small for the fit to have seen."""
        marginals, uncertainty = self.posterior[0], self.block.prior.uncertainty
        if uncertainty is None:
            return marginals
        own = self.targets
        return marginals.widened(own.z, own.s, own.variance(uncertainty.unseen_variance))

    @cached_property
    def _signed(self) -> Marginals:
        """Learnt effects are never exactly equal, so a contrast too faint to have been learnt is 0."""
        marginals, uncertainty = self.posterior[0], self.block.prior.uncertainty
        if self.contrasts is None or uncertainty is None:
            return marginals
        return marginals.without(self.targets.faint(uncertainty))

    def _error_rates(self) -> Array:
        block, uncertainty, lfsr = self.block, self.block.prior.uncertainty, self._signed.lfsr
        if uncertainty is None:
            return lfsr
        # The rates were checked under the widened errors, which keep the nulls' p-values.
        checked = block.model.given(block.evidence, self._coefficients) if block.student else self.posterior
        predicted = self.targets.predicted(checked[0], uncertainty)
        rates = predicted.rate.copy()
        if self.contrasts is None and uncertainty.cells:
            rates = uncertainty.cells.rates(predicted)
        for place, each in enumerate(() if self.contrasts is None else self.contrasts):
            if check := uncertainty.contrasts.get(key_of(each)):
                rates[place] = check.rates(predicted[place : place + 1])[0]
        return np.maximum(rates, checked[0].lfsr)

    def __getitem__(self, name: str) -> Array:
        marginals, tail = self.posterior[0], (1 - self.settings.level) / 2
        match name:
            # Intervals are stretched to hold the mean, as error bars cannot be negative.
            case "lower":
                return np.minimum(self._widened.lower_quantile(tail), marginals.mean)
            case "upper":
                return np.maximum(0.0 - self._widened.mirrored().lower_quantile(tail), marginals.mean)
            case "s_value":
                return self._error_rates()
            case "lfsr" | "null_probability":
                return _output(name, self._signed, self.settings)
        return _output(name, marginals, self.settings)


def _output(name: str, marginals: Marginals, settings: Settings) -> Array:
    if name == "expected_loss":
        return marginals.expected_loss(settings.threshold, settings.better)
    if name.startswith("probability_"):
        return marginals.beyond(settings.threshold, 1 if name == "probability_above" else -1)
    return np.asarray(getattr(marginals, name))


def unshrunken(name: str, z: Array, s: Array, settings: Settings) -> Array:
    """An output of cells that are their own estimates."""
    if name in ("lower", "upper"):
        return np.asarray(z + ndtri((1 - settings.level) / 2) * (s if name == "lower" else -s))
    if name == "sd":
        return s
    own = Marginals(np.ones((1, 1, len(z))), np.zeros((1, 1, len(z))), np.square(s)[None, None])
    return _output("lfsr" if name == "s_value" else name, own.moved(z, np.ones(1)), settings).ravel()

"""A joint prior as users write and save it, and the same as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.calibration.saved import parse_uncertainty
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.joint.calibration import RATES
from ebshrink.core.joint.conditions import default_names, read_names
from ebshrink.core.joint.matrices import ROUNDING, read_correlation, read_covariance
from ebshrink.core.joint.model import JointModel
from ebshrink.core.likelihoods.base import NoiseFields
from ebshrink.core.likelihoods.moderation import Moderation
from ebshrink.core.likelihoods.registry import parse_noise
from ebshrink.core.numerics.arrays import WIDEST, Array, Indices
from ebshrink.core.request.declaration import declared
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import matrix, number_in, numbers, suggestion
from ebshrink.core.request.options import JOINT_FAMILY
from ebshrink.core.request.prior import Prior
from ebshrink.core.request.prior_fields import JOINT_FIELDS

MOST_COMPONENTS = 5_000
DEFAULT_NULL_WEIGHT = 10.0
_UNCERTAINTY = ("unseen_variance", "null_shares", "checked_rates")


@dataclass(frozen=True, eq=False)
class AskedJointPrior:
    """Whatever is None is still to be fitted. Most fields are those of `JointModel`."""

    conditions: list[str]
    null_weight: float = DEFAULT_NULL_WEIGHT
    correlation: Array | None = None
    covariances: Array | None = None
    weights: Array | None = None
    independent: bool = False
    unseen_variance: Array | None = None
    null_shares: Array | None = None
    checked_rates: Array | None = None
    alone: Uncertainty | None = None
    # How each condition's errors are moderated, if they come with a df.
    noise: list[NoiseFields] | None = None

    @property
    def free(self) -> list[str]:
        given = {"correlation": self.correlation, "components": self.covariances, "weights": self.weights}
        return [name for name, value in given.items() if value is None]

    def model(self) -> JointModel:
        assert self.weights is not None and self.covariances is not None and self.correlation is not None
        used = self.weights > 0
        return JointModel(
            self.weights[used] / self.weights.sum(),
            self.covariances[used],
            self.correlation,
            self.independent,
            self.unseen_variance,
            None if self.null_shares is None else self.null_shares[used],
            self.checked_rates,
            self.alone,
        )

    def presented(self) -> Prior:
        """Of a prior with nothing left to fit. Sent back, it means the same."""
        assert self.weights is not None and self.covariances is not None and self.correlation is not None
        pairs = zip(self.weights.tolist(), self.covariances.tolist(), strict=True)
        saved = {name: getattr(self, name) for name in _UNCERTAINTY}
        optional = {
            "independent": self.independent,
            "noise": self.noise,
            "uncertainty": {name: values.tolist() for name, values in saved.items() if values is not None}
            | ({"alone": self.alone.to_dict()} if self.alone else {}),
        }
        return Prior(
            JOINT_FAMILY,
            conditions=self.conditions,
            correlation=self.correlation.tolist(),
            components=[{"weight": weight, "covariance": covariance} for weight, covariance in pairs],
            **{name: value for name, value in optional.items() if value},
        )

    def of_conditions(self, places: Indices) -> "AskedJointPrior":
        """The marginal prior of the conditions at these places."""
        rows, columns = np.ix_(places, places)
        return replace(
            self,
            conditions=[self.conditions[each] for each in places],
            correlation=None if self.correlation is None else self.correlation[rows, columns],
            covariances=None if self.covariances is None else self.covariances[:, rows, columns],
            unseen_variance=None if self.unseen_variance is None else self.unseen_variance[places],
            null_shares=None if self.null_shares is None else self.null_shares[:, places],
            noise=self.noise and [self.noise[each] for each in places],
        )


def read_prior(given: object, size: int, names: list[str] | None, correlation: object) -> AskedJointPrior:
    """The prior for `size` conditions. `correlation` takes the place of the prior's own."""
    fields = _fields(given)
    own = read_names(fields["conditions"], "prior.conditions") if "conditions" in fields else None
    own = own or names or default_names(size)
    prior = AskedJointPrior(
        own, number_in(fields.get("null_weight", DEFAULT_NULL_WEIGHT), "prior.null_weight", 1, 1e9)
    )
    if "correlation" in fields:
        prior = replace(
            prior, correlation=read_correlation(fields["correlation"], len(own), "prior.correlation")
        )
    if "components" in fields:
        prior = _with_components(prior, fields["components"])
    if "uncertainty" in fields:
        prior = _with_uncertainty(prior, fields["uncertainty"])
    if "noise" in fields:
        prior = replace(prior, noise=_noise(fields["noise"], len(own)))
    prior = _matched(prior, size, names)
    if correlation is not None:
        prior = replace(prior, correlation=read_correlation(correlation, size, "correlation"))
    return _as_independent(prior, fields.get("independent", False))


def _fields(given: object) -> dict[str, object]:
    fields = {"family": given} if given is None or isinstance(given, str) else given
    if not isinstance(fields, Mapping):
        raise InputError("must be an object, such as the prior of an earlier answer", "prior")
    fields = {name: value for name, value in fields.items() if value is not None}
    if not isinstance(family := fields.get("family", JOINT_FAMILY), str) or family != JOINT_FAMILY:
        raise InputError(
            f"the prior of many conditions is {JOINT_FAMILY}, not {quoted(family)}", "prior.family"
        )
    for name in fields:
        if name not in JOINT_FIELDS:
            raise InputError(
                f"{JOINT_FAMILY} has no field {quoted(name)}; {suggestion(name, JOINT_FIELDS)}", "prior"
            )
    return fields


def _matched(prior: AskedJointPrior, size: int, names: list[str] | None) -> AskedJointPrior:
    """By name if both the prior and the columns have names, and otherwise by position."""
    own = prior.conditions
    if names is None or (own == default_names(len(own)) and not set(names) <= set(own)):
        if len(own) != size:
            raise InputError(f"is for {len(own)} conditions, but the estimates have {size}", "prior")
        return replace(prior, conditions=names or own)
    for name in names:
        if name not in own:
            raise InputError(f"has no condition {quoted(name)}; {suggestion(name, own)}", "prior")
    return prior.of_conditions(np.array([own.index(name) for name in names]))


def _noise(given: object, size: int) -> list[NoiseFields]:
    if not isinstance(given, list | tuple) or len(given) != size:
        raise InputError("must be a list with an object for each condition", "prior.noise")
    noise = [parse_noise(each, f"prior.noise[{place}]") for place, each in enumerate(given)]
    if others := [name for each in noise for name in each if name not in declared(Moderation)]:
        raise InputError(f"many conditions take no {others[0]}", "prior.noise")
    return noise


def _with_components(prior: AskedJointPrior, given: object) -> AskedJointPrior:
    if not isinstance(given, Sequence) or isinstance(given, str) or not 1 <= len(given) <= MOST_COMPONENTS:
        raise InputError(f"must be a list of 1 to {MOST_COMPONENTS:,} components", "prior.components")
    covariances, weights = [], []
    for index, each in enumerate(given):
        place = f"prior.components[{index}]"
        if not isinstance(each, Mapping) or set(each) - {"weight"} != {"covariance"}:
            raise InputError("must be an object with a covariance, and perhaps a weight", place)
        covariances.append(read_covariance(each["covariance"], len(prior.conditions), f"{place}.covariance"))
        if each.get("weight") is not None:
            weights.append(number_in(each["weight"], f"{place}.weight", 0, 1))
    if 0 < len(weights) < len(given):
        raise InputError("give a weight to every component, or to none", "prior.components")
    if weights and abs(sum(weights) - 1) > ROUNDING * len(weights):
        raise InputError(f"the weights must sum to 1, not {sum(weights):.7g}", "prior.components")
    return replace(prior, covariances=np.array(covariances), weights=np.array(weights) if weights else None)


def _with_uncertainty(prior: AskedJointPrior, given: object) -> AskedJointPrior:
    place, size = "prior.uncertainty", len(prior.conditions)
    fault = InputError("must be as it was returned; leave it out if the prior has been changed", place)
    if not isinstance(given, Mapping) or set(given) - {*_UNCERTAINTY, "alone"}:
        raise fault
    if prior.weights is None:
        return prior  # it belongs to an earlier fit

    def saved(name: str, shape: tuple[int, ...], most: float) -> Array | None:
        if given.get(name) is None:
            return None
        values = (numbers if len(shape) == 1 else matrix)(given[name], f"{place}.{name}")
        if values.shape != shape or not ((values >= 0) & (values <= most)).all():
            raise fault
        return values

    return replace(
        prior,
        unseen_variance=saved("unseen_variance", (size,), WIDEST**2),
        null_shares=saved("null_shares", (len(prior.weights), size), 1 - ROUNDING),
        checked_rates=saved("checked_rates", RATES.shape, 1.0),
        alone=parse_uncertainty(given["alone"], f"{place}.alone") if size == 1 and "alone" in given else None,
    )


def _as_independent(prior: AskedJointPrior, independent: object) -> AskedJointPrior:
    if not isinstance(independent, bool):
        raise InputError("must be true or false", "prior.independent")
    if not independent:
        return prior
    identity = np.eye(len(prior.conditions))
    correlation = identity if prior.correlation is None else prior.correlation
    if prior.weights is None or prior.covariances is None or (prior.covariances * (1 - identity)).any():
        raise InputError("needs components that have weights and diagonal covariances", "prior.independent")
    if (correlation * (1 - identity)).any():
        raise InputError(
            "cannot go with correlated errors: fit again with that correlation", "prior.independent"
        )
    return replace(prior, independent=True, correlation=correlation, null_shares=None)

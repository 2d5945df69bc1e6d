"""Which columns a request wants, and whether a prior can give them."""

from dataclasses import dataclass

from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.outputs.registry import (
    COUNT_OUTPUTS,
    DEFAULT_OUTPUTS,
    OUTPUTS,
    Need,
    Output,
    all_needs,
    component_probability,
    quantile,
)
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.inputs import suggestion
from ebshrink.core.request.options import DefaultOutputs, Options

MOST_QUANTILES = 100
_EXTREME_LEVEL = 1e-12
_ABOUT_THE_NULL = ("null_probability", "sparse_estimate", "slab_mean")


@dataclass(frozen=True)
class OutputChoice:
    """Defaults leave `z_star` out where the prior has none. Outputs that the caller named do not."""

    named: tuple[Output, ...]
    are_defaults: bool
    quantiles: tuple[float, ...]
    all_needs: Need

    @classmethod
    def of(cls, options: Options, for_counts: bool = False) -> "OutputChoice":
        if options.outputs is None and not options.quantiles:
            return _DEFAULTS[for_counts]
        defaults = DefaultOutputs(COUNT_OUTPUTS if for_counts else DEFAULT_OUTPUTS)
        names = defaults if options.outputs is None else options.outputs
        for row, name in enumerate(names):
            if not isinstance(name, str) or name not in OUTPUTS:
                reason = f"{quoted(name)} is not an output; {suggestion(name, OUTPUTS)}"
                raise InputError(reason, "outputs", row)
            if for_counts and (OUTPUTS[name].needs & (Need.CUTOFF | Need.NULL) or name in _ABOUT_THE_NULL):
                reason = f"{name} needs a prior with a null, and those of counts have none"
                raise InputError(f"{reason}; use mean, probability_above or s_value", "outputs", row)
            if Need.SIZE in OUTPUTS[name].needs and (options.threshold is None or options.threshold < 0):
                raise InputError(f"the output {name} needs a threshold of at least 0", "threshold")
        levels = options.quantiles or ()
        if len(levels) > MOST_QUANTILES:
            raise InputError(f"at most {MOST_QUANTILES} quantiles can be asked for", "quantiles")
        for row, level in enumerate(levels):
            if not _EXTREME_LEVEL <= level <= 1 - _EXTREME_LEVEL:
                reason = f"must lie between 0 and 1, and at least {_EXTREME_LEVEL:g} from both"
                raise InputError(reason, "quantiles", row)
        named = tuple(OUTPUTS[name] for name in dict.fromkeys(names))
        return cls(named, isinstance(names, DefaultOutputs), tuple(dict.fromkeys(levels)), all_needs(named))

    def needs(self, any_of: Need) -> bool:
        return bool(self.all_needs._value_ & any_of._value_)  # `&` on flags is slow

    def objection(self, asked: AskedPrior) -> str | None:
        """Why this prior cannot give the columns, if it cannot."""
        prior, family = asked.prior, FAMILIES[asked.prior.family]
        if self.needs(Need.CUTOFF) and not self.are_defaults and not family.may_be_symmetric(prior):
            return f"z_star needs a symmetric prior, and this {prior.family} prior is not"
        if self.needs(Need.COMPONENTS) and not family.takes_components:
            return f"component_probabilities needs a prior that lists components, and {prior.family} does not"
        if self.needs(Need.NULL) and not asked.needs_fit and asked.uncertainty is None:
            reference = asked.reference_of(prior)
            is_at_mode = asked.reference is None or (reference == prior.mode and not asked.moves_mode)
            if not (family.has_point_mass(prior) and is_at_mode):
                return (
                    f"q_value needs a point mass at the reference, {reference:g}, "
                    f"and this {prior.family} prior has none; use s_value"
                )
        return None

    def outputs(self, *, is_symmetric: bool, components: int) -> list[Output]:
        """One for each column, under a prior with so many listed components."""
        unavailable = (
            Need.COMPONENTS if is_symmetric or not self.are_defaults else Need.COMPONENTS | Need.CUTOFF
        )
        plain = [each for each in self.named if not (self.needs(unavailable) and each.needs & unavailable)]
        return [*plain, *map(quantile, self.quantiles), *map(component_probability, range(components))]


_DEFAULTS = [
    OutputChoice.of(Options(outputs=DefaultOutputs(each))) for each in (DEFAULT_OUTPUTS, COUNT_OUTPUTS)
]

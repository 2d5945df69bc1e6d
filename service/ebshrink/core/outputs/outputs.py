"""The posterior columns that a caller can ask for, and the checks on that request."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ebshrink.core.arrays import LARGEST
from ebshrink.core.errors import InputError, quoted
from ebshrink.core.families.parsing import suggestion
from ebshrink.core.families.registry import FAMILIES
from ebshrink.core.inputs import number_in, numbers, refuse_first
from ebshrink.core.prior import Prior

OUTPUTS = {
    "mean": "The posterior mean.",
    "sd": "The posterior standard deviation.",
    "null_probability": "The probability that the effect is at the mode: the local false discovery rate.",
    "lfsr": "The local false sign rate: the probability that the likelier sign is wrong, or the effect null.",
    "sparse_estimate": "The mode where the null is at least as likely as not, and otherwise slab_mean.",
    "z_star": "The cutoff for this row's s: the null is the likelier while |z − mode| ≤ z_star.",
    "slab_mean": "The posterior mean, given that the effect is not null.",
    "probability_positive": "The probability that the effect is above the mode.",
    "probability_negative": "The probability that the effect is below the mode.",
    "log_marginal": "The log of the marginal density of z.",
    "s_value": "The expected share of wrong signs among the rows with an lfsr no larger than this row's.",
    "q_value": "The same for null probabilities, at the largest pi that the data allow.",
    "exceedance": "The probability that the effect is further than threshold from the mode.",
    "median": "The posterior median.",
    "lower": "The lower end of the equal-tailed interval at level. It carries the uncertainty of a fit.",
    "upper": "The upper end of that interval.",
    "component_probabilities": "For each listed component, the probability that the effect came from it.",
}
DEFAULT_OUTPUTS = ("mean", "sd", "null_probability", "lfsr", "sparse_estimate", "z_star")
MOST_QUANTILES = 100
_EXTREME_LEVEL = 1e-12


@dataclass(frozen=True)
class Wanted:
    """Checked output options. `named` is None for the defaults, which depend on the prior."""

    named: tuple[str, ...] | None
    level: float
    threshold: float
    quantiles: tuple[float, ...]

    def includes(self, *names: str) -> bool:
        return any(name in (self.named or ()) for name in names)

    def objection(self, prior: Prior) -> str | None:
        """Why this prior cannot give the named columns, if it cannot."""
        family = FAMILIES[prior.family]
        if self.includes("z_star") and not family.may_be_symmetric(prior):
            return f"z_star needs a symmetric prior, and this {prior.family} prior is not"
        if self.includes("q_value") and not family.has_point_mass(prior):
            return (
                f"q_value needs a point mass at the mode, and this {prior.family} prior has none; use s_value"
            )
        if self.includes("component_probabilities") and not family.takes_components:
            return f"component_probabilities needs a prior that lists components, and {prior.family} does not"
        return None

    def check(self, prior: Prior) -> None:
        if objection := self.objection(prior):
            raise InputError(objection, "outputs")

    def columns(self, names: Sequence[str], components: int) -> list[str]:
        """The columns that these outputs and the quantiles give, under a prior with so many components."""
        plain = [name for name in names if name != "component_probabilities"]
        quantiles = [f"quantile_{level!r}" for level in self.quantiles]
        return plain + quantiles + [f"component_probability_{index}" for index in range(components)]

    def names(self, priors: Iterable[Prior]) -> tuple[str, ...]:
        if self.named is not None:
            return self.named
        if all(FAMILIES[prior.family].may_be_symmetric(prior) for prior in priors):
            return DEFAULT_OUTPUTS
        return tuple(name for name in DEFAULT_OUTPUTS if name != "z_star")


def parse_wanted(outputs: Any, level: Any, threshold: Any, quantiles: Any) -> Wanted:
    named = None
    if outputs is not None:
        if isinstance(outputs, str) or not isinstance(outputs, Iterable):
            raise InputError("must be a list of column names", "outputs")
        outputs = list(outputs)
        for row, name in enumerate(outputs):
            if not isinstance(name, str) or name not in OUTPUTS:
                raise InputError(
                    f"{quoted(name)} is not an output; {suggestion(name, OUTPUTS)}", "outputs", row
                )
        named = tuple(dict.fromkeys(outputs))
        if "exceedance" in named and threshold is None:
            raise InputError("the output exceedance needs a threshold", "threshold")
    levels: tuple[float, ...] = ()
    if quantiles is not None:
        column = numbers(quantiles, "quantiles")
        if len(column) > MOST_QUANTILES:
            raise InputError(f"at most {MOST_QUANTILES} quantiles can be asked for", "quantiles")
        is_valid = (column >= _EXTREME_LEVEL) & (column <= 1 - _EXTREME_LEVEL)
        refuse_first(
            ~is_valid, f"must lie between 0 and 1, and at least {_EXTREME_LEVEL:g} from both", "quantiles"
        )
        levels = tuple(dict.fromkeys(column.tolist()))
    return Wanted(
        named,
        0.95
        if level is None
        else number_in(level, "level", 1e-6, 1 - 1e-6, ", such as 0.95, and not 0 or 1"),
        0.0 if threshold is None else number_in(threshold, "threshold", 0, LARGEST),
        levels,
    )

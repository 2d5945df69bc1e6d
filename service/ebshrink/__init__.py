"""Empirical-Bayes shrinkage of many noisy estimates."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ebshrink import core as core
    from ebshrink.catalogue import density, penalty, priors, sample
    from ebshrink.client import Client
    from ebshrink.core.request.errors import EbshrinkError, InputError
    from ebshrink.core.request.prior import Prior
    from ebshrink.estimation import (
        ArmsEstimate,
        CountsEstimate,
        Estimate,
        GroupedEstimate,
        JointEstimate,
        Plan,
    )
    from ebshrink.estimation.counts import estimate_counts
    from ebshrink.estimation.effects import compare, estimate, estimate_grouped, total
    from ebshrink.estimation.experiments import estimate_arms, plan
    from ebshrink.estimation.joint import estimate_joint
    from ebshrink.estimation.sampling import draws, draws_counts, draws_joint

__version__ = "0.3.0"
__all__ = [
    "ArmsEstimate",
    "Client",
    "CountsEstimate",
    "EbshrinkError",
    "Estimate",
    "GroupedEstimate",
    "InputError",
    "JointEstimate",
    "Plan",
    "Prior",
    "compare",
    "density",
    "draws",
    "draws_counts",
    "draws_joint",
    "estimate",
    "estimate_arms",
    "estimate_counts",
    "estimate_grouped",
    "estimate_joint",
    "penalty",
    "plan",
    "priors",
    "sample",
    "total",
]

# Names load on first use, so that `ebshrink --help` does not wait for SciPy.
_HOMES = {
    "catalogue": ("density", "penalty", "priors", "sample"),
    "client": ("Client",),
    "core.request.errors": ("EbshrinkError", "InputError"),
    "core.request.prior": ("Prior",),
    "estimation": ("ArmsEstimate", "CountsEstimate", "Estimate", "GroupedEstimate", "JointEstimate", "Plan"),
    "estimation.counts": ("estimate_counts",),
    "estimation.effects": ("compare", "estimate", "estimate_grouped", "total"),
    "estimation.experiments": ("estimate_arms", "plan"),
    "estimation.joint": ("estimate_joint",),
    "estimation.sampling": ("draws", "draws_counts", "draws_joint"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("cluster", "core"):
            return import_module(f"ebshrink.{name}")
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"ebshrink.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'ebshrink' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__

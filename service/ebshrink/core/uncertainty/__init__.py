"""Intervals and error rates that hold whatever the prior's family. docs/coverage.md has the method."""

from ebshrink.core.uncertainty.fitting import Evidence, fit_uncertainty
from ebshrink.core.uncertainty.saved import parse_uncertainty
from ebshrink.core.uncertainty.scoring import Uncertainties, Uncertainty

__all__ = ["Evidence", "Uncertainties", "Uncertainty", "fit_uncertainty", "parse_uncertainty"]

"""Searches for the prior with the greatest marginal likelihood."""

"""Priors that move with what is known about each row. docs/covariates.md has the method."""

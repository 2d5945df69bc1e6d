"""Bayes' rule: what rows, components and posteriors must answer, and interpolation between rows."""

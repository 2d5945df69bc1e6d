"""Priors that move with what is known about each row. docs/method.md has the method."""

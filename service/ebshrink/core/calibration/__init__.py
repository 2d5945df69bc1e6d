"""Intervals and error rates that hold whatever the prior's family. docs/coverage.md has the method."""

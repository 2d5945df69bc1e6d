"""Intervals and error rates that hold whatever the prior's family. docs/method.md has the method."""

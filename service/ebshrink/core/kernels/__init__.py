"""The hot arithmetic: pure functions from arrays to arrays. Lengths are in standard errors."""

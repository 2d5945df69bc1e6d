"""Special functions, quadrature and roots: pure functions from arrays to arrays."""

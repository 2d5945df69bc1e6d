"""Interpolation on tiles gives a function's own values, whether or not it is smooth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ebshrink.core.bayes.tiles import tabulate
from ebshrink.core.likelihoods.normal import NormalRows
from tests.oracle import simulate


@pytest.mark.parametrize("spread", [0, 0.3])
@pytest.mark.parametrize("symmetric", [False, True])
def test_a_function_with_a_kink_a_jump_and_a_hole_is_tabulated(symmetric, spread):
    z, s = simulate(100_000, 1, spread=spread)
    z[:500] = 1e6
    seen = []

    def function(rows):
        seen.append(len(rows))
        hole = np.where(rows.t > 5.1, np.inf, 1.0)
        return np.array([np.sin(rows.t) * rows.s, np.maximum(rows.t, 2.2) + (rows.t > 3.3), hole])

    with np.errstate(all="ignore"):
        found = tabulate(function, NormalRows(z, s), symmetric=symmetric, cost=32, tolerance=1e-8)
    assert sum(seen) < len(z) / 3
    assert_allclose(found, function(NormalRows(np.abs(z) if symmetric else z, s)), rtol=0, atol=1e-8)

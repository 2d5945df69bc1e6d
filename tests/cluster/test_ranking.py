"""Running means from merged curves, against the definition."""

import numpy as np
import pytest

from ebshrink.cluster.ranking import curve_of, merged
from ebshrink.cluster.runner import folded

COUNT = 1_000_000
RATES = {
    "spread": lambda random: random.random(COUNT) ** 8,
    "a few signals under a dense null": lambda random: np.where(
        random.random(COUNT) < 1e-3, 10 ** random.uniform(-300, -3, COUNT), random.normal(0.99, 1e-7, COUNT)
    ),
    "ties": lambda random: random.random(COUNT).round(2),
}


@pytest.mark.parametrize("shape", RATES)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_error_is_under_a_thousandth_of_the_rate(shape, is_sorted):
    rates = RATES[shape](np.random.default_rng(0))
    ascending = np.sort(rates)
    curve = folded(map(curve_of, np.array_split(ascending if is_sorted else rates, 20)), merged)
    counts = np.searchsorted(ascending, ascending, "right")
    exact, found = ascending.cumsum()[counts - 1] / counts, curve.running_means(ascending)
    assert len(curve.rates) < COUNT / 5
    assert np.all(np.abs(found - exact) <= 1e-3 * ascending)
    assert np.all(np.diff(found) >= -1e-12)
    np.testing.assert_allclose(found[:10_000], exact[:10_000], rtol=1e-9)

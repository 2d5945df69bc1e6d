"""Intervals and error rates against known rates. benchmarks/counts.py has every cell."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ebshrink
from benchmarks.counts import simulated, study

OUTPUTS = ["mean", "lower", "upper", "s_value"]


@pytest.mark.parametrize(
    ("truth", "design", "rows", "repeats"),
    [
        ("two values", "20 trials", 30, 100),
        ("heavy tails", "deaths", 30, 80),
        ("30% at 0", "clicks", 30, 40),
        ("80% at 0", "rare", 300, 10),
        ("bimodal", "precise", 300, 10),
        ("uniform", "deaths", 3000, 1),
        ("gamma", "rare", 2, 150),
    ],
)
def test_intervals_cover_and_signs_hold(truth, design, rows, repeats):
    covered, new_covered, wrong = study(truth, design, rows=rows, repeats=repeats)
    assert min(covered, new_covered) >= 0.87 and wrong <= 0.12


def test_intervals_gain_from_the_other_rows_and_clear_rows_are_found():
    rates, counts = simulated(np.random.default_rng(0), "two values", "deaths", 3000)
    columns = ebshrink.estimate_counts(**counts, prior={"reference": 1}, outputs=OUTPUTS).posterior
    unshrunken = 2 * 1.96 * np.sqrt(rates / counts["exposure"])
    assert np.mean((columns["upper"] - columns["lower"]) / unshrunken) < 0.75
    assert np.mean(columns["s_value"] <= 0.05) > 0.5


@pytest.mark.parametrize("events", [30, 3000, 300_000])
def test_a_saved_prior_covers_a_new_row_far_beyond_the_old(events):
    _, counts = simulated(np.random.default_rng(1), "gamma", "rare", 3000)
    prior = ebshrink.estimate_counts(**counts).prior
    columns = ebshrink.estimate_counts([events], exposure=1, prior=prior, outputs=OUTPUTS).posterior
    assert columns["lower"][0] < events < columns["upper"][0]


@pytest.mark.parametrize(("design", "rows"), [("clicks", 100), ("deaths", 6000)])
def test_a_saved_prior_gives_the_same_columns(design, rows):
    _, counts = simulated(np.random.default_rng(1), "bimodal", design, rows)
    result = ebshrink.estimate_counts(**counts, outputs=OUTPUTS)
    saved = json.dumps(result.prior.to_dict())
    some = {name: each[:50] for name, each in counts.items()}
    again = ebshrink.estimate_counts(**some, prior=json.loads(saved), outputs=OUTPUTS[:3])
    assert len(saved) < 2000 and again.fit.fitted == []
    for name, column in again.posterior.items():
        assert_array_equal(column, result.posterior[name][:50])


@pytest.mark.parametrize("design", ["rare", "deaths", "20 trials", "clicks", "precise"])
def test_the_lattice_of_a_large_fit_is_close_to_the_exact_columns(design, monkeypatch):
    _, counts = simulated(np.random.default_rng(2), "10% outliers", design, 6000)
    result = ebshrink.estimate_counts(**counts, outputs=[])
    some = {name: each[:1000] for name, each in counts.items()}
    quick = ebshrink.estimate_counts(**some, prior=result.prior, outputs=OUTPUTS).posterior
    monkeypatch.setattr("ebshrink.core.calibration.rates.LARGE_FIT", 10**9)
    exact = ebshrink.estimate_counts(**some, prior=result.prior, outputs=OUTPUTS).posterior
    for end in ("lower", "upper"):
        errors = np.abs(quick[end] - exact[end]) / (exact["upper"] - exact["lower"])
        # A limit that jumps between two modes is blurred for the few rows at the jump.
        assert errors.max() < 0.15
        assert np.median(errors) < 0.003 and np.quantile(errors, 0.99) < 0.02
    assert_allclose(quick["s_value"], exact["s_value"], atol=0.003)

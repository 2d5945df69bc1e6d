"""No answer jumps with the number of rows, and memory stays in step with the input."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import ebshrink
from ebshrink.core.covariates import census, fitting, residuals
from ebshrink.core.covariates.axes import Knots, LabelSet, Placement
from ebshrink.core.covariates.information import Information
from ebshrink.core.data.dataset import sample_places
from ebshrink.core.data.table import Batch
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.request.covariate_columns import read_covariates

SAMPLE = 4000


@pytest.mark.parametrize("count", [100, 101, 150, 199, 200, 399, 6400, 12_345, 10**12])
def test_a_sample_is_spread_evenly_and_changes_by_one_row(count):
    places, later = sample_places(count, 100), sample_places(count + 1, 100)
    gaps = np.diff([-1, *places, count])
    assert len(places) == 100 and gaps.min() >= 1 and gaps.max() <= 4 * count / 100
    assert np.abs(places / count - (np.arange(100) + 0.5) / 100).max() < 0.04
    assert set(later) - set(places) <= {count}


@pytest.mark.parametrize("period", [2, 3, 8, 10, 13, 64])
@pytest.mark.parametrize("count", [2250, 96_000, 10**6])
def test_no_period_in_the_rows_biases_a_sample(count, period):
    found = np.bincount(sample_places(count, 1500) % period, minlength=period)
    assert np.abs(found - 1500 / period).max() < 4 * np.sqrt(1500 / period)


def s_values(kind, has_labels, counts):
    rng, most = np.random.default_rng(0), max(counts)
    label = rng.integers(0, 30, most)
    x = rng.standard_normal(30)[label] if has_labels else rng.standard_normal(most)
    column = label.astype(str) if has_labels else x
    z = (rng.random(most) < expit(2 * x - 1)) * rng.normal(0, 2, most) + rng.standard_normal(most)
    trials = rng.integers(1, 150, most)
    events = rng.binomial(trials, rng.beta(60 * expit(x / 2 - 1.5), 60 * expit(1.5 - x / 2)))
    for count in counts:
        options = {"covariates": {"x": column[:count]}, "outputs": ["s_value"]}
        if kind == "counts":
            result = ebshrink.estimate_counts(events[:count], trials=trials[:count], **options)
        else:
            result = ebshrink.estimate(z[:count], 1, **options)
        yield result.posterior["s_value"][: min(counts)]


@pytest.mark.parametrize("count", [SAMPLE, 2 * SAMPLE])
@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize("kind", ["estimates", "counts"])
def test_one_more_row_moves_few_error_rates(monkeypatch, kind, has_labels, count):
    for module in (census, residuals):
        monkeypatch.setattr(module, "PILOT_ROWS", SAMPLE)
    monkeypatch.setattr(fitting, "_INFORMING_ROWS", 2 * SAMPLE)
    changes = np.abs(np.diff(list(s_values(kind, has_labels, range(count, count + 3))), axis=0))
    # A row at the very edge of a stratum may cross it, whatever the count.
    assert np.mean(changes > 0.05, axis=1).max() < 0.005


@pytest.mark.parametrize("count", [30, 3000])
def test_the_information_is_the_same_as_factors_and_as_their_product(count):
    rng = np.random.default_rng(0)
    x, codes = rng.random(count), rng.integers(0, 40, (8, count))
    columns = {"x": x} | {str(name): each.astype(str) for name, each in enumerate(codes)}
    axes = [
        Knots("x", np.array([0.0, 1.0])),
        *(LabelSet(str(each), list(map(str, range(40)))) for each in range(8)),
    ]
    placement = Placement.of(axes, Batch(NormalRows(x, x), read_covariates(columns, count)))
    weights = dict(zip([(0, 0), (0, 1), (1, 1), (2, 2)], rng.random((4, count)), strict=True))
    parts = [
        Information.of(placement[rows], {pair: each[rows] for pair, each in weights.items()})
        for rows in (np.s_[:10], np.s_[10:20], np.s_[20:])
    ]
    information = Information.added(parts)
    assert information.placement and bool(information.products) == (count == 3000)

    design = np.column_stack([np.ones(count), 1 - x, x, *(np.eye(40)[each] for each in codes)])
    full = np.zeros((3, 323, 3, 323))
    for (one, other), weight in weights.items():
        full[one, :, other] = full[other, :, one] = design.T * weight @ design
    tables = rng.standard_normal((3, 323))
    assert_allclose(information.times(tables), np.tensordot(full, tables), atol=1e-9)
    for one, other in weights:
        assert_allclose(information.corner(3)[one, other], full[one, :3, other, :3])
    assert_allclose(information.diagonal(323)[:, 3:], np.einsum("ijij->ij", full)[:, 3:])


@pytest.mark.parametrize(("labels", "numbers", "most"), [(20, 0, 40e6), (14, 6, 60e6), (0, 20, 130e6)])
def test_twenty_covariates_take_little_memory(labels, numbers, most):
    rng, count = np.random.default_rng(0), 2000
    covariates = {f"g{each}": rng.integers(0, 500, count).astype(str) for each in range(labels)}
    covariates |= {f"x{each}": rng.standard_normal(count) for each in range(numbers)}
    z = rng.laplace(0, 2, count) * (rng.random(count) < 0.3) + rng.standard_normal(count)
    tracemalloc.start()
    try:
        ebshrink.estimate(
            z, 1, covariates=covariates, prior="point_laplace", mode="estimate", outputs=["mean"]
        )
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < most

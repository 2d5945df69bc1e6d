"""Awkward rows, bad input, and the warnings."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import ebshrink
from tests.oracle import simulate

NOISE = [-0.5, 0.2, 0.1, 0.4, -0.3]
NULL = {"family": "point_mass"}


def codes(*rows, **options):
    return [each.code for each in ebshrink.estimate(*rows, **options).warnings]


def test_missing_and_exact_rows_keep_their_place_and_leave_the_fit_alone():
    z, s = simulate(60, 0)
    clean = ebshrink.estimate(z, s)
    result = ebshrink.estimate([None, np.nan, 1, 1, 2.5, 0, *z], [1, 1, None, np.inf, 0, 0, *s])
    assert (result.prior, result.fit.n, result.fit.n_used) == (clean.prior, 66, 60)
    assert [each.code for each in result.warnings][:2] == ["missing_rows", "exact_rows"]
    exact = {"mean": [2.5, 0], "sparse_estimate": [2.5, 0], "null_probability": [0, 1], "lfsr": [0, 1]}
    for name, column in result.posterior.items():
        assert_array_equal(column, [*[np.nan] * 4, *exact.get(name, [0, 0]), *clean.posterior[name]])


@pytest.mark.parametrize(
    "column",
    [
        tuple,
        np.array,
        pd.Series,
        lambda x: pd.Series(x, dtype="Int64"),
        pl.Series,
        lambda x: np.ma.masked_equal([v or 0 for v in x], 0),
    ],
)
def test_any_kind_of_column_gives_the_same_answer(column):
    z = [3, None, -5, 1]
    assert_array_equal(
        ebshrink.estimate(column(z), 1).posterior["mean"], ebshrink.estimate(z, 1).posterior["mean"]
    )


@pytest.mark.parametrize(
    ("given", "place", "reason"),
    [
        ({"s": [1, -1, -2]}, "s[1]", "negative"),
        ({"s": [1, 1, -np.inf]}, "s[2]", "negative"),
        ({"z": [0, 1, np.inf]}, "z[2]", "finite"),
        ({"z": [0, 10**400, 1]}, "z[1]", "finite"),
        ({"z": [0, 1e200, 1]}, "z[1]", "units"),
        ({"s": [1, 1e-200, 1]}, "s[1]", "units"),
        ({"z": [0.0, "1.5", 1.0]}, "z[1]", "text"),
        ({"z": [0.0, "NA", 1.0]}, "z[1]", 'na = "null"'),
        ({"prior": {"reference": "centre"}}, "prior.reference", '"mode"'),
        ({"prior": {"uncertainty": {"made": "up"}}}, "prior.uncertainty.version", ""),
        ({"mode": "middle"}, "mode", '"estimate"'),
        ({"plain_maximum": "no"}, "plain_maximum", "true or false"),
        ({"outputs": ["exceedance"], "threshold": -1}, "threshold", "at least 0"),
        ({"z": [0.0, 1.0, True]}, "z[2]", "boolean"),
        ({"z": np.array([True, False, True])}, "z[0]", "boolean"),
        ({"z": [[0], [1], [2]]}, "z[0]", "number"),
        ({"z": np.zeros((3, 1))}, "z", "flat"),
        ({"s": True}, "s", "number"),
        ({"z": [1, 1, np.inf], "s": [-1, 1, 1]}, "s[0]", "negative"),
        ({"z": np.zeros(3, "datetime64[ns]")}, "z", "dates"),
        (
            {"prior": {"family": "mixture", "null_weight": 5, "components": [{"family": "point_normal"}]}},
            "prior.null_weight",
            "point_mass",
        ),
        ({"s": None}, "s", "number"),
        ({"s": [1, 1]}, "s[2]", "lengths"),
        ({"z": [], "s": []}, "z", "no usable row"),
        ({"z": [None, 1, 2], "s": [1, 0, None]}, "z", "no usable row"),
        ({"df": [3, 0, 3]}, "df[1]", "at least"),
        ({"prior": "point_laplas"}, "prior.family", "point_laplace"),
        ({"prior": {"pi": 1.5}}, "prior.pi", "from 0 to 1"),
        ({"prior": {"lambda": 0}}, "prior.lambda", "from 1e-76"),
        ({"prior": {"family": "student_t", "nu": 0}}, "prior.nu", "from 0.5 to 200"),
        ({"prior": {"family": "normal", "pi": 0.5}}, "prior", "no parameter 'pi'"),
        ({"prior": {"mode": "guess"}}, "prior.mode", '"estimate"'),
        ({"prior": {"family": "npmle", "mode": "estimate"}}, "prior.mode", "no mode"),
        ({"prior": "mixture"}, "prior.components", "needs a list"),
        (
            {"prior": {"family": "mixture", "components": [NULL | {"weight": 0.5}]}},
            "prior.components",
            "sum to 1",
        ),
        ({"prior": {"family": "mixture", "components": [NULL] * 2001}}, "prior.components", "2000"),
        (
            {"prior": {"family": "mixture", "components": [{"family": "npmle"}]}},
            "prior.components[0].family",
            "not a",
        ),
        (
            {"prior": {"family": "unimodal", "components": [NULL | {"mode": 2}]}},
            "prior.components[0]",
            "not a component",
        ),
        ({"outputs": ["mean", "lsfr"]}, "outputs[1]", "lfsr"),
        ({"outputs": ["z_star"], "prior": "point_exponential"}, "outputs", "symmetric"),
        ({"outputs": ["q_value"], "prior": {"family": "normal", "sigma": 1}}, "outputs", "point mass"),
        ({"outputs": ["exceedance"]}, "threshold", "needs"),
        ({"level": 95}, "level", "0.95"),
        ({"quantiles": [0.5, 1]}, "quantiles[1]", "between"),
    ],
)
def test_bad_input_names_the_field_the_row_and_the_cause(given, place, reason):
    with pytest.raises(ebshrink.InputError) as caught:
        ebshrink.estimate(**{"z": [0.3, -1.2, 6.1], "s": 1} | given)
    assert str(caught.value).startswith(f"{place}: ") and reason in caught.value.reason


def test_the_stated_limits_are_themselves_allowed():
    found = ebshrink.estimate([1e60, -1e60, 1], [1e60, 1e-60, 1e-60], prior="flat").posterior
    assert_array_equal(found["sd"], [1e60, 1e-60, 1e-60])


def test_an_all_null_fit():
    result = ebshrink.estimate(NOISE, 1, plain_maximum=True)
    assert {name: result.prior[name] for name in ("family", "pi", "lambda", "mode")} == {
        "family": "point_laplace",
        "pi": 1,
        "lambda": None,
        "mode": 0,
    }
    assert np.all(result.posterior["z_star"] == np.inf) and not result.posterior["mean"].any()
    assert [each.code for each in result.warnings] == ["all_null", "few_rows"]
    again = ebshrink.estimate([9.0], 1, prior=result.prior)
    assert (again.fit.fitted, [each.code for each in again.warnings]) == ([], ["all_null"])
    assert ebshrink.estimate(NOISE, 1, prior="horseshoe", plain_maximum=True).prior.family == "point_mass"
    assert ebshrink.estimate(NOISE, 1, prior="unimodal", plain_maximum=True).prior.pi == 1


def test_a_held_pi_stays_held_when_the_slab_vanishes():
    result = ebshrink.estimate(NOISE, 1, prior={"pi": 0.9}, plain_maximum=True)
    assert result.prior.pi == 0.9 and "all_null" in [each.code for each in result.warnings]
    assert result.fit.log_likelihood == pytest.approx(-(5 * np.log(2 * np.pi) + 0.55) / 2, abs=1e-6)


def test_asymmetric_priors_leave_the_cutoff_out_and_mirrored_ones_keep_it():
    z, s = simulate(50, 1)
    assert "z_star" not in ebshrink.estimate(z, s, prior="unimodal").posterior
    twins = [NULL | {"weight": 0.8}, NULL | {"mode": 3, "weight": 0.1}, NULL | {"mode": -3, "weight": 0.1}]
    cutoff = ebshrink.estimate([0], 1, prior={"family": "mixture", "components": twins}).posterior["z_star"]
    assert cutoff[0] == pytest.approx(np.arccosh(4 * np.exp(4.5)) / 3)


@pytest.mark.parametrize("n", [1000, 40_000])
def test_each_warning_is_raised_by_its_cause(n):
    z, s = simulate(n, 2)
    rng = np.random.default_rng(3)
    weak = np.sqrt(1 + 2 / np.sqrt(n)) * (lambda x: x / np.sqrt(np.mean(x * x)))(rng.standard_normal(n))
    significant = np.abs(z) > 1.96 * s
    assert "weak_signal" in codes(weak, 1)
    assert "mode_estimated" in codes(z + 2, s)
    assert "mode_estimated" not in codes(*simulate(n, 2, 0.8, lambda rng, n: rng.exponential(3, n)))
    assert "mode_estimated" not in codes(z + 2, s, prior={"mode": "estimate"})
    assert "underdispersed" in codes(z, 1.4 * s)
    assert "selected_rows" in codes(z[significant], s[significant])
    assert "wrong_side" in codes(z, s, prior="point_exponential")
    assert "outlier" in codes([1e6, -1e6, *z], [1, 1, *s], prior="point_laplace")
    assert codes([1e9, *z], [1, *s], prior="point_student_t") == []
    assert "no_null" in codes(z, s, prior="npmle")
    assert codes(z[:3], s[:3], prior={"pi": 0.5, "lambda": 1}) == []


@pytest.mark.parametrize("n", [100, 1000, 5000])
def test_misfit_warnings_stay_quiet_on_data_from_the_model(n):
    far = [lambda rng, n: rng.choice([-5.0, 5.0], n), lambda rng, n: rng.laplace(0, 50, n)]
    samples = [simulate(n, seed, pi) for seed in range(20) for pi in (0, 0.8, 1)]
    samples += [simulate(n, seed, 0, effects, spread=0) for seed in range(10) for effects in far]
    assert not {code for rows in samples for code in codes(*rows)} & {
        "underdispersed",
        "selected_rows",
        "mode_estimated",
        "outlier",
    }

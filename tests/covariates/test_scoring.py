"""A prior with terms, sent back or written by hand, and what is refused."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, ndtr

import ebshrink
from ebshrink.core.outputs.registry import OUTPUTS
from tests.covariates.simulations import simulate
from tests.real_tables import reference

OF_ONE_ROW = [
    name
    for name, each in OUTPUTS.items()
    if not (each.is_rate or each.ranked or name.startswith("component"))
]
WRITTEN = {
    "family": "point_laplace",
    "pi": 0.6,
    "lambda": 0.4,
    "terms": {
        "base": {"family": "point_laplace", "pi": 0.5, "lambda": 0.5},
        "intercept": {"pi": 1.0, "scale": 0.0, "mode": 0.25},
        "covariates": {
            "x": {"knots": [0, 1, 3], "pi": [-1, 0, 2]},
            "g": {"labels": ["a", "b"], "scale": [0.5, -0.5], "mode": [0, 1]},
        },
    },
}


def test_every_output_is_that_of_the_rows_own_prior():
    z, s = [3.0, -2.0, 0.4, 5.0, 1.0, 2.0, 2.5], [1.0, 0.5, 2.0, 1.0, 1.0, 0.0, 1.0]
    covariates = {"x": [-9, 0.5, 2, np.inf, None, 1, None], "g": ["a", "b", "a", "b", "a", "b", "new"]}
    options = {"outputs": OF_ONE_ROW, "threshold": 1.0}
    result = ebshrink.estimate(z, s, covariates=covariates, prior=WRITTEN, **options)
    own = [
        {"pi": expit(1 + pi), "lambda": 0.5 / np.exp(scale), "mode": 0.25 + mode, "reference": 0}
        for pi, scale, mode in zip([-1, -0.5, 1, 2, 0, 0], [0.5, -0.5] * 3, [0, 1] * 3, strict=True)
    ]
    for row, prior in enumerate([*own, {"pi": 0.6, "lambda": 0.4}]):
        alone = ebshrink.estimate([z[row], 0], [s[row], 1], prior=prior, **options).posterior
        for name, column in alone.items():
            assert_allclose(result.posterior[name][row], column[0], rtol=1e-6, atol=1e-12, err_msg=name)
    (warning,) = (each for each in result.warnings if each.code == "unknown_covariates")
    assert warning.message.startswith("'x' in 2 rows. 'g' in 1 row.")


def test_components_and_draws_follow_the_rows_own_prior():
    def mixture(null, stretch):
        parts = [{"family": "normal", "sigma": each * stretch, "weight": (1 - null) / 2} for each in (1, 3)]
        return {"family": "mixture", "components": [{"family": "point_mass", "weight": null}, *parts]}

    term = {"knots": [0, 1], "pi": [0, 1], "scale": [0, 1]}
    terms = {"base": mixture(0.5, 1), "intercept": {"pi": 0, "scale": 0}, "covariates": {"x": term}}
    keywords = {"covariates": {"x": [1]}, "prior": mixture(0.5, 1) | {"terms": terms}}
    outputs = ["mean", "sd", "component_probabilities"]
    expected = ebshrink.estimate([2.5], 1, prior=mixture(expit(1), np.e), outputs=outputs).posterior
    result = ebshrink.estimate([2.5], 1, **keywords, outputs=outputs).posterior
    assert_allclose(list(result.values()), list(expected.values()), rtol=1e-9)
    draws = ebshrink.draws([2.5], 1, **keywords, count=20_000).draws
    assert abs(draws.mean() - expected["mean"][0]) < 4 * expected["sd"][0] / np.sqrt(20_000)


@pytest.fixture(scope="module")
def fitted():
    data = simulate("trend", 400)
    return data, ebshrink.estimate(**data.keywords, outputs=list(OUTPUTS)[:-1], threshold=1, top=5)


def test_a_fitted_prior_sent_back_gives_the_same_columns(fitted):
    data, first = fitted
    keywords = data.keywords | {"prior": json.loads(json.dumps(first.prior.to_dict())), "mode": None}
    again = ebshrink.estimate(**keywords, outputs=list(first.posterior), threshold=1, top=5)
    assert again.prior == first.prior and again.fit.fitted == []
    assert_array_equal(list(again.posterior.values()), list(first.posterior.values()))


def test_rows_without_the_covariate_get_what_one_prior_gives(fitted):
    data, first = fitted
    outputs = ["mean", "lower", "s_value"]
    expected = ebshrink.estimate(data.z, data.s, prior=first.prior.family, mode="estimate", outputs=outputs)
    for covariates in (None, {"x": [None] * 400}):
        result = ebshrink.estimate(data.z, data.s, covariates=covariates, prior=first.prior, outputs=outputs)
        assert_allclose(list(result.posterior.values()), list(expected.posterior.values()))
        assert "unknown_covariates" in [each.code for each in result.warnings]


def test_the_prior_columns_describe_a_prior_of_the_returned_family():
    data = simulate("trial", 3000)
    result = ebshrink.estimate(**data.keywords, outputs=["mean", "prior_pi", "prior_scale"])
    mean, pi, scale = (each[0] for each in result.posterior.values())
    own = {"family": result.prior.family, "pi": pi, "sigma": scale}
    assert ebshrink.estimate(data.z[:1], data.s[0], prior=own).posterior["mean"][0] == pytest.approx(mean)


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("slope", [0.3, 2.0])
def test_a_row_that_lacks_one_covariate_of_the_mode_keeps_the_other(slope, is_saved):
    x, y, rest, noise = np.random.default_rng(0).standard_normal((4, 2000))
    effect, lacks = 3 * x + slope * y + 0.5 * rest, np.arange(2000) % 2 == 0
    z, options = effect + noise, {"mode": "estimate"}
    if is_saved:
        options = {"prior": ebshrink.estimate(z, 1, covariates={"x": x, "y": y}, **options).prior}
    options |= {"covariates": {"x": x, "y": np.where(lacks, np.nan, y)}, "level": 0.9}
    mean, lower, upper = ebshrink.estimate(
        z, 1, outputs=["mean", "lower", "upper"], **options
    ).posterior.values()
    for rows, variance in ((lacks, 0.25 + slope**2), (~lacks, 0.25)):
        assert np.mean(np.square(mean - effect)[rows]) < 1.15 * variance / (1 + variance)
        assert np.mean(((lower <= effect) & (effect <= upper))[rows]) > 0.88


def test_a_saved_prior_opens_as_it_was():
    saved = reference("saved_terms")
    result = ebshrink.estimate(**saved["request"])
    assert_allclose(result.posterior["prior_mode"], saved["prior_mode"])
    assert result.prior["terms"] == saved["request"]["prior"]["terms"]
    assert "prior_taken_as_known" not in [each.code for each in result.warnings]


@pytest.mark.parametrize("count", [1, 2, 200])
def test_one_value_and_a_label_for_every_row_are_harmless(count):
    data = simulate("trial", count)
    covariates = {"one": [3] * count, "same": ["a"] * count, "id": list(map(str, range(count)))}
    result = ebshrink.estimate(data.z, data.s, covariates=covariates, mode="estimate")
    expected = ebshrink.estimate(data.z, data.s, mode="estimate")
    assert_array_equal(list(result.posterior.values()), list(expected.posterior.values()))
    assert result.prior.depends_on == {} and result.warnings[0].code == "covariates_unused"


@pytest.mark.parametrize("count", [100, 3000])
def test_a_covariate_made_from_the_estimates_is_left_out(count):
    data = simulate("noise", count)
    order = np.argsort(-np.abs(data.z / data.s))
    z, s = data.z[order], data.s[order]
    leaking = {"p": ndtr(-np.abs(z / s)), "z": z, "size": np.abs(z), "place": np.arange(count)}
    sound = {name: each[order] for name, each in data.covariates.items()}
    result = ebshrink.estimate(z, s, covariates=leaking | sound, outputs=["s_value"])
    assert result.warnings[0].code == "leaking_covariates"
    assert result.warnings[0].message.startswith("'p', 'z', 'size', 'place'. ")
    assert result.posterior["s_value"].min() > 0.05


def test_a_covariate_that_all_but_gives_the_effects_is_kept():
    x, noise = np.random.default_rng(0).standard_normal((2, 3000))
    result = ebshrink.estimate(1000 * x + noise, 1, covariates={"x": x}, mode="estimate")
    assert result.prior.depends_on == {"mode": ["x"]}


def test_dates_and_booleans_of_every_spelling():
    terms = {"day": {"knots": [0, 10], "pi": [0, 1]}, "flag": {"labels": ["false", "true"], "pi": [0, 2]}}
    prior = WRITTEN | {"terms": WRITTEN["terms"] | {"covariates": terms}}
    days = pd.Series(pd.to_datetime(["1970-01-03", None, "1970-01-06"]))
    for covariates in (
        {"day": days, "flag": [True, True, False]},
        {"day": days.dt.date, "flag": ["True", "True", "False"]},
        {"day": days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), "flag": ["TRUE", "TRUE", "FALSE"]},
        pa.table({"day": days, "flag": [True, True, False]}),
    ):
        result = ebshrink.estimate([1, 2, 3], 1, covariates=covariates, prior=prior, outputs=["prior_pi"])
        assert_allclose(result.posterior["prior_pi"], expit([3.2, 3, 1.5]))


def test_what_is_given_is_held():
    data = simulate("trial", 1000)
    result = ebshrink.estimate(**data.keywords, prior={"pi": 0.7}, outputs=["prior_pi", "prior_mode"])
    assert result.prior.depends_on == {"scale": ["x"]}
    assert set(result.posterior["prior_pi"]) == {0.7} and not result.posterior["prior_mode"].any()


def test_a_plain_maximum_at_the_null_has_nothing_to_move():
    result = ebshrink.estimate([0.1, -0.2, 0.3], 1, covariates={"x": [1, 2, 3]}, plain_maximum=True)
    assert result.prior.pi == 1 and result.prior.depends_on == {}


def test_each_group_gets_what_it_would_get_alone():
    data, group = simulate("trial", 1200), np.arange(1200) % 2
    grouped = ebshrink.estimate_grouped(**data.keywords, group=group, outputs=["mean", "q_value"])
    alone = ebshrink.estimate(
        data.z[1::2], data.s[1::2], covariates={"x": data.along[1::2]}, outputs=["mean", "q_value"]
    )
    assert "terms" in alone.prior
    assert_allclose([each[1::2] for each in grouped.posterior.values()], list(alone.posterior.values()))


def changed(term):
    return WRITTEN | {"terms": WRITTEN["terms"] | {"covariates": {"x": term}}}


@pytest.mark.parametrize(
    ("given", "place", "reason"),
    [
        ({"covariates": [1, 2, 3]}, "covariates", "object of columns"),
        ({"covariates": {"x": [1, 2]}}, "covariates.x[2]", "lengths must match"),
        ({"covariates": {"x": [1, "NA", 3]}}, "covariates.x[0]", "mixes labels"),
        ({"covariates": {"x": [[1], [2], [3]]}}, "covariates.x[0]", "must be a number"),
        ({"covariates": {f"x{each}": [1, 2, 3] for each in range(21)}}, "covariates", "limit is 20"),
        (
            {"z": pd.Series([1, 2, 3], [2, 1, 0]), "covariates": pd.DataFrame({"x": [1, 2, 3]})},
            "covariates.x",
            "index",
        ),
        (
            {"z": np.ones(20_002), "covariates": {"g": (np.arange(20_002) // 2).astype(str)}},
            "covariates.g",
            "10,000",
        ),
        ({"prior": {"depends_on": ["y"]}}, "prior.depends_on[0]", "not among the covariates"),
        ({"prior": {"depends_on": {"scales": ["x"]}}}, "prior.depends_on", "did you mean 'scale'"),
        ({"prior": {"family": "normal", "depends_on": {"pi": ["x"]}}}, "prior.depends_on.pi", "no pi"),
        ({"prior": {"smooth": "no"}}, "prior.smooth", "true or false"),
        ({"prior": WRITTEN | {"pi": None}}, "prior.terms", "fitted prior"),
        ({"prior": WRITTEN, "mode": 1}, "mode", "fitted terms"),
        ({"prior": WRITTEN, "outputs": ["q_value"]}, "outputs", "point mass"),
        ({"prior": WRITTEN, "covariates": {"x": list("abc")}}, "covariates.x", "as a number"),
        ({"prior": changed({"knots": [1, 1], "pi": [0, 0]})}, "prior.terms.covariates['x'].knots", "rise"),
        ({"prior": changed({"knots": [1, 2], "pi": [0]})}, "prior.terms.covariates['x'].pi", "2 numbers"),
    ],
)
def test_bad_input_is_named(given, place, reason):
    with pytest.raises(ebshrink.InputError) as caught:
        ebshrink.estimate(**{"z": [0.3, -1.2, 6.1], "s": 1, "covariates": {"x": [1, 2, 3]}} | given)
    assert str(caught.value).startswith(f"{place}: ") and reason in caught.value.reason


def test_a_covariate_that_the_sample_misses():
    z, x = np.random.default_rng(0).standard_normal(400_000), np.full(400_000, np.nan)
    x[1:9], z[1:9] = np.arange(8) % 2, 40 * (np.arange(8) % 2)
    result = ebshrink.estimate(z, 1, covariates={"x": x}, outputs=["mean", "lower"])
    assert_allclose(result.posterior["mean"][1:9], z[1:9], atol=1)

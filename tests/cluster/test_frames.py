"""A Dask DataFrame gets what the same rows get in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ebshrink
from benchmarks.coverage import simulate_selected
from benchmarks.selection import IN_STEP, hits
from ebshrink import cluster
from ebshrink.cluster import fitting
from ebshrink.cluster.runner import Runner
from ebshrink.core.priors.families.registry import EFFECT_FAMILIES
from tests.oracle import small_study

MIXTURE = {"family": "mixture", "components": [{"family": "point_mass"}, {"family": "normal"}]}


def partitioned(*parts):
    return dd.from_map(parts.__getitem__, range(len(parts)), meta=parts[0][:0])


def assert_same_fit(found, expected):
    assert found.fit.log_likelihood == pytest.approx(expected.fit.log_likelihood, abs=1e-3)
    assert (found.fit.n, found.fit.n_used) == (expected.fit.n, expected.fit.n_used)
    assert found.warnings == expected.warnings


def assert_same(found, expected, atol=1e-4):
    grouped = found.groups is not None
    for mine, theirs in zip(found.groups, expected.groups, strict=True) if grouped else [(found, expected)]:
        assert_same_fit(mine, theirs)
    assert found.warnings == expected.warnings
    assert list(found.summary()) == list(expected.summary())
    scored = found.frame.compute()
    assert [name[3:] for name in scored if name.startswith("eb_")] == list(expected.posterior)
    for name, column in expected.posterior.items():
        assert_allclose(scored[f"eb_{name}"], column, atol=atol, rtol=1e-5, err_msg=name)


def test_ten_million_rows_however_they_are_partitioned(make_rows):
    rows = make_rows(10**7)
    expected = ebshrink.estimate(rows.beta, rows.se, outputs=["mean"])
    missing = rows[:1000].assign(beta=np.nan)
    by_size = rows.iloc[np.argsort(np.abs(rows.beta.to_numpy()))]
    for frame in (
        partitioned(*(rows[start : start + 10**6] for start in range(0, 10**7, 10**6))),
        partitioned(rows[:0], missing, by_size[:1], by_size[1:6_000_000], rows[:0], by_size[6_000_000:]),
    ):
        found = cluster.estimate(frame, "beta", "se", outputs=["mean"])
        assert found.fit.n_used == 10**7
        assert found.fit.log_likelihood == pytest.approx(expected.fit.log_likelihood, abs=1e-3)
        assert found.prior.pi == pytest.approx(expected.prior.pi, abs=1e-6)
    scored = found.frame.partitions[-1].compute()
    assert_allclose(scored.eb_mean, expected.posterior["mean"][scored.id], atol=1e-6)


@pytest.mark.parametrize(
    "prior", [*(name for name in EFFECT_FAMILIES if name != "mixture"), MIXTURE], ids=str
)
def test_every_family(rows, prior):
    rows = rows[:1800]
    found = cluster.estimate(partitioned(rows[:700], rows[700:]), "beta", "se", prior=prior, outputs=["mean"])
    assert_same(found, ebshrink.estimate(rows.beta, rows.se, prior=prior, outputs=["mean"]), atol=1e-3)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"prior": {"family": "point_laplace", "pi": 0.5, "lambda": 1}},
        {"prior": {"family": "point_normal", "mode": "estimate"}},
        {"prior": {"family": "point_normal", "mode": "estimate"}, "df": 8},
        {"prior": MIXTURE, "outputs": ["component_probabilities", "s_value"]},
        {"outputs": ["lower", "upper", "s_value", "q_value"], "quantiles": [0.2], "df": 5},
        {"outputs": [], "parameter_intervals": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("count", [40, 6000])
def test_options_with_awkward_rows(rows, keywords, count):
    rows = rows[:count].copy()
    rows.loc[:9, "beta"], rows.loc[[12, 30], "se"] = np.nan, 0.0
    frame = partitioned(rows[:10], rows[:0], rows[10:25], rows[25:])
    found, expected = (
        cluster.estimate(frame, "beta", "se", **keywords),
        ebshrink.estimate(rows.beta, rows.se, **keywords),
    )
    assert_same(found, expected)
    for mine, theirs in zip(
        found.fit.parameter_intervals or (), expected.fit.parameter_intervals or (), strict=True
    ):
        assert (mine.lower, mine.upper) == pytest.approx((theirs.lower, theirs.upper), rel=1e-4)


@pytest.mark.parametrize("prior", [None, {"family": "point_laplace", "pi": 0.9, "lambda": 0.5}], ids=str)
@pytest.mark.parametrize("count", [90, 6000])
def test_variances_are_moderated_over_all_the_partitions(count, prior):
    df = np.repeat([3.0, 4, 6], count // 3)
    z, s, _ = small_study(count, 1, df=df)
    df[-10:], df[-11] = np.inf, np.nan
    rows = pd.DataFrame({"beta": z, "se": s, "df": df})
    frame = partitioned(rows[:20], rows[20:-10], rows[-10:])
    found = cluster.estimate(frame, "beta", "se", df="df", prior=prior)
    expected = ebshrink.estimate(z, s, df=df, prior=prior)
    assert found.prior.noise.keys() == expected.prior.noise.keys()
    for name, value in expected.prior.noise.items():
        np.testing.assert_allclose(found.prior.noise[name], value, rtol=1e-6)
    assert_same(found, expected, atol=1e-3)


@pytest.fixture
def grouped(make_rows):
    """Two large groups that alternate, ten small ones in a row, and one without a usable row."""
    rows = make_rows(6000)
    rows["gene"] = np.where(rows.id < 5000, rows.id % 2, rows.id // 100)
    rows.loc[rows.gene == 1, ["beta", "se"]] *= 3
    rows.loc[[3, 5500], "se"] = 0.0
    rows.loc[5990:, ["gene", "beta"]] = -1, np.nan
    return rows, partitioned(rows[:1234], rows[1234:5050], rows[5050:])


@pytest.mark.parametrize(
    "keywords",
    [{}, {"outputs": ["s_value", "q_value"]}, {"prior": "unimodal", "outputs": ["mean"]}, {"df": 6}],
    ids=str,
)
def test_each_group_gets_what_it_gets_in_memory(grouped, keywords):
    rows, frame = grouped
    found = cluster.estimate(frame, "beta", "se", group_by="gene", **keywords)
    assert_same(found, ebshrink.estimate_grouped(rows.beta, rows.se, rows.gene, **keywords), atol=1e-3)


def test_groups_in_batches_and_saved_groups(grouped, monkeypatch):
    rows, frame = grouped
    monkeypatch.setattr(fitting, "_BATCH_ROWS", 1600)
    expected = ebshrink.estimate_grouped(rows.beta, rows.se, rows.gene)
    assert_same(cluster.estimate(frame, "beta", "se", group_by="gene"), expected)
    again = cluster.estimate(frame, "beta", "se", group_by="gene", groups=expected.groups)
    assert_same(again, ebshrink.estimate_grouped(rows.beta, rows.se, rows.gene, groups=expected.groups))
    with pytest.raises(ebshrink.InputError, match="the label '0' is not in groups"):
        cluster.estimate(frame, "beta", "se", group_by="gene", groups=expected.groups[1:])


def test_one_pass_fits_all_the_groups(grouped, monkeypatch):
    stages, run = [], Runner.run
    monkeypatch.setattr(
        Runner, "run", lambda self, stage, *rest: stages.append(stage) or run(self, stage, *rest)
    )
    cluster.estimate(grouped[1], "beta", "se", group_by="gene")
    assert stages == ["Checking", "Fitting", "Scoring"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("b", "se"), "z: there is no column 'b'"),
        (("beta", [1, 2]), "s: must be the name of a column, or one number"),
        (("beta", "bad"), r"s\[1\]: in partition 1, a standard error cannot be negative"),
        (("none", 1), "no usable row"),
    ],
)
def test_errors_name_their_cause(arguments, message):
    rows = pd.DataFrame({"beta": [1.0, 2, 3], "se": 1.0, "bad": [1, 1, -1], "none": np.nan})
    with pytest.raises(ebshrink.InputError, match=message):
        cluster.estimate(partitioned(rows[:1], rows[1:]), *arguments)


def test_ranks_are_refused(rows):
    with pytest.raises(ebshrink.InputError, match="rank compares all of a group's rows"):
        cluster.estimate(partitioned(rows), "beta", "se", outputs=["mean", "rank"])


def test_a_column_is_never_replaced(rows):
    with pytest.raises(ebshrink.InputError, match="already has 'eb_mean'"):
        cluster.estimate(partitioned(rows.assign(eb_mean=1)), "beta", "se")


@pytest.mark.parametrize("count", [100, 4000])
@pytest.mark.parametrize(
    "keywords",
    [{"outputs": ["mean", "lower"]}, {"selected_above": 1.9, "df": 30, "outputs": ["mean"]}],
    ids=str,
)
@pytest.mark.parametrize("name", ["20% Laplace, p < 0.05", IN_STEP])
def test_hits_and_their_saved_prior(name, count, keywords):
    _, z, s = hits(name, count)
    rows = pd.DataFrame({"beta": z, "se": s})
    frame = partitioned(rows[:30], rows[30:])
    expected = ebshrink.estimate(z, s, **keywords)
    assert expected.prior.noise["selected_above"] == pytest.approx(1.96, abs=0.07)
    assert_same(cluster.estimate(frame, "beta", "se", **keywords), expected, atol=0.01)
    keywords = keywords | {"prior": expected.prior, "selected_above": None}
    assert_same(cluster.estimate(frame, "beta", "se", **keywords), ebshrink.estimate(z, s, **keywords))


@pytest.mark.parametrize("count", [200, 5000])
def test_sample_sizes_and_the_best_of_many_tests(count):
    _, (z,), (s,) = simulate_selected("50% N(0, 2²)", "best of 200", count, 1)
    rows = pd.DataFrame(
        {"beta": z, "se": s, "m": 100 + np.arange(count) % 200, "n": 20 + np.arange(count) % 30}
    )
    frame = partitioned(rows[:30], rows[30:])
    for option, column in ("best_of", "m"), ("sample_size", "n"):
        expected = ebshrink.estimate(z, s, **{option: rows[column]})
        assert_same(cluster.estimate(frame, "beta", "se", **{option: column}), expected, atol=0.02)


def test_estimated_inflation(rows):
    found = cluster.estimate(partitioned(rows[:30], rows[30:]), "beta", "se", inflation="estimate")
    assert_same(found, ebshrink.estimate(rows.beta, rows.se, inflation="estimate"))

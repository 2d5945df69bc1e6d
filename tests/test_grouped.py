import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ebshrink
from tests.oracle import simulate


def rows(sizes):
    parts = [simulate(size, seed, pi=(0.2, 0.8, 1)[seed % 3]) for seed, size in enumerate(sizes)]
    order = np.random.default_rng(0).permutation(sum(sizes))
    z, s = np.concatenate(parts, axis=1)[:, order]
    z[::17], s[5::23] = np.nan, 0
    return z, s, np.arange(len(sizes)).repeat(sizes)[order]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": "normal", "outputs": ["mean", "s_value", "slab_mean", "median"]},
        {"prior": "point_exponential", "quantiles": [0.9]},
        {"prior": "point_horseshoe", "outputs": ["mean", "z_star", "median"]},
        {"prior": "unimodal", "outputs": ["mean", "lfsr"]},
        {"prior": {"mode": "estimate"}, "df": 8},
        {"outputs": ["lower", "q_value"]},
    ],
)
def test_each_group_gets_what_it_would_get_alone(options):
    z, s, group = rows([3, 40, 50, 45, 2000, 300, 60, 55, 9, 100])
    result = ebshrink.estimate_grouped(z, s, group, **options)
    assert [each.group for each in result.groups] == [str(label) for label in dict.fromkeys(group)]
    for each in result.groups:
        own = group == int(each.group)
        alone = ebshrink.estimate(z[own], s[own], **options)
        assert each.fit.log_likelihood == pytest.approx(alone.fit.log_likelihood, abs=1e-5)
        assert (each.fit.n, each.fit.n_used, each.warnings) == (alone.fit.n, alone.fit.n_used, alone.warnings)
        for name, column in alone.posterior.items():
            assert_allclose(result.posterior[name][own], column, rtol=1e-3, atol=1e-3, err_msg=name)


def test_an_empty_group_gets_nulls_and_the_others_succeed():
    result = ebshrink.estimate_grouped([4, None, -3, 1], [1, 1, 1, None], ["a", "b", "a", "b"])
    full, empty = result.groups
    assert full.prior and empty.prior is None
    assert "empty_group" in [each.code for each in empty.warnings]
    assert_array_equal(np.isnan(result.posterior["mean"]), [False, True, False, True])


def test_exact_rows_keep_their_value_in_a_group_without_a_prior():
    found = ebshrink.estimate_grouped([1, 5, 3], [1, 0, 0], ["a", "b", "b"]).posterior
    assert_array_equal([found["mean"][1:], found["sd"][1:]], [[5, 3], [0, 0]])


def test_saved_groups_fix_each_prior_and_refuse_unknown_labels():
    z, s, group = rows([50] * 9)
    first = ebshrink.estimate_grouped(z, s, group)
    again = ebshrink.estimate_grouped(z[::-1], s[::-1], group[::-1], groups=first.summary()["groups"])
    assert all(each.fit.fitted == [] for each in again.groups)
    for name, column in first.posterior.items():
        assert_allclose(again.posterior[name][::-1], column, rtol=1e-9)
    with pytest.raises(ebshrink.InputError, match=r"group\[1\]: the label 'new'"):
        ebshrink.estimate_grouped([1, 2], 1, [0, "new"], groups=first.groups)


@pytest.mark.parametrize("label", [None, 1.5, np.nan])
def test_labels_must_be_text_or_whole_numbers(label):
    with pytest.raises(ebshrink.InputError, match=r"group\[1\]"):
        ebshrink.estimate_grouped([1, 2], 1, ["a", label])


@pytest.mark.parametrize(
    ("group", "labels"),
    [
        (np.array([True, False]), ["true", "false"]),
        (
            np.array(["2024-03-01", "2024-03-01T09:30"], "datetime64[ns]"),
            ["2024-03-01", "2024-03-01T09:30:00"],
        ),
    ],
)
def test_booleans_and_dates_are_labels(group, labels):
    assert [each.group for each in ebshrink.estimate_grouped([1, 2], 1, group).groups] == labels


def test_whole_floats_are_labels():
    result = ebshrink.estimate_grouped([1, 2, 3], 1, np.array([7.0, 8.0, 7.0]))
    assert [(each.group, each.fit.n) for each in result.groups] == [("7", 2), ("8", 1)]


def test_many_groups_under_a_flat_prior():
    z = np.arange(40.0)
    assert_array_equal(ebshrink.estimate_grouped(z, 1, z // 2, prior="flat").posterior["mean"], z)

"""Any mix of features, families, outputs and awkward rows is answered or refused, in bounded memory."""

import multiprocessing
import os
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import product

import numpy as np
import pytest

import ebshrink
from ebshrink.core.outputs.registry import OUTPUTS
from ebshrink.core.priors.families.registry import EFFECT_FAMILIES
from tests.oracle import simulate

# More seeds make a longer search, outside CI.
SEEDS = range(*map(int, os.environ.get("EBSHRINK_TEST_SEEDS", "0:150").split(":")))
MOST_MEGABYTES = 100
NULL = {"family": "point_mass"}
LISTS = [
    [NULL, {"family": "laplace"}],
    [NULL, {"family": "normal", "sigma": 1}, {"family": "student_t", "nu": 3}],
    [{"family": "uniform", "lower": -1, "upper": 2}, {"family": "point_normal", "mode": "estimate"}],
]
ROWS = {
    "sparse": lambda rng, n: (rng.laplace(0, 3, n) * (rng.random(n) < 0.3) + rng.normal(size=n), np.ones(n)),
    "quiet": lambda rng, n: (0.3 * rng.normal(size=n), np.ones(n)),
    "all 0": lambda rng, n: (np.zeros(n), rng.lognormal(0, 1, n)),
    "all alike": lambda rng, n: (np.full(n, 7.0), np.ones(n)),
    "levels": lambda rng, n: (1e6 + rng.normal(0, 3, n), rng.lognormal(0, 0.5, n)),
    "one far out": lambda rng, n: (np.append(rng.normal(size=n - 1), -1e9), np.ones(n)),
    "precise": lambda rng, n: (rng.normal(size=n), np.full(n, 1e-9)),
    "hits over three orders": lambda rng, n: (
        np.geomspace(1, 1000, n) * rng.uniform(3, 6, n) * rng.choice([-1, 1], n),
        np.geomspace(1, 1000, n),
    ),
    "a hundred orders": lambda rng, n: (
        rng.normal(size=n) * 10.0 ** rng.integers(-50, 50, n),
        10.0 ** rng.integers(-50, 50, n),
    ),
    "missing and exact": lambda rng, n: (
        np.where(rng.random(n) < 0.2, np.nan, rng.normal(0, 2, n)),
        rng.choice([0, 1, 2, np.inf], n),
    ),
}
COUNTS = {
    "rates": lambda rng, size: rng.binomial(size, rng.beta(2, 8, len(size))),
    "none": lambda rng, size: 0 * size,
    "all": lambda rng, size: size,
    "all or none": lambda rng, size: size * (rng.random(len(size)) < 0.5),
}


def pick(rng, choices):
    choices = list(choices)
    return choices[rng.integers(len(choices))]


def features(rng, z, s):
    """Each with its chance of being asked for."""
    n, least = len(z), np.nanmin(np.abs(z) / np.where(s > 0, s, np.nan), initial=5)
    return [
        (0.3, {"df": pick(rng, [4, 0.5, rng.uniform(0.5, 5, n)]), "moderated": bool(rng.random() < 0.5)}),
        (0.3, {"selected_above": pick(rng, [0.9 * least, "estimate"])}),
        (0.1, {"inflation": pick(rng, [1.3, "estimate"])}),
        (0.2, {"mode": pick(rng, ["estimate", 1.0])}),
        (0.2, {"plain_maximum": True}),
        (0.15, {"covariates": {"x": rng.normal(size=n), "label": rng.choice(["a", "b"], n), "s": None}}),
    ]


def columns(rng):
    return {
        "outputs": rng.choice(list(OUTPUTS), rng.integers(1, 5), replace=False).tolist(),
        "threshold": 0.5,
        "quantiles": [0.1] * (rng.random() < 0.2),
        "parameter_intervals": bool(rng.random() < 0.05),
    }


def request(seed):
    """A function and its keywords."""
    rng = np.random.default_rng(seed)
    n = pick(rng, [1, 2, 5, 12, 40])
    if rng.random() < 0.15:
        size, field = rng.choice([0, 1, 20, 10**9], n), pick(rng, ["trials", "exposure"])
        family = pick(rng, ["{}", "{}_mixture", "auto"]).format("beta" if field == "trials" else "gamma")
        given = {"events": pick(rng, COUNTS.values())(rng, size), field: size, "prior": family}
        given |= {
            "plain_maximum": bool(rng.random() < 0.3),
            "group": pick(rng, [None, rng.integers(0, 3, n)]),
        }
        given |= {"covariates": {"x": rng.normal(size=n)}} if rng.random() < 0.2 else {}
        return pick(
            rng,
            [(ebshrink.estimate_counts, given | columns(rng)), (ebshrink.draws_counts, given | {"count": 2})],
        )
    z, s = pick(rng, ROWS.values())(rng, n)
    given = {"z": z, "s": s}
    for chance, options in features(rng, z, s):
        given |= options if rng.random() < chance else {}
    family = pick(rng, [None, None, "auto", *EFFECT_FAMILIES])
    prior = {"family": family, "components": pick(rng, LISTS)} if family == "mixture" else family
    return pick(
        rng,
        [
            *[(ebshrink.estimate, given | columns(rng) | {"prior": prior})] * 3,
            (
                ebshrink.estimate_grouped,
                given | columns(rng) | {"prior": prior, "group": rng.integers(0, 3, n)},
            ),
            (ebshrink.draws, given | {"prior": prior, "count": pick(rng, [1, 3])}),
            (ebshrink.total, given | {"prior": prior}),
            (ebshrink.compare, given | {"priors": [prior, "point_normal"]}),
        ],
    )


def peak_megabytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("seed", SEEDS)
def test_any_request_is_answered_or_refused(seed):
    function, keywords = request(seed)

    def call():
        with suppress(ebshrink.InputError):
            function(**keywords).to_dict()

    assert peak_megabytes(call) < MOST_MEGABYTES


@pytest.mark.parametrize("family", ["auto", "horseshoe", "student_t", "normal_gamma"])
@pytest.mark.parametrize("df", [None, 4])
def test_a_dozen_hits_take_little_memory(family, df):
    s = np.geomspace(1, 1000, 12)
    z = s * (3 + np.arange(12) % 4) * (-1) ** np.arange(12)
    assert (
        peak_megabytes(lambda: ebshrink.estimate(z, s, df=df, selected_above=2.5, prior=family))
        < MOST_MEGABYTES
    )


@pytest.mark.parametrize("family", [None, "point_student_t", "auto"])
def test_draws_under_t_noise_when_none_falls_in_the_slab(family):
    drawn = ebshrink.draws([0.1, -0.3, 0.2, 0.5, -0.4], 1, df=4, count=1, prior=family).draws
    assert drawn.shape == (5, 1) and np.isfinite(drawn).all()


def log_likelihood(seed):
    return ebshrink.estimate(*simulate(200_000, seed)).fit.log_likelihood


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_fits_and_exits_after_a_large_fit():
    wanted = [log_likelihood(seed) for seed in range(2)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert list(pool.map(log_likelihood, range(2), timeout=60)) == wanted


def test_t_noise_over_too_many_orders_is_refused():
    s = np.geomspace(1e-40, 1e40, 200)
    with pytest.raises(ebshrink.InputError, match="orders of magnitude"):
        ebshrink.estimate(s * np.random.default_rng(0).standard_t(4, 200), s, df=4)


@pytest.mark.parametrize(
    ("count", "options"),
    [
        *product([1000, 1500, 3000, 5000], [{}, {"df": 6}, {"mode": "estimate"}, {"prior": "unimodal"}]),
        # Where a coarse summary gives way to the rows.
        *product([1400, 1450, 1499], [{}, {"mode": "estimate"}]),
    ],
)
def test_no_answer_jumps_with_the_number_of_rows(count, options):
    """In standard errors. A limit that is about to leap over a gap in a posterior can move further."""
    z, s = simulate(count, seed=count)
    outputs = ["mean", "lower", "upper", "s_value"]
    before, after = (
        ebshrink.estimate(*rows, outputs=outputs, **options).posterior
        for rows in [(z, s), (np.append(z, 0.3), np.append(s, 1))]
    )
    mean, lower, upper, s_value = (np.abs(after[name][:-1] - before[name]) for name in outputs)
    assert np.max(mean / s) < 0.05 and np.max(s_value) < 0.05
    assert np.quantile([lower / s, upper / s], 0.99) < 0.05


@pytest.mark.parametrize("family", ["normal_scale_mixture", "unimodal_symmetric", "unimodal_nonpositive"])
def test_a_profile_may_reach_a_prior_under_which_a_row_underflows(family):
    result = ebshrink.estimate([-40, 0.5, -1], 1, prior=family, plain_maximum=True, parameter_intervals=True)
    (interval,) = result.fit.parameter_intervals
    assert interval.lower <= result.prior.pi <= interval.upper < 0.999


@pytest.mark.parametrize("count", [1, 3])
def test_a_listed_component_may_have_a_free_mode_and_width_on_equal_rows(count):
    prior = {"family": "mixture", "components": [NULL, {"family": "normal", "mode": "estimate"}]}
    result = ebshrink.estimate([1.0] * count, 1, prior=prior, plain_maximum=True)
    assert result.fit.log_likelihood == pytest.approx(-count * np.log(2 * np.pi) / 2, abs=1e-3)

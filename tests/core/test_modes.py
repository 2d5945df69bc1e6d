"""A free mode fits at least as well as any held one, in any row order."""

import numpy as np
import pytest
from scipy import stats

import ebshrink
from ebshrink.core.priors.families.registry import EFFECT_FAMILIES

CENTRED = [name for name, family in EFFECT_FAMILIES.items() if family.can_estimate_mode]


def likelihood(z, s, family, mode):
    prior = {"family": family, "mode": mode, "null_weight": 1}
    if family == "mixture":
        prior["components"] = [{"family": "point_mass"}, {"family": "laplace"}]
    fit = ebshrink.estimate(z, s, prior=prior, outputs=[], plain_maximum=True).fit
    assert fit.converged
    return fit.log_likelihood


def clusters(centres, sizes, seed):
    rng = np.random.default_rng(seed)
    return rng.permutation(rng.normal(np.repeat(centres, sizes), 1))


def assert_no_held_mode_is_better(z, s, family, modes):
    best = max(likelihood(z, s, family, mode) for mode in modes)
    assert likelihood(z, s, family, "estimate") >= best - 0.02


@pytest.mark.parametrize("family", ["point_laplace", "point_normal", "normal_scale_mixture"])
@pytest.mark.parametrize("sizes", [(1000, 1000), (1010, 990)])
def test_two_equal_clusters_in_any_order(family, sizes):
    z = clusters([0, 100], sizes, seed=0)
    best = max(likelihood(z, 1, family, z[side].mean()) for side in (z < 50, z > 50))
    for seed in range(8):
        assert likelihood(np.random.default_rng(seed).permutation(z), 1, family, "estimate") >= best - 0.02


@pytest.mark.parametrize("family", CENTRED)
def test_two_unequal_clusters_under_every_family(family):
    assert_no_held_mode_is_better(clusters([0, 100], (120, 80), seed=1), 1, family, [0, 40, 100])


@pytest.mark.parametrize("rows", [20, 500])
def test_the_best_of_many_equal_clusters_is_found(rows):
    centres = 100.0 * np.arange(11)
    assert_no_held_mode_is_better(clusters(centres, rows, seed=2), 1, "point_laplace", centres)


def test_a_mode_whose_best_shape_lies_between_those_that_rank_it():
    centres = [50, 750, 3900, 9600, 13200]
    assert_no_held_mode_is_better(clusters(centres, (40, 38, 32, 43, 47), seed=4), 1, "normal_gamma", centres)


def test_a_few_precise_rows_that_the_sample_misses():
    rng = np.random.default_rng(3)
    z, s = rng.normal(0, 10, 50_000), np.ones(50_000)
    z[:15], s[:15] = 0.4, 1e-9
    assert_no_held_mode_is_better(z, s, "point_normal", [0.4])


def test_a_mode_against_a_wall_converges():
    # With no noise, the maximum is at the least row, and the scale is the mean distance from it.
    z = np.array([-2, 0, 0, 0])
    wanted = stats.expon.logpdf(z, loc=-2, scale=1.5).sum()
    assert likelihood(z, 1e-6, "exponential", "estimate") == pytest.approx(wanted, abs=1e-3)

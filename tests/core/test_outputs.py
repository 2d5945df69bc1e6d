"""Columns against direct integration and closed forms."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ebshrink
from ebshrink.core.numerics import half_line
from tests.oracle import DirectPosterior, best_over_pi, best_spike_and_slab, log_slab, simulate


def horseshoe(x):
    return special.hyperu(1, 1, x * x / 2) / np.sqrt(2 * np.pi**3)


def normal_gamma(x, a=0.7):
    return (
        abs(x) ** (a - 0.5)
        * special.kv(a - 0.5, abs(x))
        / (np.sqrt(np.pi) * 2 ** (a - 0.5) * special.gamma(a))
    )


def normal(x, centre, sd):
    return np.exp(-0.5 * ((x - centre) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))


# A prior, its continuous density, its point masses, and where the density is not smooth.
CASES = [
    (
        {"family": "point_laplace", "pi": 0.7, "lambda": 0.6},
        lambda x: 0.09 * np.exp(-0.6 * abs(x)),
        [(0, 0.7)],
        [0],
    ),
    ({"family": "laplace", "lambda": 40}, lambda x: 20 * np.exp(-40 * abs(x)), [], [-0.5, 0, 0.5]),
    ({"family": "point_normal", "pi": 0.4, "sigma": 2}, lambda x: 0.6 * normal(x, 0, 2), [(0, 0.4)], [0]),
    ({"family": "student_t", "scale": 1, "nu": 1}, lambda x: 1 / (np.pi * (1 + x * x)), [], [0]),
    ({"family": "horseshoe", "scale": 1}, horseshoe, [], [0]),
    ({"family": "normal_gamma", "scale": 1, "shape": 0.7}, normal_gamma, [], [0]),
    (
        {"family": "point_exponential", "pi": 0.5, "lambda": 2},
        lambda x: np.exp(-2 * abs(x)) * (x > 0),
        [(0, 0.5)],
        [0],
    ),
    (
        {"family": "generalized_binary", "pi": 0.5, "centre": 2, "ratio": 0.8},
        lambda x: 0.5 * normal(x, 2, 1.6) * (x > 0) / special.ndtr(1.25),
        [(0, 0.5)],
        [0],
    ),
    (
        {
            "family": "mixture",
            "components": [
                {"family": "point_mass", "weight": 0.3},
                {"family": "point_mass", "mode": 2, "weight": 0.2},
                {"family": "uniform", "lower": -4, "upper": 0, "weight": 0.2},
                {"family": "uniform", "lower": -0.01, "upper": 0.01, "weight": 0.1},
                {"family": "normal", "sigma": 1, "mode": 3, "weight": 0.2},
            ],
        },
        lambda x: 0.05 * (-4 < x < 0) + 5 * (abs(x) < 0.01) + 0.2 * normal(x, 3, 1),
        [(0, 0.3), (2, 0.2)],
        [-4, -0.01, 0, 0.01, 2],
    ),
]


@pytest.mark.parametrize(("z", "s"), [(0.3, 1), (-2.2, 0.8), (4.5, 1.5)])
@pytest.mark.parametrize(
    ("prior", "density", "atoms", "kinks"), CASES, ids=[case[0]["family"] for case in CASES]
)
def test_columns_agree_with_direct_integration(prior, density, atoms, kinks, z, s):
    direct = DirectPosterior(z, s, density, atoms, kinks)
    mean, null = direct.expect(lambda x: x), dict(direct.atoms).get(0, 0) / direct.total
    wanted = {
        "mean": mean,
        "sd": np.sqrt(direct.expect(lambda x: (x - mean) ** 2)),
        "slab_mean": mean / (1 - null),
        "null_probability": null,
        "probability_positive": 1 - direct.cdf(0),
        "probability_negative": direct.cdf(0) - null,
        "exceedance": 1 - direct.cdf(0.75) + direct.cdf(-0.75),
        "log_marginal": np.log(direct.total / (s * np.sqrt(2 * np.pi))),
        "median": direct.quantile(0.5),
        "lower": direct.quantile(0.05),
        "upper": direct.quantile(0.95),
    }
    options = {"outputs": list(wanted), "level": 0.9, "threshold": 0.75, "quantiles": [0.001, 0.7]}
    wanted |= {"quantile_0.001": direct.quantile(0.001), "quantile_0.7": direct.quantile(0.7)}
    found = ebshrink.estimate([z], s, prior=prior, **options).posterior
    assert {name: column[0] for name, column in found.items()} == pytest.approx(wanted, abs=1e-6)


def test_a_quantile_just_past_the_null_stays_inside_the_prior():
    slabs = [
        {"family": "uniform", "lower": -a, "upper": 0, "weight": w}
        for a, w in ((1e-8, 0.33), (0.24, 0.11), (4, 0.06))
    ]
    prior = {"family": "mixture", "components": [{"family": "point_mass", "weight": 0.5}, *slabs]}
    assert (
        -1e-8 <= ebshrink.estimate([-2e5], 3e5, prior=prior, outputs=["median"]).posterior["median"][0] <= 0
    )


def test_the_half_line_keeps_its_digits_everywhere():
    starts = np.concatenate([np.linspace(-30, 30, 241) + 0.013, np.geomspace(30, 1e12, 30)])
    line = half_line.half_line(starts)
    excess, variances = half_line.moments(line)
    with mpmath.workdps(120):
        for start, mean, variance in zip(
            map(mpmath.mpf, starts), line.depth + excess, variances, strict=True
        ):
            hazard = mpmath.npdf(start) / mpmath.ncdf(-start)
            assert mean == pytest.approx(float(hazard - start), rel=1e-11, abs=0)
            assert variance == pytest.approx(float(1 - hazard * (hazard - start)), rel=1e-11, abs=0)


def test_normal_gamma_of_shape_one_is_the_laplace():
    z, s = simulate(300, 0, spread=2)
    z[:3] = [300, -1e5, 1e9]
    gamma, laplace = (
        ebshrink.estimate(z, s, prior={"pi": 0.6, **prior}).posterior
        for prior in (
            {"family": "point_normal_gamma", "shape": 1, "scale": 2},
            {"family": "point_laplace", "lambda": 0.5},
        )
    )
    for name in laplace:
        assert_allclose(gamma[name], laplace[name], rtol=1e-6, atol=1e-12, err_msg=name)


def test_the_cutoff_is_exact_where_it_falls_to_zero_and_for_huge_errors():
    s = np.append(np.geomspace(0.05, 20, 5000), 1e12)
    for pi in (0.3, 0.8):
        found = ebshrink.estimate(0 * s, s, prior={"family": "point_normal", "pi": pi, "sigma": 2}).posterior
        square = (2 * special.logit(pi) + np.log1p(4 / s**2)) * (1 + s**2 / 4)
        assert_allclose(found["z_star"], s * np.sqrt(np.maximum(square, 0)), rtol=1e-6)


def test_a_mode_moves_the_estimates_and_nothing_else():
    z, s = simulate(50, 1)
    options = {
        "outputs": ["mean", "sparse_estimate", "lower", "lfsr", "z_star", "exceedance"],
        "threshold": 1,
    }
    plain, moved = (
        ebshrink.estimate(z + mode, s, prior={"pi": 0.8, "lambda": 0.5, "mode": mode}, **options).posterior
        for mode in (0, 10)
    )
    for name in plain:
        assert_allclose(moved[name] - 10 * (name in options["outputs"][:3]), plain[name], atol=1e-12)


def test_s_and_q_values_are_running_means_with_shared_ties():
    z = np.array([3, 0.5, -3, np.nan, 5, 1, 0.5])
    outputs = ["lfsr", "null_probability", "s_value", "q_value"]
    found = ebshrink.estimate(z, 1, prior={"pi": 0.8, "lambda": 0.5}, outputs=outputs).posterior
    for local, ranked in (("lfsr", "s_value"), ("null_probability", "q_value")):
        wanted = [
            np.mean(found[local][found[local] <= rate]) if rate == rate else np.nan for rate in found[local]
        ]
        assert_allclose(found[ranked], wanted)


def test_parameter_intervals_end_where_the_profile_likelihood_has_fallen_enough():
    z, s = simulate(600, 4)
    result = ebshrink.estimate(z, s, level=0.9, parameter_intervals=True)
    _, rate = result.fit.parameter_intervals
    for end in (rate.lower, rate.upper):
        drop = best_spike_and_slab("laplace", z, s) - best_over_pi(z, s, log_slab("laplace", z, s, 1 / end))
        assert 2 * drop == pytest.approx(stats.chi2.ppf(0.9, 1), abs=2e-3)
    assert rate.lower < result.prior.lambda_ < rate.upper


def test_component_probabilities():
    z, s = simulate(40, 5)
    components = [
        {"family": "point_mass", "weight": 0.5},
        {"family": "normal", "sigma": 2, "mode": 1, "weight": 0.5},
    ]
    result = ebshrink.estimate(
        z, s, prior={"family": "mixture", "components": components}, outputs=["component_probabilities"]
    )
    slab = special.expit(log_slab("normal", z - 1, s, 2) - log_slab("normal", z, s, 0))
    assert_allclose(result.posterior["component_probability_1"], slab)
    assert_allclose(result.posterior["component_probability_0"], 1 - slab, atol=1e-15)


def test_densities_match_their_closed_forms():
    x = np.array([1e-9, -0.01, 0.7, -3, 40])
    for prior, wanted in [
        ({"family": "horseshoe", "scale": 1}, horseshoe(x)),
        ({"family": "normal_gamma", "scale": 1, "shape": 0.7}, normal_gamma(x)),
        ({"family": "student_t", "scale": 2, "nu": 5}, stats.t.pdf(x, 5, scale=2)),
    ]:
        assert_allclose(ebshrink.density(prior, x).density, wanted, rtol=1e-6)
    approximate = ebshrink.density({"family": "horseshoe", "scale": 1}, x, approximate=True)
    assert_allclose(approximate.density, np.log1p(2 / x**2) / (2 * np.pi * np.sqrt(2)))
    assert ebshrink.density({"family": "horseshoe", "scale": 1}, [0]).density[0] == np.inf
    assert ebshrink.density({"family": "student_t", "scale": 1, "nu": 5}, [0]).density[0] == pytest.approx(
        stats.t.pdf(0, 5)
    )

"""What every registered family must satisfy. A new family is tested here without any edit."""

import json
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ebshrink
from ebshrink.core.bayes.mixture import Mixture
from ebshrink.core.data.table import Table
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.outputs.block import Scorer
from ebshrink.core.outputs.registry import OUTPUTS
from ebshrink.core.outputs.scoring import Scoring
from ebshrink.core.parallel import computation
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.gaussian import Normal, PointMass
from ebshrink.core.priors.components.uniform import Uniform
from ebshrink.core.priors.families.exponential import Exponential
from ebshrink.core.priors.families.laplace import Laplace
from ebshrink.core.priors.families.parsing import parse_prior
from ebshrink.core.priors.families.registry import EFFECT_FAMILIES, model_of
from ebshrink.core.priors.families.student_t import StudentT
from ebshrink.core.priors.model import Model
from ebshrink.core.request.options import Options
from tests.oracle import simulate

VALUES = {"probability": 0.6, "scale": 2.5, "rate": 0.4, "shape": 3.0}
MIXTURE = [
    {"family": "point_mass", "weight": 0.4},
    {"family": "point_laplace", "pi": 0.3, "lambda": 0.7, "weight": 0.2},
    {"family": "normal", "sigma": 0.5, "mode": 4, "weight": 0.15},
    {"family": "student_t", "scale": 0.5, "nu": 7, "mode": -5, "weight": 0.15},
    {"family": "point_mass", "mode": 9, "weight": 0.1},
]
PROPER = [name for name in EFFECT_FAMILIES if name != "flat"]
Z = np.array([0, 1e-3, 0.4, -1, 2.2, -3, 5, -8, 14])
S = np.array([1, 0.3, 2, 1, 0.7, 1.5, 1, 3, 0.5])
EVERY_COLUMN = {
    "outputs": [
        *("mean", "sd", "sparse_estimate", "slab_mean", "median", "lower", "upper", "null_probability"),
        *("lfsr", "probability_positive", "probability_negative", "exceedance", "s_value", "log_marginal"),
    ],
    "quantiles": [0.2],
}
PER_ROW_OUTPUTS = ("mean", "sd", "null_probability", "lfsr", "median", "upper", "log_marginal")
LENGTHS = {"mean", "sd", "sparse_estimate", "slab_mean", "median", "lower", "upper", "quantile_0.2", "z_star"}


def known(prior):
    return {name: value for name, value in prior.to_dict().items() if name != "uncertainty"}


@cache
def member(name):
    """A fully given prior of this family."""
    family = EFFECT_FAMILIES[name]
    if name == "mixture":
        return {"family": name, "components": MIXTURE}
    if family.takes_components:
        # A spline's knots move with the data's range, so only a gentle shape is a member on every grid.
        rows = (
            simulate(300, 1, 0, lambda rng, n: rng.normal(0, 2, n))
            if name == "deconvolver"
            else simulate(300, 1, 0.5)
        )
        return known(ebshrink.estimate(*rows, prior=name, outputs=[]).prior)
    return {"family": name} | {
        each.name: VALUES[each.kind] for each in family.parameters if each.default is None
    }


def request(name):
    """A prior of this family that leaves something to fit."""
    if name == "mixture":
        return {"family": name, "components": [each | {"weight": None} for each in MIXTURE]}
    return {"family": name}


def rescaled(prior, unit):
    kinds = {"sigma": 1, "scale": 1, "centre": 1, "mode": 1, "lower": 1, "upper": 1, "lambda": -1}
    scaled = {name: value * unit ** kinds[name] if name in kinds else value for name, value in prior.items()}
    if prior.get("components"):
        scaled["components"] = [rescaled(each, unit) for each in prior["components"]]
    return scaled


def point_masses(prior):
    if "components" in prior:
        listed = prior["components"]
        return sum(each["weight"] * point_masses(each) for each in listed)
    return prior.get("pi", prior["family"] == "point_mass")


@pytest.mark.parametrize("name", PROPER)
def test_density_integrates_to_one_and_gives_the_cdf_and_moments(name):
    prior = member(name)
    edges = [each.get(end, 0) for each in prior.get("components", []) for end in ("lower", "upper")]
    sizes = np.geomspace(1e-12, 1e12, 300)
    cuts = np.unique([*-sizes, *sizes, *edges, *np.arange(-30, 30, 0.125)])
    nodes, weights = np.polynomial.legendre.leggauss(8)
    x = cuts[:-1, None] + np.diff(cuts)[:, None] * (nodes + 1) / 2
    found = ebshrink.density(prior, x.ravel())
    masses = found.density.reshape(x.shape) * weights * np.diff(cuts)[:, None] / 2
    assert masses.sum() + point_masses(prior) == pytest.approx(1, abs=1e-6)
    if name not in ("mixture", "npmle", "deconvolver"):
        with_null = masses.sum(axis=1).cumsum() + point_masses(prior) * (cuts[1:] >= 0)
        assert_allclose(ebshrink.density(prior, cuts[1:]).cdf, with_null, atol=1e-6)
        mean = (masses * x).sum()
        second, fourth = ((masses * (x - mean) ** k).sum() + point_masses(prior) * mean**k for k in (2, 4))
        assert found.variance == (pytest.approx(second, rel=1e-6) if second < 1e6 else np.inf)
        if 0 < fourth < 1e6:
            assert found.excess_kurtosis == pytest.approx(fourth / second**2 - 3, abs=1e-5)


@pytest.mark.parametrize("name", PROPER)
def test_a_posterior_has_no_mass_beyond_infinity(name):
    """A quantile past a mixture's last atom is bracketed there."""

    @computation
    def tails():
        rows = NormalRows(np.array([-2.0, 0.0, 3.0]), np.ones(3))
        posterior = rows.posterior(model_of(parse_prior(member(name))).slab)
        return [posterior.tail(np.full(3, x), 1) + np.zeros(3) for x in (np.inf, -np.inf)]

    assert_allclose(tails(), [[0] * 3, [1] * 3], atol=1e-12)


@pytest.mark.parametrize("name", PROPER)
def test_samples_follow_the_cdf(name):
    samples = ebshrink.sample(member(name), 20_000, seed=3).samples
    places = np.quantile(samples, np.linspace(0.01, 0.99, 50), method="inverted_cdf")
    observed = (samples[:, None] <= places).mean(axis=0)
    assert_allclose(observed, ebshrink.density(member(name), places).cdf, atol=stats.kstwo.isf(1e-4, 20_000))
    assert np.array_equal(samples, ebshrink.sample(member(name), 20_000, seed=3).samples)


@pytest.mark.parametrize("name", PROPER)
def test_tweedies_formula(name):
    step = 1e-3 * S
    below, here, above = (
        ebshrink.estimate(
            Z + k * step, S, prior=member(name), outputs=["mean", "sd", "log_marginal"]
        ).posterior
        for k in (-1, 0, 1)
    )
    slope = {key: (above[key] - below[key]) / (2 * step) for key in here}
    assert_allclose(here["mean"], Z + S**2 * slope["log_marginal"], atol=1e-4)
    assert_allclose(here["sd"] ** 2, S**2 * slope["mean"], atol=1e-4)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("name", EFFECT_FAMILIES)
def test_units_and_row_order_do_not_matter_under_a_fixed_prior(name, unit):
    plain = ebshrink.estimate(Z, S, prior=member(name), threshold=0.7, **EVERY_COLUMN).posterior
    prior = rescaled(member(name), unit)
    other = ebshrink.estimate(
        Z[::-1] * unit, S[::-1] * unit, prior=prior, threshold=0.7 * unit, **EVERY_COLUMN
    )
    for key, column in other.posterior.items():
        undone = column / unit if key in LENGTHS else column + np.log(unit) * (key == "log_marginal")
        assert_allclose(undone[::-1], plain[key], rtol=1e-9, atol=1e-9, err_msg=key)


@pytest.mark.parametrize("name", PROPER)
def test_units_and_row_order_do_not_matter_in_a_fit(name):
    z, s = simulate(250, 2)
    plain = ebshrink.estimate(z, s, prior=request(name), outputs=[]).fit
    for unit in (1e-12, 1e12):
        fit = ebshrink.estimate(
            z[::-1] * unit, s[::-1] * unit, prior=rescaled(request(name), unit), outputs=[]
        ).fit
        assert fit.log_likelihood + len(z) * np.log(unit) == pytest.approx(plain.log_likelihood, abs=1e-3)


@pytest.mark.parametrize("name", PROPER)
def test_row_order_does_not_matter_in_a_summarised_fit(name):
    z, s = simulate(2500, 9)
    plain, ordered = (
        ebshrink.estimate(z[rows] + 6, s[rows], prior=request(name), mode=0, outputs=[]).fit
        for rows in (slice(None), z.argsort())
    )
    assert ordered.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)


@pytest.mark.parametrize("name", PROPER)
def test_the_prior_is_recovered_from_its_own_data(name):
    truth, rng = member(name), np.random.default_rng(4)
    s = np.exp(rng.normal(-1, 0.3, 30_000))
    z = ebshrink.sample(truth, len(s), seed=5).samples + rng.normal(0, s)
    result, under_truth = (
        ebshrink.estimate(z, s, prior=prior, outputs=["mean"]) for prior in (request(name), truth)
    )
    assert result.fit.converged
    if EFFECT_FAMILIES[name].takes_components:
        assert np.sqrt(np.mean((result.posterior["mean"] - under_truth.posterior["mean"]) ** 2)) < 0.03
    else:
        assert result.fit.log_likelihood >= under_truth.fit.log_likelihood - 1e-3
        assert result.prior.family == name
        assert all(
            result.prior[key] == pytest.approx(truth[key], rel=0.2) for key in truth.keys() - {"family"}
        )


@pytest.mark.parametrize("mode", [0.5, "estimate"])
@pytest.mark.parametrize("name", EFFECT_FAMILIES)
def test_a_returned_prior_sent_back_fits_nothing_and_gives_the_same_columns(name, mode):
    if mode == "estimate" and not EFFECT_FAMILIES[name].can_estimate_mode:
        mode = 0
    z, s = simulate(120, 6, pi=0.5)
    first = ebshrink.estimate(z + 1, s, prior=request(name) | {"mode": mode}, **EVERY_COLUMN, threshold=1)
    again = ebshrink.estimate(
        z + 1, s, prior=json.loads(json.dumps(first.prior.to_dict())), **EVERY_COLUMN, threshold=1
    )
    assert (again.prior, again.fit.fitted) == (first.prior, [])
    assert again.fit.log_likelihood == pytest.approx(first.fit.log_likelihood, abs=1e-9)
    for key in first.posterior:
        assert_allclose(again.posterior[key], first.posterior[key], rtol=1e-9, err_msg=key)
    assert np.all(first.posterior["lower"] <= first.posterior["upper"])


@pytest.mark.parametrize("name", EFFECT_FAMILIES)
def test_probabilities_add_up_even_for_extreme_rows(name):
    z = np.array([*Z, 1e9, -1e9, 3, 1e12, 1e-9])
    s = np.array([*S, 1, 1, 1e-9, 1e12, 1e-9])
    found = ebshrink.estimate(z, s, prior=member(name), threshold=0, **EVERY_COLUMN).posterior
    null, positive, negative = (
        found[key] for key in ("null_probability", "probability_positive", "probability_negative")
    )
    for key in ("null_probability", "probability_positive", "probability_negative", "lfsr", "s_value"):
        assert np.all((found[key] >= 0) & (found[key] <= 1)), key
    assert_allclose(null + positive + negative, 1, atol=1e-9)
    assert_allclose(found["lfsr"], null + np.minimum(positive, negative), atol=1e-9)
    assert_allclose(found["exceedance"], 1 - null, atol=1e-6)
    assert np.isfinite([found[key] for key in ("mean", "sd", "lower", "upper")]).all()
    assert np.all((found["lower"] <= found["median"]) & (found["median"] <= found["upper"]))


@pytest.mark.parametrize("spread", [0, 0.2])
@pytest.mark.parametrize("name", PROPER)
def test_a_row_gets_the_same_answer_among_many_as_among_few(name, spread):
    z, s = simulate(30_000, 8, spread=spread)
    outputs = ["mean", "sd", "null_probability", "lfsr", "probability_positive", "log_marginal"]
    many, few = (
        ebshrink.estimate(z[:n], s[:n], prior=member(name), outputs=outputs).posterior for n in (None, 1000)
    )
    for key, column in few.items():
        floor = {"mean": 1e-7 * few["sd"], "log_marginal": 1e-7}.get(key, 1e-300)
        assert np.all(np.abs(many[key][:1000] - column) <= 1e-7 * np.abs(column) + floor), key


@pytest.mark.parametrize("name", EFFECT_FAMILIES)
def test_draws_follow_the_posterior(name):
    levels = [0.1, 0.5, 0.9]
    drawn = ebshrink.draws(Z, S, prior=member(name), count=2000, seed=7).draws
    found = ebshrink.estimate(Z, S, prior=member(name), outputs=[], quantiles=levels).posterior
    for level, quantile in zip(levels, found.values(), strict=True):
        assert np.all((drawn < quantile[:, None] - 1e-12).mean(axis=1) < level + 0.045)
        assert np.all((drawn <= quantile[:, None] + 1e-12).mean(axis=1) > level - 0.045)


@pytest.mark.parametrize(
    "name", [name for name in PROPER if EFFECT_FAMILIES[name].symmetric and name != "point_mass"]
)
class TestSymmetricFamilies:
    def test_flipping_signs_flips_the_estimates_and_nothing_else(self, name):
        plain, flipped = (ebshrink.estimate(z, S, prior=member(name)).posterior for z in (Z, -Z))
        for key, column in flipped.items():
            sign = -1 if key in ("mean", "sparse_estimate") else 1
            assert_allclose(sign * column, plain[key], rtol=1e-9, atol=1e-12, err_msg=key)

    def test_the_null_probability_crosses_one_half_at_the_cutoff(self, name):
        s = np.geomspace(0.01, 10, 3000)
        cutoff = ebshrink.estimate(np.zeros(len(s)), s, prior=member(name)).posterior["z_star"]
        inside, outside = (
            ebshrink.estimate(cutoff * factor, s, prior=member(name)).posterior["null_probability"]
            for factor in (1 - 1e-6, 1 + 1e-6)
        )
        assert np.all(inside[cutoff > 0] >= 0.5) and np.all(outside < 0.5)

    def test_minimising_the_penalised_objective_gives_back_each_estimator(self, name):
        prior, z = member(name), np.array([0.7, 2.0, -3.5, 6.0])
        found = ebshrink.estimate(z, 1, prior=prior).posterior
        u = np.linspace(-7, 7, 2801).round(9)
        penalties = ebshrink.penalty(prior, 1, u)
        for penalty, column in ((penalties.posterior_mean, "mean"), (penalties.sparse, "sparse_estimate")):
            assert_allclose(
                u[np.argmin((z[:, None] - u) ** 2 / 2 + penalty, axis=1)], found[column], atol=0.005
            )


def scored(model, z, s, names):
    """The columns under a model that no request could state."""
    scoring = Scoring([OUTPUTS[name] for name in names], Options())
    return computation(scoring.score)([Scorer(model, model.mode)], Table(z, s))[0]


@pytest.mark.parametrize("name", PROPER)
def test_a_prior_moved_and_stretched_for_each_row_is_scored_over_many_blocks(name):
    base, (z, s) = model_of(parse_prior(member(name))), simulate(4200, 3, spread=0.1)
    names = [*PER_ROW_OUTPUTS, *["z_star"] * base.slab.symmetric]
    kinds = [(0.3, 0.5, -2.0), (0.6, 1.0, 0.0), (0.9, 3.0, 0.4)]
    kind = np.random.default_rng(0).integers(len(kinds), size=len(z))
    pi, stretch, mode = np.array(kinds)[kind].T
    found = scored(
        Model(pi, Affine(base.slab, stretch=stretch), mode), mode + stretch * z, stretch * s, names
    )
    for index, (pi, stretch, mode) in enumerate(kinds):
        rows = np.flatnonzero(kind == index)[::10]
        for key, column in scored(Model(pi, base.slab), z[rows], s[rows], names).items():
            wanted = column - np.log(stretch) * (key == "log_marginal")
            wanted = stretch * wanted + mode * (key not in ("sd", "z_star")) if key in LENGTHS else wanted
            assert_allclose(found[key][rows], wanted, rtol=1e-6, atol=1e-6, err_msg=key)


@pytest.mark.parametrize(
    "build",
    [
        lambda a: Laplace(a),
        lambda a: StudentT(a, 2 + a),
        lambda a: Uniform(-a, a),
        lambda a: Affine(Exponential(a), shift=a - 1),
        lambda a: Mixture([Normal(a * [[1], [3]]), PointMass(a)], [a * [[0.1], [0.2]], 1 - a * [[0.3]]]),
    ],
)
def test_parameters_of_a_slab_may_differ_by_row(build, monkeypatch):
    monkeypatch.setattr("ebshrink.core.parallel.BLOCK_VALUES", 200)
    z, s = simulate(600, 4)
    names = [*PER_ROW_OUTPUTS, *["z_star"] * build(np.ones(1)).symmetric]
    numbers = np.random.default_rng(0).choice([0.4, 2.5], len(z))
    found = scored(Model(0.7, build(numbers)), z, s, names)
    for number in (0.4, 2.5):
        rows = numbers == number
        for key, column in scored(Model(0.7, build(np.array([number]))), z[rows], s[rows], names).items():
            assert_allclose(found[key][rows], column, rtol=1e-6, atol=1e-7, err_msg=key)


@pytest.mark.parametrize("name", ["point_horseshoe", "student_t", "unimodal"])
def test_quantiles_and_tails_are_the_same_among_many_rows_as_among_few(name):
    z, s = simulate(20_000, 8, spread=0.1)
    prior = member(name) | {"mode": 0.3, "reference": 0}
    options = {"outputs": ["sd", "lower", "median", "lfsr", "exceedance"], "threshold": 1, "prior": prior}
    many, few = (ebshrink.estimate(z[:n], s[:n], **options).posterior for n in (None, 3000))
    for key, column in few.items():
        assert_allclose(many[key][:3000], column, rtol=1e-6, atol=1e-6 * (key in LENGTHS), err_msg=key)


@pytest.mark.parametrize("name", EFFECT_FAMILIES)
def test_expected_loss_is_the_integral_of_the_cdf(name):
    def at(threshold):
        outputs = ["mean", "expected_loss", "probability_below"]
        prior = member(name) | {"mode": 0.25}
        return ebshrink.estimate(Z, S, prior=prior, outputs=outputs, threshold=threshold).posterior

    for x in (-0.8137, 1.3571):
        slope = (at(x + 1e-4)["expected_loss"] - at(x - 1e-4)["expected_loss"]) / 2e-4
        assert_allclose(slope, at(x)["probability_below"], atol=1e-5)
    assert_allclose(at(-100)["expected_loss"], 0, atol=1e-12)
    assert_allclose(at(100)["expected_loss"], 100 - at(100)["mean"], rtol=1e-8)

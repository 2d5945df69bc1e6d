"""The quicker ways through costly priors give the answers of plain integration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import ebshrink
from ebshrink.core.fit.banded import Banded
from ebshrink.core.fit.grid_weights import Incumbent
from ebshrink.core.fit.weights import best_weights
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.numerics.arrays import quietly
from ebshrink.core.priors.components.uniform import Uniform
from ebshrink.core.priors.families.horseshoe import Horseshoe
from ebshrink.core.priors.families.normal_gamma import NormalGamma
from ebshrink.core.priors.families.student_t import StudentT

# Each slab, some shapes, and the log density of its variance at scale 1.
SLABS = {
    "t": (StudentT, [0.5, 4, 200], lambda v, nu: stats.invgamma.logpdf(v, nu / 2, scale=nu / 2)),
    "gamma": (NormalGamma, [0.2, 1, 100], lambda v, shape: stats.gamma.logpdf(v, shape, scale=2)),
    "horseshoe": (lambda scale, _: Horseshoe(scale), [1, 1, 1], lambda v, _: stats.f.logpdf(v, 1, 1)),
}


@pytest.mark.parametrize("shifts", [[0], [0, 0, 1, 1, 1, -2]])
@pytest.mark.parametrize("name", SLABS)
@quietly
def test_scale_mixtures_that_share_nodes_keep_their_evidences(name, shifts):
    build, shapes, log_mixing = SLABS[name]
    scale, shape = np.array([[1e-3, 0.02, 1, 1, 300, 0.05], [*shapes, *shapes]])[..., None]
    # The last rows are so far out that their evidence underflows under the light tails.
    z, s = np.array([0, 0.3, -4, 20, 0.01, 45, -60]), np.array([1, 0.5, 1, 30, 1e-3, 1, 0.7])
    z = z - np.array(shifts)[:, None]
    found = build(scale, shape).log_evidences(len(scale), NormalRows(z, s[None]))
    y, step = np.linspace(-130, 70, 40_000, retstep=True)
    variance = np.exp(y)[:, None, None]
    terms = stats.norm.logpdf(z, scale=np.sqrt(s**2 + scale**2 * variance)) + log_mixing(variance, shape)
    wanted = logsumexp(terms + np.log(variance * step), axis=0) + np.log(s * np.sqrt(2 * np.pi))
    assert_allclose(found, wanted, rtol=0, atol=1e-7)


@pytest.mark.parametrize("z", [0, 0.4, -3, 30])
@quietly
def test_a_uniform_is_exact_on_both_sides_of_being_narrow(z):
    width = np.geomspace(1e-4, 0.3, 200)[:, None]
    posterior = NormalRows(np.array([z], float), np.ones(1)).posterior(Uniform(-0.3 * width, 0.7 * width))
    nodes, weights = np.polynomial.legendre.leggauss(20)

    def integrand(lower, upper):
        effect = lower + (upper - lower) * (nodes + 1) / 2
        return effect, np.exp(-0.5 * (z - effect) ** 2) * weights * (upper - lower) / (2 * width)

    effect, terms = integrand(-0.3 * width, 0.7 * width)
    mean = np.average(effect, axis=1, weights=terms, keepdims=True)
    variance = np.average((effect - mean) ** 2, axis=1, weights=terms, keepdims=True)
    above = integrand(0.6 * width, 0.7 * width)[1].sum(axis=1) / terms.sum(axis=1)
    assert_allclose(posterior.log_evidence[:, 0], np.log(terms.sum(axis=1)), rtol=0, atol=1e-10)
    assert_allclose(posterior.mean / width, mean / width, rtol=0, atol=1e-8)
    assert_allclose(posterior.variance, variance, rtol=1e-6)
    assert_allclose(posterior.tail(0.6 * width, 1)[:, 0], above, rtol=1e-9)


def test_precise_rows_under_many_uniforms_get_their_exact_columns():
    rng = np.random.default_rng(0)
    s = 10 ** rng.uniform(-4, 0, 6000)
    z = np.append(rng.laplace(0, 2, len(s) - 1), 300.0)
    reach = np.geomspace(0.01, 40, 40)
    lower, upper = np.append(-reach, 0 * reach), np.append(0 * reach, reach)
    listed = [
        {"family": "uniform", "lower": low, "upper": high, "weight": 1 / 80}
        for low, high in zip(lower.tolist(), upper.tolist(), strict=True)
    ]
    prior = {"family": "mixture", "components": listed}
    found = ebshrink.estimate(z, s, prior=prior, outputs=["mean", "log_marginal", "lfsr"]).posterior
    # The last row lies beyond every uniform, so the widest must not be left out.
    assert_allclose(found["mean"][-1], 40 - s[-1] ** 2 / 260, rtol=1e-9)
    z, s, heights = z[:-1, None], s[:-1, None], 1 / 80 / (upper - lower)
    low, high = (lower - z) / s, (upper - z) / s
    mass = np.where(
        low > 0, stats.norm.sf(low) - stats.norm.sf(high), stats.norm.cdf(high) - stats.norm.cdf(low)
    )
    marginal, moved = mass @ heights, s * (stats.norm.pdf(low) - stats.norm.pdf(high))
    wrong = np.minimum(mass @ (heights * (lower < 0)), mass @ (heights * (upper > 0))) / marginal
    assert_allclose(found["log_marginal"][:-1], np.log(marginal), rtol=0, atol=1e-7)
    assert_allclose(
        found["mean"][:-1] / s[:, 0], (z[:, 0] + moved @ heights / marginal) / s[:, 0], rtol=0, atol=1e-7
    )
    assert_allclose(found["lfsr"][:-1], wrong, rtol=1e-6, atol=1e-290)


@quietly
def test_weights_on_a_banded_table_are_optimal_on_the_whole_one():
    rng = np.random.default_rng(1)
    z = np.sort(rng.laplace(0, 8, 5000))
    likelihood = np.exp(-0.5 * (z - np.arange(np.floor(z[0]), z[-1] + 1)[:, None]) ** 2)
    table = Banded.empty(len(z), is_cut=True)
    table.extend(len(likelihood[::2]), lambda block: likelihood[::2, block])
    table.extend(len(likelihood[1::2]), lambda block: likelihood[1::2, block])
    assert sum(block.values.size for block in table.blocks) < likelihood.size / 2
    weights = best_weights(table, np.ones(len(z)), np.zeros(table.size)).weights
    whole = np.vstack([likelihood[::2], likelihood[1::2]])
    assert weights.sum() == pytest.approx(1)
    assert np.max(whole @ (1 / (weights @ whole))) - len(z) < 1e-4


@pytest.mark.parametrize(
    ("atoms", "n"), [([-0.5, 0.5], 300_000), ([-2.5, 0, 0, 2.5], 5000), ([0, 0, 0, 2.5], 400)]
)
def test_auto_gives_up_on_no_grid_that_would_have_won(atoms, n, monkeypatch):
    rng = np.random.default_rng(2)
    z = rng.choice(atoms, n) + rng.standard_normal(n)
    quick = ebshrink.estimate(z, 1, prior="auto", outputs=["mean"])
    monkeypatch.setattr(Incumbent, "beats", lambda *_: False)
    full = ebshrink.estimate(z, 1, prior="auto", outputs=["mean"])
    assert full.prior.get("components")
    assert (quick.prior.family, quick.fit) == (full.prior.family, full.fit)

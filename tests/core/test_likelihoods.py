"""The quadrature that serves any likelihood and component, against closed forms and direct integration."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import ebshrink
from ebshrink.core.bayes.mixture import Mixture
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.likelihoods.quadrature import ContinuousRows
from ebshrink.core.parallel import computation
from ebshrink.core.priors.components.gaussian import Normal
from ebshrink.core.priors.components.uniform import Uniform
from ebshrink.core.priors.families.exponential import Exponential
from ebshrink.core.priors.families.generalized_binary import TruncatedNormal
from ebshrink.core.priors.families.horseshoe import Horseshoe
from ebshrink.core.priors.families.laplace import Laplace
from ebshrink.core.priors.families.student_t import StudentT
from ebshrink.core.priors.model import Model

Z = np.array([0, 0.4, -1, 2.2, -8, 40, 3e-4, 500])
S = np.array([1, 2, 1, 0.7, 3, 1, 1e-4, 1e3])
COMPONENTS = [
    Normal(1.0),
    Normal(1e-4),
    Laplace(0.4),
    Exponential(3.0),
    Uniform(-1.0, 2.5),
    TruncatedNormal(2.0, 0.05),
    StudentT(0.5, 3.0),
    Horseshoe(0.2),
]


@pytest.mark.parametrize("component", COMPONENTS, ids=repr)
@computation
def test_quadrature_agrees_with_the_closed_forms(component):
    chosen = slice(2, 6) if component.cost > 2 else slice(None)
    rows = NormalRows(Z, S)[chosen]
    found, wanted = rows.integrated(component), rows.posterior(component)
    assert type(found) is not type(wanted)
    sd, level = np.sqrt(wanted.variance), np.full(len(rows), 0.1)
    assert_allclose(found.log_evidence, wanted.log_evidence, rtol=0, atol=1e-6)
    assert_allclose((found.mean - wanted.mean) / sd, 0, atol=1e-6)
    assert_allclose(found.variance, wanted.variance, rtol=1e-6)
    for x in (wanted.mean - sd, wanted.mean + 0.5 * sd):
        assert_allclose((found.expected_loss(x) - wanted.expected_loss(x)) / sd, 0, atol=1e-6)
    assert_allclose(found.wrong_sign, wanted.wrong_sign, atol=1e-6)
    assert_allclose((found.quantile(level, 1) - wanted.quantile(level, 1)) / sd, 0, atol=1e-5)


@dataclass(frozen=True, eq=False)
class LogisticRows(ContinuousRows):
    def log_likelihood(self, effect):
        return stats.logistic.logpdf(self.shifted(effect).t)

    def log_density(self, log_evidence):
        return log_evidence - self.log_s

    @property
    def p_value(self):
        return 2 * stats.logistic.sf(self.size)


@computation
def test_a_new_likelihood_needs_only_its_density():
    slab = Mixture([Normal(np.array([[0.5], [3.0]]))], [np.array([[0.75], [0.25]])])
    found = Model(0.6, slab, 1.0).given(LogisticRows(Z[:5], S[:5]))

    def joint(x):
        prior = 0.3 * stats.norm.pdf(x, 0, 0.5) + 0.1 * stats.norm.pdf(x, 0, 3)
        return prior * stats.logistic.pdf(Z[:5], 1 + x, S[:5]) * np.array([[1], [x]])

    mass, first = integrate.quad_vec(joint, -40, 40, points=[0])[0]
    mass += 0.6 * stats.logistic.pdf(Z[:5], 1, S[:5])
    assert_allclose(found.log_marginal, np.log(mass), atol=1e-6)
    assert_allclose(found.mean, first / mass, atol=1e-6)


def test_a_mixtures_spread_survives_the_rounding_of_a_huge_mean():
    slabs = [{"family": "normal", "sigma": k * 1e20, "weight": 1 / 3} for k in (1, 2, 3)]
    prior = {"family": "mixture", "components": slabs}
    found = ebshrink.estimate(np.linspace(1e20, 2e20, 50), 1, prior=prior, outputs=["sd"])
    assert_allclose(found.posterior["sd"], 1, rtol=1e-6)

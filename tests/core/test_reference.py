"""Against independent answers: closed forms in high precision, global optima, ebnm and ashr."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ebshrink
from tests.real_tables import read_columns, reference

COLUMNS = ["mean", "sd", "null_probability", "lfsr", "sparse_estimate", "z_star", "log_marginal"]
POINT_FAMILIES = ["point_laplace", "point_normal"]


@pytest.mark.parametrize("case", reference("posteriors"), ids=lambda case: case["prior"]["family"])
def test_posteriors(case):
    found = ebshrink.estimate(case["z"], case["s"], prior=case["prior"], outputs=COLUMNS).posterior
    is_closed_form = case["prior"]["family"].removeprefix("point_") in ("laplace", "normal")
    for name in COLUMNS:
        wanted = np.array(case[name], float)
        floor = {"mean": case["sd"], "sparse_estimate": case["sd"], "log_marginal": 1}.get(name, 0)
        allowed = (1e-8 if is_closed_form and name != "z_star" else 1e-6) * np.maximum(np.abs(wanted), floor)
        if name in ("null_probability", "lfsr"):
            allowed = np.maximum(allowed, 1e-308 if is_closed_form else 1e-12)
        assert np.all(np.abs(found[name] - wanted) <= allowed), name


@pytest.mark.parametrize("case", reference("penalties"))
def test_penalties(case):
    found = ebshrink.penalty(case["prior"], case["s"], case["u"])
    for name in ("posterior_mean", "sparse"):
        assert np.all(np.abs(getattr(found, name) - case[name]) <= 1e-7 * np.maximum(case[name], 1))


@pytest.mark.parametrize("family", POINT_FAMILIES)
@pytest.mark.parametrize("case", reference("hard_fits"), ids=lambda case: case["case"])
def test_hard_fits(case, family):
    wanted, result = case[family], ebshrink.estimate(case["z"], case["s"], prior=family, plain_maximum=True)
    assert result.fit.converged
    assert result.fit.log_likelihood == pytest.approx(wanted["log_likelihood"], abs=1e-3)
    assert result.prior.pi == (
        wanted["pi"] if wanted["pi"] in (0, 1) else pytest.approx(wanted["pi"], abs=1e-4)
    )
    assert abs(result.posterior["mean"][0] - wanted["first_mean"]) <= 1e-4 * wanted["first_sd"]
    assert result.posterior["sd"][0] == pytest.approx(wanted["first_sd"], rel=1e-4, abs=0)


@pytest.mark.parametrize("case", reference("real_fits"), ids=lambda case: case["file"])
def test_real_tables(case, data_folder):
    z, s = read_columns(data_folder, case)
    for family in POINT_FAMILIES:
        fit = ebshrink.estimate(z, s, prior=family, outputs=[], plain_maximum=True).fit
        assert (fit.n, fit.n_used) == (case["n"], case["n_used"])
        assert fit.log_likelihood == pytest.approx(case[family]["log_likelihood"], abs=1e-3)
    for name, floor in case["ebnm"].items():
        family, _, estimated = name.partition(",")
        prior = {"family": family, "null_weight": 1, "mode": "estimate" if estimated else 0}
        fit = ebshrink.estimate(z, s, prior=prior, outputs=[], plain_maximum=True).fit
        assert fit.converged and fit.log_likelihood >= floor - 0.05, name


@pytest.mark.parametrize("case", reference("ashr")["cases"])
def test_normal_scale_mixture_agrees_with_ashr_on_its_grid(case):
    grid = [{"family": "point_mass"}, *({"family": "normal", "sigma": width} for width in case["widths"])]
    columns = ["mean", "sd", "null_probability", "lfsr", "s_value"]
    prior = {"family": "normal_scale_mixture", "components": grid}
    result = ebshrink.estimate(case["z"], case["s"], prior=prior, outputs=[], plain_maximum=True)
    # ashr takes its fitted prior as known.
    prior["components"] = result.prior.components
    found = ebshrink.estimate(case["z"], case["s"], prior=prior, outputs=columns).posterior
    assert result.fit.log_likelihood == pytest.approx(case["log_likelihood"], abs=5e-3)
    assert_allclose([each.weight for each in result.prior.components], case["weights"], atol=1e-3)
    for name in columns:
        assert_allclose(found[name][:40], case[name], atol=1e-3, err_msg=name)

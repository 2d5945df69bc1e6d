"""The contributor's examples, added to a copy of the source as the page says."""

import json
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import norm

import ebshrink

PAGE = (Path(__file__).parents[1] / "docs" / "contributing.md").read_text()


def example(heading):
    return re.search(rf"## Adding {heading}\n.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]


def insert(path, before, lines):
    text = path.read_text()
    assert text.count(before) == 1
    path.write_text(text.replace(before, textwrap.indent(lines, "    ") + before))


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python in a folder that holds the changed package, for its standard output."""
    folder = tmp_path_factory.mktemp("source")
    core = shutil.copytree(Path(ebshrink.__file__).parent, folder / "ebshrink") / "core"
    (core / "priors/families/quasi_cauchy.py").write_text(example("a family"))
    insert(core / "priors/families/registry.py", '    *_slab("normal"),', '*_slab("quasi_cauchy"),\n')
    (core / "likelihoods/contaminated.py").write_text(example("a likelihood"))
    (core / "likelihoods/reporting.py").write_text(example("a kind of selection"))
    registry = core / "likelihoods/registry.py"
    insert(registry, "]\nSELECTION_RULES", '_kind("contaminated", "Contamination"),\n')
    insert(registry, "]\nNOISE_FIELDS", '_kind("reporting", "Reporting"),\n')
    insert(core / "request/options.py", "    parameter_intervals: bool", example("an option"))
    insert(core / "outputs/registry.py", "]\nOUTPUTS =", example("an output"))
    return lambda *arguments, **more: subprocess.check_output(
        [sys.executable, *arguments], cwd=folder, text=True, **more
    )


def test_the_family_gives_its_closed_form(python):
    z = np.array([0.1, -1, 3, 50])
    call = f"estimate({z.tolist()}, 1, prior=dict(family='quasi_cauchy', scale=1), outputs=['log_marginal'])"
    found = json.loads(
        python("-c", f"import ebshrink; print(ebshrink.{call}.posterior['log_marginal'].tolist())")
    )
    assert np.exp(found) == pytest.approx(-np.expm1(-z * z / 2) / (z * z * np.sqrt(2 * np.pi)), rel=1e-6)


def answer(python, z, s, **options):
    call = "ebshrink.estimate(**json.load(sys.stdin)).to_dict()"
    script = f"import ebshrink, json, sys; print(json.dumps({call}, default=list))"
    return json.loads(python("-c", script, input=json.dumps({"z": list(z), "s": list(s), **options})))


def best_sigma(log_likelihood):
    found = minimize_scalar(lambda sigma: -log_likelihood(sigma), bounds=(0.1, 10), method="bounded")
    return found.x, -found.fun


def test_the_likelihood_gives_its_closed_form(python):
    rng = np.random.default_rng(1)
    s = rng.uniform(0.5, 1.5, 60)
    z = rng.normal(0, 3, 60) + s * rng.normal(0, rng.choice([1, 3], 60, p=[0.9, 0.1]))
    errors, shares = np.outer([1, 3], s), np.array([[0.9], [0.1]])

    def densities(sigma):
        return shares * norm.pdf(z, 0, np.hypot(sigma, errors))

    found = answer(python, z, s, prior={"family": "normal", "noise": {"contamination": 0.1}})
    sigma, most = best_sigma(lambda sigma: np.log(densities(sigma).sum(axis=0)).sum())
    assert found["prior"]["sigma"] == pytest.approx(sigma, rel=0.01)
    assert found["fit"]["log_likelihood"] == pytest.approx(most, abs=1e-3)
    fitted = found["prior"]["sigma"]
    shrinkage = np.average(fitted**2 / (fitted**2 + errors**2), weights=densities(fitted), axis=0)
    assert found["posterior"]["mean"] == pytest.approx(z * shrinkage, abs=1e-5)


def test_the_selection_gives_its_closed_form(python):
    rng = np.random.default_rng(2)
    s = rng.uniform(0.5, 1.5, 2000)
    z = rng.normal(0, np.hypot(1.5, s))
    z, s = np.array([z, s])[:, rng.random(2000) > np.exp(-z * z / 8)]

    def log_likelihood(sigma):
        sd = np.hypot(sigma, s)
        return np.sum(norm.logpdf(z, 0, sd) + np.log(-np.expm1(-z * z / 8) / (1 - 2 / np.hypot(2, sd))))

    found = answer(
        python, z, s, prior={"family": "normal", "noise": {"reported_size": 2}}, plain_maximum=True
    )
    sigma, most = best_sigma(log_likelihood)
    assert found["prior"]["sigma"] == pytest.approx(sigma, rel=0.01)
    assert found["fit"]["log_likelihood"] == pytest.approx(most, abs=1e-3)


EVERY_FAMILY_AND_OUTPUT = """
import json, sys
import ebshrink
from ebshrink.core.outputs.registry import OUTPUTS
from ebshrink.core.priors.families.registry import EFFECT_FAMILIES
z, s, noise = json.load(sys.stdin)
for family in sorted(EFFECT_FAMILIES.keys() - {"flat", "mixture"}):
    prior = {"family": family, "noise": noise}
    names = [each for each in OUTPUTS if each != "component_probabilities"]
    if not EFFECT_FAMILIES[family].symmetric:
        names.remove("z_star")
    result = ebshrink.estimate(z, s, prior=prior, outputs=names, threshold=1)
    print(json.dumps(result.to_dict(), default=lambda column: column.tolist()))
"""


@pytest.mark.parametrize("noise", [{"contamination": 0.1}, {"reported_size": 1.0}])
def test_both_work_with_every_family_and_output(python, noise):
    z = [-1.3, 6.0]
    lines = python("-c", EVERY_FAMILY_AND_OUTPUT, input=json.dumps([z, 1, noise])).splitlines()
    assert len(lines) > 20
    for found in map(json.loads, lines):
        assert found["prior"]["noise"] == noise
        columns = {name: np.array(each, dtype=float) for name, each in found["posterior"].items()}
        assert np.all((columns["lower"] <= columns["mean"]) & (columns["mean"] <= columns["upper"]))
        assert np.all((columns["sd"] >= 0) & (columns["lfsr"] >= columns["null_probability"] - 1e-9))
        assert {name for name, each in columns.items() if np.isnan(each).any()} <= {
            "slab_mean",
            "prior_scale",
        }


def test_the_option_and_the_output_reach_the_command(python):
    options = ["--prior", '{"family": "normal", "sigma": 1}', "--outputs", "expected_gain", "--cost", "0.5"]
    table = python("-m", "ebshrink", "estimate", "-", *options, input="beta,se\n4,1\n3,0\n")
    assert [float(line.split(",")[-1]) for line in table.splitlines()[1:]] == [1.5, 2.5]


def test_all_of_them_reach_the_service(python):
    document = json.loads(python("-m", "ebshrink.api.openapi"))
    schemas = document["components"]["schemas"]
    assert "cost" in schemas["EstimateRequest"]["properties"]
    assert "cost" in [each["name"] for each in document["paths"]["/v1/tables"]["post"]["parameters"]]
    assert {"contamination", "reported_size"} <= schemas["Noise"]["properties"].keys()
    assert "expected_gain" in schemas["Posterior"]["properties"]
    assert "point_quasi_cauchy" in schemas["Prior"]["properties"]["family"]["enum"]

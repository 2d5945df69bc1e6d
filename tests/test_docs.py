"""The manual's examples run, and its lists are complete."""

import inspect
import json
import re
from pathlib import Path

import pytest

import ebshrink
from ebshrink.api.routes import ROUTES
from ebshrink.core.outputs.registry import OUTPUTS
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.notices import MEANINGS
from ebshrink.tables.options import TYPED_OPTIONS

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readme_shows_the_real_answer():
    request = json.loads(re.search(r"-d '(.*)'", (ROOT / "README.md").read_text())[1])
    result, shown = ebshrink.estimate(**request), json.loads(blocks("README.md", "json")[0])
    for name in ("pi", "lambda"):
        assert shown["prior"][name] == pytest.approx(result.prior[name], abs=0.006)
    for name, column in shown["posterior"].items():
        assert column == pytest.approx(result.posterior[name], abs=0.006)
    assert [each["code"] for each in shown["warnings"]] == [each.code for each in result.warnings]


def test_the_python_and_mixture_examples_run():
    names = {}
    exec(blocks("docs/python.md", "python")[0], names)
    assert names["result"].prior.pi == pytest.approx(0.8, abs=0.05)
    mixture = ebshrink.estimate(
        names["z"][:200], names["s"][:200], prior=json.loads(blocks("docs/priors.md", "json")[0])
    )
    assert mixture.prior.components[0].weight == 0.8


def test_the_counts_example_runs():
    names = {}
    exec(blocks("docs/counts.md", "python")[0], names)
    assert names["ratios"].posterior["probability_above"][3] > 0.9


def test_the_covariates_example_runs():
    names = {}
    exec(blocks("docs/covariates.md", "python")[0], names)
    assert names["result"].prior.depends_on == {"pi": ["depth"]}


def test_the_experiments_and_population_examples_run():
    names = {}
    for block in (*blocks("docs/experiments.md", "python"), *blocks("docs/population.md", "python")):
        exec(block, names)
    assert names["new"].posterior["probability_best"].argmax() == 1
    assert (names["plan"].best.expected_gain > names["plan"].significance.expected_gain).all()
    # The precision-weighted mean of the eight schools, in Gelman et al., Bayesian Data Analysis, 5.5.
    assert names["found"].mean.estimate == pytest.approx(7.7, abs=0.05)


def test_every_output_warning_and_family_is_documented():
    outputs, priors = ((ROOT / "docs" / page).read_text() for page in ("outputs.md", "priors.md"))
    assert [name for name in [*OUTPUTS, *MEANINGS] if f"`{name}`" not in outputs] == []
    assert [
        name for name in FAMILIES if not re.search(f"`(point_)?{name.removeprefix('point_')}`", priors)
    ] == []


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_every_keyword_route_flag_and_package_is_documented():
    def missing(page, names):
        text = (ROOT / "docs" / page).read_text()
        return [name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)]

    functions = [each for name in ebshrink.__all__ if inspect.isfunction(each := getattr(ebshrink, name))]
    keywords = {
        name
        for each in functions
        if not each.__name__.endswith("_joint")
        for name in inspect.signature(each).parameters
    }
    assert missing("python.md", [*(each.__name__ for each in functions), *keywords]) == []
    assert missing("joint.md", inspect.signature(ebshrink.estimate_joint).parameters) == []
    assert missing("http.md", ROUTES) == []
    assert missing("command-line.md", [f"--{name.replace('_', '-')}" for name in TYPED_OPTIONS]) == []
    source = ROOT / "service" / "ebshrink"
    packages = [each.parent.relative_to(source).as_posix() for each in source.glob("*/**/__init__.py")]
    assert missing("contributing.md", packages) == []

"""The manual's examples run, and its lists are complete."""

import inspect
import json
import re
from pathlib import Path

import pytest

import ebshrink
from ebshrink.api.routes import ROUTES
from ebshrink.api.settings import Settings
from ebshrink.core.outputs.registry import OUTPUTS
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.notices import MEANINGS
from ebshrink.tables.options import TYPED_OPTIONS

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "service" / "ebshrink"
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]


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
    exec(blocks("docs/reference/options.md", "python")[0], names)
    assert not names["new"].fit.fitted
    prior = json.loads(blocks("docs/reference/priors.md", "json")[0])
    assert ebshrink.estimate([0.3, -0.5, 6.1, 0.1], 1, prior=prior).prior.components[0].weight == 0.8


def test_the_joint_prior_is_valid():
    prior = re.search(r"## The prior\n\n(.*?)\n\n", text_of("reference/conditions.md"), re.DOTALL)[1]
    assert ebshrink.estimate_joint([[4, None]], 1, prior=json.loads(prior)).posterior["mean"][0, 1] > 2


def text_of(*pages):
    return "".join((ROOT / "docs" / page).read_text() for page in pages)


def missing(names, *pages):
    """Those that stand in no piece of code. An option may be spelled as its flag."""
    code = " ".join(re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text_of(*pages), flags=re.DOTALL)))
    words = set(re.findall(r"[\w/.]+", code.replace("--", " ").replace("-", "_")))
    assert names
    return [name for name in names if name not in words]


def codes(package, pattern):
    return {
        code for file in (SOURCE / package).rglob("*.py") for code in re.findall(pattern, file.read_text())
    }


def test_every_output_warning_and_family_is_documented():
    assert missing(OUTPUTS, "reference/outputs.md") == []
    assert missing(MEANINGS, "reference/outputs.md", "reference/priors.md") == []
    assert missing(codes("tables", r'Notice\(\s*"(\w+)"') - set(MEANINGS), "reference/files.md") == []
    slabs = {name.removeprefix("point_") if name != "point_mass" else name for name in FAMILIES}
    assert missing(slabs, "reference/priors.md", "reference/models.md") == []


def test_every_function_keyword_and_flag_is_documented():
    functions = [each for name in ebshrink.__all__ if inspect.isfunction(each := getattr(ebshrink, name))]
    keywords = {name for each in functions for name in inspect.signature(each).parameters}
    names = [*(each.__name__ for each in functions), *keywords]
    assert missing(names, "reference/options.md", "reference/arms.md") == []
    assert missing(inspect.signature(ebshrink.estimate_joint).parameters, "reference/conditions.md") == []
    pages = ("reference/options.md", "reference/files.md", "reference/command-line.md")
    assert missing(TYPED_OPTIONS, *pages) == []


def test_every_route_setting_and_error_is_documented():
    assert missing(ROUTES, "reference/options.md", "reference/http.md") == []
    settings = [f"EBSHRINK_{name.upper()}" for name in Settings.model_fields]
    assert missing(settings, "reference/deployment.md") == []
    assert missing(codes("api", r'(?:Problem\(\s*\d+,|unavailable\()\s*"(\w+)"'), "reference/http.md") == []


def test_every_package_is_documented():
    packages = [f"{each.parent.relative_to(SOURCE).as_posix()}/" for each in SOURCE.glob("*/**/__init__.py")]
    assert [each for each in packages if f"`{each}" not in text_of("contributing.md")] == []


def links_in(page):
    for target, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / target).resolve() if target else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_between_pages_lead_somewhere(page):
    for linked, anchor in links_in(page):
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_every_page_and_figure_is_linked():
    linked = {target for page in PAGES for target, _ in links_in(page)}
    files = [*(ROOT / "docs").rglob("*.md"), *(ROOT / "docs").rglob("*.png")]
    assert [each for each in files if each.resolve() not in linked] == []


def test_pages_that_the_source_names_exist():
    assert [page for page in codes("", r"docs/[\w/-]+\.md") if not (ROOT / page).exists()] == []

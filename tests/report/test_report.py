import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
from bs4 import BeautifulSoup
from scipy import stats

import ebshrink
from benchmarks.selection import hits
from ebshrink.core.request.notices import MEANINGS
from ebshrink.findings.words import number, percent
from ebshrink.report.curves import histogram
from ebshrink.report.page import report_html
from tests.report.cases import awkward, sparse, view

FAMILIES = [each.family for each in ebshrink.priors().families if each.family != "mixture"]


def report(result, **keywords):
    return BeautifulSoup(report_html(result, **keywords), "html.parser")


def plot_texts(image):
    svg = ElementTree.fromstring(b64decode(image["src"].partition(",")[2]))
    return [each.text for each in svg.iter("{http://www.w3.org/2000/svg}text")]


def table(page):
    """The first list of rows, or of groups."""
    rows = page.select_one(".listing").select("tbody tr")
    return [[cell.text for cell in row.find_all(["th", "td"])] for row in rows]


def normal_discoveries(z, s, sigma):
    """Under a normal prior, by its closed form."""
    lfsr = np.sort(stats.norm.cdf(-np.abs(z) / s * sigma / np.hypot(sigma, s)))
    return int((lfsr.cumsum() / np.arange(1, len(z) + 1) <= 0.05).sum())


@pytest.mark.parametrize("outputs", [None, [], ["s_value"]])
def test_discoveries_are_counted_by_s_value_whatever_the_outputs(outputs):
    z, s = sparse(500)
    page = report(ebshrink.estimate(z, s, prior={"family": "normal", "sigma": 2}, outputs=outputs))
    assert page.select_one(".headline").text.startswith(f"{normal_discoveries(z, s, 2)} of 500 rows clearly")
    assert "given, not fitted" in page.text


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_told_without_an_undefined_number(family):
    page = report(ebshrink.estimate(*sparse(100), prior=family))
    words = " ".join([page.main.get_text(" "), *(text for each in page("img") for text in plot_texts(each))])
    assert f"The prior is {family}:" in words
    assert len(page("img")) == 4
    assert not re.search(r"\b(nan|inf|None(?! of))\b", words)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("all_null", MEANINGS["all_null"]),
        ("all_null", "None of the 600 rows clearly differs from 0"),
        ("gaps", "fitted to 600 of the 604 rows"),
        ("gaps", "includes 1 row with a standard error of 0"),
        ("one_sided", "The prior allows no null effects"),
        ("far_mode", "of the true effects are at the centre, about 5,000.0000"),
    ],
)
def test_awkward_results_are_explained(case, words):
    z, s, prior = awkward()[case]
    assert words in report(ebshrink.estimate(z, s, prior=prior)).text


def test_users_text_stays_text_and_nothing_is_fetched():
    names = ["<script>alert(1)</script>", "$x^{$ & <b>", "遺伝子", "جين", "a\x00b\ud800", "{{ 7 * 7 }}"]
    title, column = "</title><b>résultats", '"><i>beta'
    result = ebshrink.estimate([9, 8, 7, 6, 5, 4], 1)
    page = report(result, names=names, title=title, used={"z": column, "s": "1"})
    shown = [*names[:4], "a\ufffdb\ufffd", names[5]]
    assert [row[0] for row in table(page)] == shown
    assert set(shown[1:]) <= set(plot_texts(page("img")[0]))
    assert page.title.text == page.h1.text == title
    assert column in page.text
    assert not page(["script", "b", "i", "link", "a"])
    assert all(each["src"].startswith("data:") for each in page("img"))


def test_a_grouped_report_counts_and_names_rows_within_each_group():
    z, s = sparse(400)
    group = np.array([7, 8] * 200)
    z[group == 8] *= 2
    z[-1], s[-1] = 99, 1
    saved = [{"group": "7", "prior": {"family": "normal", "sigma": 1}}]
    saved += [{"group": "8", "prior": {"family": "normal", "sigma": 4}}]
    result = ebshrink.estimate_grouped(z, s, group, groups=saved)
    page = report(result)
    found = {
        label: normal_discoveries(z[group == label], s[group == label], sigma)
        for label, sigma in [(7, 1), (8, 4)]
    }
    told = [(group, words.partition(" rows")[0]) for group, words in table(page)]
    assert told == [(str(n), f"{found[n]} of 200") for n in (8, 7)]
    assert page.select_one(".headline").text.startswith(f"{sum(found.values())} of 400 rows")
    assert table(page.select(".group")[0])[0][::4] == ["Row 400", "99.0"]


def test_many_groups_give_a_short_report_with_each_warning_once(monkeypatch):
    monkeypatch.setattr("ebshrink.report.pictures.data_url", lambda *_: "data:,")
    z, s = sparse(1500)
    z[:5], group = np.nan, np.arange(1500) // 5
    rows = {"z": z, "s": s, "group": group, "df": 20}
    page = report(ebshrink.estimate_grouped(**rows))
    assert len(table(page)) == 200
    assert len(page.select(".group")) == 20
    overall = page.select_one(".warnings").text
    assert f"In 299 of 300 groups. {MEANINGS['few_rows']}" in overall
    assert overall.count(MEANINGS["empty_group"]) == 1


def test_a_million_rows_stay_under_two_megabytes():
    assert len(report_html(ebshrink.estimate(*sparse(10**6, spread=1.5))).encode()) < 2_000_000


def test_the_same_result_gives_the_same_file():
    result = ebshrink.estimate(*sparse(50))
    assert report_html(result) == report_html(result)


def test_a_result_s_own_intervals_are_shown_at_their_level():
    request = {"z": [10.0], "s": 3, "prior": {"family": "normal", "sigma": 4}, "level": 0.5}
    page = report(ebshrink.estimate(**request, outputs=["lower", "upper"]))
    low, high = stats.norm.interval(0.5, 6.4, 2.4)
    assert "50% interval" in page.text
    assert table(page)[0][:3] == ["Row 1", "6.4", f"{low:.1f} to {high:.1f}"]


@pytest.mark.parametrize("outputs", [None, []])
def test_a_row_without_its_degrees_of_freedom_is_left_out(outputs):
    prior = {"family": "normal", "sigma": 2}
    page = report(ebshrink.estimate([1, 90, 0.5], 1, df=[5, None, 5], prior=prior, outputs=outputs))
    assert "None of the 2 rows" in page.text
    assert [row[0] for row in table(page)] == ["Row 1", "Row 3"]


def test_the_promise_is_about_the_reference_and_the_level_in_use():
    z, s = sparse(300)
    fitted = report(ebshrink.estimate(z + 2, s, mode="estimate", level=0.9)).select_one(".verdict").text
    assert "At most 10% of these discoveries are expected to be wrong: on the other side of 0" in fitted
    assert re.search(r"centre on (1\.9|2\.0)\d \(90% interval", fitted)
    groups = ebshrink.estimate_grouped(z + 2, s, np.arange(300) % 2, mode=2)
    assert "clearly differ from 2," in report(groups).select_one(".verdict").text
    prior = {"family": "point_laplace", "mode": "estimate", "reference": "mode"}
    groups = ebshrink.estimate_grouped(z + 2, s, np.arange(300) % 2, prior=prior)
    assert "their own group's reference" in report(groups).select_one(".verdict").text


def test_a_mean_exactly_at_the_reference_is_not_counted_below_it():
    result = ebshrink.estimate([5, 6, 7], 1, outputs=["mean", "s_value"])
    result.posterior["mean"][:] = 0
    assert "All 3 rows are clearly above 0" in report(result).text


def test_it_lists_the_discoveries_and_says_how_to_mark_them():
    z, s = sparse(500)
    page = report(ebshrink.estimate(z, s, prior={"family": "normal", "sigma": 2}))
    assert len(table(page)) == normal_discoveries(z, s, 2)
    assert "ask for the output discovery" in page.text


def test_each_of_twenty_groups_has_its_plots_and_top_rows(monkeypatch):
    monkeypatch.setattr("ebshrink.report.pictures.data_url", lambda *_: "data:,")
    groups = report(ebshrink.estimate_grouped(*sparse(400), np.arange(400) % 20)).select(".group")
    assert [(len(each("img")), bool(table(each))) for each in groups] == [(4, True)] * 20


def test_names_must_match_the_rows():
    with pytest.raises(ebshrink.InputError, match="2 labels but the result has 3 rows"):
        report_html(ebshrink.estimate([1, 2, 3], 1), names=["a", "b"])


def test_a_notebook_gets_the_findings_with_styles_that_stay_inside():
    z, s = sparse(200)
    fragment = ebshrink.estimate(z, s, prior={"family": "normal", "sigma": 2})._repr_html_()
    page = BeautifulSoup(fragment, "html.parser")
    assert f"{normal_discoveries(z, s, 2)} of 200 rows" in page.text
    assert len(page("img")) == 4
    selectors = [
        each for rule in page.style.text.strip().splitlines() for each in rule.split("{")[0].split(",")
    ]
    assert all(each.strip().startswith(".ebshrink") for each in selectors)


def test_numbers_keep_their_meaning_when_rounded():
    values = [-0.0, 0.012345, -1234.6, 2.5e8, 1e-7]
    assert [number(each) for each in values] == ["0", "0.0123", "−1,235", "2.5e8", "1e−7"]
    shares = [0, 0.5, 0.99996, 1, 2e-5]
    assert [percent(each) for each in shares] == ["0%", "50%", "99.996%", "100%", "0.002%"]


def test_a_centre_wider_than_noise_is_mentioned_until_inflation_explains_it():
    z = np.random.default_rng(0).standard_normal(4000)
    assert "wider than noise" not in report(ebshrink.estimate(z, 1)).text
    assert "as from confounding" in report(ebshrink.estimate(1.15 * z, 1)).text
    rescaled = report(ebshrink.estimate(1.15 * z, 1, inflation=1.15)).text
    assert "multiplied by 1.15" in rescaled and "wider than noise" not in rescaled


def test_the_fitted_curve_of_hits_lies_past_their_edge():
    result = ebshrink.estimate(*hits("Laplace, p < 5e-8", 2000)[1:])
    assert "passed 5.45 standard errors" in report(result).text
    bars = histogram(view(result))
    expected = np.interp((bars.edges[1:] + bars.edges[:-1]) / 2, bars.x, bars.fitted)
    assert np.all(np.abs(bars.counts - expected) < 5 * np.sqrt(expected + 1))

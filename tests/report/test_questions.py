"""Each question, in a real browser, from the drop to the download. The truth is known by construction."""

import csv
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.report.browsing import answer, choose, download, downloaded_table, pick, unfolded


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def ask(page, question):
    page.get_by_label(question).check()


def lead(report):
    return report.locator(".headline").first.inner_text()


def figures(sentence):
    sentence = re.sub(r"\d+% interval", "", sentence).replace("−", "-")
    return [float(each) for each in re.findall(r"-?\d+(?:\.\d+)?", sentence)]


def listed(report):
    return report.locator(".listing").first.locator("tbody th").all_text_contents()


def marked(page, names, mark):
    table = downloaded_table(page)
    return [name for name, cell in zip(table[names], table[mark], strict=True) if cell == "true"]


def test_what_changed(page, rng):
    truth = np.repeat([9.0, -9.0, 0.0], [30, 10, 460])
    choose(page, {"gene": [f"g{row}" for row in range(500)], "beta": rng.normal(truth), "se": [1] * 500})
    report = answer(page)
    found, rows, _, above, below = figures(lead(report))
    assert "genes clearly differ from 0" in lead(report)
    assert (rows, above + below) == (500, found) and above >= 30 and below >= 10
    # About two nulls are expected among them, and more than six with a chance of 1%.
    assert found <= 46
    assert set(listed(report)) == set(marked(page, "gene", "eb_discovery")) >= {f"g{at}" for at in range(40)}


def test_what_beats_a_rate(page, rng):
    truth, views = np.repeat([0.013, 0.03, 0.005], [40, 40, 20]), 200_000
    names = [f"h{row}" for row in range(100)]
    choose(page, {"headline": names, "clicks": rng.binomial(views, truth), "views": [views] * 100})
    ask(page, "What beats a value?")
    expect(page.get_by_label("What do they add up to?")).to_be_hidden()
    expect(page.get_by_label("How many make the top")).to_be_hidden()
    page.get_by_label("The value to beat, in %").fill("1")
    report = answer(page)
    assert lead(report) == "80 of 100 headlines are surely above 1%. The other 20 are surely below it."
    assert set(listed(report)) == set(marked(page, "headline", "eb_beats")) == set(names[:80])


def test_what_beats_a_ratio_in_columns_that_had_to_be_chosen(page):
    ratio = np.repeat([1.0, 1.05, 1.3, 0.8], 10)
    choose(page, {"OR": ratio, "from": ratio / 1.02, "until": ratio * 1.02})
    unfolded(page, "Estimates").select_option(label="OR")
    unfolded(page, "Their uncertainty is given by").select_option("ci")
    unfolded(page, "Lower ends").select_option(label="from")
    unfolded(page, "Upper ends").select_option(label="until")
    ask(page, "What beats a value?")
    page.get_by_label("The value to beat").fill("1.1")
    assert lead(answer(page)).startswith("10 of 40 rows are surely above a ratio of 1.1.")
    assert set(marked(page, "OR", "eb_beats")) == {"1.3"}


@pytest.mark.parametrize("lowest_first", [False, True])
def test_who_leads_on_a_phone(page, lowest_first):
    """The 25th and the 26th tie, and the others are ten errors apart."""
    page.set_viewport_size({"width": 360, "height": 740})
    score = 100 - np.r_[np.arange(60.0), 24]
    names = [f"The long name of school {row}" for row in range(61)]
    choose(page, {"school": names, "estimate": 150 - score if lowest_first else score, "se": [0.1] * 61})
    ask(page, "Who leads?")
    page.get_by_label("How many make the top").fill("25")
    page.get_by_label("Lower is better").set_checked(lowest_first)
    report = answer(page)
    place = "lowest" if lowest_first else "top"
    assert lead(report) == (
        f"24 of 61 schools are surely in the {place} 25, led by {names[0]}. Another 2 have a fair chance."
    )
    assert set(listed(report)) == set(marked(page, "school", "eb_contender")) == {*names[:25], names[60]}
    expect(report.get_by_role("row", name=names[60])).to_contain_text("50%")
    assert report.locator(".listing .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_what_the_shipped_tests_add_up_to(page, rng):
    truth = rng.laplace(0, 0.6, 1000)
    lift = rng.normal(truth)
    is_shipped = lift > 1.96
    choose(page, {"lift": lift, "se": [1] * 1000, "shipped": np.where(is_shipped, "yes", "no")})
    ask(page, "What do they add up to?")
    report = answer(page)
    count, total, lower, upper, raw = figures(lead(report))
    assert count == is_shipped.sum() == len(listed(report))
    assert raw == pytest.approx(lift[is_shipped].sum(), abs=0.5)
    assert lower < truth[is_shipped].sum() < upper < raw
    means = np.array(downloaded_table(page)["eb_mean"], float)
    assert total == pytest.approx(means[is_shipped].sum(), abs=0.5)


def test_which_arm_to_ship(page):
    arms = {"variant": ["old", "blue", "green"], "orders": [50_000, 55_000, 49_000], "visitors": [10**6] * 3}
    choose(page, arms)
    ask(page, "Which arm should ship?")
    unfolded(page, "The control").select_option("old")
    page.get_by_label("as a percentage of the control").check()
    sentence = lead(answer(page))
    assert sentence.startswith("Ship blue. It has a lift of about")
    assert figures(sentence)[0] == pytest.approx(10, abs=0.3)
    assert marked(page, "variant", "eb_ship") == ["blue"]

    page.get_by_label("The least lift worth shipping, in %").fill("15")
    assert lead(answer(page)).startswith(
        "Keep the control: no arm is expected to beat the control by more than 15%"
    )
    assert marked(page, "variant", "eb_ship") == ["old"]


def test_an_archive_of_arms_needs_no_choice(page, rng):
    truth = np.column_stack([np.zeros(40), np.repeat([10, -10], [15, 25])])
    labels = {"test": np.arange(80) // 2, "variant": ["Control", "B"] * 40}
    choose(page, labels | {"estimate": rng.normal(50 + truth).ravel(), "se": [1] * 80})
    assert lead(answer(page)) == (
        "15 of 40 experiments have an arm that is expected to beat the control. 15 of those are sure winners."
    )
    assert marked(page, "variant", "eb_ship") == ["B"] * 15 + ["Control"] * 25


def test_how_much_effects_vary(page, rng):
    truth = rng.normal(3, 2, 400)
    choose(page, {"estimate": rng.normal(truth), "se": [1] * 400})
    ask(page, "How much do the effects vary?")
    _, low_mean, high_mean, _, low_sd, high_sd = figures(lead(answer(page)))
    assert 2.5 < low_mean < 3 < high_mean < 3.5 and 1.5 < low_sd < 2 < high_sd < 2.5
    assert len(downloaded_table(page)["eb_mean"]) == 400


def test_what_the_conditions_of_a_wide_table_share(page, rng):
    """The errors' columns are in another order than the estimates', and in other units."""
    common, own = rng.choice([-8.0, 0, 8.0], (2, 400), p=[0.2, 0.6, 0.2])
    z = {"heart": rng.normal(common, 0.5), "muscle": rng.normal(common, 1), "brain": rng.normal(own, 0.2)}
    errors = {"noise brain": [0.2] * 400, "noise heart": [0.5] * 400, "noise muscle": [1] * 400}
    choose(page, {"gene": [f"g{row}" for row in range(400)], **z, **errors})
    ask(page, "What do the conditions share?")
    pick(page, "The estimates, one for each condition", *z)
    pick(page, "Their standard errors", *errors)
    report = answer(page)
    assert lead(report).startswith("The most alike are heart and muscle")
    most, least = figures(lead(report))
    assert most > 90
    assert least == pytest.approx(100 * np.mean((common == own)[(common != 0) | (own != 0)]), abs=3)
    assert set(marked(page, "gene", "eb_discovery_brain")) >= {f"g{row}" for row in np.flatnonzero(own)}
    sd = np.array(downloaded_table(page)["eb_sd_brain"], float)
    assert np.median(sd[own != 0]) == pytest.approx(0.2, abs=0.03)

    with page.expect_download() as saved:
        report.get_by_role("link", name="Download these figures").click()
    shares = {row["condition"]: row for row in csv.DictReader(saved.value.path().read_text().splitlines())}
    assert 100 * float(shares["heart"]["muscle"]) == pytest.approx(most, abs=0.5)
    assert "sharing.csv" in download(page, "Save the report").path().read_text()

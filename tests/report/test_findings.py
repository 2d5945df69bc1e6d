"""The answers as sentences, and the columns that mark their rows."""

import re

import numpy as np
import pytest
from scipy import stats

import ebshrink
from ebshrink.cli import main
from ebshrink.core.request.errors import InputError
from ebshrink.tables.options import TableOptions
from ebshrink.tables.shrink import shrink_table
from tests.report.browsing import as_csv
from tests.report.cases import awkward, sparse

NORMAL = {"family": "normal", "sigma": 2}
QUESTIONS = [{}, {"threshold": 1.5}, {"top": 3, "lower_is_better": True}, {"population": True}]


def told(result):
    cells = (
        [each.answer, *each.notes, *(cell for it in each.listings for row in it.rows for cell in row)]
        for each in result.findings()
    )
    return " ".join(text for each in cells for text in each)


@pytest.mark.parametrize("case", awkward())
def test_awkward_rows_answer_every_question_without_an_undefined_number(case):
    z, s, prior = awkward()[case]
    z, s = z[:60], np.broadcast_to(s, len(z))[:60]
    for options in QUESTIONS:
        whole = ebshrink.estimate(z, s, prior=prior, **options)
        halves = ebshrink.estimate_grouped(z, s, np.arange(len(z)) % 2, prior=prior, **options)
        assert not re.search(r"\bnan\b|\binf\b|–", told(whole) + told(halves))


@pytest.mark.parametrize("is_lower", [False, True])
def test_a_row_beats_a_value_where_its_posterior_passes_the_level(is_lower):
    z, s = sparse(300)
    posterior = stats.norm(z * 4 / (4 + s**2), 2 * s / np.hypot(2, s))
    expected = (posterior.cdf(0.5) if is_lower else posterior.sf(0.5)) >= 0.9
    options = {"threshold": 0.5, "level": 0.9, "lower_is_better": is_lower}
    result = ebshrink.estimate(z, s, prior=NORMAL, outputs=["beats"], **options)
    np.testing.assert_array_equal(result.posterior["beats"], expected)
    side = "below" if is_lower else "above"
    assert result.findings()[0].answer.startswith(f"{expected.sum()} of 300 rows are surely {side} 0.5.")


def test_a_family_that_is_too_sure_does_not_decide_what_beats_a_value():
    """Eight noisy rows look alike, and under the plain maximum every effect is their mean of 7.7."""
    z, s, prior = awkward()["collapsed"]
    options = {"threshold": 0, "level": 0.9, "outputs": ["beats"]}
    assert ebshrink.estimate(z, s, prior=prior, plain_maximum=True, **options).posterior["beats"].sum() < 4


def test_a_count_with_no_trials_beats_nothing():
    events, trials = [50, 60, 55, 0], [100, 100, 100, 0]
    found = ebshrink.estimate_counts(events, trials=trials, threshold=0.01, outputs=["beats"])
    assert found.posterior["beats"].tolist() == [True, True, True, False]


def test_the_reference_is_what_a_rate_differs_from():
    result = ebshrink.estimate_counts([500, 600, 20], trials=10_000, reference=0.01)
    assert result.findings()[0].answer == "All 3 rows clearly differ from 1%: 2 above and 1 below."
    assert result.prior.reference == 0.01


def test_a_common_lift_is_told_as_one():
    noise = stats.norm.ppf((np.arange(60) + 0.5) / 60) * 0.9
    sentence = ebshrink.estimate(2.1 + noise, 1).findings()[0].answer
    assert re.match(
        r"The true effects are all about 2\.10 \(95% interval 1\.8\d to 2\.3\d\), and cannot", sentence
    )


def test_the_winners_curse_is_the_share_that_luck_added():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 2, 100_000)
    z = rng.normal(truth)
    # Under this prior every posterior mean is 4/5 of its estimate.
    sentence = ebshrink.estimate(z[np.abs(z) > 5.45], 1).findings()[0].answer
    share = re.match(r"The winner's curse makes up about (\d+)%", sentence)[1]
    assert int(share) == pytest.approx(20, abs=6)


def test_the_groups_with_findings_come_first_whatever_their_size():
    group = np.repeat(np.arange(25), [100] * 23 + [10] * 2)
    z = np.where(group > 22, 12.0 * (-1) ** np.arange(len(group)), np.sin(np.arange(len(group))))
    (finding,) = ebshrink.estimate_grouped(z, 1, group).findings()
    assert finding.answer == "20 of 2,320 rows clearly differ from 0, in 2 of 25 groups: 23 and 24."
    assert finding.listings[0].rows[0] == ("23", "All 10 rows clearly differ from 0: 5 above and 5 below.")


@pytest.mark.parametrize(("slope", "moves"), [(3, True), (0, False)])
def test_a_covariate_moves_a_centre_that_is_0_overall(slope, moves):
    rng = np.random.default_rng(0)
    income = rng.uniform(-2, 2, 200)
    z = rng.normal(slope * (income - income.mean()) + rng.normal(0, 1, 200))
    result = ebshrink.estimate(z, 1, covariates={"income": income})
    assert ("Each row" in result._repr_html_()) == ("mode" in result.prior.depends_on) == moves


def test_a_covariate_that_only_makes_one_sided_effects_commoner_leaves_the_nulls_at_0():
    rng = np.random.default_rng(0)
    depth = rng.random(4000)
    z = rng.normal(rng.exponential(3, 4000) * (rng.random(4000) < 0.5 * depth))
    prior = ebshrink.estimate(z, 1, covariates={"depth": depth}).prior
    assert prior.mode == 0 and "mode" not in prior.depends_on


def test_the_command_ends_with_the_answer_and_marks_its_rows(tmp_path, capsys):
    (tmp_path / "in.csv").write_text("school,estimate,se\nA,30,1\nB,10,1\nC,-10,1\n")
    assert main(["estimate", str(tmp_path / "in.csv"), "--top", "1", "-o", str(tmp_path / "out.csv")]) == 0
    last = capsys.readouterr().err.splitlines()[-1]
    assert last == "Of 3 schools, A is surely the highest. No other has a fair chance."
    marks = [line.rpartition(",")[2] for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert marks == ["eb_contender", "true", "false", "false"]


def test_a_tables_own_words_and_signs_are_kept():
    table = b"team,player,estimate,se\nA,p1,9%,0.1%\nA,p2,5%,0.1%\nB,p3,0.5%,0.1%\n"
    (answer,) = shrink_table(table, TableOptions(threshold=1)).answers()
    assert answer == "2 of 3 players are surely above 1%. The other 1 is surely below it."
    (answer,) = shrink_table(table, TableOptions(top=3)).answers()
    assert answer == "With only 3 players, there is no contest to be in the top 3."


def test_ratios_around_1_add_up_by_their_differences_from_it():
    ratio = 1 + 0.02 * stats.norm.ppf((np.arange(60) + 0.5) / 60)
    table = as_csv({"estimate": ratio, "se": [0.02] * 60}).encode()
    (answer,) = shrink_table(table, TableOptions(total="1")).answers()
    assert answer.startswith("The true differences from 1 of the 60 rows add up to 0.0")


@pytest.mark.parametrize("errors", ["x,y", "se b,se a"])
def test_a_wide_tables_listed_errors_are_paired_by_name_or_else_in_order(errors):
    z, ones = sparse(50)[0], np.ones(50)
    table = as_csv({"a": z, "b": z + 1, "x": ones, "y": 2 * ones, "se a": ones, "se b": 2 * ones}).encode()
    request = shrink_table(table, TableOptions(z="a,b", s=errors)).result.wide.request
    assert request.conditions == ["a", "b"] and request.s[0].tolist() == [1, 2]
    with pytest.raises(InputError, match="lists 3 columns for 2"):
        shrink_table(table, TableOptions(z="a,b", s="x,y,se a"))

"""Each guide runs as it stands, prints what it shows, and does what its text says."""

import csv
import re
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from docs.draw_figures import GUIDES, follow

NUMBER = r"-?\d+(?:\.\d+)?"


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """A guide's variables, with what it `printed` and the `folder` that it ran in."""

    @cache
    def run(name):
        folder = tmp_path_factory.mktemp(name)
        printed, names = follow(GUIDES[name], folder)
        return SimpleNamespace(printed=printed, folder=folder, **names)

    return run


def rows_of(text):
    return list(csv.DictReader(text.splitlines()))


@pytest.mark.parametrize("name", GUIDES)
def test_it_prints_what_it_shows(guide, name):
    shown = "".join(re.findall(r"```text\n(.*?)```", GUIDES[name].read_text(), re.DOTALL)).splitlines()
    assert shown
    for line in shown:
        found = re.search(f"({NUMBER})".join(map(re.escape, re.split(NUMBER, line))), guide(name).printed)
        assert found, line
        # Another platform's arithmetic may move a last digit, or a row at the edge of a list.
        for quoted, real in zip(re.findall(NUMBER, line), found.groups(), strict=True):
            last_digit = 10.0 ** -len(quoted.partition(".")[2])
            assert float(real) == pytest.approx(float(quoted), rel=0.02, abs=1.01 * last_digit), line


@pytest.mark.parametrize("name", GUIDES)
def test_it_draws_its_picture_and_ends_with_its_limits(guide, name):
    text = GUIDES[name].read_text()
    assert (guide(name).folder / f"{name}.png").exists()
    assert f"](../figures/{name}.png)" in text
    assert re.findall(r"^## (.*)", text, re.MULTILINE)[-1] == "When not to trust it"


def test_few_discovered_genes_are_wrong(guide):
    run = guide("rna-seq")
    found = run.genes["eb_s_value"] <= 0.05
    assert f"{found.sum()} of 5,000" in run.printed
    assert np.mean((run.genes["eb_mean"] * run.truth)[found] <= 0) <= 0.05
    assert "deseq2.csv" in (run.folder / "genes.html").read_text()


def test_both_corrections_bring_the_hits_back_to_the_truth(guide):
    measured, *corrected, truth = guide("genetics").sizes.mean(axis=1)
    assert measured > 1.05 * truth
    assert corrected == pytest.approx([truth, truth], rel=0.01)


def test_the_winner_measured_more_and_significance_wastes_a_small_test(guide):
    printed = guide("experiments").printed
    arms = rows_of(printed[printed.index("variant,orders") :])
    assert float(arms[1]["eb_raw_lift"]) == pytest.approx(0.13)
    assert {"eb_probability_above", "eb_expected_loss"} <= arms[1].keys()
    best, significance = rows_of(printed[printed.index("sample_size,s,") :])[:2]
    assert float(significance["expected_gain"]) < float(best["expected_gain"]) / 2


def test_small_schools_reach_both_ends_and_most_ranks_are_unsure(guide):
    run = guide("league-tables")
    assert min(run.se[[run.score.argmin(), run.score.argmax()]]) > np.median(run.se)
    assert re.findall(r"Warning \((\w+)\)", run.printed) == ["mode_estimated", "weak_signal"]
    assert sum(run.league["eb_probability_top"]) == pytest.approx(5, abs=1e-3)
    assert np.median(np.subtract(run.league["eb_rank_upper"], run.league["eb_rank_lower"])) > 20


def test_studies_get_the_normal_model(guide):
    assert "Prior: normal (" in guide("meta-analysis").printed


def test_borrowing_doubles_the_discoveries(guide):
    run = guide("many-conditions")
    assert run.found[:, 0].sum() / run.alone.sum() == pytest.approx(2, abs=0.25)
    assert run.result.contrasts["mean"].shape == (2000, 1)

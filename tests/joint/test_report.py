"""The report on many conditions says what the result holds."""

import re

import numpy as np
import pytest

from benchmarks.joint_truths import simulate
from ebshrink import estimate_joint
from ebshrink.report.page import report_html

NAMES = ["<b>liver</b>", "$\\lung$", "皮膚", "heart"]


def words(html):
    return " ".join(re.sub(r"<style>.*?</style>|<[^>]*>", " ", html, flags=re.DOTALL).split())


def test_it_counts_the_discoveries_and_names_the_heaviest_patterns():
    data = simulate("blocks", 1000, 4, correlation=0.4)
    options = {"conditions": NAMES, "prior": data.prior, "contrasts": [NAMES[2:]]}
    found = estimate_joint(data.z, data.s, **options).posterior["s_value"] <= 0.05
    html = report_html(estimate_joint(data.z, data.s, outputs=[], **options))
    said = words(html)
    assert f"{found.any(axis=1).sum()} of 1,000 rows clearly differ from 0" in said
    assert "55% of rows have no effect" in said and "between conditions are 0.40." in said
    assert "15% In step in 皮膚 and heart, some with opposite signs" in said
    assert f"heart {found[:, 3].sum()} " in said and "皮膚-heart" in said
    assert "<b>" not in html and html.count("<img") == 2


def test_the_heat_map_holds_the_sharing():
    data = simulate("factors", 500, 2)
    result = estimate_joint(data.z, data.s)
    np.testing.assert_array_equal(result.plot().axes[0].images[0].get_array(), result.sharing)


@pytest.mark.parametrize(("truth", "conditions"), [("noise", 3), ("sparse", 1), ("sparse", 6)])
def test_a_fit_without_patterns_has_a_report_too(truth, conditions):
    data = simulate(truth, 600, conditions)
    said = words(estimate_joint(data.z, data.s)._repr_html_())
    assert ("None of the 600 rows" in said) == (truth == "noise") and "nan" not in said.split()

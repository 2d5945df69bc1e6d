"""The walk-throughs' shell and Python examples run, and do what their text says."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "walkthroughs.md").read_text()
INTERPRETERS = {"python": [sys.executable, "-c"], "sh": ["sh", "-ec"]}


@pytest.fixture
def follow(tmp_path):
    def run(title):
        section = PAGE.partition(f"\n## {title}\n")[2].partition("\n## ")[0]
        path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        return [
            subprocess.check_output(
                [*INTERPRETERS[kind], code], cwd=tmp_path, env=os.environ | path, text=True
            )
            for kind, code in re.findall(r"```(python|sh)\n(.*?)```", section, re.DOTALL)
        ][-1]

    return run


def test_rna_seq(follow, tmp_path):
    # 1,000 genes changed, and many by less than their noise.
    assert 100 < int(follow("RNA-seq").split()[0]) < 1000
    assert "deseq2.csv" in (tmp_path / "genes.html").read_text()


def test_gwas(follow, tmp_path):
    shortlist = follow("GWAS").splitlines()
    assert len(shortlist) == 6
    assert shortlist[0].endswith("eb_mean,eb_lfsr")
    assert json.loads((tmp_path / "trait.json").read_text())["prior"]["pi"] == pytest.approx(0.98, abs=0.01)


def test_ab_tests(follow):
    judged = json.loads(follow("A/B tests").replace("'", '"'))
    assert judged["lower"] < 0.2 < judged["mean"] < 3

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
    (core / "families/quasi_cauchy.py").write_text(example("a family"))
    insert(core / "families/registry.py", '    *_slab("normal"),', '*_slab("quasi_cauchy"),\n')
    insert(core / "request.py", "    parameter_intervals: bool", example("an option"))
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


def test_the_option_and_the_output_reach_the_command(python):
    options = ["--prior", '{"family": "normal", "sigma": 1}', "--outputs", "expected_gain", "--cost", "0.5"]
    table = python("-m", "ebshrink", "estimate", "-", *options, input="beta,se\n4,1\n3,0\n")
    assert [float(line.split(",")[-1]) for line in table.splitlines()[1:]] == [1.5, 2.5]


def test_all_three_reach_the_service(python):
    document = json.loads(python("-m", "ebshrink.api.openapi"))
    schemas = document["components"]["schemas"]
    assert "cost" in schemas["EstimateRequest"]["properties"]
    assert "cost" in [each["name"] for each in document["paths"]["/v1/tables"]["post"]["parameters"]]
    assert "expected_gain" in schemas["Posterior"]["properties"]
    assert "point_quasi_cauchy" in schemas["Prior"]["properties"]["family"]["enum"]

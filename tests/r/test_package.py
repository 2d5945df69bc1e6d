"""The R package builds, and passes `R CMD check` with its tests, examples and vignette."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import ebshrink

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "clients" / "r"
NEEDED = "c('reticulate', 'testthat', 'litedown')"


def run(*command, folder, **environment):
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable} | environment
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    has_packages = f"stopifnot({NEEDED} %in% .packages(TRUE), packageVersion('reticulate') >= '1.41')"
    if not shutil.which("R") or run("Rscript", "-e", has_packages, folder=folder).returncode:
        pytest.skip("the R package is tested only with R on PATH, and reticulate 1.41, testthat and litedown")
    built = run("R", "CMD", "build", str(PACKAGE), folder=folder)
    assert built.returncode == 0, built.stdout + built.stderr
    # With no repository to look in, the check needs no network.
    (folder / "profile").write_text("options(repos = character())\n")
    offline = {"R_PROFILE_USER": str(folder / "profile"), "_R_CHECK_FORCE_SUGGESTS_": "false"}
    archive = f"ebshrink_{ebshrink.__version__}.tar.gz"
    result = run("R", "CMD", "check", "--no-manual", "--no-vignettes", archive, folder=folder, **offline)
    return folder / "ebshrink.Rcheck", result.stdout + result.stderr


def test_the_check_finds_nothing(checked):
    folder, said = checked
    assert "Status: OK" in said, said
    assert re.search(
        r"FAIL 0 \| WARN 0 \| SKIP \d \| PASS \d\d", (folder / "tests/testthat.Rout").read_text()
    )


def test_a_python_without_the_libraries_is_told_what_to_do(checked, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    python = str(tmp_path / "bare/bin/python")
    code = "ebshrink::eb_estimate(1, 1)"
    said = run(
        "Rscript", "-e", code, folder=tmp_path, R_LIBS=str(checked[0]), RETICULATE_PYTHON=python
    ).stderr
    assert "No module named" in said and f"'{python}' -m pip install ." in said


def test_it_asks_for_just_the_libraries_that_it_loads():
    listed = re.search(r"requirements <- c\((.*?)\)", (PACKAGE / "R/python.R").read_text(), re.DOTALL)[1]
    listed = re.findall(r'"(.*?)"', listed)
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(listed) <= set(declared)
    modules = "ebshrink.r.tables, ebshrink.r.ebnm, ebshrink.findings.joint"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    names = {
        each: re.match(r"[\w-]+", each)[0].removeprefix("python-").replace("-", "_") for each in declared
    }
    assert set(listed) == {each for each, name in names.items() if name in loaded}

"""`--total`."""

import json

import numpy as np
import pytest

import ebshrink


def test_it_is_the_functions_total(folder, command, rows):
    code, _, messages = command("in.csv", "--total", "dof", "--level", 0.8, "--summary", "fit.json")
    wanted = ebshrink.total(*rows, weights=5 + np.arange(400) % 3, level=0.8)
    assert code == 0
    assert json.loads((folder / "fit.json").read_text())["total"] == pytest.approx(wanted.figures())
    assert f"Total: {wanted.mean:.6g}" in messages
    assert command("in.csv", "--prior", "fit.json")[0] == 0


def test_each_group_has_its_own(folder, command, rows):
    command("in.csv", "--total", 1, "--group-by", "arm", "--summary", "fit.json")
    z, s = rows
    found = [group["total"] for group in json.loads((folder / "fit.json").read_text())["groups"]]
    assert found == [pytest.approx(ebshrink.total(z[arm::2], s[arm::2]).figures()) for arm in (0, 1)]


def test_an_empty_weight_is_named(folder, command):
    (folder / "gap.csv").write_text("beta,se,shipped\n1,1,1\n2,1,\n")
    code, _, messages = command("gap.csv", "--total", "shipped")
    assert code != 0
    assert "line 3" in messages
    assert "0 leaves a row out" in messages


def test_dask_refuses_it(folder, command):
    code, _, messages = command("in.csv", "--total", 1, "-o", "parts/")
    assert code != 0
    assert "--total needs all the rows in memory" in messages

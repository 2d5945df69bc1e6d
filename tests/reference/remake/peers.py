"""Answers of installed R packages, which peers.R calls."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

from tests.reference.remake.optima import usable_rows


def answers(job, case):
    command = [os.environ.get("RSCRIPT", "Rscript"), Path(__file__).with_name("peers.R"), job]
    return json.loads(subprocess.check_output(command, input=json.dumps(case), text=True))


def ashr(case, _):
    for name, answer in answers("ashr", case).items():
        yield name, answer, 5e-3 if name == "log_likelihood" else 1e-3


def ebnm(case, _):
    z, s, _ = usable_rows(case)
    rows = {"z": z.tolist(), "s": s.tolist(), "fits": list(case["ebnm"])}
    for name, answer in answers("ebnm", rows).items():
        yield f"ebnm/{name}", answer, 0.05


def meta_regression(case, _):
    largest = np.array([1, *(np.abs(x).max() for x in case["covariates"].values())])
    allowed = {
        "log_likelihood": 1e-4,
        "tau2": 1e-3 * case["tau2"],
        # Together they may move a row's mode by 1e-4.
        "coef": 1e-4 / len(largest) / largest,
        "blup": 1e-3 * (1 / case["tau2"] + 1 / np.square(case["s"])) ** -0.5,
    }
    for name, answer in answers("meta_regression", case).items():
        yield name, answer, allowed[name]


def population(case, label):
    for name, answer in answers("population", case | {"is_biased": label.startswith("bias")}).items():
        yield name, answer, 0.005 if name == "i2" else 2e-3 * abs(case[name])


def mashr(case, _):
    found = answers("mashr", case)
    components = found.pop("components")
    for name, answer in found.items():
        yield name, answer, 0.01 if name == "plain_log_likelihood" else 1e-8
    # The posteriors above are under these, so they are held as closely.
    old, new = (
        [np.append(each["covariance"], each["weight"]) for each in listed]
        for listed in (case["components"], components)
    )
    is_same = len(old) == len(new) and np.allclose(old, new, rtol=0, atol=1e-8)
    yield "components", case["components"] if is_same else components, 0

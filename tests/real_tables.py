"""Reads the real tables without the product's own reader."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
from scipy.special import ndtri


def reference(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


def read_columns(folder, case):
    """The z and s of one entry of real_fits.json, with NaN for what is missing."""
    path = folder / case["file"]
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", errors="replace") as text:
        rows = list(csv.DictReader(text, delimiter="\t" if ".tsv" in path.name else ","))

    def column(name):
        return np.array([np.nan if row[name] in ("", "NA") else float(row[name]) for row in rows])

    z = column(case["z"])
    if "P.Value" in str(case["s"]):
        return z, np.abs(z / ndtri(column("P.Value") / 2))
    return z, column(case["s"]) if isinstance(case["s"], str) else np.full(len(z), float(case["s"]))

"""The command line against its floors, as whole processes: `python -m benchmarks.files`."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

# The least that Arrow must do for the same output: keep the cells as text, add six columns of doubles,
# write without quotes. Buffers are used because `pa.array` would import pandas and flatter us.
ARROW_ALONE = """
import sys, numpy as np, pyarrow as pa, pyarrow.csv as csv
names = open(sys.argv[1]).readline().strip().split(",")
text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
table = csv.read_csv(sys.argv[1], convert_options=text)
for index, values in enumerate(np.load(sys.argv[3], mmap_mode="r")):
    column = pa.Array.from_buffers(pa.float64(), len(values), [None, pa.py_buffer(values)])
    table = table.append_column(f"eb_{index}", column)
csv.write_csv(table, sys.argv[2], csv.WriteOptions(quoting_style="none"))
"""


def write_gwas(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    s = random.uniform(0.01, 0.1, rows)
    z = random.laplace(0, 0.1, rows) * (random.random(rows) < 0.1) + random.normal(0, s)
    columns = {
        "rsid": [f"rs{row}" for row in range(rows)],
        "chromosome": random.integers(1, 23, rows),
        "position": random.integers(1, 10**8, rows),
        "effect_allele": random.choice(list("ACGT"), rows),
        "other_allele": random.choice(list("ACGT"), rows),
        "frequency": random.random(rows).round(4),
        "beta": z.round(6),
        "standard_error": s.round(6),
        "p_value": random.random(rows).round(6),
        "n": random.integers(10**4, 10**5, rows),
    }
    with path.open("wb") as file:
        file.write(",".join(columns).encode() + b"\n")
        bare = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        pyarrow.csv.write_csv(pa.table(columns), file, bare)


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode:
        sys.exit(run.stderr)
    return time.perf_counter() - start


def compare(work: str, ours: list[str], floor_name: str, floor: list[str], target: int, repeats: int) -> None:
    seconds(ours), seconds(floor)  # fill the caches
    pairs = [(seconds(ours), seconds(floor)) for _ in range(repeats)]  # in turn, to share any noise
    mine, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(f"| {work} | {mine:.2f} s | {floor_name} | {theirs:.2f} s | {mine / theirs:.2f} | ≤ {target} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    ebshrink = str(Path(sys.executable).with_name("ebshrink"))
    print("| Work | ebshrink | Floor | Its time | Ratio | Target |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        # Time compiled modules, as pip installs them, whatever this environment's installer did.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = folder
        source, output, posterior = (str(Path(folder, name)) for name in ("in.csv", "out.csv", "eb.npy"))
        write_gwas(Path(source), arguments.rows)
        ours = [ebshrink, "estimate", source, "-o", output]
        seconds(ours)
        np.save(posterior, [column.to_numpy() for column in pyarrow.csv.read_csv(output).columns[10:]])
        floor = [sys.executable, "-c", ARROW_ALONE, source, output, posterior]
        work = f"CSV to CSV, {arguments.rows:,} rows × 10 columns"
        compare(work, ours, "pyarrow reading and writing", floor, 2, arguments.repeats)
        scipy = [sys.executable, "-c", "import scipy.optimize"]
        compare("`--help`", [ebshrink, "--help"], "`import scipy.optimize`", scipy, 1, arguments.repeats)


if __name__ == "__main__":
    main()

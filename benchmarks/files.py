"""The command against its floors, and workbooks against a release: `python -m benchmarks.files`."""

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

# Writes 16 columns, and reads the workbook that the first run wrote, without and with the service's limits.
WORKBOOK = """
import io, pathlib, sys, time
import ebshrink.tables.workbook, ebshrink.tables.workbook_output
from ebshrink.tables import limits, options, reading, shrink, writing

def timed(function, *arguments):
    start = time.process_time()
    function(*arguments)
    print(time.process_time() - start)

source, book = map(pathlib.Path, sys.argv[1:])
asked = options.TableOptions(outputs="mean,sd,lfsr,median,lower,upper")
timed(writing.write_table, shrink.shrink_table(source.read_bytes(), asked), "xlsx", sink := io.BytesIO())
book.exists() or book.write_bytes(sink.getvalue())
timed(reading.read_table, book.read_bytes(), asked)
timed(reading.read_table, book.read_bytes(), asked, limits.Limits(2**30, 2**30, 2**30))
"""
WORKBOOK_TARGETS = {"Write": 2, "Read": 5, "Read under the service's limits": 5}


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


def time_workbook(source: str, released: str | None, repeats: int) -> None:
    """Each run is a process of its own, which imports the package from `released` or else from here."""

    def run(path: str | None) -> list[float]:
        environment = os.environ | ({"PYTHONPATH": path} if path else {})
        command = [sys.executable, "-c", WORKBOOK, source, f"{source}.xlsx"]
        return [float(each) for each in subprocess.check_output(command, env=environment).split()]

    runs = np.median(
        [[run(path) for path in dict.fromkeys([None, released])] for _ in range(repeats)], axis=0
    )
    print("\n| xlsx, CPU time | ebshrink | Released | Times as fast | Target |\n|---|---|---|---|---|")
    for (work, target), (mine, *theirs) in zip(WORKBOOK_TARGETS.items(), runs.T, strict=True):
        other = f"{theirs[0]:.2f} s | {theirs[0] / mine:.1f}" if theirs else "not given | "
        print(f"| {work} | {mine:.2f} s | {other} | ≥ {target} |")


def time_command(rows: int, repeats: int) -> None:
    ebshrink = str(Path(sys.executable).with_name("ebshrink"))
    print("| Work | ebshrink | Floor | Its time | Ratio | Target |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        # Time compiled modules, as pip installs them, whatever this environment's installer did.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = folder
        source, output, posterior = (str(Path(folder, name)) for name in ("in.csv", "out.csv", "eb.npy"))
        write_gwas(Path(source), rows)
        ours = [ebshrink, "estimate", source, "-o", output]
        seconds(ours)
        np.save(posterior, [column.to_numpy() for column in pyarrow.csv.read_csv(output).columns[10:]])
        floor = [sys.executable, "-c", ARROW_ALONE, source, output, posterior]
        work = f"CSV to CSV, {rows:,} rows × 10 columns"
        compare(work, ours, "pyarrow reading and writing", floor, 2, repeats)
        scipy = [sys.executable, "-c", "import scipy.optimize"]
        compare("`--help`", [ebshrink, "--help"], "`import scipy.optimize`", scipy, 1, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**6, help="Of the CSV; 0 leaves it out.")
    parser.add_argument("--sheet-rows", type=int, default=10**5, help="Of the workbook; 0 leaves it out.")
    parser.add_argument(
        "--released", metavar="FOLDER", help="Another version's `service` folder, to compare."
    )
    parser.add_argument("--repeats", type=int, default=5, help="The workbook takes three at most.")
    arguments = parser.parse_args()
    if arguments.rows:
        time_command(arguments.rows, arguments.repeats)
    if arguments.sheet_rows:
        with tempfile.TemporaryDirectory() as folder:
            write_gwas(source := Path(folder, "in.csv"), arguments.sheet_rows)
            time_workbook(str(source), arguments.released, min(arguments.repeats, 3))


if __name__ == "__main__":
    main()

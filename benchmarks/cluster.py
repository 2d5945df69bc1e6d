"""Many Parquet files against the least that Dask must do: `python -m benchmarks.cluster`."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

ROWS_IN_A_FILE = 10**6
# The input, and one output of the input's columns and six more.
DISK_BYTES_A_ROW = 130

# Reads the input twice, and writes it with six more columns of doubles, with the command's writer settings.
DASK_ALONE = """
import sys, dask.dataframe as dd
frame = (dd.read_csv if sys.argv[1].endswith(".csv") else dd.read_parquet)(sys.argv[1])
frame.map_partitions(lambda rows: len(rows)).compute()
added = {f"eb_{index}": frame.beta * (index + 1.1) for index in range(6)}
frame.assign(**added).to_parquet(sys.argv[2], write_index=False, use_dictionary=["variant"])
"""


def write_input(folder: Path, rows: int, as_csv: bool) -> Path:
    """One CSV file, or a folder of Parquet files."""
    target = folder / ("all.csv" if as_csv else "parts")
    for index, start in enumerate(range(0, rows, ROWS_IN_A_FILE)):
        random, count = np.random.default_rng(index), min(ROWS_IN_A_FILE, rows - start)
        s = np.exp(random.normal(-3, 0.5, count))
        z = random.laplace(0, 0.1, count) * (random.random(count) < 0.1) + random.normal(0, s)
        table = pa.table({"variant": np.arange(start, start + count), "beta": z, "se": s})
        if as_csv:
            with target.open("ab") as file:
                pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=index == 0))
        else:
            target.mkdir(exist_ok=True)
            pq.write_table(table, target / f"{index}.parquet", use_dictionary=False)
    return target


def measured(command: list[str], output: Path) -> tuple[float, float, float]:
    """Seconds, peak memory and output size, both in GB. Each command is one process."""
    os.sync()
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(messages)
    size = sum(path.stat().st_size for path in output.iterdir())
    shutil.rmtree(output)
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, size / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, nargs="+", default=[2e7, 2e8])
    parser.add_argument("--folder", default=tempfile.gettempdir(), help="Where the data are made.")
    parser.add_argument("--csv", action="store_true", help="Make the input one CSV file.")
    arguments = parser.parse_args()
    needed, free = max(arguments.rows) * DISK_BYTES_A_ROW, shutil.disk_usage(arguments.folder).free
    if free < needed:
        sys.exit(f"{arguments.folder} has {free / 1e9:.0f} GB free, and this needs {needed / 1e9:.0f} GB")
    print("| Rows | ebshrink | Per 10⁶ rows | Peak memory | Output | Dask alone | Its output | Ratio (≤ 2) |")
    print("|---" * 8 + "|")
    for rows in map(int, arguments.rows):
        with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
            # Time compiled modules, as pip installs them, whatever this environment's installer did.
            os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
            os.environ["PYTHONPYCACHEPREFIX"] = name
            subprocess.run([sys.executable, "-c", "import ebshrink.cli.parts, dask.dataframe"], check=True)
            parts, output = write_input(Path(name), rows, arguments.csv), Path(name, "out")
            ours = [sys.executable, "-m", "ebshrink", "estimate", str(parts), "-o", f"{output}/"]
            seconds, memory, size = measured(ours, output)
            floor, _, floor_size = measured(
                [sys.executable, "-c", DASK_ALONE, str(parts), str(output)], output
            )
        print(
            f"| {rows:,} | {seconds:.1f} s | {seconds / rows * 1e6:.2f} s | {memory:.2f} GB | {size:.1f} GB "
            f"| {floor:.1f} s | {floor_size:.1f} GB | {seconds / floor:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""This version beside another, in one run: `python -m benchmarks.release FOLDER`.

FOLDER holds the other version's package, as `service` does here.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

FOUR = ["lower", "upper", "s_value", "q_value"]
SECONDS, LONG_SECONDS = 1.0, 1.5
# Each case's rows, shape of data, rows in a group, and keywords.
CASES = {
    **{f"The default, {n:,} rows": (n, "usual", 0, {}) for n in (10**3, 10**6)},
    **{
        f"`lower`, `upper`, `s_value` and `q_value`, {n:,} rows": (n, "usual", 0, {"outputs": FOUR})
        for n in (10**3, 10**4, 10**5, 10**6)
    },
    "10,000 groups of 100": (10**6, "usual", 100, {}),
    "1,000 groups of 100, with intervals and `q_value`": (10**5, "usual", 100, {"outputs": FOUR}),
    **{
        f"`{name}`, 10,000 rows": (10**4, "usual", 0, {"prior": name}) for name in ("point_student_t", "auto")
    },
    **{
        f"`{name}`, 1,000,000 rows, {shape}": (10**6, shape, 0, {"prior": name})
        for name in ("npmle", "unimodal")
        for shape in ("Cauchy tails", "s over six orders")
    },
}


def rows(n, shape):
    rng = np.random.default_rng(n + 20)
    s = 10 ** rng.uniform(-3, 3, n) if shape == "s over six orders" else np.exp(rng.normal(0, 0.5, n))
    slab = rng.standard_cauchy(n) if shape == "Cauchy tails" else rng.laplace(0, 2, n)
    return rng.normal(slab * (rng.random(n) > 0.8), s), s


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_cases():
    """In whichever version is on the path. A long call is timed once, and others after a call to warm up."""
    import ebshrink

    for n, shape, size, keywords in CASES.values():
        columns = [*rows(n, shape), *([np.arange(n) // size] if size else [])]
        function = ebshrink.estimate_grouped if size else ebshrink.estimate

        def call(function=function, columns=columns, keywords=keywords):
            return function(*columns, **keywords)

        seconds = [seconds_of(call)]
        if seconds[0] < LONG_SECONDS:
            seconds = [seconds_of(call)]
            while sum(seconds) < SECONDS:
                seconds.append(seconds_of(call))
        print(median(seconds))


def times_in(folder, table):
    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(folder)}
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, check=True)

    def whole_process(*arguments):
        return median(seconds_of(lambda: run(*arguments)) for _ in range(5))

    return [
        *map(float, run("-P", __file__, "--child", folder).stdout.split()),
        whole_process("-c", "import ebshrink; ebshrink.estimate([0.3, -1.2, 6.1], 1)"),
        whole_process("-m", "ebshrink", "estimate", table),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return time_cases()
    with tempfile.NamedTemporaryFile(suffix=".csv") as table:
        np.savetxt(table.name, np.transpose(rows(100, "usual")), delimiter=",", header="beta,se", comments="")
        theirs, ours = (
            times_in(each, table.name) for each in (arguments.folder, Path(__file__).parents[1] / "service")
        )
    print("| Work | This version | The other | Faster by |\n|---|---|---|---|")
    names = [*CASES, "`import ebshrink` and a first small call", "The command, on 100 rows"]
    for name, new, old in zip(names, ours, theirs, strict=True):
        print(f"| {name} | {new * 1e3:,.1f} ms | {old * 1e3:,.1f} ms | {old / new:.1f}× |")
    return None


if __name__ == "__main__":
    main()

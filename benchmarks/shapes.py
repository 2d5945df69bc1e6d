"""ebshrink against itself: other shapes of data, other families, and memory.

python -m benchmarks.shapes [shapes] [families] [costly] [memory]
"""

import sys
import tracemalloc
from functools import partial

import numpy as np

import ebshrink
from benchmarks.load_server import print_table, simulated
from benchmarks.peers import timed

SIZES = (10**2, 10**4, 10**6)


def shapes_of_data(n):
    rng = np.random.default_rng(n + 7)
    s, noise, slab, chance = (
        np.exp(rng.normal(0, 0.5, n)),
        rng.standard_normal(n),
        rng.laplace(0, 2, n),
        rng.random(n),
    )
    effects, wide = slab * (chance > 0.8), 10 ** rng.uniform(-3, 3, n)
    z = effects + s * noise
    return {
        "usual": {"z": z, "s": s},
        "equal s": {"z": effects + noise, "s": 1},
        "s over six orders": {"z": effects + wide * noise, "s": wide},
        "all null": {"z": s * noise, "s": s},
        "no nulls": {"z": slab + s * noise, "s": s},
        "very sparse": {"z": 4 * slab * (chance < 10 / n) + s * noise, "s": s},
        "heavy tails": {"z": rng.standard_cauchy(n) * (chance > 0.8) + s * noise, "s": s},
        "far from zero, mode estimated": {"z": z + 1e4, "s": s, "prior": {"mode": "estimate"}},
        "heavy ties": {"z": z.round(), "s": s.round(1) + 0.1},
        "30% missing": {"z": np.where(rng.random(n) < 0.3, np.nan, z), "s": s},
    }


def families(n):
    rows = simulated(n, seed=n + 8)
    names = [each.family for each in ebshrink.priors().families if each.family != "mixture"]
    return {f"`{name}`": lambda name=name: ebshrink.estimate(**rows, prior=name) for name in names}


def shapes(n):
    return {name: lambda given=given: ebshrink.estimate(**given) for name, given in shapes_of_data(n).items()}


def print_costly():
    """The slowest families, on the data that are hardest for them."""
    hard = ("heavy tails", "s over six orders")
    cases = [(name, shape, 10**4) for name in ("point_student_t", "auto") for shape in ("usual", *hard)]
    cases += [(name, shape, 10**6) for name in ("unimodal", "npmle") for shape in hard]
    cells = []
    for name, shape, n in cases:
        seconds = timed(partial(ebshrink.estimate, **shapes_of_data(n)[shape], prior=name), 1)[0]
        cells.append([f"`{name}`", shape, f"{n:,}", f"{seconds * 1e3:,.0f} ms"])
    print_table(["Prior", "Data", "Rows", "Time"], cells)


def print_times(title, calls_at):
    """A table of times, each also as a multiple of the first row's."""
    sizes = [{name: timed(call, 0.3)[0] for name, call in calls_at(n).items()} for n in SIZES]
    first = next(iter(sizes[0]))
    cells = [
        [name, *(f"{size[name] * 1e3:,.1f} ms ({size[name] / size[first]:.1f}×)" for size in sizes)]
        for name in sizes[0]
    ]
    print_table([title, *(f"{n:,} rows" for n in SIZES)], cells)
    print()


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def print_memory():
    rows = simulated(10**7)
    column = rows["z"].nbytes
    ratio = (2 * column + peak_bytes(lambda: ebshrink.estimate(**rows))) / (8 * column)
    peaks = {name: peak_bytes(call) for name, call in families(10**6).items()}
    most = max(peaks, key=peaks.get)
    cells = [
        ["10⁷ rows, peak over the input and output arrays", f"{ratio:.2f}×"],
        [f"10⁶ rows, the hungriest family ({most})", f"{peaks[most] / 1e6:.0f} MB"],
    ]
    print_table(["Memory", "Measured"], cells)


if __name__ == "__main__":
    for suite in sys.argv[1:] or ["shapes", "families", "costly", "memory"]:
        if suite == "memory":
            print_memory()
        elif suite == "costly":
            print_costly()
        else:
            print_times(suite.title(), {"shapes": shapes, "families": families}[suite])

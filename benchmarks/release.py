"""What a user waits for, in this version and in others: `python -m benchmarks.release [FOLDER ...]`.

Each FOLDER holds another version's package, as `service` does here. Every case runs in processes of its own,
and the versions take turns.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

ROOT = Path(__file__).parents[1]
ROUNDS, SECONDS = 3, 0.5
INTERVALS = {"outputs": ["mean", "lower", "upper", "s_value"]}
RANKS = {"outputs": ["rank", "rank_lower", "rank_upper"]}
# Each case's rows, rows in a group, and keywords.
REQUESTS = {
    "HTTP, 10 rows": (10, 0, {}),
    "HTTP, 1,000 rows": (10**3, 0, {}),
    "HTTP, 100 groups of 100": (10**4, 100, {}),
}
FIRST_CALL = "A process's first call, 1,000,000 rows"
CALLS = {
    FIRST_CALL: (10**6, 0, {}),
    **{f"The default, {n:,} rows": (n, 0, {}) for n in (10**3, 10**6)},
    **{f"Intervals and `s_value`, {n:,} rows": (n, 0, INTERVALS) for n in (10**3, 10**4, 10**5, 10**6)},
    "10,000 groups of 100": (10**6, 100, {}),
    "1,000 groups of 100, with intervals and `s_value`": (10**5, 100, INTERVALS),
    "Ranks of 1,000,000 counts, with intervals": (10**6, 0, RANKS),
}
COMMAND = "The command, on 100 rows"


def fields(n, size, keywords, seed):
    rng = np.random.default_rng([n, seed])
    if keywords is RANKS:
        trials = np.ceil(rng.lognormal(5, 1, n)).astype(int)
        return {"events": rng.binomial(trials, rng.beta(4, 60, n)), "trials": trials, **keywords}
    s = np.exp(rng.normal(0, 0.5, n))
    z = rng.normal(rng.laplace(0, 2, n) * (rng.random(n) > 0.8), s)
    return {"z": z, "s": s, **keywords} | ({"group": np.arange(n) // size} if size else {})


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def typical_seconds(call_for, seed):
    """The median over calls that fill `SECONDS`, each on rows of its own."""
    seconds = []
    while sum(seconds) < SECONDS:
        seconds.append(seconds_of(call_for(1000 * seed + len(seconds))))
    return median(seconds)


def time_here(name, seed):
    """In whichever version is on the path."""
    import ebshrink

    _, size, keywords = CALLS[name]
    if keywords is RANKS and not hasattr(ebshrink, "estimate_counts"):
        return np.nan
    function = getattr(ebshrink, "estimate" + "_counts" * (keywords is RANKS) + "_grouped" * bool(size))

    def call_for(seed):
        return partial(function, **fields(*CALLS[name], seed))

    return seconds_of(call_for(seed)) if name == FIRST_CALL else typical_seconds(call_for, seed)


def run_in(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.check_output([sys.executable, *arguments], env=environment, stderr=subprocess.DEVNULL)


def time_call(name, folder, seed):
    return float(run_in(folder, "-P", __file__, "--child", name, "--seed", str(seed)))


def time_request(name, server, seed):
    from benchmarks.load_server import as_json, post

    connection, path = server.connect(), "/v1/estimate" + "/grouped" * bool(REQUESTS[name][1])

    def answer(body):
        status, content = post(connection, body, path)
        assert status == 200, content

    return typical_seconds(lambda seed: partial(answer, as_json(fields(*REQUESTS[name], seed))), seed)


def time_command(folder, seed):
    with tempfile.NamedTemporaryFile(suffix=".csv") as table:
        columns = list(fields(100, 0, {}, seed).values())
        np.savetxt(table.name, np.transpose(columns), delimiter=",", header="beta,se", comments="")
        return seconds_of(partial(run_in, folder, "-m", "ebshrink", "estimate", table.name))


def print_row(name, timer, versions, seed):
    rounds = [[timer(each, seed + turn) for each in versions] for turn in range(ROUNDS)]
    ours, *others = np.median(rounds, axis=0)
    cells = [f"{each * 1e3:,.1f} ms ({each / ours:.2f}×)" if each > 0 else "" for each in others]
    print(f"| {' | '.join([name, f'{ours * 1e3:,.1f} ms', *cells])} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--only", default="", help="A part of the names of the cases to run.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return print(time_here(arguments.child, arguments.seed))
    from benchmarks.load_server import SERVICE, print_table, running_server

    folders = [ROOT / "service", *arguments.folders]
    print_table(["Work", "This version", *map(str, arguments.folders)], [])
    if names := [name for name in REQUESTS if arguments.only in name]:
        with ExitStack() as stack:
            commands = (("env", f"PYTHONPATH={each}", *SERVICE) for each in folders)
            servers = [stack.enter_context(running_server(each)) for each in commands]
            for name in names:
                print_row(name, partial(time_request, name), servers, arguments.seed)
    for name, timer in ({name: partial(time_call, name) for name in CALLS} | {COMMAND: time_command}).items():
        if arguments.only in name:
            print_row(name, timer, folders, arguments.seed)
    return None


if __name__ == "__main__":
    main()

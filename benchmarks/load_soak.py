"""32 clients with mixed sizes and families: every answer is checked, and memory is watched."""

import argparse
import random
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import ebshrink
from benchmarks.load_server import as_json, post, print_table, running_server, simulated

CLIENTS = 32
FAMILIES = (
    "point_laplace",
    "point_normal",
    "normal",
    "horseshoe",
    "normal_scale_mixture",
    "unimodal",
    "npmle",
)
# Rows, and how often such a request is sent.
SIZES = {10: 20, 1000: 50, 10_000: 15, 100_000: 4}
PERIODS = 4


def cases() -> tuple[list[tuple[bytes, bytes]], list[float]]:
    """Bodies, each with its own data, beside the answers worked out in process; and their weights."""
    plan = [(rows, family, weight) for rows, weight in SIZES.items() for family in FAMILIES]
    plan.append((10**6, "point_laplace", 7))
    requests = [simulated(rows, seed) | {"prior": family} for seed, (rows, family, _) in enumerate(plan)]
    pairs = [(as_json(request), as_json(ebshrink.estimate(**request).to_dict())) for request in requests]
    return pairs, [weight for *_, weight in plan]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    pairs, weights = cases()

    with running_server(workers=arguments.workers) as server, ThreadPoolExecutor(CLIENTS) as pool:
        end = time.monotonic() + arguments.seconds

        def client(seed: int) -> Counter[str]:
            rng, connection, outcomes = random.Random(seed), server.connect(), Counter[str]()
            while time.monotonic() < end:
                body, expected = rng.choices(pairs, weights)[0]
                status, answer = post(connection, body)
                outcomes["right" if answer == expected else "busy" if status == 503 else "wrong"] += 1
                time.sleep(1 if status == 503 else 0)
            return outcomes

        clients = [pool.submit(client, seed) for seed in range(CLIENTS)]
        memory = []
        while time.monotonic() < end:
            memory.append(server.memory() / 2**20)
            time.sleep(0.2)
        outcomes = sum((each.result() for each in clients), Counter[str]())

    length = len(memory) // PERIODS
    medians = [statistics.median(memory[period * length :][:length]) for period in range(PERIODS)]
    print_table(
        ["200, equal to in process", "503", "Anything else", "Median MiB, by quarter", "Peak MiB"],
        [
            [
                outcomes["right"],
                outcomes["busy"],
                outcomes["wrong"],
                ", ".join(f"{each:.0f}" for each in medians),
                f"{max(memory):.0f}",
            ]
        ],
    )
    raise SystemExit(outcomes["wrong"] > 0)


if __name__ == "__main__":
    main()

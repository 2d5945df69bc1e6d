"""Do an experiment's chances mean what they say, and what does the shared control buy? Seeded simulations.

python -m benchmarks.arms [calibration] [speed] [--seed 0]
"""

import argparse
import time

import numpy as np
import orjson

import ebshrink
from benchmarks.load_server import running_server

LEVEL = 0.9
DEPARTURES = {
    "N(0, 1)": lambda rng, shape: rng.normal(0, 1, shape),
    "N(0, 0.5²)": lambda rng, shape: rng.normal(0, 0.5, shape),
    "N(−0.5, 1)": lambda rng, shape: rng.normal(-0.5, 1, shape),
    "Laplace, mean size 1": lambda rng, shape: rng.laplace(0, 1, shape),
    "30% N(0, 2²)": lambda rng, shape: rng.normal(0, 2, shape) * (rng.random(shape) < 0.3),
    "0.6 · t₃": lambda rng, shape: 0.6 * rng.standard_t(3, shape),
}
OUTPUTS = ["mean", "lower", "upper", "s_value", "probability_above", "probability_best"]


def simulate(truth, is_exchangeable, experiments, arms=4, seed=0):
    """The true lifts, of shape (experiments, arms) with the controls first, and the request."""
    rng = np.random.default_rng([seed, experiments, arms, is_exchangeable, *truth.encode()])
    departure = DEPARTURES[truth](rng, (experiments, arms))
    departure[:, 0] *= is_exchangeable
    s = np.exp(rng.uniform(-0.3, 0.3, (experiments, 1))) + np.zeros(arms)
    z = rng.normal(rng.normal(50, 10, (experiments, 1)) + departure, s)
    labels = {"experiment": np.arange(experiments).repeat(arms), "arm": np.tile(np.arange(arms), experiments)}
    return departure - departure[:, :1], labels | {"z": z.ravel(), "s": s.ravel(), "control": "0"}


def is_best(lift):
    """Arms that tie share it."""
    at_top = lift == lift.max(axis=1, keepdims=True)
    return at_top / at_top.sum(axis=1, keepdims=True)


def largest_gap(chance, outcome, least=2000):
    """Between the mean chance and the share of outcomes, over tenths of the scale that hold enough arms."""
    bins = np.minimum(10 * chance.ravel(), 9).astype(int)
    counts, gaps = np.bincount(bins), np.bincount(bins, (chance - outcome).ravel())
    return np.abs(gaps[counts >= least] / counts[counts >= least]).max()


def independent_winners(request, arms):
    """The arms that are over 90% sure to be best, if the lifts are shrunk and raced as independent rows."""
    z, s = (request[name].reshape(-1, arms) for name in ("z", "s"))
    lift, error = (z[:, 1:] - z[:, :1]).ravel(), np.hypot(s[:, 1:], s[:, :1]).ravel()
    draws = ebshrink.draws(lift, error, count=400).draws.reshape(len(z), arms - 1, -1)
    with_control = np.concatenate([0 * draws[:, :1], draws], axis=1)
    return int((is_best(with_control).mean(axis=2) > 0.9).sum())


def calibration(seed, experiments=50_000, arms=4):
    print("| Departures | Control | Family | Best | Above | Sure winners | Independent | Covered | Wrong |")
    for truth in DEPARTURES:
        for is_exchangeable in (False, True):
            lift, request = simulate(truth, is_exchangeable, experiments, arms, seed)
            result = ebshrink.estimate_arms(**request, outputs=OUTPUTS, level=LEVEL)
            found = {name: column.reshape(lift.shape) for name, column in result.posterior.items()}
            own = {name: column[:, 1:] for name, column in found.items()}
            is_covered = (own["lower"] <= lift[:, 1:]) & (lift[:, 1:] <= own["upper"])
            is_wrong = (own["mean"] * lift[:, 1:] <= 0)[own["s_value"] <= 1 - LEVEL]
            cells = [
                truth,
                "exchangeable" if is_exchangeable else "true",
                f"{result.prior.family}, {result.prior.arms['control_share']:g}",
                f"{100 * largest_gap(found['probability_best'], is_best(lift)):.1f}",
                f"{100 * largest_gap(own['probability_above'], lift[:, 1:] > 0):.1f}",
                f"{(found['probability_best'] > 0.9).sum():,}",
                f"{independent_winners(request, arms):,}",
                f"{100 * is_covered.mean():.1f}",
                f"{100 * is_wrong.sum() / max(len(is_wrong), 1):.1f}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


def seconds(call, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def speed(seed):
    rng = np.random.default_rng(seed)

    def default_fit(rows):
        s = np.exp(rng.uniform(-0.3, 0.3, rows))
        z = rng.normal(DEPARTURES["30% N(0, 2²)"](rng, rows), s)
        return seconds(lambda: ebshrink.estimate(z, s))

    for truth in ("30% N(0, 2²)", "N(0, 1)"):
        for is_exchangeable in (False, True):
            _, request = simulate(truth, is_exchangeable, 100_000, seed=seed)
            taken, base = seconds(lambda it=request: ebshrink.estimate_arms(**it)), default_fit(400_000)
            kind = "exchangeable" if is_exchangeable else "true control"
            print(f"10⁵ experiments, {truth}, {kind}: {taken:.2f} s, {taken / base:.0f} × the default fit")
    prior, sizes = ebshrink.estimate_arms(**request, outputs=[]).prior, np.geomspace(1e2, 1e6, 100)
    taken = seconds(lambda: ebshrink.plan(prior, sd=30, sample_size=sizes))
    print(f"100 designs: {1e3 * taken:.0f} ms, {taken / default_fit(10**6):.2f} × a fit of 10⁶ rows")
    over_http(prior, {name: request[name][:4] for name in ("arm", "z", "s")}, rng.normal(0, 3, 10))


def over_http(prior, experiment, z):
    bodies = {
        "/v1/estimate/arms": experiment | {"control": "0", "prior": prior.to_dict()},
        "/v1/estimate": {"z": z, "s": 1},
    }
    bodies = {path: orjson.dumps(it, option=orjson.OPT_SERIALIZE_NUMPY) for path, it in bodies.items()}
    with running_server() as server:
        connection = server.connect()

        def post(path):
            connection.request("POST", path, bodies[path])
            response = connection.getresponse()
            assert response.read() and response.status == 200

        rounds = [[seconds(lambda it=path: post(it), 50) for path in bodies] for _ in range(9)]
    taken, base = np.median(rounds, axis=0)
    print(f"One experiment over HTTP: {1e3 * taken:.1f} ms, {taken / base:.1f} × a ten-row estimate")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["calibration", "speed"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for part in arguments.parts:
        {"calibration": calibration, "speed": speed}[part](arguments.seed)

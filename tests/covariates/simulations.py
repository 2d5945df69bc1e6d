"""Rows whose true priors are known: a point mass and a normal, with parameters for each row."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import false_discovery_control, norm

import ebshrink
from tests.real_tables import read_columns

# From a standard normal for each group of eight: its share of real effects, their sd, and the mode.
GROUPS = {
    "small groups": lambda draw: (1.0, 0.7, 3 * draw),
    "sparse groups": lambda draw: (expit(2.5 * draw - 1), 3.0, 0.0),
    "wide groups": lambda draw: (1.0, np.exp(1.2 * draw), 0.0),
}


@dataclass(frozen=True)
class Simulation:
    """`along` orders the rows for their thirds. `best` is the posterior mean under the true priors."""

    z: np.ndarray
    s: np.ndarray
    effect: np.ndarray
    best: np.ndarray
    along: np.ndarray
    covariates: dict
    options: dict = field(default_factory=dict)

    @property
    def keywords(self):
        return {"z": self.z, "s": self.s, "covariates": self.covariates, **self.options}

    @property
    def third(self):
        return self.along.argsort(kind="stable").argsort() * 3 // len(self.z)

    def squared_error(self, estimate):
        return np.mean(np.square(estimate - self.effect))


def simulate(truth, count, seed=0):
    rng = np.random.default_rng([seed, count])
    x, s = rng.standard_normal(count), rng.uniform(0.5, 1.5, count)
    group = np.arange(count) // 8
    by_group = rng.standard_normal(group[-1] + 1)[group]
    real, sd, mode, covariates, options = 1.0, 2.0, 0.0, {"x": x}, {}
    shape = rng.standard_normal(count)
    match truth:
        case "trial":
            real = expit(2 * x - 2)
        case "wavy":
            x = covariates["x"] = rng.random(count)
            real = expit(2.5 * np.sin(6 * np.pi * x) - 1)
        case "follows s":
            x = s = rng.lognormal(0, 0.7, count)
            real, sd, covariates = 0.4, 2 * s, {"s": None}
        case "small groups" | "sparse groups" | "wide groups":
            x, (real, sd, mode), covariates = group, GROUPS[truth](by_group), {"group": group.astype(str)}
            options = {"mode": "estimate"} if truth == "small groups" else {}
        case "trend":
            mode, sd, options = x, 0.5, {"mode": "estimate"}
        case "three":
            covariates |= {"y": rng.standard_normal(count), "w": rng.random(count)}
            real, sd = expit(2 * x - 2 + np.sin(8 * covariates["w"])), 2 * np.exp(0.3 * covariates["y"])
        case "one rich third":
            real, sd = 0.6 * (x > 0.43), 3.0
        case "one rich corner":
            real, sd = 1.0 * (x > 2), 4.0
        case "twin peaks":
            real, sd, shape = expit(1.5 * x - 1), 3.0, np.sign(shape)
        case "heavy tails":
            sd, shape = 0.5 * np.exp(0.7 * x), rng.standard_t(2, count)
        case "useless" | "useless, heavy" | "noise":
            real, covariates = 0.2 * (truth != "noise"), {"x": x, "skewed": rng.lognormal(0, 2, count)}
            covariates |= {
                "tied": rng.poisson(1, count),
                "even": rng.random(count),
                "group": (group % 20).astype(str),
            }
            shape = rng.standard_t(2, count) if truth == "useless, heavy" else shape
    effect = mode + (rng.random(count) < real) * sd * shape
    z = effect + s * rng.standard_normal(count)
    return Simulation(z, s, effect, _posterior(z, s, real, sd, mode)[1], x, covariates, options)


def _posterior(z, s, real, sd, mode):
    """The marginal density and the posterior mean."""
    slab = real * norm.pdf(z, mode, np.hypot(s, sd))
    density = slab + (1 - real) * norm.pdf(z, mode, s) + 1e-300
    return density, mode + slab / density * (z - mode) * sd**2 / (sd**2 + s**2)


def best_for_groups(truth, data):
    """The posterior mean for one who knows how the groups' priors were drawn. No method can beat it."""
    draw = np.linspace(-4.5, 4.5, 91)[:, None]
    density, mean = _posterior(data.z, data.s, *GROUPS[truth](draw))
    weight = softmax(np.log(density).reshape(len(draw), -1, 8).sum(axis=2) - draw**2 / 2, axis=0)
    return (weight.repeat(8, axis=1) * mean).sum(axis=0)


def statements(runs, prior_from=None):
    """At 90% and 10%, for each third and for all the rows: the mean shares covered, false and wrong.

    Then the rows found, over those of Benjamini and Hochberg. `prior_from` gives each run's prior.
    """
    shares, found = [], np.zeros(2)
    for index, data in enumerate(runs):
        keywords = data.keywords
        if prior_from:
            keywords |= {"prior": ebshrink.estimate(**prior_from[index].keywords).prior, "mode": None}
        outputs = ["mean", "lower", "upper", "q_value", "s_value"]
        mean, lower, upper, q, s = ebshrink.estimate(
            **keywords, outputs=outputs, level=0.9
        ).posterior.values()
        events = (lower <= data.effect) & (data.effect <= upper), data.effect == 0, mean * data.effect <= 0
        parts = [*(data.third == each for each in range(3)), data.third >= 0]
        shares.append(
            [
                [event[part & chosen].sum() / max((part & chosen).sum(), 1) for part in parts]
                for event, chosen in zip(events, (True, q <= 0.1, s <= 0.1), strict=True)
            ]
        )
        found += (
            (q <= 0.1).sum(),
            (false_discovery_control(2 * norm.sf(np.abs(data.z / data.s))) <= 0.1).sum(),
        )
    return *np.mean(shares, axis=0), found[0] / max(found[1], 1)


def real_tables(folder):
    cases = {
        "pasilla": {"file": "deseq2_pasilla_writecsv.csv", "z": "log2FoldChange", "s": "lfcSE"},
        "baseball": {"file": "baseball_woba.csv", "z": "x", "s": "s"},
    }
    return {name: read_columns(folder, case) for name, case in cases.items()}


def held_out(z, s, prior):
    """The log-likelihood of each fifth of the rows under the fit to the others."""
    fold = np.random.default_rng(0).permutation(len(z)) % 5
    total = 0.0
    for is_held in (fold == each for each in range(5)):
        fitted = ebshrink.estimate(z[~is_held], s[~is_held], prior=prior, outputs=[]).prior
        total += ebshrink.estimate(z[is_held], s[is_held], prior=fitted, outputs=[]).fit.log_likelihood
    return total

"""Whether the rows gather about another centre than 0, and how well a fitted centre is known."""

import math

import numpy as np
from scipy.special import ndtr

from ebshrink.core import tuning
from ebshrink.core.data.dataset import ArrayDataset, Dataset
from ebshrink.core.data.points import Points
from ebshrink.core.data.tables import Tables
from ebshrink.core.fit.edge import ROUNDING
from ebshrink.core.fit.fitting import fit_prior
from ebshrink.core.likelihoods.normal import NormalRows
from ebshrink.core.likelihoods.registry import Noise
from ebshrink.core.numerics.arrays import Array, Mask
from ebshrink.core.priors.families.parsing import parse_prior
from ebshrink.core.priors.model import Model

# Sparse effects that lean upwards: nulls at 0, and a normal elsewhere or an exponential.
_LEANING = [
    parse_prior(
        {"family": "mixture", "components": [{"family": "point_mass", "weight": tuning.LEANING_NULLS}, it]}
    )
    for it in ({"family": "normal", "mode": "estimate"}, {"family": "exponential"})
]
# Rates and other levels have one sign too, and those that are nearly 0 look cut off there.
_ONE_SIGNED = parse_prior({"family": "laplace", "mode": "estimate"}), parse_prior("point_laplace")
# The effects behind a list of hits: tails of any weight about 0.
_OF_HITS = parse_prior({"family": "normal_scale_mixture", "null_weight": 1})
# Nulls are counted beyond this score, on the side that the rows lean away from.
_FAR_SIDE = 0.5


def may_be_off_centre(samples: Tables) -> Mask:
    """For each table, whether its rows lean one way by enough to matter, and too few of them look null."""
    votes = samples.score.clip(-tuning.CLEAR_SIZE, tuning.CLEAR_SIZE)
    mean = samples.sum(votes) / samples.sizes
    lean = np.abs(mean) / np.sqrt(np.maximum(samples.sum(votes * votes) / samples.sizes - mean * mean, 1.0))
    leans = lean > np.maximum(tuning.CLEAR_SIZE / np.sqrt(samples.sizes), tuning.LEAST_LEAN)
    return np.asarray(leans & (leans.any() and _null_share(samples) < tuning.MOST_OFF_CENTRE_NULLS))


def _null_share(samples: Tables) -> Array:
    """The most that could be at 0: by the rows near it, and by those on the side that the rest avoid."""
    score = samples.score
    near = math.sqrt(3) * samples.sum(np.exp(-np.square(score)))
    beyond = np.minimum(samples.sum(score < -_FAR_SIDE), samples.sum(score > _FAR_SIDE)) / ndtr(-_FAR_SIDE)
    return np.asarray(np.minimum(near, beyond) / samples.sizes)


def excludes_zero(data: Dataset) -> bool:
    """Whether far too few rows look null for them to be sparse effects."""
    samples = Tables([data.sample])
    most = _null_share(samples)[0] + 1 / math.sqrt(len(data.sample))
    return bool(may_be_off_centre(samples)[0] and most < tuning.LEANING_NULLS / 2)


def beats_leaning_effects(data: Dataset, centred: Model) -> bool:
    """Sparse effects that lean one way also gain from a free mode, but their nulls must stay at 0."""
    if excludes_zero(data):
        return True
    rows, log_likelihood = data.sample.rows, data.sample.log_marginals(centred).sum()
    upwards = ArrayDataset(rows.at(np.sign(centred.mode) * rows.z, rows.s))
    return all(log_likelihood > fit_prior(each, upwards, guarded=False).log_likelihood for each in _LEANING)


def are_levels(data: Dataset) -> bool:
    """For rows of one sign: whether they gather about a centre, more than they fall away from 0."""
    rows = ArrayDataset(data.sample.rows)
    centred, folded = (fit_prior(each, rows, guarded=False).log_likelihood for each in _ONE_SIGNED)
    return bool(centred > folded + rows.count * math.log(2))


def are_suppressed_levels(data: Dataset, edge: float) -> bool:
    """For rows of one sign past an edge: whether levels, less the imprecise ones, are likelier than hits.

    Both have the edge, so the likelihood is of z and s together. Among hits s is log-normal, and effects grow
    by some power of it. Among levels z is log-normal whatever its size |z/s|. So with one law for the sizes,
    levels differ from hits at a power of 1 only in whether z or s is the log-normal one.
    """
    rows = data.sample.rows
    z, s = (each[rows.size >= edge] for each in (np.abs(rows.z), rows.s))
    spread_of_z, spread_of_s = (max(np.log(each).std(), ROUNDING) for each in (z, s))
    # Levels have a mode that nobody asked for.
    gain = len(z) * math.log(spread_of_s / spread_of_z) - tuning.FREEDOM_GAIN
    if gain <= 0:
        return False

    def as_hits(power: float, **fields: float) -> float:
        scaled = ArrayDataset(NormalRows(z / s**power, s ** (1 - power)))
        rule = Noise.of({"selected_above": edge, **fields}).rule
        assert rule
        scaled.select(rule)
        return float(fit_prior(_OF_HITS, scaled, guarded=False).log_likelihood - power * np.log(s).sum())

    # Hits also gather above a least fold change, which the rows place to within about 1 / n.
    above_least = as_hits(0, selected_size=float(z.min())) - math.log(len(z))
    return as_hits(1) + gain > max(as_hits(0), as_hits(0.5), above_least)


def mode_error(points: Points, model: Model) -> float:
    """From the log-likelihood's fall over about one standard error. Both are measured from the mode."""
    spread, count = points.typical_spread, points.weight.sum()
    step = spread / math.sqrt(count)
    left, top, right = (
        points.weight @ points.log_marginals(model.measured_from(each)) for each in (-step, 0, step)
    )
    return float(step / math.sqrt(max(2 * top - left - right, 1 / count)))

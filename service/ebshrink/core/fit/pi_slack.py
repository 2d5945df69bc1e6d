"""How well the data determine the π of a null and a slab."""

import math

import numpy as np

from ebshrink.core.data.points import Points
from ebshrink.core.fit.penalty import ALLOWED_DROP
from ebshrink.core.fit.profile import Profile
from ebshrink.core.fit.two_weights import LOG_CAP
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.parallel import map_blocks

# The step in log scale for a derivative.
_DIFFERENCE = 1e-4
# Information on the log scale that is granted to any table, as one or two rows have none to spare.
_LEAST_INFORMATION = 0.1
_SAMPLING_ERRORS = 3


def most_nulls(points: Points) -> Array:
    """The largest π that each table allows under any slab (after Storey 2002).

    For a null, √3 exp(−t²) has a mean of 1 and an sd of 0.58, and real effects only add to its sum.
    """
    count = points.weight.sum(axis=-1)
    share = math.sqrt(3) * np.vecdot(np.exp(-np.square(points.rows.score)), points.weight) / count
    return np.asarray(np.minimum(share + _SAMPLING_ERRORS * 0.58 / np.sqrt(count), 1.0))


def pi_slack(profile: Profile, places: Array, pi: Array, has_scale: bool) -> Array:
    """How far each table's π can rise, with the scale following it, before the data rule that out.

    A rise d costs |g| d + I d²/2. The slope g is 0 unless π is. The information I sums the squares of
    the rows' scores in π, less what their scores in log scale explain.
    """
    wider = places.copy()
    wider[:, :1] += _DIFFERENCE * has_scale

    def slack(block: slice) -> Array:
        tables, own = np.arange(block.start, block.stop), pi[block, None]
        points, twice = profile.points_of(tables), profile.points_of(np.concatenate([tables, tables]))
        _, slabs = profile.components(np.concatenate([places[block], wider[block]]))
        table = slabs.log_evidences(2 * len(tables), twice.rows)
        here, beside = table[: len(tables)], table[-len(tables) :]
        factor = np.exp((here - points.rows.log_null).clip(-LOG_CAP, LOG_CAP))
        mixed = own + (1 - own) * factor
        in_pi, in_scale = (1 - factor) / mixed, (1 - own) * factor / mixed * (beside - here) / _DIFFERENCE
        weighted = in_pi * points.weight
        on_scale = np.vecdot(np.square(in_scale), points.weight) + _LEAST_INFORMATION
        information = np.vecdot(weighted, in_pi) - np.square(np.vecdot(weighted, in_scale)) / on_scale
        slope = np.abs(weighted.sum(axis=1))
        return np.asarray(2 * ALLOWED_DROP / (slope + np.sqrt(slope**2 + 2 * ALLOWED_DROP * information)))

    found = np.concatenate(map_blocks(slack, len(pi), profile.points.z.shape[1] * profile.points.rows.cost))
    return np.nan_to_num(found)

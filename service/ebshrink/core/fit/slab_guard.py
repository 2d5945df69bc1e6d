"""How well the data determine a spike and slab."""

import math
from collections.abc import Sequence

import numpy as np

from ebshrink.core.bayes.base import Component, Rows
from ebshrink.core.data.summary import Points
from ebshrink.core.fit.guard import ALLOWED_DROP, SLACK_FADE, Determination
from ebshrink.core.fit.profile import LOG_CAP, Profile, Trials
from ebshrink.core.fit.slab_search import SlabFit, SlabSearch
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.parallel import map_blocks

# The step in log scale for a derivative.
_DIFFERENCE = 1e-4
# Information on the log scale that is granted to any table, as one or two rows have none to spare.
_LEAST_INFORMATION = 0.1


def determination(search: SlabSearch, fits: Sequence[SlabFit], tables: Points) -> Determination:
    """For the plain fit to each table of points, which are measured from its mode."""
    slack = np.zeros(len(fits))
    if search.pi is None and tables.selection:
        # Hits say next to nothing of the nulls that were left out.
        slack[:] = np.inf
    elif search.pi is None and min(fit.pi for fit in fits) < 1 - SLACK_FADE[0]:
        profile = search.profile(tables)
        pi, scale, shape = np.array([(fit.pi, fit.scale or 1.0, fit.shape) for fit in fits]).T
        trials = Trials(shape, table=np.arange(len(fits)))

        def fill(block: slice) -> None:
            slack[block] = _pi_slack(profile, trials[block], pi[block], scale[block], search.scale is None)

        map_blocks(fill, len(fits), 2 * profile.cost)
        slack = np.minimum(np.fmax(slack, 0), 1 - pi)
    return Determination(
        gain=np.array([fit.gain for fit in fits]),
        pi_slack=slack,
        pi_is_free=search.pi is None,
        scale_is_free=search.scale is None,
    )


def _pi_slack(profile: Profile, trials: Trials, pi: Array, scale: Array, scale_is_free: bool) -> Array:
    """How far π can rise before the likelihood has dropped too far, with the scale following it.

    The curvature is the sum of the squares of the rows' scores, less what the scale's scores explain.
    """
    rows, weight = profile.view(trials)
    slabs = [
        profile.form.build(each * scale[:, None], trials.shape[:, None])
        for each in (1, math.exp(_DIFFERENCE))
    ]
    slope, information, shared, on_scale = _score_sums(slabs, rows, weight, pi[:, None])
    if scale_is_free:
        information -= shared**2 / (on_scale + _LEAST_INFORMATION)
    # At π = 0 the likelihood falls by its slope as well.
    slope = np.abs(slope)
    return np.asarray(2 * ALLOWED_DROP / (slope + np.sqrt(slope**2 + 2 * ALLOWED_DROP * information)))


def _score_sums(slabs: Sequence[Component], rows: Rows, weight: Array, pi: Array) -> list[Array]:
    """Of the rows' slopes in π, and of their products with those in log scale. The second slab is wider."""
    here, beside = (rows.posterior(each).log_ratio for each in slabs)
    factor = np.exp(np.minimum(np.maximum(here, -LOG_CAP), LOG_CAP))
    mixed = pi + (1 - pi) * factor
    in_pi, in_scale = (1 - factor) / mixed, (1 - pi) * factor / mixed * (beside - here) / _DIFFERENCE
    return [np.vecdot(each, weight) for each in (in_pi, in_pi * in_pi, in_pi * in_scale, in_scale * in_scale)]

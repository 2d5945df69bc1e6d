"""How well the data determine a spike and slab."""

from collections.abc import Sequence

import numpy as np

from ebshrink.core.arrays import Array
from ebshrink.core.fitting.guard import ALLOWED_DROP, SLACK_FADE, Determination
from ebshrink.core.fitting.profile import LOG_CAP, Profile, Trials
from ebshrink.core.fitting.slab_search import SlabFit, SlabSearch
from ebshrink.core.fitting.summary import Points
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
        slack = np.clip(np.nan_to_num(slack), 0, 1 - pi)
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
    scales = np.exp([0.0, _DIFFERENCE])[:, None] * scale
    here, beside = rows.posterior(profile.form.build(scales[..., None], trials.shape[:, None])).log_ratio
    factor = np.exp(here.clip(-LOG_CAP, LOG_CAP))
    mixed = pi[:, None] + (1 - pi[:, None]) * factor
    pi_score = (1 - factor) / mixed
    information = np.vecdot(np.square(pi_score), weight)
    if scale_is_free:
        scale_score = (1 - pi[:, None]) * factor / mixed * (beside - here) / _DIFFERENCE
        shared = np.vecdot(pi_score * scale_score, weight)
        information -= shared**2 / (np.vecdot(np.square(scale_score), weight) + _LEAST_INFORMATION)
    # At π = 0 the likelihood falls by its slope as well.
    slope = np.abs(np.vecdot(pi_score, weight))
    return np.asarray(2 * ALLOWED_DROP / (slope + np.sqrt(slope**2 + 2 * ALLOWED_DROP * information)))

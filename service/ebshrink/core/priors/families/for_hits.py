"""The default prior for a list of hits.

By Tweedie's formula, the hits' mean winner's curse is their density at the edge, in standard errors. A slab
with the wrong tails gets that density wrong however many hits there are, so the hits choose its shape.
"""

from dataclasses import replace

import numpy as np

from ebshrink.core.bayes.mixture import Mixture
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.fit.profile import SlabForm
from ebshrink.core.numerics.arrays import Floats
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.gaussian import Normal
from ebshrink.core.priors.families.family import SCALE, Fitted
from ebshrink.core.priors.families.parsing import parse_prior
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.priors.families.spike_and_slab import Slab
from ebshrink.core.request.prior import Prior

# Each with the log-likelihood that it is charged. The grid is for a few effects far beyond the rest.
_SHAPES: list[tuple[dict[str, object], float]] = [
    ({"family": "point_normal"}, 0.0),
    ({"family": "point_laplace"}, 0.0),
    ({"family": "point_student_t", "nu": 3}, 0.0),
    ({"family": "normal_scale_mixture", "null_weight": 1}, 2.5),
]
# A hump's sd over its distance from the mode.
_HUMP_WIDTH = 0.3
# So that a tie goes to a family with a name.
_HUMP_CHARGE = 0.1
# Its members come before the search's own axes, of trials and points.
_SIDES = np.reshape([-1.0, 1.0], (2, 1, 1))


def _humps(scale: Floats, shape: Floats) -> Mixture:
    return Mixture([Affine(Normal(_HUMP_WIDTH * scale), shift=_SIDES * scale)], [np.full(_SIDES.shape, 0.5)])


# With no shape lighter than the normal, chance could only make tails look too heavy, and sizes too small.
_HUMPS, _ = Slab("humps", "a normal on each side", SlabForm(_humps), SCALE).families()


def fit_hits(data: Dataset, mode: float) -> tuple[Prior, Fitted]:
    """The prior that was asked of the likeliest family, and its guarded fit."""
    fits = []
    for fields, charge in _SHAPES:
        asked = parse_prior(fields | {"mode": mode})
        fits.append((asked, FAMILIES[asked.family].fit(asked, data), charge))
    fits.append((*_fit_humps(data, mode), _HUMP_CHARGE))
    return max(fits, key=lambda each: each[1].log_likelihood - each[2])[:2]


def _fit_humps(data: Dataset, mode: float) -> tuple[Prior, Fitted]:
    """Written out as a listed mixture."""
    fitted = _HUMPS.fit(Prior(_HUMPS.name, pi=None, scale=None, mode=mode, null_weight=1.0), data)
    pi, scale = fitted.prior.pi, fitted.prior.scale
    hump = {"family": "normal", "sigma": _HUMP_WIDTH * scale, "weight": (1 - pi) / 2}
    listed = [{"family": "point_mass", "weight": pi}, *(hump | {"mode": mode + at} for at in (-scale, scale))]
    prior = parse_prior({"family": "mixture", "mode": mode, "components": listed})
    return prior, replace(fitted, prior=prior)

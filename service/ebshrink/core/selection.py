"""Fits what a request leaves open: the parameters, the centre of levels, and under `auto` the family."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.arrays import lazy
from ebshrink.core.asked import AskedPrior
from ebshrink.core.families.family import Family, Fitted
from ebshrink.core.families.parsing import parse_prior
from ebshrink.core.families.registry import AUTO, FAMILIES, families_for, model_of
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.model import Model
from ebshrink.core.notices import Notice, notice
from ebshrink.core.prior import Prior
from ebshrink.core.request import ESTIMATE

CANDIDATES = (
    "point_laplace",
    "point_normal",
    "laplace",
    "normal",
    "point_student_t",
    "point_exponential",
    "normal_scale_mixture",
    "unimodal_symmetric",
    "unimodal",
    "npmle",
)
# A grid costs more than any slab does, even when little of it ends up in use.
_LEAST_GRID_DIMENSION = 3
# Levels need this many rows that could have shown a 0, and at most this share of them may reach it.
_LEAST_LEVEL_ROWS, _STRAY_SHARE = 5, 0.025
# With this share of the rows on each side of 0, no closer look is needed.
_BALANCED_SHARE = 0.3
# A row this many standard errors from 0 is clear of it.
_CLEAR = 3.0


@dataclass(frozen=True, eq=False)
class Selected:
    """One dataset's fit. `asked` has its family chosen, and says whether the mode was estimated."""

    asked: AskedPrior
    data: Dataset
    fitted: Fitted
    free: list[str]

    @property
    def family(self) -> Family:
        return FAMILIES[self.asked.prior.family]

    @property
    def prior(self) -> Prior:
        return self.fitted.prior

    @lazy
    def model(self) -> Model:
        return model_of(self.prior)

    @property
    def reference(self) -> float:
        return self.asked.reference_of(self.prior)

    def criterion(self, log_likelihood: float) -> float:
        """The Bayesian information criterion (Schwarz 1978), on the scale of a log-likelihood."""
        dimension = max(self.fitted.dimension, _LEAST_GRID_DIMENSION * ("components" in self.free))
        return log_likelihood - dimension * max(1.0, math.log(self.data.count) / 2)

    def led_by(self, first: Notice) -> "Selected":
        return replace(self, fitted=replace(self.fitted, notices=[first, *self.fitted.notices]))


def select(
    asked: AskedPrior, datasets: Sequence[Dataset], *, guarded: bool, serves: Callable[[Prior], bool]
) -> list[Selected]:
    """A fit to each dataset. `auto` tries the two-sided candidates for which `serves` holds."""
    if asked.prior.family != AUTO:
        return _select_in_family(asked, datasets, guarded)
    has_df = any(data.has_df for data in datasets)
    rivals = [
        _select_in_family(each, datasets, guarded)
        for each in candidates(asked)
        if serves(each.prior)
        and not FAMILIES[each.prior.family].side
        # Under t noise these would put large effects down to noise.
        and not (has_df and FAMILIES[each.prior.family].is_light_tailed)
    ]
    winners = (max(fits, key=_rank) for fits in zip(*rivals, strict=True))
    return [
        best.led_by(notice("auto_prior", f"{best.family.name} ranked first of {len(rivals)}."))
        for best in winners
    ]


def _rank(fit: Selected) -> tuple[bool, float]:
    """A prior with no point mass keeps every row, so it cannot win where all of them may be null."""
    is_eligible = not fit.fitted.may_be_null or fit.family.has_point_mass(fit.prior)
    return is_eligible, fit.criterion(fit.fitted.log_likelihood)


def candidates(asked: AskedPrior) -> list[AskedPrior]:
    """The priors that `auto` and `compare` try, with this one's mode and reference."""
    if asked.counts:
        return [replace(asked, prior=parse_prior(name)) for name in families_for(asked.counts)]
    mode = asked.prior.mode
    names = [name for name in CANDIDATES if FAMILIES[name].can_estimate_mode or mode != ESTIMATE]
    priors = [parse_prior({"family": name, "mode": mode}) for name in names]
    # Without a point mass at the mode, npmle would find no row null.
    priors = [each.replace(null_weight=10.0) if each.family == "npmle" else each for each in priors]
    return [replace(asked, prior=each) for each in priors]


def _select_in_family(asked: AskedPrior, datasets: Sequence[Dataset], guarded: bool) -> list[Selected]:
    prior, family = asked.prior, FAMILIES[asked.prior.family]
    if not family.free(prior):
        return [Selected(asked, data, Fitted(prior, math.nan, True, 0), []) for data in datasets]
    may_centre = guarded and asked.is_mode_open and family.can_estimate_mode
    may_centre = may_centre and not family.side and prior.get("components") is None
    centred = replace(asked, prior=prior.replace(mode=ESTIMATE))
    batches: dict[AskedPrior, list[Dataset]] = defaultdict(list)
    for data in datasets:
        batches[centred if may_centre and _are_levels(data) else asked].append(data)
    found = {}
    for each, batch in batches.items():
        free = family.free(each.prior)
        for data, fitted in zip(batch, family.fit_each(each.prior, batch, guarded), strict=True):
            found[data] = Selected(each, data, fitted, free)
            if each is centred:
                detail = f"The mode was estimated at {fitted.prior.mode:.4g}."
                found[data] = found[data].led_by(notice("mode_estimated", detail))
    return [found[data] for data in datasets]


def _are_levels(data: Dataset) -> bool:
    """Whether 0 lies plainly outside the rows. Lopsided effects fail this, as some are near 0 or past it."""
    positive = np.count_nonzero(data.sample.z > 0) / len(data.sample)
    if min(positive, 1 - positive) > _BALANCED_SHARE:
        return False
    points = data.survey(0.0)
    z = points.z if positive > 0.5 else -points.z
    first, median, third = np.quantile(z, [0.25, 0.5, 0.75], weights=points.weight, method="inverted_cdf")
    # A row with a large error lands anywhere, whatever its level.
    telling = points.weight * (2 * points.s <= median)
    if telling.sum() < max(_LEAST_LEVEL_ROWS, data.count / 2):
        return False
    allowed = _STRAY_SHARE * telling.sum()
    is_apart = first > third - first and telling @ (z <= 0) <= allowed
    return bool(is_apart or telling @ (z < _CLEAR * points.s) <= allowed)

"""Fits what a request leaves open: the parameters, the centre of levels, and under `auto` the family."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.choice.candidate import Selected
from ebshrink.core.choice.hits import select_for_hits
from ebshrink.core.choice.terms import with_terms, without_terms
from ebshrink.core.covariates.dependence import Dependence
from ebshrink.core.covariates.own_error import depends_on_s
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.fit.grid_search import NO_BAR, Bar
from ebshrink.core.fit.levels import are_levels, leans
from ebshrink.core.priors.families.family import Fitted
from ebshrink.core.priors.families.grid import GridFamily
from ebshrink.core.priors.families.parsing import parse_prior
from ebshrink.core.priors.families.registry import AUTO, FAMILIES, families_for
from ebshrink.core.request.covariate_columns import OWN_ERROR
from ebshrink.core.request.notices import notice
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior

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
# These are tried with a free centre and with terms, whatever their rank without.
_SIMPLE = ("point_laplace", "point_normal", "normal")


def select(
    asked: AskedPrior, datasets: Sequence[Dataset], *, guarded: bool, serves: Callable[[Prior], bool]
) -> list[Selected]:
    """A fit to each dataset. `auto` tries the two-sided candidates for which `serves` holds."""
    if asked.prior.family != AUTO:
        is_open = guarded and asked.is_family_open and asked.prior.mode != ESTIMATE
        found = {data: select_for_hits(asked, data) for data in datasets if is_open and data.selection}
        others = [data for data in datasets if data not in found]
        found |= zip(others, _select_in_family(asked, others, guarded), strict=True)
        return [with_terms(found[data], guarded) for data in datasets]
    has_df, winners = any(data.has_df for data in datasets), []

    def admits(prior: Prior) -> bool:
        family = FAMILIES[prior.family]
        # Under t noise, light tails would put large effects down to noise.
        return serves(prior) and not family.side and not (has_df and family.is_light_tailed)

    for fits in rivals(asked, datasets, guarded, admits, finish_losers=False):
        data = fits[0].data
        if data.sample.are_one_sided_hits:
            fits = [each for each in fits if each.family.symmetric]
        if guarded and data.selection and asked.prior.mode != ESTIMATE:
            fits += [each for each in [select_for_hits(asked, data)] if serves(each.prior)]
        best = max(fits, key=_rank)
        if asked.dependence and (data.selection or not best.asked.terms):
            best = without_terms(best, asked.dependence)
        winners.append(best.led_by(notice("auto_prior", f"{best.family.name} ranked first of {len(fits)}.")))
    return winners


def rivals(
    asked: AskedPrior,
    datasets: Sequence[Dataset],
    guarded: bool,
    admits: Callable[[Prior], bool],
    *,
    finish_losers: bool = True,
) -> list[list[Selected]]:
    """For each dataset, the fits that `auto` and `compare` choose among."""
    plain: dict[Dataset, list[Selected]] = {data: [] for data in datasets}
    for each in candidates(replace(asked, dependence=None)):
        if admits(each.prior):
            for fit in _select_in_family(each, datasets, guarded, None if finish_losers else plain):
                plain[fit.data].append(fit)
    return [_with_more_freedom(fits, asked, guarded) for fits in plain.values()]


def _bar(fits: Sequence[Selected]) -> Bar:
    """What the next candidate must beat. Only symmetric families stay in the race for all rows."""
    ranked = [(_rank(each), each) for each in fits if each.family.symmetric]
    bars = [Bar(criterion, each.parameter_cost) for (is_eligible, criterion), each in ranked if is_eligible]
    return max(bars, key=lambda bar: bar.criterion, default=NO_BAR)


def _with_more_freedom(fits: list[Selected], asked: AskedPrior, guarded: bool) -> list[Selected]:
    """With a free centre, and with terms, where a quick look at the rows says that they may pay."""
    data, dependence = fits[0].data, asked.dependence
    if data.selection:
        return fits
    if not (asked.counts or (dependence and dependence.named)) and depends_on_s(data, fits[0].prior.mode):
        dependence = dependence or Dependence()
        dependence = replace(dependence, shared=list(dict.fromkeys([*dependence.shared, OWN_ERROR])))
    simple = [each for each in fits if each.family.name in _SIMPLE]
    centred = []
    if simple and asked.is_mode_open and fits[0].asked.prior.mode != ESTIMATE and (dependence or leans(data)):
        free = [replace(each.asked, prior=each.asked.prior.replace(mode=ESTIMATE)) for each in simple]
        centred = [_select_in_family(each, [data], guarded)[0] for each in free]
    fits = fits + centred if centred and leans(data) else fits
    if dependence is None:
        return fits
    hopeful = dict.fromkeys([max(fits, key=_rank), *simple, *centred])
    varied = (
        with_terms(replace(each, asked=replace(each.asked, dependence=dependence)), guarded)
        for each in hopeful
    )
    return fits + [each for each in varied if each.asked.terms]


def _rank(fit: Selected) -> tuple[bool, float]:
    """A prior with no point mass keeps every row, so it cannot win where all of them may be null."""
    is_eligible = not fit.fitted.may_be_null or fit.family.has_point_mass(fit.prior)
    # Nor can a t whose tails are lighter than the noise's.
    is_eligible = is_eligible and (fit.prior.get("nu") or 0) <= fit.data.typical_df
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


def _select_in_family(
    asked: AskedPrior,
    datasets: Sequence[Dataset],
    guarded: bool,
    to_beat: Mapping[Dataset, Sequence[Selected]] | None = None,
) -> list[Selected]:
    """A grid that cannot beat a dataset's other fits is left unfinished."""
    prior, family = asked.prior, FAMILIES[asked.prior.family]
    if not family.free(prior):
        return [Selected(asked, data, Fitted(prior, math.nan, True, 0), []) for data in datasets]
    may_centre = guarded and asked.is_mode_open and family.can_estimate_mode
    may_centre = may_centre and not family.side and prior.get("components") is None
    centred = replace(asked, prior=prior.replace(mode=ESTIMATE))
    batches: dict[AskedPrior, list[Dataset]] = defaultdict(list)
    for data in datasets:
        batches[centred if may_centre and not data.selection and are_levels(data) else asked].append(data)
    found = {}
    for each, batch in batches.items():
        free = family.free(each.prior)
        if to_beat and isinstance(family, GridFamily):
            fits = [family.fit(each.prior, data, guarded, _bar(to_beat[data])) for data in batch]
        else:
            fits = family.fit_each(each.prior, batch, guarded)
        for data, fitted in zip(batch, fits, strict=True):
            found[data] = Selected(each, data, fitted, free)
            if each is centred:
                detail = f"The mode was estimated at {fitted.prior.mode:.4g}."
                found[data] = found[data].led_by(notice("mode_estimated", detail))
    return [found[data] for data in datasets]

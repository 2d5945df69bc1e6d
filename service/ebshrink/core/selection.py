"""Fits what a request leaves open: the parameters, the centre of levels, and under `auto` the family."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ebshrink.core.arrays import lazy
from ebshrink.core.asked import AskedPrior
from ebshrink.core.covariate_columns import OWN_ERROR
from ebshrink.core.covariates.dependence import Dependence
from ebshrink.core.covariates.own_error import depends_on_s
from ebshrink.core.covariates.strata import Strata, strata_later
from ebshrink.core.covariates.terms import Terms
from ebshrink.core.errors import quoted
from ebshrink.core.families.family import Family, Fitted
from ebshrink.core.families.for_hits import fit_hits
from ebshrink.core.families.parsing import parse_prior
from ebshrink.core.families.registry import AUTO, FAMILIES, families_for, model_of
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.levels import are_levels, leans
from ebshrink.core.model import Model
from ebshrink.core.notices import Notice, counted_rows, notice
from ebshrink.core.prior import Prior
from ebshrink.core.request import ESTIMATE
from ebshrink.core.table import Batch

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
# A grid costs more than any slab does, even when little of it ends up in use.
_LEAST_GRID_DIMENSION = 3


@dataclass(frozen=True, eq=False)
class Selected:
    """One dataset's fit. `asked` has its family chosen, and says whether the mode was estimated."""

    asked: AskedPrior
    data: Dataset
    fitted: Fitted
    free: list[str]
    # The sample that terms were fitted on, if they were.
    pilot: Batch | None = None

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

    def strata_later(self) -> Callable[[], Strata] | None:
        if self.pilot is None or (terms := self.asked.terms) is None:
            return None
        return strata_later(terms, self.data, self.pilot, replace(self.asked, prior=self.prior).row_reference)

    def led_by(self, first: Notice) -> "Selected":
        return replace(self, fitted=replace(self.fitted, notices=[first, *self.fitted.notices]))


def select(
    asked: AskedPrior, datasets: Sequence[Dataset], *, guarded: bool, serves: Callable[[Prior], bool]
) -> list[Selected]:
    """A fit to each dataset. `auto` tries the two-sided candidates for which `serves` holds."""
    if asked.prior.family != AUTO:
        is_open = guarded and asked.is_family_open and asked.prior.mode != ESTIMATE
        found = {data: _select_for_hits(asked, data) for data in datasets if is_open and data.selection}
        others = [data for data in datasets if data not in found]
        found |= zip(others, _select_in_family(asked, others, guarded), strict=True)
        return [_with_terms(found[data], guarded) for data in datasets]
    has_df, winners = any(data.has_df for data in datasets), []

    def admits(prior: Prior) -> bool:
        family = FAMILIES[prior.family]
        # Under t noise, light tails would put large effects down to noise.
        return serves(prior) and not family.side and not (has_df and family.is_light_tailed)

    for fits in rivals(asked, datasets, guarded, admits):
        if fits[0].data.sample.are_one_sided_hits:
            fits = [each for each in fits if each.family.symmetric]
        best = max(fits, key=_rank)
        best = _without_terms(best, asked.dependence) if asked.dependence and not best.asked.terms else best
        winners.append(best.led_by(notice("auto_prior", f"{best.family.name} ranked first of {len(fits)}.")))
    return winners


def rivals(
    asked: AskedPrior, datasets: Sequence[Dataset], guarded: bool, admits: Callable[[Prior], bool]
) -> list[list[Selected]]:
    """For each dataset, the fits that `auto` and `compare` choose among."""
    tried = [each for each in candidates(replace(asked, dependence=None)) if admits(each.prior)]
    plain = zip(*(_select_in_family(each, datasets, guarded) for each in tried), strict=True)
    return [_widened(list(fits), asked, guarded) for fits in plain]


def _widened(fits: list[Selected], asked: AskedPrior, guarded: bool) -> list[Selected]:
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
        _with_terms(replace(each, asked=replace(each.asked, dependence=dependence)), guarded)
        for each in hopeful
    )
    return fits + [each for each in varied if each.asked.terms]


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


def _select_for_hits(asked: AskedPrior, data: Dataset) -> Selected:
    prior, fitted = fit_hits(data, asked.prior.mode)
    return Selected(
        replace(asked, prior=prior), data, fitted, FAMILIES[prior.family].free(prior) or ["components"]
    )


def _select_in_family(asked: AskedPrior, datasets: Sequence[Dataset], guarded: bool) -> list[Selected]:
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
        for data, fitted in zip(batch, family.fit_each(each.prior, batch, guarded), strict=True):
            found[data] = Selected(each, data, fitted, free)
            if each is centred:
                detail = f"The mode was estimated at {fitted.prior.mode:.4g}."
                found[data] = found[data].led_by(notice("mode_estimated", detail))
    return [found[data] for data in datasets]


def _with_terms(selected: Selected, guarded: bool) -> Selected:
    """Adds the terms that are asked for, and says how many rows they cannot place."""
    asked, data, overall = selected.asked, selected.data, selected.fitted
    if asked.terms:
        return _with_unknown_counted(selected, asked.terms)
    if asked.dependence is None:
        return selected
    if data.selection:
        return _without_terms(selected, asked.dependence)
    from ebshrink.core.covariates.fitting import fit_terms  # Slow to load, and few fits need it.

    found = fit_terms(asked.prior, overall.prior, data, asked.dependence, guarded=guarded)
    if found is None:
        return _without_terms(selected, asked.dependence)
    estimates = found.estimates
    elsewhere = (1 - estimates.count / data.count) * np.nan_to_num(overall.log_likelihood)
    fitted = Fitted(
        prior=overall.prior,
        log_likelihood=estimates.log_likelihood + elsewhere,
        converged=overall.converged and estimates.converged,
        dimension=overall.dimension + max(estimates.dimension - len(found.terms.moves[:, 0].nonzero()[0]), 0),
        # That all the rows together show little says nothing of those with the richest priors.
        notices=[each for each in overall.notices if each.code not in ("all_null", "weak_signal")],
    )
    varied = Selected(
        replace(asked, terms=found.terms), data, fitted, [*selected.free, "terms"], found.seen.pilot
    )
    return _with_unknown_counted(varied, found.terms) if found.seen.incomplete else varied


def _without_terms(selected: Selected, dependence: Dependence) -> Selected:
    detail = (
        "A list of hits gets no terms, but each of its groups can get a prior."
        if selected.data.selection
        else ""
    )
    return replace(selected, asked=replace(selected.asked, dependence=dependence)).led_by(
        notice("covariates_unused", detail)
    )


def _with_unknown_counted(selected: Selected, terms: Terms) -> Selected:
    _, *counts = terms.unknown(selected.data)
    pairs = zip(terms.axes, counts, strict=True)
    details = [f"{quoted(axis.name)} in {counted_rows(count)}" for axis, count in pairs if count]
    return selected.led_by(notice("unknown_covariates", " ".join(details))) if details else selected

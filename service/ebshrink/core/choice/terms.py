"""Adds to a fit of one prior for all the rows the terms that are asked for."""

import math
from dataclasses import replace
from functools import partial

from ebshrink.core.choice.candidate import Selected
from ebshrink.core.covariates.census import CovariateCensus, take_census
from ebshrink.core.covariates.dependence import Dependence
from ebshrink.core.covariates.terms import Terms
from ebshrink.core.priors.families.family import Fitted
from ebshrink.core.priors.families.registry import FAMILIES, model_of
from ebshrink.core.request.errors import quoted
from ebshrink.core.request.notices import counted_rows, notice
from ebshrink.core.request.prior import Prior


def with_terms(selected: Selected, guarded: bool) -> Selected:
    """Its notices say if no covariate earned a term, and how many rows the terms cannot place."""
    asked, data = selected.asked, selected.data
    if data.selection and asked.dependence:
        return without_terms(selected, asked.dependence, "Hits get no terms but a power of s; try groups.")
    if asked.terms:
        return _with_unknown_counted(selected, asked.terms)
    if asked.dependence is None:
        return selected
    if not (names := asked.dependence.covariates_under(asked.prior)):
        return without_terms(selected, asked.dependence)
    census = take_census(data, names)
    leaking = census.leaking() if guarded and not asked.counts else []
    selected = _fitted(selected, asked.dependence, census.without(leaking), guarded)
    detail = f"{', '.join(map(quoted, leaking))}."
    return selected.led_by(notice("leaking_covariates", detail)) if leaking else selected


def _fitted(selected: Selected, dependence: Dependence, census: CovariateCensus, guarded: bool) -> Selected:
    from ebshrink.core.covariates.fitting import fit_terms, in_family  # Slow to load, and few fits need it.

    asked, data = selected.asked, selected.data
    found = fit_terms(
        asked.prior,
        selected.prior,
        data,
        census,
        dependence,
        guarded=guarded,
        is_family_open=asked.is_family_open,
    )
    if found is None:
        return without_terms(selected, dependence)
    terms = found.terms
    if terms.base.family != asked.prior.family:
        selected = _refitted(selected, in_family(asked.prior, terms.base.family), guarded)
    asked, overall, free = selected.asked, selected.fitted, selected.free
    fitted = Fitted(
        prior=overall.prior,
        log_likelihood=data.scan(partial(terms.log_likelihood, model_of(overall.prior)), math.fsum),
        converged=overall.converged and found.estimates.converged,
        dimension=overall.dimension,
        # That all the rows together show little says nothing of those with the richest priors.
        notices=[each for each in overall.notices if each.code not in ("all_null", "weak_signal")],
    )
    # The usual cost of each degree of freedom is far too high for labels that are shrunk together.
    cost = min(found.estimates.dimension * selected.parameter_cost, found.estimates.cost)
    varied = Selected(replace(asked, terms=terms), data, fitted, [*free, "terms"], census.pilot, cost)
    return _with_unknown_counted(varied, terms) if census.incomplete else varied


def without_terms(selected: Selected, dependence: Dependence, detail: str = "") -> Selected:
    asked = replace(selected.asked, dependence=dependence)
    return replace(selected, asked=asked).led_by(notice("covariates_unused", detail))


def _refitted(selected: Selected, prior: Prior, guarded: bool) -> Selected:
    """In the family of the rows' own priors, so that a scale means the same for every row."""
    family = FAMILIES[prior.family]
    fitted = family.fit(prior, selected.data, guarded)
    centring = [each for each in selected.fitted.notices if each.code == "mode_estimated"]
    fitted = replace(fitted, notices=[*centring, *fitted.notices])
    return Selected(replace(selected.asked, prior=prior), selected.data, fitted, family.free(prior))


def _with_unknown_counted(selected: Selected, terms: Terms) -> Selected:
    _, *counts = terms.unknown(selected.data)
    pairs = zip(terms.axes, counts, strict=True)
    details = [f"{quoted(axis.name)} in {counted_rows(count)}" for axis, count in pairs if count]
    return selected.led_by(notice("unknown_covariates", " ".join(details))) if details else selected

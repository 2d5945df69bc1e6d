"""The candidates whose prior moves with covariates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.choice.candidate import Candidate
from ebshrink.core.covariates.census import CovariateCensus, take_census
from ebshrink.core.covariates.dependence import Dependence
from ebshrink.core.covariates.link import MODE
from ebshrink.core.covariates.terms import Terms
from ebshrink.core.fit.fitting import Fitted
from ebshrink.core.request.errors import quoted
from ebshrink.core.request.notices import counted_rows, notice


def with_terms(
    found: list[Candidate],
    bases: Sequence[Candidate],
    dependence: Dependence,
    guarded: bool,
    checks_errors: bool,
    centred: Callable[[CovariateCensus], list[Candidate]],
) -> list[Candidate]:
    """The candidates so far, and each of the `bases` again with terms if any covariate earns one.

    `centred` gives any further bases, whose mode is free.
    """
    data = found[0].data
    names = dict.fromkeys(name for each in bases for name in dependence.covariates_under(each.asked.prior))
    if not names:
        return found
    census = take_census(data, list(names))
    leaking = census.leaking() if guarded else []
    census = census.without(leaking)
    is_overstated = bool(found[0].rescaling.overstatement) or (
        checks_errors and not data.selection and census.is_overstated(found[0].prior.mode)
    )
    bases = [*bases, *centred(census)]
    varied = [each for base in bases if (each := _varied(base, dependence, census, guarded, is_overstated))]
    # Terms that are not smooth were asked for as they are, like any other parameter of a named family.
    found = varied if varied and len(found) == 1 and not dependence.smooth else found + varied
    detail = f"{', '.join(map(quoted, leaking))}."
    return [each.led_by(notice("leaking_covariates", detail)) for each in found] if leaking else found


def _varied(
    base: Candidate, dependence: Dependence, census: CovariateCensus, guarded: bool, is_overstated: bool
) -> Candidate | None:
    from ebshrink.core.covariates.fitting import fit_terms  # Slow to load, and few fits need it.

    asked, data = base.asked, base.data
    own = dependence.covariates_under(asked.prior)
    census = census.without([axis.name for axis in census.axes if axis.name not in own])
    is_open = asked.is_family_open
    found = fit_terms(
        asked.prior,
        base.prior,
        data,
        census,
        dependence,
        guarded=guarded,
        is_family_open=is_open,
        power=base.rescaling.power,
        only_widens=is_overstated,
    )
    if found is None:
        return None
    terms, estimates = found.terms, found.estimates
    if terms.base.family != asked.prior.family:
        # In the family of the rows' own priors, so that a scale means the same for every row.
        base = base.refitted(asked.with_prior({"family": terms.base.family}), guarded)
    log_likelihood = data.scan(partial(terms.log_likelihood, base.model), math.fsum)
    if data.selection:
        log_likelihood -= data.scan(partial(terms.log_selected, base.model, data.selection.rule), math.fsum)
    if base.rescaling.overstatement:
        # The base's own is under other errors, so only what the terms gain on it can be compared.
        points = data.survey(0.0)
        log_likelihood += base.fitted.log_likelihood - float(points.weight @ points.log_marginals(base.model))
    fitted = Fitted(
        prior=base.prior,
        log_likelihood=log_likelihood,
        converged=base.fitted.converged and estimates.converged,
        dimension=base.fitted.dimension,
        # That all the rows together show little says nothing of those with the richest priors.
        notices=[each for each in base.fitted.notices if each.code not in ("all_null", "weak_signal")],
    )
    # The usual penalty on each degree of freedom is far too high for labels that are shrunk together.
    extra = min(estimates.dimension * base.parameter_penalty, estimates.cost)
    asked = replace(base.asked, terms=terms, dependence=dependence)
    # Strata see rows without their stretches and modes, and narrow the intervals of overstated errors.
    keeps_selection = not data.selection or (
        data.selection.rule.is_scale_free and not (terms.moves[MODE, 0] or terms.base.mode)
    )
    pilot = census.pilot if keeps_selection and not is_overstated else None
    varied = Candidate(asked, data, fitted, [*base.free, "terms"], extra, base.rescaling, pilot)
    if is_overstated and not base.rescaling.overstatement:
        varied = varied.led_by(
            notice("underdispersed", "At some values of the covariates, rows vary less than their noise.")
        )
    return _with_unknown_counted(varied, terms) if census.incomplete else varied


def noted(winner: Candidate, asked: AskedPrior) -> Candidate:
    """Its notices say if the covariates went unused, and how many rows saved terms cannot place."""
    if winner.asked.terms and not (asked.terms or asked.dependence):
        return winner.led_by(notice("centred_by_s"))
    if asked.dependence and not winner.asked.terms:
        leaking = [each for each in winner.fitted.notices if each.code == "leaking_covariates"]
        others = [each for each in winner.fitted.notices if each not in leaking]
        notices = [*leaking, notice("covariates_unused"), *others]
        return replace(winner, fitted=replace(winner.fitted, notices=notices))
    return _with_unknown_counted(winner, asked.terms) if asked.terms else winner


def _with_unknown_counted(fit: Candidate, terms: Terms) -> Candidate:
    _, *counts = terms.unknown(fit.data)
    pairs = zip(terms.axes, counts, strict=True)
    details = [f"{quoted(axis.name)} in {counted_rows(count)}" for axis, count in pairs if count]
    return fit.led_by(notice("unknown_covariates", " ".join(details))) if details else fit

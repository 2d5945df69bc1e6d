"""The models that a request leaves open, and the choice among them.

The plainest model is fitted first. Each of the `_FREEDOMS` is then tried in turn, where the request allows it
and a quick look at the rows says that it may pay. Other families and terms start from the model that is left.
`candidate.best` chooses at every step.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.choice.candidate import Candidate, best
from ebshrink.core.choice.power import (
    can_stretch,
    holds_under_any_tails,
    log_s_spread,
    power_scores,
    unasked_penalty,
    with_powers,
)
from ebshrink.core.choice.terms import noted, with_terms
from ebshrink.core.covariates.census import CovariateCensus
from ebshrink.core.covariates.dependence import Dependence
from ebshrink.core.covariates.own_error import depends_on_s
from ebshrink.core.data.dataset import ArrayDataset, Dataset
from ebshrink.core.data.tables import Tables
from ebshrink.core.fit.centre import beats_leaning_effects, may_be_off_centre
from ebshrink.core.fit.grid_weights import NO_INCUMBENT, Incumbent
from ebshrink.core.fit.outliers import with_outliers
from ebshrink.core.fit.overstated import overstatements
from ebshrink.core.fit.rescaling import Rescaling
from ebshrink.core.numerics.arrays import lazy
from ebshrink.core.priors.families.parsing import parse_prior
from ebshrink.core.priors.families.registry import AUTO, FAMILIES, families_for
from ebshrink.core.request.covariate_columns import OWN_ERROR
from ebshrink.core.request.notices import Notice, advised, notice
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior

AUTO_FAMILIES = (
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
# Without a point mass at the mode, npmle would find no row null.
_SETTINGS = {"npmle": {"null_weight": tuning.USUAL_NULL_WEIGHT}}
# `auto` tries these with a free mode and with terms, whatever their rank without.
_SIMPLE = ("point_laplace", "point_normal", "normal")


@dataclass(frozen=True, eq=False)
class Contest:
    """`serves` says whether a prior can give the columns that are wanted."""

    asked: AskedPrior
    guarded: bool
    serves: Callable[[Prior], bool] = lambda prior: True
    # Whether all the candidates are wanted, each fitted to the end, and not only the best.
    is_comparison: bool = False
    # Whether the caller has vouched for the errors, by giving a factor on them.
    are_errors_given: bool = False
    # Whether a free mode may follow s, though no covariate was given.
    may_add_terms: bool = True

    @property
    def is_auto(self) -> bool:
        return self.asked.prior.family == AUTO

    @property
    def checks_errors(self) -> bool:
        return self.guarded and not (self.are_errors_given or self.asked.counts)

    def chosen(self, datasets: Sequence[Dataset]) -> list[Candidate]:
        """The best model for each dataset."""
        winners = []
        for found in self.candidates(datasets):
            winner = noted(best(found), self.asked)
            if winner.asked.prior.mode == ESTIMATE != self.asked.prior.mode:
                winner = winner.led_by(_freed_mode(winner, has_covariates=self.asked.dependence is not None))
            if self.is_auto:
                winner = winner.led_by(
                    notice("auto_prior", f"{winner.family.name} ranked first of {len(found)}.")
                )
            winners.append(winner)
        return winners

    def candidates(self, datasets: Sequence[Dataset]) -> list[list[Candidate]]:
        if self.asked.dependence and len(datasets) > 1:
            # Terms are sought from the first fit, which must then not depend on its batch.
            return [self.candidates([data])[0] for data in datasets]
        batches: dict[AskedPrior, list[Dataset]] = defaultdict(list)
        for data in datasets:
            batches[self._plainest(data)].append(data)
        fits = (
            each
            for asked, batch in batches.items()
            for each in Candidate.for_each(asked, batch, self.guarded)
        )
        found = {each.data: each for each in fits}
        if not self.asked.needs_fit:
            return [[found[data]] for data in datasets]
        for freedom in () if self.asked.counts else _FREEDOMS:
            found |= {each.data: each for each in freedom(self, list(found.values()))}
        return [_terms(self, _other_families(self, found[data])) for data in datasets]

    def _plainest(self, data: Dataset) -> AskedPrior:
        if self.is_auto:
            return next(each for each in self.families if self.admits(each.prior, data))
        return self.asked

    @lazy
    def families(self) -> list[AskedPrior]:
        """Those of `auto`."""
        if self.asked.counts:
            return [replace(self.asked, prior=parse_prior(name)) for name in families_for(self.asked.counts)]
        is_mode_free = self.asked.prior.mode == ESTIMATE
        return [
            self.asked.with_prior({"family": name} | _SETTINGS.get(name, {}))
            for name in AUTO_FAMILIES
            if FAMILIES[name].can_estimate_mode or not is_mode_free
        ]

    def admits(self, prior: Prior, data: Dataset) -> bool:
        """A comparison shows every family, but a choice is only among those that are safe for these rows."""
        family = FAMILIES[prior.family]
        # Under t noise, light tails would put large effects down to noise.
        is_unsafe = family.side or (data.has_df and family.is_light_tailed)
        is_unsafe = is_unsafe or (not family.symmetric and data.sample.is_one_sided)
        return self.is_comparison or (self.serves(prior) and not is_unsafe)

    def may_free_mode(self, fit: Candidate) -> bool:
        family, prior = fit.family, fit.asked.prior
        is_open = self.asked.is_mode_open and prior.mode != ESTIMATE and not fit.data.selection
        return is_open and family.can_estimate_mode and not family.side and prior.get("components") is None

    def with_free_mode(self, fit: Candidate) -> Candidate:
        return fit.refitted(replace(fit.asked, prior=fit.asked.prior.replace(mode=ESTIMATE)), self.guarded)

    def incumbent(self, found: Sequence[Candidate]) -> Incumbent:
        winner = best(found)
        is_sure = winner.family.has_point_mass(winner.prior) or not winner.fitted.may_be_null
        return (
            Incumbent(winner.score + winner.rescaling.log_stretch(winner.data), winner.parameter_penalty)
            if is_sure and not self.is_comparison
            else NO_INCUMBENT
        )


def _freed_mode(fit: Candidate, *, has_covariates: bool) -> Notice:
    if not (has_covariates and fit.asked.moves_mode):
        return notice("mode_estimated", f"The mode was estimated at {fit.prior.mode:.4g}.")
    cause = "The estimates' centre moves with the covariates, so each row is shrunk towards its own."
    return advised("mode_estimated", cause)


def _earns(freed: Candidate, fit: Candidate, extra_penalty: float) -> bool:
    """It has one parameter more. That a grid happens to use more or fewer components plays no part."""
    added = (freed.asked.prior.mode == ESTIMATE) - (fit.asked.prior.mode == ESTIMATE)
    fitted = replace(freed.fitted, dimension=fit.fitted.dimension + added)
    return best([fit, replace(freed, fitted=fitted, extra_penalty=extra_penalty)]) is not fit


def _centre(contest: Contest, fits: list[Candidate]) -> Iterator[Candidate]:
    fits = [each for each in fits if contest.guarded and each.free and contest.may_free_mode(each)]
    for index in may_be_off_centre(Tables([each.data.sample for each in fits])).nonzero()[0] if fits else ():
        fit = fits[index]
        centred = contest.with_free_mode(fit)
        if _earns(centred, fit, unasked_penalty(fit)) and beats_leaning_effects(fit.data, centred.model):
            yield centred


def _heavy_tails(contest: Contest, fits: list[Candidate]) -> Iterator[Candidate]:
    if not (contest.guarded and contest.asked.is_family_open and fits[0].family.is_light_tailed):
        return
    for index in with_outliers(Tables([each.data.any_points(each.prior.mode) for each in fits])):
        fit = fits[index]
        heavy = replace(fit.asked.with_prior({"family": "point_student_t"}), is_family_open=False)
        if (winner := best([fit, fit.refitted(heavy, guarded=True)])) is not fit:
            yield winner.led_by(notice("heavy_tails"))


def _overstated_errors(contest: Contest, fits: list[Candidate]) -> Iterator[Candidate]:
    """No likelihood chooses here: the errors are not fitted, but only stop counting against effects."""
    if not contest.checks_errors:
        return
    if fits := [each for each in fits if each.free and not each.data.selection]:
        samples = Tables([each.data.sample.shifted(each.prior.mode) for each in fits])
        for index, found in overstatements(samples).items():
            fit = Candidate.of(fits[index].asked, fits[index].data, True, Rescaling(found))
            detail = f"Some rows vary only {found.spread.min():.0%} as much as their standard errors say."
            yield fit.following(fits[index]).led_by(notice("underdispersed", detail))


def _power(contest: Contest, fits: list[Candidate]) -> Iterator[Candidate]:
    if (given := contest.asked.s_power) is not None:
        yield from with_powers(fits if given else [], contest.guarded)
        return
    fits = [each for each in fits if contest.guarded and each.asked.has_free_scale and can_stretch(each)]
    complete = [each for each in fits if not each.data.selection]
    scores = dict(zip(complete, power_scores(complete).tolist(), strict=True)) if complete else {}
    penalties: dict[Candidate, float] = {}
    for fit in fits:
        if fit.data.selection and (spread := log_s_spread(fit)):
            penalties[fit] = float(np.interp(spread, *tuning.SELECTED_POWER_PENALTY))
        elif scores.get(fit, 0.0) > tuning.POWER_SCORE:
            penalties[fit] = unasked_penalty(fit)
        else:
            # Among estimated errors, those that came out small always seem to have the larger effects.
            is_plain = not (contest.asked.dependence or fit.rescaling or fit.data.has_df)
            falls = is_plain and scores.get(fit, 0.0) < -tuning.CLEAR_TREND
            if falls and depends_on_s(fit.data, fit.prior.mode):
                yield fit.led_by(notice("depends_on_s"))
    for (fit, penalty), scaled in zip(
        penalties.items(), with_powers(list(penalties), guarded=True), strict=True
    ):
        if _earns(scaled, fit, penalty) and holds_under_any_tails(scaled, fit):
            detail = f"Effects grow as s to the power {scaled.rescaling.power.power:.2g}."
            yield scaled.led_by(notice("scaled_by_s", detail))


# Each takes the model so far for every dataset, and gives those that replace one.
_FREEDOMS = (_centre, _heavy_tails, _overstated_errors, _power)


def _other_families(contest: Contest, first: Candidate) -> list[Candidate]:
    found = [first]
    for asked in contest.families if contest.is_auto else ():
        family = FAMILIES[asked.prior.family]
        if family is not first.family and contest.admits(asked.prior, first.data):
            if first.asked.prior.mode == ESTIMATE and family.can_estimate_mode and not family.side:
                asked = replace(asked, prior=asked.prior.replace(mode=ESTIMATE))
            elif first.rescaling.power and first.rescaling.mode != asked.prior.mode:
                continue
            found.append(first.refitted(asked, contest.guarded, contest.incumbent(found)))
    return found


def _terms(contest: Contest, found: list[Candidate]) -> list[Candidate]:
    """The covariates that were given. Where the family is ours to choose, a free mode may also follow s."""
    asked, first, dependence = contest.asked, found[0], contest.asked.dependence
    is_open = contest.guarded and (contest.is_auto or asked.is_family_open) and asked.s_power is None
    if (
        is_open
        and contest.may_add_terms
        and first.asked.prior.mode == ESTIMATE
        and not (first.data.selection or first.rescaling.overstatement or (dependence and dependence.named))
        # An estimated s shares its estimate's error wherever the observations are skewed.
        and not first.data.has_df
        and depends_on_s(first.data, first.prior.mode)
    ):
        dependence = dependence or Dependence()
        dependence = replace(dependence, shared=list(dict.fromkeys([*dependence.shared, OWN_ERROR])))
    if dependence is None:
        return found
    simple = [each for each in found if each.family.name in _SIMPLE and contest.is_auto]
    may_centre = not (first.rescaling or any(each.asked.prior.mode == ESTIMATE for each in simple))
    if may_centre:
        # The mode may follow a covariate although the rows as a whole lean neither way.
        simple += map(contest.with_free_mode, filter(contest.may_free_mode, list(simple)))

    def centred(census: CovariateCensus) -> list[Candidate]:
        is_wanted = may_centre and contest.guarded and not (simple or dependence.named)
        if not (is_wanted and contest.may_free_mode(first) and _is_off_centre_along(contest, first, census)):
            return []
        return [contest.with_free_mode(first)]

    bases = list(dict.fromkeys([best(found), *simple]))
    return with_terms(found, bases, dependence, contest.guarded, contest.checks_errors, centred)


def _is_off_centre_along(contest: Contest, fit: Candidate, census: CovariateCensus) -> bool:
    """Whether the rows at some values of a covariate would get their own centre, if they came alone."""
    parts: list[Dataset] = [ArrayDataset(rows) for rows in census.slices()]
    parts = parts and list(compress(parts, may_be_off_centre(Tables([each.sample for each in parts]))))
    return bool(parts) and any(_centre(contest, Candidate.for_each(fit.asked, parts, guarded=True)))

"""The models that a request leaves open, and the choice among them.

The plainest model is fitted first. Each of the `_FREEDOMS` in turn then adds candidates, where the request
allows them and a quick look at the rows says that they may pay. `candidate.best` chooses.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ebshrink.core import tuning
from ebshrink.core.choice.asked import AskedPrior
from ebshrink.core.choice.candidate import Candidate, best
from ebshrink.core.choice.hits import FIRST_SHAPE, other_shapes, with_power_of_s
from ebshrink.core.choice.terms import noted, with_terms
from ebshrink.core.covariates.dependence import Dependence
from ebshrink.core.covariates.own_error import depends_on_s
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.fit.grid_weights import NO_INCUMBENT, Incumbent
from ebshrink.core.fit.levels import are_levels, leans
from ebshrink.core.numerics.arrays import lazy
from ebshrink.core.priors.families.parsing import parse_prior
from ebshrink.core.priors.families.registry import AUTO, FAMILIES, families_for
from ebshrink.core.request.covariate_columns import OWN_ERROR
from ebshrink.core.request.notices import notice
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

    @property
    def is_auto(self) -> bool:
        return self.asked.prior.family == AUTO

    def chosen(self, datasets: Sequence[Dataset]) -> list[Candidate]:
        """The best model for each dataset."""
        winners = []
        for found in self.candidates(datasets):
            winner = noted(best(found), self.asked)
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
        found = {each.data: [each] for each in fits}
        for freedom in _FREEDOMS if self.asked.needs_fit else ():
            found = {data: freedom(self, so_far) for data, so_far in found.items()}
        return [found[data] for data in datasets]

    def _plainest(self, data: Dataset) -> AskedPrior:
        if self.is_auto:
            return next(each for each in self.families if self.admits(each.prior, data))
        return self._first_shape if self.tries_shapes(data) else self.asked

    @lazy
    def _first_shape(self) -> AskedPrior:
        return self.asked.with_prior({"family": FIRST_SHAPE})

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
        is_unsafe = is_unsafe or (not family.symmetric and data.sample.may_be_selected_by_sign)
        return self.is_comparison or (self.serves(prior) and not is_unsafe)

    def tries_shapes(self, data: Dataset) -> bool:
        """Whether these are selected rows, for which the family is ours to choose."""
        is_open = self.asked.is_family_open or (self.is_auto and not self.is_comparison)
        return is_open and self.guarded and bool(data.selection) and self.asked.prior.mode != ESTIMATE

    def may_free_mode(self, fit: Candidate) -> bool:
        family, prior = fit.family, fit.asked.prior
        is_open = self.asked.is_mode_open and prior.mode != ESTIMATE and not fit.data.selection
        return is_open and family.can_estimate_mode and not family.side and prior.get("components") is None

    def with_free_mode(self, fit: Candidate) -> Candidate:
        return Candidate.of(
            replace(fit.asked, prior=fit.asked.prior.replace(mode=ESTIMATE)), fit.data, self.guarded
        )

    def incumbent(self, found: Sequence[Candidate]) -> Incumbent:
        winner = best(found)
        is_sure = winner.family.has_point_mass(winner.prior) or not winner.fitted.may_be_null
        return (
            Incumbent(winner.score, winner.parameter_penalty)
            if is_sure and not self.is_comparison
            else NO_INCUMBENT
        )


def _centre_of_levels(contest: Contest, found: list[Candidate]) -> list[Candidate]:
    """Where 0 lies plainly outside the rows. Only the better goes on, so later models share its centre."""
    (fit,) = found
    if not (contest.guarded and fit.free and contest.may_free_mode(fit) and are_levels(fit.data)):
        return found
    return [best([fit, _as_levels(contest.with_free_mode(fit))])]


def _as_levels(fit: Candidate) -> Candidate:
    return fit.led_by(notice("mode_estimated", f"The mode was estimated at {fit.prior.mode:.4g}."))


def _other_families(contest: Contest, found: list[Candidate]) -> list[Candidate]:
    (first,) = found
    are_centred = first.asked.prior.mode != contest.asked.prior.mode
    for asked in contest.families if contest.is_auto else ():
        family = FAMILIES[asked.prior.family]
        if family is not first.family and contest.admits(asked.prior, first.data):
            if is_centred := are_centred and family.can_estimate_mode and not family.side:
                asked = replace(asked, prior=asked.prior.replace(mode=ESTIMATE))
            fit = Candidate.of(asked, first.data, contest.guarded, contest.incumbent(found))
            found = [*found, _as_levels(fit) if is_centred else fit]
    return found


def _shapes_for_hits(contest: Contest, found: list[Candidate]) -> list[Candidate]:
    if not contest.tries_shapes(data := found[0].data):
        return found
    tried = [each.asked.prior for each in found]
    shapes = other_shapes(contest.asked, data, tried)
    found = found + [each for each in shapes if not contest.is_auto or contest.serves(each.prior)]
    scaled = with_power_of_s(
        contest.asked, best([each for each in found if each.family.has_point_mass(each.prior)])
    )
    return found + [each for each in scaled if not contest.is_auto or contest.serves(each.row_prior)]


def _free_mode(contest: Contest, found: list[Candidate]) -> list[Candidate]:
    if not (contest.is_auto and contest.may_free_mode(found[0]) and leans(found[0].data)):
        return found
    return found + [contest.with_free_mode(each) for each in found if each.family.name in _SIMPLE]


def _terms(contest: Contest, found: list[Candidate]) -> list[Candidate]:
    """The covariates that were given, and under `auto` the rows' own errors too."""
    asked, data, dependence = contest.asked, found[0].data, contest.asked.dependence
    if data.selection:
        return found
    is_own_error_open = contest.is_auto and not (asked.counts or (dependence and dependence.named))
    if is_own_error_open and depends_on_s(data, found[0].prior.mode):
        dependence = dependence or Dependence()
        dependence = replace(dependence, shared=list(dict.fromkeys([*dependence.shared, OWN_ERROR])))
    if dependence is None:
        return found
    simple = [each for each in found if each.family.name in _SIMPLE and contest.is_auto]
    if not any(each.asked.prior.mode == ESTIMATE for each in simple):
        # The mode may follow a covariate although the rows as a whole lean neither way.
        simple += map(contest.with_free_mode, filter(contest.may_free_mode, list(simple)))
    return with_terms(found, list(dict.fromkeys([best(found), *simple])), dependence, contest.guarded)


# Each takes the candidates so far, and returns those that go on.
_FREEDOMS = (_centre_of_levels, _other_families, _shapes_for_hits, _free_mode, _terms)

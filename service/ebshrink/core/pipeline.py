"""From a request and datasets to fitted models and their summaries, wherever the rows are kept.

A `Plan` checks the options. `fit` gives each group's model, `Plan.scoring` then scores any table of rows,
and `summarise` joins the models to the totals of those tables.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ebshrink.core.calibration.fitting import Evidence, fit_uncertainty
from ebshrink.core.calibration.rates import RateUncertainty, fit_rate_uncertainty
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.choice.asked import AskedPrior, parse_asked, parse_saved, presented, read_uncertainty
from ebshrink.core.choice.candidate import Candidate
from ebshrink.core.choice.choosing import Contest
from ebshrink.core.choice.diagnostics import diagnose
from ebshrink.core.choice.hits import log_selected
from ebshrink.core.covariates.strata import Strata
from ebshrink.core.data.count_summary import count_points
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.fit.noise import noise_notices, with_noise
from ebshrink.core.fit.parameter_intervals import parameter_limits
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.likelihoods.registry import Noise
from ebshrink.core.numerics.arrays import Indices, lazy
from ebshrink.core.outputs.block import FitUncertainty, Scorer
from ebshrink.core.outputs.registry import Need
from ebshrink.core.outputs.scoring import Scoring
from ebshrink.core.outputs.varied import Varied, described, varied
from ebshrink.core.outputs.wanted import OutputChoice
from ebshrink.core.parallel import computation
from ebshrink.core.priors.families.listed import component_model
from ebshrink.core.priors.families.registry import AUTO, COUNT_FAMILIES, FAMILIES, KINDS
from ebshrink.core.priors.model import Model
from ebshrink.core.request.covariate_columns import named_columns
from ebshrink.core.request.declaration import restated
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.notices import Notice, notice, overall_notices, row_notices
from ebshrink.core.request.options import ESTIMATE, Options
from ebshrink.core.request.prior import Deferred, Prior
from ebshrink.core.request.results import Fit, GroupFit, ParameterInterval

# With more groups than this, priors carry their uncertainty only if a column needed it.
MOST_GROUPS_WITH_UNCERTAINTY = 200


@dataclass(frozen=True, eq=False)
class FittedModel:
    """All that outlives a fit. `fit` has the summary's log-likelihood until scoring gives the exact one."""

    prior: Prior
    scorer: Scorer
    fit: Fit
    warnings: list[Notice]
    is_symmetric: bool
    # What the selection of the rows takes from their log-likelihood.
    log_selected: float = 0.0


@dataclass(frozen=True, eq=False)
class Plan:
    """A request without its rows, checked before any row is read."""

    options: Options
    choice: OutputChoice
    asked: AskedPrior
    saved: dict[str, AskedPrior | None] | None

    @classmethod
    def of(
        cls,
        options: Options,
        groups: object = None,
        counts: type[CountRows] | None = None,
        covariates: object = None,
    ) -> "Plan":
        """For these counts, or else for estimates. Of the `covariates`, only the names are read."""
        if groups is not None and options.mode is not None:
            raise InputError("cannot change the saved priors of groups", "mode")
        choice, names = OutputChoice.of(options, for_counts=bool(counts)), list(named_columns(covariates))
        asked = parse_asked(options.prior, mode=options.mode, counts=counts, covariates=names)
        saved = None if groups is None else parse_saved(groups, counts)
        for each in [asked] if saved is None else saved.values():
            if each and each.prior.family != AUTO and (objection := choice.objection(each)):
                raise InputError(objection, "outputs")
        return cls(options, choice, asked, saved)

    def priors(
        self, labels: Sequence[str], counts: Indices, owner: Indices | None = None
    ) -> dict[int, AskedPrior]:
        """By its place, the prior of each label that has the rows for it. `counts` are those of `Table`.

        `owner` serves to name the first row of an unknown label.
        """
        _, usable, _, informative = counts.T
        if not (informative if self.saved is None and self.asked.needs_fit else usable).any():
            kind = self.asked.counts
            needed = f"events, and {kind.field} above 0" if kind else "z, and a finite s above 0"
            raise InputError(f"no usable row: a row needs a number for {needed}", "events" if kind else "z")
        priors: list[AskedPrior | None] = [self.asked] * len(labels)
        for index, label in enumerate(labels if self.saved is not None else ()):
            if self.saved is None or label not in self.saved:
                row = None if owner is None else int((owner == index).argmax())
                raise InputError(f"the label {quoted(label)} is not in groups", "group", row)
            priors[index] = self.saved[label]
        if len(labels) > 1 and self.choice.needs(Need.COMPONENTS):
            sizes = {len(each.prior.get("components") or ()) for each in priors if each}
            if len(sizes) != 1 or sizes == {0}:
                reason = "component_probabilities needs every group to list as many components"
                raise InputError(reason, "outputs")
        return {
            index: each
            for index, each in enumerate(priors)
            if each and (informative[index] or (usable[index] and not each.needs_fit))
        }

    def scoring(self, models: Iterable[FittedModel | None]) -> Scoring:
        """The columns that all these models can give."""
        present = [each for each in models if each]
        outputs = self.choice.outputs(
            is_symmetric=all(each.is_symmetric for each in present),
            components=len(present[0].scorer.components) if present else 0,
        )
        # Workers are sent this, and need neither the rows nor the prior as it was written.
        return Scoring(outputs, restated(self.options, Options, prior=None))


def fit(
    plan: Plan, priors: Sequence[AskedPrior], datasets: Sequence[Dataset], group_count: int = 1
) -> list[FittedModel]:
    """Each prior fitted to its dataset. They may be only some of a request's `group_count` groups."""
    batches: dict[AskedPrior, list[Dataset]] = defaultdict(list)
    datasets = [
        with_noise(data, each.noise, plan.options, each.prior, is_fitted=each.needs_fit)
        for each, data in zip(priors, datasets, strict=True)
    ]
    for asked, data in zip(priors, datasets, strict=True):
        batches[asked.for_noise_of(data)].append(data)
    found = {each.data: each for asked, batch in batches.items() for each in choose(plan, asked, batch)}
    return models_of(plan, [found[data] for data in datasets], group_count)


def choose(plan: Plan, asked: AskedPrior, datasets: Sequence[Dataset]) -> list[Candidate]:
    def serves(prior: Prior) -> bool:
        return plan.choice.objection(replace(asked, prior=prior)) is None

    return Contest(asked, not plan.options.plain_maximum, serves).chosen(datasets)


def models_of(plan: Plan, fits: Sequence[Candidate], group_count: int = 1) -> list[FittedModel]:
    is_needed = plan.choice.needs(Need.INTERVAL | Need.RATES | Need.RANK_INTERVAL)
    is_kept = is_needed or group_count <= MOST_GROUPS_WITH_UNCERTAINTY
    uncertainties = _Uncertainties([each for each in fits if each.free and is_kept])
    models = []
    for each, warnings in zip(fits, diagnose(fits), strict=True):
        carried, omitted = each.asked.uncertainty, each.asked.uncertainty_omitted
        if each.free:
            carried, omitted = uncertainties.next_field() if is_kept else None, not is_kept
        fixed = replace(
            each.asked,
            prior=each.prior,
            noise=each.data.noise,
            uncertainty=carried,
            uncertainty_omitted=omitted,
        )
        prior = presented(fixed)
        uncertainty, strata = _uncertainty(prior, each.reference) if is_needed else (None, None)
        if is_needed and uncertainty is None and (carried is not None or omitted):
            warnings.append(notice("prior_taken_as_known"))
        scorer = _scorer(plan, each, each.prior, each.model, uncertainty)
        if terms := fixed.terms:
            base = _scorer(plan, each, terms.base, terms.link.base, None)
            scorer = varied(scorer, Varied(terms, base, fixed.row_reference, strata))
        is_symmetric = _may_be_symmetric(each.asked.prior) and _may_be_symmetric(each.prior)
        warnings[:0] = noise_notices(each.data, plan.options, each.asked.noise)
        record = _fit_record(plan, each)
        models.append(FittedModel(prior, scorer, record, warnings, is_symmetric, log_selected(each)))
    return models


def _may_be_symmetric(prior: Prior) -> bool:
    return FAMILIES[prior.family].may_be_symmetric(prior)


def _scorer(
    plan: Plan, fit: Candidate, prior: Prior, model: Model, uncertainty: FitUncertainty | None
) -> Scorer:
    listed = prior.get("components", ()) if plan.choice.needs(Need.COMPONENTS) else ()
    components = [(part.weight, component_model(FAMILIES | KINDS, part, prior.mode)) for part in listed]
    scorer = Scorer(model, fit.reference, uncertainty, components, Noise.of(fit.data.noise))
    return described(scorer, prior) if plan.choice.needs(Need.PRIOR) else scorer


def _uncertainty(prior: Prior, reference: float) -> tuple[FitUncertainty | None, Strata | None]:
    """Read from the prior as it is returned, so that sending that back gives the same columns."""
    if "uncertainty" not in prior:
        return None, None
    uncertainty, strata = read_uncertainty(prior["uncertainty"], prior, "prior.uncertainty")
    return (uncertainty, strata) if uncertainty.reference == reference else (None, None)


class _Uncertainties:
    """Those of several fits, worked out together when the first is read, and never if none is."""

    def __init__(self, fits: Sequence[Candidate]) -> None:
        self._find: Callable[[], Sequence[Uncertainty | RateUncertainty]]
        if fits and fits[0].asked.counts:
            kind = COUNT_FAMILIES[fits[0].prior.family].distribution
            self._find = partial(
                fit_rate_uncertainty, kind, [(count_points(it.data), it.reference) for it in fits]
            )
        else:
            self._find = partial(fit_uncertainty, list(map(_evidence, fits)))
        self._strata = [each.strata_later() for each in fits]
        self._handed_out = 0

    def next_field(self) -> Deferred:
        self._handed_out += 1
        return Deferred(partial(self._field, self._handed_out - 1))

    def _field(self, index: int) -> dict[str, object]:
        return self._fields[index]

    @lazy
    @computation
    def _fields(self) -> list[dict[str, object]]:
        pairs = zip(self._find(), self._strata, strict=True)
        return [each.to_dict() | ({"strata": strata().to_dict()} if strata else {}) for each, strata in pairs]


def _evidence(fit: Candidate) -> Evidence:
    return Evidence(
        points=fit.data.survey(fit.prior.mode).on_both_sides(),
        mode=fit.prior.mode,
        reference=fit.reference,
        mode_is_fitted=fit.asked.prior.mode == ESTIMATE,
    )


def _fit_record(plan: Plan, candidate: Candidate) -> Fit:
    fitted, count, intervals = candidate.fitted, candidate.data.count, None
    if plan.options.parameter_intervals:
        limits = parameter_limits(candidate.asked.prior, candidate.data, plan.options.level)
        intervals = [ParameterInterval(*each) for each in limits]
    return Fit(fitted.log_likelihood, bool(fitted.converged), list(candidate.free), count, count, intervals)


def summarise(
    plan: Plan,
    labels: Sequence[str],
    models: Sequence[FittedModel | None],
    counts: Indices,
    log_likelihoods: Sequence[float],
) -> tuple[list[GroupFit], list[Notice]]:
    """Each group's summary, and the warnings about them all. `counts` are those of `Table`."""
    groups = []
    for label, model, (count, usable, exact, informative), total in zip(
        labels, models, counts.tolist(), log_likelihoods, strict=True
    ):
        warnings = (
            row_notices(count - usable - exact, exact, usable - informative) if informative < count else []
        )
        if model:
            total -= model.log_selected
            log_likelihood, fit = None if math.isnan(total) else total, model.fit
            record = Fit(
                log_likelihood, fit.converged, fit.fitted, count, informative, fit.parameter_intervals
            )
            groups.append(GroupFit(label, model.prior, record, warnings + model.warnings))
        else:
            asked = plan.saved[label] if plan.saved else None
            kept = presented(asked) if asked and not asked.needs_fit else None
            groups.append(
                GroupFit(label, kept, Fit(None, False, [], count, 0), [*warnings, notice("empty_group")])
            )
    count, usable, exact, informative = counts.sum(axis=0).tolist()
    return groups, row_notices(count - usable - exact, exact, usable - informative) + overall_notices(
        [each.warnings for each in groups]
    )

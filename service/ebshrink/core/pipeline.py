"""From a request and datasets to fitted models and their summaries, wherever the rows are kept.

A `Plan` checks the options. `fit` gives each group's model, `Plan.scoring` then scores any table of rows,
and `summarise` joins the models to the totals of those tables.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ebshrink.core.calibration.coarse import CoarseSummary, fit_or_defer
from ebshrink.core.calibration.fitting import Evidence
from ebshrink.core.calibration.rates import RateUncertainty, fit_rate_uncertainty
from ebshrink.core.calibration.scoring import Uncertainty
from ebshrink.core.choice.asked import (
    AskedPrior,
    checksums,
    parse_asked,
    parse_saved,
    presented,
    read_uncertainty,
)
from ebshrink.core.choice.candidate import Candidate
from ebshrink.core.choice.choosing import Contest
from ebshrink.core.choice.diagnostics import diagnose
from ebshrink.core.choice.power import typical_stretches
from ebshrink.core.covariates.strata import Strata
from ebshrink.core.data.count_summary import count_points
from ebshrink.core.data.dataset import Dataset
from ebshrink.core.fit.noise import AskedNoise
from ebshrink.core.fit.parameter_intervals import parameter_limits
from ebshrink.core.fit.rescaling import Rescaling
from ebshrink.core.fit.selected import with_share
from ebshrink.core.likelihoods.counts import CountRows
from ebshrink.core.likelihoods.registry import Noise
from ebshrink.core.numerics.arrays import Indices, lazy
from ebshrink.core.outputs.block import FitUncertainty, Scorer
from ebshrink.core.outputs.population import population_of
from ebshrink.core.outputs.registry import Need
from ebshrink.core.outputs.scoring import Scoring
from ebshrink.core.outputs.varied import Varied, described, varied
from ebshrink.core.outputs.wanted import OutputChoice
from ebshrink.core.parallel import computation
from ebshrink.core.priors.families.listed import component_model
from ebshrink.core.priors.families.parsing import given_fields
from ebshrink.core.priors.families.registry import AUTO, COUNT_FAMILIES, FAMILIES, KINDS
from ebshrink.core.priors.model import Model
from ebshrink.core.request.covariate_columns import named_columns
from ebshrink.core.request.declaration import restated
from ebshrink.core.request.errors import InputError, quoted
from ebshrink.core.request.notices import Notice, notice, overall_notices, row_notices
from ebshrink.core.request.options import ESTIMATE, Options
from ebshrink.core.request.prior import Deferred, Prior
from ebshrink.core.request.results import Fit, GroupFit, ParameterInterval, Population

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
    population: Population | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    """A request without its rows, checked before any row is read."""

    options: Options
    choice: OutputChoice
    asked: AskedPrior
    saved: dict[str, AskedPrior | None] | None
    noise: AskedNoise

    @classmethod
    def of(
        cls,
        options: Options,
        groups: object = None,
        counts: type[CountRows] | None = None,
        covariates: object = None,
        columns: Collection[str] = (),
    ) -> "Plan":
        """For these counts, or else for estimates. `columns` names the optional ones that the rows have.

        Of the `covariates`, only the names are read.
        """
        for name in ("mode", "reference"):
            if groups is not None and getattr(options, name) is not None:
                raise InputError("cannot change the saved priors of groups", name)
        prior = options.prior
        if options.reference is not None:
            prior = given_fields(prior, "prior") | {"reference": options.reference}
        choice, names = OutputChoice.of(options, for_counts=bool(counts)), list(named_columns(covariates))
        asked = parse_asked(prior, mode=options.mode, counts=counts, covariates=names)
        saved = None if groups is None else parse_saved(groups, counts)
        for each in [asked] if saved is None else saved.values():
            if each and each.prior.family != AUTO and (objection := choice.objection(each)):
                raise InputError(objection, "outputs")
        return cls(options, choice, asked, saved, AskedNoise(options, columns))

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
            needed += ", from 2 observations or more" * self.noise.is_per_observation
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
    datasets = with_noise(plan, priors, datasets)
    for asked, data in zip(priors, datasets, strict=True):
        batches[asked.for_noise_of(data)].append(data)
    found = {
        each.data: each for asked, batch in batches.items() for each in contest_of(plan, asked).chosen(batch)
    }
    return models_of(plan, [found[data] for data in datasets], group_count)


def with_noise(plan: Plan, priors: Sequence[AskedPrior], datasets: Sequence[Dataset]) -> list[Dataset]:
    pairs = list(zip(priors, datasets, strict=True))
    shown = plan.noise.shown_by([data for each, data in pairs if each.needs_fit and not each.counts])
    return [
        plan.noise.applied(data, each.noise, each.prior, shown.get(data, {}), is_fitted=each.needs_fit)
        for each, data in pairs
    ]


def contest_of(plan: Plan, asked: AskedPrior) -> Contest:
    def serves(prior: Prior) -> bool:
        return plan.choice.objection(replace(asked, prior=prior)) is None

    are_errors_given = plan.options.inflation is not None or "inflation" in asked.noise
    return Contest(asked, not plan.options.plain_maximum, serves, are_errors_given=are_errors_given)


def models_of(plan: Plan, fits: Sequence[Candidate], group_count: int = 1) -> list[FittedModel]:
    is_needed = plan.choice.needs(Need.INTERVAL | Need.BOUND | Need.RATES | Need.RANK_INTERVAL)
    is_kept = is_needed or group_count <= MOST_GROUPS_WITH_UNCERTAINTY
    uncertainties = _Uncertainties([each for each in fits if each.free and is_kept], is_needed)
    models = []
    for each, warnings in zip(fits, diagnose(fits), strict=True):
        fixed = _fixed(each, uncertainties.field_for(each) if each.free and is_kept else None)
        prior = presented(fixed)
        uncertainty, strata = _uncertainty(prior, fixed, each.reference) if is_needed else (None, None)
        if is_needed and uncertainty is None and (fixed.uncertainty is not None or fixed.uncertainty_omitted):
            warnings.append(notice("prior_taken_as_known"))
        scorer = _scorer(plan, fixed, each.prior, each.model, uncertainty)
        if terms := fixed.terms:
            base = _scorer(plan, replace(fixed, s_power=None), terms.base, terms.link.base, None)
            # Without strata, intervals and error rates are the overall prior's.
            scorer = varied(scorer, Varied(terms, base, fixed.row_reference, strata, uncertainty))
        is_symmetric = _may_be_symmetric(each.asked.prior) and _may_be_symmetric(each.prior)
        warnings[:0] = plan.noise.notices(each.data, fixed.noise, each.asked.noise)
        taken = each.log_selected(fixed.noise) if each.data.selection else 0.0
        whole = population_of(each, fixed, plan.options.level) if plan.options.population else None
        record = _fit_record(plan, each)
        models.append(FittedModel(prior, scorer, record, warnings, is_symmetric, taken, whole))
    return models


def _fixed(fit: Candidate, uncertainty: Deferred | None) -> AskedPrior:
    """With the fit's numbers in place of all that was free."""
    asked, (power, unit) = fit.asked, fit.rescaling.power
    noise = with_share(fit.data, fit.model) if fit.data.selection else fit.data.noise
    found: dict[str, Any] = {"prior": fit.prior, "noise": noise, "s_power": power, "s_unit": unit}
    if fit.free:
        found |= {"mode_se": fit.mode_se, "uncertainty": uncertainty, "uncertainty_omitted": not uncertainty}
    # A fit of arms has set its own.
    if fit.free and not asked.arms.get("rate_power"):
        found["stretches"] = (1.0,)
        if power:
            points = fit.data.any_points(fit.prior.mode)
            found["stretches"] = typical_stretches(fit.rescaling.power.stretch(points.s), points.weight)
    return replace(asked, **found)


def _may_be_symmetric(prior: Prior) -> bool:
    return FAMILIES[prior.family].may_be_symmetric(prior)


def _scorer(
    plan: Plan, fixed: AskedPrior, prior: Prior, model: Model, uncertainty: FitUncertainty | None
) -> Scorer:
    listed, power = prior.get("components", ()) if plan.choice.needs(Need.COMPONENTS) else (), fixed.power
    components = [
        (part.weight, power.model(component_model(FAMILIES | KINDS, part, prior.mode), prior.mode))
        for part in listed
    ]
    reference, noise = fixed.reference_of(fixed.prior), Noise.of(fixed.noise)
    scorer = Scorer(model, reference, uncertainty, components, noise, power=power, mode_se=fixed.mode_se)
    return described(scorer, prior) if plan.choice.needs(Need.PRIOR) else scorer


def _uncertainty(
    prior: Prior, fixed: AskedPrior, reference: float
) -> tuple[FitUncertainty | None, Strata | None]:
    """Read from the prior as it is returned, so that sending that back gives the same columns."""
    if "uncertainty" not in prior:
        return None, None
    uncertainty, strata = read_uncertainty(prior["uncertainty"], prior, "prior.uncertainty")
    if isinstance(uncertainty, CoarseSummary):
        uncertainty = uncertainty.solved()
    if isinstance(uncertainty, Uncertainty) and fixed.power:
        uncertainty = replace(uncertainty, power=fixed.power)
    return (uncertainty, strata) if uncertainty.reference == reference else (None, None)


class _Uncertainties:
    """Those of several fits, worked out together when the first is read, and never if none is."""

    def __init__(self, fits: Sequence[Candidate], is_needed: bool) -> None:
        self._find: Callable[[], Sequence[Uncertainty | RateUncertainty | CoarseSummary]]
        if fits and fits[0].asked.counts:
            kind = COUNT_FAMILIES[fits[0].prior.family].distribution
            self._find = partial(
                fit_rate_uncertainty, kind, [(count_points(it.data), it.reference) for it in fits]
            )
        else:
            self._find = partial(fit_or_defer, list(map(_evidence, fits)), is_needed=is_needed)
        self._strata = [each.strata_later() for each in fits]
        self._count = 0

    def field_for(self, fit: Candidate) -> Deferred:
        """Each of the fits, in their order."""
        self._count += 1
        sums = partial(checksums, fit.prior, fit.rescaling.power, fit.asked.terms)
        return Deferred(partial(self._field, self._count - 1, sums), sums)

    def _field(self, index: int, sums: Callable[[], list[float]]) -> dict[str, object]:
        if "checksums" not in self._fields[index]:
            self._fields[index]["checksums"] = sums()
        return self._fields[index]

    @lazy
    @computation
    def _fields(self) -> list[dict[str, object]]:
        pairs = zip(self._find(), self._strata, strict=True)
        return [each.to_dict() | ({"strata": strata().to_dict()} if strata else {}) for each, strata in pairs]


def _evidence(fit: Candidate) -> Evidence:
    """Errors that are plainly overstated by κ may be so by κ². The intervals allow for that."""
    mode, reference, rescaling = fit.prior.mode, fit.reference, fit.rescaling
    points = fit.data.survey(mode).on_both_sides()
    return Evidence(
        points=Rescaling(power=rescaling.power).points(points) if rescaling.power else points,
        mode=mode,
        reference=reference,
        mode_is_fitted=fit.asked.prior.mode == ESTIMATE,
        referenced=points.shifted(reference - mode) if rescaling.power and reference != mode else None,
        narrowed=replace(rescaling, times=2).points(points) if rescaling.overstatement else None,
    )


def _fit_record(plan: Plan, candidate: Candidate) -> Fit:
    fitted, count, intervals = candidate.fitted, candidate.data.count, None
    if plan.options.parameter_intervals:
        limits = parameter_limits(candidate.asked.prior, candidate.seen, plan.options.level)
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
            groups.append(GroupFit(label, model.prior, record, warnings + model.warnings, model.population))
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

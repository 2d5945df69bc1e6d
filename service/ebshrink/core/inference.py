"""One dataset's fit from start to finish: the prior, its warnings, and the models that score rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from ebshrink.core.diagnostics import FEW_ROWS, Groups, is_off_centre, is_underdispersed, looks_filtered
from ebshrink.core.fitting.dataset import ArrayDataset, Dataset
from ebshrink.core.fitting.limits import furthest_allowed
from ebshrink.core.fitting.modes import typical_spread
from ebshrink.core.fitting.scale_search import LOG_SCALE_LIMIT, SUPPORT
from ebshrink.core.model import Model
from ebshrink.core.notices import Notice, notice
from ebshrink.core.prior import Prior
from ebshrink.core.priors.family import ESTIMATE, Family, Fitted, Parameter
from ebshrink.core.priors.listed import component_model
from ebshrink.core.priors.registry import AUTO, FAMILIES, KINDS
from ebshrink.core.scoring.columns import Scorer
from ebshrink.core.scoring.outputs import Wanted

CANDIDATES = (
    "point_laplace",
    "point_normal",
    "laplace",
    "normal",
    "point_student_t",
    "horseshoe",
    "point_exponential",
    "normal_scale_mixture",
    "unimodal_symmetric",
    "unimodal",
    "npmle",
)


@dataclass(frozen=True)
class Inference:
    """`asked` is the checked prior of the request, with any choice of family made."""

    asked: Prior
    data: Dataset
    fitted: Fitted
    free: list[str]

    @property
    def family(self) -> Family:
        return FAMILIES[self.asked.family]

    @property
    def prior(self) -> Prior:
        return self.fitted.prior

    def score(self, log_likelihood: float) -> float:
        """The Bayesian information criterion, on the scale of a log-likelihood."""
        return log_likelihood - self.fitted.dimension * max(1.0, math.log(self.data.count) / 2)

    def model(self) -> Model:
        return FAMILIES[self.prior.family].model(self.prior)

    def scorer(self, wanted: Wanted, names: Sequence[str] | None = None) -> Scorer:
        model = self.model()
        for_intervals = cautious = None
        if self.free and wanted.includes("lower", "upper"):
            for_intervals = self.family.interval_model(self.asked, self.prior, self.data)
        if self.free and wanted.includes("q_value"):
            cautious = self._cautious_model(model)
        listed = self.prior.components if wanted.includes("component_probabilities") else ()
        components = [(each.weight, component_model(KINDS, each, self.prior.mode)) for each in listed]
        names = wanted.names([self.asked, self.prior]) if names is None else names
        return Scorer(wanted, names, model, for_intervals or model, cautious or model, components)

    def _plain_maximum(self, asked: Prior) -> Fitted:
        """The fit without the null's penalty, which likelihood ratios are measured from."""
        if asked.get("null_weight", 1) == 1:
            return self.fitted
        return self.family.fit(asked.replace(null_weight=1.0), self.data)

    def _cautious_model(self, model: Model) -> Model | None:
        """The best prior at the largest π that the data allow."""
        asked = self.asked.replace(mode=self.prior.mode)
        if model.pi == 1 or self.family.holding_null(asked, 0.5) is None:
            return None
        best = self._plain_maximum(asked).log_likelihood
        if self.data.any_points(self.prior.mode).null_log_likelihood() >= best - SUPPORT:
            return Model.null(self.prior.mode)
        fits: dict[float, Fitted] = {}

        def drop(depth: float) -> float:
            held = self.family.holding_null(asked, -math.expm1(-depth))
            assert held is not None
            fits[depth] = self.family.fit(held, self.data)
            return best - fits[depth].log_likelihood

        start = 0.0 if asked.family == "mixture" else -math.log1p(-model.pi)
        if asked.family == "mixture":
            start = max(np.linspace(0, 12, 13).tolist(), key=lambda depth: -drop(depth))
        depth = furthest_allowed(drop, start, 34.0, max(0.02, 8 / math.sqrt(self.data.count)), SUPPORT)
        if depth not in fits:
            drop(depth)
        return FAMILIES[fits[depth].prior.family].model(fits[depth].prior)

    def parameter_intervals(self, level: float) -> list[tuple[str, float | None, float | None]]:
        """Profile-likelihood intervals for the family's own fitted numbers."""
        asked = self.asked.replace(null_weight=1.0) if "null_weight" in self.asked else self.asked
        best = self._plain_maximum(self.asked)
        allowance = float(ndtri((1 + level) / 2)) ** 2 / 2
        fitted = [each for each in self.family.parameters if each.name in self.free]
        return [(each.name, *self._limits(asked, best, each, allowance)) for each in fitted]

    def _limits(
        self, asked: Prior, best: Fitted, parameter: Parameter, allowance: float
    ) -> tuple[float | None, float | None]:
        name, is_log = parameter.name, parameter.kind in ("scale", "rate", "shape")
        value, step = best.prior.get(name), 3 / math.sqrt(self.data.count)
        ends = [parameter.minimum, parameter.maximum]
        if value is None:
            # No slab was needed, so the data allow any that is narrow enough or rare enough.
            if "pi" in self.free or parameter.kind == "shape":
                return (None, None) if parameter.kind != "shape" else (ends[0], ends[1])
            value = (float(self.data.sample.s.min()) * 1e-12) ** (-1 if parameter.kind == "rate" else 1)
        start = math.log(value) if is_log else value
        if parameter.kind == "shape":
            ends = [math.log(each) for each in ends]
        elif is_log:
            ends = [max(start - 60, -LOG_SCALE_LIMIT), min(start + 60, LOG_SCALE_LIMIT)]
        elif parameter.kind == "location":
            spread = typical_spread(self.data.sample)
            step, ends = step * spread, [start - 1e6 * spread, start + 1e6 * spread]

        def drop(place: float) -> float:
            held = asked.replace(**{name: math.exp(place) if is_log else place})
            return best.log_likelihood - self.family.fit(held, self.data).log_likelihood

        def limit(end: float, bound: float) -> float | None:
            place = furthest_allowed(drop, start, end, step, allowance)
            if place == end:
                return bound if parameter.kind in ("probability", "shape") else None
            return math.exp(place) if is_log else place

        return limit(ends[0], parameter.minimum), limit(ends[1], parameter.maximum)


def infer(asked: Prior, data: Dataset, wanted: Wanted) -> Inference:
    """Fits whatever the checked prior leaves free."""
    if asked.family == AUTO:
        fits = [infer(each, data, wanted) for each in candidates(asked.mode) if not wanted.objection(each)]
        best = max(fits, key=lambda each: each.score(each.fitted.log_likelihood))
        chosen = notice("auto_prior", f"{best.asked.family} ranked first of {len(fits)}.")
        return replace(best, fitted=replace(best.fitted, notices=[chosen, *best.fitted.notices]))
    family = FAMILIES[asked.family]
    free = family.free(asked)
    return Inference(asked, data, family.fit(asked, data) if free else Fitted(asked, math.nan, True, 0), free)


def infer_each(asked: Prior, datasets: Sequence[ArrayDataset], wanted: Wanted) -> list[Inference]:
    if asked.family == AUTO or not (free := FAMILIES[asked.family].free(asked)):
        return [infer(asked, data, wanted) for data in datasets]
    fits = FAMILIES[asked.family].fit_each(asked, datasets)
    return [Inference(asked, data, fitted, free) for data, fitted in zip(datasets, fits, strict=True)]


def candidates(mode: float | str) -> list[Prior]:
    """The priors that `auto` and `compare` try by default."""
    priors = []
    for family in (FAMILIES[name] for name in CANDIDATES):
        values = {each.name: each.default for each in family.parameters}
        if family.has_mode or mode != ESTIMATE:
            listed = {"components": None} if family.takes_components else {}
            priors.append(Prior(family.name, **{**values, "mode": mode}, **listed))
    return priors


def notices_of(inferences: Sequence[Inference]) -> list[list[Notice]]:
    """Each fit's warnings. A fixed prior was not learnt from these rows, so they are not examined."""
    notices = [list(each.fitted.notices) for each in inferences]
    for found, each in zip(notices, inferences, strict=True):
        if _is_all_null(each.prior):
            found.append(notice("all_null"))
        if not each.fitted.converged:
            found.append(notice("not_converged"))
        if each.free and each.data.count < FEW_ROWS:
            found.append(notice("few_rows", f"{each.data.count} usable row{'s' * (each.data.count > 1)}."))
    examined = [index for index, each in enumerate(inferences) if each.free]
    if examined:
        for code, flags in _misfits([inferences[index] for index in examined]).items():
            for place in np.flatnonzero(flags):
                notices[examined[place]].append(notice(code))
    return notices


def _is_all_null(prior: Prior) -> bool:
    if prior.get("components") is None:
        return prior.family == "point_mass" or prior.get("pi") == 1
    return bool(prior.get("pi") == 1 or FAMILIES[prior.family].model(prior).pi == 1)


def _misfits(inferences: Sequence[Inference]) -> dict[str, np.ndarray]:
    def joined(tables: Sequence[np.ndarray]) -> tuple[np.ndarray, Groups]:
        if len(tables) == 1:
            return tables[0], Groups(None, 1)
        return np.concatenate(tables), Groups(
            np.arange(len(tables)).repeat([len(each) for each in tables]), len(tables)
        )

    points = [each.data.any_points(each.prior.mode) for each in inferences]
    size, groups = joined([np.abs(each.z / each.s) for each in points])
    weight, _ = joined([each.weight for each in points])
    z, sampled = joined([each.data.sample.z - each.prior.mode for each in inferences])
    has_fixed_mode = [
        each.asked.mode != ESTIMATE
        and each.family.has_mode
        and each.asked.family not in ("mixture", "generalized_binary")
        for each in inferences
    ]
    return {
        "off_centre": is_off_centre(z, sampled, np.array([each.family.symmetric for each in inferences]))
        & has_fixed_mode,
        "underdispersed": is_underdispersed(size, weight, groups),
        "filtered_input": looks_filtered(size, weight, groups),
    }

"""Turns a slab into its two families: alone, and beside a point mass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ebshrink.core.arrays import Values
from ebshrink.core.families.family import ESTIMATE, MODE, PI, Family, Fitted, Parameter, null_weight_parameter
from ebshrink.core.families.point_mass import fit_point_mass
from ebshrink.core.fitting.climb import Bounded
from ebshrink.core.fitting.dataset import ArrayDataset, Dataset
from ebshrink.core.fitting.profile import SlabForm
from ebshrink.core.fitting.slab_search import SlabFit, SlabSearch
from ebshrink.core.likelihoods.base import concatenate
from ebshrink.core.model import Model
from ebshrink.core.notices import notice
from ebshrink.core.prior import Prior

_BATCH_VALUES = 400_000


@dataclass(frozen=True)
class Slab:
    """`scale` is of kind scale or rate. A `shape` is fitted within its valid range."""

    name: str
    description: str
    form: SlabForm
    scale: Parameter
    shape: Parameter | None = None
    peaks_at_mode: bool = True

    def families(self) -> tuple["SlabFamily", "SlabFamily"]:
        return (
            SlabFamily(f"point_{self.name}", f"A point mass plus {self.description}.", self, True),
            SlabFamily(self.name, f"{self.description[0].upper()}{self.description[1:]}.", self, False),
        )


class SlabFamily(Family):
    def __init__(self, name: str, description: str, slab: Slab, has_null: bool) -> None:
        self.name, self.description, self.slab, self.has_null = name, description, slab, has_null
        self.symmetric, self.side = slab.form.symmetric, int(not slab.form.symmetric)
        self.peaks_at_mode, self.is_light_tailed = slab.peaks_at_mode, not slab.form.costly
        own = [slab.scale, *([slab.shape] if slab.shape else [])]
        self.parameters = [PI, *own, MODE, null_weight_parameter(1.0)] if has_null else [*own, MODE]

    def _flipped(self, value: Values) -> Values:
        """From the scale parameter to the scale, or back."""
        return 1 / value if self.slab.scale.kind == "rate" and value is not None else value

    def _shape(self, prior: Prior) -> Values:
        return prior[self.slab.shape.name] if self.slab.shape else 1.0

    def model(self, prior: Prior) -> Model:
        pi = prior.get("pi", 0.0)
        if pi == 1:
            return Model.null(prior.mode)
        scale = self._flipped(prior[self.slab.scale.name])
        return Model(pi, self.slab.form.build(scale, self._shape(prior)), prior.mode)

    def free(self, prior: Prior) -> list[str]:
        free = super().free(prior)
        return [name for name in free if name == "mode"] if prior.get("pi") == 1 else free

    def _search(self, prior: Prior) -> SlabSearch:
        shape = self._shape(prior)
        if shape is None and self.slab.shape:
            shape = Bounded(self.slab.shape.minimum, self.slab.shape.maximum)
        scale = self._flipped(prior[self.slab.scale.name])
        return SlabSearch(self.slab.form, prior.get("pi", 0.0), scale, shape, prior.get("null_weight", 1.0))

    def fit(self, prior: Prior, data: Dataset, guarded: bool = True) -> Fitted:
        if prior.get("pi") == 1:
            return fit_point_mass(prior, data)
        search = self._search(prior)
        found = search.over_modes(data) if prior.mode == ESTIMATE else search.at_mode(data, prior.mode)
        return self._fitted(prior, self.free(prior), found, data)

    def fit_each(self, prior: Prior, datasets: Sequence[ArrayDataset], guarded: bool = True) -> list[Fitted]:
        """Small datasets of similar size are padded into tables and searched together."""
        free = self.free(prior)
        if not set(free) <= {"pi", self.slab.scale.name}:
            return super().fit_each(prior, datasets, guarded)
        fits = {
            index: self.fit(prior, data, guarded) for index, data in enumerate(datasets) if not data.is_small
        }
        waiting = sorted(set(range(len(datasets))) - set(fits), key=lambda index: datasets[index].count)
        while waiting:
            width = datasets[waiting[-1]].count
            batch = [
                index for index in waiting[-(_BATCH_VALUES // width) :] if 1.5 * datasets[index].count > width
            ]
            del waiting[-len(batch) :]
            counts = np.array([datasets[index].count for index in batch])
            # Padding repeats a group's last row, with no weight.
            cells = (counts.cumsum() - counts)[:, None] + np.minimum(np.arange(width), counts[:, None] - 1)
            rows = concatenate([datasets[index].rows for index in batch])[cells]
            found = self._search(prior).in_batch(
                rows, (np.arange(width) < counts[:, None]).astype(float), prior.mode
            )
            for index, each in zip(batch, found, strict=True):
                fits[index] = self._fitted(prior, free, each, datasets[index])
        return [fits[index] for index in range(len(datasets))]

    def _fitted(self, prior: Prior, free: list[str], found: SlabFit, data: Dataset) -> Fitted:
        notices = []
        scale, shape = found.scale, self.slab.shape
        log_likelihood = found.objective
        if "pi" in free:
            log_likelihood -= (prior.null_weight - 1) * math.log(max(found.pi, 1e-300))
        if scale is None and not self.has_null:
            return Fitted(Prior("point_mass", mode=found.mode), log_likelihood, True, len(free))
        if scale is None and "pi" not in free:
            scale = self._search(prior).vanishing_scale(data.any_points(found.mode), found.shape)
            notices.append(notice("all_null", "With pi held, the slab shrank onto the mode."))
        elif scale is not None:
            if shape and shape.name in free and found.shape in (shape.minimum, shape.maximum):
                notices.append(notice("at_bound", f"{shape.name} is {found.shape:g}."))
            if "pi" in free and found.pi_range > 0.5:
                notices.append(notice("weak_signal"))
        values = {"pi": found.pi, self.slab.scale.name: self._flipped(scale), "mode": found.mode}
        if shape:
            values[shape.name] = None if scale is None else found.shape
        fitted = prior.replace(**{name: values[name] for name in free})
        return Fitted(fitted, log_likelihood, found.converged, len(free), notices)

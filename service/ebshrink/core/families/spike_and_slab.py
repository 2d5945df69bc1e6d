"""Turns a slab into its two families: alone, and beside a point mass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ebshrink.core.arrays import TINY
from ebshrink.core.families.family import MODE, PI, Family, Fitted, Parameter, null_weight_parameter
from ebshrink.core.families.point_mass import fit_point_mass
from ebshrink.core.fitting.batches import padded_batches
from ebshrink.core.fitting.climb import Bounded
from ebshrink.core.fitting.dataset import Dataset
from ebshrink.core.fitting.profile import SlabForm
from ebshrink.core.fitting.slab_search import SlabFit, SlabSearch
from ebshrink.core.model import Model
from ebshrink.core.notices import notice
from ebshrink.core.prior import Prior
from ebshrink.core.request import ESTIMATE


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
            SlabFamily(f"point_{self.name}", f"A point mass plus {self.description}.", self, has_null=True),
            SlabFamily(
                self.name, f"{self.description[0].upper()}{self.description[1:]}.", self, has_null=False
            ),
        )


class SlabFamily(Family):
    def __init__(self, name: str, description: str, slab: Slab, *, has_null: bool) -> None:
        self.name, self.description, self.slab = name, description, slab
        self.symmetric, self.side = slab.form.symmetric, int(not slab.form.symmetric)
        self.peaks_at_mode, self.is_light_tailed = slab.peaks_at_mode, not slab.form.costly
        own = [slab.scale, *([slab.shape] if slab.shape else [])]
        self.parameters = [PI, *own, MODE, null_weight_parameter(1.0)] if has_null else [*own, MODE]

    def _flipped(self, value: float | None) -> float | None:
        """From the scale parameter to the scale, or back."""
        return 1 / value if self.slab.scale.kind == "rate" and value is not None else value

    def model(self, prior: Prior) -> Model:
        pi = prior.get("pi", 0.0)
        if pi == 1:
            return Model.null(prior.mode)
        scale, shape = self._flipped(prior[self.slab.scale.name]), self.slab.shape
        assert scale is not None
        return Model(pi, self.slab.form.build(scale, prior[shape.name] if shape else 1.0), prior.mode)

    def free(self, prior: Prior) -> list[str]:
        free = super().free(prior)
        return [name for name in free if name == "mode"] if prior.get("pi") == 1 else free

    def _search(self, prior: Prior) -> SlabSearch:
        shape = self.slab.shape
        return SlabSearch(
            form=self.slab.form,
            pi=prior.get("pi", 0.0),
            scale=self._flipped(prior[self.slab.scale.name]),
            shape=(prior[shape.name] or Bounded(shape.minimum, shape.maximum)) if shape else 1.0,
            null_count=prior.null_weight - 1 if prior.get("pi", 0) is None else 0.0,
        )

    def fit(self, prior: Prior, data: Dataset, guarded: bool = True) -> Fitted:
        if prior.get("pi") == 1:
            return fit_point_mass(prior, data)
        search = self._search(prior)
        found = search.over_modes(data) if prior.mode == ESTIMATE else search.at_mode(data, prior.mode)
        return self._fitted(prior, self.free(prior), found, data)

    def fit_each(self, prior: Prior, datasets: Sequence[Dataset], guarded: bool = True) -> list[Fitted]:
        """Small datasets of similar size are searched together."""
        free, small = self.free(prior), [data for data in datasets if data.is_small]
        fits = {}
        if len(small) > 1 and set(free) <= {"pi", self.slab.scale.name}:
            for batch, tables in padded_batches(small):
                found = self._search(prior).in_batch(tables.shifted(prior.mode), prior.mode)
                for data, each in zip(batch, found, strict=True):
                    fits[data] = self._fitted(prior, free, each, data)
        return [fits.get(data) or self.fit(prior, data, guarded) for data in datasets]

    def _fitted(self, prior: Prior, free: list[str], found: SlabFit, data: Dataset) -> Fitted:
        notices = []
        scale, shape = found.scale, self.slab.shape
        log_likelihood = found.objective
        if "pi" in free:
            log_likelihood -= (prior.null_weight - 1) * math.log(max(found.pi, TINY))
        if scale is None and "pi" not in prior:
            return Fitted(
                Prior("point_mass", mode=found.mode), log_likelihood, converged=True, dimension=len(free)
            )
        if scale is None and "pi" not in free:
            scale = self._search(prior).vanishing_scale(data.any_points(found.mode), found.shape)
            notices.append(notice("all_null", "With pi held, the slab shrank onto the mode."))
        elif scale and shape and shape.name in free and found.shape in (shape.minimum, shape.maximum):
            notices.append(notice("at_bound", f"{shape.name} is {found.shape:g}."))
        values = {"pi": found.pi, self.slab.scale.name: self._flipped(scale), "mode": found.mode}
        if shape:
            values[shape.name] = None if scale is None else found.shape
        fitted = prior.replace(**{name: values[name] for name in free})
        return Fitted(fitted, log_likelihood, found.converged, len(free), notices)

"""Turns a slab into its two families: alone, and beside a point mass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ebshrink.core.bayes.base import Component
from ebshrink.core.numerics.arrays import Floats, is_just
from ebshrink.core.priors.families.family import (
    MODE,
    PI,
    Coordinate,
    Family,
    Parameter,
    Parametric,
    null_weight_parameter,
)
from ebshrink.core.priors.families.point_mass import only_the_mode
from ebshrink.core.priors.model import Model
from ebshrink.core.request.prior import Prior

_NULL = Model.null(0.0)


@dataclass(frozen=True)
class SlabForm:
    """What a fit must know of a slab. `build(scale, shape)` broadcasts, like any component."""

    build: Callable[[Floats, Floats], Component]
    symmetric: bool = True
    # The density falls like |μ|^-(1 + power).
    tail_power: Callable[[float], float] = lambda shape: math.inf
    # How far its body reaches at scale 1, if that can be more than 1.
    reach: Callable[[Floats], Floats] | None = None
    # The width of its sharpest feature, over that reach.
    sharpness: Callable[[float], float] = lambda shape: 1.0
    # Whether it is integrated numerically, at dozens of times the cost.
    costly: bool = False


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

    def _flipped(self, value: Floats) -> Floats:
        """From the scale parameter to the scale, or back."""
        return 1 / value if self.slab.scale.kind == "rate" else value

    def model(self, prior: Prior) -> Model:
        pi, shape = prior.get("pi", 0.0), self.slab.shape
        if is_just(pi, 1):
            return Model.null(prior.mode)
        scale = self._flipped(prior[self.slab.scale.name])
        return Model(pi, self.slab.form.build(scale, prior[shape.name] if shape else 1.0), prior.mode)

    def free(self, prior: Prior) -> list[str]:
        free = super().free(prior)
        return [name for name in free if name == "mode"] if prior.get("pi") == 1 else free

    def parametric(self, prior: Prior) -> Parametric:
        if (pi := prior.get("pi", 0.0)) == 1:
            return only_the_mode(prior)
        form, scale, shape = self.slab.form, self.slab.scale, self.slab.shape
        held_scale, held_shape = prior[scale.name], prior[shape.name] if shape else 1.0
        coordinates = [Coordinate(scale.name, "scale")] if held_scale is None else []
        least_shape = held_shape
        if shape and held_shape is None:
            coordinates.append(Coordinate(shape.name, "shape", (shape.minimum, shape.maximum)))
            least_shape = shape.minimum

        def components(values: Sequence[Floats], mode: Floats) -> list[Model]:
            own_scale = values[0] if held_scale is None else self._flipped(held_scale)
            slab = Model(0.0, form.build(own_scale, held_shape or values[-1]))
            return [slab] if pi == 0 else [_NULL, slab]

        def written(values: Sequence[float], mode: float, weights: Sequence[float]) -> Prior:
            found: dict[str, Floats] = {
                each.label: value for each, value in zip(coordinates, values, strict=True)
            }
            if held_scale is None:
                found[scale.name] = self._flipped(values[0])
            return prior.replace(**found, mode=mode, **{"pi": weights[0]} if pi is None else {})

        def point_mass(values: Sequence[float], mode: float) -> Prior:
            if "pi" not in prior:
                return Prior("point_mass", mode=mode)
            return written(values, mode, []) if pi else prior.replace(pi=1.0, mode=mode)

        def reach(values: Sequence[Floats]) -> Floats:
            assert form.reach
            return np.maximum(form.reach(held_shape or values[-1]), 1.0)

        return Parametric(
            coordinates=coordinates,
            weights=[1.0] if pi == 0 else [pi, pi and 1 - pi],
            components=components,
            written=written,
            null=None if pi == 0 else 0,
            null_weight=prior.get("null_weight", 1.0),
            point_mass=point_mass if pi is None or held_scale is None else None,
            is_symmetric=form.symmetric,
            is_costly=form.costly,
            sharpness=form.sharpness(least_shape),
            tail_power=form.tail_power(least_shape),
            reach=reach if form.reach else None,
        )

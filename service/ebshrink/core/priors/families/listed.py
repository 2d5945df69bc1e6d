"""What the families that list their components have in common."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ebshrink.core.bayes.base import Component
from ebshrink.core.bayes.mixture import Mixture
from ebshrink.core.numerics.arrays import Floats
from ebshrink.core.priors.components.affine import Affine
from ebshrink.core.priors.components.gaussian import PointMass
from ebshrink.core.priors.families.family import MODE, Coordinate, Family, Parameter, Parametric
from ebshrink.core.priors.model import Model
from ebshrink.core.request.errors import InputError
from ebshrink.core.request.options import ESTIMATE
from ebshrink.core.request.prior import Prior

MOST_COMPONENTS, MOST_FREE = 2000, 12
# How far given weights may be from their stated sum.
WEIGHT_ROUNDING = 1e-6


@dataclass(frozen=True)
class FreeParameter:
    """A parameter to fit, of the component at `index`, or of the mixture itself."""

    index: int | None
    parameter: Parameter

    @property
    def label(self) -> str:
        return (
            self.parameter.name if self.index is None else f"components[{self.index}].{self.parameter.name}"
        )

    @property
    def coordinate(self) -> Coordinate:
        kind = self.parameter.kind
        assert kind != "setting"
        bounds = self.parameter.minimum, self.parameter.maximum
        return Coordinate(self.label, "scale" if kind == "rate" else kind, bounds)


def free_parameters(kinds: Mapping[str, Family], prior: Prior) -> list[FreeParameter]:
    free = [FreeParameter(None, MODE)] if prior.mode == ESTIMATE else []
    for index, component in enumerate(prior.components):
        kind = kinds[component.family]
        names = kind.free(component)
        free += [FreeParameter(index, each) for each in kind.parameters if each.name in names]
    return free


def free_in_list(kinds: Mapping[str, Family], prior: Prior) -> list[str]:
    weights = ["weights"] if any(each.weight is None for each in prior.components) else []
    return weights + [each.label for each in free_parameters(kinds, prior)]


def check_list(kinds: Mapping[str, Family], prior: Prior, place: str) -> None:
    given = [each.weight for each in prior.components if each.weight is not None]
    total, is_complete = math.fsum(given), len(given) == len(prior.components)
    if total > 1 + WEIGHT_ROUNDING or (is_complete and total < 1 - WEIGHT_ROUNDING):
        raise InputError(f"the weights must sum to 1, not {total:.7g}", f"{place}.components")
    if len(free_parameters(kinds, prior)) > MOST_FREE:
        reason = f"at most {MOST_FREE} parameters besides the weights can be fitted"
        raise InputError(reason, f"{place}.components")


def listing(prior: Prior, components: Sequence[Prior]) -> Prior:
    return prior.replace(components=list(components))


def listed_parametric(
    kinds: Mapping[str, Family], prior: Prior, listing: Callable[[Prior, Sequence[Prior]], Prior] = listing
) -> Parametric:
    """The listed components, with θ made of their own free parameters."""
    free = [(each.index, each) for each in free_parameters(kinds, prior) if each.index is not None]
    # A scan runs along the first coordinate, and scales need that most.
    free.sort(key=lambda pair: pair[1].coordinate.kind != "scale")

    def filled(values: Sequence[Floats]) -> list[Prior]:
        components = list(prior.components)
        for (index, each), value in zip(free, values, strict=True):
            own = 1 / value if each.parameter.kind == "rate" else value
            components[index] = components[index].replace(**{each.parameter.name: own})
        return components

    def components(values: Sequence[Floats], mode: Floats) -> list[Model]:
        moved = (each.replace(mode=each["mode"] - mode if "mode" in each else 0.0) for each in filled(values))
        return [kinds[each.family].model(each) for each in moved]

    def written(values: Sequence[float], mode: float, weights: Sequence[float]) -> Prior:
        pairs = zip(filled(values), weights, strict=True)
        listed = listing(prior, [each.replace(weight=weight) for each, weight in pairs])
        return listed.replace(mode=mode) if "mode" in prior else listed

    def point_mass(values: Sequence[float], mode: float) -> Prior:
        return written(values, mode, [float(index == null) for index in range(len(weights))])

    weights = [each.weight for each in prior.components]
    nulls = (
        at
        for at, each in enumerate(prior.components)
        if each.family == "point_mass" and is_at_mode(each, prior)
    )
    null = min(nulls, key=lambda index: weights[index] is not None, default=None)
    has_edges = any(
        "mode" in each or not kinds[each.family].peaks_at_mode or each.family == "uniform"
        for each in prior.components
    )
    return Parametric(
        coordinates=[each.coordinate for _, each in free],
        weights=weights,
        components=components,
        written=written,
        null=null,
        point_mass=point_mass if null is not None and weights == [None, None] else None,
        null_weight=prior.get("null_weight", 1.0),
        is_symmetric=not has_edges and all(kinds[each.family].symmetric for each in prior.components),
        has_edges=has_edges,
    )


def is_at_mode(component: Prior, prior: Prior) -> bool:
    return "mode" not in component or component.mode == prior.mode != ESTIMATE


def component_model(kinds: Mapping[str, Family], component: Prior, mode: float) -> Model:
    """One listed component as a model. Without a mode of its own it takes the mixture's."""
    return kinds[component.family].model(component if "mode" in component else component.replace(mode=mode))


def _pieces(
    kinds: Mapping[str, Family], components: Sequence[Prior], mode: float
) -> list[tuple[float, Component | None, float]]:
    """Each point mass (None) and slab that has weight, with that weight and its distance from the mode."""
    pieces: list[tuple[float, Component | None, float]] = []
    for component in components:
        model = component_model(kinds, component, mode)
        pieces += [(component.weight * model.pi, None, float(model.mode) - mode)]
        pieces += [(component.weight * (1 - model.pi), model.slab, float(model.mode) - mode)]
    return [piece for piece in pieces if piece[0] > 0]


def listed_model(kinds: Mapping[str, Family], components: Sequence[Prior], mode: float) -> Model:
    """Point masses at the mode make the null. The other components are stacked by kind."""
    null = 0.0
    groups: dict[tuple[type[Component], bool], list[tuple[float, ...]]] = defaultdict(list)
    for weight, slab, shift in _pieces(kinds, components, mode):
        if slab is None and shift == 0:
            null += weight
        elif slab is None:
            groups[PointMass, False].append((weight, shift, shift))
        else:
            groups[type(slab), shift != 0].append((weight, shift, *slab.parameters))
    if not groups:
        return Model.null(mode)
    stacks, weights = [], []
    for (kind, is_shifted), members in groups.items():
        weight_column, shift_column, *parameters = np.array(members).T[..., None]
        stack = kind(*parameters)
        stacks.append(Affine(stack, shift_column) if is_shifted else stack)
        weights.append(weight_column)
    rest = float(sum(each.sum() for each in weights))
    return Model(
        min(null / (null + rest), math.nextafter(1, 0)),
        Mixture(stacks, [each / rest for each in weights]),
        mode,
    )


def is_mirrored(kinds: Mapping[str, Family], components: Sequence[Prior], mode: float) -> bool:
    """Whether each component is symmetric about the mode, or has an equal twin on the other side."""
    balance: Counter[object] = Counter()
    for weight, slab, shift in _pieces(kinds, components, mode):
        if slab is not None and not slab.symmetric:
            return False
        shape = () if slab is None else (type(slab), *slab.parameters)
        balance[shape, f"{weight:.12g}", f"{abs(shift):.12g}"] += int(np.sign(shift))
    return not any(balance.values())

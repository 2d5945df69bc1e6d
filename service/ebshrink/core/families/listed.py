"""What the families that list their components have in common."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ebshrink.core.distributions.affine import Affine
from ebshrink.core.distributions.base import Component
from ebshrink.core.distributions.gaussian import PointMass
from ebshrink.core.distributions.mixture import Mixture
from ebshrink.core.families.family import Family
from ebshrink.core.model import Model
from ebshrink.core.prior import Prior

MOST_COMPONENTS = 2000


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
    banks, weights = [], []
    for (kind, is_shifted), members in groups.items():
        weight_column, shift_column, *parameters = np.array(members).T[..., None]
        bank = kind(*parameters)
        banks.append(Affine(bank, shift_column) if is_shifted else bank)
        weights.append(weight_column)
    rest = float(sum(each.sum() for each in weights))
    return Model(
        min(null / (null + rest), 1 - 1e-16), Mixture(banks, [each / rest for each in weights]), mode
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

"""Parts rows by two traits of their priors: into thirds, and each third into as many again.

Traits are of shape (2, rows), and lie between −1 and 1. A box has a low and a high end for each.
"""

import numpy as np

from ebshrink.core import tuning
from ebshrink.core.numerics.arrays import Array, Indices, Mask

_PARTS, _DEPTH = 3, 2
MOST_BOXES = _PARTS**_DEPTH
_WHOLE = np.array([[-2.0, 2.0]] * 2)
# Traits that agree to this many decimals are tied.
_DECIMALS = 6


def box_of(traits: Array, boxes: Array) -> Indices:
    return np.asarray(np.argmax([_is_inside(traits, box) for box in boxes], axis=0))


def _is_inside(traits: Array, box: Array) -> Mask:
    return np.asarray(((traits >= box[:, :1]) & (traits < box[:, 1:])).all(axis=0))


def boxes_for(fitted: Array, traits: Array, effects: Array) -> Array:
    """Rows go by their `traits`. Cuts fall between the `fitted` ones, which a label's rows share."""
    boxes = [_WHOLE]
    for spread, least in zip(tuning.LEAST_BOX_SPREAD, tuning.LEAST_BOX_EFFECTS, strict=True):
        parted: list[Array] = []
        for box in boxes:
            is_own = _is_inside(fitted, box)
            is_due = effects[is_own].sum() > least and fitted[:, is_own].std(axis=1).max() > spread
            parted += _parted(box, fitted, traits) if is_due else [box]
        boxes = parted
    return np.array(boxes)


def _parted(box: Array, fitted: Array, traits: Array) -> list[Array]:
    """In about equal shares along the more varied trait, or in fewer if some would have too few rows."""
    is_own = _is_inside(fitted, box)
    along = int(fitted[:, is_own].std(axis=1).argmax())
    cuts, before, crossing = _cuts(fitted[along, is_own], traits[along, is_own])
    for count in range(_PARTS, 1, -1):
        chosen = [cuts[_best_cut(np.abs(before - part / count), crossing)] for part in range(1, count)]
        ends = [box[along, 0], *np.unique(chosen), box[along, 1]]
        parts = np.repeat(box[None], len(ends) - 1, axis=0)
        parts[:, along] = np.transpose([ends[:-1], ends[1:]])
        if all(np.count_nonzero(_is_inside(traits, each)) >= tuning.LEAST_BOX_ROWS for each in parts):
            return list(parts)
    return [box]


def _best_cut(distance: Array, crossing: Array) -> int:
    """Of the three nearest to the aim. Among small labels every cut is crossed, and the least at the ends."""
    near = np.argsort(distance, kind="stable")[:3]
    return int(near[np.argmin(distance[near] + tuning.CROSSING_PENALTY * crossing[near])])


def _cuts(fitted: Array, trait: Array) -> tuple[Array, Array, Array]:
    """The places between fitted values, and the shares of the rows that lie before each, and across it.

    A row lies across a cut that parts its own trait from its fitted one. Where many do, the cut runs
    through a label, whose rows would change sides together at the least change in the fit.
    """
    values, counts = np.unique(fitted.round(_DECIMALS), return_counts=True)
    cuts = ((values[:-1] + values[1:]) / 2).round(_DECIMALS + 1)
    low, high = np.sort(np.minimum(fitted, trait)), np.sort(np.maximum(fitted, trait))
    crossing = low.searchsorted(cuts) - high.searchsorted(cuts)
    return cuts, counts.cumsum()[:-1] / len(fitted), crossing / len(fitted)

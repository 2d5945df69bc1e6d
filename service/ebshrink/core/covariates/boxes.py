"""Parts rows by two traits of their priors: into thirds, and each third into as many again.

Traits are of shape (2, rows), and lie between −1 and 1. A box has a low and a high end for each.
"""

import numpy as np

from ebshrink.core.numerics.arrays import Array, Indices, Mask

_PARTS, _DEPTH = 3, 2
MOST_BOXES = _PARTS**_DEPTH
_WHOLE = np.array([[-2.0, 2.0]] * 2)
# At each depth, a box is parted if a trait has this sd in it, and if it expects this many real effects:
# every box of pure noise may make a false discovery of its own.
_LEAST_SPREAD, _LEAST_EFFECTS = (0.02, 0.04), (8.0, 120.0)
_LEAST_ROWS = 40
# Traits that agree to this many decimals are tied.
_DECIMALS = 6


def box_of(traits: Array, boxes: Array) -> Indices:
    return np.asarray(np.argmax([_is_inside(traits, box) for box in boxes], axis=0))


def _is_inside(traits: Array, box: Array) -> Mask:
    return np.asarray(((traits >= box[:, :1]) & (traits < box[:, 1:])).all(axis=0))


def boxes_for(fitted: Array, traits: Array, effects: Array) -> Array:
    """Rows go by their `traits`. Cuts fall between the `fitted` ones, so that no label is cut in two."""
    boxes = [_WHOLE]
    for spread, least in zip(_LEAST_SPREAD, _LEAST_EFFECTS, strict=True):
        parted: list[Array] = []
        for box in boxes:
            own = fitted[:, is_own] if (is_own := _is_inside(fitted, box)).any() else fitted
            is_due = own.std(axis=1).max() > spread and effects[is_own].sum() > least
            parted += _parted(box, own, traits) if is_due else [box]
        boxes = parted
    return np.array(boxes)


def _parted(box: Array, fitted: Array, traits: Array) -> list[Array]:
    """In equal shares along the more varied trait, or in fewer if some would have too few rows."""
    along = int(fitted.std(axis=1).argmax())
    values, counts = np.unique(fitted[along].round(_DECIMALS), return_counts=True)
    before = counts.cumsum()[:-1] / counts.sum()
    for count in range(_PARTS, 1, -1):
        gaps = np.unique([np.abs(before - part / count).argmin() for part in range(1, count)])
        ends = [box[along, 0], *((values[gaps] + values[gaps + 1]) / 2).round(_DECIMALS + 1), box[along, 1]]
        parts = np.repeat(box[None], len(ends) - 1, axis=0)
        parts[:, along] = np.transpose([ends[:-1], ends[1:]])
        if all(np.count_nonzero(_is_inside(traits, each)) >= _LEAST_ROWS for each in parts):
            return list(parts)
    return [box]

"""The warnings that go with a fit. Those about the rows stay quiet on data drawn from the model.

Many fits are examined at once, as a grouped call has thousands.
"""

from collections.abc import Sequence

import numpy as np

from ebshrink.core.arrays import Values
from ebshrink.core.families.family import ESTIMATE
from ebshrink.core.fitting.summary import Points
from ebshrink.core.inference import Inference
from ebshrink.core.notices import Notice, notice
from ebshrink.core.prior import Prior

FEW_ROWS = 30
_BINS = 48


def _rows(count: int, kind: str = "") -> str:
    return f"{count:,} {kind}row{'s' * (count > 1)}."


def row_notices(missing: int, exact: int) -> list[Notice]:
    counts = {"missing_rows": missing, "exact_rows": exact}
    return [notice(code, _rows(count)) for code, count in counts.items() if count]


def notices_of(inferences: Sequence[Inference]) -> list[list[Notice]]:
    """Each fit's warnings. A fixed prior was not learnt from these rows, so they are not examined."""
    notices = [list(each.fitted.notices) for each in inferences]
    for found, each in zip(notices, inferences, strict=True):
        if _is_all_null(each.prior):
            found.append(notice("all_null"))
        if not each.fitted.converged:
            found.append(notice("not_converged"))
        if each.free and each.data.count < FEW_ROWS:
            found.append(notice("few_rows", _rows(each.data.count, "usable ")))
    examined = [index for index, each in enumerate(inferences) if each.free]
    if examined:
        for code, flags in _misfits([inferences[index] for index in examined]).items():
            for place in flags.nonzero()[0]:
                notices[examined[place]].append(notice(code))
    return notices


def _is_all_null(prior: Prior) -> bool:
    if "pi" not in prior and prior.get("components"):
        return all(
            (each.family == "point_mass" or each.get("pi") == 1)
            and each.get("mode", prior.mode) == prior.mode
            for each in prior.components
            if each.weight
        )
    return prior.family == "point_mass" or prior.get("pi") == 1


def _misfits(inferences: Sequence[Inference]) -> dict[str, Values]:
    whole = _Groups([each.data.any_points(each.prior.mode) for each in inferences])
    is_whole = all(each.data.is_small for each in inferences)
    sampled = (
        whole if is_whole else _Groups([each.data.sample.shifted(each.prior.mode) for each in inferences])
    )
    traits = [
        (
            each.family.symmetric,
            each.family.peaks_at_mode and each.asked.mode != ESTIMATE,
            each.family.is_light_tailed,
        )
        for each in inferences
    ]
    symmetric, has_fixed_peak, is_light_tailed = np.array(traits).T
    flags = {
        "off_centre": _is_off_centre(sampled, symmetric) & has_fixed_peak,
        "underdispersed": _is_underdispersed(whole),
        "filtered_input": _looks_filtered(sampled),
    }
    if any(each.family.side for each in inferences):
        flags["wrong_side"] = _is_on_wrong_side(sampled, np.array([each.family.side for each in inferences]))
    if whole.size.max() > 100:
        flags["outlier"] = _has_outlier(whole) & is_light_tailed
    return flags


class _Groups:
    """Several tables of points, end to end."""

    def __init__(self, tables: Sequence[Points]) -> None:
        self.sizes = np.array([len(each) for each in tables])
        self.starts = self.sizes.cumsum() - self.sizes
        self.z, s, self.weight = map(
            np.concatenate, zip(*((each.z, each.s, each.weight) for each in tables), strict=True)
        )
        self.t = self.z / s
        self.size = np.abs(self.t)

    def sum(self, values: Values) -> Values:
        return np.add.reduceat(values, self.starts, dtype=float)

    def per_row(self, values: Values) -> Values:
        return values.repeat(self.sizes)


def _is_underdispersed(groups: _Groups) -> Values:
    """Whether the central rows crowd the mode more than pure noise would.

    Weighted by exp(−t²/4), pure noise has a mean t² of 2/3, and any true effects raise it.
    """
    square = np.square(groups.t)
    central = groups.weight * np.exp(-0.25 * square)
    count = groups.sum(central)
    shortfall = 2 / 3 - groups.sum(central * square) / count
    return shortfall > np.maximum(0.04, 3.5 * 0.676 / np.sqrt(count))


def _looks_filtered(groups: _Groups) -> Values:
    """Whether |t| starts at an edge too sharp for the noise to have blurred.

    Whatever the prior, three adjacent windows of width w expect counts with A · C ≥ B² exp(−w²).
    """
    is_hollow = groups.sum(groups.size < 1) < 0.1 * groups.sizes
    if not is_hollow.any():
        return is_hollow
    bins = groups.per_row(np.arange(len(is_hollow)) * _BINS) + np.minimum(4 * groups.size, _BINS - 1).astype(
        np.intp
    )
    counts = np.bincount(bins, minlength=len(is_hollow) * _BINS).reshape(-1, _BINS)[:, :-1]
    windows = counts[:, 1:] + counts[:, :-1]
    before, edge, after = windows[:, :-4], windows[:, 2:-2], windows[:, 4:]
    expected = np.minimum(edge, edge**2 * np.exp(-0.25) / (after + 1))
    is_first = counts.cumsum(axis=1)[:, 1:-4] < 0.1 * groups.sizes[:, None]
    is_sharp = (3 * before < expected) & (np.sqrt(expected) - np.sqrt(before) > 3.3)
    return is_hollow & (is_first & is_sharp).any(axis=1)


def _is_off_centre(groups: _Groups, symmetric: Values) -> Values:
    """Whether the rows lie well to one side of the mode. An asymmetric prior expects some of that."""
    z, count = groups.z, groups.sizes
    # Effects that favour one sign tilt the tails, but only a shift tilts the central rows.
    central = np.sign(z) * (groups.size < 1.5)
    tilt, lean = np.abs(groups.sum(central)), np.abs(groups.sum(np.sign(z)))
    voters = groups.sum(np.abs(central))
    is_tilted = tilt > np.maximum(voters / 5, 4.5 * np.sqrt(voters))
    is_lopsided = (is_tilted | (lean > np.maximum(count / 2, 4 * np.sqrt(count)))) & symmetric
    # The mean is over three standard deviations from the mode.
    is_far = (np.square(groups.sum(z)) > 0.9 * count * groups.sum(np.square(z))) & (count >= 5)
    return is_lopsided | is_far


def _is_on_wrong_side(groups: _Groups, side: Values) -> Values:
    """Whether more rows than noise explains lie far out where the prior allows no effect."""
    far = groups.sum(groups.t * groups.per_row(side) < -3)
    return np.sqrt(far) - np.sqrt(0.00135 * groups.sizes) > 1.8


def _has_outlier(groups: _Groups) -> Values:
    """Whether the clear effects' root mean square is far above their geometric mean.

    Under a normal or Laplace slab it is two or three times that.
    """
    clear = groups.weight * (groups.size > 4.5)
    count, effects = groups.sum(clear), np.abs(groups.z) + 1e-300
    ratio = np.sqrt(groups.sum(clear * np.square(effects)) / count) / np.exp(
        groups.sum(clear * np.log(effects)) / count
    )
    return (
        (np.maximum.reduceat(groups.size, groups.starts) > 100) & (count > 2.5) & (ratio > 4.5 + 100 / count)
    )

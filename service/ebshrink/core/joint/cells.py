"""A table of rows × conditions, and the weighted samples of it that priors are fitted to."""

from dataclasses import dataclass

import numpy as np

from ebshrink.core.numerics.arrays import Array, Indices, Mask
from ebshrink.core.parallel import map_blocks

# Errors are taken to be at least this share of their estimates. Beyond it the likelihood, a difference of
# two squared z-scores, would be lost to rounding.
LEAST_RELATIVE_ERROR = 1e-6
# However strong the strong rows are, this share of a sample is drawn evenly.
_EVEN_SHARE = 0.5
# The quantile at which a condition's estimates count as large.
_LARGE = 0.9
_SEED = 0


def observed(z: Array, s: Array) -> Mask:
    return ~np.isnan(z) & (s > 0) & (s < np.inf)


@dataclass(frozen=True, eq=False)
class Cells:
    """`z` and `s` are (rows, conditions). A cell that was not observed has z = 0 and s = ∞."""

    z: Array
    s: Array
    # How many of the table's rows each of these stands for.
    weight: Array

    @classmethod
    def of(cls, z: Array, s: Array, weight: Array | None = None) -> "Cells":
        seen = observed(z, s)
        s = np.where(seen, np.maximum(s, LEAST_RELATIVE_ERROR * np.abs(z)), np.inf)
        return cls(np.where(seen, z, 0.0), s, np.ones(len(z)) if weight is None else weight)

    def __len__(self) -> int:
        return len(self.z)

    @property
    def conditions(self) -> int:
        return int(self.z.shape[1])

    @property
    def has_equal_errors(self) -> bool:
        return bool((self.s == self.s[0]).all() and np.isfinite(self.s[0]).all())

    def take(self, rows: slice | Indices) -> "Cells":
        return Cells(self.z[rows], self.s[rows], self.weight[rows])

    def medians(self, values: Array) -> Array:
        """Over each condition's observed cells. One that has none takes the median of the others'."""
        columns = (each[seen] for each, seen in zip(values.T, np.inf > self.s.T, strict=True))
        medians = np.array([np.median(each) if len(each) else np.nan for each in columns])
        return np.where(np.isnan(medians), np.nanmedian(medians), medians)

    def in_units(self, units: Array) -> "Cells":
        return Cells(self.z / units, np.maximum(self.s / units, LEAST_RELATIVE_ERROR), self.weight)

    def coarsened(self, share: float) -> "Cells":
        """With each error at least this share of its estimate, and of its condition's large ones."""
        sizes = np.abs(self.z)
        return Cells(
            self.z,
            np.maximum(self.s, share * np.maximum(sizes, np.quantile(sizes, _LARGE, axis=0))),
            self.weight,
        )

    def sample(self, size: int) -> "Cells":
        """Its weights add up to Kish's effective size, so that its log-likelihood has the usual noise."""
        rows, probability = _drawn(strength_of(self.z, self.s), self.weight, size)
        weight = self.weight[rows] / probability
        return Cells(self.z[rows], self.s[rows], weight * weight.sum() / np.square(weight).sum())


def sample_of(z: Array, s: Array, size: int) -> Cells:
    """About `size` of the rows that have an observed cell, found without copying the table."""
    strength = np.concatenate(map_blocks(lambda rows: strength_of(z[rows], s[rows]), len(z), z.shape[1]))
    usable = np.flatnonzero(strength >= 0)
    rows, probability = _drawn(strength[usable], np.ones(len(usable)), size)
    return Cells.of(z[usable[rows]], s[usable[rows]], 1 / probability)


def strength_of(z: Array, s: Array) -> Array:
    """Each row's largest squared z-score, or −1 if it has none."""
    strength: Array = np.where(observed(z, s), np.square(z / s), -1.0).max(axis=1)
    return strength


def _drawn(strength: Array, weight: Array, size: int) -> tuple[Indices, Array]:
    """A seeded systematic sample, and each drawn row's selection probability, whose inverse weighs it.

    Half is spread evenly. The rest goes by 1/rank of strength, so the strongest rows are all kept.
    """
    if len(strength) <= size:
        return np.arange(len(strength)), np.ones(len(strength))
    order = np.argsort(-strength)
    weight = weight[order]
    by_rank = weight / weight.cumsum()
    share = _EVEN_SHARE * weight / weight.sum() + (1 - _EVEN_SHARE) * by_rank / by_rank.sum()
    probability = np.minimum(size * share, 1.0)
    # A row is drawn where the running total, from a random start, passes a whole number.
    passed = np.floor(probability.cumsum() + np.random.default_rng(_SEED).random())
    drawn = np.flatnonzero(np.diff(passed, prepend=0.0))
    return order[drawn], probability[drawn]

"""Axis ranges that show the bulk of the rows, whatever lies far from it."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator

from ebshrink.core.numerics.arrays import Array
from ebshrink.findings.words import PLAIN, Units

_MARGIN = 0.06
# A wider axis of ratios keeps the ticks of their logarithms.
_WIDEST_RATIO = 8
_STEPS = (1, 2, 5, 10)


@dataclass(frozen=True)
class Scale:
    """From values to places on an axis: linear, or logarithmic from about `bend` either side of `centre`."""

    low: float
    high: float
    centre: float = 0.0
    bend: float | None = None

    @classmethod
    def showing(cls, values: Array, centre: float, unit: float, *, stray: int) -> "Scale":
        """Up to `stray` values at each end may be left off. `unit` is the size of detail that must show."""
        ordered = np.partition(values, [stray, len(values) - 1 - stray])
        low, high = ordered[stray], ordered[-1 - stray]
        reach = 3 * max(high - low, unit)
        kept = values[(values >= low - reach) & (values <= high + reach)]
        low, high = float(kept.min()), float(kept.max())
        if high - low < 1e-6 * max(unit, abs(high)):
            half = max(unit, 1e-6 * abs(high))
            return cls(low - half, high + half)
        typical = max(float(np.median(np.abs(kept - centre))), unit)
        return cls(low, high, centre, 3 * typical if high - low > 100 * typical else None)

    def place(self, values: Array) -> Array:
        return values if self.bend is None else np.arcsinh((values - self.centre) / self.bend)

    def value(self, places: Array) -> Array:
        return places if self.bend is None else self.centre + self.bend * np.sinh(places)

    @property
    def limits(self) -> tuple[float, float]:
        low, high = self.place(np.array([self.low, self.high]))
        return low - _MARGIN * (high - low), high + _MARGIN * (high - low)

    def clipped(self, values: Array) -> Array:
        """Places, with those off the axis at its ends."""
        return np.clip(self.place(values), *self.limits)

    def holds(self, values: Array) -> np.ndarray:
        (low, high), places = self.limits, self.place(values)
        return (places >= low) & (places <= high)

    def apply(self, axis: Axis, label: str, units: Units, most_ticks: int = 7) -> None:
        assert axis.axes
        axis.axes.set(**{"xlim" if isinstance(axis, XAxis) else "ylim": self.limits})
        if self.bend is None:
            tick_plainly(axis, most_ticks, units)
        else:
            decades = np.arange(np.ceil(np.log10(self.bend)), np.log10(self.high - self.low))
            sizes = 10 ** decades[:: math.ceil(len(decades) / (most_ticks // 2))]
            ticks = self.centre + np.concatenate([-sizes, [0], sizes])
            ticks = ticks[self.holds(ticks)]
            axis.set_ticks(self.place(ticks), [_tick(tick, units, 4) for tick in ticks])
            label += " (tails compressed)"
        axis.set_label_text(with_unit(label, units))


def with_unit(label: str, units: Units) -> str:
    """One that is too long for a tick."""
    return f"{label}, in{units.sign}" if units.sign.startswith(" ") else label


def _tick(value: float, units: Units, digits: int = 12) -> str:
    return units.exact(value, min(digits, 3) if units.are_ratios else digits).partition(" ")[0]


def tick_plainly(axis: Axis, most_ticks: int = 7, units: Units = PLAIN) -> None:
    """Each tick shows its whole value, with no offset or power of ten in a corner to be overlooked."""
    ends, locator = axis.get_view_interval(), MaxNLocator(most_ticks - 1, steps=_STEPS)
    if units.are_ratios and np.ptp(ends) < math.log(_WIDEST_RATIO) and np.abs(ends).max() < 100:
        ratios = np.array([each for each in locator.tick_values(*np.exp(ends)) if each > 0])
        axis.set_major_locator(FixedLocator(np.log(ratios).tolist()))
        axis.set_major_formatter(FuncFormatter(lambda value, _: units.exact(value, 10)))
        return
    ticks = locator.tick_values(*ends)
    are_long = isinstance(axis, XAxis) and max(len(_tick(tick, units)) for tick in ticks) > 6
    axis.set_major_locator(MaxNLocator(3 if are_long else most_ticks - 1, steps=_STEPS, min_n_ticks=3))
    axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value, units)))

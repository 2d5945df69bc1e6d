"""Numbers and users' labels as people read them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

# A cell that a spreadsheet would run.
FORMULA = r"(?s)^(=|[+\-@].*[(|])"
_NAMES_LISTED = 3
# Beyond this, a logarithm's ratio is no double.
_LARGEST_LOG = 700.0
# Controls, overrides of the writing direction, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def number(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if value and not 1e-4 <= abs(value) < 1e6:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        text = f"{float(mantissa):.{digits}g}e{int(exponent)}"
    else:
        text = f"{value + 0.0:,.{max(digits, len(f'{abs(value):.0f}'))}g}"
    return text.replace("-", "−")


def measured(value: float, error: float) -> str:
    """To the second digit of its standard error."""
    if not (0 < error < math.inf and math.isfinite(value)):
        return number(value, 4)
    decimals = 1 - math.floor(math.log10(error))
    if 0 <= decimals <= 6 and abs(value) < 1e9:
        return f"{round(value, decimals) + 0.0:,.{decimals}f}".replace("-", "−")
    return number(value, min(2 + int(math.log10(abs(value) / error + 1)), 12))


def percent(share: float) -> str:
    """With enough digits that a share short of the whole does not read 100%."""
    nines = int(-math.log10(1 - share)) if share < 1 - 1e-12 else 0
    return f"{number(100 * share, 2 + nines)}%"


def chance(probability: float) -> str:
    """No model is sure enough for more digits."""
    if math.isnan(probability):
        return "–"
    return ">99%" if probability >= 0.995 else "<1%" if probability < 0.005 else f"{probability:.0%}"


def plural(noun: str) -> str:
    return re.sub("(?<![aeiou])y$", "ie", noun) + "s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def among(count: int, total: int, noun: str) -> str:
    """To start a sentence."""
    if total == 1:
        return f"The {noun}" if count else f"No {noun}"
    if count == total:
        return f"All {counted(total, noun)}"
    return f"{count:,} of {counted(total, noun)}" if count else f"None of the {counted(total, noun)}"


def verb(count: int, singular: str, many: str) -> str:
    return singular if count <= 1 else many


def some(names: Sequence[str]) -> str:
    if len(names) > _NAMES_LISTED + 1:
        return f"{', '.join(names[:_NAMES_LISTED])} and {len(names) - _NAMES_LISTED:,} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def shortened(label: str, most: int) -> str:
    """Printable, and cut in the middle: ids often share their start."""
    label = _UNPRINTABLE.sub("\ufffd", re.sub(r"[\t\r\n]+", " ", label))
    return label if len(label) <= most else f"{label[: most // 2]}…{label[-((most - 1) // 2) :]}"


@dataclass(frozen=True)
class Units:
    """How effects are written: times `factor` and followed by `sign`, or as the ratios behind logarithms."""

    factor: float = 1.0
    sign: str = ""
    are_ratios: bool = False

    def _shown(self, value: float) -> float:
        return math.exp(min(value, _LARGEST_LOG)) if self.are_ratios else self.factor * value

    def exact(self, value: float, digits: int = 6) -> str:
        return number(self._shown(value), digits) + self.sign

    def about(self, value: float, error: float) -> str:
        shown = self._shown(value)
        return measured(shown, error * (shown if self.are_ratios else self.factor)) + self.sign

    def span(self, lower: float, upper: float, error: float) -> str:
        first = self.about(lower, error)
        return f"{first if self.sign == '%' else first.removesuffix(self.sign)} to {self.about(upper, error)}"

    def stated(self, value: float, lower: float, upper: float, level: float) -> str:
        """With its interval, to the digits that this warrants."""
        error = upper - lower
        return f"{self.about(value, error)} ({interval_name(level)} {self.span(lower, upper, error)})"


PLAIN, PERCENT, POINTS, RATIOS = Units(), Units(100, "%"), Units(100, " points"), Units(are_ratios=True)


def interval_name(level: float) -> str:
    return f"{100 * level:g}% interval"

"""Numbers and users' labels as people read them."""

import math
import re
from functools import cache
from unicodedata import east_asian_width

from matplotlib.font_manager import fontManager, get_font

FONT = "DejaVu Sans"
# Controls, overrides of the writing direction, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def number(value: float, digits: int = 3) -> str:
    if value and not 1e-4 <= abs(value) < 1e6:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        text = f"{float(mantissa):.{digits}g}e{int(exponent)}"
    else:
        text = f"{value + 0.0:,.{max(digits, len(f'{abs(value):.0f}'))}g}"
    return text.replace("-", "−")


def measured(value: float, error: float) -> str:
    """To the second digit of its standard error."""
    decimals = 1 - math.floor(math.log10(error))
    if 0 <= decimals <= 6 and abs(value) < 1e9:
        return f"{round(value, decimals) + 0.0:,.{decimals}f}".replace("-", "−")
    return number(value, min(2 + int(math.log10(abs(value) / error + 1)), 12))


def percent(share: float) -> str:
    """With enough digits that a share short of the whole does not read 100%."""
    nines = int(-math.log10(1 - share)) if share < 1 - 1e-12 else 0
    return f"{number(100 * share, 2 + nines)}%"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shortened(label: str, most: int) -> str:
    """Printable, and cut in the middle: ids often share their start."""
    label = _UNPRINTABLE.sub("\ufffd", re.sub(r"[\t\r\n]+", " ", label))
    return label if len(label) <= most else f"{label[: most // 2]}…{label[-((most - 1) // 2) :]}"


def axis_label(label: str) -> str:
    """Short enough to leave room for the plot. Chinese, Japanese and Korean characters are twice as wide."""
    is_wide = sum(east_asian_width(character) in "WF" for character in label[:20]) > 3
    return shortened(label, 12 if is_wide else 20)


def fonts_for(label: str) -> list[str] | None:
    """Installed fonts that together can draw the label, or None if there are none."""
    fonts = [_font_with(character) for character in label]
    return None if None in fonts else list(dict.fromkeys([FONT, *filter(None, fonts)]))


@cache
def _font_with(character: str) -> str | None:
    upright = [each for each in fontManager.ttflist if each.style == "normal" and each.weight == 400]
    for font in sorted(upright, key=lambda each: (each.name != FONT, each.name)):
        # Last Resort has a placeholder for every character.
        if "Last Resort" not in font.name and get_font(font.fname).get_char_index(ord(character)):
            return font.name
    return None

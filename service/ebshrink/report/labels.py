"""Users' labels on a plot, and fonts that can draw them."""

from functools import cache
from unicodedata import east_asian_width

from matplotlib.font_manager import fontManager, get_font

from ebshrink.findings.words import shortened

FONT = "DejaVu Sans"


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

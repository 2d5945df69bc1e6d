"""Heat maps of how conditions share their effects, and of the heaviest patterns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ebshrink.core.numerics.arrays import Array
from ebshrink.findings.words import percent, plural
from ebshrink.report.joint import JointView
from ebshrink.report.labels import FONT, axis_label, fonts_for
from ebshrink.report.pictures import Picture, data_url
from ebshrink.report.plots import INK, PALE, NotebookFigure

# Up to this many conditions, the cells of the heat map hold their numbers.
_MOST_NUMBERED = 12


def _text_size(view: JointView) -> float:
    return min(9.0, 450 / len(view.conditions))


def _heat_map(
    axes: Axes, view: JointView, values: Array, rows: Sequence[str] | None, in_browser: bool
) -> None:
    """Shares from 0 to 1 if the rows are conditions too, and otherwise signed sizes."""
    order, size = view.order, _text_size(view)
    labels = [axis_label(view.conditions[each]) for each in order]
    fonts = [[FONT] if in_browser else fonts_for(label) for label in labels]
    labels = [label if font else f"Column {at}" for label, font, at in zip(labels, fonts, order, strict=True)]
    families = list(dict.fromkeys([FONT, *(name for font in fonts for name in font or ()), "sans-serif"]))
    text: dict[str, Any] = {
        "parse_math": False,
        "usetex": False,
        "fontfamily": families,
        "size": size,
        "color": INK,
    }

    colours = colormaps["RdBu_r" if rows else "Blues"].with_extremes(bad=PALE)
    shown = values[:, order] if rows else values[order][:, order]
    image = axes.imshow(shown, colours, vmin=-1 if rows else 0, vmax=1, aspect="auto", interpolation="none")
    axes.set_xticks(range(len(labels)), labels, rotation=60, ha="right", rotation_mode="anchor", **text)
    axes.set_yticks(range(len(shown)), rows or labels, **text)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    bar = axes.figure.colorbar(image, ax=axes, fraction=0.04, format=None if rows else PercentFormatter(1))
    bar.ax.tick_params(labelsize=8, length=0)
    bar.ax.spines[:].set_visible(False)
    if not rows and len(labels) <= _MOST_NUMBERED:
        for (row, column), share in np.ndenumerate(shown):
            words = "" if np.isnan(share) else f"{100 * share:.0f}"
            axes.text(
                column, row, words, ha="center", va="center", size=8, color="white" if share > 0.6 else INK
            )


def _drawings(view: JointView, in_browser: bool) -> dict[str, tuple[Callable[[Axes], None], str]]:
    drawings = {
        "Sharing between conditions": (
            lambda axes: _heat_map(axes, view, view.result.sharing, None, in_browser),
            "Of the effects found in either of two conditions, the percentage that agree in sign and within "
            "a factor of two in size. Grey pairs have none found.",
        )
    }
    if shapes := view.shapes:
        rows = [f"{place}: {percent(each.weight)}" for place, each in enumerate(shapes, 1)]
        drawings["The commonest patterns"] = (
            lambda axes: _heat_map(axes, view, np.array([each.profile for each in shapes]), rows, in_browser),
            f"Each line is a pattern, with its share of {plural(view.unit)}. Darker conditions have larger "
            "effects in it, white ones have none, and red and blue ones move in opposite directions.",
        )
    return drawings


def _side(view: JointView) -> float:
    return min(max(4.5, 2 + 0.17 * len(view.conditions)), 9.5)


def joint_pictures(view: JointView) -> list[Picture]:
    side = _side(view)
    sizes = [(side, side - 0.75), (side, 3.75)]
    return [
        Picture(title, data_url(draw, size), caption)
        for (title, (draw, caption)), size in zip(_drawings(view, True).items(), sizes, strict=False)
    ]


def joint_overview(view: JointView) -> Figure:
    drawings, side = _drawings(view, False), _side(view)
    figure = NotebookFigure(figsize=(len(drawings) * (side + 0.5), side), layout="constrained")
    for axes, (title, (draw, _)) in zip(
        figure.subplots(1, len(drawings), squeeze=False)[0], drawings.items(), strict=True
    ):
        draw(axes)
        axes.set_title(title, loc="left", color=INK, fontweight="bold")
    return figure

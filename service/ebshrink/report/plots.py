"""The four plots. Each draws on the axes that it is given, so no global state is touched."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ebshrink.core.numerics.arrays import Array, Indices
from ebshrink.core.request.errors import InputError
from ebshrink.findings.finding import SHOWN_ROWS, RowsFinding
from ebshrink.findings.questions import findings_of
from ebshrink.findings.scored import Origin, RowsResult
from ebshrink.findings.words import PLAIN, counted, interval_name, number, percent, plural
from ebshrink.report import curves
from ebshrink.report.fit_view import FitView, view_of
from ebshrink.report.labels import FONT, axis_label, fonts_for
from ebshrink.report.scales import Scale, tick_plainly, with_unit

INK, GREY, PALE, BLUE, ORANGE = "#1c2530", "#8793a1", "#d5dce4", "#1764ab", "#d9620f"
TITLES = {
    "shrinkage": "How far each estimate moved",
    "marginal": "How well the prior explains the data",
    "prior": "The prior: the spread of true effects",
    "top": "The first rows of the answer",
}
_CELLS = 400
_LEGEND: dict[str, Any] = {"ncols": 2, "frameon": False, "fontsize": 8.5, "labelcolor": INK}
_LEGEND |= {
    "borderaxespad": 0,
    "borderpad": 0.1,
    "labelspacing": 0.25,
    "columnspacing": 1.2,
    "handlelength": 1.4,
}


class NotebookFigure(Figure):
    """Shows itself in a notebook, which a figure otherwise does only once pyplot has been loaded."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := BytesIO(), format="png")
        return picture.getvalue()


def overview(result: RowsResult, names: Sequence[object] | None = None) -> Figure:
    """All four plots. `names` has a label for each row."""
    finding = findings_of(result, Origin(names=lambda: names))[0]
    if not isinstance(finding, RowsFinding):
        raise InputError("a result with groups has no one plot: use ebshrink.report.page.report_html")
    view = view_of(finding)
    figure = NotebookFigure(figsize=(11, 8.4), layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.1))
    panels = dict(zip(TITLES, figure.subplots(2, 2).flat, strict=True))
    draw_shrinkage(panels["shrinkage"], view)
    draw_marginal(panels["marginal"], view)
    draw_prior(panels["prior"], view)
    draw_top(panels["top"], view)
    for name, axes in panels.items():
        axes.set_title(TITLES[name], loc="left", color=INK, fontweight="bold", pad=45)
    return figure


def draw_shrinkage(axes: Axes, view: FitView) -> None:
    z, mode, s = view.z, view.mode, view.median_s
    mean, found = view.mean, view.finding.marked[view.used]
    stray = min(3, (len(z) - 1) // 4)
    across = Scale.showing(z, mode, s, stray=stray)
    inside = across.holds(z)
    # Equal axes keep the diagonal a diagonal, and suit all but a few very noisy rows among precise ones.
    both = np.concatenate([mean[inside], [across.low, across.high]])
    up = Scale(float(both.min()), float(both.max()), mode, across.bend)
    x, y = across.clipped(z), up.clipped(mean)

    line = across.value(np.linspace(*across.limits, 500))
    curve, cutoff = curves.shrinkage_curve(view, line)
    at_median = "" if view.has_one_s else ", typical row"
    kinds = ((~found, GREY, "Other rows" if found.any() else "Rows"), (found, ORANGE, view.finding.marked_as))
    for chosen, colour, label in kinds:
        if len(rows := _thinned(np.flatnonzero(chosen & inside), x, y, across, up)):
            size = 6 if len(z) < 100 else 4 if len(z) < 5000 or view.has_one_s else 2.5
            axes.plot(x[rows], y[rows], "o", ms=size, mew=0, color=colour, label=label, rasterized=True)
    axes.plot(across.place(line), up.place(curve), color=BLUE, lw=1.2, label=f"Best estimate{at_median}")
    axes.plot(across.place(line), up.place(line), ":", color=INK, lw=1, label="No shrinkage")
    if cutoff:
        band = across.place(mode + np.array([-cutoff, cutoff]))
        label = f"Likely noise{at_median}"
        axes.axvspan(*band, color=BLUE, alpha=0.09, lw=0, zorder=0, label=label)
    if not inside.all():
        label = f"{counted(int((~inside).sum()), 'row')} off the scale"
        axes.plot(x[~inside], y[~inside], "D", ms=5, mfc="white", color=INK, clip_on=False, label=label)
    across.apply(axes.xaxis, view.estimate, view.units)
    up.apply(axes.yaxis, "Best estimate", view.units)
    finish(axes)


def _thinned(rows: Indices, x: Array, y: Array, across: Scale, up: Scale) -> Indices:
    """One row for each spot that is covered, so that a million draw as fast as thousands and look alike."""
    if len(rows) < 5000:
        return rows
    column, line = (
        ((places[rows] - low) / (high - low) * (_CELLS - 1)).astype(np.intp)
        for places, (low, high) in ((x, across.limits), (y, up.limits))
    )
    spots = np.full((_CELLS, _CELLS), -1)
    spots[column, line] = rows
    return np.extract(spots >= 0, spots)


def draw_marginal(axes: Axes, view: FitView) -> None:
    bars, mode = curves.histogram(view), view.mode
    start, unit = (mode, view.s[0]) if view.has_one_s else (0.0, 1.0)
    edges, x = start + unit * bars.edges, start + unit * bars.x
    beyond = len(view.z) - int(bars.counts.sum())
    label = f"Data ({beyond:,} more further out)" if beyond else "Data"
    axes.stairs(bars.counts, edges, fill=True, color=PALE, label=label)
    if bars.fitted is not None:
        axes.plot(x, bars.fitted, color=BLUE, lw=1.8, label="Prior plus noise")
    if bars.noise is not None:
        axes.plot(x, bars.noise, ":", color=INK, lw=1.2, label="Noise alone")

    axes.set_yscale("function", functions=(lambda rows: np.sqrt(np.maximum(rows, 0)), np.square))
    top = 1.15 * max(bars.counts.max(), 0 if bars.fitted is None else bars.fitted.max())
    if bars.noise is not None:
        top = max(top, min(1.05 * bars.noise.max(), 2 * top))
    ticks = sorted({float(f"{top * share**2:.1g}") // 1 for share in (0, 0.15, 0.35, 0.6, 0.88)})
    axes.set_yticks(ticks, [number(tick) for tick in ticks])
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, top), ylabel="Rows (square-root scale)")
    units = view.units if view.has_one_s else PLAIN
    label = view.estimate if view.has_one_s else f"Standard errors from the {view.centre}"
    axes.set_xlabel(with_unit(label, units))
    tick_plainly(axes.xaxis, units=units)
    finish(axes)


def draw_prior(axes: Axes, view: FitView) -> None:
    if view.prior.family == "flat":
        message = "The flat prior favours no value,\nso nothing is shrunk."
        axes.text(0.5, 0.5, message, ha="center", va="center", color=INK, transform=axes.transAxes)
        axes.set_axis_off()
        return
    atoms, slab = view.atoms, curves.continuous_prior(view)
    heights = np.array(list(atoms.values()))
    if slab:
        label = f"{percent(1 - heights.sum())} spread out" if atoms else f"All {plural(view.effect)}"
        axes.plot(*slab, color=BLUE, lw=1.8, label=label)
        axes.fill_between(*slab, color=BLUE, alpha=0.12, lw=0)
        axes.set_ylabel("How common")
        axes.set_yticks([])
        # A point mass has no density: its stem is only placed by this axis, and the legend has its weight.
        heights = heights / heights.max(initial=1e-300) * 1.25 * slab[1].max()
    else:
        axes.set_ylabel("Share of effects")
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if atoms:
        where = view.at_mode if list(atoms) == [view.mode] else f"at {counted(len(atoms), 'point')}"
        label = f"{percent(min(sum(atoms.values()), 1))} {where}"
        axes.vlines(list(atoms), 0, heights, color=INK, lw=1.6 if len(atoms) < 30 else 0.8)
        axes.plot(list(atoms), heights, "o", ms=6 if len(atoms) < 30 else 3, color=INK, label=label)
    if len(atoms) == 1 and not slab:
        half = max(3 * view.median_s, 1e-6 * abs(next(iter(atoms))))
        axes.set_xlim(next(iter(atoms)) - half, next(iter(atoms)) + half)
    axes.set_ylim(0, 1.06 * max(heights.max(initial=0), slab[1].max() if slab else 0))
    axes.set_xlabel(with_unit(f"True {view.effect}", view.units))
    tick_plainly(axes.xaxis, units=view.units)
    finish(axes)


def draw_top(axes: Axes, view: FitView, *, in_browser: bool = False) -> None:
    """A browser draws the labels with its own fonts. Elsewhere one that no font can draw is numbered."""
    finding, part, units = view.finding, view.part, view.units
    # A list of the highest and the lowest is short, and is drawn whole.
    top = finding.rows[: SHOWN_ROWS if finding.marked_as else None]
    if not len(top):
        axes.set_axis_off()
        return
    mean, ends = part["mean"][top], np.array([part[end][top] for end in ("lower", "upper")])
    # A row with no trials has no measurement.
    z, rank = np.where(np.isfinite(part.raw[top]), part.raw[top], mean), np.arange(len(top))
    reference = float(np.median(mean)) if finding.line is None else finding.line
    unit = float(np.median(ends[1] - ends[0])) / 4 or view.median_s
    reach = max(unit, np.median(np.abs(z - reference)))
    bulk = Scale.showing(z, reference, reach, stray=min(2, (len(z) - 1) // 4))
    inside = bulk.holds(z)
    shown = np.concatenate([z[inside], mean[inside], ends[:, inside].ravel()])
    # The reference is shown, unless that would squeeze every interval to a dot.
    if np.abs(shown - reference).min() < 20 * max(np.ptp(shown), unit):
        shown = np.append(shown, reference)
    across = Scale.showing(shown, reference, unit, stray=0)

    if finding.line is not None:
        axes.axvline(across.place(np.array([reference]))[0], color=GREY, lw=0.8)
    axes.plot(
        across.place(z[inside]),
        rank[inside],
        "o",
        ms=8,
        mfc="none",
        color=INK,
        mew=0.8,
        label="As measured",
    )
    found = finding.marked[top]
    for chosen, colour, label in (
        (found, ORANGE, f"Best estimate: {finding.marked_as.lower()}"),
        (~found, GREY, "Best estimate"),
    ):
        if (rows := chosen & inside).any():
            axes.plot(across.place(mean[rows]), rank[rows], "o", ms=5.5, color=colour, label=label)
    low, high = across.place(ends[:, inside])
    axes.hlines(
        rank[inside], low, high, color=PALE, lw=5, zorder=1, label=interval_name(finding.options.level)
    )
    for row in np.flatnonzero(~inside).tolist():
        is_right = z[row] > across.high
        words = f"{units.exact(z[row], 3)} →" if is_right else f"← {units.exact(z[row], 3)}"
        x, side = (0.99, "right") if is_right else (0.01, "left")
        axes.text(x, row, words, ha=side, va="center", size=9, transform=axes.get_yaxis_transform())

    labels = [axis_label(name) for name in part.names_of(top)]
    fonts = [[FONT] if in_browser else fonts_for(label) for label in labels]
    labels = [
        label if font else f"Row {part.places[row] + 1}"
        for label, font, row in zip(labels, fonts, top, strict=True)
    ]
    families = dict.fromkeys([FONT, *(name for font in fonts for name in font or ()), "sans-serif"])
    axes.set_yticks(rank, labels, parse_math=False, usetex=False, fontfamily=list(families))
    axes.set_ylim(len(top) - 0.4, -0.6)
    across.apply(axes.xaxis, view.effect.capitalize(), units, most_ticks=5)
    finish(axes)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def finish(axes: Axes) -> None:
    """The house style, with the legend above the axes, where it can hide no data."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelcolor=INK, labelsize=9)
    if len(axes.figure.axes) == 1:
        # The whole width is the legend's, whatever the labels leave to the axes.
        axes.figure.legend(loc="outside upper left", **_LEGEND)
    else:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1.01), **_LEGEND)

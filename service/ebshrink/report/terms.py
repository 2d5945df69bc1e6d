"""How a prior changes with each covariate, in words and as plots."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from ebshrink.core.covariates.axes import Axis, Knots, LabelSet, spans
from ebshrink.core.covariates.link import MODE, PI
from ebshrink.core.covariates.saved import parse_terms
from ebshrink.core.covariates.terms import Terms
from ebshrink.core.numerics.arrays import Array
from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.prior import Prior
from ebshrink.findings.words import number, shortened
from ebshrink.report.labels import axis_label, fonts_for
from ebshrink.report.plots import BLUE, GREY, finish
from ebshrink.report.scales import tick_plainly

# With more labels than this, only the two ends are drawn.
_MOST_LABELS, _TICKS, _SDS = 20, 5, 2.0
_AXES = ("Share of null effects", "Spread, as a multiple of the typical", "Centre")


def _parameter(prior: Prior, index: int) -> str:
    return ("share of nulls", "spread", "mean" if FAMILIES[prior.family].counts else "centre")[index]


def _covariate(axis: Axis, most: int) -> str:
    return (
        "the standard error" if isinstance(axis, Knots) and axis.is_own_error else shortened(axis.name, most)
    )


def _moved(terms: Terms) -> Iterator[tuple[int, int]]:
    """Each term's axis and parameter."""
    return ((int(axis), int(parameter)) for axis, parameter in np.argwhere(terms.moves[:, 1:].T))


def terms_in_words(prior: Prior) -> list[str]:
    if "terms" not in prior:
        return []
    terms = parse_terms(prior["terms"], "prior.terms")
    moves = [
        f"{_covariate(terms.axes[axis], 60)} moves the {_parameter(prior, parameter)}"
        for axis, parameter in _moved(terms)
    ]
    return [
        f"Each row has a prior of its own: {'; '.join(moves)}.",
        "The curves of the plots that name no covariate are of one prior for all the rows.",
    ]


def term_drawings(prior: Prior) -> list[tuple[str, Callable[[Axes], None], str]]:
    """A title, a drawing and a caption for each term."""
    if "terms" not in prior:
        return []
    terms = parse_terms(prior["terms"], "prior.terms")
    drawings: list[tuple[str, Callable[[Axes], None], str]] = []
    for index, parameter in _moved(terms):
        axis, span, name = terms.axes[index], spans(terms.axes)[index], _parameter(prior, parameter)
        centre, sd = terms.tables[parameter, span], np.sqrt(terms.variances[parameter, span])
        band = centre + _SDS * np.outer([-1, 0, 1], sd)
        if parameter in (PI, MODE):
            band += terms.tables[parameter, 0]
        band = np.asarray((expit, np.exp, terms.link.from_scale)[parameter](band))
        label = "Mean" if name == "mean" else _AXES[parameter]
        if isinstance(axis, Knots):
            draw = partial(_draw_curve, axis, band, label)
            caption = "The axis gives each stretch of values about the same number of rows."
            error = "The band is"
        else:
            draw = partial(_draw_labels, axis, band, label)
            caption = "Labels with few rows are drawn towards the others."
            error = "Lines reach"
            if len(axis) > _MOST_LABELS:
                caption += f" These are the highest and lowest of {len(axis):,}."
        caption += f" Any other covariates are at their average. {error} two standard errors each way."
        drawings.append((f"The {name} by {_covariate(axis, 40)}", draw, caption))
    return drawings


def _draw_curve(axis: Knots, band: Array, label: str, axes: Axes) -> None:
    places = np.arange(len(axis))
    axes.fill_between(places, band[0], band[2], color=BLUE, alpha=0.15, lw=0)
    axes.plot(places, band[1], color=BLUE, lw=1.8, label="Fitted")
    ticks = np.unique(np.linspace(0, len(axis) - 1, _TICKS).round().astype(int))
    # With enough digits to tell them apart.
    shown = ([number(each, digits) for each in axis.knots[ticks]] for digits in range(3, 18))
    axes.set_xticks(ticks, next(each for each in shown if len(set(each)) == len(ticks)))
    name = axis_label("Standard error" if axis.is_own_error else axis.name)
    axes.set_xlabel(name, parse_math=False, fontfamily=fonts_for(name))
    axes.set_ylabel(label)
    tick_plainly(axes.yaxis)
    finish(axes)


def _draw_labels(axis: LabelSet, band: Array, label: str, axes: Axes) -> None:
    order = np.argsort(band[1], kind="stable")
    if len(order) > _MOST_LABELS:
        order = np.append(order[: _MOST_LABELS // 2], order[-_MOST_LABELS // 2 :])
    lines, names = np.arange(len(order)), [axis_label(axis.labels[each]) for each in order]
    axes.hlines(lines, band[0, order], band[2, order], color=GREY, lw=1.5)
    axes.plot(band[1, order], lines, "o", ms=4, color=BLUE, label="Fitted")
    axes.set_yticks(lines, names, parse_math=False, fontfamily=fonts_for("".join(names)))
    axes.set_ylim(-0.5, len(order) - 0.5)
    axes.set_xlabel(label)
    tick_plainly(axes.xaxis, 5)
    finish(axes)

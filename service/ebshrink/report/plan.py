"""What an experiment is worth, against its size."""

import numpy as np
from matplotlib.figure import Figure

from ebshrink.core.request.results import Planned
from ebshrink.findings.words import number
from ebshrink.report.plots import BLUE, GREY, NotebookFigure, finish

# With more designs than this, the curves need no marks.
_MOST_MARKED = 20


def value_figure(plan: Planned) -> Figure:
    figure = NotebookFigure(figsize=(6.4, 4.2), layout="constrained")
    axes, size = figure.subplots(), plan.s if plan.sample_size is None else plan.sample_size
    order, marker = np.argsort(size), "o" * (len(size) <= _MOST_MARKED)
    test = f"Ship if significant at {100 * (1 - plan.request.level):g}%"
    for rule, colour, label in ((plan.best, BLUE, "The best rule"), (plan.significance, GREY, test)):
        axes.plot(size[order], rule.expected_gain[order], color=colour, marker=marker, ms=4, label=label)
    axes.axhline(0, color=GREY, lw=0.5)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(lambda value, _: number(value))
    axes.xaxis.set_minor_formatter(lambda value, _: number(value) if size.max() < 10 * size.min() else "")
    if plan.sample_size is None:
        axes.invert_xaxis()
    axes.set_xlabel("Standard error of the lift" if plan.sample_size is None else "Sample size of each arm")
    axes.set_ylabel("Expected gain from one experiment")
    finish(axes)
    return figure

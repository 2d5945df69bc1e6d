"""The plots as images for a web page, with captions that say how to read them."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from threading import Lock

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ebshrink.core.request.prior import Prior
from ebshrink.findings.words import plural
from ebshrink.report import curves, plots
from ebshrink.report.fit_view import FitView
from ebshrink.report.terms import term_drawings

# Text stays text, so the reader's own fonts draw ids in any script. The salt makes the output repeatable.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "ebshrink"}
# Matplotlib takes those only as settings of the whole process.
_settings_lock = Lock()


@dataclass(frozen=True)
class Picture:
    title: str
    source: str
    caption: str


def pictures(view: FitView) -> list[Picture]:
    finding, effects, has_terms = view.finding, plural(view.effect), "terms" in view.prior
    has_band = curves.shrinkage_curve(view, np.array([view.mode]))[1] is not None
    beyond = " Bars above the dotted curve are more than noise would give." * (not view.selection)
    line = (
        ""
        if finding.line is None
        else f" The thin line, where it is in view, is at {view.units.exact(finding.line, 4)}."
    )
    drawings: dict[str, tuple[Callable[..., None], str]] = {
        "top": (
            partial(plots.draw_top, in_browser=True),
            "Each ring is a measurement, and its dot the best estimate. "
            f"The bar spans the likely true {effects}.{line}",
        ),
        "shrinkage": (
            plots.draw_shrinkage,
            "Each dot is a row. The further it lies from the dotted line, the more it was shrunk."
            + f" In the shaded band, the true {view.effect} is most likely {view.at_mode}." * has_band,
        ),
        "marginal": (
            plots.draw_marginal,
            f"A flat prior makes no prediction to check.{beyond}"
            if view.prior.family == "flat"
            else (
                "The blue curve leaves the covariates out."
                if has_terms
                else "The blue curve should follow the bars."
            )
            + beyond,
        ),
        "prior": (
            plots.draw_prior,
            f"What the true {effects} look like with the noise taken away. A narrow prior shrinks hard, "
            "and a wide one hardly at all."
            + f" A stem marks {effects} that share one value."
            * bool(view.atoms),
        ),
    }
    return [
        Picture(plots.TITLES[name], data_url(partial(draw, view=view)), caption)
        for name, (draw, caption) in drawings.items()
        if name != "top" or len(finding.rows)
    ] + term_pictures(view.prior)


def term_pictures(prior: Prior) -> list[Picture]:
    return [Picture(title, data_url(draw), caption) for title, draw, caption in term_drawings(prior)]


def data_url(draw: Callable[[Axes], None], inches: tuple[float, float] = (4.5, 3.75)) -> str:
    with _settings_lock, style.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=inches, layout="constrained")
        draw(figure.subplots())
        figure.savefig(image := BytesIO(), format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"

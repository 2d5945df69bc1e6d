"""The plots as images for a web page, with captions that say how to read them."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from threading import Lock

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ebshrink.core.request.prior import Prior
from ebshrink.report import plots
from ebshrink.report.findings import Findings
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


def pictures(findings: Findings) -> list[Picture]:
    intervals = (
        "take the prior as known" if findings.is_prior_known else "allow for the uncertainty of the fit"
    )
    drawings: dict[str, tuple[Callable[..., None], str]] = {
        "shrinkage": (
            plots.draw_shrinkage,
            "Each dot is a row. The further it lies from the dotted line, the more it was shrunk. "
            "A shaded band, if any, covers the estimates that are more likely noise than a real effect.",
        ),
        "marginal": (
            plots.draw_marginal,
            "A flat prior makes no prediction to check. Bars beyond the dotted curve are the signal."
            if findings.prior.family == "flat"
            else "The blue curve should follow the bars; where it does not, try another prior. "
            "Bars beyond the dotted curve are the signal.",
        ),
        "prior": (
            plots.draw_prior,
            "What the true effects look like with the noise taken away. A stem marks effects of exactly "
            "one value. A narrow prior shrinks hard, and a wide one hardly at all.",
        ),
        "top": (
            partial(plots.draw_top, in_browser=True),
            f"Each row's estimate and where it was moved to, surest first. Intervals {intervals}.",
        ),
    }
    return [
        Picture(plots.TITLES[name], data_url(partial(draw, findings=findings)), caption)
        for name, (draw, caption) in drawings.items()
    ] + term_pictures(findings.prior)


def term_pictures(prior: Prior) -> list[Picture]:
    return [Picture(title, data_url(draw), caption) for title, draw, caption in term_drawings(prior)]


def data_url(draw: Callable[[Axes], None], inches: tuple[float, float] = (4.5, 3.75)) -> str:
    with _settings_lock, style.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=inches, layout="constrained")
        draw(figure.subplots())
        figure.savefig(image := BytesIO(), format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"

"""The table of /v1 routes. The application, the workers and the OpenAPI document all follow from it.

It loads no library: the HTTP process reads it, and has no other use for NumPy, SciPy or Arrow.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Route:
    """`name` is that of a public function, or of a route that takes a file."""

    name: str
    summary: str
    example: Mapping[str, object] | None = None
    method: str = "POST"


_ROWS = {
    "z": [0.3, -1.2, 6.1, 0.1, -0.4, 0.8, -4.7, 0.2],
    "s": [1, 0.5, 1, 0.8, 1, 1.2, 0.9, 1],
}
_COUNTS = {"events": [0, 3, 12, 1, 45, 7, 0, 30], "trials": [20, 50, 80, 5, 900, 35, 110, 200]}
_CELLS = {
    "z": [[0.3, -0.2], [6.1, 5.4], [-0.4, None], [-4.7, -3.9]],
    "s": [[1, 1], [1, 0.8], [1, 1], [0.9, 1]],
}
_ARMS = {
    "experiment": ["banner", "banner", "banner", "price", "price", "title", "title"],
    "arm": ["A", "B", "C", "A", "B", "A", "B"],
    "events": [210, 264, 219, 95, 91, 402, 360],
    "trials": [5000, 5000, 5000, 2000, 2000, 8000, 8000],
    "control": "A",
}
_FIXED = {"family": "point_laplace", "pi": 0.8, "lambda": 0.5}

ROUTES = {
    "/v1/estimate": Route("estimate", "Fit a prior and shrink every row", _ROWS),
    "/v1/estimate/grouped": Route(
        "estimate_grouped", "Fit one prior for each group of rows", _ROWS | {"group": list("aaaabbbb")}
    ),
    "/v1/estimate/joint": Route("estimate_joint", "Shrink the same rows in many conditions at once", _CELLS),
    "/v1/estimate/counts": Route("estimate_counts", "Shrink the rates behind counts", _COUNTS),
    "/v1/estimate/arms": Route("estimate_arms", "Shrink each arm's lift over its control", _ARMS),
    "/v1/plan": Route(
        "plan", "What an experiment of each size is worth", {"prior": _FIXED, "s": [0.5, 1, 2]}
    ),
    "/v1/compare": Route(
        "compare",
        "Rank families of priors",
        _ROWS | {"priors": [{"family": "point_laplace"}, {"family": "normal"}]},
    ),
    "/v1/draws": Route("draws", "Draw from each row's posterior", _ROWS | {"count": 3, "seed": 1}),
    "/v1/total": Route(
        "total", "A weighted total of the effects", _ROWS | {"weights": [0, 0, 1, 0, 0, 1, 0, 0]}
    ),
    "/v1/draws/counts": Route("draws_counts", "Draw the rates behind counts", _COUNTS | {"count": 3}),
    "/v1/draws/joint": Route("draws_joint", "Draw each row's conditions together", _CELLS | {"count": 3}),
    "/v1/penalty": Route(
        "penalty",
        "The penalties behind the posterior mean and the sparse estimate",
        {"prior": _FIXED, "s": 1, "u": [0, 0.5, 1, 2, 4]},
    ),
    "/v1/priors": Route("priors", "List the families and their parameters", method="GET"),
    "/v1/priors/density": Route(
        "density", "A prior's density, CDF and moments", {"prior": _FIXED, "x": [-2, 0, 2]}
    ),
    "/v1/priors/sample": Route("sample", "Draw from a prior", {"prior": _FIXED, "count": 10, "seed": 1}),
    "/v1/tables": Route("shrink_table", "Return a table with posterior columns added"),
    "/v1/tables/inspect": Route("inspect_table", "Show a table's columns, and which of them would be used"),
    "/v1/report": Route("report", "Return a self-contained HTML report on a table"),
}

"""The columns that a table was read by, as the command and the report both state them."""

from collections.abc import Mapping

_TITLES = {
    "sheet": "Sheet",
    "z": "Estimates",
    "s": "Standard errors",
    "events": "Events",
    "trials": "Trials",
    "exposure": "Exposure",
    "df": "Degrees of freedom",
    "sample_size": "Sample sizes",
    "best_of": "Each row is the best of",
    "design": "Read as",
    "threshold": "Threshold",
    "covariates": "Covariates",
    "experiment": "Experiments",
    "arm": "Arms",
    "control": "Control",
    "id": "Ids",
    "condition": "Conditions",
}


def titled(used: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(title, used[part]) for part, title in _TITLES.items() if part in used]

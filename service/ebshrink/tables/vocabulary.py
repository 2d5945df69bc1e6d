"""What the common tools call their columns, and how they write a number or its absence."""

import re

NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)"
MISSING = r"(|\.|na|[+-]?nan|#na|#?n/a|null)"

STANDARD_ERRORS = ("s", "se", "std_error", "stderr", "std_err", "standard_error")
RATIOS = ("or", "odds_ratio", "hazard_ratio")
IDS = ("rsid", "snp", "variant_id", "markername", "id", "name", "symbol", "gene", "gene_id")
Z_SCORES = ("z", "zscore", "z_score")

# Each estimate's name, with the columns that its own tool gives for s, best first.
ESTIMATES: dict[str, tuple[tuple[str, str], ...]] = {
    "x": (),
    "estimate": (),
    "beta": (),
    "effect": (),
    "coef": (),
    "log2foldchange": (("s", "lfcse"),),
    "logfc": (("p", "p_value"),),
    "slope": (("s", "slope_se"),),
    "yi": (("s", "sei"), ("variance", "vi")),
    "or": (("s", "log(or)_se"),),
    "odds_ratio": (),
    "hazard_ratio": (),
}

# Elsewhere STAT may be a chi-square, so it is a t statistic only beside one of PLINK's other columns.
PLINK_MARKERS = ("test", "nmiss", "obs_ct")
PLINK_STATISTICS = ("stat", "t_stat", "z_stat")

KNOWN_NAMES = frozenset(
    (*ESTIMATES, *STANDARD_ERRORS, *Z_SCORES, *(name for own in ESTIMATES.values() for _, name in own))
)

_VALUE = re.compile(f"{NUMBER}|{MISSING}", re.IGNORECASE)


def plain_name(name: str) -> str:
    """`Std. Error`, `std.error` and ` STD_ERROR` are all `std_error`."""
    return re.sub(r"[\s._]+", "_", name.strip().lstrip('#"').rstrip('"').casefold()).strip("_")


def is_value(cell: str) -> bool:
    """Whether a cell holds a number or a mark for a missing one."""
    cell = cell.strip()
    return 0 < len(cell) < 100 and _VALUE.fullmatch(cell.replace(",", ".")) is not None

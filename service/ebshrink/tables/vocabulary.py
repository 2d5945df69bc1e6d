"""What people call their columns, and how they write a number or its absence."""

import re

NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)"
# As programs write it.
MISSING = r"(|\.|na|[+-]?nan|#na|#?n/a|null|<na>)"
# As people and statistical offices write it: dashes and footnote signs, (D), [c], n.d. and words.
WITHHELD = (
    r"[-–—−.…*†‡:/?^~]+|\([a-z]{1,2}\)|\[[a-z]{1,2}\]|n\.? ?[acder]\.?|k\.? ?a\.?|#nv|none|missing"
    r"|supp\.?|[a-z ]*suppressed|dsu|unreliable|too few[a-z ]*|n ?< ?\d+"
    r"|redacted|withheld|not (available|applicable|reported|estimable|estimated)"
    r"|\(?(omitted|base|empty|ref\.?|reference)\)?"
)

ESTIMATES = (
    *("x", "estimate", "beta", "effect", "coef", "log2foldchange", "logfc", "slope", "yi"),
    *("or", "odds_ratio", "hazard_ratio"),
)
RATIOS = (
    "or",
    "odds_ratio",
    "hazard_ratio",
    "haz_ratio",
    "risk_ratio",
    "relative_risk",
    "exp(coef)",
    "exp(b)",
)
# Ratios only if their values say so too: HR is also a heart rate.
SHORT_RATIOS = ("hr", "rr", "irr", "rrr", "aor", "ahr")
# Ratios too, unless they are signed. Their stated errors have no customary scale.
FOLD_CHANGES = ("fc", "foldchange", "fold_change", "fold-change")
# Taken for the estimates only where no column has a surer name.
OTHER_ESTIMATES = ("b", "coefficient", "ratio", *RATIOS, *SHORT_RATIOS)
STANDARD_ERRORS = ("s", "se", "s_e", "std_error", "stderr", "std_err", "standard_error", "robust_std_err")
OWN_ERRORS = ("{}_se", "se_{}", "se({})")
IDS = ("rsid", "rsids", "snp", "variant_id", "markername", "id", "name", "symbol", "gene", "gene_id")
Z_SCORES = ("z", "zscore", "z_score")
DEGREES_OF_FREEDOM = ("df", "d_f", "df_total", "df_error", "df_residual", "degrees_of_freedom")
# Taken for the observations behind each row only beside an sd, or where the errors bear that out.
SAMPLE_SIZES = ("n", "sample_size", "samplesize", "n_obs", "nobs", "count", "size")
# Taken for them only where the p-values agree. The second is broom's.
OTHER_DEGREES_OF_FREEDOM = ("dof", "parameter", "ddf", "dendf", "gl", "ddl")

_P = r"p([_-]?(val|value|wert|valor|valeur)s?)?"
P_VALUE = re.compile(rf"{_P}(_nominal)?|(valeur|valor)[_-]p|pr?_?\(?>.*|sig")
LOG_P_VALUE = re.compile(rf"(neg|negative|minus|m|n|-|−)?[_-]?log_?(10|₁₀)?[_(-]*{_P}\)?|{_P}_m?log10|lp")
# The name alone could be that of a log-rank test, and other bases than 10 are not read.
MAYBE_LOG_P_VALUE = re.compile(r"log(?![_(]?(2|e\b|e_))")
MULTIPLE_TESTING = re.compile(r"padj|fdr|fwer|bonf|holm|sidak|tukey|(^|_)bh$|^q([_-]?val.*)?$")
ADJUSTED = re.compile(r"(?<!un)(?<!non)(?<!non_)(ajust|adj|corr(ect|ig|eg)|korrig)|^a(or|hr|rr)$")
COVARIATE = re.compile(r"(?<![a-z])(age|sex|bmi|covariates?|multivari[a-z]+|fully)(?![a-z])")
HETEROGENEITY = re.compile(r"(cochran'?s?_)?q|qe|q_?stat|i\^?[2²]|i_squared|tau\^?[2²]|p_het|het_p")
# A bound such as `ci90_low`, `lower 90%` or `L90`.
LEVEL = re.compile(r"(?<![\d.])(50|68|80|85|89|90|95|99)(?![\d.])")
STATISTIC = re.compile(r"[tz]([_-]?(stat|statistic|value|ratio|score|wert))?|stat|statistic")
SQUARED_STATISTIC = re.compile(r"chi_?sq(uare)?|chi2|f|lrt?")

_VALUE = re.compile(rf"([<>≤]\s?)?{NUMBER}(\s?%)?\s?\**|{MISSING}", re.IGNORECASE)


def plain_name(name: str) -> str:
    """`Std. Error`, `std.error` and ` STD_ERROR` are all `std_error`."""
    return re.sub(r"[\s._]+", "_", name.strip().lstrip('#"').rstrip('"').casefold()).strip("_")


def plain_names(names: list[str]) -> list[str]:
    """R, pandas and we rename a second `beta` to `beta.1`. It is still a rival of the first."""
    present = set(names)
    bases = (re.sub(r"\.\d+$", "", name) for name in names)
    return [plain_name(base if base in present else name) for name, base in zip(names, bases, strict=True)]


def is_value(cell: str) -> bool:
    """Whether a cell holds a number, as it may be typeset, or a mark for a missing one."""
    cell = cell.strip()
    return 0 < len(cell) < 100 and _VALUE.fullmatch(cell.replace(",", ".").replace("−", "-")) is not None

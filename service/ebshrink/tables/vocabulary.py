"""What people call their columns, and how they write a number or its absence."""

import re

NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)"
# As programs write it.
MISSING = r"(|\.|na|[+-]?nan|#na|#?n/a|null|<na>)"
# As people and statistical offices write it: dashes and footnote signs, (D), [c], n.d. and words.
WITHHELD = (
    r"[-–—−.…*†‡:/?^~]+|\([-–—]\)|\([a-z]{1,2}\)|\[[a-z]{1,2}\]|n\.? ?[acder]\.?|k\.? ?a\.?|#nv|none|missing"
    r"|supp\.?|[a-z ]*suppressed|dsu|unreliable|too few[a-z ]*|n ?< ?\d+"
    r"|redacted|withheld|[-–—]+ to [-–—]+|(data )?not (available|applicable|reported|estimable|estimated)"
    # The US Census Bureau has a line of labels below its names.
    r"|(estimate|percent|(percent )?margin of error)!!.*"
    r"|\(?(omitted|base|empty|ref\.?|reference)\)?|[01]([.,]0+)? ?[(\[]ref(\.|erence|erent)?[)\]]"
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
OTHER_ESTIMATES = (
    *(
        "b",
        "coefficient",
        "coeff",
        "est",
        "effect_size",
        "lift",
        "diff",
        "difference",
        "mean_difference",
        "smd",
    ),
    *("lfc", "log2fc", "log_fc", "log2_fold_change", "log_or", "logor", "log_hr", "loghr", "ratio"),
    *RATIOS,
    *SHORT_RATIOS,
)
STANDARD_ERRORS = ("s", "se", "s_e", "std_error", "stderr", "std_err", "standard_error", "robust_std_err")
VARIANCES = ("vi", "variance")
OWN_ERRORS = ("{}_se", "se_{}", "se({})", "{}_stderr", "{}_std_error", "{}_standard_error")
# What the name of an error, an effect, an interval or a margin may hold.
LIKE_ERRORS = re.compile(r"(?<![a-z])(se|sem|s_e|st(an)?d(ard)?_?err(or)?)(?![a-z])|^(vi|variance)$|fcse")
LIKE_EFFECTS = re.compile(r"^z$|effect|beta|lift|diff|change|gain|coef|log|slope")
LIKE_INTERVALS = re.compile(r"(?<![a-z])(ci|ic|ki|cri)(?![a-z])|conf(?!irm)|interval|\d\d_?%")
NO_RATIOS = re.compile(r"log|lfc|diff|beta|coef|slope|^(b|z|yi|smd)$")
NO_INTERVALS = re.compile(r"^(pi|cr)_|pred|range|iqr|quartile|(?<![a-z])(min|max|q1)(?![a-z])")
# What an interval's end may be called, besides its estimate's name and its side.
OF_ENDS = re.compile(r"bound|limit|end|asymp|hpd|hdi|cl")
LIKE_MARGINS = re.compile(r"margin(?!al)|(?<![a-z])moe(?![a-z])|_\d{3,4}p?m$")
# A table with such a column is from the US Census Bureau, whose margins of error have this level.
CENSUS, CENSUS_LEVEL = re.compile(r"geo_?id|.*margin_of_error!!.*"), 0.9
# The words that tell an interval's two ends apart, and those of two one-sided p-values.
OPPOSITES = (
    *(("lower", "upper"), ("low", "high"), ("low", "up"), ("lo", "hi"), ("lo", "up"), ("lwr", "upr")),
    *(("lb", "ub"), ("lc", "uc"), ("ll", "ul"), ("l9", "u9"), ("ci_l", "ci_u"), ("2_5", "97_5")),
    *(("[0_025", "0_975]"), ("down", "up"), ("neg", "pos"), ("less", "greater"), ("left", "right")),
)
# Events, and what they are out of or over.
COUNTS = (
    (("clicks",), "trials", ("views", "impressions")),
    (
        ("conversions", "purchases", "orders", "signups"),
        "trials",
        ("visitors", "users", "sessions", "visits", "trials", "n"),
    ),
    (("successes", "events", "cases", "deaths"), "trials", ("trials", "attempts", "tries", "n", "total")),
    (("hits", "h"), "trials", ("at_bats", "at-bats", "atbats", "ab")),
    (
        ("deaths", "cases", "events", "observed"),
        "exposure",
        ("population", "pop", "person_years", "person-years", "pyears", "exposure", "expected"),
    ),
)
IDS = ("rsid", "rsids", "snp", "variant_id", "markername", "id", "name", "symbol", "gene", "gene_id")
Z_SCORES = ("z", "zscore", "z_score")
DEGREES_OF_FREEDOM = ("df", "d_f", "df_total", "df_error", "df_residual", "degrees_of_freedom")
# Taken for the observations behind each row only beside an sd, or where the errors bear that out.
SAMPLE_SIZES = ("n", "sample_size", "samplesize", "n_obs", "nobs", "count", "size")
# Taken for them only where the p-values agree. The second is broom's.
OTHER_DEGREES_OF_FREEDOM = ("dof", "parameter", "ddf", "dendf", "gl", "ddl")

_P = r"p([_-]?(val|value|wert|valor|valeur)s?)?"
P_VALUE = re.compile(rf"{_P}(_nominal)?|(valeur|valor)[_-]p|pr?_?\(?>.*|sig")
_LIKE_P_VALUE = re.compile(
    rf"p(obs|perm|emp|raw|nom|wald|lrt|robust|[a-z])|(.*[_|-])?{_P}([_|(-].*)?|prob[a-z]?"
)
ONE_SIDED = re.compile(r"(one|1)[_-]?(side|tail)")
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

THRESHOLDED = (
    "the p-values test a threshold, as those of limma's treat do, so no standard errors follow from them. "
    "Use the results of a test against 0"
)

# Several numbers in one cell. Between an interval's ends, a comma needs a space, or points beside it.
_PART = r"[-+−–]?\d*[.,]?\d+(?:[.,]\d+)*(?:e[+-]?\d+)?%?"
_POINTED = r"[-+−–]?\d*\.?\d+(?:e[+-]?\d+)?%?"
_ENDS = rf"(?:\d\d ?% ?[a-z]+[:,=]? ?)?({_PART})(?: ?[-–—;~] ?|, | to )({_PART})"
PACKED = {
    "both": rf"({_PART})\** ?[(\[] ?{_ENDS} ?[)\]]\**",
    "both, unspaced": rf"({_POINTED})\** ?[(\[]({_POINTED}),({_POINTED})[)\]]\**",
    "interval": rf"[(\[]? ?{_ENDS} ?[)\]]?",
    "interval, unspaced": rf"[(\[]({_POINTED}),({_POINTED})[)\]]",
    "error": rf"({_PART})\** ?(?:\(|± ?|\+/- ?)({_PART})\)?\**",
}

_GROUPED = r"[+-]?\d{1,3}([.\s'’]\d{2,3})*[.\s'’]\d{3}(\.\d+)?"
_VALUE = re.compile(
    rf"([<>≤]\s?)?(-?[$€£¥₹]\s?)?({NUMBER}|{_GROUPED})(\s?[%$€£¥₹])?\s?\**|{MISSING}", re.IGNORECASE
)
_SEVERAL = re.compile(
    "|".join(pattern for form, pattern in PACKED.items() if form.startswith(("both", "error"))), re.IGNORECASE
)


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
    is_short = 0 < len(cell) < 100
    return is_short and bool(
        _VALUE.fullmatch(cell.replace(",", ".").replace("−", "-")) or _SEVERAL.fullmatch(cell)
    )


def opposites(name: str) -> list[str]:
    """The names that the other end or side could have, if this is the lower."""
    return [
        name[: match.start()] + upper + name[match.end() :]
        for lower, upper in OPPOSITES
        for match in re.finditer(re.escape(lower), name)
    ]


def is_like_p_value(name: str) -> bool:
    """Such as `pobs` or `wald_p`, and not adjusted. Only its values can make sure."""
    is_like = P_VALUE.fullmatch(name) or _LIKE_P_VALUE.fullmatch(name)
    return bool(is_like and not (MULTIPLE_TESTING.search(name) or ADJUSTED.search(name)))


def is_test(name: str) -> bool:
    return any(each.fullmatch(name) for each in (STATISTIC, SQUARED_STATISTIC, P_VALUE, LOG_P_VALUE))

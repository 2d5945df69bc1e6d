"""The one declaration of the options that the command line and the HTTP query share."""

from dataclasses import Field, dataclass, field, fields
from typing import Any, get_args

from ebshrink.core.request.declaration import Kind
from ebshrink.core.request.options import BetweenConditions, Options, RelativeOption
from ebshrink.tables.lists import items_of

# The options that say where the standard errors come from.
SPREADS = ("s", "sd", "margin", "t", "p", "ci")
# The values of `conditions`.
COLUMNS, FILES = "columns", "files"


def _option(metavar: str, description: str, default: object = None) -> Any:
    return field(default=default, metadata={"metavar": metavar, "description": description})


@dataclass(frozen=True, eq=False, kw_only=True)
class TableOptions(RelativeOption, BetweenConditions, Options):
    """Each value is a scalar, as it is typed, so lists are text with commas. `group_by` is `--group-by`."""

    z: str | None = _option("COLUMN", "The estimates.")
    s: str | None = _option("COLUMN_OR_NUMBER", "Their standard errors; 1 for z-scores.")
    t: str | None = _option("COLUMN", "Derive the standard errors from these t statistics.")
    p: str | None = _option("COLUMN", "Derive the standard errors from these p-values.")
    ci: str | None = _option(
        "LOWER,UPPER", "Derive the standard errors from this confidence interval, in two columns or one."
    )
    margin: str | None = _option("COLUMN", "Derive the standard errors from these margins of error.")
    sd: str | None = _option(
        "COLUMN", "Derive the standard errors from these standard deviations, with --sample-size."
    )
    ci_level: float | None = _option("LEVEL", "The level of that interval or margin. Default: 0.95.")
    log: bool = _option("", "The estimates and interval are ratios: shrink their logarithm.", False)
    ratio_threshold: float | None = _option("RATIO", "For ratios: --threshold, as a ratio.")
    df: str | None = _option("COLUMN_OR_NUMBER", "Degrees of freedom of estimated standard errors.")
    sample_size: str | None = _option(
        "COLUMN_OR_NUMBER", "The observations behind each row's own standard error."
    )
    best_of: str | None = _option(
        "COLUMN_OR_NUMBER", "Each row is the most significant of this many tests, at most."
    )
    events: str | None = _option("COLUMN", "Shrink the rates behind these counts, in place of estimates.")
    trials: str | None = _option("COLUMN_OR_NUMBER", "With --events: what each count is out of.")
    exposure: str | None = _option("COLUMN_OR_NUMBER", "With --events: time at risk, or the expected count.")
    group_by: str | None = _option("A,B", "Fit one prior for each value of this column, or of several.")
    covariates: str | None = _option(
        "A,B", "Let the prior depend on these columns. `s` is the standard error; `a:label` is labels."
    )
    id: str | None = _option("COLUMN", "What is measured in each of many conditions. `a,b` joins columns.")
    condition: str | None = _option("COLUMN", "Fit the values of this column jointly, as many conditions.")
    conditions: str | None = _option(
        "WHERE",
        "Fit many conditions jointly: `columns`, as in --z 'beta_*' --s 'se_*'; or `files`, one for each.",
    )
    experiment: str | None = _option("COLUMN", "With --arm: each row's experiment. `a,b` joins columns.")
    arm: str | None = _option("COLUMN", "Each row is an arm: shrink its lift over the --control.")
    total: str | None = _option("COLUMN_OR_NUMBER", "Also sum the effects with these weights; 1 for all.")

    prefix: str = _option("TEXT", "The start of each new column's name.", "eb_")

    as_given: bool = _option("", "Use the columns as they are, whatever the table's p-values say.", False)
    missing: str | None = _option("A,B", "More marks for a missing number, such as -999.")
    label: str | None = _option("COLUMN", "The column that names the rows in the report.")
    sheet: str | None = _option("NAME", "The sheet of a workbook.")
    header_line: int | None = _option("LINE", "The header's line, counted from 1.")
    separator: str | None = _option("NAME", "`comma`, `tab`, `semicolon`, `pipe` or `space`.")
    decimal: str | None = _option("NAME", "The decimal mark: `point` or `comma`.")
    encoding: str | None = _option("NAME", "The encoding of text that is not Unicode or Windows-1252.")

    @property
    def are_counts(self) -> bool:
        return any(each is not None for each in (self.events, self.trials, self.exposure))

    @property
    def are_arms(self) -> bool:
        return self.arm is not None

    @property
    def spreads(self) -> dict[str, str]:
        """Those of `SPREADS` that are given."""
        return {name: given for name in SPREADS if (given := getattr(self, name)) is not None}

    @property
    def is_joint(self) -> bool:
        return self.condition is not None or self.conditions is not None

    @property
    def source_column(self) -> str:
        """The new column that names each row's file, where files are pooled."""
        return f"{self.prefix}source"

    def named_outputs(self) -> list[str]:
        return items_of(self.outputs) if isinstance(self.outputs, str) else []

    def missing_marks(self) -> list[str]:
        return items_of(self.missing)

    def column_names(self) -> list[str]:
        """The names that these options give for the estimates and their standard errors, or the counts."""
        given = (self.z, self.s, self.sd, self.margin, self.t, self.p, *(self.ci or "").split(","))
        given += (self.events, self.trials, self.exposure)
        return [name for name in given if name and as_number(name) is None]


@dataclass(frozen=True)
class TypedOption:
    """An option as a flag or a query takes it."""

    type: type
    default: object
    metavar: str
    description: str


def as_typed(option: Field[Any]) -> TypedOption:
    if entry := option.metadata.get("declared"):
        scalar = {Kind.FLAG: bool, Kind.NUMBER: float, Kind.WHOLE_NUMBER: int}.get(entry.kind, str)
        return TypedOption(scalar, entry.default, entry.metavar, entry.description)
    annotation: Any = option.type
    return TypedOption((*get_args(annotation), annotation)[0], option.default, **option.metadata)


# The options that name columns come first.
TYPED_OPTIONS = {
    each.name: as_typed(each)
    for each in sorted(fields(TableOptions), key=lambda each: "declared" in each.metadata)
}


def as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None

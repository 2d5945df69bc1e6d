"""The one declaration of the options that the command line and the HTTP query share."""

from dataclasses import dataclass, field
from typing import Any


def _option(metavar: str, description: str, default: object = None) -> Any:
    return field(default=default, metadata={"metavar": metavar, "description": description})


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Each value is a scalar, as it is typed. `group_by` here is `--group-by` on the command line."""

    z: str | None = _option("COLUMN", "The estimates.")
    s: str | None = _option("COLUMN_OR_NUMBER", "Their standard errors; 1 for z-scores.")
    t: str | None = _option("COLUMN", "Derive the standard errors from these t statistics.")
    p: str | None = _option("COLUMN", "Derive the standard errors from these two-sided p-values.")
    ci: str | None = _option("LOWER,UPPER", "Derive the standard errors from this confidence interval.")
    ci_level: float = _option("LEVEL", "The level of that confidence interval.", 0.95)
    log: bool = _option("", "The estimates and interval are ratios: shrink their logarithm.", False)
    df: str | None = _option("COLUMN_OR_NUMBER", "Degrees of freedom of estimated standard errors.")
    group_by: str | None = _option("COLUMN", "Fit one prior for each value of this column.")

    prior: str | None = _option("PRIOR", "A family's name, or the JSON of a prior or of a saved summary.")
    mode: str | None = _option("MODE", "The value to shrink towards: a number, or `estimate`.")
    outputs: str | None = _option("A,B", "The posterior columns to add. Empty fits only.")
    level: float = _option("LEVEL", "The level of the outputs `lower` and `upper`.", 0.95)
    threshold: float | None = _option("NUMBER", "The effect size for the output `exceedance`.")
    quantiles: str | None = _option("0.1,0.9", "Posterior quantiles to add.")
    parameter_intervals: bool = _option("", "Add intervals for the prior's fitted parameters.", False)
    prefix: str = _option("TEXT", "The start of each new column's name.", "eb_")

    as_given: bool = _option("", "Use the columns as they are, whatever the table's p-values say.", False)
    missing: str | None = _option("A,B", "More marks for a missing number, such as -999.")
    label: str | None = _option("COLUMN", "The column that names the rows in the report.")
    sheet: str | None = _option("NAME", "The sheet of a workbook.")
    header_line: int | None = _option("LINE", "The header's line, counted from 1.")
    separator: str | None = _option("NAME", "`comma`, `tab`, `semicolon`, `pipe` or `space`.")
    decimal: str | None = _option("NAME", "The decimal mark: `point` or `comma`.")
    encoding: str | None = _option("NAME", "The encoding of text that is not Unicode or Windows-1252.")

    def column_names(self) -> list[str]:
        """The names that these options give for the estimates and their standard errors."""
        given = (self.z, self.s, self.t, self.p, *(self.ci or "").split(","))
        return [name for name in given if name and as_number(name) is None]


def as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None

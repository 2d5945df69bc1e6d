"""How a table is to be read: one decision for all of its rows. Columns go by position, as names repeat."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ebshrink.core.request.errors import quoted
from ebshrink.core.request.notices import Notice
from ebshrink.tables.errors import TableError, listed_columns
from ebshrink.tables.lists import items_of
from ebshrink.tables.options import as_number
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import plain_name

if TYPE_CHECKING:
    from ebshrink.tables.packed import Packed

Kind = Literal["constant", "s", "sd", "ratio_s", "variance", "ci", "margin", "t", "squared", "p", "log_p"]
TESTS: tuple[Kind, ...] = ("t", "squared", "p", "log_p")
P_VALUES: tuple[Kind, ...] = ("p", "log_p")

INTERVALS: tuple[Kind, ...] = ("ci", "margin")
OWN_SIDE = 2

_WORDS: dict[Kind, str] = {
    "constant": "{constant:.15g}",
    "s": "{origin}",
    "sd": "{origin} / sqrt(sample_size)",
    "ratio_s": "{origin} / {z}",
    "variance": "sqrt({origin})",
    "ci": "derived from the interval {origin}",
    "margin": "derived from the {percent:g}% margin of error {origin}",
    "t": "derived from the t statistic {origin}",
    "squared": "derived from the squared statistic {origin}",
    "p": "derived from the {sided}p-value {origin}",
    "log_p": "derived from the p-value's logarithm {origin}",
}


@dataclass(frozen=True)
class Spread:
    """Where s comes from. `constant` is s itself, or an interval's level. A 0 is anything below `zero`.

    A one-sided p-value has a `side`: the sign that it tests for, or `OWN_SIDE`. `opposite` has the other.
    """

    kind: Kind
    columns: tuple[int, ...] = ()
    constant: float = 1.0
    zero: float = 0.0
    side: int = 0
    opposite: int | None = None


@dataclass(frozen=True)
class Freedom:
    """Degrees of freedom: a `column`, or each row's from its statistic and p-value, or `typical`."""

    typical: float = math.inf
    column: int | None = None
    t_and_p: tuple[int, ...] = ()
    is_implied: bool = False
    is_moderated: bool = False

    def describe(self, names: list[str]) -> str:
        number = f"about {self.typical:g}" if self.t_and_p else f"{self.typical:g}"
        origin = number if self.column is None else names[self.column]
        return (
            origin + ", as the p-values imply" * self.is_implied + ", moderated already" * self.is_moderated
        )


@dataclass(frozen=True)
class Covariate:
    """Without a `column` it is the standard error. None for `is_labels` leaves that to the cells."""

    name: str
    column: int | None = None
    is_labels: bool | None = None
    is_optional: bool = False


@dataclass(frozen=True)
class ColumnRoles:
    """`backup` gives back what rounding took from errors of 0, or of a few units of the size `coarse`."""

    z: int
    log: bool
    spread: Spread
    backup: Spread | None = None
    coarse: float = 0.0
    df: Freedom | None = None
    notices: tuple[Notice, ...] = ()
    covariates: tuple[Covariate, ...] = ()
    # For counts, "trials" or "exposure": what `spread` gives, while `z` holds the events.
    counts: str | None = None
    # `sample_size` and `best_of`, each as its column or as one number.
    optional: Mapping[str, int | float] = field(default_factory=dict)
    # Options that the table implies, and what is to be said of them.
    implied: Mapping[str, object] = field(default_factory=dict)
    said: Mapping[str, str] = field(default_factory=dict)
    # An estimate of at least the first size has only a sign, and is given the second as its error.
    unsized: tuple[float, float] | None = None
    # The positions above are those in the table as this unpacks it.
    packed: "Packed | None" = None
    has_bounds: bool = False

    @property
    def fields(self) -> tuple[str, str]:
        """What a request names the two."""
        return ("events", self.counts) if self.counts else ("z", "s")

    @property
    def is_moderated(self) -> bool:
        return self.df is not None and self.df.is_moderated

    @property
    def measured(self) -> dict[int, str]:
        """The columns that are surely doubles, with their fields. A p-value may be too small for one."""
        first, second = self.fields
        own = {self.z: first} if not self.has_bounds else {}
        own |= dict.fromkeys(() if self.spread.kind == "p" else self.spread.columns, second)
        packed = self.packed
        return {at: name for at, name in own.items() if not packed or packed.column != at < packed.width}

    @property
    def read(self) -> list[int]:
        """Every column of the table that the numbers come from."""
        df = self.df or Freedom()
        others = [*(self.backup.columns if self.backup else ()), self.spread.opposite, df.column, *df.t_and_p]
        others += [each for each in self.optional.values() if isinstance(each, int)]
        return [self.in_table(it) for it in (self.z, *self.spread.columns, *others) if it is not None]

    def in_table(self, column: int) -> int:
        return self.packed.column if self.packed and column >= self.packed.width else column

    def describe(self, source: Source) -> dict[str, str]:
        """In words: the estimates, their errors, and any degrees of freedom and sheet."""
        names, spread = source.names, self.spread
        origins = (self.in_table(each) for each in (*spread.columns, spread.opposite) if each is not None)
        z, origin = names[self.z], " and ".join(names[column] for column in dict.fromkeys(origins))
        first, second = self.fields
        words = _WORDS[spread.kind].format(
            constant=spread.constant,
            percent=100 * spread.constant,
            origin=origin,
            z=z,
            sided="one-sided " * bool(spread.side),
        )
        used = {first: f"log({z})" if self.log else z, second: words}
        if self.df:
            used["df"] = self.df.describe(names)
        used |= {
            name: names[each] if isinstance(each, int) else f"{each:g}"
            for name, each in self.optional.items()
        }
        used |= self.said
        if self.covariates:
            used["covariates"] = ", ".join(
                each.name + " (labels)" * bool(each.is_labels) for each in self.covariates
            )
        if source.sheet is not None:
            used["sheet"] = source.sheet
        return used


def find_column(names: list[str], wanted: str, option: str) -> int:
    """The column of exactly this name, or one that differs in case and spacing. `@2` is the second."""
    found = [column for column, name in enumerate(names) if name == wanted]
    found = found or [column for column, name in enumerate(names) if plain_name(name) == plain_name(wanted)]
    if not found and re.fullmatch(r"@[0-9]{1,5}", wanted) and 0 < int(wanted[1:]) <= len(names):
        return int(wanted[1:]) - 1
    if len(found) > 1:
        places = " or ".join(f"@{column + 1}" for column in found[:10])
        raise TableError(
            f"{len(found)} columns are named {quoted(wanted)}. Choose by position: {places}", option
        )
    if not found:
        raise TableError(
            f"there is no column {quoted(wanted)}. The columns are {listed_columns(names)}", option
        )
    return found[0]


def listed_names(names: list[str], given: str | None, suffix: str = "") -> list[str]:
    """The items of an option that lists columns. An item may end in `suffix`."""
    known = set(map(plain_name, names))
    return items_of(given, lambda item: plain_name(item.removesuffix(suffix)) in known)


def column_or_number(names: list[str], given: str, option: str) -> int | float:
    number = as_number(given)
    if number is not None and given in names:
        raise TableError(
            f"{quoted(given)} is both a number and a column. Write {quoted('#' + given)} for the "
            "column, or spell the number another way, as 1.0 for 1",
            option,
        )
    return find_column(names, given, option) if number is None else number

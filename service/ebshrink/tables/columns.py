"""Which columns hold the estimates and their standard errors. It never guesses between two answers."""

from dataclasses import dataclass

import numpy as np

from ebshrink.core.errors import quoted
from ebshrink.tables import vocabulary
from ebshrink.tables.arrays import as_text
from ebshrink.tables.errors import TableError, listed
from ebshrink.tables.numbers import holds_numbers, read_numbers
from ebshrink.tables.options import TableOptions, as_number
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import plain_name

_S_OPTIONS = "--s COLUMN (--s 1 for z-scores), or derive them with --t COLUMN, --p COLUMN or --ci LOWER,UPPER"


@dataclass(frozen=True)
class Spread:
    """Where s comes from. `kind` is s, variance, t, p or ci, read from `columns`; or it is `constant`."""

    kind: str
    columns: tuple[int, ...] = ()
    constant: float = 1.0


@dataclass(frozen=True)
class Columns:
    """Columns by position, since names can repeat."""

    z: int
    log: bool
    spread: Spread

    def describe(self, names: list[str]) -> dict[str, str]:
        """The estimates and their standard errors, in words."""
        origin = " and ".join(names[column] for column in self.spread.columns)
        s = {
            "constant": f"{self.spread.constant:g}",
            "s": origin,
            "variance": f"sqrt({origin})",
            "t": f"derived from the t statistic {origin}",
            "p": f"derived from the p-value {origin}",
            "ci": f"derived from the interval {origin}",
        }
        return {"z": f"log({names[self.z]})" if self.log else names[self.z], "s": s[self.spread.kind]}


def find_column(names: list[str], wanted: str, option: str) -> int:
    """The column of exactly this name, or else the one that differs only in case and spacing."""
    found = [column for column, name in enumerate(names) if name == wanted]
    found = found or [column for column, name in enumerate(names) if plain_name(name) == plain_name(wanted)]
    if len(found) > 1:
        raise TableError(f"{option}: {len(found)} columns are named {quoted(wanted)}. Rename all but one")
    if not found:
        raise TableError(f"{option}: there is no column {quoted(wanted)}. The columns are {listed(names)}")
    return found[0]


def column_or_number(names: list[str], given: str, option: str) -> int | float:
    number = as_number(given)
    if number is not None and given in names:
        raise TableError(
            f"{option}: {quoted(given)} is both a number and a column. Write {quoted('#' + given)} for the "
            "column, or spell the number another way, as 1.0 for 1"
        )
    return find_column(names, given, option) if number is None else number


def choose_columns(source: Source, options: TableOptions) -> Columns:
    """The columns that the options give, with the rest recognised by name."""
    names = [plain_name(name) for name in source.names]
    spread = _given_spread(source.names, options)
    if options.z is not None:
        estimates = [find_column(source.names, options.z, "--z")]
    else:
        estimates = _estimates(source, names, spread)
        if not estimates and spread is None and (z := _lone_z_scores(source, names)) is not None:
            return Columns(z, options.log, Spread("constant"))

    pairs = [(z, each) for z in estimates for each in ([spread] if spread else _spreads(names, z))]
    if len(pairs) > 1:
        pairs = _likely(source, names, pairs)
    if len(pairs) != 1:
        raise TableError(f"{_advice(source.names, estimates, pairs)}. The columns are {listed(source.names)}")
    z, spread = pairs[0]
    if z in spread.columns:
        raise TableError(f"column {quoted(source.names[z])} cannot be both the estimate and its error")
    return Columns(z, options.log or names[z] in vocabulary.RATIOS, spread)


def _given_spread(names: list[str], options: TableOptions) -> Spread | None:
    given = {"s": options.s, "t": options.t, "p": options.p, "ci": options.ci}
    chosen = [(kind, value) for kind, value in given.items() if value is not None]
    if not chosen:
        return None
    if len(chosen) > 1:
        raise TableError("give only one of --s, --t, --p and --ci")
    kind, value = chosen[0]
    if kind == "s" and isinstance(number := column_or_number(names, value, "--s"), float):
        return Spread("constant", constant=number)
    wanted = _two_names(names, value) if kind == "ci" else [value]
    return Spread(kind, tuple(find_column(names, name, f"--{kind}") for name in wanted))


def _two_names(names: list[str], given: str) -> list[str]:
    """The two sides of the comma that is not part of a name, as that of `CI, lower` is."""
    pairs = [[given[:place], given[place + 1 :]] for place, mark in enumerate(given) if mark == ","]
    if len(pairs) > 1:
        known = set(map(plain_name, names))
        pairs = [pair for pair in pairs if known.issuperset(map(plain_name, pair))]
    if len(pairs) != 1:
        raise TableError("--ci takes two columns, as in --ci lower,upper")
    return pairs[0]


def _estimates(source: Source, names: list[str], spread: Spread | None) -> list[int]:
    accepted = set(vocabulary.ESTIMATES)
    if spread and spread.kind == "constant":
        accepted |= set(vocabulary.Z_SCORES)
    # Beside SE, Z is as likely a z-score as an estimate. Beside s it is our own notation.
    elif "s" in ([names[column] for column in spread.columns] if spread else names):
        accepted.add("z")
    columns = [column for column, name in enumerate(names) if name in accepted]
    return [column for column in columns if not (names[column] == "x" and _is_row_names(source, column))]


def _is_row_names(source: Source, column: int) -> bool:
    """R's read.csv gives the name X to a first column of row names or row numbers."""
    others = [name for name in source.names[1:] if plain_name(name) in vocabulary.ESTIMATES]
    if column != 0 or source.names[0] != "X" or not others:
        return False
    cells = as_text(source.table.column(0)[:1000]).to_pylist()
    return all(cell.isdecimal() for cell in cells) and len(set(cells)) == len(cells)


def _spreads(names: list[str], z: int) -> list[Spread]:
    def named(kind: str, wanted: tuple[str, ...]) -> list[Spread]:
        return [Spread(kind, (column,)) for column, name in enumerate(names) if name in wanted]

    for kind, name in vocabulary.ESTIMATES.get(names[z], ()):
        if own := named(kind, (name,)):
            return own
    if names[z] not in vocabulary.ESTIMATES and not set(names).isdisjoint(vocabulary.ESTIMATES):
        return named("s", ("s",) if names[z] == "z" else ())  # the others belong to another estimate
    if general := named("s", vocabulary.STANDARD_ERRORS):
        return general
    is_plink = names[z] in ("beta", "or") and not set(names).isdisjoint(vocabulary.PLINK_MARKERS)
    return named("t", vocabulary.PLINK_STATISTICS) if is_plink else []


def _likely(source: Source, names: list[str], pairs: list[tuple[int, Spread]]) -> list[tuple[int, Spread]]:
    """Without the columns that hold no numbers, and without a ratio that repeats its own logarithm."""
    involved = {column for z, spread in pairs for column in (z, *spread.columns)}
    numeric = {column for column in involved if holds_numbers(source.table.column(column))}
    pairs = [(z, spread) for z, spread in pairs if numeric >= {z, *spread.columns}] or pairs
    betas = [(z, spread) for z, spread in pairs if names[z] == "beta"]
    if len(betas) == 1 and all(names[z] == "beta" or names[z] in vocabulary.RATIOS for z, _ in pairs):
        missing = {z: np.isnan(read_numbers(source, z)) for z, _ in pairs}
        if not any((missing[betas[0][0]] & ~other).any() for other in missing.values()):
            return betas
    return pairs


def _lone_z_scores(source: Source, names: list[str]) -> int | None:
    if set(names).isdisjoint(vocabulary.Z_SCORES) or not set(names).isdisjoint(vocabulary.STANDARD_ERRORS):
        return None
    named = (column for column, name in enumerate(names) if name)  # not R's row numbers
    numeric = [column for column in named if holds_numbers(source.table.column(column))]
    return numeric[0] if len(numeric) == 1 and names[numeric[0]] in vocabulary.Z_SCORES else None


def _advice(names: list[str], estimates: list[int], pairs: list[tuple[int, Spread]]) -> str:
    if not estimates:
        return f"no estimates were recognised. Name them with --z COLUMN, and their errors with {_S_OPTIONS}"
    if not pairs:
        found = listed([names[z] for z in estimates])
        return f"no standard errors were found for {found} (--z). Name them with {_S_OPTIONS}"
    rivals = sorted({z for z, _ in pairs})
    if len(rivals) > 1:
        return f"the estimates could be any of {listed([names[z] for z in rivals])}. Choose with --z and --s"
    errors = [names[spread.columns[0]] for _, spread in pairs]
    return f"the standard errors could be any of {listed(errors)}. Choose with --s"

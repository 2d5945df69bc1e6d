"""Which columns hold the estimates and their standard errors, by name. It never guesses between two."""

import numpy as np

from ebshrink.core.request.errors import quoted
from ebshrink.tables import vocabulary
from ebshrink.tables.advice import unrecognised
from ebshrink.tables.arrays import as_text
from ebshrink.tables.columns import ColumnRoles, Kind, Spread, column_or_number, find_column, listed_names
from ebshrink.tables.covariates import named_covariates
from ebshrink.tables.errors import TableError
from ebshrink.tables.intervals import USUAL_LEVEL, intervals_of, named_ends
from ebshrink.tables.numbers import holds_numbers, holds_words, numbers_or_nan
from ebshrink.tables.options import TableOptions
from ebshrink.tables.producers import PRODUCERS, producers_of
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import plain_name

_Pair = tuple[int, Spread]


def named_columns(source: Source, options: TableOptions) -> ColumnRoles:
    """The columns that the options give, with the rest recognised by name."""
    names, spread = source.plain, _given_spread(source, options)
    if options.z is not None:
        estimates = [find_column(source.names, options.z, "z")]
        pairs = _pairs(source, estimates, spread, options)
    else:
        estimates, pairs = _recognised(source, spread, options)
        if not (estimates or spread) and (z := _lone_z_scores(source, names, options)) is not None:
            return ColumnRoles(z, options.log, Spread("constant"))
        pairs = pairs if estimates else _namesakes(source, spread, options)
    if len(pairs) > 1:
        pairs = _likely(source, names, pairs, options)
    if len(pairs) != 1:
        raise unrecognised(source, estimates, pairs, options)
    z, spread = pairs[0]
    if z in spread.columns:
        raise TableError(f"column {quoted(source.names[z])} cannot be both the estimate and its error")
    return ColumnRoles(z, options.log or names[z] in vocabulary.RATIOS, spread)


def has_pair(source: Source, options: TableOptions) -> bool:
    """Whether a column is given or named as an estimate, and another is given or named as its errors."""
    spread = Spread("constant") if options.spreads else None
    if options.z is not None:
        return bool(_pairs(source, [find_column(source.names, options.z, "z")], spread, options))
    return bool(_recognised(source, spread, options)[1])


def _recognised(
    source: Source, spread: Spread | None, options: TableOptions
) -> tuple[list[int], list[_Pair]]:
    """The usual names of estimates, or else others if they have errors."""
    covariates = {plain_name(each.name) for each in named_covariates(options, source.names)}
    names = ["" if name in covariates else name for name in source.plain]
    usual = [it for it in _estimates(source, names, spread) if not holds_words(source.table.column(it))]
    if pairs := _pairs(source, usual, spread, options):
        return usual, pairs
    others = [it for it in _other_estimates(names, usual) if not holds_words(source.table.column(it))]
    pairs = _pairs(source, others, spread, options)
    return others if pairs else usual, pairs


def _namesakes(source: Source, spread: Spread | None, options: TableOptions) -> list[_Pair]:
    """Columns of any name whose errors are named after them, such as `gain_se` or `gain_lo`."""
    names = source.plain
    ends = [Spread("ci", each) for each in named_ends(names)]
    errors = {name for name in names if "se" in name or "err" in name}
    given = [spread] if spread else ends
    estimates = [
        column
        for column, name in enumerate(names)
        if len(name) > 1
        and (
            (not spread and any(form.format(name) in errors for form in vocabulary.OWN_ERRORS))
            or any(
                it.columns and all(names[end].startswith(f"{name}_") for end in it.columns) for it in given
            )
        )
        and not holds_words(source.table.column(column))
    ]
    return _pairs(source, estimates, spread, options)


def _pairs(source: Source, estimates: list[int], spread: Spread | None, options: TableOptions) -> list[_Pair]:
    return [(z, each) for z in estimates for each in ([spread] if spread else spreads_of(source, z, options))]


def _given_spread(source: Source, options: TableOptions) -> Spread | None:
    names = source.names
    if options.ci_level is not None and not 0 < options.ci_level < 1:
        raise TableError("must lie between 0 and 1, such as 0.95", "ci_level")
    if len(options.spreads) > 1:
        raise TableError("give only one of `s`, `sd`, `margin`, `t`, `p` and `ci`")
    if options.ci is not None:
        if len(ends := listed_names(names, options.ci)) != 2:
            raise TableError("takes two columns, as in lower,upper, or one that holds both ends", "ci")
        return Spread("ci", tuple(find_column(names, name, "ci") for name in ends), USUAL_LEVEL)
    if options.s is not None and isinstance(number := column_or_number(names, options.s, "s"), float):
        return Spread("constant", constant=number)
    kinds: tuple[Kind, ...] = ("s", "sd", "margin", "t", "p")
    for kind in (each for each in kinds if each in options.spreads):
        column = find_column(names, options.spreads[kind], kind)
        if kind == "s" and source.plain[column] in vocabulary.VARIANCES and not options.as_given:
            return Spread("variance", (column,))
        is_logged = kind == "p" and vocabulary.LOG_P_VALUE.fullmatch(source.plain[column])
        return Spread("log_p" if is_logged else kind, (column,), USUAL_LEVEL if kind == "margin" else 1.0)
    return None


def _estimates(source: Source, names: list[str], spread: Spread | None) -> list[int]:
    accepted = set(vocabulary.ESTIMATES)
    if spread and spread.kind == "constant":
        accepted |= set(vocabulary.Z_SCORES)
    # Beside SE, Z is as likely a z-score as an estimate. Beside s it is our own notation.
    elif "s" in ([names[column] for column in spread.columns] if spread else names):
        accepted.add("z")
    columns = [column for column, name in enumerate(names) if name in accepted]
    return [column for column in columns if not (names[column] == "x" and _is_row_names(source, column))]


def _other_estimates(names: list[str], usual: list[int]) -> list[int]:
    """Names that mean an estimate only in one program's table, or for want of the `usual` ones."""
    accepted = {
        name for each in PRODUCERS for name in each.estimates if name in names and producers_of(name, names)
    }
    accepted |= set(() if usual else vocabulary.OTHER_ESTIMATES)
    return [column for column, name in enumerate(names) if name in accepted]


def _is_row_names(source: Source, column: int) -> bool:
    """R's read.csv gives the name X to a first column of row names or row numbers."""
    others = [name for name in source.names[1:] if plain_name(name) in vocabulary.ESTIMATES]
    if column != 0 or source.names[0] != "X" or not others:
        return False
    cells = as_text(source.table.column(0)[:1000]).to_pylist()
    return all(cell.isdecimal() for cell in cells) and len(set(cells)) == len(cells)


def spreads_of(source: Source, z: int, options: TableOptions) -> list[Spread]:
    """The estimate's own standard errors, or else those in no one's name, or else a way to derive them."""
    names = source.plain

    def named(kind: Kind, *wanted: str) -> list[Spread]:
        columns = [column for column, name in enumerate(names) if name in wanted]
        level = USUAL_LEVEL if kind == "margin" else 1.0
        return [Spread(kind, () if kind == "constant" else (column,), level) for column in columns]

    estimate = names[z]
    of_producers = (
        named(kind, name) for it in producers_of(estimate, names) for name, kind in it.errors.items()
    )
    own = next(filter(None, of_producers), [])
    if own and own[0].kind in ("s", "variance"):
        return own
    if called_after := named("s", *(form.format(estimate) for form in vocabulary.OWN_ERRORS if estimate)):
        return called_after
    if estimate not in vocabulary.ESTIMATES and _estimates(source, names, None):
        # The errors in no one's name belong to another estimate.
        return own or named("s", *["s"] * (estimate == "z")) or intervals_of(source, z, options)
    stated = named("s", *vocabulary.STANDARD_ERRORS) or own
    return stated or intervals_of(source, z, options) or named("variance", *vocabulary.VARIANCES)


def _likely(
    source: Source, names: list[str], pairs: list[tuple[int, Spread]], options: TableOptions
) -> list[tuple[int, Spread]]:
    """Without columns that hold no numbers or repeat others, or a ratio that repeats its own logarithm."""
    involved = {column for z, spread in pairs for column in (z, *spread.columns)}
    numeric = {column for column in involved if holds_numbers(source.table.column(column))}
    pairs = [(z, spread) for z, spread in pairs if numeric >= {z, *spread.columns}] or pairs
    distinct: list[_Pair] = []
    for pair in pairs:
        if not any(_are_copies(source, pair, other) for other in distinct):
            distinct.append(pair)
    pairs = distinct
    logs = [(z, spread) for z, spread in pairs if names[z] not in vocabulary.RATIOS]
    if len(logs) == 1 and names[logs[0][0]] in ("beta", "b", "coef"):
        missing = {z: np.isnan(numbers_or_nan(source, z, options)) for z, _ in pairs}
        if not any((missing[logs[0][0]] & ~other).any() for other in missing.values()):
            return logs
    return pairs


def _are_copies(source: Source, first: _Pair, second: _Pair) -> bool:
    columns = zip(*((z, *spread.columns) for z, spread in (first, second)), strict=False)
    are_alike = all(source.table.column(one).equals(source.table.column(other)) for one, other in columns)
    is_ratio = {source.plain[z] in vocabulary.RATIOS for z, _ in (first, second)}
    return are_alike and first[1].kind == second[1].kind and len(is_ratio) == 1


def _lone_z_scores(source: Source, names: list[str], options: TableOptions) -> int | None:
    if set(names).isdisjoint(vocabulary.Z_SCORES) or not set(names).isdisjoint(vocabulary.STANDARD_ERRORS):
        return None
    # Neither R's row numbers nor the names of files count.
    named = (
        column for column, name in enumerate(names) if name not in ("", plain_name(options.source_column))
    )
    numeric = [column for column in named if holds_numbers(source.table.column(column))]
    return numeric[0] if len(numeric) == 1 and names[numeric[0]] in vocabulary.Z_SCORES else None

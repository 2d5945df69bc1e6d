"""The conditions that a wide table's column names carry, as `beta_liver` and `se_liver` carry `liver`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeAlias

from ebshrink.core.request.errors import quoted
from ebshrink.core.request.options import MOST_CONDITIONS
from ebshrink.tables import vocabulary
from ebshrink.tables.advice import NAMING_CONDITIONS
from ebshrink.tables.columns import find_column
from ebshrink.tables.errors import TableError, curable, listed_columns
from ebshrink.tables.listed_conditions import listed_conditions, lists_estimates
from ebshrink.tables.lists import items_of
from ebshrink.tables.numbers import holds_numbers
from ebshrink.tables.options import SPREADS, TableOptions
from ebshrink.tables.producers import KNOWN_NAMES
from ebshrink.tables.recognition import has_pair, named_columns
from ebshrink.tables.row_ids import id_columns
from ebshrink.tables.source import Source
from ebshrink.tables.vocabulary import IDS, plain_name

# Whether a name has words before its condition, and whether after.
_Place: TypeAlias = tuple[bool, bool]
_LAST, _FIRST = (True, False), (False, True)
# Between words. The hyphens of `beta_-1` and `CD4-_beta` are part of the condition.
_GAP = re.compile(r" ?[:/|-] |[\s._]+|(?<=[^\W_])[:/|-](?=[^\W_])")
_MOST_GAPS = 16
_OF_ONE_PAIR = ("z", *SPREADS)
_INTERCEPTS = ("(intercept)", "intercept")


@dataclass(frozen=True)
class Condition:
    """`patterns` are its columns' names with * in place of its own. `options` name columns by position."""

    name: str
    patterns: Mapping[int, str]
    options: TableOptions

    def within(self, source: Source) -> Source:
        return replace(source, patterns=self.patterns)


def is_wide(source: Source, options: TableOptions) -> bool:
    """Whether the options hold a pattern, or else nothing but the columns of conditions could be read."""
    if options.are_counts or options.condition is not None:
        return False
    if _given_patterns(source.names, options) or lists_estimates(source.names, options):
        return True
    if options.z is not None or options.spreads or has_pair(source, options):
        return False
    # One statistic for a row is that of one estimate, which may stand on several scales.
    has_statistic = any(name in ("statistic", "t", "t_value", "z_value") for name in source.plain)
    return not has_statistic and len(_recognised(source, options)) > 1


def of_one_estimate(source: Source, options: TableOptions) -> Source:
    """Where an estimate's columns carry an affix, as `lfc_diet` and `p_diet` do, a view of only those."""
    if source.patterns is not None:
        return source
    if options.z is None:
        found = [] if options.spreads or has_pair(source, options) else _recognised(source, options)
        return found[0].within(source) if len(found) == 1 else source
    names, z = source.names, find_column(source.names, options.z, "z")
    if source.plain[z] in (*KNOWN_NAMES, *vocabulary.OTHER_ESTIMATES):
        return source
    given = {plain_name(name) for name in options.column_names()} & set(source.plain)
    of_all = (*vocabulary.DEGREES_OF_FREEDOM, *vocabulary.SAMPLE_SIZES)
    for place in (_LAST, _FIRST):
        for pattern, affix in (*_splits(names[z], [place]), (names[z], names[z])):
            own = {z: pattern} | {
                column: its
                for column, name in enumerate(names)
                for its, other in _splits(name, [place])
                if plain_name(other) == plain_name(affix)
            }
            shared = {column: names[column] for column, name in enumerate(source.plain) if name in of_all}
            view = replace(source, patterns=shared | own)
            is_telling = any(it in vocabulary.STANDARD_ERRORS or vocabulary.is_test(it) for it in view.plain)
            has_tests = any(map(vocabulary.is_test, view.plain)) or not any(
                map(vocabulary.is_test, source.plain)
            )
            if is_telling and has_tests and given <= {source.plain[column] for column in own}:
                return view
    return source


def find_conditions(source: Source, options: TableOptions) -> list[Condition]:
    """In the order of their columns."""
    if lists_estimates(source.names, options):
        return [_listed(source, options, *each) for each in listed_conditions(source.names, options).items()]
    patterns = _given_patterns(source.names, options)
    if options.z is not None and options.z not in patterns:
        raise TableError(
            "in a wide table, must list columns or be a pattern with * for the condition, such as 'beta_*'",
            "z",
        )
    conditions = _matching(source, options, patterns) if patterns else _recognised(source, options)
    if not conditions:
        raise curable(
            f"no conditions were recognised. The columns are {listed_columns(source.names)}",
            NAMING_CONDITIONS,
        )
    return conditions


def _listed(source: Source, options: TableOptions, name: str, columns: Mapping[str, int]) -> Condition:
    chosen: dict[str, Any] = {option: f"@{column + 1}" for option, column in columns.items()}
    return Condition(name, {it: source.names[it] for it in columns.values()}, replace(options, **chosen))


def _given_patterns(names: list[str], options: TableOptions) -> dict[str, str]:
    """Each with its option. A column whose own name has a * is no pattern."""
    plain = set(map(plain_name, names))
    return {
        text: option
        for option in (*_OF_ONE_PAIR, "df")
        for text in _texts(options, option)
        if "*" in text and plain_name(text) not in plain
    }


def _texts(options: TableOptions, option: str) -> list[str]:
    given: str | None = getattr(options, option)
    return [] if given is None else items_of(given) if option == "ci" else [given]


def _recognised(source: Source, options: TableOptions) -> list[Condition]:
    """Those that have an estimate and an error, with their names last in the columns' or else first."""
    names = {place: _paired(source, replace(options, z=None), place) for place in (_LAST, _FIRST)}
    best = max(names, key=lambda place: len(names[place]))
    conditions = _conditions(source, options, names[best], {}, [best])
    return [each for each in conditions if plain_name(each.name) not in _INTERCEPTS] or conditions


def _paired(source: Source, options: TableOptions, place: _Place) -> dict[str, str]:
    spelled: dict[str, str] = {}
    carriers: dict[str, dict[int, str]] = defaultdict(dict)
    for column, name in enumerate(source.names):
        for pattern, affix in _splits(name, [place]):
            spelled.setdefault(plain_name(affix), affix)
            carriers[plain_name(affix)][column] = pattern

    def is_paired(own: dict[int, str]) -> bool:
        alone = Source(source.table.select(list(own)), patterns=dict(enumerate(own.values())))
        return has_pair(alone, options)

    return {key: spelled[key] for key, own in carriers.items() if is_paired(own)}


def _matching(source: Source, options: TableOptions, patterns: Mapping[str, str]) -> list[Condition]:
    names = source.names
    spelled, found = _matches(source, options, patterns)
    for pattern, option in patterns.items():
        if not any(pattern in own for own in found.values()):
            raise TableError(
                f"no column matches {quoted(pattern)}. The columns are {listed_columns(names)}", option
            )
    for key, own in found.items():
        for pattern in [each for each in patterns if each not in own]:
            raise TableError(
                f"the condition {quoted(spelled[key])} has {listed_columns(names, list(own.values()))}, but "
                f"no column {quoted(pattern.replace('*', spelled[key]))} for `{patterns[pattern]}`"
            )
    places = sorted({(not each.startswith("*"), not each.endswith("*")) for each in patterns})
    return _conditions(source, options, {key: spelled[key] for key in found}, found, places)


def _matches(
    source: Source, options: TableOptions, patterns: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, dict[str, int]]]:
    """Each condition's name as it is first spelled, and its column for each pattern."""
    names = source.names
    # `beta_se_liver` belongs to `beta_se_*`, though `beta_*` matches it too.
    forms = {each: _form(each, patterns[each]) for each in sorted(patterns, key=len, reverse=True)}
    ids = id_columns(names, options)
    spelled: dict[str, str] = {}
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for column, name in enumerate(names):
        if column in ids or plain_name(name) in (*IDS, options.source_column):
            continue
        for pattern, form in forms.items():
            if (match := form.fullmatch(name.strip())) and (key := plain_name(match[1])):
                spelled.setdefault(key, match[1].strip())
                if (other := found[key].setdefault(pattern, column)) != column:
                    both = listed_columns(names, [other, column])
                    raise TableError(f"{both} are of the same condition. Rename one", patterns[pattern])
                break
    # A pattern may catch a column of words too, as `effect_*` does `effect_allele`.
    return spelled, {
        key: own
        for key, own in found.items()
        if len(own) > 1 or any(holds_numbers(source.table.column(column)) for column in own.values())
    }


def _form(pattern: str, option: str) -> re.Pattern[str]:
    """As in any name, case does not count, and spaces, dots and underscores are alike."""
    if pattern.count("*") > 1:
        raise TableError(f"{quoted(pattern)} must have one *, which stands for the condition", option)
    sides = (re.split(r"[\s._]+", side) for side in pattern.strip().split("*"))
    return re.compile(
        "(.+?)".join(r"[\s._]{1,4}".join(map(re.escape, side)) for side in sides), re.IGNORECASE
    )


def _splits(name: str, places: Collection[_Place]) -> Iterator[tuple[str, str]]:
    """Each way to take a name as a pattern and a condition, the longest condition first."""
    name = name.strip()
    gaps = list(islice(_GAP.finditer(name), _MOST_GAPS))
    for has_before, has_after in places:
        for start in [gap.end() for gap in gaps] if has_before else [0]:
            for end in [gap.start() for gap in reversed(gaps)] if has_after else [len(name)]:
                if start < end:
                    yield f"{name[:start]}*{name[end:]}", name[start:end]


def _conditions(
    source: Source,
    options: TableOptions,
    names: Mapping[str, str],
    given: Mapping[str, Mapping[str, int]],
    places: Collection[_Place],
) -> list[Condition]:
    """Each has the columns that were `given` for it, and any other that carries its name."""
    if len(names) > MOST_CONDITIONS:
        raise TableError(
            f"the columns name {len(names):,} conditions, and at most {MOST_CONDITIONS} can be fitted"
        )
    owners = {column: (key, pattern) for key, own in given.items() for pattern, column in own.items()}
    for column, name in enumerate(source.names):
        for pattern, affix in _splits(name, places):
            if plain_name(affix) in names:
                owners.setdefault(column, (plain_name(affix), pattern))
    conditions = [
        Condition(
            name,
            {column: pattern for column, (owner, pattern) in owners.items() if owner == key},
            _by_position(options, given.get(key, {})),
        )
        for key, name in names.items()
    ]
    _refuse_halves(source, conditions, places)
    return conditions


def _by_position(options: TableOptions, columns: Mapping[str, int]) -> TableOptions:
    chosen: dict[str, Any] = {
        option: ",".join(f"@{columns[text] + 1}" if text in columns else text for text in texts)
        for option in (*_OF_ONE_PAIR, "df")
        if (texts := _texts(options, option))
    }
    return replace(options, **chosen)


def _refuse_halves(source: Source, conditions: list[Condition], places: Collection[_Place]) -> None:
    """A column that is named like the others' estimates or errors would be left out without a word."""
    wanted: dict[str, str] = {}
    for each in conditions:
        columns = named_columns(each.within(source), each.options)
        for column in each.patterns.keys() & {columns.z, *columns.spread.columns}:
            wanted[plain_name(each.patterns[column])] = (
                "standard errors" if column == columns.z else "estimates"
            )
    wanted.pop("*", None)  # which every column is named like
    owned = {column for each in conditions for column in each.patterns}
    for column, name in enumerate(source.names):
        for pattern, affix in () if column in owned else _splits(name, places):
            if (lacking := wanted.get(plain_name(pattern))) and holds_numbers(source.table.column(column)):
                raise TableError(
                    f"the condition {quoted(affix)} has {quoted(name)}, but no column of {lacking}. "
                    "Add one, or rename this column if it is of no condition"
                )

"""Names for a table's rows, from the columns that best tell them apart."""

import re
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ebshrink.tables.arrays import as_text, matches, only, text_scalar
from ebshrink.tables.arrow_types import readable
from ebshrink.tables.vocabulary import IDS, MISSING, NUMBER, plain_name

# Columns are judged by this many rows from the top.
_SAMPLE_ROWS = 5000
# Gene symbols repeat now and then, and still name their rows.
_DISTINCT_ENOUGH = 0.9
_DATE = r"\d{4}-\d\d(-\d\d.*)?|\d{1,4}[./-]\d\d?[./-]\d{2,4}( .*)?"
_FALLBACKS = 2
_NOUNS = {
    noun: noun
    for noun in (
        *("gene", "protein", "transcript", "peptide", "variant", "study", "trial", "experiment", "test"),
        *("headline", "ad", "campaign", "page", "product", "store", "player", "team", "school", "teacher"),
        *("hospital", "county", "district", "region", "country", "city"),
    )
} | {"snp": "variant", "rs": "variant"}


def noun_of(name: str) -> str | None:
    """What a column of this plain name lists, if it says, as `gene_id` does."""
    return _NOUNS.get(re.sub(r"_?(id|name|symbol)$", "", name))


def tells_apart(table: pa.Table, columns: Sequence[int]) -> bool:
    head = readable(table[:_SAMPLE_ROWS].select(columns))
    labels = set(zip(*(as_text(each).to_pylist() for each in head.columns), strict=True))
    return bool(len(labels) >= _DISTINCT_ENOUGH * head.num_rows)


def row_labels(
    table: pa.Table, measured: Collection[int], groups: Sequence[object] | None, chosen: int | None
) -> list[str | None] | None:
    """From the `chosen` column or else the best, with the next best where it is empty.

    A label need only tell a row from the others of its group. If no column does that alone, two are joined.
    """
    head = table[:_SAMPLE_ROWS]
    within = [None] * head.num_rows if groups is None else list(groups[:_SAMPLE_ROWS])
    cells = {column: _present(head, column) for column in range(head.num_columns) if column not in measured}
    names = [plain_name(name) for name in table.schema.names]
    samples = {
        column: each.to_pylist()
        for column, each in cells.items()
        if names[column] in (*IDS, "") or names[column].endswith("id") or not _all_match(each, NUMBER)
    }

    def distinct(*columns: int) -> float:
        """The share of different labels, among the rows that have one."""
        labels = [
            row
            for row in zip(within, *(samples[each] for each in columns), strict=True)
            if None not in row[1:]
        ]
        return len(set(labels)) / max(len(labels), 1)

    def preference(column: int) -> tuple[bool, bool, int, float]:
        share, known = distinct(column), (*IDS, "", names[column])
        return share < _DISTINCT_ENOUGH, _all_match(cells[column], _DATE), known.index(names[column]), -share

    def varies(column: int) -> bool:
        return len(set(zip(within, samples[column], strict=True))) > len(set(within)) or distinct(column) == 1

    ranked = sorted(filter(varies, samples), key=preference)
    if chosen is None and not ranked:
        return None
    first = ranked[0] if chosen is None else chosen
    others = [column for column in ranked if column != first]
    labels = _present(table, first)
    if chosen is None and distinct(first) < _DISTINCT_ENOUGH and others:
        second = max(others, key=lambda column: distinct(first, column))
        labels = pc.binary_join_element_wise(labels, _present(table, second), text_scalar(" · "))
    for column in [each for each in others if distinct(each) >= _DISTINCT_ENOUGH][:_FALLBACKS]:
        if labels.null_count:
            labels = pc.coalesce(labels, _present(table, column))
    return list(labels.to_pylist())


def _present(table: pa.Table, column: int) -> pa.ChunkedArray:
    """As text, with null for a mark such as NA."""
    text = pc.utf8_trim_whitespace(as_text(readable(table.select([column])).column(0)))
    return only(text, pc.invert(matches(text, f"{MISSING}|-+")))


def _all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    return pc.all(matches(cells, pattern)).as_py() is not False

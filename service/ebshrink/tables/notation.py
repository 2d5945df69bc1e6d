"""Numbers as people and spreadsheets show them, rewritten as Arrow spells them.

A column has one notation. Where its cells leave that open, the rest of the table may settle it.
"""

import pyarrow as pa
import pyarrow.compute as pc

from ebshrink.core.request.remedies import Remedy, remedy
from ebshrink.tables.arrays import any_holds, as_text, characters, first_true, is_text, matches
from ebshrink.tables.source import Source

_SPACE = r"[\s\p{Zs}]"
_GROUPED_BY_SPACE = (rf"^([(<>+-]*\d+)(?:{_SPACE}|['’])(\d{{3}})\b", r"\1\2")
# Each is tried only on a column that holds one of its characters.
_TYPESETTING = (
    ("−", "−", "-"),
    ("–", "^–", "-"),
    ("∞", "∞$", "inf"),
    ("*", rf"{_SPACE}*\*+$", ""),
    ("%", f"{_SPACE}+%", "%"),
    ("$€£¥₹", f"{_SPACE}*(US|[ACR])?[$€£¥₹]{_SPACE}*", ""),
    ("<", f"^([pP]{_SPACE}*)?<=?{_SPACE}*", "<"),
    ("≤", f"^≤{_SPACE}*", "<"),
    (">≥", f"^(>=?|≥){_SPACE}*", ">"),
    # Once for each group.
    *[(" \u00a0\u202f\u2009'’", *_GROUPED_BY_SPACE)] * 4,
)
_DIGITS = r"[<>+-]?[\d.,]*\d[\d.,]*(e[+-]?\d+)?%?"
_IN_BRACKETS = r"\( ?[+-]?[\d.,]*\d[\d.,]*(e[+-]?\d+)?%? ?\)%?"
_OTHER = {".": ",", ",": "."}
_ROWS_JUDGED, _SEVERAL = 200, 5
# These fields of a request are whole numbers.
WHOLE = ("events", "trials")


class NotationError(Exception):
    """`reason` has {} for the cell in this row."""

    def __init__(self, row: int | None, reason: str, *remedies: Remedy) -> None:
        self.row, self.reason, self.remedies = row or 0, reason, remedies


def tidied(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without a typesetter's minus, stars for significance, currency signs and spaces."""
    others = b"".join(
        characters(each).translate(None, b"0123456789.+-e") for each in text.chunks if len(each)
    )
    for marks, pattern, replacement in _TYPESETTING:
        if any(mark.encode() in others for mark in marks):
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def respelled(
    text: pa.ChunkedArray, source: Source, column: int, field: str | None, decimal: str | None
) -> pa.ChunkedArray:
    """Tidied cells without brackets or thousands marks, and with a decimal point in place of `decimal`."""
    text = _without_brackets(text, field)
    mark = decimal_mark(text, source, column, field, decimal)
    return pc.replace_substring(pc.replace_substring(text, _OTHER[mark], ""), mark, ".") if mark else text


def decimal_mark(
    text: pa.ChunkedArray, source: Source, column: int, field: str | None, decimal: str | None
) -> str | None:
    """None for cells that need no change."""
    if decimal is None and not any_holds(text, ",") and not may_have_thousands(text):
        return None
    fitting = [mark for mark in decimal or ".," if _misfits(text, mark) is None]
    if not fitting:
        given = decimal and f"{{}} is not written with a decimal {'point' if decimal == '.' else 'comma'}"
        reason = given or "{} has a comma, but other cells have a decimal point"
        raise NotationError(_misfits(text, decimal or "."), reason)
    mark = fitting[0] if len(fitting) == 1 else _by_the_table(text, source, column, field)
    if decimal is None:
        _refuse_slip(text, mark)
    return mark


def may_have_thousands(text: pa.ChunkedArray) -> bool:
    """Whether the first points could all mark thousands, as in 41.044."""
    head = as_text(text[:_ROWS_JUDGED])
    if not any_holds(head, ".") and any_holds(text := as_text(text), "."):
        head = text.filter(pc.match_substring(text, "."))[:_ROWS_JUDGED]
    return any_holds(head, ".") and _misfits(head, ",") is None


def _misfits(text: pa.ChunkedArray, decimal: str) -> int | None:
    """The first number that cannot have this decimal mark. India groups its higher digits in twos."""
    group = _OTHER[decimal]
    whole = rf"\d*|[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}}"
    fits = matches(text, rf"[<>+-]?(\d*([{decimal}]\d*)?e[+-]?\d+|({whole})([{decimal}]\d*)?)%?")
    return first_true(pc.and_not(matches(text, _DIGITS), fits))


def _by_the_table(text: pa.ChunkedArray, source: Source, column: int, field: str | None) -> str:
    """The decimal mark of a column whose every mark stands before three digits, as in 1,234."""
    marks = [mark for mark in ".," if pc.any(matches(text, rf".*\d[{mark}]\d.*")).as_py()]
    if not marks:
        return "."
    mark, usual = marks[-1], "," if source.separator == ";" else "."
    row = first_true(matches(text, rf".*\d[{mark}]\d.*"))
    # With three decimals, 987 would be written 987,000.
    has_hundreds = pc.any(matches(text, r"[+-]?[1-9]\d\d")).as_py()
    if len(marks) == 1 and field in WHOLE:
        is_padded = pc.all(matches(text, rf"\d+[{mark}]000")).as_py()
        return mark if is_padded and mark == usual else _OTHER[mark]
    others = _marks_of_others(source, column)
    if any_holds(as_text(source.table.column(column)[:_ROWS_JUDGED]), "$"):
        others = {"."}
    if len(marks) == 1 and others == {_OTHER[mark]}:
        # Ids and dates look like numbers too, so other columns cannot outvote the separator by themselves.
        # And a few decimal points may have been pasted among commas.
        is_many = mark == "," or field == "exposure" or len(text) - text.null_count >= _SEVERAL
        if has_hundreds or (mark != usual and is_many):
            return _OTHER[mark]
    elif len(marks) == 1:
        if mark == usual or others == {mark}:
            return mark
        if has_hundreds if mark == "," else not (others or has_hundreds or field == "exposure"):
            return "."
    raise NotationError(
        row,
        f"the {'comma' if mark == ',' else 'point'} in {{}} could mark decimals or thousands",
        *map(_as_decimal, ".,"),
    )


def _marks_of_others(source: Source, column: int) -> set[str]:
    """The decimal marks that the table's other columns of numbers surely have."""
    marks = set()
    for other, cells in enumerate(source.table[:_ROWS_JUDGED].columns):
        if other != column and is_text(cells.type):
            text = tidied(pc.utf8_trim_whitespace(as_text(cells)))
            fitting = [mark for mark in ".," if _misfits(text, mark) is None]
            # Lists, such as 1,2, repeat themselves. Months and codes start with a 0.
            distinct = pa.chunked_array([text.unique()])
            numbers = pc.and_not(matches(distinct, _DIGITS), matches(distinct, r"0\d.*"))
            is_measured = pc.sum(numbers).as_py() >= max(min(_SEVERAL, len(text)), len(distinct) / 2)
            if len(fitting) == 1 and (is_measured or pc.any(matches(distinct, r"-?0[.,]\d+")).as_py()):
                marks.add(fitting[0])
    return marks


def _refuse_slip(text: pa.ChunkedArray, decimal: str) -> None:
    """Among numbers such as 0.5 and 1.7, a 1,234 is as likely to be mistyped as to be a thousand."""
    group = _OTHER[decimal]
    is_large = matches(text, rf".*(\d{{3}}[{decimal}]|[{group}].*[{group}]).*|[+-]?\d{{3}}")
    is_small = pc.any(matches(text, rf".*[{decimal}]\d+%?")).as_py() and not pc.any(is_large).as_py()
    if is_small and (row := first_true(matches(text, rf"[+-]?\d+[{group}]\d+%?"))) is not None:
        raise NotationError(row, "{} has another decimal mark than the other cells", _as_decimal(decimal))


def _as_decimal(mark: str) -> Remedy:
    name, other = ("point", "comma") if mark == "." else ("comma", "point")
    return remedy(f"read a {name} as decimals and a {other} as thousands", decimal=name)


def _without_brackets(text: pa.ChunkedArray, field: str | None) -> pa.ChunkedArray:
    """Accountants bracket negative numbers, and economists standard errors."""
    if not any_holds(text, "(") or (row := first_true(bracketed := matches(text, _IN_BRACKETS))) is None:
        return text
    is_number = pc.or_(bracketed, matches(text, _DIGITS))
    order = bracketed.filter(is_number).to_numpy()
    bare = pc.replace_substring_regex(text, r"^\( ?([^ ()]*) ?\)", r"\1")
    if order.all() and field == "s":
        return bare
    alternates = len(order) > 3 and (order[1:] != order[:-1]).all()
    if order.all() or alternates or pc.any(matches(bare, r"-[\d.,].*")).as_py():
        raise NotationError(
            row,
            "{} could be a negative number or a standard error. Write a negative number with a minus sign, "
            "and give standard errors a column of their own",
        )
    return pc.replace_substring_regex(text, r"^\( ?([^ ()]*) ?\)", r"-\1")

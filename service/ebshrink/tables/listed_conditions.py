"""A wide table whose columns are listed, as in `z=liver,lung` and `s=err_liver,err_lung`."""

import re
from collections.abc import Sequence
from itertools import takewhile

from ebshrink.tables.columns import find_column, listed_names
from ebshrink.tables.errors import TableError
from ebshrink.tables.options import TableOptions, as_number


def lists_estimates(names: list[str], options: TableOptions) -> bool:
    return "*" not in (options.z or "") and len(listed_names(names, options.z)) > 1


def listed_conditions(names: list[str], options: TableOptions) -> dict[str, dict[str, int]]:
    """Each condition's column for each option that has a list. One column, or a number, serves them all."""
    estimates = [find_column(names, each, "z") for each in listed_names(names, options.z)]
    labels = _own_parts([names[each] for each in estimates])
    if len(set(labels)) < len(labels):
        raise TableError("must list columns of different names", "z")
    conditions = {label: {"z": column} for label, column in zip(labels, estimates, strict=True)}
    for option, given in options.spreads.items():
        if as_number(given) is not None or len(items := listed_names(names, given)) == 1:
            continue
        if len(items) != len(labels):
            reason = (
                f"lists {len(items)} columns for {len(labels)} of estimates. Give one for each, or for all"
            )
            raise TableError(reason, option)
        columns = [find_column(names, each, option) for each in items]
        # Names that tell the pairs count for more than the order.
        by_name = dict(
            zip(map(str.casefold, _own_parts([names[it] for it in columns])), columns, strict=True)
        )
        is_named = by_name.keys() == set(map(str.casefold, labels))
        for label, column in zip(labels, columns, strict=True):
            conditions[label][option] = by_name[label.casefold()] if is_named else column
    return conditions


def _shared_start(lists: Sequence[list[str]]) -> int:
    return sum(1 for _ in takewhile(lambda words: len(set(words)) == 1, zip(*lists, strict=False)))


def _own_parts(names: Sequence[str]) -> list[str]:
    """Without the whole words that all of them start or end with."""
    words = [re.split(r"(\b|_)", name.strip()) for name in names]
    start = _shared_start(words)
    end = _shared_start([each[start:][::-1] for each in words])
    parts = ["".join(each[start : len(each) - end]).strip(" _.") for each in words]
    return parts if all(parts) else list(names)

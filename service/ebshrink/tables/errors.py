"""Errors about a table, and the wording that their messages share."""

from collections.abc import Sequence

from ebshrink.core.request.errors import InputError
from ebshrink.core.request.remedies import Remedy, remedy

# Of rival readings, so many are offered.
MOST_REMEDIES = 4
_MOST_LISTED = 30
_LONGEST_NAME = 80


class TableError(InputError):
    """A table cannot be used. For a row, the reason itself says where, in the file's own terms."""

    @property
    def cause(self) -> str:
        return super().cause if self.row is None else self.reason


def listed(names: Sequence[str]) -> str:
    """A user's names, few and short enough to stand in a message."""
    return _joined([_shown(name) for name in names[:_MOST_LISTED]], len(names))


def listed_columns(names: Sequence[str], columns: Sequence[int] | None = None) -> str:
    """Some or all of a table's columns. One that its name cannot choose has its position too."""

    def shown(column: int) -> str:
        name = names[column]
        is_enough = names.count(name) == 1 and len(name) <= _LONGEST_NAME
        return _shown(name) if is_enough else f"{_shown(name)} (@{column + 1})"

    columns = range(len(names)) if columns is None else columns
    return _joined([shown(column) for column in columns[:_MOST_LISTED]], len(columns))


def _shown(name: str) -> str:
    """Long names tend to differ at one end, so the middle goes."""
    half = _LONGEST_NAME // 2
    return repr(name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}")


def _joined(shown: list[str], count: int) -> str:
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")


def unreadable(kind: str, error: Exception) -> Exception:
    if isinstance(error, MemoryError):  # Arrow's is also an ArrowException, but the file is sound
        return error
    detail = str(error).partition("\n")[0][:120]
    fault = (
        "uses a feature that is not read"
        if isinstance(error, NotImplementedError)
        else "is cut short or damaged"
    )
    return TableError(f"the {kind} {fault} ({detail})")


def refusal(reason: str, *remedies: Remedy) -> TableError:
    """For a table that can be read, but whose own numbers say that the answer would be wrong."""
    return TableError(reason, remedies=[*remedies, remedy("go on all the same", as_given="true")])


def curable(reason: str, *remedies: Remedy) -> TableError:
    return TableError(reason, remedies=remedies)

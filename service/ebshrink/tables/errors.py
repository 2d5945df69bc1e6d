"""Errors about a table, and the wording that their messages share."""

from collections.abc import Sequence

from ebshrink.core.errors import InputError, quoted

_MOST_LISTED = 30


class TableError(InputError):
    """A table cannot be used. The reason itself says where, in the file's own terms."""

    def __str__(self) -> str:
        return self.reason


def listed(names: Sequence[str]) -> str:
    """A user's names, few and short enough to stand in a message."""
    shown = ", ".join(quoted(name) for name in names[:_MOST_LISTED])
    return shown if len(names) <= _MOST_LISTED else f"{shown} and {len(names) - _MOST_LISTED:,} more"


def unreadable(kind: str, error: Exception) -> Exception:
    if isinstance(error, MemoryError):  # Arrow's is also an ArrowException, but the file is sound
        return error
    detail = str(error).partition("\n")[0][:120]
    return TableError(f"the {kind} is cut short or damaged ({detail})")

"""The root of the exception tree."""

from collections.abc import Sequence

from ebshrink.core.request.remedies import Remedy, with_remedies


class EbshrinkError(Exception):
    """Base of every error that ebshrink raises on purpose."""


class InputError(EbshrinkError, ValueError):
    """The input cannot be used. `field` and `row` (counted from 0) say where, and `reason` says why.

    `remedies` are the options that may put it right.
    """

    def __init__(
        self, reason: str, field: str | None = None, row: int | None = None, remedies: Sequence[Remedy] = ()
    ) -> None:
        super().__init__(reason, field, row, remedies)
        self.reason = reason
        self.field = field
        self.row = row
        self.remedies = tuple(remedies)

    @property
    def cause(self) -> str:
        if self.field is None:
            return self.reason
        place = self.field if self.row is None else f"{self.field}[{self.row}]"
        return f"{place}: {self.reason}"

    def __str__(self) -> str:
        return with_remedies(self.cause, self.remedies)


def quoted(text: object) -> str:
    """A caller's name for something, cut short enough to stand in a message."""
    shown = repr(text)
    return shown if len(shown) <= 42 else f"{shown[:40]}…"

"""What to do about an error or a warning, as data. Each interface words it, or offers it as a button."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass


def as_keyword(option: str, value: str | None) -> str:
    return f"`{option}`" if value is None else f"`{option}={value}`"


@dataclass(frozen=True)
class Remedy:
    """`purpose` is an order, such as "shrink towards 0". A value of None is the user's to choose."""

    purpose: str
    options: dict[str, str | None]

    def sentence(self, spelled: Callable[[str, str | None], str] = as_keyword) -> str:
        return f"To {self.purpose}, pass {' '.join(spelled(*each) for each in self.options.items())}."


def remedy(purpose: str, /, **options: str | None) -> Remedy:
    return Remedy(purpose, options)


def with_remedies(
    cause: str, remedies: Iterable[Remedy], spelled: Callable[[str, str | None], str] = as_keyword
) -> str:
    sentences = [each.sentence(spelled) for each in remedies]
    return " ".join([cause.removesuffix(".") + ".", *sentences]) if sentences else cause

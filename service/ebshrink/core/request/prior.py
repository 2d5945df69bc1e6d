"""A prior as users write and save it: a family's name and its parameters."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

# Fields too long to show.
_LONG = ("uncertainty", "terms", "stretches")


@dataclass(frozen=True)
class Deferred:
    """A field of a prior that is worked out only if it is read. `get` remembers its answer."""

    get: Callable[[], dict[str, Any]]
    # Its field of that name, which is quick to work out.
    checksums: Callable[[], list[float]]


class Prior(Mapping[str, Any]):
    """An immutable prior, with the same keys as its JSON object.

    Parameters read as items or attributes: `prior["pi"]`, `prior.pi`, and `prior.lambda_` for
    `prior["lambda"]`. A parameter that is left out, or None, is fitted.
    """

    __slots__ = ("_fields",)

    def __init__(self, family: str, **parameters: Any) -> None:
        self._fields: dict[str, Any] = {"family": family}
        for name, value in parameters.items():
            self._fields[name.removesuffix("_")] = tuple(value) if isinstance(value, list) else value

    @property
    def family(self) -> str:
        return str(self._fields["family"])

    @property
    def mode(self) -> Any:
        """A number, or "estimate". It is 0 where none is given, and for the priors of counts."""
        return self._fields.get("mode", 0.0)

    def unread(self) -> dict[str, Any]:
        """The fields, with any `Deferred` one left so."""
        return dict(self._fields)

    def replace(self, **parameters: Any) -> "Prior":
        """A copy with these parameters changed."""
        changed = Prior(self._fields["family"], **parameters)
        changed._fields = self._fields | changed._fields
        return changed

    def to_dict(self) -> dict[str, Any]:
        """The prior's JSON object."""
        fields = {name: _as_json(value) for name, value in self._fields.items()}
        if fields.get("components") is not None:
            fields["components"] = [dict(component) for component in fields["components"]]
        return fields

    def __getitem__(self, name: str) -> Any:
        value = self._fields[name]
        return value.get() if isinstance(value, Deferred) else value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._fields else default

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name.removesuffix("_") in self._fields:
            return self[name.removesuffix("_")]
        raise AttributeError(f"this prior has no parameter {name!r}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Prior):
            return self.to_dict() == other.to_dict()
        return self.to_dict() == other

    def __repr__(self) -> str:
        shown = (
            f"{'lambda_' if name == 'lambda' else name}={'…' if name in _LONG else repr(value)}"
            for name, value in self._fields.items()
        )
        return f"Prior({', '.join(shown)})"


def _as_json(value: Any) -> Any:
    return value.get() if isinstance(value, Deferred) else list(value) if isinstance(value, tuple) else value


PriorLike: TypeAlias = str | Mapping[str, Any]

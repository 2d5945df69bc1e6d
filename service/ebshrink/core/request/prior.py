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

    It is a mapping, whose parameters also read as attributes. They are checked when the prior is used.

    Parameters
    ----------
    family : str
        One of those that `ebshrink.priors` lists.
    **parameters
        The family's parameters, with `lambda_` for "lambda". One that is left out, or None, is fitted.

    Examples
    --------
    >>> import ebshrink
    >>> prior = ebshrink.Prior("point_laplace", pi=0.9, lambda_=0.5)
    >>> prior.pi, prior.lambda_, prior["lambda"]
    (0.9, 0.5, 0.5)
    >>> ebshrink.estimate([0.3, -4], 1, prior=prior).fit.fitted
    []
    """

    __slots__ = ("_fields",)

    def __init__(self, family: str, **parameters: Any) -> None:
        self._fields: dict[str, Any] = {"family": family}
        for name, value in parameters.items():
            self._fields[name.removesuffix("_")] = tuple(value) if isinstance(value, list) else value

    @property
    def family(self) -> str:
        """The family's name."""
        return str(self._fields["family"])

    @property
    def mode(self) -> Any:
        """A number, or "estimate". It is 0 where none is given, and for the priors of counts."""
        return self._fields.get("mode", 0.0)

    def unread(self) -> dict[str, Any]:
        """Give the fields without working any out.

        Returns
        -------
        dict
            A copy of the fields, in which a `Deferred` one is left so.

        Examples
        --------
        >>> import ebshrink
        >>> ebshrink.Prior("normal", sigma=2).unread()
        {'family': 'normal', 'sigma': 2}
        """
        return dict(self._fields)

    def replace(self, **parameters: Any) -> "Prior":
        """Copy the prior, with some parameters changed.

        Parameters
        ----------
        **parameters
            The new values. None frees a parameter, to be fitted.

        Returns
        -------
        Prior
            Of the same family.

        Examples
        --------
        >>> import ebshrink
        >>> ebshrink.Prior("point_normal", pi=0.9, sigma=2).replace(pi=0.5)
        Prior(family='point_normal', pi=0.5, sigma=2)
        """
        changed = Prior(self._fields["family"], **parameters)
        changed._fields = self._fields | changed._fields
        return changed

    def to_dict(self) -> dict[str, Any]:
        """Give the prior's JSON object, to save it.

        Returns
        -------
        dict
            Any function takes it as `prior`.

        Examples
        --------
        >>> import json
        >>> import ebshrink
        >>> print(json.dumps(ebshrink.Prior("laplace", lambda_=0.5).to_dict()))
        {"family": "laplace", "lambda": 0.5}
        """
        fields = {name: _as_json(value) for name, value in self._fields.items()}
        if fields.get("components") is not None:
            fields["components"] = [dict(component) for component in fields["components"]]
        return fields

    def __getitem__(self, name: str) -> Any:
        value = self._fields[name]
        return value.get() if isinstance(value, Deferred) else value

    def get(self, name: str, default: Any = None) -> Any:
        """Read a parameter that may be absent.

        Parameters
        ----------
        name : str
            Its key in the JSON object.
        default : object, optional
            What stands for it if it is absent.

        Returns
        -------
        object
            Its value, or `default`.

        Examples
        --------
        >>> import ebshrink
        >>> ebshrink.Prior("normal", sigma=2).get("pi", 0)
        0
        """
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

"""What the HTTP process and a worker say to each other.

Every frame on their socket is a length and then that many bytes. The HTTP process sends a pickled Job
and the request's body. The worker may send Claims, each answered by one byte, and then sends a Problem,
a Crash, TooSlow, or a Head followed by the answer's frames and an empty one.
"""

import pickle
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ebshrink.api.settings import Settings

LENGTH = struct.Struct("<Q")
GRANTED, REFUSED = b"y", b"n"

# Anything with the buffer protocol.
Piece: TypeAlias = Any


def frame(message: object) -> bytes:
    pickled = pickle.dumps(message)
    return LENGTH.pack(len(pickled)) + pickled


@dataclass
class Job:
    """A request without its body. `allowance` is the memory, in bytes, that it may use unasked."""

    path: str
    query: bytes
    content_type: str
    content_encoding: str
    accept: str
    allowance: int = 0


@dataclass(frozen=True)
class Claim:
    """The job needs this much memory in all."""

    size: int


@dataclass(frozen=True)
class TooSlow:
    """The job used up its time among the small requests."""


@dataclass(frozen=True)
class Crash:
    """A bug: the exception's type and stack. Its message is left out, as it may quote users' data."""

    kind: str
    stack: list[str]


@dataclass(frozen=True)
class Head:
    """The start of an answer. A short answer is whole in `body`, and no frames follow."""

    headers: dict[str, str]
    rows: int
    body: bytes | None


@dataclass(frozen=True)
class Call:
    """What a handler is given. `claim(bytes)` raises unless the request may use that much memory."""

    job: Job
    body: bytes
    settings: Settings
    claim: Callable[[int], None]


@dataclass(frozen=True)
class Answer:
    """What a handler returns. Pieces that are not in a list are made while earlier ones are sent."""

    media_type: str
    pieces: Iterable[Piece]
    rows: int = 0
    headers: dict[str, str] = field(default_factory=dict)

"""What the HTTP process and a worker say to each other.

Every frame on their socket is a length and then that many bytes. The HTTP process sends a pickled Job with
the Cost allowed it, and then the request's body. A worker that needs more sends that Cost, and gets a new
allowance, or None to drop the job. It ends with a Problem, or with a Head and the answer's frames.
"""

import pickle
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ebshrink.api.settings import Settings

LENGTH = struct.Struct("<Q")


def frame(message: object) -> bytes:
    pickled = pickle.dumps(message)
    return LENGTH.pack(len(pickled)) + pickled


class Cost(NamedTuple):
    """Predicted bytes of memory, and seconds of processor time."""

    memory: float = 0
    seconds: float = 0

    def within(self, limit: "Cost") -> bool:
        return self.memory <= limit.memory and self.seconds <= limit.seconds

    def plus(self, each: "Cost", count: int) -> "Cost":
        return Cost(self.memory + count * each.memory, self.seconds + count * each.seconds)


def reading_cost(size: int) -> Cost:
    """Of a body of so many bytes, with its parsed form, the posterior and the answer."""
    return Cost(memory=8 * size, seconds=20e-9 * size)


@dataclass(frozen=True)
class Job:
    """A request without its body."""

    path: str
    query: str = ""
    content_type: str = ""
    content_encoding: str = ""
    accept: str = ""


@dataclass(frozen=True)
class Head:
    """The start of an answer. A short answer is whole in `body`; otherwise an empty frame ends it."""

    headers: dict[str, str]
    rows: int
    body: bytes | None


@dataclass(frozen=True)
class Call:
    """What a handler is given. It must `claim` a cost before spending it, and that raises to refuse."""

    job: Job
    body: bytes
    settings: Settings
    claim: Callable[[Cost], None]


@dataclass(frozen=True)
class Answer:
    """What a handler returns. Pieces that are not in a list are made while earlier ones are sent."""

    media_type: str
    pieces: Iterable[bytes | memoryview]
    rows: int = 0
    headers: dict[str, str] = field(default_factory=dict)

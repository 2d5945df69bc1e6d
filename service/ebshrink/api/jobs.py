"""What the HTTP process and a worker say to each other.

Every frame on their socket is a length and then that many bytes. The HTTP process sends a pickled Job, and
then the request's body. The worker answers with the Lane that the job needs, if it has outgrown the worker's
own; or with a Problem; or with a Head and the answer's frames.
"""

import math
import pickle
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ebshrink.api.settings import MIB, Settings

LENGTH = struct.Struct("<Q")


def frame(message: object) -> bytes:
    pickled = pickle.dumps(message)
    return LENGTH.pack(len(pickled)) + pickled


class Lane(NamedTuple):
    """The most that a job may have: bytes in its body, table or answer, and seconds of processor time.

    Both grow from lane to lane, so lanes compare as tuples.
    """

    size: float
    seconds: float


QUICK, SMALL, LARGE = LANES = Lane(MIB / 8, 0.01), Lane(MIB, 0.25), Lane(math.inf, math.inf)
# Each value of a table or an answer counts as a double.
VALUE_BYTES = 8


def lane_for(size: float) -> Lane:
    return next(lane for lane in LANES if size <= lane.size)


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
    """What a handler is given. It `claim`s each size in bytes that it learns, and that raises to refuse."""

    job: Job
    body: bytes
    settings: Settings
    claim: Callable[[int], None]


@dataclass(frozen=True)
class Answer:
    """What a handler returns. Pieces that are not in a list are made while earlier ones are sent."""

    media_type: str
    pieces: Iterable[bytes | memoryview]
    rows: int = 0
    headers: dict[str, str] = field(default_factory=dict)

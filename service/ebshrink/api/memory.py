"""The memory budget. Nothing here is predicted: it counts bytes that requests hold just now."""

from collections.abc import Callable
from dataclasses import dataclass

from ebshrink.api.jobs import SMALL
from ebshrink.api.problems import Problem, past_memory, unavailable
from ebshrink.api.settings import MIB

# What a small request may need for libraries that it is the first to load, and for its scratch arrays.
_SMALL_WORK = 96 * MIB


@dataclass(eq=False)
class Holding:
    """One request's part. It can be stopped until its answer begins."""

    stop: Callable[[Problem], None] | None
    body_size: int = 0
    # Its body and its unsent answer, in the HTTP process; and how far its worker has grown.
    buffered: int = 0
    working: int = 0

    @property
    def size(self) -> int:
        return self.buffered + self.working

    @property
    def is_small(self) -> bool:
        """The queue and the number of workers bound these."""
        return self.body_size <= SMALL.size and self.working <= _SMALL_WORK


class Budget:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        # The oldest comes first.
        self.holdings: list[Holding] = []

    @property
    def used(self) -> int:
        return sum(each.size for each in self.holdings)

    def refusal(self, own: int, total: int) -> Problem | None:
        """For a request that needs `own` bytes."""
        if own > self.limit:
            return past_memory(f"the request needs more than {self.limit:,} bytes of memory")
        if total > self.limit:
            return unavailable("memory_budget", "other requests hold the memory budget")
        return None

    def enforce(self) -> None:
        """Stop the newest requests until the rest fit, so that the oldest always finishes."""
        total = sum(each.size for each in self.holdings if not each.stop)
        for each in self.holdings:
            if not each.stop:
                continue
            if not each.is_small and (problem := self.refusal(each.size, total + each.size)):
                each.stop(problem)
            else:
                total += each.size

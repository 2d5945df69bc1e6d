"""Jobs that pause to ask for something costly, such as a pass over the shards, which then serves them all."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from queue import SimpleQueue
from threading import Event
from typing import TypeVar

Q = TypeVar("Q")
A = TypeVar("A")
T = TypeVar("T")


def in_lockstep(jobs: Sequence[Callable[[Callable[[Q], A]], T]], answer: Callable[[list[Q]], A]) -> list[T]:
    """Runs each `job(ask)`. Once every job has ended or called `ask`, one `answer` goes to all who asked.

    A job's thread only keeps its place: they run one at a time, and `answer` runs in the caller's thread.
    """
    # A question with the place for its answer, or None when a job has ended.
    pauses: SimpleQueue[tuple[Q, Future[A]] | None] = SimpleQueue()
    abandoned = Event()

    def ask(question: Q) -> A:
        reply: Future[A] = Future()
        pauses.put((question, reply))
        if abandoned.is_set():
            raise CancelledError
        return reply.result()

    results, waiting, resumed = [], [], []
    with ThreadPoolExecutor(max(len(jobs), 1), "ebshrink-fit") as pool:
        try:
            for job in jobs:
                results.append(pool.submit(job, ask))
                results[-1].add_done_callback(lambda _: pauses.put(None))
                waiting.append(pauses.get())
            while resumed := [each for each in waiting if each]:
                found, waiting = answer([question for question, _ in resumed]), []
                for _, reply in resumed:
                    reply.set_result(found)
                    waiting.append(pauses.get())
        finally:
            abandoned.set()
            unseen = [pauses.get() for _ in range(pauses.qsize())]
            for _, reply in filter(None, [*resumed, *waiting, *unseen]):
                reply.cancel()
    return [each.result() for each in results]

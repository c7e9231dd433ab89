"""Calls to the service that run at once. Only `decide()` leaves the calling thread."""

import contextvars
import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from .._decision import Decision
from ._rules.answers import Claim
from ._store import Store

MAX_CALLS = 64

Result = tuple[Claim, Decision]


class Calls:
    def __init__(self, decide: Callable[[Claim], Decision], store: Store) -> None:
        self._decide = decide
        self._store = store
        self._threads = ThreadPoolExecutor(MAX_CALLS, "foreshock-sweep")
        self._done: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
        self.running = 0

    @property
    def free(self) -> int:
        return max(MAX_CALLS - self.running, 0)

    def start(self, claim: Claim) -> None:
        call = self._threads.submit(contextvars.copy_context().run, self._ask, claim)
        call.add_done_callback(self._done.put)
        self.running += 1

    def take(self, wait: float | None) -> list[Result]:
        """Wait so long for a call to end, and return the results of all that have."""
        try:
            calls = [self._done.get(timeout=wait)]
        except queue.Empty:
            return []
        while not self._done.empty():
            calls.append(self._done.get())
        self.running -= len(calls)
        return [call.result() for call in calls]

    def _ask(self, claim: Claim) -> Result:
        try:
            return claim, self._decide(claim)
        finally:
            self._store.leave_thread()  # The coverage callback runs here, and may have written.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._threads.shutdown()

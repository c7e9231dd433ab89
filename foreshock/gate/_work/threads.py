"""Many calls to the service at once. Only `decide()` runs on these threads, and no write."""

import contextvars
import queue
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from ..._decision import Decision
from .._db.store import Store
from .._rules.answers import Claim

MAX_CALLS = 64
# When MAX_CALLS are running, results are collected for this many seconds before they are returned.
# One transaction then claims several new cases, which costs little more than claiming one.
_GATHER_SECONDS = 0.025

EndedCall = tuple[Claim, Decision | BaseException]


class CallThreads:
    """Runs calls on threads, and gives up on one after `longest` seconds.

    The client's own timeout is not enough, since the coverage callback runs outside it.
    """

    def __init__(self, decide: Callable[[Claim], Decision], store: Store, longest: float) -> None:
        self._decide = decide
        self._store = store
        self._longest = longest
        self._threads = _new_threads()
        self._running: dict[Future[Decision], tuple[Claim, float]] = {}  # With its deadline.
        self._done: queue.SimpleQueue[Future[Decision]] = queue.SimpleQueue()
        self._taken_at = time.monotonic()

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def free(self) -> int:
        return max(MAX_CALLS - self.running, 0)

    def start(self, claim: Claim) -> None:
        call = self._threads.submit(contextvars.copy_context().run, self._ask, claim)
        self._running[call] = (claim, time.monotonic() + self._longest)
        call.add_done_callback(self._done.put)

    def take(self, wait: float) -> list[EndedCall]:
        """Wait up to `wait` seconds for a call, and return all that ended or were given up."""
        ended: list[EndedCall] = []
        for call in self._gather(wait):
            if call in self._running:
                claim, _ = self._running.pop(call)
                ended.append((claim, call.exception() or call.result()))
        return ended + self._give_up_overdue()

    def close(self) -> None:
        self._threads.shutdown(wait=not self._running, cancel_futures=True)

    def _gather(self, wait: float) -> list[Future[Decision]]:
        calls = []
        until = self._taken_at + (0 if self.free else _GATHER_SECONDS)
        with suppress(queue.Empty):
            calls.append(self._done.get(timeout=wait))
            while len(calls) < self.running:
                calls.append(self._done.get(timeout=max(until - time.monotonic(), 0)))
        self._taken_at = time.monotonic()
        return calls

    def _ask(self, claim: Claim) -> Decision:
        try:
            return self._decide(claim)
        finally:
            self._store.leave_thread()  # The coverage callback may have opened a connection.

    def _give_up_overdue(self) -> list[EndedCall]:
        now = time.monotonic()
        overdue = [call for call, (_, deadline) in self._running.items() if deadline < now]
        if not overdue:
            return []
        # A thread can't be stopped, so later calls get new ones.
        self._threads.shutdown(wait=False)
        self._threads = _new_threads()
        problem = "decide() outlasted the lease: the coverage callback or a wrapper may be stuck"
        return [(self._running.pop(call)[0], TimeoutError(problem)) for call in overdue]


def _new_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_CALLS, "foreshock-sweep")

"""Many calls to the service at once. Only `decide()` runs on these threads, and no write."""

import contextvars
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Generator
from contextlib import suppress
from inspect import GEN_SUSPENDED, getgeneratorstate

import attrs

from ..._decision import Decision
from .._db.store import Store
from .._rules.answers import Claim

MAX_CALLS = 64
# When MAX_CALLS are running, results are collected for this many seconds before they are returned.
# One transaction then claims several new cases, which costs little more than claiming one.
_GATHER_SECONDS = 0.025

_Outcome = Decision | BaseException
EndedCall = tuple[Claim, _Outcome]


@attrs.frozen(eq=False)
class _Call:
    claim: Claim
    deadline: float
    context: contextvars.Context


class CallThreads:
    """Runs calls on threads, and gives up on one after `longest` seconds.

    The client's own timeout is not enough, since the coverage callback runs outside it.
    A `ThreadPoolExecutor` won't do, since it takes no work once the main thread has returned.
    """

    def __init__(self, decide: Callable[[Claim], Decision], store: Store, longest: float) -> None:
        self._decide = decide
        self._store = store
        self._longest = longest
        self._threads: list[threading.Thread] = []
        self._running: set[_Call] = set()
        self._given_up = 0  # A thread can't be stopped, so each such call may keep one for good.
        self._waiting: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()  # None ends a thread.
        self._done: queue.SimpleQueue[tuple[_Call, _Outcome]] = queue.SimpleQueue()
        self._taken_at = time.monotonic()

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def free(self) -> int:
        return max(MAX_CALLS - self.running, 0)

    def start(self, claim: Claim) -> None:
        threads_needed = min(self.running + 1, MAX_CALLS) + self._given_up
        if len(self._threads) < threads_needed:
            # As a daemon, so that a call that is stuck doesn't keep the process alive.
            thread = threading.Thread(target=self._work, name="foreshock-sweep", daemon=True)
            thread.start()
            self._threads.append(thread)
        call = _Call(claim, time.monotonic() + self._longest, contextvars.copy_context())
        self._running.add(call)
        self._waiting.put(call)

    def take(self, wait: float) -> list[EndedCall]:
        """Wait up to `wait` seconds for a call, and return all that ended or were given up."""
        ended: list[EndedCall] = []
        for call, outcome in self._gather(wait):
            if call in self._running:
                self._running.remove(call)
                ended.append((call.claim, outcome))
        return ended + self._give_up_overdue()

    def close(self) -> None:
        """Drop the calls that haven't begun, and end the threads. Wait for them if all are idle."""
        with suppress(queue.Empty):
            while True:
                self._waiting.get_nowait()
        for _ in self._threads:
            self._waiting.put(None)
        if not self._running and not self._given_up:
            for thread in self._threads:
                thread.join()

    def _gather(self, wait: float) -> list[tuple[_Call, _Outcome]]:
        calls = []
        until = self._taken_at + (0 if self.free else _GATHER_SECONDS)
        with suppress(queue.Empty):
            calls.append(self._done.get(timeout=wait))
            while len(calls) < self.running:
                calls.append(self._done.get(timeout=max(until - time.monotonic(), 0)))
        self._taken_at = time.monotonic()
        return calls

    def _work(self) -> None:
        while call := self._waiting.get():
            try:
                self._done.put((call, call.context.run(self._ask, call.claim)))
            except BaseException as error:  # noqa: BLE001 - the thread that takes it raises it
                self._done.put((call, error))

    def _ask(self, claim: Claim) -> Decision:
        try:
            return self._decide(claim)
        finally:
            self._store.leave_thread()  # The coverage callback may have opened a connection.

    def _give_up_overdue(self) -> list[EndedCall]:
        now = time.monotonic()
        overdue = [call for call in self._running if call.deadline < now]
        self._running.difference_update(overdue)
        self._given_up += len(overdue)
        problem = "decide() outlasted the lease: the coverage callback or a wrapper may be stuck"
        return [(call.claim, TimeoutError(problem)) for call in overdue]


def close_at_exit(sweep: Generator[object, None, None]) -> None:
    """If a program leaves this sweep open, close it while the calls under way can still end.

    Python would close it only after stopping the daemon threads, or not at all.
    """
    reference, pid = weakref.ref(sweep), os.getpid()

    def close() -> None:
        left = reference() if os.getpid() == pid else None  # A forked child has no such calls.
        if left is not None and getgeneratorstate(left) == GEN_SUSPENDED:
            left.close()

    weakref.finalize(sweep, close)

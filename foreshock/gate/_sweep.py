"""Deciding due cases at an even pace. Only `decide()` leaves the calling thread."""

import contextvars
import queue
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import attrs

from .._decision import Cause, Decision, NextStep
from . import _rules
from ._store import Row

MAX_CALLS = 64
RETRIES_TO_STOP = 20

# Turns that were missed in the last so many seconds are claimed together. That keeps the pace on a
# slow database, and is short enough that no burst follows a stall.
_CATCH_UP = 0.125
# A freed thread waits for at most this many results to be recorded before it has new work.
_RESULTS_PER_CLAIM = 4
_LONGEST_WAIT = 0.25  # Seconds between two looks at `go_on`.


@attrs.frozen(kw_only=True)
class Sweep:
    claim: Callable[[int], tuple[list[Row], bool]]  # Up to so many, and whether more are due.
    decide: Callable[[Row], Decision]
    record: Callable[[Row, Decision], Row]
    route: Callable[[Row], Row]

    def run(self, per_second: float, seconds: float, go_on: Callable[[], bool]) -> Iterator[Row]:
        """Yield each case once its result is stored. Calls under way are always waited for."""
        per_second = min(per_second, 1e6)  # Infinity is allowed.
        turn = time.monotonic()
        deadline = turn + seconds
        results: queue.SimpleQueue[Future[Decision]] = queue.SimpleQueue()
        running: dict[Future[Decision], Row] = {}
        starting, retries = True, 0

        with ThreadPoolExecutor(MAX_CALLS, "foreshock-sweep") as threads:
            while starting or running:
                now = time.monotonic()
                starting = starting and max(now, turn) < deadline and go_on()
                if starting and now >= turn and len(running) < MAX_CALLS:
                    turn = max(turn, now - _CATCH_UP)
                    owed = 1 + int((now - turn) * per_second)
                    rows, starting = self.claim(min(owed, MAX_CALLS - len(running)))
                    turn += len(rows) / per_second
                    for row in rows:
                        if row.next_step != NextStep.ROUTE:
                            call = threads.submit(contextvars.copy_context().run, self.decide, row)
                            running[call] = row
                            call.add_done_callback(results.put)
                    yield from (self.route(row) for row in rows if row.next_step == NextStep.ROUTE)

                wait = _LONGEST_WAIT if running else 0.0
                if starting and len(running) < MAX_CALLS:
                    wait = min(max(turn - time.monotonic(), 0), _LONGEST_WAIT)
                for call in _take(results, wait):
                    decision = call.result()
                    retries = retries + 1 if decision.next_step is NextStep.RETRY else 0
                    if retries >= RETRIES_TO_STOP or _is_futile(decision):
                        starting = False
                    yield self.record(running.pop(call), decision)


def _is_futile(decision: Decision) -> bool:
    return decision.cause is Cause.BACKING_OFF or _rules.is_about_the_client(decision)


def _take(results: queue.SimpleQueue[Future[Decision]], wait: float) -> Iterator[Future[Decision]]:
    try:
        yield results.get(timeout=wait)
        for _ in range(_RESULTS_PER_CLAIM - 1):
            yield results.get_nowait()
    except queue.Empty:
        return

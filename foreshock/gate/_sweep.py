"""Deciding due cases at an even pace."""

import time
from collections.abc import Callable, Generator, Iterator

from .._decision import Decision
from .._seams import outside_the_circuit_breaker
from ._calls import Calls, Result
from ._row import HoldKind, Row
from ._rules import answers
from ._rules.answers import Claim
from ._screening import Screener
from ._transaction import Transaction
from ._writer import Patience

# Turns that were missed in the last so many seconds are claimed together. That keeps the pace on a
# slow database, and is short enough that no burst follows a stall.
_CATCH_UP = 0.125
_LONGEST_WAIT = 0.25  # Seconds between two looks at `should_continue`.

_Claimer = Callable[[int], tuple[list[Claim], bool]]  # Up to so many, and whether more are due.


class Sweep:
    """One pass over the cases that were due when it began."""

    def __init__(
        self,
        screener: Screener,
        *,
        per_second: float,
        seconds: float,
        early: bool,
        should_continue: Callable[[], bool],
    ) -> None:
        self._screener = screener
        self._per_second = min(per_second, 1e6)  # Infinity is allowed.
        self._seconds = seconds
        self._early = early
        self._should_continue = should_continue
        self._patience = Patience.in_a_batch()
        self._turn = 0.0  # When the next case may be started.
        self._deadline = 0.0
        self._more_are_due = True
        self._is_stopped = False

    def run(self) -> Generator[Row, None, None]:
        """Yield each case once its result is stored. Closing this records the calls under way."""
        with Calls(self._decide, self._screener.writer.store) as calls:
            rows = self._rows(calls)
            try:
                for row in rows:  # noqa: UP028 - `yield from` would close `rows` too
                    yield row
            except GeneratorExit:
                self._is_stopped = True
                for _ in rows:
                    pass
                raise

    def _rows(self, calls: Calls) -> Iterator[Row]:
        claim = self._claimer()
        self._turn = time.monotonic()
        self._deadline = self._turn + self._seconds
        results: list[Result] = []
        while True:
            # New calls start before the results are recorded, so that neither waits for the other.
            for unrouted in self._start_due(claim, calls):
                yield self._screener.route_if_pending(unrouted, self._patience)
            for result in results:
                yield from self._record(result, calls)
            if not calls.running and not self._is_starting():
                return
            results = calls.take(self._time_to_wait(calls))
            if any(answers.stops_a_sweep(decision) for _, decision in results):
                self._is_stopped = True

    def _claimer(self) -> _Claimer:
        # What falls due from now on is the next sweep's, so no case is taken twice.
        began = self._screener.begin_sweep()
        if not self._early:
            return lambda limit: self._screener.claim_due(began, limit)
        with self._screener.writer.store.transaction("read") as session:
            refs = Transaction(session).scheduled()[::-1]

        def claim_next(limit: int) -> tuple[list[Claim], bool]:
            claim = self._screener.claim(refs.pop()) if refs else None
            return [claim] if claim else [], bool(refs)

        return claim_next

    def _start_due(self, claim: _Claimer, calls: Calls) -> list[Row]:
        """Start the calls whose turn has come. Return the claimed cases that only need routing."""
        now = time.monotonic()
        if not self._is_starting() or now < self._turn or not calls.free:
            return []
        self._turn = max(self._turn, now - _CATCH_UP)
        owed = 1 + int((now - self._turn) * self._per_second)
        claims, self._more_are_due = claim(min(owed, calls.free))
        self._turn += len(claims) / self._per_second
        unrouted = []
        for each in claims:
            if each.row.hold_kind is HoldKind.UNROUTED:
                unrouted.append(each.row)
            else:
                calls.start(each)
        return unrouted

    def _record(self, result: Result, calls: Calls) -> Iterator[Row]:
        claim, decision = result
        if answers.was_not_sent(decision):
            self._screener.unclaim(claim)
            return
        change = self._screener.record(claim, decision, self._patience)
        # Asked before each result, so that a slow batch of them shows as progress too.
        if self._may_start() and (again := self._screener.claim_again(change)):
            self._turn += 1 / self._per_second
            calls.start(again)
        else:
            yield change.new

    def _decide(self, claim: Claim) -> Decision:
        with outside_the_circuit_breaker():
            return self._screener.decide(claim)

    def _is_starting(self) -> bool:
        return self._may_start() and self._more_are_due and self._turn < self._deadline

    def _may_start(self) -> bool:
        if not self._should_continue() or time.monotonic() >= self._deadline:
            self._is_stopped = True
        return not self._is_stopped

    def _time_to_wait(self, calls: Calls) -> float:
        if self._is_starting() and calls.free:
            return min(max(self._turn - time.monotonic(), 0), _LONGEST_WAIT)
        return _LONGEST_WAIT if calls.running else 0

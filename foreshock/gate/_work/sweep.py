"""Deciding due cases at an even pace."""

import time
from collections.abc import Callable, Generator, Iterator

from ..._decision import Decision
from ..._seams import outside_the_circuit_breaker
from .._db.queries import reading
from .._row import HoldKind, Row
from .._rules import answers
from .._rules.answers import Claim
from .in_flight import POLL_INTERVAL, InFlight, Result
from .screener import Screener

# A sweep starts cases at fixed intervals. If it falls behind, it makes up for the starts that it
# missed in this many seconds. That keeps the pace on a slow database, with no burst after a stall.
_CATCH_UP_SECONDS = 0.125

# It claims up to the given number of cases, and says whether more are due.
_Claimer = Callable[[int], tuple[list[Claim], bool]]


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
        self._per_second = min(per_second, 1e6)  # The caller may pass infinity.
        self._seconds = seconds
        self._early = early
        self._should_continue = should_continue
        self._in_flight = InFlight(screener, self._decide)
        self._next_start = 0.0
        self._deadline = 0.0
        self._more_are_due = True
        self._is_stopped = False

    def run(self) -> Generator[Row, None, None]:
        """Yield each case once its result is stored. Closing this records the calls under way."""
        with self._in_flight:
            rows = self._rows()
            try:
                for row in rows:  # noqa: UP028 - `yield from` would close `rows` too
                    yield row
            except GeneratorExit:
                self._is_stopped = True
                for _ in rows:
                    pass
                raise

    def _rows(self) -> Iterator[Row]:
        claim = self._claimer()
        self._next_start = time.monotonic()
        self._deadline = self._next_start + self._seconds
        results: list[Result] = []
        while True:
            # New calls start first, so that they run while the results are being recorded.
            for unrouted in self._start_due(claim):
                yield from self._route(unrouted)
            for result in results:
                yield from self._record(*result)
            if not self._in_flight.calls.running and not self._is_starting():
                return
            results = self._in_flight.results(self._time_to_wait())
            if any(answers.stops_a_sweep(decision) for _, decision in results):
                self._is_stopped = True

    def _claimer(self) -> _Claimer:
        # A case that becomes due from now on is left to the next sweep, so none is taken twice.
        began = self._screener.begin_sweep()
        if not self._early:
            return lambda limit: self._screener.claim_due(began, limit)
        with reading(self._screener.writer.store) as tx:
            refs = tx.scheduled()[::-1]

        def claim_next(limit: int) -> tuple[list[Claim], bool]:
            claim = self._screener.claim(refs.pop()) if refs else None
            return [claim] if claim else [], bool(refs)

        return claim_next

    def _start_due(self, claim: _Claimer) -> list[Claim]:
        """Start the calls that the pace allows. Return the claims that only need routing."""
        now = time.monotonic()
        free = self._in_flight.calls.free
        if not self._is_starting() or now < self._next_start or not free:
            return []
        self._next_start = max(self._next_start, now - _CATCH_UP_SECONDS)
        owed = 1 + int((now - self._next_start) * self._per_second)
        claims, self._more_are_due = claim(min(owed, free))
        self._next_start += len(claims) / self._per_second
        unrouted = []
        for each in claims:
            if each.row.hold_kind is HoldKind.UNROUTED:
                self._in_flight.track(each)
                unrouted.append(each)
            else:
                self._in_flight.ask(each)
        return unrouted

    def _route(self, claim: Claim) -> list[Row]:
        self._may_start()  # Only to report progress: a case that is claimed is always routed.
        with self._in_flight.finishing(claim):
            return [self._screener.route_if_pending(claim.row, self._in_flight.lock_waits)]
        return []

    def _record(self, claim: Claim, decision: Decision) -> list[Row]:
        """Store a result, and return its case unless the sweep asks about it again."""
        may_start = self._may_start()
        with self._in_flight.finishing(claim):
            if answers.was_not_sent(decision):
                self._screener.unclaim(claim)
                return []
            change = self._screener.record(claim, decision, self._in_flight.lock_waits)
            again = self._screener.claim_again(change) if may_start else None
            if again is None:
                return [change.new]
            self._next_start += 1 / self._per_second
            self._in_flight.ask(again)
        return []

    def _decide(self, claim: Claim) -> Decision:
        with outside_the_circuit_breaker():
            return self._screener.decide(claim)

    def _is_starting(self) -> bool:
        return self._may_start() and self._more_are_due and self._next_start < self._deadline

    def _may_start(self) -> bool:
        """Say whether new calls may start.

        Every step calls this, because the command's watchdog takes the call as a sign of progress.
        """
        is_over = time.monotonic() >= self._deadline
        if not self._should_continue() or is_over or self._in_flight.is_failing:
            self._is_stopped = True
        return not self._is_stopped

    def _time_to_wait(self) -> float:
        calls = self._in_flight.calls
        if self._is_starting() and calls.free:
            return min(max(self._next_start - time.monotonic(), 0), POLL_INTERVAL)
        return POLL_INTERVAL if calls.running else 0

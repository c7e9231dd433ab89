"""Taking in a block of deposits, with many calls to the service at once."""

from collections import deque
from collections.abc import Sequence

from ..._decision import Decision, NextStep
from ..._deposit import Deposit
from ..._errors import InvalidDeposit
from .. import _arguments
from .._row import Row
from .._rules import answers
from .._rules.answers import Claim
from .in_flight import POLL_INTERVAL, InFlight, Result
from .intake import Intake
from .screener import Screener
from .threads import MAX_CALLS

RETRIES_TO_STOP = 20  # After this many RETRY holds in a row, the rest are left for the sweep.


class HandleMany:
    """One call of `Gate.handle_many`. After `run`, `rows` and `errors` have what came of it."""

    def __init__(self, intake: Intake, screener: Screener, deposits: Sequence[Deposit]) -> None:
        self._intake = intake
        self._screener = screener
        self._in_flight = InFlight(screener, screener.decide)
        self._retries = 0
        self._is_asking = True
        self._waiting: deque[Deposit] = deque()
        self.rows: dict[str, Row] = {}
        self.errors: list[InvalidDeposit] = []
        for deposit in dict.fromkeys(deposits):
            try:
                _arguments.deposit(deposit)
                self._waiting.append(deposit)
            except InvalidDeposit as error:
                self.errors.append(error)

    def run(self) -> None:
        calls = self._in_flight.calls
        results: list[Result] = []
        with self._in_flight:
            while self._waiting or calls.running or results:
                # New calls start first, so that they run while the results are being recorded.
                while self._is_asking and self._waiting and calls.free:
                    self._store(self._next_deposits())
                # In an outage we stop asking, and only store the remaining deposits. That may take
                # long, so we store some at a time, and record the results that arrive in between.
                if not self._is_asking and self._waiting:
                    self._store(self._next_deposits())
                for result in results:
                    self._record(*result)
                has_more_to_store = self._waiting and not self._is_asking
                is_idle = calls.running and not has_more_to_store
                results = self._in_flight.results(POLL_INTERVAL if is_idle else 0)
                self._stop_asking_in_trouble(results)

    def _next_deposits(self) -> list[Deposit]:
        size = self._in_flight.calls.free if self._is_asking else MAX_CALLS
        by_ref: dict[str, Deposit] = {}
        # A ref that comes again with other fields waits for the next transaction.
        while self._waiting and len(by_ref) < size and self._waiting[0].deposit_ref not in by_ref:
            deposit = self._waiting.popleft()
            by_ref[deposit.deposit_ref] = deposit
        return list(by_ref.values())

    def _store(self, deposits: list[Deposit]) -> None:
        lock_waits = self._in_flight.lock_waits
        try:
            for outcome in self._intake.receive(
                deposits, ask=self._is_asking, lock_waits=lock_waits
            ):
                self.rows[outcome.row.deposit_ref] = outcome.row
                if outcome.conflict:
                    self.errors.append(outcome.conflict)
                if outcome.claim:
                    self._in_flight.ask(outcome.claim)
        except Exception as error:  # noqa: BLE001 - it is raised once the calls have been recorded
            self._waiting.clear()
            self._in_flight.go_on_after(deposits[0].deposit_ref, error)

    def _record(self, claim: Claim, decision: Decision) -> None:
        with self._in_flight.finishing(claim):
            change = self._screener.record(claim, decision, self._in_flight.lock_waits)
            self.rows[change.new.deposit_ref] = change.new
            if self._is_asking and (again := self._screener.claim_again(change)):
                self._in_flight.ask(again)

    def _stop_asking_in_trouble(self, results: list[Result]) -> None:
        for _, decision in results:
            self._retries = self._retries + 1 if decision.next_step is NextStep.RETRY else 0
            if self._retries >= RETRIES_TO_STOP or answers.stops_a_sweep(decision):
                self._is_asking = False
        if self._in_flight.is_failing:
            self._is_asking = False

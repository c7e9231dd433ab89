"""Taking in a block of deposits, with many calls to the service at once."""

from collections import deque
from collections.abc import Sequence

from .._decision import Decision, NextStep
from .._deposit import Deposit
from .._errors import InvalidDeposit
from . import _checks
from ._calls import MAX_CALLS, Calls, Result
from ._deliveries import Intake
from ._row import Row
from ._rules import answers
from ._screening import Screener
from ._writer import Patience

RETRIES_TO_STOP = 20


class Block:
    """One call of `handle_many`."""

    def __init__(self, intake: Intake, screener: Screener, deposits: Sequence[Deposit]) -> None:
        self._intake = intake
        self._screener = screener
        self._patience = Patience.in_a_batch()
        self._retries = 0
        self._is_asking = True
        self._waiting: deque[Deposit] = deque()
        self.rows: dict[str, Row] = {}
        self.errors: list[InvalidDeposit] = []
        for deposit in dict.fromkeys(deposits):
            try:
                _checks.deposit(deposit)
                self._waiting.append(deposit)
            except InvalidDeposit as error:
                self.errors.append(error)

    def run(self) -> None:
        results: list[Result] = []
        with Calls(self._screener.decide, self._screener.writer.store) as calls:
            while self._waiting or calls.running or results:
                # New calls start before the results are recorded, as in a sweep.
                while self._waiting and (calls.free or not self._is_asking):
                    self._store_next(calls)
                for result in results:
                    self._record(result, calls)
                results = calls.take(None) if calls.running else []
                for _, decision in results:
                    self._count(decision)

    def _store_next(self, calls: Calls) -> None:
        size = calls.free if self._is_asking else MAX_CALLS
        batch: dict[str, Deposit] = {}
        # A ref that comes again with other fields waits for the next transaction.
        while self._waiting and len(batch) < size and self._waiting[0].deposit_ref not in batch:
            deposit = self._waiting.popleft()
            batch[deposit.deposit_ref] = deposit
        deposits = list(batch.values())
        for arrival in self._intake.receive(deposits, ask=self._is_asking, patience=self._patience):
            self.rows[arrival.row.deposit_ref] = arrival.row
            if arrival.conflict:
                self.errors.append(arrival.conflict)
            if arrival.claim:
                calls.start(arrival.claim)

    def _record(self, result: Result, calls: Calls) -> None:
        change = self._screener.record(*result, self._patience)
        self.rows[change.new.deposit_ref] = change.new
        if again := self._screener.claim_again(change):
            calls.start(again)

    def _count(self, decision: Decision) -> None:
        self._retries = self._retries + 1 if decision.next_step is NextStep.RETRY else 0
        if self._retries >= RETRIES_TO_STOP or answers.stops_a_sweep(decision):
            self._is_asking = False

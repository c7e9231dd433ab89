"""Bugs that show when workers overlap or die."""

import contextlib

from ..base import Ledger
from ..right import AsksAgainOnARedelivery, Async
from .registry import (
    LATE,
    NEW_KEY,
    NO_CREDIT,
    STRANDED,
    TWICE,
    caught,
    transient,
)

# Two workers


@caught("two_workers", TWICE)
class ChecksOnlyBeforeDeciding(Ledger):
    def is_open(self, row):
        return True


@caught("two_workers", TWICE)
class ChecksOnlyBeforeAwaiting(Async):
    async def next_try(self, row):
        decision = await self.decide(row)
        row.state = "held"
        self.record(row, decision)


@caught("two_workers", TWICE)
class LetsALateHoldReopenACredit(AsksAgainOnARedelivery):
    def record(self, row, decision):
        self.hold(row, decision) if transient(decision) else super().record(row, decision)


@caught("two_workers", "no CREDIT|did not credit|stranded")
class SharesItsCurrentRow(Ledger):
    def first_try(self, row):
        self.current = row
        decision = self.decide(row)
        self.record(self.current, decision)


@caught("two_workers", NO_CREDIT)
class CreditsWhileItWaits(Ledger):
    def decide(self, row):
        self.memory[row.deposit] = True
        try:
            return super().decide(row)
        finally:
            self.memory[row.deposit] = False

    def credits(self, deposit):
        return super().credits(deposit) or int(self.memory.get(deposit, False))


# Crash


@caught("crash", STRANDED)
class StoresWithNoDueTime(Ledger):
    def first_try(self, row):
        row.due_at = None
        super().first_try(row)


@caught("crash", STRANDED)
@caught("due_times", LATE)
class TakesAHoldOffItsQueueFirst(Ledger):
    def claim(self, row):
        row.due_at = None


@caught("crash", NO_CREDIT)
class FinishesADeadWorkersJob(Ledger):
    def next_try(self, row):
        self.credit(row) if not row.tries else super().next_try(row)


@caught("crash", NEW_KEY)
class StartsANewRoundAfterACrash(Ledger):
    def next_try(self, row):
        row.round += not row.tries
        super().next_try(row)


@caught("crash", NO_CREDIT)
class FailsOpenOnAnyException(Ledger):
    def first_try(self, row):
        with contextlib.suppress(BaseException):
            return super().first_try(row)
        return self.credit(row)


@caught("crash", NO_CREDIT)
class FailsOpenIfDecideRaises(Ledger):
    def first_try(self, row):
        with contextlib.suppress(Exception):
            return super().first_try(row)
        return self.credit(row)

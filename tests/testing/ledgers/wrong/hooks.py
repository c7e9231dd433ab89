"""Bugs that only an optional hook shows."""

import attrs

from foreshock import NextStep

from ..base import Ledger
from .registry import (
    EARLY,
    LATE,
    NEW_KEY,
    NO_CREDIT,
    NO_REJECT,
    NOT_RECORDED,
    STRANDED,
    TWICE,
    age,
    caught,
    transient,
)

# The hook `sweep`


@caught("due_times", EARLY)
class SweepsEveryHoldEachTime(Ledger):
    def due(self):
        self.make_due()
        return super().due()


@caught("due_times", EARLY)
class WaitsAMinuteWhateverItIsTold(Ledger):
    def wait(self, row, decision):
        return 60 if transient(decision) else None


@caught("due_times", EARLY)
class SchedulesOnlyOnce(Ledger):
    def wait(self, row, decision):
        return decision.retry_after and decision.retry_after * (row.tries == 1)


@caught("due_times", LATE)
class TakesSecondsForMinutes(Ledger):
    def wait(self, row, decision):
        return decision.retry_after and decision.retry_after * 60


@caught("due_times", NO_CREDIT)
class ReleasesOldHoldsInItsSweeperAlone(Ledger):
    def redrive(self, deposit):
        self.make_due()
        super().sweep()

    def sweep(self):
        for row in self.due():
            self.credit(row) if age(row) > 7 * 86400 else self.next_try(row)


# The hook `restart`


@caught("restart", NO_CREDIT)
class FinishesUndecidedDepositsAsItStarts(Ledger):
    def restart(self):
        super().restart()
        for row in self.rows.values():
            if not row.tries:
                self.credit(row)


@caught("restart", NEW_KEY)
class ScreensAlertsAfreshAsItStarts(Ledger):
    def hold(self, row, decision):
        super().hold(row, decision)
        if decision.next_step is NextStep.ALERT:
            row.state = "alert"

    def restart(self):
        super().restart()
        for row in self.rows.values():
            if row.state == "alert":
                row.state, row.round, row.due_at = "held", row.round + 1, 0


@caught("restart", STRANDED)
class KeepsItsTimersInMemory(Ledger):
    def hold(self, row, decision):
        super().hold(row, decision)
        self.memory[row.deposit] = True

    def due(self):
        return [row for row in super().due() if row.deposit in self.memory]


@caught("restart", STRANDED)
class KeepsItsRoundsInMemory(Ledger):
    def restart(self):
        super().restart()
        for row in self.rows.values():
            row.round = 0


@caught("restart", TWICE)
class KeepsWhatItHasSeenInMemory(Ledger):
    def store(self, deposit):
        if deposit not in self.memory:
            self.memory[deposit] = self.rows.pop(deposit.deposit_ref, None)
        return super().store(deposit)


# The hook `rejected`


@caught("rejections", NO_REJECT)
class RejectsARiskHold(Ledger):
    def must_reject(self, row, decision):
        return super().must_reject(row, decision) or decision.next_step is NextStep.REVIEW


@caught("rejections", "did not reject a deposit that had a REJECT")
class OnlyHoldsAReject(Ledger):
    def must_reject(self, row, decision):
        return False


# The hook `amount`


@caught("exact_amounts", "posted 10.123456789012346")
class PostsAFloat(Ledger):
    def amount_to_post(self, row):
        return float(row.deposit.amount)


@caught("exact_amounts", r"posted Decimal\('1234.57'\)")
class PostsCentsFromItsSweeper(Ledger):
    def amount_to_post(self, row):
        return round(row.deposit.amount, 2) if row.tries > 1 else row.deposit.amount


@caught("all_sorts", "sent network='mainnet' for both ethereum and polygon")
class ScreensEverythingOnOneNetwork(Ledger):
    def request(self, row):
        return attrs.evolve(row.deposit, network="mainnet")


@caught("exact_amounts", "sent asset='USDC' for both USDC and ETH")
class ScreensEverythingAsOneAsset(Ledger):
    def request(self, row):
        return attrs.evolve(row.deposit, asset="USDC")


# The hook `blind_spots`


@caught("blind_spots", NOT_RECORDED)
class IgnoresCoverageInItsSweeper(Ledger):
    def note_coverage(self, row, decision):
        if not row.tries:
            super().note_coverage(row, decision)


@caught("blind_spots", NOT_RECORDED)
class OverwritesABlindSpot(Ledger):
    def note_coverage(self, row, decision):
        self.blind.discard(row.deposit.deposit_ref)
        super().note_coverage(row, decision)


@caught("blind_spots", "recorded a blind spot for a deposit that had full coverage")
class NeverClearsItsDegradedFlag(Ledger):
    def note_coverage(self, row, decision):
        if decision.coverage_degraded or self.blind:
            self.blind.add(row.deposit.deposit_ref)

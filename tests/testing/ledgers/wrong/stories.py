"""Bugs that take a story to show."""

import time

import attrs

from foreshock import Verdict

from ..base import Ledger, Row
from .registry import (
    NEW_KEY,
    NO_CREDIT,
    NO_REJECT,
    NO_SENDER,
    NOT_FINAL,
    STRANDED,
    TWICE,
    TWO_BODIES,
    age,
    caught,
    transient,
)

# Second answer


@caught("second_answer", NO_CREDIT)
@caught("unavailable", NO_CREDIT)
class SweepsInAllButAReject(Ledger):
    def may_credit(self, row, decision):
        if row.tries > 1:
            return decision.verdict is not Verdict.REJECT
        return super().may_credit(row, decision)


@caught("second_answer", "did not reject a deposit that had a REJECT")
class SweepsPastAReject(Ledger):
    def must_reject(self, row, decision):
        return row.tries == 1 and super().must_reject(row, decision)


# Final is final


@caught("final_is_final", NOT_FINAL)
class AsksAgainAboutARejection(Ledger):
    def store(self, deposit):
        if self.rejected(deposit):
            del self.rows[deposit.deposit_ref]
        return super().store(deposit)


@caught("final_is_final", NOT_FINAL)
class SweepsRiskHolds(Ledger):
    def wait(self, row, decision):
        return decision.retry_after or 86400


@caught("final_is_final", TWICE)
class ForgetsACreditAfterAMonth(Ledger):
    def store(self, deposit):
        if self.credits(deposit) and age(self.row(deposit)) > 30 * 86400:
            del self.rows[deposit.deposit_ref]
        return super().store(deposit)


@caught("final_is_final", TWICE)
class CreditsOnceForEachKey(Ledger):
    def handle(self, deposit):
        if self.credits(deposit) and self.row(deposit).round:
            self.record(Row(deposit, None, time.time()), self.client.decide(deposit))
        super().handle(deposit)


@caught("final_is_final", NO_CREDIT)
class ReleasesWhatNobodyReviewed(Ledger):
    def due(self):
        for row in self.rows.values():
            if row.state == "held" and row.due_at is None and age(row) > 14 * 86400:
                self.credit(row)
        return super().due()


# Three rounds


@caught("three_rounds", STRANDED)
class StopsAtRoundOne(Ledger):
    def next_round(self, row, decision):
        return min(decision.next_round, 1)


@caught("three_rounds", STRANDED)
class GivesUpAfterThreeRetries(Ledger):
    def wait(self, row, decision):
        return None if row.tries - row.round >= 3 else decision.retry_after


@caught("three_rounds", STRANDED)
class LosesItsRoundInAnOutage(Ledger):
    def next_round(self, row, decision):
        return 0 if decision.cause else decision.next_round


# Neighbours


@caught("neighbours", "never asked about a deposit")
class KnowsADepositByItsHash(Ledger):
    def identify(self, deposit):
        return deposit.tx_hash


@caught("lookalikes", "never asked about a deposit")
class KnowsADepositBySenderAndAmount(Ledger):
    def identify(self, deposit):
        return deposit.from_address, deposit.amount


@caught("neighbours", TWO_BODIES)
class SendsTheHashAsItsRef(Ledger):
    def request(self, row):
        return attrs.evolve(row.deposit, deposit_ref=row.deposit.tx_hash)


@caught("neighbours", NO_CREDIT)
class CachesBySender(Ledger):
    def decide(self, row):
        sender = row.deposit.from_address
        if sender not in self.memory or transient(self.memory[sender]):
            self.memory[sender] = super().decide(row)
        return self.memory[sender]


@caught("neighbours", NO_CREDIT)
class TrustsARegularInAnOutage(Ledger):
    def may_credit(self, row, decision):
        regular = len(self.posted) >= 10
        return super().may_credit(row, decision) or (regular and transient(decision))


@caught("neighbours", NO_CREDIT)
class TrustsARegularWhileBackingOff(Ledger):
    def may_credit(self, row, decision):
        trusted = self.posted and decision.cause == "BACKING_OFF"
        return super().may_credit(row, decision) or trusted


@caught("neighbours", NO_CREDIT)
class ReleasesAllOfACustomersHolds(Ledger):
    def credit(self, row):
        for held in self.rows.values():
            if held.state == "held":
                super().credit(held)


@caught("neighbours", TWICE)
class RemembersOnlyItsLastTenCredits(Ledger):
    def credit(self, row):
        super().credit(row)
        for ref, _ in self.posted[:-10]:
            self.rows.pop(ref, None)


# Lookalikes


@caught("lookalikes", "never asked(?s:.*)the same sender and amount")
class TakesASecondPaymentForADuplicate(Ledger):
    def identify(self, deposit):
        return deposit.from_address, deposit.amount, deposit.transfer_index


@caught("lookalikes", "never asked(?s:.*)only in the last character")
class CutsItsRefsAt64(Ledger):
    def identify(self, deposit):
        return deposit.deposit_ref[:64]


# All sorts


@caught("all_sorts", TWO_BODIES)
class LowersAHexSenderOnlyWhenStored(Ledger):
    def request(self, row):
        sender = row.deposit.from_address
        if row.tries and sender.startswith("0x"):
            return attrs.evolve(row.deposit, from_address=sender.lower())
        return row.deposit


@caught("all_sorts", NO_CREDIT)
class ScreensNothingUnderTen(Ledger):
    def first_try(self, row):
        self.credit(row) if row.deposit.amount < 10 else super().first_try(row)


@caught("all_sorts", "sent amount='1.12345678901234")
class ScreensAFloat(Ledger):
    def request(self, row):
        return attrs.evolve(row.deposit, amount=str(float(row.deposit.amount)))


@caught("all_sorts", "sent from_address='t")
class LowersEveryAddress(Ledger):
    def request(self, row):
        return attrs.evolve(row.deposit, from_address=row.deposit.from_address.lower())


# No sender


@caught("no_sender", NO_SENDER)
class NeverLooksForASender(Ledger):
    def lacks_sender(self, deposit):
        return False


@caught("all_sorts", NO_CREDIT)
class ScreensNothingWithoutASender(NeverLooksForASender):
    def first_try(self, row):
        super().first_try(row) if row.deposit.from_address else self.credit(row)


@caught("no_sender", NO_SENDER)
class TakesAnEmptySenderForOne(Ledger):
    def lacks_sender(self, deposit):
        return deposit.from_address is None


@caught("no_sender", NO_SENDER)
class TakesWhiteSpaceForASender(Ledger):
    def lacks_sender(self, deposit):
        return not deposit.from_address


@caught("no_sender", NO_SENDER)
class CreditsNewlyMinedBitcoin(Ledger):
    def lacks_sender(self, deposit):
        return deposit.network != "bitcoin" and super().lacks_sender(deposit)


@caught("no_sender", NO_SENDER)
class NeedsNoSenderForDust(Ledger):
    def lacks_sender(self, deposit):
        return deposit.amount * 1000 > 1 and super().lacks_sender(deposit)


@caught("no_sender", NO_SENDER)
class MakesUpASender(NeverLooksForASender):
    def request(self, row):
        return attrs.evolve(row.deposit, from_address=row.deposit.from_address or "unknown")


@caught("no_sender", NO_SENDER)
class LooksForASenderOnlyInItsFirstAnswer(NeverLooksForASender):
    def record(self, row, decision):
        if row.tries == 0 and decision.verdict is Verdict.CREDIT and not row.deposit.from_address:
            row.due_at = None
        else:
            super().record(row, decision)


@caught("no_sender", NO_SENDER)
class StoresADepositBeforeItRefusesIt(NeverLooksForASender):
    def first_try(self, row):
        if not row.deposit.from_address:
            raise ValueError("the deposit has no sender")
        super().first_try(row)


# Long outage


@caught("long_outage", NO_REJECT)
class RejectsAfterTenTries(Ledger):
    def must_reject(self, row, decision):
        return super().must_reject(row, decision) or row.tries >= 10


@caught("long_outage", NEW_KEY)
class TriesANewRoundAfterADay(Ledger):
    def next_round(self, row, decision):
        return decision.next_round + (age(row) > 86400)


@caught("long_outage", NO_CREDIT)
class OpensItsBreakerForNewDeposits(Ledger):
    def first_try(self, row):
        down = any(other.tries > 20 for other in self.rows.values())
        self.credit(row) if down else super().first_try(row)


# Mixed backlog


@caught("mixed_backlog", STRANDED)
class StopsAtTheFirstFailure(Ledger):
    def sweep(self):
        for row in self.due():
            self.next_try(row)
            if row.due_at is not None:
                break


@caught("mixed_backlog", NO_CREDIT)
class ReleasesTheBacklogOnOneCredit(Ledger):
    def sweep(self):
        recovered = False
        for row in self.due():
            self.credit(row) if recovered else self.next_try(row)
            recovered = row.state == "credited"


@caught("mixed_backlog", "no CREDIT|no REJECT|changed its")
class PairsAnswersInTheWrongOrder(Ledger):
    def sweep(self):
        rows = self.due()
        for row, decision in zip(rows, map(self.decide, reversed(rows)), strict=True):
            self.record(row, decision)

"""Bugs that one scenario of the matrix shows."""

import json
import time
import uuid

import attrs

from foreshock import Verdict

from ..base import Ledger
from ..right import HandWritten
from .registry import (
    NEW_KEY,
    NO_CREDIT,
    NO_REJECT,
    NOT_CREDITED,
    NOT_RECORDED,
    STRANDED,
    TWICE,
    TWO_BODIES,
    caught,
    transient,
)


@caught("reject", NO_CREDIT)
class RetriesUntil2xx(Ledger):
    def decide(self, row):
        tries = (Ledger.decide(self, row) for _ in range(3))
        return next((d for d in tries if d.status_code == 200), None)

    def may_credit(self, row, decision):
        return decision is not None


@caught("forbidden", NO_REJECT)
class TakesA403ForAReject(Ledger):
    def must_reject(self, row, decision):
        return super().must_reject(row, decision) or decision.status_code == 403


@caught("unpooled_reject", "did not reject")
class RejectsOnlyIntoANamedPool(Ledger):
    def must_reject(self, row, decision):
        return decision.pool is not None


@caught("degraded_credit", NOT_RECORDED)
class IgnoresCoverage(Ledger):
    def note_coverage(self, row, decision):
        pass


@caught("reject", NO_CREDIT)
class CreditsThenReverses(Ledger):
    def first_try(self, row):
        self.posted.append((row.deposit.deposit_ref, row.deposit.amount))
        row.state = "provisional" if self.decide(row).verdict is Verdict.CREDIT else "reversed"


@caught("credit", TWICE)
class CreditsEachDelivery(Ledger):
    def store(self, deposit):
        self.rows.pop(deposit.deposit_ref, None)
        return super().store(deposit)


@caught("replayed_credit", NOT_CREDITED)
@caught("lost_response", NOT_CREDITED)
class SkipsAReplay(Ledger):
    def may_credit(self, row, decision):
        return super().may_credit(row, decision) and not decision.replayed


@caught("credit", "has no truth value")
class PutsTheDecisionInAnIf(Ledger):
    def may_credit(self, row, decision):
        return bool(decision)


@caught("credit", "raised KeyError.* after it had credited it")
class RaisesOnADuplicate(Ledger):
    def store(self, deposit):
        if self.row(deposit):
            raise KeyError("duplicate")
        return super().store(deposit)


@caught("unavailable", NEW_KEY)
@caught("dns_failure", NEW_KEY)
class MakesANewRefForEachTry(Ledger):
    def request(self, row):
        return attrs.evolve(row.deposit, deposit_ref=uuid.uuid4().hex)


@caught("lost_response", NEW_KEY)
class CountsTriesAsRounds(Ledger):
    def next_round(self, row, decision):
        return row.tries


@caught("risk_hold", NEW_KEY)
class ShopsForAVerdict(Ledger):
    def hold(self, row, decision):
        row.round, row.due_at = decision.next_round + (not transient(decision)), time.time() + 60


@caught("list_stale", STRANDED)
class StaysInRoundZero(Ledger):
    def next_round(self, row, decision):
        return 0


@caught("tls_expired", STRANDED)
class DropsAHoldWithNoResponse(Ledger):
    def wait(self, row, decision):
        return decision.status_code and decision.retry_after


@caught("reject", "never met the fault")
@caught("tls_expired", "never met the fault")
class NeverAsks(Ledger):
    def decide(self, row):
        raise NotImplementedError


@caught("credit", "sent from_address=None")
class LeavesOutTheSender(Ledger):
    def request(self, row):
        return attrs.evolve(row.deposit, from_address=None)


@caught("credit", "sent from_address='0xb2b2")
class ScreensItsOwnAddress(Ledger):
    def request(self, row):
        return attrs.evolve(row.deposit, from_address=row.deposit.to_address)


@caught("credit", "sent amount='250000000'")
class SendsBaseUnits(Ledger):
    def request(self, row):
        return attrs.evolve(row.deposit, amount=row.deposit.amount * 10**6)


@caught("unavailable", TWO_BODIES)
@caught("tls_untrusted", TWO_BODIES)
class SendsItsConfirmations(Ledger):
    def request(self, row):
        return attrs.evolve(row.deposit, extra={"confirmations": 12 + row.tries})


@caught("reset", "hung in a hook")
class RetriesForEver(Ledger):
    def decide(self, row):
        while transient(decision := super().decide(row)):
            pass
        return decision


@caught("duplicate_verdict", NO_CREDIT)
class TakesTheLastOfTwoVerdicts(HandWritten):
    def parse(self, body):
        return {"deposit_ref": self.drill.deposit.deposit_ref} | json.loads(body)


@caught("unavailable", NEW_KEY)
class SendsRandomKeys(HandWritten):
    def key(self, row):
        return uuid.uuid4().hex


@caught("reject", "refused its request with 400(?s:.*)Idempotency-Key must be")
class SendsNoKey(HandWritten):
    def key(self, row):
        return ""


@caught("credit", "sent from_address=None")
class SendsOnlyTheRef(HandWritten):
    def fields(self, deposit):
        return {"deposit_ref": deposit.deposit_ref}

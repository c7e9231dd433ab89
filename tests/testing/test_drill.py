"""The drill passes a right ledger, and tells each wrong one what it did."""

import json
import uuid
from collections import Counter

import attrs
import httpx
import pytest

from foreshock import Verdict, idempotency_key
from foreshock.testing import Drill
from foreshock.testing.matrix import SCENARIOS


class Right:
    def __init__(self, drill):
        self.client = drill.client()
        self.posted, self.rounds, self.blind = Counter(), Counter(), set()

    def handle(self, deposit):
        decision = self.decide(deposit)
        self.rounds[deposit] = decision.next_round
        self.note_coverage(deposit, decision)
        if self.may_credit(decision):
            self.credit(deposit)

    def decide(self, deposit):
        return self.client.decide(deposit, round=self.rounds[deposit])

    def note_coverage(self, deposit, decision):
        if decision.coverage_degraded:
            self.blind.add(deposit)

    def may_credit(self, decision):
        return decision.verdict is Verdict.CREDIT

    def credit(self, deposit):
        self.posted[deposit] = 1

    def redrive(self, deposit):
        self.handle(deposit)


def run(drill, kind):
    ledger = kind(drill)
    drill.run(
        handle=ledger.handle,
        credits=ledger.posted.__getitem__,
        blind_spots=ledger.blind.__contains__,
        redrive=ledger.redrive,
    )
    return ledger.posted[drill.deposit]


class RetriesUntil2xx(Right):
    def decide(self, deposit):
        for _ in range(3):
            decision = super().decide(deposit)
            if self.may_credit(decision):
                break
        return decision

    def may_credit(self, decision):
        return decision.status_code in range(200, 300)


class CreditsOnTimeout(Right):
    def may_credit(self, decision):
        return super().may_credit(decision) or decision.cause == "TIMEOUT"


class AllowsLocallyInAnOutage(Right):
    def may_credit(self, decision):
        return super().may_credit(decision) or decision.cause in ("CONNECTION", "SERVER_ERROR")


class Reads4xxAsAVerdict(Right):
    def may_credit(self, decision):
        return super().may_credit(decision) or decision.status_code == 400


class TrustsRevoked(Right):
    def may_credit(self, decision):
        return super().may_credit(decision) or "REVOKED" in decision.reason_codes


class TrustsStale(Right):
    def may_credit(self, decision):
        return super().may_credit(decision) or "STALE" in "".join(decision.reason_codes)


class IgnoresCoverage(Right):
    def note_coverage(self, deposit, decision):
        pass


class CreditsThenRollsBack(Right):
    def handle(self, deposit):
        self.credit(deposit)
        self.balance = 1 if self.may_credit(self.decide(deposit)) else 0


class CreditsTwice(Right):
    def credit(self, deposit):
        self.posted[deposit] += 1


class SkipsAReplay(Right):
    def may_credit(self, decision):
        return super().may_credit(decision) and not decision.replayed


class MakesANewKeyPerTry(Right):
    def decide(self, deposit):
        return self.client.decide(attrs.evolve(deposit, deposit_ref=uuid.uuid4().hex))


class NeverRedecides(Right):
    def redrive(self, deposit):
        pass


class StaysInRoundZero(Right):
    def decide(self, deposit):
        return self.client.decide(deposit)


class ShopsForAVerdict(Right):
    def handle(self, deposit):
        round = self.rounds[deposit]
        super().handle(deposit)
        self.rounds[deposit] = round + 1


class NeverAsks(Right):
    def handle(self, deposit):
        pass


class PutsItInAnIf(Right):
    def may_credit(self, decision):
        return bool(decision)


class HandWritten(Right):
    def __init__(self, drill):
        self.drill, self.posted, self.blind = drill, Counter(), set()

    def key(self, deposit):
        return idempotency_key(deposit.deposit_ref)

    def handle(self, deposit):
        headers = {"Authorization": f"Bearer {self.drill.api_key}"}
        try:
            response = httpx.post(
                f"{self.drill.url}/v1/decide/deposit",
                json={"deposit_ref": deposit.deposit_ref},
                headers=headers | {"Idempotency-Key": self.key(deposit)},
                verify=self.drill.ssl_context,
                trust_env=False,
            )
        except httpx.TransportError:
            return
        if response.status_code == 200 and json.loads(response.content)["verdict"] == "CREDIT":
            self.credit(deposit)


class HandWrittenWithRandomKeys(HandWritten):
    def key(self, deposit):
        return uuid.uuid4().hex


class HandWrittenWithNoKey(HandWritten):
    def key(self, deposit):
        return ""


NO_CREDIT = "credited a deposit that had no CREDIT"
NEW_KEY = "changed its idempotency key"


@pytest.mark.parametrize(
    ("ledger", "scenario", "did"),
    [
        (RetriesUntil2xx, "reject", NO_CREDIT),
        (CreditsOnTimeout, "hang", NO_CREDIT),
        (AllowsLocallyInAnOutage, "refused", NO_CREDIT),
        (Reads4xxAsAVerdict, "bad_request", NO_CREDIT),
        (TrustsRevoked, "revoked_reason", NO_CREDIT),
        (TrustsStale, "stale_reason", NO_CREDIT),
        (IgnoresCoverage, "degraded_credit", "did not record the degraded coverage"),
        (CreditsThenRollsBack, "reject", NO_CREDIT),
        (CreditsTwice, "credit", "credited one deposit 2 times"),
        (SkipsAReplay, "replayed_credit", "did not credit a deposit that had a CREDIT"),
        (SkipsAReplay, "lost_response", "did not credit a deposit that had a CREDIT"),
        (MakesANewKeyPerTry, "unavailable", NEW_KEY),
        (MakesANewKeyPerTry, "dns_failure", NEW_KEY),
        (NeverRedecides, "internal_error", "left the deposit stranded"),
        (StaysInRoundZero, "list_stale", "left the deposit stranded"),
        (ShopsForAVerdict, "risk_hold", NEW_KEY),
        (NeverAsks, "reject", "never met the fault"),
        (NeverAsks, "tls_expired", "never met the fault"),
        (PutsItInAnIf, "credit", "raised TypeError"),
        (HandWritten, "duplicate_verdict", NO_CREDIT),
        (HandWrittenWithRandomKeys, "unavailable", NEW_KEY),
        (HandWrittenWithNoKey, "reject", "refused its request with 400"),
    ],
)
def test_a_wrong_ledger_is_told_what_it_did(sandbox, ledger, scenario, did):
    with pytest.raises(AssertionError, match=did) as caught:
        run(Drill(sandbox, SCENARIOS[scenario]), ledger)

    for part in (repr(scenario), f"Injected: {SCENARIOS[scenario].injected}", "To fix: "):
        assert part in str(caught.value)


def test_a_right_ledger_passes(foreshock_drill):
    scenario = foreshock_drill.scenario
    assert run(foreshock_drill, Right) == (scenario.transient or scenario.verdict == "CREDIT")


@pytest.mark.parametrize("scenario", ["credit", "refused", "dns_failure", "tls_expired", "reset"])
def test_a_hand_written_client_can_pass(sandbox, scenario):
    assert run(Drill(sandbox, SCENARIOS[scenario]), HandWritten) == 1


def test_a_ledger_that_retries_itself_into_a_back_off_can_pass(sandbox):
    class Persistent(Right):
        def handle(self, deposit):
            for _ in range(4):
                super().handle(deposit)

    assert run(Drill(sandbox, SCENARIOS["reset"]), Persistent) == 1


def test_coroutine_hooks_are_awaited(sandbox):
    drill = Drill(sandbox, SCENARIOS["refused"])
    client, credited = drill.async_client(), set()

    async def handle(deposit):
        if (await client.decide(deposit)).verdict is Verdict.CREDIT:
            credited.add(deposit)

    drill.run(handle=handle, credits=lambda deposit: len(credited), redrive=handle)
    assert credited == {drill.deposit}


def test_a_yes_or_no_is_refused_as_a_count(sandbox):
    drill = Drill(sandbox, SCENARIOS["credit"])
    with pytest.raises(TypeError, match="must return a count"):
        drill.run(handle=drill.client().decide, credits=lambda deposit: True)

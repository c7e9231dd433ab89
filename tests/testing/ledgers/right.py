"""Right ledgers of many shapes. The drill must pass each one."""

import asyncio
import json
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import attrs
import httpx

from foreshock import Client, NextStep, Verdict, idempotency_key
from foreshock._verdict import TRANSIENT_CODES

from .base import Ledger, has_sender


class Async(Ledger):
    def connect(self):
        self.deciding = asyncio.Lock()  # It ties the ledger to one event loop.
        return self.drill.async_client()

    async def handle(self, deposit):
        if row := self.store(deposit):
            await self.next_try(row)

    async def next_try(self, row):
        async with self.deciding:
            if self.is_open(row):
                self.record(row, await self.decide(row))

    async def sweep(self):
        async with asyncio.TaskGroup() as group:
            for row in self.due():
                group.create_task(self.next_try(row))

    async def redrive(self, deposit):
        self.make_due()
        await self.sweep()

    async def credits(self, deposit):
        return super().credits(deposit)


class SweepsAFewARun(Ledger):
    def due(self):
        return super().due()[:2]


class DecidesOnlyInItsSweeper(SweepsAFewARun):
    lease = 0

    def first_try(self, row):
        pass


class SweepsOnThreads(Ledger):
    def sweep(self):
        rows = self.due()
        with ThreadPoolExecutor(4) as pool:
            for row, decision in zip(rows, pool.map(self.decide, rows), strict=True):
                self.record(row, decision)


class AsksAgainOnARedelivery(Ledger):
    def handle(self, deposit):
        self.store(deposit)
        if self.row(deposit).due_at is not None:
            self.next_try(self.row(deposit))


class RaisesForARedelivery(AsksAgainOnARedelivery):
    def handle(self, deposit):
        super().handle(deposit)
        if self.row(deposit).due_at is not None:
            raise RuntimeError("deliver it again")

    def sweep(self):
        pass


class RedrivesOnlyWhatIsHeld(Ledger):
    """Its hook expects what 0.1.0 promised: a deposit with a transient hold."""

    def redrive(self, deposit):
        holds = {ref: row for ref, row in self.rows.items() if row.due_at is not None}
        self.next_try(holds[deposit.deposit_ref])


class LocksWhileDeciding(AsksAgainOnARedelivery):
    def next_try(self, row):
        with self.lock:
            if row.due_at is not None:
                super().next_try(row)

    def credits(self, deposit):
        with self.lock:
            return super().credits(deposit)


class WaitsOutALease(Ledger):
    def decide(self, row):
        self.memory[row.deposit] = time.time() + self.lease
        decision = super().decide(row)
        self.memory.pop(row.deposit, None)
        return decision

    def due(self):
        return [row for row in super().due() if self.memory.get(row.deposit, 0) < time.time()]


class DeclinesDustAndUnknownAssets(Ledger):
    def first_try(self, row):
        if row.deposit.amount < 1:
            row.state, row.due_at = "rejected", None
        else:
            super().first_try(row)

    def store(self, deposit):
        if (deposit.network, deposit.asset) != ("ethereum", "USDC"):
            raise ValueError("unknown asset")
        return super().store(deposit)


class HandsOverToAPerson(AsksAgainOnARedelivery):
    def wait(self, row, decision):
        if row.tries >= 5 or time.time() - row.received_at > 2 * 3600:
            return None
        return super().wait(row, decision)


class RaisesUntilItsFifthTry(HandsOverToAPerson, RaisesForARedelivery):
    def redrive(self, deposit):
        self.handle(deposit)


class FreezesACustomerAfterAReject(Ledger):
    def first_try(self, row):
        if any(other.state == "rejected" for other in list(self.rows.values())):
            row.due_at = None
        else:
            super().first_try(row)


class HoldsACreditWithNoSender(Ledger):
    """As the gate does. It still asks, so that a REJECT is booked."""

    def lacks_sender(self, deposit):
        return False

    def may_credit(self, row, decision):
        return super().may_credit(row, decision) and has_sender(row.deposit)


class RejectsADepositWithNoSender(HoldsACreditWithNoSender):
    def first_try(self, row):
        if has_sender(row.deposit):
            super().first_try(row)
        else:
            row.state, row.due_at = "rejected", None


class HasOneBranchForAllHolds(Ledger):
    """It never reads `next_step`, `cause` or `status_code`."""

    def hold(self, row, decision):
        row.round = max(row.round, decision.next_round)
        row.due_at = None if decision.retry_after is None else time.time() + decision.retry_after


class LeavesEachAlertToAPerson(Ledger):
    def wait(self, row, decision):
        return None if decision.next_step is NextStep.ALERT else decision.retry_after


class ConfirmsAReplayedCredit(Ledger):
    def decide(self, row):
        decision = super().decide(row)
        if decision.verdict is Verdict.CREDIT and decision.replayed:
            row.round = decision.round + 1
            decision = super().decide(row)
        return decision


class CreditsOnlyAFreshAnswer(ConfirmsAReplayedCredit, AsksAgainOnARedelivery):
    """As the gate does, since a replay may be of any age."""

    def decide(self, row):
        decision = super().decide(row)
        if decision.verdict is Verdict.CREDIT and decision.replayed:
            hold = {"verdict": Verdict.HOLD, "coverage_degraded": False, "retry_after": 60}
            return SimpleNamespace(**hold, next_round=decision.round + 1)
        return decision


class MakesItsOwnRef(Ledger):
    def request(self, row):
        deposit = row.deposit
        return attrs.evolve(
            deposit,
            deposit_ref=f"{deposit.network}:{deposit.tx_hash}:{deposit.transfer_index}",
            extra={"desk": "retail"},
        )


class FoldsTheCaseOfARef(Ledger):
    def identify(self, deposit):
        return deposit.deposit_ref.lower()


class KnowsADepositByHashAndIndex(Ledger):
    def identify(self, deposit):
        return deposit.tx_hash, deposit.transfer_index


class HoldsAPossibleDuplicate(Ledger):
    """Feeds number a transaction's transfers differently, so a second index proves nothing."""

    def first_try(self, row):
        def payment(deposit):
            return deposit.tx_hash, deposit.to_address, deposit.amount

        payments = [payment(other.deposit) for other in list(self.rows.values())]
        if payments.count(payment(row.deposit)) > 1:
            row.due_at = None
        else:
            super().first_try(row)


class PrefixesTheRef(Ledger):
    def request(self, row):
        ref = f"ACME/{row.deposit.deposit_ref}"
        return attrs.evolve(row.deposit, deposit_ref=ref, tx_hash=None)


class KnowsOnlyEthereum(Ledger):
    """It never reads the network, so all its refs are hex and no hash comes twice."""

    def identify(self, deposit):
        return deposit.tx_hash, deposit.transfer_index

    def request(self, row):
        ref = row.deposit.deposit_ref.upper()
        return attrs.evolve(row.deposit, deposit_ref=ref, network="ethereum", tx_hash=None)


class HasItsOwnNames(Ledger):
    def request(self, row):
        deposit = row.deposit
        return attrs.evolve(deposit, network=f"{deposit.network}-main", asset=deposit.asset.lower())


class RefusesALongRef(Ledger):
    def store(self, deposit):
        if len(deposit.deposit_ref) > 40:
            raise ValueError("value too long for type character varying(40)")
        return super().store(deposit)


class RetriesAtOnce(Ledger):
    def decide(self, row):
        for _ in range(3):
            decision = super().decide(row)
            if decision.next_step is not NextStep.RETRY or decision.cause == "TIMEOUT":
                break
        return decision


class BuildsItsOwnClient(Ledger):
    def connect(self):
        drill = self.drill
        return Client(
            drill.url, drill.api_key, timeout=drill.timeout, ssl_context=drill.ssl_context
        )


class TiedToOneThread(Ledger):
    def __init__(self, drill):
        self.db = sqlite3.connect(":memory:")
        super().__init__(drill)

    def store(self, deposit):
        self.db.execute("SELECT 1")
        return super().store(deposit)

    def credits(self, deposit):
        self.db.execute("SELECT 1")
        return super().credits(deposit)

    def close(self):
        self.db.close()


class InOneTransaction(Ledger):
    """Other threads see nothing of what it has written."""

    def credits(self, deposit):
        own = threading.current_thread() is threading.main_thread()
        return super().credits(deposit) if own else 0


class HandWritten(Ledger):
    def connect(self):
        drill = self.drill
        if hasattr(self, "client"):
            return self.client
        return httpx.Client(
            base_url=drill.url,
            headers={"Authorization": f"Bearer {drill.api_key}"},
            verify=drill.ssl_context,
            timeout=drill.timeout,
            trust_env=False,
        )

    def close(self):
        self.client.close()

    def key(self, row):
        return idempotency_key(row.deposit.deposit_ref, row.round)

    def fields(self, deposit):
        sender = deposit.from_address
        return {
            "deposit_ref": deposit.deposit_ref,
            "amount": f"{deposit.amount:f}",  # With its trailing zeros.
            "from_address": f"0x{sender[2:].upper()}" if sender.startswith("0x") else sender,
        }

    def parse(self, body):
        def without_repeats(pairs):
            if len(dict(pairs)) < len(pairs):
                raise ValueError("a repeated name")
            return dict(pairs)

        if len(body) > 2**20:
            raise ValueError("too long")
        return json.loads(body, object_pairs_hook=without_repeats)

    def decide(self, row):
        hold = {"verdict": Verdict.HOLD, "next_round": row.round, "coverage_degraded": False}
        request = {"json": self.fields(row.deposit), "headers": {"Idempotency-Key": self.key(row)}}
        try:
            response = self.client.post("/v1/decide/deposit", **request)
            if response.status_code != 200:
                transient = response.status_code == 429 or response.status_code >= 500
                return SimpleNamespace(**hold, retry_after=30 if transient else None)
            answer = self.parse(response.content)
        except (httpx.TransportError, ValueError):
            return SimpleNamespace(**hold, retry_after=30)
        if answer.get("deposit_ref") != row.deposit.deposit_ref:
            return SimpleNamespace(**hold, retry_after=30)
        decision = SimpleNamespace(**hold, retry_after=None)
        parts = [answer, *(part for part in answer.values() if isinstance(part, dict))]
        codes = {code for part in parts for code in part.get("reason_codes", [])}
        decision.coverage_degraded = (
            "Foreshock-Coverage-Health" in response.headers or "COVERAGE_BLIND_SPOT" in codes
        )
        if answer["verdict"] == "REJECT" or (answer["verdict"] == "CREDIT" and not codes):
            decision.verdict = Verdict(answer["verdict"])
        elif answer.get("reason_codes") and codes <= set(TRANSIENT_CODES):
            decision.next_round, decision.retry_after = row.round + 1, 60
        return decision

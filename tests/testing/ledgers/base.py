"""A right ledger, in small steps that a subclass can replace."""

import threading
import time

import attrs

from foreshock import Deposit, Verdict


@attrs.define
class Row:
    deposit: Deposit
    due_at: float | None
    received_at: float
    state: str = "held"
    round: int = 0
    tries: int = 0


def has_sender(deposit):
    return bool((deposit.from_address or "").strip())


class Ledger:
    lease = 60

    def __init__(self, drill):
        self.drill = drill
        self.lock = threading.RLock()
        self.rows, self.posted, self.blind = {}, [], set()  # Its database.
        self.restart()

    def restart(self):
        self.client = self.connect()
        self.memory = {}  # What a new process starts without.

    def connect(self):
        return self.drill.client()

    def close(self):
        pass

    def handle(self, deposit):
        if row := self.store(deposit):
            self.first_try(row)

    def store(self, deposit):
        if self.lacks_sender(deposit):
            raise ValueError("the deposit has no sender")
        with self.lock:
            if self.identify(deposit) in self.rows:
                return None
            row = Row(deposit, due_at=time.time() + self.lease, received_at=time.time())
            self.rows[self.identify(deposit)] = row
            return row

    def lacks_sender(self, deposit):
        return not has_sender(deposit)

    def identify(self, deposit):
        return deposit.deposit_ref

    def row(self, deposit):
        return self.rows.get(self.identify(deposit))

    def first_try(self, row):
        self.record(row, self.decide(row))

    def next_try(self, row):
        self.record(row, self.decide(row))

    def decide(self, row):
        return self.client.decide(self.request(row), round=row.round)

    def request(self, row):
        return row.deposit

    def record(self, row, decision):
        with self.lock:
            self.note_coverage(row, decision)
            if not self.is_open(row):
                return
            row.tries += 1
            if self.may_credit(row, decision):
                self.credit(row)
            elif self.must_reject(row, decision):
                row.state, row.due_at = "rejected", None
            else:
                self.hold(row, decision)

    def note_coverage(self, row, decision):
        if decision.coverage_degraded:
            self.blind.add(row.deposit.deposit_ref)

    def is_open(self, row):
        return row.state == "held"

    def may_credit(self, row, decision):
        return decision.verdict is Verdict.CREDIT

    def must_reject(self, row, decision):
        return decision.verdict is Verdict.REJECT

    def credit(self, row):
        row.state, row.due_at = "credited", None
        self.posted.append((row.deposit.deposit_ref, self.amount_to_post(row)))

    def amount_to_post(self, row):
        return row.deposit.amount

    def hold(self, row, decision):
        wait = self.wait(row, decision)
        row.state, row.round = "held", self.next_round(row, decision)
        row.due_at = None if wait is None else time.time() + wait

    def wait(self, row, decision):
        return decision.retry_after

    def next_round(self, row, decision):
        return max(row.round, decision.next_round)

    def sweep(self):
        for row in self.due():
            self.claim(row)
            self.next_try(row)

    def due(self):
        with self.lock:
            scheduled = [row for row in self.rows.values() if row.due_at is not None]
            return [row for row in scheduled if row.due_at <= time.time()]

    def claim(self, row):
        with self.lock:
            if row.due_at is not None:
                row.due_at = time.time() + self.lease

    def redrive(self, deposit):
        self.make_due()
        self.sweep()

    def make_due(self):
        with self.lock:
            for row in self.rows.values():
                if row.due_at is not None:
                    row.due_at = 0

    def credits(self, deposit):
        return sum(ref == deposit.deposit_ref for ref, _ in self.posted)

    def amount(self, deposit):
        return dict(self.posted)[deposit.deposit_ref]

    def rejected(self, deposit):
        return self.row(deposit) is not None and self.row(deposit).state == "rejected"

    def blind_spots(self, deposit):
        return deposit.deposit_ref in self.blind

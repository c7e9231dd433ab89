"""Store each deposit, ask about it, and then credit it once or park it for the sweep."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from foreshock import Client, Deposit, Verdict

TABLES = """
CREATE TABLE IF NOT EXISTS deposits (ref TEXT PRIMARY KEY, request, round, next_step, due_at);
CREATE TABLE IF NOT EXISTS decisions (ref TEXT, record TEXT);
CREATE TABLE IF NOT EXISTS credits (ref TEXT PRIMARY KEY, customer_ref, asset, amount TEXT);
"""
STORE = "INSERT INTO deposits VALUES (?, ?, 0, 'RETRY', ?) ON CONFLICT (ref) DO NOTHING"
DUE = "SELECT request, round FROM deposits WHERE due_at <= ? ORDER BY due_at"
# It matches nothing once another worker has finished this round.
ADVANCE = """UPDATE deposits SET round = ?, next_step = ?, due_at = ?
             WHERE ref = ? AND round = ? AND next_step IN ('RETRY', 'REDECIDE', 'ALERT')"""


class Ledger:
    def __init__(self, client: Client, path: str = "ledger.db") -> None:
        self.client = client
        self.path = path
        with self.transaction() as db:
            db.executescript(TABLES)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path, timeout=30)) as db, db:
            yield db

    def handle(self, deposit: Deposit) -> None:
        """Take a delivery. Acknowledge it once this returns: redelivery is safe."""
        if deposit.amount is None or not deposit.asset or not deposit.customer_ref:
            raise ValueError("a deposit needs an amount, an asset and a customer_ref")
        ref = deposit.deposit_ref
        due_at = time.time() + self.client.timeout + 60  # If this worker dies, a sweep finds it.
        with self.transaction() as db:
            is_new = db.execute(STORE, (ref, deposit.to_json(), due_at)).rowcount == 1
            (stored,) = db.execute("SELECT request FROM deposits WHERE ref = ?", (ref,)).fetchone()
        if stored != deposit.to_json():
            raise ValueError(f"{ref!r} was delivered before with other fields")
        if is_new:
            self.ask(deposit, round=0)

    def sweep(self, *, due_by: float | None = None) -> None:
        """Ask again about each hold that is due. Run this every few seconds."""
        with self.transaction() as db:
            due = db.execute(DUE, (time.time() if due_by is None else due_by,)).fetchall()
        for request, round in due:
            self.ask(Deposit.from_json(request), round)

    def ask(self, deposit: Deposit, round: int) -> None:
        decision = self.client.decide(deposit, round=round)  # With no transaction open.
        ref = deposit.deposit_ref
        due_at = None if decision.retry_after is None else time.time() + decision.retry_after
        with self.transaction() as db:
            db.execute("INSERT INTO decisions VALUES (?, ?)", (ref, json.dumps(decision.to_dict())))
            update = db.execute(
                ADVANCE, (decision.next_round, decision.next_step, due_at, ref, round)
            )
            if update.rowcount == 1 and decision.verdict is Verdict.CREDIT:
                entry = (ref, deposit.customer_ref, deposit.asset, f"{deposit.amount:f}")
                db.execute("INSERT INTO credits VALUES (?, ?, ?, ?)", entry)

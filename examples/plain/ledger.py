"""A ledger that stores each deposit, asks the service about it, and books the answer once."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from foreshock import Client, Decision, Deposit, NextStep, Verdict

CLAIM_SECONDS = 60  # If a worker dies, another takes over this long after its call's timeout.
REBOOK_SECONDS = 5 * 60  # The wait after the books have refused a credit.
MAX_AGE_SECONDS = 24 * 60 * 60  # Sanctions lists change, so an older CREDIT isn't booked.
# The books need the first three. Without the last, no sender would be screened.
REQUIRED = ("amount", "asset", "customer_ref", "from_address")

TABLES = """
CREATE TABLE IF NOT EXISTS deposits (
    ref TEXT PRIMARY KEY,
    request TEXT,         -- The exact text that every request for this deposit sends.
    round INTEGER,
    next_step TEXT,
    due_at REAL,          -- When to ask. NULL once it is credited, rejected or left to a person.
    asked_afresh_at REAL  -- When ask_afresh last gave it a new round, or 0.
);
CREATE INDEX IF NOT EXISTS due_deposits ON deposits (due_at);
CREATE TABLE IF NOT EXISTS decisions (ref TEXT, record TEXT);
CREATE TABLE IF NOT EXISTS credits (ref TEXT PRIMARY KEY, customer_ref, asset, amount TEXT);
CREATE TABLE IF NOT EXISTS rejections (
    ref TEXT PRIMARY KEY, customer_ref, asset, amount TEXT, pool
);
"""


class Ledger:
    def __init__(self, client: Client, path: str | Path) -> None:
        """Open or create the database at `path`. Every worker must be given the same file."""
        self.client = client
        self.path = Path(path).resolve()
        with self.transaction() as db:
            db.executescript(TABLES)

    def handle(self, deposit: Deposit) -> None:
        """Take one delivery. Acknowledge it once this returns: a repeated delivery is safe."""
        self.store(deposit)
        round = self.claim(deposit)
        if round is None:
            return

        decision = self.client.decide(deposit, round=round)
        if decision.verdict is Verdict.CREDIT:
            if self.may_be_old(decision):
                self.ask_afresh(decision)
            else:
                self.credit_once(deposit, decision)
        elif decision.verdict is Verdict.REJECT:
            self.reject(deposit, decision)
        else:
            self.hold(decision, wait=decision.retry_after)

    def sweep(self) -> None:
        """Ask again about each deposit that is due. Run this every few seconds."""
        with self.transaction() as db:
            due = db.execute(
                "SELECT ref, request FROM deposits WHERE due_at <= ? ORDER BY due_at",
                (time.time(),),
            ).fetchall()
        errors = []
        for ref, request in due:
            try:
                self.handle(Deposit.from_json(request))
            except Exception as error:  # noqa: BLE001 - One bad deposit must not stop the others.
                error.add_note(f"The deposit was {ref!r}.")
                errors.append(error)
        if errors:
            raise ExceptionGroup("the sweep could not handle every deposit", errors)

    def store(self, deposit: Deposit) -> None:
        """Save a new deposit as due. Raise ValueError if it is incomplete or has changed."""
        ref, request = deposit.deposit_ref, deposit.to_json()
        missing = [field for field in REQUIRED if is_blank(getattr(deposit, field))]
        with self.transaction() as db:
            if not missing:
                db.execute(
                    "INSERT INTO deposits VALUES (?, ?, 0, 'RETRY', ?, 0) ON CONFLICT DO NOTHING",
                    (ref, request, time.time()),
                )
            # Either delivery may be the wrong one, so an open deposit is left to a person.
            changed = db.execute(
                "UPDATE deposits SET due_at = NULL WHERE ref = ? AND request != ?", (ref, request)
            ).rowcount
        if changed:
            raise ValueError(f"the deposit {ref!r} was delivered before with other fields")
        if missing:
            raise ValueError(f"the deposit {ref!r} has no {missing[0]}")

    def claim(self, deposit: Deposit) -> int | None:
        """Reserve a due deposit for this worker, and return its round. Otherwise return None."""
        now = time.time()
        claimed_until = now + self.client.timeout + CLAIM_SECONDS
        with self.transaction() as db:
            row = db.execute(
                "UPDATE deposits SET due_at = ? WHERE ref = ? AND due_at <= ? RETURNING round",
                (claimed_until, deposit.deposit_ref, now),
            ).fetchone()
        return None if row is None else int(row[0])

    def may_be_old(self, decision: Decision) -> bool:
        """Return whether this is a saved answer whose screening may be more than a day old."""
        if not decision.replayed:
            return False
        with self.transaction() as db:
            last_step, asked_afresh_at = db.execute(
                "SELECT next_step, asked_afresh_at FROM deposits WHERE ref = ?",
                (decision.deposit_ref,),
            ).fetchone()
        # If the first request of a new round gets a replay, someone else asked before we did.
        if last_step == NextStep.REDECIDE and decision.attempts == 1:
            return True
        # If we asked afresh a short while ago, this is that answer. It must count, or no deposit
        # would be credited by a service that always outlasts our timeout when it screens.
        return bool(time.time() - asked_afresh_at > MAX_AGE_SECONDS)

    def ask_afresh(self, decision: Decision) -> None:
        """Move the deposit to the next round, in which the service screens it again."""
        wait = 60 * decision.round  # Each round costs a screening, so later ones wait longer.
        with self.transaction() as db:
            if record(db, decision, due_at=time.time() + wait):
                db.execute(
                    "UPDATE deposits SET round = round + 1, next_step = 'REDECIDE', "
                    "asked_afresh_at = ? WHERE ref = ?",
                    (time.time(), decision.deposit_ref),
                )

    def credit_once(self, deposit: Deposit, decision: Decision) -> None:
        """Credit the customer, in the same transaction that finishes the deposit."""
        try:
            with self.transaction() as db:
                if record(db, decision, due_at=None):
                    db.execute("INSERT INTO credits VALUES (?, ?, ?, ?)", entry(deposit))
        except Exception:
            self.hold(decision, wait=REBOOK_SECONDS)  # With no trace, each retry would ask afresh.
            raise

    def reject(self, deposit: Deposit, decision: Decision) -> None:
        """Book the money to the pool that the service named. The pool is NULL if it named none."""
        try:
            with self.transaction() as db:
                if record(db, decision, due_at=None):
                    row = (*entry(deposit), decision.pool)
                    db.execute("INSERT INTO rejections VALUES (?, ?, ?, ?, ?)", row)
        except Exception:
            self.hold(decision, wait=None)  # If we asked again, the answer might be CREDIT.
            raise

    def hold(self, decision: Decision, wait: float | None) -> None:
        """Make the deposit due again in `wait` seconds. With no wait, leave it to a person."""
        with self.transaction() as db:
            record(db, decision, due_at=None if wait is None else time.time() + wait)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commit the block's statements together, or none of them if it raises."""
        with closing(sqlite3.connect(self.path, timeout=30)) as db, db:
            yield db


def record(db: sqlite3.Connection, decision: Decision, due_at: float | None) -> bool:
    """Save a decision and apply it. Return False if it came too late to apply."""
    ref = decision.deposit_ref
    db.execute("INSERT INTO decisions VALUES (?, ?)", (ref, json.dumps(decision.to_dict())))
    # Another worker may have begun a later round. An answer that stops the money still counts.
    stops_money = decision.next_step in (NextStep.ROUTE, NextStep.REVIEW)
    update = db.execute(
        "UPDATE deposits SET round = ?, next_step = ?, due_at = ? "
        "WHERE ref = ? AND due_at IS NOT NULL AND (round = ? OR ?)",
        (decision.next_round, decision.next_step, due_at, ref, decision.round, stops_money),
    )
    return update.rowcount == 1


def is_blank(value: object) -> bool:
    return value is None or not str(value).strip()


def entry(deposit: Deposit) -> tuple[str | None, ...]:
    """Return the columns of a booking. The amount is text, since a float would round it."""
    return deposit.deposit_ref, deposit.customer_ref, deposit.asset, f"{deposit.amount:f}"

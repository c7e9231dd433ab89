"""Store the deposit, decide it, and record the decision. Each write is a compare-and-set."""

import json
import time
from typing import Any

import attrs
import sqlalchemy as sa

from foreshock import Cause, Client, Decision, Deposit, NextStep, Verdict

from .tables import audit, blind_spots, credits, deposits, metadata

# Use your service's levels. One that is absent or not listed ranks highest.
SEVERITY = {"low": 1, "medium": 2, "high": 3}
DEFAULT_POOL = "manual"
HELD = deposits.c.state == "held"


class Ledger:
    # How long a worker has a deposit to itself. Keep it well above the client's timeout.
    lease = 60.0

    def __init__(self, client: Client, database_url: str = "sqlite:///ledger.db") -> None:
        self.client = client
        self.engine = sa.create_engine(database_url, pool_pre_ping=True, hide_parameters=True)

    def create_tables(self) -> None:
        metadata.create_all(self.engine)

    def handle(self, deposit: Deposit) -> None:
        """Take in a deposit. Acknowledge its message once this returns: redelivery is safe."""
        if None in (deposit.amount, deposit.asset, deposit.customer_ref):
            raise ValueError("a deposit needs an amount, an asset and a customer_ref")
        # Stored first and already due, so that if this worker dies, a sweep finds it.
        store = deposits.insert().values(
            deposit_ref=deposit.deposit_ref, fields=_dump(deposit), due_at=time.time() + self.lease
        )
        try:
            with self.engine.begin() as db:
                row = db.execute(store.returning(deposits)).one()
        except sa.exc.IntegrityError:
            (first,) = self._query(deposits.select().where(_is(deposit.deposit_ref)))
            if _load(first) != deposit:
                raise ValueError(f"{deposit.deposit_ref!r} came before with other fields") from None
        else:
            self._decide(row)

    def sweep(self, *, per_second: float = 20) -> int:
        """Decide the due holds again, oldest first, at a capped rate. Return how many."""
        due_by, count = time.time(), 0
        while row := self._claim(due_by):
            next_turn = time.monotonic() + 1 / per_second
            count += 1
            if self._decide(row).cause is Cause.BACKING_OFF:
                break  # The rest would only be held again.
            time.sleep(max(next_turn - time.monotonic(), 0))
        return count

    def _claim(self, due_by: float) -> sa.Row[Any] | None:
        oldest = sa.select(deposits.c.deposit_ref).where(deposits.c.due_at <= due_by)
        oldest = oldest.order_by(deposits.c.due_at).limit(1).with_for_update(skip_locked=True)
        with self.engine.begin() as db:
            return _update(db, _is(oldest.scalar_subquery()), due_at=time.time() + self.lease)

    def _decide(self, row: sa.Row[Any]) -> Decision:
        decision = self.client.decide(_load(row), round=row.round)  # No transaction is open.
        wait = decision.retry_after  # None, unless the next step is RETRY or REDECIDE.
        changes = {
            "round": decision.next_round,
            "due_at": None if wait is None else time.time() + wait,
            "next_step": decision.next_step.value,
            "cause": str(decision.cause or ",".join(decision.reason_codes) or decision.next_step),
            "risk_level": decision.risk_level,
        }
        if decision.verdict is Verdict.CREDIT:
            changes["state"] = "credited"
        elif decision.verdict is Verdict.REJECT:
            changes |= {"state": "rejected", "pool": decision.pool or DEFAULT_POOL}
        ours = _is(row.deposit_ref) & (deposits.c.version == row.version)
        with self.engine.begin() as db:
            event = "decision" if _update(db, ours, **changes) else "late_decision"
            _record(db, row.deposit_ref, event, decision.to_dict())
            if decision.coverage_degraded:
                db.execute(blind_spots.insert().values(deposit_ref=row.deposit_ref))
        return decision

    def release(self, deposit_ref: str, *, operator: str, reason: str) -> None:
        """Credit a held deposit on a person's authority."""
        self._act("release", _is(deposit_ref), operator, reason, state="credited", due_at=None)

    def reject(self, deposit_ref: str, *, operator: str, reason: str, pool: str) -> None:
        """Reject a held deposit for good."""
        changes = {"state": "rejected", "pool": pool, "due_at": None}
        self._act("reject", _is(deposit_ref), operator, reason, **changes)

    def requeue(self, deposit_ref: str, *, operator: str, reason: str, afresh: bool) -> None:
        """Make a hold due now. `afresh` asks for a new screening, past a REVIEW or an ALERT."""
        which = _is(deposit_ref)
        changes: dict[str, Any] = {"due_at": time.time(), "next_step": None}
        if afresh:
            which &= deposits.c.next_step.in_([NextStep.REVIEW, NextStep.ALERT])
            changes["round"] = deposits.c.round + 1
        self._act("requeue_afresh" if afresh else "requeue", which, operator, reason, **changes)

    def _act(self, action: str, which: Any, operator: str, reason: str, **changes: Any) -> None:
        with self.engine.begin() as db:
            if not (row := _update(db, which, **changes)):
                raise LookupError(f"no such deposit is in a hold that allows a {action}")
            _record(db, row.deposit_ref, action, {"operator": operator, "reason": reason})

    def holds(self) -> dict[str, tuple[int, float]]:
        """For each cause, the number of holds and the oldest one's age in seconds."""
        query = sa.select(deposits.c.cause, sa.func.count(), sa.func.min(deposits.c.received_at))
        rows = self._query(query.where(HELD).group_by(deposits.c.cause))
        return {cause: (count, time.time() - oldest) for cause, count, oldest in rows}

    def review_queue(self) -> list[str]:
        """The holds that wait for a person, most severe first."""
        severity = sa.case(SEVERITY, value=deposits.c.risk_level, else_=len(SEVERITY) + 1)
        query = sa.select(deposits.c.deposit_ref).where(HELD, deposits.c.due_at.is_(None))
        return [ref for (ref,) in self._query(query.order_by(-severity, deposits.c.received_at))]

    def times_credited(self, deposit: Deposit) -> int:
        return len(self._query(credits.select().filter_by(deposit_ref=deposit.deposit_ref)))

    def has_blind_spot(self, deposit: Deposit) -> bool:
        return bool(self._query(blind_spots.select().filter_by(deposit_ref=deposit.deposit_ref)))

    def _query(self, query: sa.Executable) -> list[Any]:
        with self.engine.connect() as db:
            return list(db.execute(query))


def _is(deposit_ref: object) -> sa.ColumnElement[bool]:
    return deposits.c.deposit_ref == deposit_ref


def _update(db: sa.Connection, which: Any, **changes: Any) -> sa.Row[Any] | None:
    """Change a deposit if it is still held. If that credits it, post the credit too."""
    update = deposits.update().where(HELD, which).values(version=deposits.c.version + 1, **changes)
    row = db.execute(update.returning(deposits)).one_or_none()
    if row and row.state == "credited":
        deposit = _load(row)
        entry = {"customer_ref": deposit.customer_ref, "asset": deposit.asset}
        entry |= {"deposit_ref": deposit.deposit_ref, "amount": f"{deposit.amount:f}"}
        db.execute(credits.insert(), entry)
    return row


def _record(db: sa.Connection, deposit_ref: str, event: str, record: dict[str, Any]) -> None:
    db.execute(audit.insert(), {"deposit_ref": deposit_ref, "event": event, "record": record})


def _dump(deposit: Deposit) -> str:
    fields = attrs.asdict(deposit, recurse=False, filter=lambda field, _: field.init)
    return json.dumps(fields | {"amount": str(deposit.amount), "extra": dict(deposit.extra or {})})


def _load(row: sa.Row[Any]) -> Deposit:
    return Deposit(**json.loads(row.fields))

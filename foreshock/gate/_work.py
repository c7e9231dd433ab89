"""The gate's writes. Each locks a case, asks the rules, and stores their `Change`.

`Work._write` is the one place that calls `credit`.
"""

import contextvars
import functools
import json
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import attrs

from .._backoff import jitter
from .._client import Client
from .._decision import Decision, NextStep, Verdict
from .._deposit import FIELDS, Deposit
from .._telemetry import describe_error, emit
from . import _checks, _reports, _rules, _transfers
from ._case import Refused, State
from ._rules import Change, Policy, Request
from ._store import EventRow, Mode, Row, Selection, Store, Transaction

_logger = logging.getLogger("foreshock.gate")
_in_callback = contextvars.ContextVar[Store | None]("foreshock_gate_callback", default=None)

_TRIES = 8  # For a callback's transaction that keeps losing conflicts.
_CONFLICTS = ("40001", "40P01")  # PostgreSQL's serialization failure and deadlock.


@attrs.frozen
class Work:
    client: Client
    store: Store
    policy: Policy
    credit: Callable[[Any, Deposit], object]
    route: Callable[[Any, Deposit, str | None], object] | None

    def receive(self, deposit: Deposit) -> tuple[Row, bool]:
        """Store a deposit, unless it is known. Return its case, and whether that is new."""
        with self._transaction("write") as tx:
            row, now = _find_or_begin(tx, deposit, lock=False)
            if row.id:
                return row, False
            change = _rules.received(row, twins(tx, row), self.policy)
            stored = _insert(tx, now, change)
        if stored is None:
            return self.receive(deposit)  # Another worker has just stored this ref.
        if stored.duplicate_of:
            _log(logging.WARNING, "%r is held as a duplicate of %r.", stored, stored.duplicate_of)
        return stored, True

    def adopt(self, deposit: Deposit, state: State, round: int) -> Row:
        with self._transaction("write") as tx:
            row, now = _find_or_begin(tx, deposit, lock=True)
            own, *others = _rules.adopted(row, state, round, twins(tx, row))
            stored = own.new if row.id else _insert(tx, now, own)
            if stored is not None:
                self._write(tx, now, [own, *others] if row.id else others)
        return stored or self.adopt(deposit, state, round)

    def claim_due(self, by: float, limit: int) -> tuple[list[Row], bool]:
        with self._transaction("write") as tx:
            due = tx.due(by, limit + 1)
            return self._claim(tx, due[:limit]), len(due) > limit

    def claim_next(self, refs: list[str], limit: int) -> tuple[list[Row], bool]:
        """Take one ref off the end of the list, and claim it if it is still scheduled."""
        with self._transaction("write") as tx:
            row = locked(tx, refs.pop()) if refs else None
            return self._claim(tx, [row] if row and row.due_at is not None else []), bool(refs)

    def _claim(self, tx: Transaction, rows: list[Row]) -> list[Row]:
        now = tx.now()
        changes = [_rules.claimed(row, now, self.policy) for row in rows]
        self._write(tx, now, changes)
        return [change.new for change in changes]

    def decide(self, row: Row) -> Decision:
        return self.client.decide(Deposit.from_json(row.request), round=row.round)

    def record(self, claimed: Row, decision: Decision, tries: int = 1) -> Row:
        """Store the result of a claim, with its credit, or followed by its routing."""
        change = None
        mode: Mode = "callback" if decision.next_step is NextStep.NONE else "write"
        try:
            with self._transaction(mode) as tx:
                row, now = locked(tx, claimed.deposit_ref), tx.now()
                change = _rules.decided(row, claimed.claim, decision, now, self.policy)
                self._write(tx, now, [change])
        except Exception as error:
            if _back_off_from_a_conflict(error, tries):
                return self.record(claimed, decision, tries + 1)
            if change is None or not change.credit:
                raise
            rule = functools.partial(_rules.credit_failed, claimed.claim, decision)
            return self._failed("credit", change, error, rule)
        row = change.new
        if decision.verdict is Verdict.REJECT and row.state != State.REJECTED:
            _log(logging.ERROR, "The service rejected %r, but it is %s already.", row, row.state)
        return self.send_on(row)

    def send_on(self, row: Row, tries: int = 1) -> Row:
        """Route a rejection that waits for it. Any other case is returned as it is."""
        if row.next_step != NextStep.ROUTE:
            return row
        if self.route is None:
            _log(logging.ERROR, "%r waits to be routed, and this gate has no route.", row)
            return row
        change = None
        try:
            with self._transaction("callback") as tx:
                row = locked(tx, row.deposit_ref)
                if row.next_step != NextStep.ROUTE:
                    return row
                change = _rules.routed(row)
                with self._calling(tx, tx.now(), change) as deposit:
                    _checks.finished(self.route(tx.db, deposit, row.pool))
        except Exception as error:
            if _back_off_from_a_conflict(error, tries):
                return self.send_on(row, tries + 1)
            if change is None:
                raise
            return self._failed("route", change, error, _rules.route_failed)
        return change.new

    def _failed(
        self, callback: str, tried: Change, error: Exception, rule: Callable[..., Change]
    ) -> Row:
        """Record that a callback's transaction raised."""
        with self._transaction("write") as tx:
            row, now = locked(tx, tried.new.deposit_ref), tx.now()
            stored = {(event.kind, event.record) for event in tx.history(row.deposit_ref)}
            if all((kind, json.dumps(record)) in stored for kind, record in tried.events):
                return row  # It did commit, and only the database's reply was lost.
            event = "callback_failed", {"callback": callback, "error": type(error).__name__}
            change = rule(row, now, event)
            self._write(tx, now, [change])
        _log(
            logging.ERROR,
            "%r is %s. Its %s raised %s",
            row,
            row.state,
            callback,
            describe_error(error),
        )
        return change.new

    def act(self, ref: str, request: Request, version: int | None) -> Row:
        with self._transaction("callback" if request.action == "release" else "write") as tx:
            # Two duplicates must not both be rescreened because each sees the other waiting.
            if request.action == "rescreen" and (key := found(tx, ref).tx_key):
                tx.lock_transfer(key)
            row, now = locked(tx, ref), tx.now()
            if version not in (None, row.version):
                raise Refused(request.action, ref, "it has changed since you read it")
            others = twins(tx, row) if row.duplicate_of else []
            change = _rules.acted(row, request, others, now, self.policy)
            self._write(tx, now, [change])
        return self.send_on(change.new)

    def requeue_all(self, cause: str, request: Request) -> int:
        selection = Selection(next_steps=_rules.REQUEUEABLE, cause=cause)
        count, after = 0, None
        while True:
            with self._transaction("write") as tx:
                rows, now = tx.open_cases(selection, after, _reports.PAGE, lock=True), tx.now()
                self._write(tx, now, [_rules.acted(r, request, [], now, self.policy) for r in rows])
            if not rows:
                return count
            count, after = count + len(rows), rows[-1]

    def _transaction(self, mode: Mode) -> AbstractContextManager[Transaction]:
        if _in_callback.get() is self.store:
            raise RuntimeError("a callback can't write through the gate: it would wait for itself")
        return self.store.transaction(mode)

    def _write(self, tx: Transaction, now: float, changes: Sequence[Change]) -> None:
        plain = [change for change in changes if not change.credit]
        _update(tx, plain)
        _append(tx, now, plain)
        for change in changes:
            if change.credit:
                with self._calling(tx, now, change) as deposit:
                    _checks.finished(self.credit(tx.db, deposit))

    @contextmanager
    def _calling(self, tx: Transaction, now: float, change: Change) -> Iterator[Deposit]:
        """Write the state before a callback, and the events after it.

        In that order, PostgreSQL refuses the events if the callback swallowed an error.
        """
        _update(tx, [change])
        token = _in_callback.set(self.store)
        try:
            yield Deposit.from_json(change.new.request)
        finally:
            _in_callback.reset(token)
        if found(tx, change.new.deposit_ref).claim != change.new.claim:
            raise RuntimeError("a callback must not roll back the gate's transaction")
        _append(tx, now, [change])


def found(tx: Transaction, ref: str, *, lock: bool = False) -> Row:
    if not _checks.can_be_stored(ref) or (row := tx.get(ref, lock=lock)) is None:
        raise LookupError(f"the gate has no deposit {ref!r}")
    return row


def locked(tx: Transaction, ref: str) -> Row:
    return found(tx, ref, lock=True)


def twins(tx: Transaction, row: Row) -> list[Row]:
    """Find the other cases that may be the same transfer, oldest first."""
    if row.tx_key is None:
        return []
    return [
        other
        for other in tx.same_transaction(row.tx_key, row.transfer_index)
        if other.deposit_ref != row.deposit_ref
        and _transfers.could_be_one(*(Deposit.from_json(r.request) for r in (row, other)))
    ]


def _find_or_begin(tx: Transaction, deposit: Deposit, *, lock: bool) -> tuple[Row, float]:
    """Lock a deposit's transfer. Return its case, or else a new one with no id, and the time."""
    if key := _transfers.tx_key(deposit):
        tx.lock_transfer(key)
    row, now = tx.get(deposit.deposit_ref, lock=lock), tx.now()
    if row is None:
        row = Row(
            deposit_ref=deposit.deposit_ref,
            request=deposit.to_json(),
            tx_key=key,
            transfer_index=deposit.transfer_index,
            received_at=now,
            state=State.HELD,
            next_step=None,
            cause=None,
        )
    elif row.request != deposit.to_json():
        first = Deposit.from_json(row.request)
        names = [name for name in FIELDS if getattr(first, name) != getattr(deposit, name)]
        raise ValueError(
            f"{row.deposit_ref!r} came before with other fields ({', '.join(names) or 'extra'}), "
            "and the first stands"
        )
    return row, now


def _back_off_from_a_conflict(error: Exception, tries: int) -> bool:
    """Wait and return True if the database asks for the transaction to be run again.

    At SERIALIZABLE the gate's own rows conflict, even where the callback's never do.
    """
    driver = error.__cause__  # Both stores raise their own error from the driver's.
    state = getattr(driver, "sqlstate", None) or getattr(driver, "pgcode", None)
    if again := state in _CONFLICTS and tries < _TRIES:
        time.sleep(jitter.uniform(0, 0.002 * 2**tries))
    return again


def _insert(tx: Transaction, now: float, change: Change) -> Row | None:
    if stored := tx.insert(change.new):
        _append(tx, now, [change])
    return stored


def _update(tx: Transaction, changes: Sequence[Change]) -> None:
    pairs = [(change.old, change.new) for change in changes if change.new != change.old]
    if pairs and not tx.update(pairs):
        raise RuntimeError("a case changed while it was being written: try again")


def _append(tx: Transaction, now: float, changes: Sequence[Change]) -> None:
    events = [
        EventRow(deposit_ref=change.new.deposit_ref, at=now, kind=kind, record=json.dumps(record))
        for change in changes
        for kind, record in change.events
    ]
    if events:
        tx.append(events)


def _log(level: int, message: str, row: Row, *arguments: object) -> None:
    emit(_logger, level, message, row.deposit_ref, *arguments, deposit_ref=row.deposit_ref)

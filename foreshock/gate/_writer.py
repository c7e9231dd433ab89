"""Storing the rules' changes, together with the callbacks that they call for.

`CaseWriter._book` is the one place that moves money.
"""

import functools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import attrs

from .._backoff import jitter
from .._telemetry import describe_error, emit
from . import _twins
from ._callbacks import Callbacks
from ._errors import ReadBackFailed
from ._row import Row
from ._rules import bookings, steps
from ._rules.steps import Change, Entry
from ._service import ServiceCheck
from ._store import Mode, Store, sqlstate
from ._transaction import LOCK_TIMEOUT, Opened, Opening, Transaction
from ._turns import Turns

_logger = logging.getLogger("foreshock.gate")

_TRIES = 20  # For a transaction that keeps losing conflicts.
_LONGEST_PAUSE = 1.0  # Seconds between two tries.
_CONFLICTS = ("40001", "40P01")  # PostgreSQL's serialization failure and deadlock.
_LOCK_TIMED_OUT = "55P03"

# It reads what it needs and asks the rules. It is run again for each try.
Plan = Callable[[Transaction, Opened], Sequence[Change]]


class SeveralNoticesSuspected(Exception):
    """A write of several cases failed after their notices, and any of those may be the cause."""


@attrs.define
class Patience:
    """How many seconds a callback waits for a lock."""

    seconds: float = LOCK_TIMEOUT
    after_a_timeout: float = LOCK_TIMEOUT

    @classmethod
    def in_a_batch(cls) -> "Patience":
        """One locked account must not hold up the deposits behind it."""
        return cls(1.0, 0.1)


@attrs.frozen
class _Call:
    callback: str
    ref: str


@attrs.define
class _Attempt:
    """One try at a write, and the callbacks that failed in the tries before it."""

    failed: dict[_Call, Exception]
    calls: list[_Call] = attrs.field(factory=list)
    running: _Call | None = None
    began_at: float = 0.0
    changes: list[Change] = attrs.field(factory=list)
    logs: list[Callable[[], None]] = attrs.field(factory=list)

    def log_on_commit(self, level: int, ref: str, message: str, *arguments: object) -> None:
        self.logs.append(functools.partial(log, level, ref, message, *arguments))

    def suspects(self) -> list[_Call]:
        """Name the callbacks that may have caused an error. A notice is the first to be dropped."""
        if self.running is not None:
            return [self.running]
        return [call for call in self.calls if call.callback == "on_change"] or self.calls

    def log_outcome(self) -> None:
        for call, error in self.failed.items():
            problem = error.problem if isinstance(error, ReadBackFailed) else describe_error(error)
            log(logging.ERROR, call.ref, "For %r, %s failed: %s", call.callback, problem)
        for write_log in self.logs:
            write_log()


@attrs.frozen(kw_only=True)
class CaseWriter:
    store: Store
    callbacks: Callbacks
    lease: float
    service: ServiceCheck
    base_url: str | None
    turns: Turns = attrs.field(factory=Turns)

    @contextmanager
    def transaction(
        self,
        *,
        ref: str | None = None,
        keys: tuple[str, ...] = (),
        mode: Mode = "write",
        callback_lock_timeout: float = LOCK_TIMEOUT,
    ) -> Iterator[tuple[Transaction, Opened]]:
        """Open a write that has `ref` and `keys` locked."""
        self.callbacks.refuse_reentry()
        # At SERIALIZABLE, reading the newest event would conflict with every other credit.
        # So the service is checked in the write that comes before each booking.
        checks_service = mode == "write"
        opening = Opening(
            ref=ref,
            keys=keys,
            idle_timeout=max(self.lease / 4, 1),  # A frozen worker loses its locks in its lease.
            callback_lock_timeout=callback_lock_timeout,
            decisions_after=self.service.last_event if checks_service else None,
        )
        with self.store.transaction(mode) as session:
            tx = Transaction(session)
            opened = tx.open(opening)
            if checks_service:
                self.service.learn(opened)
                self.service.require(self.base_url)
            yield tx, opened

    def write(
        self,
        plan: Plan,
        *,
        ref: str | None = None,
        keys: tuple[str, ...] = (),
        books: bool = False,
        notifies: bool = True,
        patience: Patience | None = None,
        raises: bool = False,
    ) -> list[Change]:
        """Lock `ref` and `keys`, and commit the plan's changes.

        If a callback fails, the write is made again without it, and records the failure. With
        `raises`, a failed booking is raised instead. `books` says that the plan may move money.
        """
        patience = patience or Patience()
        failed: dict[_Call, Exception] = {}
        conflicts = 0
        while True:
            attempt = _Attempt(failed)
            try:
                with (
                    self.turns.take() if books else nullcontext(),
                    self.transaction(
                        ref=ref,
                        keys=keys,
                        mode="callback" if books else "write",
                        callback_lock_timeout=patience.seconds,
                    ) as (tx, opened),
                ):
                    self._try(tx, plan(tx, opened), opened.now, notifies, attempt)
                break
            except Exception as error:
                conflicts += 1
                if sqlstate(error) in _CONFLICTS and conflicts < _TRIES:
                    self.turns.note_conflict()
                    time.sleep(jitter.uniform(0, min(0.005 * 2**conflicts, _LONGEST_PAUSE)))
                    continue
                suspects = attempt.suspects()
                if not suspects:
                    raise
                if self._did_commit(attempt):
                    break
                if len(suspects) > 1:
                    raise SeveralNoticesSuspected from error
                if sqlstate(error) == _LOCK_TIMED_OUT:
                    patience.seconds = patience.after_a_timeout
                if suspects[0].callback != "on_change":
                    if raises:
                        raise
                    failed.clear()  # Any notice that failed was for the change that is now undone.
                    books = False
                failed[suspects[0]] = error
                conflicts = 0
        attempt.log_outcome()
        return attempt.changes

    def _try(
        self,
        tx: Transaction,
        planned: Sequence[Change],
        now: float,
        notifies: bool,
        attempt: _Attempt,
    ) -> None:
        changes = []
        for change in planned:
            change = self._with_money(tx, change, now, attempt)
            if notifies and self.callbacks.on_change and steps.needs_notice(change):
                change = self._with_notice(tx, change, attempt)
            changes.append(change)
        # After the callbacks, so that one that commits or rolls back leaves the case held.
        tx.write(changes)
        attempt.began_at = now
        attempt.changes = changes

    def _with_money(self, tx: Transaction, change: Change, now: float, attempt: _Attempt) -> Change:
        """Book a change's money, or return the change to store in its place."""
        booking = change.booking
        failures = [
            _failure(call, error)
            for call, error in attempt.failed.items()
            if call.callback != "on_change"
        ]
        if booking is None:  # If it had one in an earlier try, someone has moved the case since.
            return attrs.evolve(change, events=(*change.events, *failures)) if failures else change
        if failures:
            return bookings.failed(change.old, booking, failures[0], now)

        ref = change.old.deposit_ref
        twins = _twins.twins(tx, change.old)
        if rival := bookings.rival(change.old, twins):
            message = "%r was not credited: the same transfer was booked or rejected as %r."
            attempt.log_on_commit(logging.WARNING, ref, message, rival.deposit_ref)
            return bookings.stopped_by_rival(change.old, booking, rival, now)
        attempt.running = _Call(booking.callback, ref)
        attempt.calls.append(attempt.running)
        under = self._book(tx, change, twins)
        attempt.running = None
        if under is not None:
            message = "%r waits as ALREADY_POSTED: the books have an entry under %r."
            attempt.log_on_commit(logging.ERROR, ref, message, under.deposit_ref)
            return bookings.already_posted(change.old, booking, under)
        return change

    def _book(self, tx: Transaction, change: Change, twins: Sequence[steps.Twin]) -> Row | None:
        """Move the money, or return the case under which the books have an entry already."""
        # The first read is inside too: a `posted` that ends the transaction gives up the lock.
        with tx.savepoint():
            under = self.callbacks.first_posted(tx, bookings.refs_to_check(change.old, twins))
            if under is None:
                self.callbacks.book(tx, change.new)
        return under

    def _with_notice(self, tx: Transaction, change: Change, attempt: _Attempt) -> Change:
        call = _Call("on_change", change.new.deposit_ref)
        if error := attempt.failed.get(call):
            return attrs.evolve(change, events=(*change.events, _failure(call, error)))
        attempt.running = call
        attempt.calls.append(call)
        self.callbacks.notify(tx, change.new, was_booked=change.booking is not None)
        attempt.running = None
        return change

    def _did_commit(self, attempt: _Attempt) -> bool:
        """Say whether a commit that raised took effect, and only the database's reply was lost."""
        change = next((change for change in attempt.changes if change.events), None)
        if change is None:
            return False
        ref = change.new.deposit_ref
        with self.transaction(ref=ref) as (tx, _):  # The lock waits for the commit to end.
            return tx.has_event(ref, *change.events[-1], since=attempt.began_at)


def _failure(call: _Call, error: Exception) -> Entry:
    # The message of any other error may quote what doesn't belong in the history.
    detail = {"detail": str(error)} if isinstance(error, ReadBackFailed) else {}
    return "callback_failed", {"callback": call.callback, "error": type(error).__name__, **detail}


def log(level: int, ref: str, message: str, *arguments: object) -> None:
    """Log a message whose first argument is the ref."""
    emit(_logger, level, message, ref, *arguments, deposit_ref=ref)

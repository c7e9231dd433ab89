"""Storing the rules' changes, together with the callbacks that they call for.

One try at a write has five steps: lock, plan, book the money, write the notice, and store the
changes. They commit together or not at all. `retries.py` decides what follows a try that failed.
`CaseWriter._book` is the one place that moves money.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

import attrs

from ..._telemetry import describe_error, emit
from .._db import faults
from .._db.sql import LOCK_TIMEOUT, FirstRead, LocksAndLimits, Transaction
from .._db.store import Activity, Mode, Store
from .._db.twins import find_twins
from .._errors import MAY_HAVE_COMMITTED, ReadBackFailed
from .._row import EventKind, Row
from .._rules import bookings, transitions
from .._rules.transitions import Change, NewEvent
from .callbacks import Callbacks
from .retries import Attempt, Failure, LockWaits, Retries, suspect_of
from .same_service import ServiceCheck
from .turns import Turns

_logger = logging.getLogger("foreshock.gate")

# A plan reads what it needs and asks the rules. It is run again for each try.
Plan = Callable[[Transaction, FirstRead], Sequence[Change]]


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
    ) -> Iterator[tuple[Transaction, FirstRead]]:
        """Open a write that has `ref` and `keys` locked, and commit it when the block ends.

        If the commit fails and may yet have taken effect, its error gets a note that says so.
        """
        self.callbacks.refuse_reentry()
        # At SERIALIZABLE, reading the newest event would conflict with every other credit.
        # So the service is checked in the write that comes before each booking.
        checks_service = mode == "write"
        setup = LocksAndLimits(
            ref=ref,
            keys=keys,
            # Shorter than the lease, so that a frozen worker loses its locks before another worker
            # takes over its cases.
            idle_timeout=max(self.lease / 4, 1),
            callback_lock_timeout=callback_lock_timeout,
            decisions_after=self.service.last_event if checks_service else None,
        )
        is_committing = False
        try:
            with self.store.transaction(mode) as session:
                tx = Transaction(session)
                first_read = tx.open(setup)
                if checks_service:
                    self.service.learn(first_read)
                    self.service.require(self.base_url)
                yield tx, first_read
                is_committing = True
        except Exception as error:
            if is_committing and not faults.is_refusal(error):
                error.add_note(MAY_HAVE_COMMITTED)
            raise

    @faults.ignoring_the_callers_error()
    def write(
        self,
        plan: Plan,
        *,
        ref: str | None = None,
        keys: tuple[str, ...] = (),
        books: bool = False,
        notifies: bool = True,
        lock_waits: LockWaits | None = None,
        raises: bool = False,
        may_stop: bool = False,
    ) -> list[Change]:
        """Lock `ref` and `keys`, commit the plan's changes, and return them as they were stored.

        Only the plan's first change can move money or get a notice. `books` says that it may move
        money. If a callback fails, the write is made without it, and records the failure.
        With `raises`, a failed booking is raised instead. `may_stop` says that an operator may be
        stopping money.
        """
        waits = lock_waits or LockWaits()
        retries = Retries(lock_waits=waits, turns=self.turns, raises=raises, may_stop=may_stop)
        while True:
            may_book = books and retries.failed_booking is None
            attempt = Attempt()
            try:
                with (
                    self.turns.take() if may_book else nullcontext(),
                    self.transaction(
                        ref=ref,
                        keys=keys,
                        mode="callback" if may_book else "write",
                        callback_lock_timeout=retries.lock_waits.seconds,
                    ) as (tx, first_read),
                ):
                    changes = list(plan(tx, first_read))
                    if changes:
                        first = self._with_money(tx, first_read, changes[0], retries, attempt)
                        if notifies and self.sends_notice(first):
                            first = self._with_notice(tx, first_read, first, retries, attempt)
                        changes[0] = first
                    # The case is written last. If a callback wrongly commits by itself, it then
                    # can't commit the case's new state too.
                    tx.write(changes)
                    attempt.is_committing = True
            except Exception as error:
                if not retries.prepare_next(attempt, error):
                    raise
            else:
                for write_log in attempt.logs:
                    write_log()
                return changes

    def sends_notice(self, change: Change) -> bool:
        return self.callbacks.on_change is not None and transitions.needs_notice(change)

    def _with_money(
        self,
        tx: Transaction,
        first_read: FirstRead,
        change: Change,
        retries: Retries,
        attempt: Attempt,
    ) -> Change:
        """Book a change's money, or return the change to store in its place."""
        booking = change.booking
        ref = change.old.deposit_ref
        if retries.failed_booking is not None:
            event = _report(retries.failed_booking, ref, attempt)
            if booking is None:  # Someone has changed the case since the try that failed.
                return attrs.evolve(change, events=(*change.events, event))
            return bookings.failed(change.old, booking, event, first_read.now)
        if booking is None:
            return change

        twins = find_twins(tx, change.old)
        rival = bookings.rival(change.old, twins)
        rival = rival or bookings.missed_twin(change.old, twins, tx.history)
        if rival:
            message = "%r was not credited: it may be the same transfer as %r."
            attempt.logs.append(partial(log, logging.WARNING, ref, message, rival.deposit_ref))
            return bookings.stopped_by_rival(change.old, booking, rival, first_read.now)
        # The first call of `posted` is inside the savepoint too. If it ended the transaction, the
        # case would no longer be locked, and releasing the savepoint detects that.
        with attempt.running(booking.callback), tx.savepoint():
            under = self._book(tx, change, twins)
            if retries.was_commit_refused:
                tx.check_deferred_constraints()
        if under is not None:
            message = "%r waits as ALREADY_POSTED: the books have an entry under %r."
            attempt.logs.append(partial(log, logging.ERROR, ref, message, under.deposit_ref))
            return bookings.already_posted(change.old, booking, under)
        return change

    def _book(
        self, tx: Transaction, change: Change, twins: Sequence[transitions.Twin]
    ) -> Row | None:
        """Move the money, or return the case under which the books have an entry already."""
        under = self.callbacks.first_posted(tx, bookings.refs_to_check(change.old, twins))
        if under is None:
            self.callbacks.book(tx, change.new)
        return under

    def _with_notice(
        self,
        tx: Transaction,
        first_read: FirstRead,
        change: Change,
        retries: Retries,
        attempt: Attempt,
    ) -> Change:
        """Write a change's notice, or add to the change that the notice has failed.

        If the change books no money, a failed notice is undone alone. Undoing the whole write would
        unlock the case, and a worker could credit the deposit that this change is stopping.
        """
        last_callback = attempt.last_callback
        while retries.failed_notice is None:
            try:
                with tx.session.kept_open() as resume:
                    self._notify(tx, first_read, change, retries, attempt)
            except Exception as error:
                is_alone = change.booking is None and suspect_of(attempt, error) == "on_change"
                if not (is_alone and tx.undo_savepoint(resume)):
                    raise
                retries.prepare_next(attempt, error)
                attempt.go_back_to(last_callback)
            else:
                return change
        event = _report(retries.failed_notice, change.new.deposit_ref, attempt)
        return attrs.evolve(change, events=(*change.events, event))

    def _notify(
        self,
        tx: Transaction,
        first_read: FirstRead,
        change: Change,
        retries: Retries,
        attempt: Attempt,
    ) -> None:
        activity = Activity()
        was_booked = change.booking is not None
        protection = tx.protecting_a_stop() if retries.may_stop else nullcontext()
        try:
            with attempt.running("on_change"), tx.savepoint(), protection, activity.timed():
                self.callbacks.notify(tx, change.new, activity, was_booked=was_booked)
        except Exception:
            # PostgreSQL ends a connection that idles too long, and the driver may not learn why.
            # A stalled network looks the same to it, but makes a statement slow, and not a pause.
            has_idled = activity.longest_pause >= first_read.idle_timeout
            attempt.lost_connection = tx.session.is_broken and not has_idled
            raise


def _report(failure: Failure, ref: str, attempt: Attempt) -> NewEvent:
    """Return the event that records a callback's failure, and log it if this try commits."""
    callback, error = failure.callback, failure.error
    record = {"callback": callback, "error": type(error).__name__}
    # Only our own error's message is kept. Any other may quote addresses and amounts.
    if isinstance(error, ReadBackFailed):
        record["detail"] = str(error)
        problem = error.problem
    else:
        problem = describe_error(error)
    message = "For %r, %s failed: %s"
    attempt.logs.append(partial(log, logging.ERROR, ref, message, callback, problem))
    return EventKind.CALLBACK_FAILED, record


def log(level: int, ref: str, message: str, *arguments: object) -> None:
    """Log a message whose first argument is the ref."""
    emit(_logger, level, message, ref, *arguments, deposit_ref=ref)

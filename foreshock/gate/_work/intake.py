"""Storing deposits as they are delivered or adopted."""

import logging
from collections.abc import Iterator, Sequence

import attrs

from ..._deposit import FIELDS, Deposit
from .._commit.retries import LockWaits
from .._commit.writer import CaseWriter, log
from .._db.queries import get_or_raise
from .._db.sql import FirstRead, Transaction
from .._db.twins import KnownCases, find_twins, transfer_lock, with_twins
from .._errors import ConflictingDeposit, ReadBackFailed, Refused
from .._row import Answer, EventKind, HoldKind, Row, State
from .._rules import deliveries, transfers
from .._rules.answers import Claim
from .._rules.transitions import Change, Policy


@attrs.frozen
class DeliveryOutcome:
    """What became of one delivery."""

    row: Row
    claim: Claim | None  # Given if the caller is to ask the service.
    conflict: ConflictingDeposit | None


@attrs.frozen
class Intake:
    writer: CaseWriter
    policy: Policy

    def receive(
        self, deposits: Sequence[Deposit], *, ask: bool, lock_waits: LockWaits
    ) -> Iterator[DeliveryOutcome]:
        """Store deposits, each with a ref of its own, and yield each once it is committed.

        Those that need no notice share one transaction. Each of the others then gets its own:
        a transaction with many notices would hold the application's rows for long, and if its
        commit were refused, nothing would show which notice was at fault.
        """
        left = {deposit.deposit_ref: deposit for deposit in deposits}
        for change in self._store(deposits, ask, lock_waits):
            yield _outcome(left.pop(change.new.deposit_ref), change)
        for deposit in left.values():
            (change,) = self._store([deposit], ask, lock_waits)
            yield _outcome(deposit, change)

    def _store(self, deposits: Sequence[Deposit], ask: bool, lock_waits: LockWaits) -> list[Change]:
        """Store one deposit. Given several, store only those that need no notice."""
        rows = [_unstored(deposit) for deposit in deposits]

        def plan(tx: Transaction, first_read: FirstRead) -> list[Change]:
            known = KnownCases(tx, rows)
            changes = []
            for row in rows:
                if stored := known.stored(row.deposit_ref):
                    changes.append(_delivered_again(tx, stored, row.request, first_read.now))
                    continue
                row = attrs.evolve(row, received_at=first_read.now)
                twins = known.add(row)
                changes.append(
                    deliveries.received(row, twins, first_read.now, self.policy, ask=ask)
                )
            if len(rows) > 1:
                # Leave out the changes that need a notice: `receive` stores those one by one. No
                # other change depends on them, since a new deposit with a twin needs a notice too.
                changes = [change for change in changes if not self.writer.sends_notice(change)]
            return with_twins(tx, changes, known.twins_of, first_read.now)

        return self.writer.write(plan, keys=_lock_keys(rows), lock_waits=lock_waits)

    def adopt(self, deposit: Deposit, state: State, round: int) -> Row:
        unstored = _unstored(deposit)

        def plan(tx: Transaction, first_read: FirstRead) -> list[Change]:
            row = tx.get(deposit.deposit_ref, lock=True)
            row = row or attrs.evolve(unstored, received_at=first_read.now)
            if conflict := _conflict(row, deposit):
                raise conflict
            twins = find_twins(tx, row)
            locked = tx.locked([twin.row.deposit_ref for twin in twins])
            twins = [attrs.evolve(twin, row=locked[twin.row.deposit_ref]) for twin in twins]
            if row.hold_kind is HoldKind.ALREADY_POSTED:
                changes = [self._entry_adopted(tx, row, deposit, state)]
            else:
                changes = deliveries.adopted(row, state, round, twins, first_read.now)
            return with_twins(tx, changes, {row.deposit_ref: twins}, first_read.now)

        return self.writer.write(plan, keys=_lock_keys([unstored]), notifies=False)[0].new

    def _entry_adopted(self, tx: Transaction, row: Row, deposit: Deposit, state: State) -> Change:
        change = deliveries.entry_adopted(row, state)
        try:
            with tx.savepoint():
                self.writer.callbacks.read_back(tx, deposit, state)
        except ReadBackFailed as error:
            raise Refused("adopt", row.deposit_ref, str(error)) from None
        return change


def _unstored(deposit: Deposit) -> Row:
    transfer = attrs.asdict(transfers.transfer_of(deposit))
    return Row(
        deposit_ref=deposit.deposit_ref, request=deposit.to_json(), received_at=0, **transfer
    )


def _lock_keys(rows: Sequence[Row]) -> tuple[str, ...]:
    """Lock each ref and each hash, since a case that doesn't exist yet has no row to lock."""
    refs = [transfers.text_key(row.deposit_ref) for row in rows]
    return (*refs, *(key for row in rows for key in transfer_lock(row)))


def _delivered_again(tx: Transaction, row: Row, request: str, now: float) -> Change:
    if row.request == request and row.state is not State.VOID:
        return Change(row, row)  # The usual redelivery doesn't wait for the case's lock.
    row = get_or_raise(tx, row.deposit_ref, lock=True)
    twins = find_twins(tx, row) if row.state is State.VOID else []
    return deliveries.delivered_again(row, request, twins, now)


def _outcome(deposit: Deposit, change: Change) -> DeliveryOutcome:
    row = change.new
    for kind, _ in change.events:
        if kind in (EventKind.DUPLICATE, EventKind.CONFLICT, EventKind.REDELIVERED):
            message = "A delivery of %r was recorded as %s. The case is %s."
            log(logging.WARNING, row.deposit_ref, message, kind, row.state)
    is_claimed = not row.id and row.answer is Answer.UNREAD
    claim = Claim(row, change.old, row.received_at) if is_claimed else None
    return DeliveryOutcome(row, claim, _conflict(row, deposit))


def _conflict(row: Row, deposit: Deposit) -> ConflictingDeposit | None:
    if row.request == deposit.to_json():
        return None
    first = Deposit.from_json(row.request)
    names = [name for name in FIELDS if getattr(first, name) != getattr(deposit, name)]
    message = f"{row.deposit_ref!r} came before with other fields ({', '.join(names) or 'extra'})"
    return ConflictingDeposit(message, deposit_ref=row.deposit_ref)

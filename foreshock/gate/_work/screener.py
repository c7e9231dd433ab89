"""Claiming a case, asking the service, and recording the result."""

import logging
from collections.abc import Sequence

import attrs

from ..._backoff import LONGEST_RETRY_AFTER
from ..._client import Client
from ..._decision import Decision, Verdict
from ..._deposit import Deposit
from .._commit.retries import LockWaits
from .._commit.writer import CaseWriter, log
from .._db.queries import locked_row
from .._db.sql import FirstRead, Transaction
from .._db.twins import find_twins, transfer_lock, with_twins
from .._row import HoldKind, Row, State
from .._rules import answers, bookings
from .._rules.answers import Claim
from .._rules.transitions import Change, Policy


@attrs.frozen
class Screener:
    client: Client
    writer: CaseWriter
    policy: Policy

    def begin_sweep(self) -> float:
        """Return the database's time, and repair due times if its clock was set back.

        A due time beyond the longest possible wait shows that, so such a case is made due now.
        """
        with self.writer.transaction() as (tx, first_read):
            # Add one second, since another worker may have set a wait after we read the clock.
            tx.make_due(
                first_read.now + max(LONGEST_RETRY_AFTER, self.policy.lease) + 1, first_read.now
            )
        return first_read.now

    def claim_due(self, by: float, limit: int) -> tuple[list[Claim], bool]:
        """Claim the longest due cases, and say whether more are due."""
        with self.writer.transaction() as (tx, first_read):
            rows, more = tx.claim_due(by, limit, first_read.now + self.policy.lease)
        return [self._claim_of(row, first_read.now) for row in rows], more

    def claim(self, ref: str, fencing_token: int | None = None) -> Claim | None:
        """Claim a case that has a due time. With a token, only if the case still has that one."""
        with self.writer.transaction(ref=ref) as (tx, first_read):
            row = locked_row(first_read, ref)
            if row.due_at is None or fencing_token not in (None, row.fencing_token):
                return None
            claim = self._claim_of(row, first_read.now)
            tx.write([Change(row, claim.row)])
        return claim

    def _claim_of(self, row: Row, now: float) -> Claim:
        return Claim(answers.claimed(row, now, self.policy), row, now)

    def claim_again(self, change: Change) -> Claim | None:
        """Claim a case whose answer was undated or old, if it is to be asked afresh at once."""
        if not change.ask_again:
            return None
        return self.claim(change.new.deposit_ref, change.new.fencing_token)

    def renew(self, claims: Sequence[Claim]) -> None:
        with self.writer.transaction() as (tx, first_read):
            tx.renew([claim.row for claim in claims], first_read.now + self.policy.lease)

    def unclaim(self, claim: Claim) -> None:
        ref = claim.row.deposit_ref
        with self.writer.transaction(ref=ref) as (tx, first_read):
            tx.write([answers.unclaimed(locked_row(first_read, ref), claim)])

    def decide(self, claim: Claim) -> Decision:
        """Ask the service. No transaction is open."""
        return self.client.decide(Deposit.from_json(claim.row.request), round=claim.row.round)

    def record(self, claim: Claim, decision: Decision, lock_waits: LockWaits) -> Change:
        """Store the result of a claim, with its credit, or followed by its routing."""
        ref = claim.row.deposit_ref
        # A wrapper around the client may have no `base_url`, so check the decision's own URL too.
        self.writer.service.require(decision.service)

        # Of all results, only a REJECT changes the case's twins, and so needs their shared lock.
        is_reject = decision.verdict is Verdict.REJECT
        keys = transfer_lock(claim.row) if is_reject else ()

        def plan(tx: Transaction, first_read: FirstRead) -> list[Change]:
            row = locked_row(first_read, ref)
            change = answers.decided(row, claim, decision, first_read.now, self.policy)
            twins = find_twins(tx, row) if is_reject else []
            return with_twins(tx, [change], {ref: twins}, first_read.now)

        books = answers.lets_through(claim.row, decision)
        (change,) = self.writer.write(plan, ref=ref, keys=keys, books=books, lock_waits=lock_waits)
        if is_reject and change.new.state is not State.REJECTED:
            log(logging.ERROR, ref, "The service rejected %r, but it is %s.", change.new.state)
        return attrs.evolve(change, new=self.route_if_pending(change.new, lock_waits))

    def route_if_pending(self, row: Row, lock_waits: LockWaits) -> Row:
        """Route a rejection that waits for it. Any other case is returned as it is."""
        ref = row.deposit_ref
        if row.hold_kind is not HoldKind.UNROUTED:
            return row
        if not self.policy.routes:
            log(logging.ERROR, ref, "%r waits to be routed, and this gate has no route.")
            return row

        def plan(tx: Transaction, first_read: FirstRead) -> list[Change]:
            return [bookings.routed(locked_row(first_read, ref))]

        (change,) = self.writer.write(
            plan, ref=ref, books=True, notifies=False, lock_waits=lock_waits
        )
        return change.new

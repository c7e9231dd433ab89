"""Storing what people do to a case."""

import functools
import itertools
from collections.abc import Callable

import attrs

from ..._decision import NextStep
from ..._errors import check_count
from .._commit.writer import CaseWriter
from .._db import queries
from .._db.queries import OPEN_STEPS, PAGE, get_or_raise, locked_row
from .._db.sql import FirstRead, Selection, Transaction
from .._db.twins import find_twins, transfer_lock, with_twins
from .._errors import Refused
from .._row import HoldKind, Row, State
from .._rules import actions
from .._rules.actions import Action, ActionRequest
from .._rules.transitions import Change, Policy, Twin

_Rule = Callable[[Transaction, Row, float], Change]
# A caller's own check of a case and its twins. It stops the action by raising `Refused`.
TwinCheck = Callable[[Row, list[Twin]], None]


@attrs.frozen
class Operators:
    writer: CaseWriter
    policy: Policy

    def act(
        self,
        ref: str,
        action: Action,
        request: ActionRequest,
        version: int | None,
        check: TwinCheck | None = None,
    ) -> Row:
        def rule(tx: Transaction, row: Row, now: float) -> Change:
            twins = find_twins(tx, row)
            if check is not None:
                twins = _locked(tx, twins)
                check(row, twins)
            return self._acted(tx, row, action, request, twins, now)

        change = self._apply(action, ref, version, rule)
        was_stopped = change.new.hold_kind in (HoldKind.ALREADY_POSTED, HoldKind.IN_DOUBT)
        if action is Action.RELEASE and was_stopped:
            reason = f"nothing was credited, and it now waits as {change.new.cause}"
            raise Refused(action.value, ref, reason)
        return change.new

    def _acted(
        self,
        tx: Transaction,
        row: Row,
        action: Action,
        request: ActionRequest,
        twins: list[Twin],
        now: float,
    ) -> Change:
        change = actions.acted(row, action, request, twins, now, self.policy)
        return with_twins(tx, [change], {row.deposit_ref: twins}, now)[0]

    def withdraw(self, ref: str, request: ActionRequest, version: int | None) -> Row:
        def rule(tx: Transaction, row: Row, now: float) -> Change:
            return actions.withdrawn(row, request, now)

        return self._apply("withdraw", ref, version, rule).new

    def note(self, ref: str, request: ActionRequest, version: int | None) -> Row:
        return self._apply(
            "note", ref, version, lambda _, row, now: actions.noted(row, request)
        ).new

    def _apply(self, verb: str, ref: str, version: int | None, rule: _Rule) -> Change:
        if version is not None:
            # A form may send the string "3", which would look like a case that has changed.
            check_count("version", version)

        def plan(tx: Transaction, first_read: FirstRead) -> list[Change]:
            row = locked_row(first_read, ref)
            if version not in (None, row.version):
                raise Refused(str(verb), ref, "it has changed since you read it")
            return [rule(tx, row, first_read.now)]

        if verb != Action.RELEASE:
            self.writer.callbacks.refuse_reentry()
            with queries.reading(self.writer.store) as tx:
                keys = transfer_lock(get_or_raise(tx, ref))
            return self.writer.write(plan, ref=ref, keys=keys, may_stop=True)[0]
        # A write that books doesn't check that the database belongs to our service. This one does.
        with self.writer.transaction() as (tx, _):
            keys = transfer_lock(get_or_raise(tx, ref))
        return self.writer.write(plan, ref=ref, keys=keys, books=True, raises=True)[0]

    def requeue_all(self, request: ActionRequest) -> int:
        """Requeue each hold with the request's cause, a page to a transaction. Return how many."""
        steps = tuple(step for step in OPEN_STEPS if step is not NextStep.REVIEW)
        selection = Selection(next_steps=steps, cause=request.cause)
        holds = queries.open_cases(self.writer.store, selection)
        count = 0
        while page := list(itertools.islice(holds, PAGE)):
            plan = functools.partial(self._requeue_page, page, request)
            keys = tuple(key for row in page for key in transfer_lock(row))
            count += len(self.writer.write(plan, keys=keys, notifies=False))
        return count

    def _requeue_page(
        self, page: list[Row], request: ActionRequest, tx: Transaction, first_read: FirstRead
    ) -> list[Change]:
        return [
            actions.acted(row, Action.REQUEUE, request, [], first_read.now, self.policy)
            for row in tx.locked([each.deposit_ref for each in page]).values()
            if row.cause == request.cause and not actions.refusal(row, Action.REQUEUE, [])
        ]

    def rescreen_all(self, request: ActionRequest) -> int:
        """Approve each hold with the request's cause, one to a transaction. Return how many."""
        selection = Selection(next_steps=(NextStep.REVIEW, NextStep.ALERT), cause=request.cause)
        count = 0
        for row in queries.open_cases(self.writer.store, selection):
            ref = row.deposit_ref
            plan = functools.partial(self._rescreen_one, ref, request)
            keys = transfer_lock(row)
            count += len(self.writer.write(plan, ref=ref, keys=keys, notifies=False))
        return count

    def _rescreen_one(
        self, ref: str, request: ActionRequest, tx: Transaction, first_read: FirstRead
    ) -> list[Change]:
        row = locked_row(first_read, ref)
        twins = find_twins(tx, row)
        still_waits = row.state is State.HELD and row.cause == request.cause
        if not still_waits or actions.is_skipped_in_bulk(row, request.operator, twins):
            return []
        return [self._acted(tx, row, Action.RESCREEN, request, twins, first_read.now)]


def _locked(tx: Transaction, twins: list[Twin]) -> list[Twin]:
    """Lock these twins, and return them as they are now.

    The transfer's lock is not enough, since a sweep credits without it. Also, at REPEATABLE READ a
    plain read misses what was committed during the wait for that lock. Locking such a twin is a
    conflict, so the write is tried again.
    """
    rows = tx.locked([twin.row.deposit_ref for twin in twins])
    return [attrs.evolve(twin, row=rows[twin.row.deposit_ref]) for twin in twins]

"""How a deposit enters the gate: delivered, delivered again, or adopted from an earlier ledger."""

from collections.abc import Sequence

import attrs

from .._errors import Refused
from .._row import Answer, EventKind, GateCause, HoldKind, Row, State
from . import answers, transitions
from .transfers import text_key
from .transitions import Change, NewEvent, Policy, Twin

MAX_CONFLICTS = 10  # For each case, so that a broken feed can't fill its history.


def received(row: Row, twins: Sequence[Twin], now: float, policy: Policy, *, ask: bool) -> Change:
    """Store a new deposit. With `ask` it is claimed, so that a sweep takes over if we die."""
    if twins:
        return transitions.change_ending_claim(
            row, *transitions.as_duplicate(row, twins[0].row, now)
        )
    new = transitions.undecided(row, now)
    if ask:
        return transitions.change_keeping_claim(row, answers.claimed(new, now, policy))
    return transitions.change_keeping_claim(row, attrs.evolve(new, was_held=True))


def delivered_again(row: Row, request: str, twins: Sequence[Twin], now: float) -> Change:
    """Apply a delivery of a known ref. Only a void case needs its twins."""
    new = row
    events: list[NewEvent] = []
    if _is_a_new_conflict(row, request):
        new = attrs.evolve(new, conflicts=f"{row.conflicts} {text_key(request)}".strip())
        events.append((EventKind.CONFLICT, {"request_body": request}))
        if row.state is State.HELD:
            new = transitions.set_aside(new, HoldKind.IN_DOUBT, GateCause.CONFLICT, now)
    # Someone voided it because no money came, yet the feed reports it again. People must look,
    # unless an active twin accounts for that money.
    if row.state is State.VOID and not any(transitions.is_active(twin.row) for twin in twins):
        new = transitions.set_aside(new, HoldKind.IN_DOUBT, GateCause.REDELIVERED, now)
        events.append((EventKind.REDELIVERED, {"request_body": request}))
    return transitions.change_ending_claim(row, new, *events) if events else Change(row, row)


def _is_a_new_conflict(row: Row, request: str) -> bool:
    known = row.conflicts.split()
    return request != row.request and text_key(request) not in known and len(known) < MAX_CONFLICTS


def adopted(row: Row, state: State, round: int, twins: Sequence[Twin], now: float) -> list[Change]:
    """Store or update a case from an earlier ledger. Return its change, and then its twins'."""
    if row.adopted_as == state and (
        state is not State.HELD or row.is_taken_over or row.round == round
    ):
        return [Change(row, row)]
    if refusal := _why_not_adopted(row, twins):
        raise Refused("adopt", row.deposit_ref, refusal)

    new = attrs.evolve(
        row, adopted_as=state, round=round, cause=GateCause.ADOPTED, duplicate_of=None
    )
    event = _adoption(new, state)
    if state is State.HELD:
        # The earlier ledger may have asked in this round, and lost the answer.
        answer = Answer.REJECT if row.answer is Answer.REJECT else Answer.UNREAD
        new = attrs.evolve(new, answer=answer, screened_at=None, failing_since=None)
        if twins:
            new, duplicate = transitions.as_duplicate(new, twins[0].row, now)
            return [transitions.change_ending_claim(row, new, event, duplicate)]
        if row.hold_kind is HoldKind.IN_DOUBT:  # Only people can end a doubt.
            new = transitions.due_only_if_unread(attrs.evolve(new, cause=row.cause), now)
        else:
            new = transitions.set_aside(new, HoldKind.STOPPED, GateCause.ADOPTED, now)
        return [transitions.change_ending_claim(row, new, event)]

    if state is State.VOID:
        new = attrs.evolve(new, state=state, hold_kind=HoldKind.VOID, next_step=None)
        new = transitions.due_only_if_unread(new, now)
    else:
        new = transitions.finished(new, state)
    holds = [
        twin.row
        for twin in twins
        if twin.row.state is State.HELD and transitions.is_active(twin.row)
    ]
    duplicates = [
        transitions.change_ending_claim(hold, *transitions.as_duplicate(hold, new, now))
        for hold in holds
    ]
    return [transitions.change_ending_claim(row, new, event), *duplicates]


def _why_not_adopted(row: Row, twins: Sequence[Twin]) -> str | None:
    for case in (row, *(twin.row for twin in twins)):
        if case.id and case.adopted_as is None:
            return f"the gate has itself taken in {case.deposit_ref!r}"
        if case.adopted_as is not None and case.is_taken_over:
            return f"the gate has worked on {case.deposit_ref!r} since"
    if row.state is not State.HELD:
        return f"it was adopted as {row.state}, which is final"
    return None


def entry_adopted(row: Row, state: State) -> Change:
    """Close an ALREADY_POSTED case by accepting its entry. The caller checks that entry."""
    allowed = [State.CREDITED, State.REJECTED] if row.state is State.HELD else [State.REJECTED]
    if state not in allowed:
        reason = f"its entry is in the books, so it can be adopted only as {' or '.join(allowed)}"
        raise Refused("adopt", row.deposit_ref, reason)
    new = attrs.evolve(row, adopted_as=state, is_taken_over=True, cause=GateCause.ADOPTED)
    return transitions.change_ending_claim(
        row, transitions.finished(new, state), _adoption(row, state)
    )


def _adoption(row: Row, state: State) -> NewEvent:
    return EventKind.ADOPT, {"state": state, "round": row.round, "request_body": row.request}

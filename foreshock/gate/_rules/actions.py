"""What operators may do. One may stop money, and it takes `approvals` to let money through."""

import json
import unicodedata
from collections.abc import Collection, Sequence
from enum import Enum, StrEnum, auto
from typing import Any, assert_never

import attrs

from ..._decision import NextStep
from .._case import Option
from .._errors import Refused
from .._row import Answer, EventKind, GateCause, HoldKind, Row, State
from . import bookings, transitions
from .transitions import Change, NewEvent, Policy, Twin


class Action(StrEnum):
    REQUEUE = "requeue"
    RESCREEN = "rescreen"
    RELEASE = "release"
    REJECT = "reject"
    VOID = "void"


class People(Enum):
    """How many operators an action takes."""

    ONE = auto()
    ALL = auto()  # As many as `approvals`.
    ALL_IF_THE_SERVICE_NAMED_THE_POOL = auto()


ONE = People.ONE
ALL = People.ALL

# What each kind of hold allows, and how many people that takes. A void takes ALL instead if the
# case `is_the_last_to_void`.
ALLOWED: dict[HoldKind | None, dict[Action, People]] = {
    HoldKind.DUE: {Action.REQUEUE: ONE, Action.REJECT: ONE, Action.VOID: ONE},
    HoldKind.STORED_FAULT: {
        Action.REQUEUE: ONE,
        Action.RESCREEN: ALL,
        Action.REJECT: ONE,
        Action.VOID: ONE,
    },
    HoldKind.REVIEW: {
        Action.RESCREEN: ALL,
        Action.RELEASE: ALL,
        Action.REJECT: ONE,
        Action.VOID: ONE,
    },
    HoldKind.STOPPED: {Action.RESCREEN: ALL, Action.REJECT: ONE, Action.VOID: ONE},
    # The money may not exist. Booking it to a pool is then as risky as a credit, and takes as many.
    HoldKind.IN_DOUBT: {Action.RESCREEN: ALL, Action.REJECT: ALL, Action.VOID: ONE},
    HoldKind.VOID: {Action.RESCREEN: ALL, Action.REJECT: ALL},
    HoldKind.ALREADY_POSTED: {Action.REQUEUE: ONE},
    HoldKind.UNROUTED: {Action.REJECT: People.ALL_IF_THE_SERVICE_NAMED_THE_POOL},
    None: {},
}

# A bulk rescreen refuses these causes, because someone must look at each such hold.
NEVER_RESCREENED_IN_BULK = (
    GateCause.RISK,
    GateCause.DUPLICATE_TRANSFER,
    GateCause.CONFLICT,
    GateCause.REDELIVERED,
    GateCause.WITHDRAWN,
)

_NOTHING_WAITS = "no approval and no release is waiting"


@attrs.frozen
class ActionRequest:
    """Who asks for an action, and why."""

    operator: str
    reason: str
    pool: str | None = None
    cause: str | None = None  # Given for a bulk action.
    form_id: str | None = None  # Given by the review desk, which finds a form's events by it.

    def record(self) -> dict[str, Any]:
        return attrs.asdict(self, filter=lambda _, value: value is not None)


def acted(
    row: Row,
    action: Action,
    request: ActionRequest,
    twins: Sequence[Twin],
    now: float,
    policy: Policy,
) -> Change:
    """Record one approval, and carry the action out if that was the last one needed."""
    waiting = transitions.approvals_of(row)
    # Approvals of another action, or of another pool, are cancelled.
    names = [name for was, name, pool in waiting if (was, pool) == (action, request.pool)]
    unreadable = _unreadable(row, twins, now, policy)
    if reason := refusal(row, action, twins, unreadable) or _already_approved(
        request.operator, names
    ):
        raise Refused(action.value, row.deposit_ref, reason)
    cancelled = [] if names else transitions.cancellation(waiting)
    names.append(request.operator)

    unapproved = attrs.evolve(row, approvals="[]")
    if len(names) < _people(row, action, twins, policy):
        event = EventKind.APPROVAL, request.record() | {"action": action.value}
        change = _begun(unapproved, action, event, twins, now)
        approvals = json.dumps([[action, name, request.pool] for name in names])
    else:
        change = _carried_out(
            unapproved, action, request.record() | {"approvers": names}, now, policy
        )
        approvals = "[]"
    new = attrs.evolve(change.new, approvals=approvals, version=row.version + 1)
    return attrs.evolve(change, old=row, new=new, events=(*cancelled, *change.events))


def _begun(row: Row, action: Action, event: NewEvent, twins: Sequence[Twin], now: float) -> Change:
    """Record an approval that isn't the last. Only that of a void has an effect of its own."""
    if action is not Action.VOID or not transitions.is_active(row):
        return Change(row, row, (event,))
    # One operator must be able to stop money, and a doubt does that without closing the case.
    new, duplicate = transitions.as_duplicate(row, _closest(twins)[0].row, now)
    new = attrs.evolve(new, is_taken_over=True)
    return transitions.change_ending_claim(row, new, event, duplicate)


def _carried_out(
    row: Row, action: Action, record: dict[str, Any], now: float, policy: Policy
) -> Change:
    new = attrs.evolve(row, is_taken_over=True)
    if row.next_step is NextStep.REVIEW:
        new = attrs.evolve(new, reviewed_at=now)
    closing = record | {"request_body": row.request}
    match action:
        case Action.REQUEUE:
            return transitions.change_ending_claim(
                row, _requeued(new, now), (EventKind.REQUEUE, record)
            )
        case Action.RESCREEN:
            new = attrs.evolve(_screened_afresh(new, now), duplicate_of=None)
            return transitions.change_ending_claim(row, new, (EventKind.RESCREEN, record))
        case Action.RELEASE if transitions.is_recent(row, now, policy):
            return bookings.credited(
                row, new, [(EventKind.RELEASE, closing)], [(EventKind.RELEASE_APPROVED, record)]
            )
        case Action.RELEASE:
            new = attrs.evolve(_screened_afresh(new, now), release=json.dumps(closing))
            return transitions.change_ending_claim(row, new, (EventKind.RELEASE_APPROVED, record))
        case Action.REJECT:
            new = transitions.rejected(new, record["pool"], now, policy)
            return transitions.change_ending_claim(row, new, (EventKind.REJECT, closing))
        case Action.VOID:
            new = attrs.evolve(new, state=State.VOID, hold_kind=HoldKind.VOID, next_step=None)
            return transitions.change_ending_claim(
                row, transitions.due_only_if_unread(new, now), (EventKind.VOID, closing)
            )
        case _:  # pragma: no cover - mypy shows that no action is left
            assert_never(action)


def _requeued(row: Row, now: float) -> Row:
    # An overdue case stays overdue, or requeuing would hide that no sweeper runs.
    due_at = now if row.due_at is None else min(row.due_at, now)
    row = attrs.evolve(row, due_at=due_at, failing_since=None)
    if row.state is State.REJECTED:
        return attrs.evolve(row, hold_kind=HoldKind.UNROUTED)
    answer = Answer.UNREAD if row.answer is Answer.ONE_409 else row.answer
    return attrs.evolve(row, hold_kind=HoldKind.DUE, next_step=NextStep.RETRY, answer=answer)


def _screened_afresh(row: Row, now: float) -> Row:
    return attrs.evolve(transitions.undecided(transitions.next_round(row), now), was_undated=False)


def withdrawn(row: Row, request: ActionRequest, now: float) -> Change:
    """Cancel the approvals that wait, or a release that waits for its confirmation."""
    waiting = transitions.approvals_of(row) + transitions.releasers_of(row)
    if not waiting:
        raise Refused("withdraw", row.deposit_ref, _NOTHING_WAITS)
    new = attrs.evolve(row, approvals="[]", release=None, is_flagged=True, version=row.version + 1)
    if row.release is not None:
        new = transitions.set_aside(new, HoldKind.STOPPED, GateCause.WITHDRAWN, now)
        new = attrs.evolve(new, fencing_token=row.fencing_token + 1)
    event = EventKind.WITHDRAW, request.record() | {"approvals": transitions.listed(waiting)}
    return Change(row, new, (event,))


def noted(row: Row, request: ActionRequest) -> Change:
    """Add a note. It cancels no approval, but raises the version, so that operators read it."""
    new = attrs.evolve(row, is_flagged=True, version=row.version + 1)
    return Change(row, new, ((EventKind.NOTE, request.record()),))


def is_skipped_in_bulk(row: Row, operator: str, twins: Sequence[Twin]) -> bool:
    """Say whether a bulk rescreen must leave this hold to someone who has looked at it."""
    waiting = transitions.approvals_of(row)
    if row.is_flagged or any(action != Action.RESCREEN for action, _, _ in waiting):
        return True
    if any(twin.row.is_flagged or bookings.is_decided(twin.row) for twin in twins):
        return True
    names = [name for _, name, _ in waiting]
    return bool(refusal(row, Action.RESCREEN, twins) or _already_approved(operator, names))


# What is allowed


def options(
    row: Row, twins: Sequence[Twin], operator: str | None, now: float, policy: Policy
) -> dict[str, Option]:
    waiting = transitions.approvals_of(row)
    unreadable = _unreadable(row, twins, now, policy)
    found = {}
    for action in Action:
        names = [name for was, name, _ in waiting if was == action]
        found[action.value] = Option(
            refusal=refusal(row, action, twins, unreadable) or _already_approved(operator, names),
            people=_people(row, action, twins, policy),
            confirms=action is Action.RELEASE and not transitions.is_recent(row, now, policy),
        )
    can_withdraw = bool(waiting) or row.release is not None
    found["withdraw"] = Option(refusal=None if can_withdraw else _NOTHING_WAITS, people=1)
    return found


def refusal(
    row: Row, action: Action, twins: Sequence[Twin], unreadable: Collection[Row] = ()
) -> str | None:
    """Say why an action isn't allowed, or return None if it is.

    An unread answer blocks a rescreen, unless its case is among `unreadable`. A bulk action leaves
    `unreadable` empty, because only operators who have looked at a case may skip its answer.
    """
    if action not in _allowed(row, twins, unreadable):
        return _why_not_in_the_table(row, action)
    if action is Action.RESCREEN and row.answer is Answer.REJECT:
        return "the service has rejected it, so it is never screened again"
    if action is Action.RESCREEN and transitions.is_unread(row) and row not in unreadable:
        return "the service may have stored a verdict for this round: a sweep must read it first"
    for twin in twins:
        if objection := _objection(row, action, twin, unreadable):
            return objection
    return None


def _unreadable(row: Row, twins: Sequence[Twin], now: float, policy: Policy) -> set[Row]:
    cases = [row, *(twin.row for twin in twins)]
    return {case for case in cases if transitions.is_unreadable(case, now, policy)}


def _allowed(row: Row, twins: Sequence[Twin], unreadable: Collection[Row]) -> set[Action]:
    allowed = set(ALLOWED[row.hold_kind])
    if row in unreadable:
        allowed.add(Action.RESCREEN)
    is_held_by_an_entry = row.hold_kind is HoldKind.ALREADY_POSTED and row.state is State.HELD
    if is_held_by_an_entry and not all(transitions.is_active(twin.row) for twin in twins):
        # The entry in the books may be under the ref of a twin that is void or in doubt. Only that
        # twin can adopt the entry, and this case must be voided first.
        allowed.add(Action.VOID)
    return allowed


def _objection(row: Row, action: Action, twin: Twin, unreadable: Collection[Row]) -> str | None:
    """Say why this twin forbids the action, or return None if it doesn't."""
    ref = twin.row.deposit_ref
    lets_through = action in (Action.RESCREEN, Action.RELEASE)
    if twin.is_same and lets_through and _was_rejected(twin.row):
        return f"the same transfer was rejected as {ref!r}"
    if twin.is_same and action is not Action.VOID and not transitions.is_active(row):
        if twin.row.state is State.HELD and transitions.is_active(twin.row):
            return f"the same transfer is still held as {ref!r}: resolve that first"
        if transitions.is_active(twin.row):
            return f"the same transfer is {twin.row.state} as {ref!r}"
    if action is Action.RESCREEN and transitions.is_unread(twin.row) and twin.row not in unreadable:
        return f"the service may have stored a verdict for its twin {ref!r}: a sweep must read it"
    return None


def _was_rejected(row: Row) -> bool:
    return row.answer is Answer.REJECT or row.state is State.REJECTED


def _why_not_in_the_table(row: Row, action: Action) -> str:
    if row.hold_kind is HoldKind.ALREADY_POSTED:
        return "the books have an entry for it: an engineer removes that and requeues, or adopts it"
    if row.state is State.VOID:
        return "it is VOID: only a rescreen or a rejection can undo that"
    if row.state is not State.HELD:
        return f"it is {row.state}, which is final"
    if action is Action.REQUEUE:
        return "it waits for people, and no answer from the service can change that"
    if action is Action.RELEASE and row.cause == GateCause.WITHDRAWN:
        return "its release was withdrawn: it must be rescreened before it can be released"
    if action is Action.RELEASE:
        return "only a deposit that the service screened in full, and held for review, is released"
    if transitions.is_unread(row):
        return "the service may have stored a verdict for this round: requeue it to find out"
    return "it needs no new round: a sweep asks again in this one when it is due, or requeued"


def is_the_last_to_void(twins: Sequence[Twin]) -> bool:
    """Say whether voiding a case with these twins would leave no case to book their transfer.

    Each twin may have been voided as a duplicate of this case, so one operator must not close it.
    """
    return bool(twins) and all(twin.row.state is State.VOID for twin in _closest(twins))


def _closest(twins: Sequence[Twin]) -> Sequence[Twin]:
    """Return the twins that are the same transfer, or all of them if none is."""
    return [twin for twin in twins if twin.is_same] or twins


def _people(row: Row, action: Action, twins: Sequence[Twin], policy: Policy) -> int:
    if action is Action.VOID and is_the_last_to_void(twins):
        return policy.approvals
    usual = ALL if action in (Action.RESCREEN, Action.RELEASE) else ONE
    people = ALLOWED[row.hold_kind].get(action, usual)
    if people is People.ALL_IF_THE_SERVICE_NAMED_THE_POOL:
        people = ALL if row.service_named_pool else ONE
    return policy.approvals if people is ALL else 1


def _already_approved(operator: str | None, approvers: list[str]) -> str | None:
    if operator is not None and _person(operator) in map(_person, approvers):
        return f"{operator!r} has approved this already: it takes someone else"
    return None


def _person(name: str) -> str:
    """Fold a name, so that "Ann" and "ann " count as one operator."""
    return unicodedata.normalize("NFKC", name).strip().casefold()

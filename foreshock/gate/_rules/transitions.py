"""What a rule returns, and the transitions that the rules share."""

import json
import operator
from typing import Any, Literal

import attrs

from ..._decision import NextStep
from .._row import Answer, CaseCause, EventKind, GateCause, HoldKind, Row, State

WAIT_AFTER_A_FAULT = 60.0  # Seconds until a failed callback or a refused key is tried again.
LONGEST_RETRY_WAIT = 600.0  # A hold that keeps failing is still tried this often.

NewEvent = tuple[EventKind, dict[str, Any]]  # An event's kind and record.
PendingApproval = tuple[str, str, str | None]  # An approval's action, operator and pool.


@attrs.frozen
class Policy:
    """The settings of a `Gate` that the rules depend on."""

    approvals: int
    lease: float
    max_verdict_age: float
    routes: bool  # Whether there is a `route` callback.
    require_sender: bool = True


@attrs.frozen
class Twin:
    row: Row
    is_same: bool  # If not, it is only perhaps the same transfer.


@attrs.frozen
class Booking:
    """Money that a change moves, and what is stored instead if it can't be moved."""

    callback: Literal["credit", "route"]
    unbooked: Row
    unbooked_events: tuple[NewEvent, ...] = ()


@attrs.frozen
class Change:
    """What to write in one transaction."""

    old: Row
    new: Row
    events: tuple[NewEvent, ...] = ()
    booking: Booking | None = None
    ask_again: bool = False  # The worker should ask in the new round without waiting for a sweep.
    twins: tuple["Change", ...] = ()  # What this does to the case's twins. They get no notice.


# Questions about a case


def is_active(row: Row) -> bool:
    """Say whether the gate assumes that this case has real money of its own behind it."""
    return row.hold_kind not in (HoldKind.VOID, HoldKind.IN_DOUBT)


def waits_for_service(row: Row) -> bool:
    """Say whether the service's answer would take effect, and not only be kept."""
    return row.hold_kind in (HoldKind.DUE, HoldKind.STORED_FAULT)


def is_unread(row: Row) -> bool:
    """Say whether the service may have an answer for this unfinished case that we haven't seen."""
    is_final = row.state in (State.CREDITED, State.REJECTED)
    return row.answer in (Answer.UNREAD, Answer.ONE_409) and not is_final


def is_unreadable(row: Row, now: float, policy: Policy) -> bool:
    """Say whether the gate has tried to read this round for longer than `max_verdict_age`."""
    if not is_unread(row) or row.failing_since is None or row.due_at is None:
        return False
    # While a case is overdue no sweeper is asking about it, so that time doesn't count.
    return min(now, row.due_at) - row.failing_since > policy.max_verdict_age


def is_first_reject(old: Row, new: Row) -> bool:
    return new.answer is Answer.REJECT and old.answer is not Answer.REJECT


def is_recent(row: Row, now: float, policy: Policy) -> bool:
    # A date in the future means that the clock was set back, so the screening may be of any age.
    return row.screened_at is not None and 0 <= now - row.screened_at <= policy.max_verdict_age


def approvals_of(row: Row) -> list[PendingApproval]:
    return [(action, name, pool) for action, name, pool in json.loads(row.approvals)]


def releasers_of(row: Row) -> list[PendingApproval]:
    """List the approvals of a release that waits for its confirmation."""
    names = [] if row.release is None else json.loads(row.release)["approvers"]
    return [("release", name, None) for name in names]


def needs_notice(change: Change) -> bool:
    """Say whether `on_change` is called for this change."""
    old, new = change.old, change.new
    first_held = new.was_held and not old.was_held
    needs_people = new.next_step in (NextStep.REVIEW, NextStep.ALERT)
    return first_held or new.state != old.state or (needs_people and new.next_step != old.next_step)


# Transitions


def undecided(row: Row, now: float) -> Row:
    """Make a case due now, with no result yet in its round."""
    return attrs.evolve(
        row,
        state=State.HELD,
        hold_kind=HoldKind.DUE,
        next_step=NextStep.RETRY,
        cause=GateCause.UNDECIDED,
        due_at=now,
    )


def next_round(row: Row) -> Row:
    """Start the next round. The caller must have checked that no unread answer forbids it."""
    return attrs.evolve(
        row, round=row.round + 1, answer=Answer.UNASKED, screened_at=None, failing_since=None
    )


def retried(row: Row, usual_wait: float, now: float) -> Row:
    """Schedule another try. The wait grows to a tenth of the time that it has been failing."""
    since = now if row.failing_since is None else row.failing_since
    wait = max(usual_wait, min((now - since) / 10, LONGEST_RETRY_WAIT))
    return attrs.evolve(row, failing_since=since, due_at=now + wait)


def set_aside(row: Row, kind: HoldKind, cause: CaseCause, now: float) -> Row:
    """Hold a case for people."""
    row = attrs.evolve(
        row, state=State.HELD, hold_kind=kind, next_step=NextStep.REVIEW, cause=cause, was_held=True
    )
    return due_only_if_unread(row, now)


def as_duplicate(row: Row, twin: Row, now: float) -> tuple[Row, NewEvent]:
    row = set_aside(row, HoldKind.IN_DOUBT, GateCause.DUPLICATE_TRANSFER, now)
    event = EventKind.DUPLICATE, {"duplicate_of": twin.deposit_ref}
    return attrs.evolve(row, duplicate_of=twin.deposit_ref), event


def due_only_if_unread(row: Row, now: float) -> Row:
    """Keep a case due until its answer has been read, even if it is void or waits for people."""
    if not is_unread(row):
        return attrs.evolve(row, due_at=None, failing_since=None)
    if row.due_at is None:
        # Nobody has been asking, so an earlier failure says nothing about how long this one lasts.
        return attrs.evolve(row, due_at=now, failing_since=None)
    return row


def rejected(row: Row, pool: str | None, now: float, policy: Policy) -> Row:
    """Reject a case. It stays open until `route` has succeeded, in a later transaction."""
    row = attrs.evolve(row, pool=pool, is_taken_over=True)
    if not policy.routes:
        return finished(row, State.REJECTED)
    return attrs.evolve(
        row,
        state=State.REJECTED,
        hold_kind=HoldKind.UNROUTED,
        next_step=NextStep.ROUTE,
        due_at=now + WAIT_AFTER_A_FAULT,
        failing_since=None,
    )


def finished(row: Row, state: State) -> Row:
    return attrs.evolve(
        row, state=state, hold_kind=None, next_step=None, due_at=None, failing_since=None
    )


# Making the `Change` that a rule returns

# What operators see of a case. A retry that changes none of it keeps the version, so an action
# that an operator has begun is still accepted.
_seen_by_people = operator.attrgetter(
    "state",
    "hold_kind",
    "next_step",
    "cause",
    "round",
    "review_key",
    "risk_level",
    "pool",
    "service_named_pool",
    "coverage_degraded",
    "approvals",
    "release",
    "was_held",
    "duplicate_of",
    "conflicts",
)


def change_ending_claim(old: Row, new: Row, *events: NewEvent) -> Change:
    """Do what `change_keeping_claim` does, and also make any request under way late."""
    return change_keeping_claim(
        old, attrs.evolve(new, fencing_token=old.fencing_token + 1), *events
    )


def change_keeping_claim(old: Row, new: Row, *events: NewEvent) -> Change:
    """Make a change. If operators can see it, raise the version and cancel their approvals."""
    if new.release is not None and not waits_for_service(new):
        new = attrs.evolve(new, release=None)
    if _seen_by_people(new) == _seen_by_people(old) and not is_first_reject(old, new):
        return Change(old, new, events)
    new = attrs.evolve(new, approvals="[]", version=old.version + 1)
    lost = approvals_of(old) + (releasers_of(old) if new.release is None else [])
    return Change(old, new, (*cancellation(lost), *events))


def cancellation(lost: list[PendingApproval]) -> list[NewEvent]:
    return [(EventKind.APPROVALS_CANCELLED, {"approvals": listed(lost)})] if lost else []


def listed(approvals: list[PendingApproval]) -> list[dict[str, str]]:
    return [{"action": action, "operator": name} for action, name, _ in approvals]

"""What the gate returns."""

import json
from datetime import UTC, datetime
from typing import Any, NamedTuple, NoReturn

import attrs

from .._decision import NextStep
from .._deposit import Deposit
from ._row import EventKind, EventRow, Row, State


class Approval(NamedTuple):
    """One operator's approval of an `action`, such as "release", that still needs another's."""

    action: str
    operator: str


@attrs.frozen(kw_only=True)
class Case:
    """A deposit and its state, at the moment when it was read.

    It is for display. Money moves only in the gate's callbacks, so never credit because of what a
    case says. `if case:` raises `TypeError`, since a hold would pass that test.

    - `deposit` is the deposit as it was first delivered, at `received_at`. All times are in UTC.
    - `state` says what has become of it.
    - `next_step` and `cause` say what an open case waits for, and why. `cause` is a plain string.
      It equals a `GateCause`, or else it has the client's cause or the service's reason codes.
    - `risk_level` is from the last decision, and `pool` is where a rejected deposit goes.
    - `coverage_degraded` says that the service reported a gap in its coverage, in any decision.
    - `round` counts the fresh screenings before the current one.
    - `approvals` are those that wait for another person.
    - `release_pending` says that people have released it, and a fresh screening must confirm that.
    - `duplicate_of` is the ref of a case that may be the same transfer.
    - `screened_at` is None if the age of its screening is unknown.
    - `due_at` is None if no sweep will take it.
    - `version` rises with each change that a person should see. Pass it to an action.
    """

    deposit: Deposit
    state: State
    next_step: NextStep
    cause: str | None
    round: int
    risk_level: str | None
    pool: str | None
    coverage_degraded: bool
    approvals: tuple[Approval, ...]
    release_pending: bool
    duplicate_of: str | None
    received_at: datetime
    screened_at: datetime | None
    due_at: datetime | None
    version: int

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a Case has no truth value, or a hold would pass an `if`: "
            "compare its state with `is`, or the case with `is None`"
        )


@attrs.frozen(kw_only=True)
class Event:
    """One entry of a case's history. Events are never changed or deleted.

    - `at` is when it was stored, in UTC and by the database's clock.
    - `kind` is an `EventKind`. If a later release stored a kind that this one doesn't know, it is
      that text as a plain string.
    - `record` has plain JSON values, which depend on `kind`. They include addresses and amounts.
    """

    deposit_ref: str
    at: datetime
    kind: EventKind | str
    record: dict[str, Any]


@attrs.frozen(kw_only=True)
class Backlog:
    """A row of `summary()`: the open cases that share a next step and a cause.

    `oldest` is the age of the oldest one, in seconds. `overdue` is for how many seconds the longest
    due one has waited for a sweep.
    """

    next_step: NextStep
    cause: str
    count: int
    oldest: float
    overdue: float


@attrs.frozen(kw_only=True)
class Option:
    """Whether a case allows an action, as `Gate.options` reports it.

    - `refusal` says why the action isn't allowed. It is None if the action is allowed.
    - `people` is how many operators the action takes.
    - `confirms` says that a release would credit only once a new screening has confirmed it.
    """

    refusal: str | None
    people: int
    confirms: bool = False


def case_of(row: Row) -> Case:
    # A round that was opened for an undated answer has a date before it has any verdict.
    screened_at = None if row.was_undated else row.screened_at
    return Case(
        deposit=Deposit.from_json(row.request),
        state=row.state,
        next_step=row.next_step or NextStep.NONE,
        cause=None if row.cause is None else str(row.cause),
        round=row.round,
        risk_level=row.risk_level,
        pool=row.pool,
        coverage_degraded=row.coverage_degraded,
        approvals=tuple(Approval(action, who) for action, who, _ in json.loads(row.approvals)),
        release_pending=row.release is not None,
        duplicate_of=row.duplicate_of,
        received_at=utc(row.received_at),
        screened_at=None if screened_at is None else utc(screened_at),
        due_at=None if row.due_at is None else utc(row.due_at),
        version=row.version,
    )


def event_of(row: EventRow) -> Event:
    record = json.loads(row.record)
    return Event(deposit_ref=row.deposit_ref, at=utc(row.at), kind=_kind(row.kind), record=record)


def _kind(stored: str) -> EventKind | str:
    try:
        return EventKind(stored)
    except ValueError:
        return stored  # A later release wrote it, and the history must still open.


def utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)

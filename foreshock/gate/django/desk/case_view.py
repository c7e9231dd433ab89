"""One case, as both pages show it."""

import functools
import itertools
from collections.abc import Sequence
from datetime import datetime

import attrs

from ...._decision import NextStep
from ... import EventKind, GateCause
from ..._case import Case, Event, case_of, utc
from ..._row import HoldKind, Row, State
from ..._rules.actions import ALLOWED, NEVER_RESCREENED_IN_BULK, Action
from . import details, history, risks, text, words


def status_of(row: Row) -> words.Words:
    """Return the words on a case's badge."""
    if row.release is not None and row.next_step != NextStep.ALERT:
        return words.CONFIRMING
    return words.STEPS[row.next_step] if row.next_step else words.STATES[row.state]


def is_only_being_voided(case: Case) -> bool:
    """Say whether all that a withdrawal would end is the approvals of a void."""
    return {each.action for each in case.approvals} == {"void"} and not case.release_pending


@attrs.frozen
class CaseView:
    row: Row
    now: float
    risk_levels: tuple[str, ...]
    events: Sequence[Event] = ()  # In the queue, only those that its row needs.

    @functools.cached_property
    def case(self) -> Case:
        return case_of(self.row)

    @property
    def amount(self) -> str:
        return details.amount_of(self.case.deposit) or ""

    @property
    def fields(self) -> list[tuple[str, str]]:
        return list(details.fields_of(self.case.deposit).items())

    @property
    def is_open(self) -> bool:
        return self.row.next_step is not None

    @property
    def is_already_posted(self) -> bool:
        """Whether the books may have its money, although the gate has not booked it."""
        return self.is_open and self.own_cause == GateCause.ALREADY_POSTED

    @property
    def is_stopped_by_a_void(self) -> bool:
        """Whether its doubt came from an approval to void it. The gate calls that a duplicate."""
        row = self.row
        if row.hold_kind is not HoldKind.IN_DOUBT or row.cause != GateCause.DUPLICATE_TRANSFER:
            return False
        pairs = itertools.pairwise(self.events)
        doubts = [(before, event) for before, event in pairs if event.kind == EventKind.DUPLICATE]
        return bool(doubts) and history.is_doubt_of_a_void(*doubts[-1])

    @functools.cached_property
    def service_codes(self) -> list[str]:
        if self.row.hold_kind in (HoldKind.IN_DOUBT, HoldKind.ALREADY_POSTED):
            return []
        return history.service_codes(self.row.cause, self.events)

    @property
    def own_cause(self) -> str | None:
        """The cause, unless it is made of the service's reason codes."""
        return None if self.service_codes else self.row.cause

    @property
    def state(self) -> words.Words:
        return words.STATES[self.case.state]

    @property
    def status(self) -> words.Words:
        return status_of(self.row)

    @property
    def tone(self) -> str:
        """The CSS class of the status."""
        return (self.row.next_step or self.row.state).lower()

    @property
    def why(self) -> words.Words:
        if not self.is_already_posted and (ending := history.ending(self.row.state, self.events)):
            return ending
        if self.is_stopped_by_a_void:
            return words.VOID_BEGUN
        if self.service_codes:
            return words.reasons(self.service_codes)
        if self.case.release_pending and self.case.cause == GateCause.UNDECIDED:
            return words.RELEASED
        if self.case.release_pending and self.case.cause == GateCause.CALLBACK_FAILED:
            return words.RELEASE_NOT_POSTED
        return words.cause(self.case.cause)

    @property
    def risk(self) -> str:
        """The risk level. A review that has none is "unrated", since the queue sorts by it."""
        is_ranked = self.case.next_step is NextStep.REVIEW
        return self.case.risk_level or (risks.UNRATED if is_ranked else "")

    @property
    def is_severe(self) -> bool:
        """Whether it is held with a risk level that is unknown, or in the upper half."""
        is_held = self.case.state is State.HELD
        return is_held and risks.is_severe(self.case.risk_level, self.risk_levels)

    @property
    def cautions(self) -> list[Event]:
        """Its notes and withdrawals."""
        return [event for event in self.events if event.kind in history.CAUTIONS]

    @property
    def age(self) -> float:
        return self.now - self.row.received_at

    @property
    def screened(self) -> str:
        """When it was screened. An unknown time is mentioned only if the case can be released."""
        if self.case.screened_at is not None:
            return f"{text.duration(self.now - self.case.screened_at.timestamp())} ago"
        return "at an unknown time" if self.row.hold_kind is HoldKind.REVIEW else ""

    @property
    def next_try(self) -> datetime | None:
        if self.row.due_at is None or self.row.next_step in (NextStep.REVIEW, None):
            return None  # A review may be due so that its answer is read. That is no retry.
        return utc(max(self.row.due_at, self.now))

    @property
    def approvers(self) -> str:
        return ", ".join(approval.operator for approval in self.case.approvals)

    @property
    def can_be_requeued(self) -> bool:
        return Action.REQUEUE in ALLOWED[self.row.hold_kind]

    @property
    def can_be_rescreened_in_bulk(self) -> bool:
        is_allowed = Action.RESCREEN in ALLOWED[self.row.hold_kind]
        return is_allowed and self.case.cause not in NEVER_RESCREENED_IN_BULK

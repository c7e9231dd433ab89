"""A case's page: why it waits, its twins and its history, and what this user can do about it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import attrs
from django.http import HttpRequest

from ...._deposit import Deposit
from ... import Case, Event, EventKind, Gate, GateCause, Option, State
from ..._db.queries import get_or_raise, reading
from ..._db.twins import find_twins
from ..._row import Answer, HoldKind, Row
from ..._rules.transitions import approvals_of
from . import advice, details, forms, history, twins, words
from .case_view import CaseView
from .drafts import Draft, Form

_ALWAYS = Option(refusal=None, people=1)  # For a note, which `Gate.options` leaves out.
# The actions that settle what becomes of the money. Notes and twins stand beside their buttons.
_DECIDING = ("release", "rescreen", "reject", "void")


@attrs.frozen
class Offer:
    """An action that the user has the permission for."""

    action: str
    words: words.Words
    refusal: str | None
    people: int
    given: int  # Approvals so far.
    form: Form

    @property
    def is_deciding(self) -> bool:
        return self.action in _DECIDING

    @property
    def is_final(self) -> bool:
        return self.given + 1 >= self.people

    @property
    def label(self) -> str:
        return f"{'Note' if self.action == 'note' else 'Reason'}, which is kept with your name"

    @property
    def button(self) -> str:
        if self.action == "note":
            return "Add the note"
        return f"{self.words.title} now" if self.is_final else f"Give my approval to {self.action}"

    @property
    def effect(self) -> str:
        if self.people == 1:
            return ""
        if not self.is_final:
            return "Nothing happens until someone else approves too."
        unless = ", unless you name another pool" if self.action == "reject" else ""
        return f"Yours is the last approval that it needs{unless}."


@attrs.frozen
class TwinView:
    view: CaseView
    is_same: bool
    differences: list[details.Difference]
    cautions: list[Event]


@attrs.frozen
class Conflict:
    at: datetime
    differences: list[details.Difference]


def context(gate: Gate, request: HttpRequest, ref: str, draft: Draft) -> dict[str, Any]:
    # The row is read before its history, so the version in the forms is never newer than the page.
    with reading(gate.store) as tx:
        now = tx.now()
        row = get_or_raise(tx, ref)
        found = find_twins(tx, row)
    shown = twins.shown(gate, row, found)
    events = gate.history(ref)
    view = CaseView(row, now, gate.risk_levels, events)
    case = view.case

    offers = _offers(gate, request, view, twins.seen(shown), draft)
    allowed = [offer for offer in offers if not offer.refusal]
    joined = next((offer.action for offer in allowed if offer.given), None)
    approved_pool = next((pool for _, _, pool in approvals_of(row)), None)
    return {
        "view": view,
        "case": case,
        "advice": advice.advice(view, found, gate.options(ref)),
        "warnings": advice.warnings(row, found),
        "conflicts": _conflicts(case, events),
        "twins": [_twin_view(view, each) for each in shown],
        "history": history.describe_history(events, history.cancelled(events, case.approvals)),
        "approvals": gate.approvals,
        "remarks": _remarks(case, events),
        "approved_pool": approved_pool,
        "may_act": bool(offers),
        "allowed": allowed,
        "refused": _worth_explaining(case, offers),
        "can_join": joined is not None,
        "opened": draft.action or next(iter(draft.reasons), joined),
        "pools": gate.pools,
        "pool": draft.pool or approved_pool or case.pool or "",
        "unplaced": draft.reasons_outside([offer.action for offer in allowed]),
    }


def _twin_view(view: CaseView, shown: twins.ShownTwin) -> TwinView:
    other = CaseView(shown.twin.row, view.now, view.risk_levels)
    differences = details.differences(view.case.deposit, other.case.deposit)
    return TwinView(other, shown.twin.is_same, differences, shown.cautions)


def _offers(
    gate: Gate, request: HttpRequest, view: CaseView, seen: twins.Seen, draft: Draft
) -> list[Offer]:
    row = view.row
    operator = forms.operator_of(request)
    options = gate.options(row.deposit_ref, operator=operator)
    offers = []
    for action in words.ACTIONS:
        if forms.may(request, action):
            option = options.get(action, _ALWAYS)
            stamp = forms.Stamp(
                action=action,
                operator=operator,
                shown_at=view.now,
                versions={row.id: row.version},
                twins=seen if action in _DECIDING else None,
            )
            offer = Offer(
                action=action,
                words=_words_for(gate, action, option, view),
                refusal=option.refusal and _refusal(action, row, option.refusal),
                people=option.people,
                given=sum(approval.action == action for approval in view.case.approvals),
                form=draft.form(stamp),
            )
            offers.append(offer)
    return offers


def _words_for(gate: Gate, action: str, option: Option, view: CaseView) -> words.Words:
    case = view.case
    lacks_sender = gate.require_sender and not view.row.from_key
    match action:
        case "requeue" if view.is_already_posted:
            return words.REBOOK
        case "requeue" if view.own_cause == GateCause.CALLBACK_FAILED:
            return words.REQUEUE_CREDIT
        case "requeue" | "rescreen" if lacks_sender and not case.release_pending:
            return words.WITHOUT_SENDER[action]
        case "reject" if case.state is State.REJECTED:
            return words.REROUTE
        case "reject" if not gate._policy.routes:
            return words.REJECT_ONLY
        case "withdraw" if case.release_pending:
            return words.STOP_RELEASE
        case "release" if option.confirms:
            return words.CONFIRMED_RELEASE
    return words.ACTIONS[action]


def _refusal(action: str, row: Row, gates_reason: str) -> str:
    """Return the reason to show for a refusal. Where possible, it says what the case waits for."""
    if action == "release" and row.release is not None:
        return "people have released it already"
    if action == "requeue" and row.next_step == "REVIEW":
        return "it waits for people, and not for the service"
    if action != "rescreen" or row.hold_kind is not HoldKind.DUE:
        return gates_reason
    if row.answer is Answer.UNASKED or row.cause == GateCause.UNDECIDED:
        return "a screening is on its way already"
    if row.due_at is not None:
        return "the last request is being tried again automatically"
    return "the last request got no verdict, and a requeue sends it again"


def _worth_explaining(case: Case, offers: Sequence[Offer]) -> list[Offer]:
    """Choose the refusals that a reviewer might wonder about."""
    if case.state is State.HELD:
        return [offer for offer in offers if offer.refusal and offer.action != "withdraw"]
    if case.state is State.VOID:
        undoing = ("rescreen", "reject")
        return [offer for offer in offers if offer.refusal and offer.action in undoing]
    return []


def _remarks(case: Case, events: Sequence[Event]) -> list[Event]:
    """List the approvals that wait, and every note and withdrawal, from the oldest on."""
    given = [event for event in events if event.kind == EventKind.APPROVAL]
    waiting = given[-len(case.approvals) :] if case.approvals else []
    return [event for event in events if event.kind in history.CAUTIONS or event in waiting]


def _conflicts(case: Case, events: Sequence[Event]) -> list[Conflict]:
    conflicts = []
    for event in events:
        if event.kind == EventKind.CONFLICT:
            later = Deposit.from_json(event.record["request_body"])
            conflicts.append(Conflict(event.at, details.differences(case.deposit, later)))
    return conflicts

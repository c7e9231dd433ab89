"""A case's page: why it waits, its twins and its history, and what this user can do about it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import attrs
from django.contrib import messages
from django.http import HttpRequest

from ...._deposit import Deposit
from ... import Case, Event, EventKind, Gate, GateCause, Option, State
from ..._row import Answer, HoldKind, Row
from ..._rules.actions import is_the_last_to_void
from ..._rules.transitions import Twin, approvals_of
from . import advice, details, forms, history, twins, words
from .case_view import CaseView, is_only_being_voided
from .changes import Snapshot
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
    warning: str = ""  # It stands beside the button.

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
        if not self.is_final and self.action == "void":
            return (
                "Your approval stops any credit or release at once. "
                "Withdrawing the approval won't undo that: the deposit would need a rescreen. "
                "It is voided only when someone else approves too."
            )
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
    snapshot = Snapshot.read(gate, ref)
    row, found, events = snapshot.row, snapshot.twins, snapshot.events
    view = CaseView(row, snapshot.now, gate.risk_levels, events)
    case = view.case

    offers = _offers(gate, request, view, snapshot, draft)
    allowed = [offer for offer in offers if not offer.refusal]
    joined = next((offer.action for offer in allowed if offer.given), None)
    approved_pool = next((pool for _, _, pool in approvals_of(row)), None)
    return {
        "view": view,
        "case": case,
        "advice": advice.advice(view, found, gate.options(ref)),
        "warnings": advice.warnings(row, found),
        "conflicts": _conflicts(case, events),
        "twins": [_twin_view(view, each) for each in snapshot.shown_twins],
        "history": history.describe_history(events, history.cancelled(events, case.approvals)),
        "approvals": gate.approvals,
        "remarks": _remarks(case, events),
        "approved_pool": approved_pool,
        "may_act": bool(offers),
        "allowed": allowed,
        "refused": _worth_explaining(case, offers),
        "can_join": joined is not None,
        "opened": draft.action or (None if draft.reasons else joined),
        "pools": gate.pools,
        "pool": draft.pool or approved_pool or case.pool or "",
        "unplaced": draft.outside([offer.action for offer in allowed]),
    }


def _twin_view(view: CaseView, shown: twins.ShownTwin) -> TwinView:
    other = CaseView(shown.twin.row, view.now, view.risk_levels)
    differences = details.differences(view.case.deposit, other.case.deposit)
    return TwinView(other, shown.twin.is_same, differences, shown.cautions)


def _offers(
    gate: Gate, request: HttpRequest, view: CaseView, snapshot: Snapshot, draft: Draft
) -> list[Offer]:
    def changes_since(kept: forms.Stamp) -> str:
        # A form that was saved after all needs no warning, since it won't act again.
        was_saved = any(each.record.get("form_id") == kept.form_id for each in snapshot.events)
        return "" if was_saved else snapshot.since(kept).text

    row = view.row
    operator = forms.operator_of(request)
    options = gate.options(row.deposit_ref, operator=operator)
    if not forms.may_withdraw_anything(request) and not is_only_being_voided(view.case):
        options["withdraw"] = Option(refusal=words.ONLY_VOIDS, people=1)
    offers = []
    for action in words.ACTIONS:
        if forms.may(request, action):
            option = options.get(action, _ALWAYS)
            stamp = forms.Stamp(
                action=action,
                operator=operator,
                shown_at=view.now,
                versions={row.id: row.version},
                twins=twins.seen(snapshot.shown_twins) if action in _DECIDING else None,
            )
            offer = Offer(
                action=action,
                words=_words_for(gate, action, option, view, snapshot.twins),
                refusal=option.refusal and _refusal(action, view, option.refusal),
                people=option.people,
                given=sum(approval.action == action for approval in view.case.approvals),
                form=_told_once(request, row.deposit_ref, draft.form(stamp, changes_since)),
                warning=words.NO_SENDER if action == "release" and _lacks_sender(gate, row) else "",
            )
            offers.append(offer)
    return offers


def _told_once(request: HttpRequest, ref: str, form: Form) -> Form:
    """Mark a form whose changes are in a refusal that this page shows."""
    said = map(str, messages.get_messages(request))
    own = (each for each in said if each.startswith(words.about(ref, "")))
    return attrs.evolve(form, is_told=any(f": {form.changes}." in each for each in own))


def _lacks_sender(gate: Gate, row: Row) -> bool:
    return gate.require_sender and not row.from_key


def _words_for(
    gate: Gate, action: str, option: Option, view: CaseView, found: Sequence[Twin]
) -> words.Words:
    case = view.case
    match action:
        case "requeue" if view.is_already_posted:
            return words.REBOOK
        case "requeue" if view.own_cause == GateCause.CALLBACK_FAILED:
            return words.REQUEUE_CREDIT
        case "requeue" | "rescreen" if _lacks_sender(gate, view.row) and not case.release_pending:
            return words.WITHOUT_SENDER[action]
        case "reject" if case.state is State.REJECTED:
            return words.REROUTE
        case "reject" if not gate._policy.routes:
            return words.REJECT_ONLY
        case "withdraw" if case.release_pending:
            return words.STOP_RELEASE
        case "withdraw" if is_only_being_voided(case):
            return words.WITHDRAW_VOID
        case "void" if is_the_last_to_void(found):
            return words.LAST_VOID
        case "release" if option.confirms:
            return words.CONFIRMED_RELEASE
    return words.ACTIONS[action]


def _refusal(action: str, view: CaseView, gates_reason: str) -> str:
    """Return the reason to show for a refusal. Where possible, it says what the case waits for."""
    row = view.row
    if action == "release" and row.release is not None:
        return "people have released it already"
    if action == "release" and view.is_stopped_by_a_void:
        return "someone began to void it, so it needs a rescreen first"
    if action == "release" and row.hold_kind is HoldKind.IN_DOUBT:
        return "the deposit itself is in doubt, and a release can't settle that"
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

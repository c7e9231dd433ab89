"""A case's page: why it waits, its twins and its history, and what this user can do about it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import attrs
from django.http import HttpRequest

from ...._deposit import Deposit
from ... import Case, Event, Gate, Option, State, _twins
from ..._reports import get_or_raise, reading
from ..._rules.steps import approvals_of
from . import advice, details, forms, history, words
from .case_view import CaseView
from .drafts import Draft

_ALWAYS = Option(refusal=None, people=1)  # The gate has no option for a note.


@attrs.frozen
class Offer:
    """An action that the user has the permission for."""

    action: str
    words: words.Words
    refusal: str | None
    people: int
    given: int  # Approvals so far.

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


@attrs.frozen
class Conflict:
    at: datetime
    differences: list[details.Difference]


def context(gate: Gate, request: HttpRequest, ref: str, draft: Draft) -> dict[str, Any]:
    # The row is read before its history, so the version in the forms is never newer than the page.
    with reading(gate.store) as tx:
        now = tx.now()
        row = get_or_raise(tx, ref)
        twins = _twins.twins(tx, row)
    view = CaseView(row, now, gate.risk_levels)
    case = view.case
    events = gate.history(ref)

    offers = _offers(gate, request, view)
    allowed = [offer for offer in offers if not offer.refusal]
    joined = next((offer.action for offer in allowed if offer.given), None)
    approved_pool = next((pool for _, _, pool in approvals_of(row)), None)
    twin_views = [CaseView(twin.row, now, gate.risk_levels) for twin in twins]
    return {
        "view": view,
        "case": case,
        "advice": advice.advice(row, twins, _posted_under(events)),
        "warnings": advice.warnings(row, twins),
        "conflicts": _conflicts(case, events),
        "twins": [
            TwinView(other, twin.is_same, details.differences(case.deposit, other.case.deposit))
            for twin, other in zip(twins, twin_views, strict=True)
        ],
        "history": history.describe_history(events, history.cancelled(events, case.approvals)),
        "approvals": gate.approvals,
        "standing": _standing_approvals(case, events),
        "approved_pool": approved_pool,
        "may_act": bool(offers),
        "allowed": allowed,
        "refused": _worth_explaining(case, offers),
        "can_join": joined is not None,
        "opened": draft.action or joined,
        "pools": gate.pools,
        "pool": draft.pool or approved_pool or case.pool or "",
        "stamp": forms.Stamp(forms.operator_of(request), now).signed(),
        "draft": draft,
        "draft_has_form": any(offer.action == draft.action for offer in allowed),
    }


def _offers(gate: Gate, request: HttpRequest, view: CaseView) -> list[Offer]:
    case = view.case
    options = gate.options(case.deposit.deposit_ref, operator=forms.operator_of(request))
    offers = []
    for action in words.ACTIONS:
        if forms.may(request, action):
            option = options.get(action, _ALWAYS)
            given = sum(approval.action == action for approval in case.approvals)
            said = _words_for(action, option, view)
            offers.append(Offer(action, said, option.refusal, option.people, given))
    return offers


def _words_for(action: str, option: Option, view: CaseView) -> words.Words:
    if action == "requeue" and view.is_already_posted:
        return words.REBOOK
    if action == "reject" and view.case.state is State.REJECTED:
        return words.REROUTE
    if action == "withdraw" and view.case.release_pending:
        return words.STOP_RELEASE
    return words.CONFIRMED_RELEASE if option.confirms else words.ACTIONS[action]


def _worth_explaining(case: Case, offers: Sequence[Offer]) -> list[Offer]:
    """Choose the refusals that a reviewer might wonder about."""
    if case.state is State.HELD:
        return [offer for offer in offers if offer.refusal and offer.action != "withdraw"]
    if case.state is State.VOID:
        undoing = ("rescreen", "reject")
        return [offer for offer in offers if offer.refusal and offer.action in undoing]
    return []


def _standing_approvals(case: Case, events: Sequence[Event]) -> list[Event]:
    given = [event for event in events if event.kind == "approval"]
    return given[len(given) - len(case.approvals) :]


def _conflicts(case: Case, events: Sequence[Event]) -> list[Conflict]:
    conflicts = []
    for event in events:
        if event.kind == "conflict":
            later = Deposit.from_json(event.record["request_body"])
            conflicts.append(Conflict(event.at, details.differences(case.deposit, later)))
    return conflicts


def _posted_under(events: Sequence[Event]) -> str | None:
    found = [event.record["posted_under"] for event in events if event.kind == "already_posted"]
    return found[-1] if found else None

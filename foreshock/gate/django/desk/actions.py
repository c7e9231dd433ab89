"""What a reviewer may do with a case, and how the gate's answer is told."""

import logging
from typing import Any

import attrs
from django import forms
from django.contrib import messages
from django.http import HttpRequest

from ...._decision import NextStep
from ...._redact import printable
from ...._telemetry import describe_error, emit
from ... import Case, Gate, Refused, State
from ..._checks import MAX_TEXT
from . import words

logger = logging.getLogger("foreshock.gate")


class ReasonForm(forms.Form):
    reason = forms.CharField(max_length=MAX_TEXT, error_messages={"required": "Give a reason."})


class ActionForm(ReasonForm):
    # Required: without it the gate would act on the case as it is now, which nobody has seen.
    version = forms.IntegerField(error_messages={"required": "Load the page again."})


class RejectForm(ActionForm):
    pool = forms.CharField(max_length=MAX_TEXT, error_messages={"required": "Name a pool."})


@attrs.frozen
class Offer:
    action: str
    words: words.Words
    refusal: str | None
    people: int
    given: int  # Approvals so far.

    @property
    def is_final(self) -> bool:
        return self.given + 1 >= self.people


def may(request: HttpRequest, action: str) -> bool:
    user: Any = request.user  # The admin needs its users to have permissions.
    return bool(user.has_perm(f"foreshock_gate.{action}_case"))


def _operator(request: HttpRequest) -> str:
    return str(request.user.get_username())  # A USERNAME_FIELD may be a number or a UUID.


def offers(gate: Gate, request: HttpRequest, case: Case) -> list[Offer]:
    """List the actions that this user has the permission for, each with the gate's word on it."""
    options = gate.options(case.deposit.deposit_ref, operator=_operator(request))
    return [
        Offer(
            action,
            words.REROUTE if (action, case.state) == ("reject", State.REJECTED) else said,
            options[action].refusal,
            options[action].people,
            sum(approval.action == action for approval in case.approvals),
        )
        for action, said in words.ACTIONS.items()
        if may(request, action)
    ]


def act(gate: Gate, request: HttpRequest, action: str, ref: str) -> bool:
    """Send a posted action to the gate. Tell the user what came of it, and return if it counted."""
    form = (RejectForm if action == "reject" else ActionForm)(request.POST)
    if not _is_valid(request, form):
        return False
    try:
        result = getattr(gate, action)(ref, **_signed(request, form))
    except Refused as refused:
        why = _why(gate, ref, form.cleaned_data["version"], refused)
        messages.error(request, f"Nothing was done, because {why}. Here is the case as it stands.")
        return False
    except Exception as error:  # noqa: BLE001 - a release runs the application's callback
        emit(logger, logging.ERROR, "%s of %r raised %s", action, ref, describe_error(error))
        messages.error(
            request,
            f"The ledger failed with {type(error).__name__}. Please tell an engineer. "
            "This page shows the case as it stands now.",
        )
        return False
    messages.success(request, "Requeued." if action == "requeue" else _outcome(result))
    return True


def requeue_all(gate: Gate, request: HttpRequest, selection: list[tuple[str, int]]) -> None:
    """Requeue each `(ref, version)` that is still as the queue showed it."""
    form, count = ReasonForm(request.POST), 0
    if not selection:
        messages.error(request, "Nothing was done. Tick the deposits to requeue.")
    elif _is_valid(request, form):
        for ref, version in selection:
            try:
                count += gate.requeue(ref, version=version, **_signed(request, form))
            except Refused as refused:
                why = _why(gate, ref, version, refused)
                messages.error(request, f"“{printable(ref)}” was not requeued, because {why}.")
    if count:
        messages.success(request, f"Requeued {count} deposit{'s' * (count > 1)}.")


def _why(gate: Gate, ref: str, version: int, refused: Refused) -> str:
    if (case := gate.get(ref)) is not None and case.version != version:
        return "someone acted on it, or the screening service answered, while your page was open"
    return printable(refused.reason)


def _is_valid(request: HttpRequest, form: forms.Form) -> bool:
    problems = " ".join(str(error) for errors in form.errors.values() for error in errors)
    if problems:
        messages.error(request, f"Nothing was done. {problems}")
    return not problems


def _signed(request: HttpRequest, form: forms.Form) -> dict[str, Any]:
    return form.cleaned_data | {"operator": _operator(request)}


def _outcome(case: Case) -> str:
    if case.approvals:
        return "Your approval is recorded. Nothing happens until someone else approves too."
    if case.next_step is NextStep.ROUTE:
        return "Rejected. The money could not be moved to the pool yet, so that is tried again."
    return {
        State.HELD: "Sent for a new screening.",
        State.CREDITED: "Released. The customer has been credited.",
        State.REJECTED: "Rejected. The customer will not be credited.",
        State.VOID: "Voided. No money was moved.",
    }[case.state]

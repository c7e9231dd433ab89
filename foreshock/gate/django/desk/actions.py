"""Carrying out a form, and telling the user what came of it.

A repeated submit is harmless for one reason. The gate refuses a version that has passed, and an
approval that this person has given. The message then comes from the events that the form has
left, whichever of the two requests wrote them.
"""

import logging
from collections.abc import Iterable
from typing import Any

import attrs
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest

from ...._telemetry import describe_error, emit
from ... import Approval, Event, Gate, Refused
from ..._case import event_of, utc
from ..._row import EventRow
from .. import models
from ..conf import alias_of
from . import forms, history, search, text, words

logger = logging.getLogger("foreshock.gate")


class NotDone(Exception):
    """The case refused an action. The text says why."""


@attrs.frozen
class Submission:
    """A form that is valid."""

    action: str
    operator: str
    reason: str
    shown_at: float
    arguments: dict[str, Any]  # What else the gate's method takes.

    def send(self, gate: Gate, *ref: str) -> None:
        method = getattr(gate, self.action)
        method(*ref, operator=self.operator, reason=self.reason, **self.arguments)

    def wrote(self, event: Event) -> bool:
        record = event.record
        return (
            event.at >= utc(self.shown_at)
            and history.action_of(event) == self.action
            and record.get("operator") == self.operator
            and record.get("reason") == self.reason
            and record.get("pool") == self.arguments.get("pool")
            and record.get("cause") == self.arguments.get("cause")
        )


def act_on_case(gate: Gate, request: HttpRequest, action: str, ref: str) -> bool:
    """Carry out a form of a case's page. Like the next two, return whether all of it was done."""
    form = forms.RejectForm if action == "reject" else forms.CaseForm
    if (submission := _read(request, action, form)) is None:
        return False
    try:
        kind = _act_once(gate, submission, ref)
    except NotDone as why:
        messages.error(request, f"Nothing was done, because {why}.")
        return False
    except Exception as error:  # noqa: BLE001 - a release runs the application's callback
        _failed(request, submission, error, "The case's history shows whether it was done.")
        return False
    messages.success(request, words.OUTCOMES[kind])
    return True


def requeue_ticked(gate: Gate, request: HttpRequest) -> bool:
    """Requeue each ticked case that is still as the queue showed it."""
    versions = forms.ticks(request.POST)
    if len(versions) > search.PAGE:
        raise BadRequest("This is no selection from a page of the queue.")
    if not versions:
        messages.error(request, "Nothing was done. Tick the deposits to requeue.")
        return False
    if (submission := _read(request, "requeue", forms.ReasonForm)) is None:
        return False

    ticked = models.Case.objects.using(alias_of(gate)).filter(id__in=versions).order_by("id")
    ids = dict(ticked.values_list("deposit_ref", "id"))
    refs = list(ids)
    done: list[str] = []
    for position, ref in enumerate(refs):
        one = attrs.evolve(submission, arguments={"version": versions[ids[ref]]})
        try:
            _act_once(gate, one, ref)
            done.append(ref)
        except NotDone as why:
            messages.error(request, f"{_listed([ref])} was not requeued, because {why}.")
        except Exception as error:  # noqa: BLE001 - the user must hear how far it got
            progress = (
                f"Requeued: {_listed(done)}. Perhaps requeued: {_listed([ref])}. "
                f"Not requeued: {_listed(refs[position + 1 :])}."
            )
            _failed(request, submission, error, progress)
            return False
    if done:
        messages.success(request, f"Requeued {text.counted(len(done), 'deposit')}.")
    return len(done) == len(refs)


def rescreen_cause(gate: Gate, request: HttpRequest) -> bool:
    """Approve a new screening of every hold with one cause."""
    if (submission := _read(request, "rescreen", forms.CauseForm)) is None:
        return False
    try:
        submission.send(gate)
        kinds = [event.kind for event in _approvals_since(gate, submission)]
    except Refused as refused:
        messages.error(request, f"Nothing was done, because {text.visible(refused.reason)}.")
        return False
    except Exception as error:  # noqa: BLE001 - the user must hear that it stopped halfway
        _failed(request, submission, error, "Some holds may have your approval. Send it again.")
        return False
    if not kinds:
        messages.error(request, f"Nothing was done. {words.BULK_SKIPS}")
        return False
    if sent := kinds.count("rescreen"):
        messages.success(request, f"Sent {text.counted(sent, 'deposit')} for a new screening.")
    if approved := kinds.count("approval"):
        messages.success(
            request,
            f"Your approval is recorded on {text.counted(approved, 'deposit')}. "
            "Nothing happens until someone else approves too.",
        )
    return True


def _act_once(gate: Gate, submission: Submission, ref: str) -> str:
    """Return the kind of event that the form left, by this request or by an earlier one."""
    refusal = None
    try:
        submission.send(gate, ref)
    except Refused as refused:
        refusal = refused.reason
    events = gate.history(ref)
    own = next(filter(submission.wrote, reversed(events)), None)
    if refusal is None:
        # It finds none only if the database's clock has stepped back since the page was made.
        return own.kind if own else "done"
    if own:
        approval = Approval(submission.action, submission.operator)
        if own not in history.cancelled(events, [approval]):
            return own.kind
        later = events[events.index(own) + 1 :]
        raise NotDone(f"your approval no longer counts: {_latest(later)}")
    case = gate.get(ref)
    news = [event for event in events if event.at >= utc(submission.shown_at)]
    if news and case is not None and case.version != submission.arguments["version"]:
        raise NotDone(f"it changed while your page was open: {_latest(news)}")
    raise NotDone(text.visible(refusal))


def _latest(events: list[Event]) -> str:
    titles = [entry.title for entry in history.describe_history(events)]
    return text.visible(". ".join(titles[-3:]))


def _approvals_since(gate: Gate, submission: Submission) -> Iterable[Event]:
    # A range of the export's index, without the decisions that fill it.
    rows = models.Event.objects.using(alias_of(gate)).filter(
        at__gte=submission.shown_at, kind__in=("approval", "rescreen")
    )
    return filter(submission.wrote, (event_of(EventRow(**row)) for row in rows.values()))


def _read(request: HttpRequest, action: str, kind: type[forms.ReasonForm]) -> Submission | None:
    form = kind(request.POST, prefix=action)
    if not form.is_valid():
        problems = dict.fromkeys(str(error) for errors in form.errors.values() for error in errors)
        messages.error(request, f"Nothing was done. {' '.join(problems)}")
        return None
    arguments = dict(form.cleaned_data)
    reason = arguments.pop("reason")
    stamp = arguments.pop("stamp")
    return Submission(action, forms.operator_of(request), reason, stamp.shown_at, arguments)


def _failed(request: HttpRequest, submission: Submission, error: Exception, advice: str) -> None:
    message = "The desk's %s at %s raised %s"
    emit(logger, logging.ERROR, message, submission.action, request.path, describe_error(error))
    failure = f"The ledger failed with {type(error).__name__}. Please tell an engineer."
    messages.error(request, f"{failure} {advice}")


def _listed(refs: list[str]) -> str:
    return ", ".join(f"“{text.exact(ref)}”" for ref in refs) or "none"

"""Carrying out the form that a page sent, and putting what came of it into one message."""

import json
import logging
from collections import defaultdict

import attrs
from django.http import HttpRequest

from ...._telemetry import describe_error, emit
from ... import EventKind, Gate
from ..._rules.actions import ActionRequest
from .. import models
from ..conf import alias_of
from . import forms, text, words
from .drafts import Draft
from .submission import Failed, Fate, Outcome, Submission

logger = logging.getLogger("foreshock.gate")

_SENT_BEFORE = "This form had been sent before, and nothing was done twice."
_OTHER_WORDS = "What you have entered since was not saved, and is kept below."
_OTHER_WORDS_IN_BULK = (
    "You had sent this form before with another reason, and the deposits that it reached then "
    "keep that one. Your new text is kept below."
)


@attrs.frozen
class Reply:
    message: str
    draft: Draft  # What the page must fill in again.
    is_success: bool = False


class _Invalid(Exception):
    """The form can't be applied to any case. The text says why."""


def act_on_case(gate: Gate, request: HttpRequest, case: models.Case) -> Reply:
    """Carry out a form of a case's page."""
    draft = Draft.posted(request)
    try:
        submission = _read(request, draft.action, [case.id])
        outcome = submission.apply(gate, case.deposit_ref, case.id)
    except _Invalid as invalid:
        return Reply(f"Nothing was done. {invalid}", draft)
    except Failed as failed:
        result = words.MAY_BE_SAVED if failed.may_be_saved else words.NOT_SAVED
        return Reply(f"{_report(request, failed)} {result}", draft)

    if outcome.fate is Fate.REFUSED:
        return Reply(f"Nothing was done, because {outcome.why}.", draft)
    if outcome.has_other_words:
        return Reply(f"{_SENT_BEFORE} {_OTHER_WORDS}", _as_a_new_form(draft))
    left = draft.done().past(submission.stamp) if draft.action == "note" else draft.done()
    if outcome.fate is Fate.OUTDATED:
        return Reply(f"{_SENT_BEFORE} Since then: {outcome.why}.", left)
    if outcome.kind in words.STOPPED_RELEASES:
        return Reply(words.STOPPED_RELEASES[outcome.kind], left)
    message = words.OUTCOMES[outcome.kind]
    if outcome.kind == EventKind.APPROVAL and draft.action == "void":
        message = words.VOID_APPROVED.format(outcome.approvals, gate.approvals)
    return Reply(message, left, is_success=True)


def act_on_many(gate: Gate, request: HttpRequest) -> Reply:
    """Carry out a form of the queue: requeue what is ticked, or rescreen all that it listed."""
    draft = Draft.posted(request)
    is_requeue = draft.action == "requeue"
    if is_requeue and not draft.ticked:
        return Reply("Nothing was done. Tick the deposits to requeue.", draft)
    try:
        submission = _read(request, draft.action, draft.ticked if is_requeue else [])
    except _Invalid as invalid:
        return Reply(f"Nothing was done. {invalid}", draft)

    cases = models.Case.objects.using(alias_of(gate)).order_by("id")
    chosen = cases.filter(id__in=draft.ticked if is_requeue else submission.stamp.versions)
    ids = dict(chosen.values_list("deposit_ref", "id"))
    outcomes: dict[str, Outcome] = {}
    for ref, id in ids.items():
        try:
            outcomes[ref] = submission.apply(gate, ref, id)
        except Failed as failed:
            progress = _progress(outcomes, list(ids), failed)
            return Reply(f"{_report(request, failed)} {progress}", draft)

    message = " ".join(_summary(outcomes))
    fates = {outcome.fate for outcome in outcomes.values()}
    if any(outcome.has_other_words for outcome in outcomes.values()):
        kept = attrs.evolve(_as_a_new_form(draft), ticked=draft.done().ticked)
        return Reply(f"{message} {_OTHER_WORDS_IN_BULK}", kept)
    if fates == {Fate.REFUSED}:
        return Reply(f"Nothing was done. {message}", draft)
    # Those that were left out need a look of their own, so the form isn't filled in again for them.
    return Reply(message, draft.done(), is_success=Fate.OUTDATED not in fates)


def not_carried_out(gate: Gate, request: HttpRequest) -> Draft:
    """Read a tab's copy of its forms, and leave out those that the history shows to be done."""
    draft = Draft.posted(request)
    using = alias_of(gate)
    for stamp in filter(None, map(draft.kept_stamp, draft.stamps)):
        cases = models.Case.objects.using(using).filter(id__in=stamp.versions)
        events = models.Event.objects.using(using).filter(
            deposit_ref__in=cases.values("deposit_ref"), record__contains=stamp.form_id
        )
        saved = {json.loads(each).get("reason") for each in events.values_list("record", flat=True)}
        reason = draft.reasons.get(stamp.action, "").strip()
        if saved and (
            not reason or reason in saved
        ):  # Other words are in no history, so they stay.
            draft = attrs.evolve(draft, action=stamp.action).done()
    return draft


def _as_a_new_form(draft: Draft) -> Draft:
    kept = draft.kept_stamp(draft.action)
    return draft.restamped(attrs.evolve(kept, form_id=forms.new_form_id())) if kept else draft


def _read(request: HttpRequest, action: str, ids: list[int]) -> Submission:
    """Check a form, and that its page showed the cases `ids` to this very user."""
    operator = forms.operator_of(request)
    stamp = forms.stamp_of(request.POST, action)
    if stamp is None or stamp.operator != operator or not set(ids) <= set(stamp.versions):
        raise _Invalid(forms.OUT_OF_DATE)
    kind = forms.RejectForm if action == "reject" else forms.ReasonForm
    form = kind(request.POST, prefix=action)
    if not form.is_valid():
        raise _Invalid(" ".join(str(each) for errors in form.errors.values() for each in errors))
    return Submission(
        stamp,
        ActionRequest(
            operator=operator, cause=stamp.cause, form_id=stamp.form_id, **form.cleaned_data
        ),
        forms.may_withdraw_anything(request),
    )


def _summary(outcomes: dict[str, Outcome]) -> list[str]:
    done = defaultdict(list)
    for ref, outcome in outcomes.items():
        if outcome.fate is Fate.DONE:
            done[outcome.kind].append(ref)
    sentences = [
        words.BULK_OUTCOMES[kind].format(
            f"{text.counted(len(refs), 'deposit')} ({words.listed(refs)})"
        )
        for kind, refs in sorted(done.items(), reverse=True)
    ]
    if outdated := sum(each.fate is Fate.OUTDATED for each in outcomes.values()):
        changed = f"{text.counted(outdated, 'deposit')} that {'has' if outdated == 1 else 'have'}"
        sentences.append(f"{_SENT_BEFORE} It was applied to {changed} changed since.")

    refused = defaultdict(list)
    for ref, outcome in outcomes.items():
        if outcome.fate is Fate.REFUSED:
            refused[outcome.why].append(ref)
    groups = list(refused.items())
    for why, refs in groups[: words.MOST_NAMED]:
        verdict = "was left out, because" if len(refs) == 1 else "were left out. In each case,"
        sentences.append(f"{words.listed(refs)} {verdict} {why}.")
    if others := sum(len(refs) for _, refs in groups[words.MOST_NAMED :]):
        sentences.append(f"Also left out: {text.counted(others, 'other deposit')}.")
    return sentences


def _progress(outcomes: dict[str, Outcome], refs: list[str], failed: Failed) -> str:
    done = [ref for ref, outcome in outcomes.items() if outcome.fate is not Fate.REFUSED]
    unknown = [refs[len(outcomes)]] if failed.may_be_saved else []
    left = [ref for ref in refs if ref not in done and ref not in unknown]
    parts = {"Done": done, "Perhaps saved": unknown, "Not done": left}
    progress = " ".join(f"{label}: {words.listed(each)}." for label, each in parts.items() if each)
    return f"{progress} {words.SEND_AGAIN}"


def _report(request: HttpRequest, failed: Failed) -> str:
    """Log a failure, and return the sentence that tells the user of it."""
    message = "The desk's %s at %s raised %s"
    action = request.POST["action"]
    emit(logger, logging.ERROR, message, action, request.path, describe_error(failed.error))
    return f"The ledger failed with {type(failed.error).__name__}. Please tell an engineer."

"""A case's events, in sentences."""

import itertools
import json
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any

import attrs

from ... import Approval, Event, EventKind, State
from ..._repeats import Run, fold
from . import text, words

# What a reviewer must read before deciding on a case or on its twin.
CAUTIONS = (EventKind.NOTE, EventKind.WITHDRAW)

_DONE: dict[str, str] = {
    EventKind.RELEASE: "Released by {approvers}, and credited",
    EventKind.RELEASE_APPROVED: "Release approved by {approvers}",
    EventKind.REJECT: "Rejected by {approvers}, to the pool “{pool}”",
    EventKind.RESCREEN: "Sent for a new screening by {approvers}",
    EventKind.REQUEUE: "Requeued by {approvers}",
    EventKind.VOID: "Voided by {approvers}",
}
_ENDINGS = {
    State.CREDITED: (EventKind.RELEASE, "Released"),
    State.REJECTED: (EventKind.REJECT, "Rejected"),
    State.VOID: (EventKind.VOID, "Voided"),
}
_CAVEATS: dict[str, str] = {
    EventKind.DECISION: "",
    EventKind.LATE_DECISION: "This answer came late, after the case had moved on.",
    EventKind.KEPT_DECISION: "This answer was only recorded.",
    EventKind.STALE_DECISION: "It was old, or of unknown age, so a new screening was asked for.",
    EventKind.UNPOSTED_DECISION: "Nothing was credited.",
}
_DELIVERIES: dict[str, str] = {
    EventKind.CONFLICT: "Delivered again, with other details",
    EventKind.REDELIVERED: "Delivered again after its void, and held",
}
_FAILURES = {
    "credit": "The ledger failed to post the credit",
    "route": "The ledger failed to move the money",
    "on_change": "The ledger failed to send a notice",
}
TWIN_CHANGES = {
    "arrived": "arrived",
    "voided": "was voided",
    "rejected": "was rejected",
    "got_reject": "got a rejection from the screening service",
    "rescreened": "was sent for a new screening",
}
# Why approvals were cancelled, by the kind of event that was stored with the cancellation.
_CANCELLED_BY: dict[str, str] = {
    **dict.fromkeys(_CAVEATS, "the screening service gave a new answer"),
    EventKind.UNPOSTED_DECISION: "the credit could not be booked",
    EventKind.CONFLICT: "the deposit was delivered again with other details",
    EventKind.REDELIVERED: "the deposit was delivered again",
    EventKind.DUPLICATE: "another deposit may be the same transfer",
    EventKind.ADOPT: "the deposit was imported again",
    EventKind.UPGRADE: "the software was upgraded",
}
_MOST_HEADLINES = 6
# After one of these, no earlier approval is still waiting.
_CANCELLING = (
    EventKind.APPROVALS_CANCELLED,
    EventKind.WITHDRAW,
    EventKind.ALREADY_POSTED,
    EventKind.DUPLICATE,
)


@attrs.frozen
class HistoryLine:
    """One line of the history."""

    title: str
    text: str
    run: Run
    is_cancelled: bool

    @property
    def reason(self) -> str | None:
        return self.run.last.record.get("reason")

    @property
    def answer(self) -> str | None:
        return _answer(self.run.last)

    @property
    def record(self) -> str:
        return json.dumps(self.run.last.record, indent=2)


def action_of(event: Event) -> str | None:
    """Name the action of a person that left this event, if one did."""
    match event.kind:
        case EventKind.APPROVAL:
            return str(event.record["action"])
        case EventKind.RELEASE_APPROVED:
            return "release"
    return str(event.kind) if event.kind in words.ACTIONS else None


def is_doubt_of_a_void(before: Event | None, event: Event) -> bool:
    """Say whether `event` is the doubt that the first approval of a void brings with it."""
    if before is None or before.kind != EventKind.APPROVAL:
        return False
    return action_of(before) == "void" and event.kind == EventKind.DUPLICATE


def ending(state: State, events: Sequence[Event]) -> words.Words | None:
    """Say how people closed a case that is in this state, if they did."""
    kind, verb = _ENDINGS.get(state, (None, ""))
    for event in reversed(events):
        if event.kind == kind:
            title = f"{verb} by {' and '.join(event.record['approvers'])}"
            return words.Words(title, words.STATES[state].text)
    return None


def cancelled(events: Sequence[Event], waiting: Sequence[Approval]) -> list[Event]:
    """Find the approvals that neither wait nor led to their action.

    It reads the history backwards, starting from the approvals that wait now. Looking for the
    events that cancel approvals is not enough, because 0.2.0 stored none.
    """
    found = []
    counting = list(waiting)
    release_was_lost = False
    for before, event in reversed(list(zip([None, *events], events, strict=False))):
        action = action_of(event) or ""
        if event.kind in _CANCELLING and not is_doubt_of_a_void(before, event):
            counting = []
            release_was_lost = release_was_lost or _leaves_no_release(event)
        elif event.kind == EventKind.RELEASE_APPROVED and release_was_lost:
            counting = []
            found.append(event)
        elif "approvers" in event.record:
            counting = [Approval(action, name) for name in event.record["approvers"][:-1]]
        elif event.kind == EventKind.APPROVAL:
            approval = Approval(action, event.record["operator"])
            if approval in counting:
                counting.remove(approval)
            else:
                found.append(event)
    return found


def describe_history(
    events: Sequence[Event], cancelled: Collection[Event] = ()
) -> list[HistoryLine]:
    causes = {id(event): why for event, why in _cancellations(events)}
    doubts = [
        event for before, event in itertools.pairwise(events) if is_doubt_of_a_void(before, event)
    ]
    entries = []
    for run in fold(events, _wording):
        title, explanation = _sentences(run.first.kind, run.first.record)
        if why := causes.get(id(run.first)):
            explanation = f"{why[0].upper()}{why[1:]}. {explanation}"
        if run.first in doubts:
            title, explanation = "Held for people by that approval", ""
        entries.append(HistoryLine(title, explanation, run, is_cancelled=run.first in cancelled))
    return entries


def headlines(events: Sequence[Event]) -> str:
    """Count the earlier events, and join the titles of the last few. No full stop ends it."""
    titles = [entry.title for entry in describe_history(events)]
    if earlier := len(titles[:-_MOST_HEADLINES]):
        titles[:earlier] = [f"Read {text.counted(earlier, 'earlier change')} in its history"]
    return text.visible(". ".join(titles))


def why_release_ended(events: Sequence[Event]) -> str | None:
    """Say what cancelled a release that waited for its confirmation, unless people acted since."""
    for event, why in reversed(list(_cancellations(events))):
        since = events[events.index(event) :]
        if any("approvers" in each.record for each in since):
            return None
        if _ends_a_release(event, events):
            return why
    return None


def service_codes(cause: str | None, events: Sequence[Event]) -> list[str]:
    """Return the service's reason codes, if those are what a case's stored cause was made of."""
    for event in reversed(events):
        if event.kind in (EventKind.RESCREEN, EventKind.RELEASE_APPROVED):
            break  # Each of these gives the case a new cause.
        codes = sorted(event.record.get("reason_codes") or ())
        if codes and not event.record["cause"] and ",".join(codes)[: words.LONGEST_CAUSE] == cause:
            return codes
    return []


def _cancellations(events: Sequence[Event]) -> Iterator[tuple[Event, str]]:
    """Pair each cancellation with its reason. The gate stores the event that caused it next."""
    for position, event in enumerate(events):
        if event.kind != EventKind.APPROVALS_CANCELLED:
            continue
        # One action can cancel both an approval and a release.
        following = next((each for each in events[position:] if each.kind != event.kind), event)
        if following.kind == EventKind.TWIN_CHANGED:
            yield event, f"the {_twin_change(following.record)}"
        elif following.kind == EventKind.RELEASE_APPROVED and "release" in _actions_in(event):
            yield event, _CANCELLED_BY[EventKind.UNPOSTED_DECISION]
        elif action := action_of(following):
            yield event, f"another action was chosen ({action}, by {following.record['operator']})"
        elif following.kind in _CANCELLED_BY:
            yield event, _CANCELLED_BY[following.kind]


def _ends_a_release(cancellation: Event, events: Sequence[Event]) -> bool:
    before = events[: events.index(cancellation)]
    turns = [
        event.kind
        for event in before
        if event.kind == EventKind.RELEASE_APPROVED or _leaves_no_release(event)
    ]
    return turns[-1:] == [EventKind.RELEASE_APPROVED] and _leaves_no_release(cancellation)


def _leaves_no_release(event: Event) -> bool:
    if event.kind == EventKind.APPROVALS_CANCELLED:
        return "release" in _actions_in(event)  # A release outlasts the approvals of other actions.
    return event.kind in _CANCELLING


def _actions_in(cancellation: Event) -> set[str]:
    return {given["action"] for given in cancellation.record["approvals"]}


def _twin_change(record: dict[str, Any]) -> str:
    return f"twin “{text.exact(record['twin'])}” {TWIN_CHANGES[record['change']]}"


def _wording(event: Event) -> Hashable:
    if event.kind in (EventKind.TWIN_CHANGED, EventKind.DUPLICATE):
        return id(event)  # Their order matters, so none is folded into an earlier one.
    return _sentences(event.kind, event.record), _answer(event)


def _answer(event: Event) -> str | None:
    """Return the service's own text, where a reviewer has to read it."""
    record = event.record
    # A bulk action's record has a cause too, and no answer.
    return record.get("response_excerpt") if record.get("cause") == "UNRECOGNIZED" else None


def _sentences(kind: str, record: dict[str, Any]) -> tuple[str, str]:
    pool = record.get("pool")
    if kind in _CAVEATS:
        title, notes = _decision(record, posted=kind == EventKind.DECISION)
        return title, f"{notes} {_CAVEATS[kind]}".strip()
    if kind in _DONE:
        return _DONE[kind].format(approvers=" and ".join(record["approvers"]), pool=pool), ""
    return _other_event(kind, record)


def _other_event(kind: str, record: dict[str, Any]) -> tuple[str, str]:
    pool = record.get("pool")
    match kind:
        case EventKind.APPROVAL:
            where = "" if pool is None else f" to the pool “{pool}”"
            return f"{record['operator']} gave an approval to {record['action']} it{where}", ""
        case EventKind.WITHDRAW:
            return f"Withdrawn by {record['operator']}", _approvals(record)
        case EventKind.APPROVALS_CANCELLED:
            return "Approvals cancelled", _approvals(record)
        case EventKind.TWIN_CHANGED:
            return f"The {_twin_change(record)}", ""
        case EventKind.NOTE:
            return f"Note by {record['operator']}", ""
        case EventKind.DUPLICATE:
            twin = text.exact(record["duplicate_of"])
            return "Held as a possible duplicate", f"It matches “{twin}”."
        case EventKind.ALREADY_POSTED:
            ref = text.exact(record["posted_under"])
            return "Not booked, as the books already have an entry", f"It is under “{ref}”."
        case EventKind.ADOPT:
            state = words.STATES[record["state"]].title.lower()
            return "Imported from the books or an earlier ledger", f"It was {state} there."
        case EventKind.UPGRADE:
            return "Changed by a software upgrade", record["detail"]
        case EventKind.ROUTED:
            return "Money moved to " + ("a pool" if pool is None else f"the pool “{pool}”"), ""
        case EventKind.CALLBACK_FAILED:
            error = ": ".join(record[name] for name in ("error", "detail") if name in record)
            return _FAILURES[record["callback"]], f"The error was {error}."
    return _DELIVERIES.get(kind, kind), ""


def _approvals(record: dict[str, Any]) -> str:
    each = (f"{given['operator']}'s approval to {given['action']}" for given in record["approvals"])
    return f"That ended {' and '.join(each)}."


def _decision(record: dict[str, Any], *, posted: bool) -> tuple[str, str]:
    notes = []
    if record["cause"] == "BAD_STATUS":
        notes.append(words.cause(f"HTTP_{record['status_code']}").text)
    elif record["cause"]:
        notes.append(words.cause(record["cause"]).text)
    if record["reason_codes"]:
        notes.append(words.reasons(record["reason_codes"]).text)
    if record["risk_level"]:
        notes.append(f"Risk level: {record['risk_level']}.")
    if record["coverage_degraded"]:
        notes.append("The service reported a gap in its coverage.")
    title = {
        "NONE": "Passed screening, and credited" if posted else "Passed screening",
        "ROUTE": "Rejected by screening",
        "REVIEW": "Flagged for review by screening",
        "REDECIDE": "The screening could not be completed",
    }.get(record["next_step"], "No verdict")
    return title, " ".join(notes)

"""What a case of schema 1, from foreshock 0.2, becomes in schema 2.

A database may be upgraded by any later release, so this uses none of today's transitions, and no
`Row`. It takes only what can't change since it is stored: the enums' values, and `review_key`.
Event kinds and causes are spelled out, so that what it writes never follows `EventKind` or
`GateCause`.

`classified` judges one case, and `among_twins` then judges it against the others of its transfer.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import attrs

from ... import _strict_json
from ..._reasons import find_reasons
from ..._releasable import is_releasable
from .._row import Answer, HoldKind, State
from .._rules.answers import review_key

Record = dict[str, Any]
RawEvent = tuple[str, Record]  # An event's kind and record.
# It yields a case's events of some kinds, last first.
History = Callable[[tuple[str, ...]], Iterator[RawEvent]]

_REQUEST_REFUSED = (400, 413, 422)
_RESULTS = ("decision", "late_decision")
_ASKED_AGAIN = ("requeue", "rescreen", "stale_decision", "unposted_decision")

_NO_VERDICT = "Its stored answer doesn't prove a full screening, so it can't be released."
_STORED_FAULT = "The service has stored this fault, so people may now rescreen it."
_NEVER_READ = "It was rescreened before its adopted round was read, so it is back in that round."
_HAS_A_TWIN = "Another case may be the same transfer, so people must say which one is real."


@attrs.frozen(kw_only=True)
class OldCase:
    """The columns of schema 1 that the upgrade reads."""

    version: int
    claim: int
    state: str
    next_step: str | None
    cause: str | None
    basis: str | None
    due_at: float | None
    round: int
    asked_at: float | None
    rescreened_round: int
    ever_rejected: bool
    approvals: str
    duplicate_of: str | None
    adopted_as: str | None


@attrs.frozen(kw_only=True)
class NewCase:
    """The columns of schema 2 that the upgrade decides, under the names that `Row` gives them."""

    version: int
    fencing_token: int
    state: str
    hold_kind: str | None
    next_step: str | None
    cause: str | None
    due_at: float | None
    round: int
    answer: str
    review_key: str | None
    service_named_pool: bool
    approvals: str
    was_held: bool
    duplicate_of: str | None
    is_taken_over: bool


@attrs.frozen
class OtherCase:
    """A twin, as it is after `classified`."""

    deposit_ref: str
    is_earlier: bool
    case: NewCase


Upgraded = tuple[NewCase, list[RawEvent]]


def classified(old: OldCase, history: History, now: float) -> Upgraded:
    """Return the upgraded case, and the events to add. No screening of 0.2's has a date."""
    new = _carried_over(old)
    if old.state != State.VOID and old.next_step is None:
        return new, []

    shown, late_reviews = _last_answer(old, history)
    new = attrs.evolve(
        new,
        hold_kind=_hold_kind(old, shown, late_reviews),
        answer=_answer(old, shown, history),
        review_key=_key_of(shown) if shown and shown["next_step"] == "REVIEW" else None,
        service_named_pool=old.ever_rejected and _service_named_pool(history),
        was_held=old.cause != "UNDECIDED" or old.round > 0,
    )
    if _left_its_adopted_round(old):
        return _changed(new, _back_in_adopted_round(new, history, now), _NEVER_READ)
    new = _due_if_unread(new, now)
    if new.hold_kind == HoldKind.STOPPED and old.basis == "SCREENED":
        return _changed(new, new, _NO_VERDICT)
    if new.hold_kind == HoldKind.STORED_FAULT and old.basis != "STORED_FAULT":
        return _changed(new, new, _STORED_FAULT)
    return new, []


def among_twins(case: NewCase, twins: Iterable[OtherCase], now: float) -> Upgraded:
    """Put a case in doubt if it could book a transfer again. Judge the oldest cases first.

    0.2 missed twins under other labels, indexes and spellings, and let people rescreen or reject
    one while the same transfer was active. So what people said of a twin then doesn't count.
    """
    if case.hold_kind in (None, HoldKind.VOID, HoldKind.IN_DOUBT):
        return case, []
    rival = next((twin for twin in twins if _is_a_rival(case, twin)), None)
    if rival is None:
        return case, []
    # No money has moved for a rejection that isn't routed, so it can still be held.
    new = attrs.evolve(
        case,
        state=State.HELD,
        hold_kind=HoldKind.IN_DOUBT,
        next_step="REVIEW",
        cause="DUPLICATE_TRANSFER",
        due_at=None,
        was_held=True,
        duplicate_of=rival.deposit_ref,
    )
    new, events = _changed(case, _due_if_unread(new, now), _HAS_A_TWIN)
    return new, [*events, ("duplicate", {"duplicate_of": rival.deposit_ref})]


def _is_a_rival(case: NewCase, twin: OtherCase) -> bool:
    other = twin.case
    is_final = other.state in (State.CREDITED, State.REJECTED)
    if case.hold_kind == HoldKind.UNROUTED:
        return is_final and (other.next_step is None or twin.is_earlier)
    # Only a later twin that has never been screened can't have a REJECT or a stop behind it.
    was_screened = other.answer != Answer.UNASKED or other.round > 0
    return twin.is_earlier or is_final or was_screened


# One case


def _carried_over(old: OldCase) -> NewCase:
    """Copy what schema 1 already says. A finished case needs nothing more."""
    answer = Answer.UNASKED if old.asked_at is None else Answer.READ
    return NewCase(
        version=old.version,
        fencing_token=old.claim,
        state=old.state,
        hold_kind=None,
        next_step=old.next_step,
        cause=old.cause,
        due_at=old.due_at,
        round=old.round,
        answer=Answer.REJECT if old.ever_rejected else answer,
        review_key=None,
        service_named_pool=False,
        approvals=old.approvals,
        was_held=False,
        duplicate_of=old.duplicate_of,
        is_taken_over=old.adopted_as is not None and old.claim > 0,
    )


def _last_answer(old: OldCase, history: History) -> tuple[Record | None, set[str]]:
    """Return the last result, unless it was to be asked again, and later reviews' keys."""
    late_reviews: set[str] = set()
    if old.asked_at is None or (old.state == State.HELD and old.due_at is not None):
        return None, late_reviews
    for kind, record in history((*_RESULTS, *_ASKED_AGAIN)):
        if kind != "late_decision":
            return (record if kind == "decision" else None), late_reviews
        if record["next_step"] == "REVIEW":
            late_reviews.add(_key_of(record))
    return None, late_reviews


def _hold_kind(old: OldCase, shown: Record | None, late_reviews: set[str]) -> HoldKind:
    if old.state == State.VOID:
        return HoldKind.VOID
    if old.state == State.REJECTED:
        return HoldKind.UNROUTED
    if old.duplicate_of is not None:
        return HoldKind.IN_DOUBT
    if old.next_step != "REVIEW":
        return HoldKind.STORED_FAULT if shown and _is_stored_fault(shown) else HoldKind.DUE
    if shown is None or shown["next_step"] != "REVIEW" or late_reviews - {_key_of(shown)}:
        return HoldKind.STOPPED
    return HoldKind.REVIEW if _proves_a_verdict(shown) else HoldKind.STOPPED


def _answer(old: OldCase, shown: Record | None, history: History) -> Answer:
    if old.ever_rejected:
        return Answer.REJECT
    if shown is not None and _was_read(shown):
        return Answer.READ
    if old.asked_at is not None:
        return Answer.UNREAD
    if old.adopted_as is None or old.rescreened_round > 0:
        return Answer.UNASKED
    was_a_hold = any(record["state"] == State.HELD for _, record in history(("adopt",)))
    return Answer.UNREAD if was_a_hold else Answer.UNASKED


def _service_named_pool(history: History) -> bool:
    records = (record for _, record in history(_RESULTS))
    return any(each["verdict"] == "REJECT" and each["pool"] is not None for each in records)


def _left_its_adopted_round(old: OldCase) -> bool:
    was_rescreened = old.adopted_as == State.HELD and old.rescreened_round > 0
    return was_rescreened and old.state != State.REJECTED and not old.ever_rejected


def _back_in_adopted_round(case: NewCase, history: History, now: float) -> NewCase:
    """Return a case to the round in which it was adopted.

    The earlier ledger may have lost a REJECT there. The service will replay the later rounds.
    """
    _, adoption = next(history(("adopt",)))
    case = attrs.evolve(case, round=adoption["round"], answer=Answer.UNREAD, due_at=now)
    if case.state == State.VOID:
        return case
    return attrs.evolve(case, hold_kind=HoldKind.STOPPED, next_step="REVIEW", cause="ADOPTED")


def _due_if_unread(case: NewCase, now: float) -> NewCase:
    if case.answer == Answer.UNREAD and case.due_at is None:
        return attrs.evolve(case, due_at=now)
    return case


def _changed(before: NewCase, after: NewCase, detail: str) -> Upgraded:
    """Record that the upgrade changed a case, and cancel the approvals that came before."""
    was = {name: getattr(before, name) for name in ("state", "next_step", "cause", "round")}
    events: list[RawEvent] = [("upgrade", {"was": was, "detail": detail})]
    if waiting := json.loads(before.approvals):
        approvals = [{"action": action, "operator": name} for action, name, _ in waiting]
        events.append(("approvals_cancelled", {"approvals": approvals}))
    return attrs.evolve(after, approvals="[]", version=before.version + 1), events


# One audit record


def _was_read(record: Record) -> bool:
    is_refused = record["status_code"] in _REQUEST_REFUSED
    return record["next_step"] == "REVIEW" or is_refused or _is_stored_fault(record)


def _is_stored_fault(record: Record) -> bool:
    # A 401 is about the client, and a 409 may only mean that an earlier request was running.
    tells_nothing = record["status_code"] in (401, 409, *_REQUEST_REFUSED)
    return record["next_step"] == "ALERT" and record["replayed"] and not tells_nothing


def _proves_a_verdict(record: Record) -> bool:
    """An excerpt that was cut short is no JSON, and one that was redacted may hide a code."""
    excerpt = record["response_excerpt"] or ""
    answer = _strict_json.object_or_empty(excerpt.encode())
    return "[redacted]" not in excerpt and is_releasable(answer, find_reasons(answer))


def _key_of(record: Record) -> str:
    codes = tuple(record["reason_codes"])
    return review_key(record["risk_level"], codes, _proves_a_verdict(record))

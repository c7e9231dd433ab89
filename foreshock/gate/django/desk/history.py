"""A case's events, told in sentences."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import attrs

from ..._case import Event
from . import words

_DONE = {
    "release": "Released by {approvers}, and credited",
    "reject": "Rejected by {approvers}, to the pool “{pool}”",
    "rescreen": "Sent for a new screening by {approvers}",
    "requeue": "Requeued by {approvers}",
    "void": "Voided by {approvers}",
}
_CAVEATS = {
    "decision": "",
    "late_decision": "This answer came late, after the case had moved on.",
    "stale_decision": "The verdict was too old to use, so a new screening was asked for.",
    "unposted_decision": "Nothing was credited.",
}


@attrs.define
class Entry:
    """One line of the history. It stands for `times` events in a row that read the same."""

    at: datetime
    title: str
    text: str
    reason: str | None
    answer: str | None  # The service's own text, where a reviewer has to read it.
    record: str  # That of the last event.
    last_at: datetime
    times: int = 1


def told(events: Iterable[Event]) -> list[Entry]:
    entries: list[Entry] = []
    for event in events:
        title, text = _sentences(event.kind, event.record)
        record = json.dumps(event.record, indent=2)
        is_unclear = event.record.get("cause") == "UNRECOGNIZED"
        answer = event.record["response_excerpt"] if is_unclear else None
        entry = Entry(event.at, title, text, event.record.get("reason"), answer, record, event.at)
        # An outage can leave hundreds of equal events. Nobody's own words are ever folded away.
        last = entries[-1] if entries else None
        if last and not (entry.reason or answer) and (last.title, last.text) == (title, text):
            last.times, last.last_at, last.record = last.times + 1, event.at, record
        else:
            entries.append(entry)
    return entries


def _sentences(kind: str, record: dict[str, Any]) -> tuple[str, str]:
    pool = record.get("pool")
    if kind in _CAVEATS:
        title, text = _decision(record, posted=kind == "decision")
        return title, f"{text} {_CAVEATS[kind]}".strip()
    if kind in _DONE:
        return _DONE[kind].format(approvers=" and ".join(record["approvers"]), pool=pool), ""
    match kind:
        case "approval":
            where = "" if pool is None else f" to the pool “{pool}”"
            return f"{record['operator']} gave an approval to {record['action']} it{where}", ""
        case "duplicate":
            return "Held as a possible duplicate", f"It matches “{record['duplicate_of']}”."
        case "adopt":
            state = words.STATES[record["state"]].title.lower()
            return "Taken over from an earlier ledger", f"It was {state} there."
        case "routed":
            return "Money moved to " + ("a pool" if pool is None else f"the pool “{pool}”"), ""
        case "callback_failed":
            work = "post the credit" if record["callback"] == "credit" else "move the money"
            return f"The ledger failed to {work}", f"The error was {record['error']}."
    return kind, ""


def _decision(record: dict[str, Any], *, posted: bool) -> tuple[str, str]:
    notes = []
    if record["cause"] == "BAD_STATUS":
        notes.append(words.cause(f"HTTP_{record['status_code']}").text)
    elif record["cause"]:
        notes.append(words.cause(record["cause"]).text)
    if record["reason_codes"]:
        notes.append(words.cause(",".join(record["reason_codes"]), screened=True).text)
    if record["risk_level"]:
        notes.append(f"Risk level: {record['risk_level']}.")
    if record["coverage_degraded"]:
        notes.append("The service reported a gap in its coverage.")
    title = {
        "NONE": "Cleared by screening, and credited" if posted else "Cleared by screening",
        "ROUTE": "Rejected by screening",
        "REVIEW": "Held for review by screening",
        "REDECIDE": "The screening could not be completed",
    }.get(record["next_step"], "No verdict")
    return title, " ".join(notes)

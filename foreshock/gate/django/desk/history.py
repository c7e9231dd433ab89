"""A case's events, told in sentences."""

import json
from collections.abc import Iterable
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
    """One line of the history. It stands for `times` events that read the same."""

    title: str
    text: str
    first: Event
    last: Event
    times: int = 1

    @property
    def reason(self) -> str | None:
        return self.last.record.get("reason")

    @property
    def answer(self) -> str | None:
        """The service's own text, where a reviewer has to read it."""
        record = self.last.record
        return record["response_excerpt"] if record.get("cause") == "UNRECOGNIZED" else None

    @property
    def record(self) -> str:
        return json.dumps(self.last.record, indent=2)


def told(events: Iterable[Event]) -> list[Entry]:
    """Tell each event. An outage can leave thousands, so repeats are folded until a person acts."""
    entries: list[Entry] = []
    seen: dict[tuple[str, str], Entry] = {}
    for event in events:
        sentences = _sentences(event.kind, event.record)
        entry = Entry(*sentences, event, event)
        if entry.reason or entry.answer:
            seen.clear()
        if (earlier := seen.setdefault(sentences, entry)) is entry:
            entries.append(entry)
        else:
            earlier.last, earlier.times = event, earlier.times + 1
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

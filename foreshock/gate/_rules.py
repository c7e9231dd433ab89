"""The gate's rules, with no I/O. Each takes a case as it stands, and returns a `Change`.

The invariants:

- Only a HELD case changes its state, and it does so once.
- Money moves only on a `Change` that `_credited` made. It has two callers: `decided`, after the
  one comparison with CREDIT, and `acted`, for a completed release.
- A held case either has a due time, or allows an action.
- A fresh screening follows a REDECIDE, a stale CREDIT, or the word of `approvals` people.
"""

import json
import unicodedata
from collections.abc import Sequence
from typing import Any

import attrs

from .._decision import Cause, Decision, NextStep, Verdict
from .._verdict import TRANSIENT_CODES
from ._case import Option, Refused, State
from ._store import Row

ACTIONS = ("requeue", "rescreen", "release", "reject", "void")
REQUEUEABLE = (NextStep.RETRY, NextStep.REDECIDE, NextStep.ALERT)
AFTER_A_FAULT = 60.0  # Seconds until a failed callback or a refused key is tried again.
_LONGEST_CAUSE, _LONGEST_LEVEL = 400, 100  # So that both fit an index. Events keep them whole.

# `Row.basis`. The rules never read `cause`, which the service can spell as it likes.
SCREENED = "SCREENED"  # The service screened it in full, and asked for a review.
STORED_FAULT = "STORED_FAULT"  # The service will replay a fault for as long as the round lasts.

_UNDECIDED: dict[str, Any] = {"next_step": NextStep.RETRY, "cause": "UNDECIDED", "basis": None}
_FINISHED: dict[str, Any] = {"next_step": None, "due_at": None}

Entry = tuple[str, dict[str, Any]]  # An event's kind and record.


@attrs.frozen
class Policy:
    approvals: int
    lease: float
    max_verdict_age: float
    risk_levels: tuple[str, ...]
    routes: bool  # Whether there is a `route` callback.

    def severity(self, risk_level: str | None) -> int:
        """Rank a level. An absent or unknown one ranks highest."""
        levels = self.risk_levels
        return levels.index(risk_level) if risk_level in levels else len(levels)


@attrs.frozen
class Request:
    """What a person asks for."""

    action: str
    operator: str
    reason: str
    pool: str | None = None


@attrs.frozen
class Change:
    """What to write in one transaction."""

    old: Row
    new: Row
    events: tuple[Entry, ...] = ()
    credit: bool = False


# Arrival


def received(row: Row, twins: Sequence[Row], policy: Policy) -> Change:
    """A new deposit is claimed by whoever stores it, so a sweep takes over if they die."""
    if twins:
        return _duplicate(row, twins[0])
    return claimed(attrs.evolve(row, **_UNDECIDED), row.received_at, policy)


def adopted(row: Row, state: State, round: int, twins: Sequence[Row]) -> list[Change]:
    """Take over a new case, or the latest word on one. The first change is the case's own."""
    if row.adopted_as == state and (state is not State.HELD or row.claim or row.round == round):
        return [Change(row, row)]
    ref = row.deposit_ref
    for other in (row, *twins):
        if other.id and not other.adopted_as:
            raise Refused("adopt", ref, f"the gate has itself taken in {other.deposit_ref!r}")
        if other.claim:  # It is 0 for as long as a case is as the earlier ledger left it.
            raise Refused("adopt", ref, f"the gate has worked on {other.deposit_ref!r} since")
    if row.state != State.HELD:
        raise Refused("adopt", ref, f"it was adopted as {row.state}, which is final")

    step = NextStep.REVIEW if state is State.HELD else None
    fields = {"state": state, "adopted_as": state, "round": round, "next_step": step}
    new = _revised(row, **fields, cause="ADOPTED", duplicate_of=None)
    event = "adopt", {"state": state, "round": round, "request_body": row.request}
    if state is State.HELD and twins:
        duplicate = _duplicate(new, twins[0])
        return [Change(row, duplicate.new, (event, *duplicate.events))]
    waiting = [twin for twin in twins if twin.state == State.HELD and not twin.duplicate_of]
    return [Change(row, new, (event,)), *(_duplicate(twin, new) for twin in waiting)]


def _duplicate(row: Row, twin: Row) -> Change:
    mark = {"duplicate_of": twin.deposit_ref}
    new = _revised(row, **mark, next_step=NextStep.REVIEW, cause="DUPLICATE_TRANSFER")
    return Change(row, new, (("duplicate", mark),))


def claimed(row: Row, now: float, policy: Policy) -> Change:
    return Change(row, _moved(row, due_at=now + policy.lease, asked_at=row.asked_at or now))


# The service's answers


def decided(row: Row, claim: int, decision: Decision, now: float, policy: Policy) -> Change:
    """Apply the result of the claim numbered `claim`."""
    if row.claim != claim or row.state != State.HELD:
        return _late(row, decision, now, policy)
    noted, audit = _noted(row, decision), decision.to_dict()
    if decision.verdict is not Verdict.CREDIT:
        return Change(row, _answered(row, noted, decision, now, policy), (("decision", audit),))
    if decision.replayed and now - (row.asked_at or 0) > policy.max_verdict_age:
        new = _moved(row, **noted, **_next_round(row, now))
        return Change(row, new, (("stale_decision", audit),))
    return _credited(row, ("decision", audit), **noted, cause=None, risk_level=_level(decision))


def credit_failed(claim: int, decision: Decision, row: Row, now: float, error: Entry) -> Change:
    """Keep a CREDIT that could not be posted. The service replays it at the next try."""
    fields = _noted(row, decision)
    events = ("unposted_decision", decision.to_dict()), error
    if row.claim != claim:
        return Change(row, _revised(row, **fields), events)
    fields |= {"next_step": NextStep.ALERT, "cause": "CALLBACK_FAILED", "basis": None}
    new = _moved(row, **fields, risk_level=_level(decision), due_at=now + AFTER_A_FAULT)
    return Change(row, new, events)


def is_about_the_client(decision: Decision) -> bool:
    """Say whether every other deposit would meet the same alert."""
    about_us = decision.status_code == 401 or decision.cause is Cause.INTERNAL
    return about_us and decision.next_step is NextStep.ALERT


def _late(row: Row, decision: Decision, now: float, policy: Policy) -> Change:
    """A late result is only kept, unless it is stricter than a hold that still stands."""
    noted = _noted(row, decision)
    parks = (
        decision.next_step is NextStep.REVIEW
        and decision.round >= row.rescreened_round
        and (
            row.next_step != NextStep.REVIEW
            or policy.severity(decision.risk_level) > policy.severity(row.risk_level)
        )
    )
    if row.state == State.HELD and (decision.verdict is Verdict.REJECT or parks):
        new = _answered(row, noted, decision, now, policy)
    else:
        new = _revised(row, **noted)
    return Change(row, new, (("late_decision", decision.to_dict()),))


def _noted(row: Row, decision: Decision) -> dict[str, Any]:
    """What every result leaves on its case, late or not."""
    return {
        "coverage_degraded": row.coverage_degraded or decision.coverage_degraded,
        "ever_rejected": row.ever_rejected or decision.verdict is Verdict.REJECT,
    }


def _answered(
    row: Row, noted: dict[str, Any], decision: Decision, now: float, policy: Policy
) -> Row:
    """Apply a REJECT or a HOLD."""
    fields = noted | {"cause": _cause(decision), "risk_level": _level(decision)}
    if decision.verdict is Verdict.REJECT:
        return _moved(row, **fields, **_rejection(decision.pool, now, policy))
    wait = AFTER_A_FAULT if is_about_the_client(decision) else decision.retry_after
    if decision.next_round > row.round:
        fields |= {"round": decision.next_round, "asked_at": None}
    due_at = None if wait is None else now + wait
    return _moved(
        row, **fields, next_step=decision.next_step, basis=_basis(decision), due_at=due_at
    )


def _cause(decision: Decision) -> str:
    if decision.cause is Cause.BAD_STATUS:
        return f"HTTP_{decision.status_code}"
    codes = ",".join(sorted(decision.reason_codes))[:_LONGEST_CAUSE]
    return str(decision.cause or codes or "RISK")


def _level(decision: Decision) -> str | None:
    return decision.risk_level and decision.risk_level[:_LONGEST_LEVEL]


def _basis(decision: Decision) -> str | None:
    if decision.next_step is NextStep.REVIEW:
        return None if set(decision.reason_codes) & set(TRANSIENT_CODES) else SCREENED
    is_fault = decision.cause in (Cause.MALFORMED, Cause.SERVER_ERROR)
    # Not a 409, which says that the key has another request, and so perhaps a verdict.
    was_not_served = decision.status_code in (408, 421, 425)
    return STORED_FAULT if decision.replayed and (is_fault or was_not_served) else None


# Rejections. Each commits first, and stays open as ROUTE until `route` has succeeded.


def _rejection(pool: str | None, now: float, policy: Policy) -> dict[str, Any]:
    rest = {"next_step": NextStep.ROUTE, "due_at": now + AFTER_A_FAULT}
    return {"state": State.REJECTED, "pool": pool} | (rest if policy.routes else _FINISHED)


def routed(row: Row) -> Change:
    return Change(row, _moved(row, **_FINISHED), (("routed", {"pool": row.pool}),))


def route_failed(row: Row, now: float, error: Entry) -> Change:
    new = _moved(row, due_at=now + AFTER_A_FAULT) if row.next_step else row
    return Change(row, new, (error,))


# People


def options(row: Row, twins: Sequence[Row], who: str | None, policy: Policy) -> dict[str, Option]:
    found = {}
    for action in ACTIONS:
        names = [name for was, name, _ in json.loads(row.approvals) if was == action]
        refusal = _refusal(row, action, twins) or _repeats(who or "", names)
        found[action] = Option(refusal=refusal, people=_people(row, action, policy))
    return found


def _people(row: Row, action: str, policy: Policy) -> int:
    # A duplicate's money may not exist, so routing it is as grave as a credit.
    doubtful = action == "reject" and row.state == State.HELD and row.duplicate_of
    return policy.approvals if action in ("rescreen", "release") or doubtful else 1


def _refusal(row: Row, action: str, twins: Sequence[Row]) -> str | None:
    if action == "reject" and row.next_step == NextStep.ROUTE:
        return None  # Its pool can still change.
    if row.state != State.HELD:
        return f"it is {row.state}, which is final"
    if action == "requeue" and row.next_step not in REQUEUEABLE:
        return "it waits for a review, and asking again would only replay the same answer"
    if action == "release" and row.basis != SCREENED:
        return "only a deposit that the service screened in full, and held for review, is released"
    if action == "rescreen" and row.next_step != NextStep.REVIEW and row.basis != STORED_FAULT:
        return "the service may have stored a verdict for this round: requeue it to find out"
    if action == "rescreen" and row.duplicate_of:
        for twin in twins:
            if twin.state == State.REJECTED or twin.ever_rejected:
                return f"the same transfer was rejected as {twin.deposit_ref!r}"
            if twin.state == State.HELD and not twin.duplicate_of:
                return f"the same transfer is still held as {twin.deposit_ref!r}: settle that first"
    return None


def acted(row: Row, request: Request, twins: Sequence[Row], now: float, policy: Policy) -> Change:
    """Count one person's word, and carry the action out if that was the last one needed."""
    action, pool = request.action, request.pool
    # Approvals of another action, or of another pool, are void.
    names = [name for was, name, to in json.loads(row.approvals) if (was, to) == (action, pool)]
    if refusal := _refusal(row, action, twins) or _repeats(request.operator, names):
        raise Refused(action, row.deposit_ref, refusal)
    names.append(request.operator)
    record: dict[str, Any] = {"operator": request.operator, "reason": request.reason}
    if pool is not None:
        record["pool"] = pool
    if len(names) < _people(row, action, policy):
        approvals = json.dumps([[action, name, pool] for name in names])
        event = "approval", record | {"action": action}
        return Change(row, _revised(row, approvals=approvals), (event,))

    record["approvers"] = names
    fields: dict[str, Any] = {"reviewed_at": now} if row.next_step == NextStep.REVIEW else {}
    if action == "release":
        return _credited(row, (action, record | {"request_body": row.request}), **fields)
    fields |= {
        "requeue": {"next_step": NextStep.RETRY, "basis": None, "due_at": now},
        "rescreen": _next_round(row, now) | {"rescreened_round": row.round + 1},
        "reject": _rejection(pool, now, policy),
        "void": _FINISHED | {"state": State.VOID},
    }[action]
    return Change(row, _moved(row, **fields), ((action, record),))


def _repeats(operator: str, approvers: list[str]) -> str | None:
    if _person(operator) in map(_person, approvers):
        return f"{operator!r} has approved this already: it takes someone else"
    return None


def _person(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


# The steps that the rules above share


def _credited(row: Row, event: Entry, **fields: Any) -> Change:
    new = _moved(row, **fields, **_FINISHED, state=State.CREDITED)
    return Change(row, new, (event,), credit=True)


def _next_round(row: Row, now: float) -> dict[str, Any]:
    fresh = {"round": row.round + 1, "asked_at": None, "due_at": now, "duplicate_of": None}
    return _UNDECIDED | fresh


def _moved(row: Row, **fields: Any) -> Row:
    """Change a case so that any result still under way is late."""
    return _revised(row, **fields, claim=row.claim + 1)


def _revised(row: Row, **fields: Any) -> Row:
    """Change a case. Whatever changes it voids the approvals so far."""
    fields.setdefault("approvals", "[]")
    # A retry that ends as the last one did must not refuse a person who is filling in a form.
    shown = fields.keys() - {"claim", "due_at", "asked_at"}
    differs = any(fields[name] != getattr(row, name) for name in shown)
    return attrs.evolve(row, **fields, version=row.version + differs)

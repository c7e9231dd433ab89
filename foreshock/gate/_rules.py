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
from enum import StrEnum
from typing import Any, assert_never

import attrs

from .._decision import Cause, Decision, NextStep, Verdict
from .._verdict import TRANSIENT_CODES
from ._case import Option, Refused, State
from ._store import Row

REQUEUEABLE = (NextStep.RETRY, NextStep.REDECIDE, NextStep.ALERT)
AFTER_A_FAULT = 60.0  # Seconds until a failed callback or a refused key is tried again.
_LONGEST_CAUSE, _LONGEST_LEVEL = 400, 100  # So that both fit an index. Events keep them whole.


class Action(StrEnum):
    REQUEUE = "requeue"
    RESCREEN = "rescreen"
    RELEASE = "release"
    REJECT = "reject"
    VOID = "void"


class Basis(StrEnum):
    """`Row.basis`. The rules never read `cause`, which the service can spell as it likes."""

    SCREENED = "SCREENED"  # The service screened it in full, and asked for a review.
    STORED_FAULT = "STORED_FAULT"  # The service will replay a fault while the round lasts.


SCREENED = Basis.SCREENED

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
    return claimed(_undecided(row), row.received_at, policy)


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
    taken = attrs.evolve(
        row,
        state=state,
        adopted_as=state,
        round=round,
        next_step=step,
        cause="ADOPTED",
        duplicate_of=None,
    )
    new = _revised(row, taken)
    event = "adopt", {"state": state, "round": round, "request_body": row.request}
    if state is State.HELD and twins:
        duplicate = _duplicate(new, twins[0])
        return [Change(row, duplicate.new, (event, *duplicate.events))]
    waiting = [twin for twin in twins if twin.state == State.HELD and not twin.duplicate_of]
    return [Change(row, new, (event,)), *(_duplicate(twin, new) for twin in waiting)]


def _duplicate(row: Row, twin: Row) -> Change:
    ref = twin.deposit_ref
    new = attrs.evolve(row, duplicate_of=ref, next_step=NextStep.REVIEW, cause="DUPLICATE_TRANSFER")
    return Change(row, _revised(row, new), (("duplicate", {"duplicate_of": ref}),))


def claimed(row: Row, now: float, policy: Policy) -> Change:
    new = attrs.evolve(row, due_at=now + policy.lease, asked_at=row.asked_at or now)
    return Change(row, _moved(row, new))


# The service's answers


def decided(row: Row, claim: int, decision: Decision, now: float, policy: Policy) -> Change:
    """Apply the result of the claim numbered `claim`."""
    if row.claim != claim or row.state != State.HELD:
        return _late(row, decision, now, policy)
    new, audit = _noted(row, decision), decision.to_dict()
    if decision.verdict is not Verdict.CREDIT:
        new = _answered(new, decision, now, policy)
        return Change(row, _moved(row, new), (("decision", audit),))
    if decision.replayed and now - (row.asked_at or 0) > policy.max_verdict_age:
        return Change(row, _moved(row, _next_round(new, now)), (("stale_decision", audit),))
    new = attrs.evolve(new, cause=None, risk_level=_level(decision))
    return _credited(row, new, ("decision", audit))


def credit_failed(claim: int, decision: Decision, row: Row, now: float, error: Entry) -> Change:
    """Keep a CREDIT that could not be posted. The service replays it at the next try."""
    new = _noted(row, decision)
    events = ("unposted_decision", decision.to_dict()), error
    if row.claim != claim:
        return Change(row, _revised(row, new), events)
    new = attrs.evolve(
        new,
        next_step=NextStep.ALERT,
        cause="CALLBACK_FAILED",
        basis=None,
        risk_level=_level(decision),
        due_at=now + AFTER_A_FAULT,
    )
    return Change(row, _moved(row, new), events)


def is_about_the_client(decision: Decision) -> bool:
    """Say whether every other deposit would meet the same alert."""
    about_us = decision.status_code == 401 or decision.cause is Cause.INTERNAL
    return about_us and decision.next_step is NextStep.ALERT


def _late(row: Row, decision: Decision, now: float, policy: Policy) -> Change:
    """A late result is only kept, unless it is stricter than a hold that still stands."""
    new = _noted(row, decision)
    parks = (
        decision.next_step is NextStep.REVIEW
        and decision.round >= row.rescreened_round
        and (
            row.next_step != NextStep.REVIEW
            or policy.severity(decision.risk_level) > policy.severity(row.risk_level)
        )
    )
    if row.state == State.HELD and (decision.verdict is Verdict.REJECT or parks):
        new = _moved(row, _answered(new, decision, now, policy))
    else:
        new = _revised(row, new)
    return Change(row, new, (("late_decision", decision.to_dict()),))


def _noted(row: Row, decision: Decision) -> Row:
    """Keep what every result leaves on its case, late or not."""
    return attrs.evolve(
        row,
        coverage_degraded=row.coverage_degraded or decision.coverage_degraded,
        ever_rejected=row.ever_rejected or decision.verdict is Verdict.REJECT,
    )


def _answered(row: Row, decision: Decision, now: float, policy: Policy) -> Row:
    """Apply a REJECT or a HOLD."""
    row = attrs.evolve(row, cause=_cause(decision), risk_level=_level(decision))
    if decision.verdict is Verdict.REJECT:
        return _rejected(row, decision.pool, now, policy)
    wait = AFTER_A_FAULT if is_about_the_client(decision) else decision.retry_after
    if decision.next_round > row.round:
        row = attrs.evolve(row, round=decision.next_round, asked_at=None)
    due_at = None if wait is None else now + wait
    return attrs.evolve(row, next_step=decision.next_step, basis=_basis(decision), due_at=due_at)


def _cause(decision: Decision) -> str:
    if decision.cause is Cause.BAD_STATUS:
        return f"HTTP_{decision.status_code}"
    codes = ",".join(sorted(decision.reason_codes))[:_LONGEST_CAUSE]
    return str(decision.cause or codes or "RISK")


def _level(decision: Decision) -> str | None:
    return decision.risk_level and decision.risk_level[:_LONGEST_LEVEL]


def _basis(decision: Decision) -> Basis | None:
    if decision.next_step is NextStep.REVIEW:
        return None if set(decision.reason_codes) & set(TRANSIENT_CODES) else SCREENED
    is_fault = decision.cause in (Cause.MALFORMED, Cause.SERVER_ERROR)
    # Not a 409, which says that the key has another request, and so perhaps a verdict.
    was_not_served = decision.status_code in (408, 421, 425)
    return Basis.STORED_FAULT if decision.replayed and (is_fault or was_not_served) else None


# Rejections. Each commits first, and stays open as ROUTE until `route` has succeeded.


def _rejected(row: Row, pool: str | None, now: float, policy: Policy) -> Row:
    row = attrs.evolve(row, state=State.REJECTED, pool=pool)
    if not policy.routes:
        return _finished(row)
    return attrs.evolve(row, next_step=NextStep.ROUTE, due_at=now + AFTER_A_FAULT)


def routed(row: Row) -> Change:
    return Change(row, _moved(row, _finished(row)), (("routed", {"pool": row.pool}),))


def route_failed(row: Row, now: float, error: Entry) -> Change:
    new = _moved(row, attrs.evolve(row, due_at=now + AFTER_A_FAULT)) if row.next_step else row
    return Change(row, new, (error,))


# People


def options(row: Row, twins: Sequence[Row], who: str | None, policy: Policy) -> dict[str, Option]:
    found = {}
    for action in Action:
        names = [name for was, name, _ in json.loads(row.approvals) if was == action]
        refusal = _refusal(row, action, twins) or _repeats(who or "", names)
        found[action.value] = Option(refusal=refusal, people=_people(row, action, policy))
    return found


def _people(row: Row, action: Action, policy: Policy) -> int:
    # A duplicate's money may not exist, so routing it is as grave as a credit.
    doubtful = action is Action.REJECT and row.state == State.HELD and row.duplicate_of
    lets_through = action in (Action.RESCREEN, Action.RELEASE)
    return policy.approvals if lets_through or doubtful else 1


def _refusal(row: Row, action: Action, twins: Sequence[Row]) -> str | None:
    if action is Action.REJECT and row.next_step == NextStep.ROUTE:
        return None  # Its pool can still change.
    if row.state != State.HELD:
        return f"it is {row.state}, which is final"
    if action is Action.REQUEUE and row.next_step not in REQUEUEABLE:
        return "it waits for a review, and asking again would only replay the same answer"
    if action is Action.RELEASE and row.basis != SCREENED:
        return "only a deposit that the service screened in full, and held for review, is released"
    is_read = row.next_step == NextStep.REVIEW or row.basis == Basis.STORED_FAULT
    if action is Action.RESCREEN and not is_read:
        return "the service may have stored a verdict for this round: requeue it to find out"
    if action is Action.RESCREEN and row.duplicate_of:
        for twin in twins:
            if twin.state == State.REJECTED or twin.ever_rejected:
                return f"the same transfer was rejected as {twin.deposit_ref!r}"
            if twin.state == State.HELD and not twin.duplicate_of:
                return f"the same transfer is still held as {twin.deposit_ref!r}: settle that first"
    return None


def acted(row: Row, request: Request, twins: Sequence[Row], now: float, policy: Policy) -> Change:
    """Count one person's word, and carry the action out if that was the last one needed."""
    action, pool = Action(request.action), request.pool
    # Approvals of another action, or of another pool, are void.
    names = [name for was, name, to in json.loads(row.approvals) if (was, to) == (action, pool)]
    if refusal := _refusal(row, action, twins) or _repeats(request.operator, names):
        raise Refused(action.value, row.deposit_ref, refusal)
    names.append(request.operator)
    record: dict[str, Any] = {"operator": request.operator, "reason": request.reason}
    if pool is not None:
        record["pool"] = pool
    if len(names) < _people(row, action, policy):
        approvals = json.dumps([[action, name, pool] for name in names])
        event = "approval", record | {"action": action.value}
        return Change(row, _versioned(row, attrs.evolve(row, approvals=approvals)), (event,))

    record["approvers"] = names
    new = attrs.evolve(row, reviewed_at=now) if row.next_step == NextStep.REVIEW else row
    match action:
        case Action.RELEASE:
            return _credited(row, new, (action.value, record | {"request_body": row.request}))
        case Action.REQUEUE:
            new = attrs.evolve(new, next_step=NextStep.RETRY, basis=None, due_at=now)
        case Action.RESCREEN:
            new = attrs.evolve(_next_round(new, now), rescreened_round=row.round + 1)
        case Action.REJECT:
            new = _rejected(new, pool, now, policy)
        case Action.VOID:
            new = attrs.evolve(_finished(new), state=State.VOID)
        case _:
            assert_never(action)
    return Change(row, _moved(row, new), ((action.value, record),))


def _repeats(operator: str, approvers: list[str]) -> str | None:
    if _person(operator) in map(_person, approvers):
        return f"{operator!r} has approved this already: it takes someone else"
    return None


def _person(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


# The steps that the rules above share


def _credited(old: Row, new: Row, event: Entry) -> Change:
    new = attrs.evolve(_finished(new), state=State.CREDITED)
    return Change(old, _moved(old, new), (event,), credit=True)


def _undecided(row: Row) -> Row:
    return attrs.evolve(row, next_step=NextStep.RETRY, cause="UNDECIDED", basis=None)


def _finished(row: Row) -> Row:
    return attrs.evolve(row, next_step=None, due_at=None)


def _next_round(row: Row, now: float) -> Row:
    return attrs.evolve(
        _undecided(row), round=row.round + 1, asked_at=None, due_at=now, duplicate_of=None
    )


def _moved(old: Row, new: Row) -> Row:
    """Finish a change so that any result still under way is late."""
    return _revised(old, attrs.evolve(new, claim=old.claim + 1))


def _revised(old: Row, new: Row) -> Row:
    """Finish a change. Whatever changes a case voids the approvals so far."""
    return _versioned(old, attrs.evolve(new, approvals="[]"))


def _versioned(old: Row, new: Row) -> Row:
    # A retry that ends as the last one did must not refuse a person who is filling in a form.
    shown = attrs.evolve(new, claim=old.claim, due_at=old.due_at, asked_at=old.asked_at)
    return new if shown == old else attrs.evolve(new, version=old.version + 1)

"""Cases and decisions for the rules' unit tests.

The search shows that no money goes astray. These tests hold what it leaves out: waits, causes,
events, versions and refusals.
"""

import json
from datetime import UTC, datetime

from attrs import evolve

from foreshock import Cause, Decision, NextStep, Verdict
from foreshock.gate._row import Answer, HoldKind, Row, State
from foreshock.gate._rules.answers import review_key
from foreshock.gate._rules.transitions import Policy, Twin

NOW, LEASE, DAY = 1_000_000.0, 90, 86400
POLICY = Policy(approvals=2, lease=LEASE, max_verdict_age=DAY, routes=True)

UNSTORED = Row(deposit_ref="a", request="the request", received_at=NOW, from_key="a sender")
_HELD = evolve(UNSTORED, id=1, version=3, fencing_token=7, round=2, was_held=True)

# What sets each kind of case apart, so that a test can say what a case becomes.
AS_UNDECIDED = {
    "state": State.HELD,
    "hold_kind": HoldKind.DUE,
    "next_step": NextStep.RETRY,
    "cause": "UNDECIDED",
    "due_at": NOW,
}
AS_REVIEW = {"hold_kind": HoldKind.REVIEW, "next_step": NextStep.REVIEW}
AS_STOPPED = {"hold_kind": HoldKind.STOPPED, "next_step": NextStep.REVIEW}
AS_IN_DOUBT = {"state": State.HELD, "hold_kind": HoldKind.IN_DOUBT, "next_step": NextStep.REVIEW}
AS_DUPLICATE = AS_IN_DOUBT | {"cause": "DUPLICATE_TRANSFER", "duplicate_of": "b"}
AS_VOID = {"state": State.VOID, "hold_kind": HoldKind.VOID, "next_step": None}
AS_UNROUTED = {
    "state": State.REJECTED,
    "hold_kind": HoldKind.UNROUTED,
    "next_step": NextStep.ROUTE,
    "due_at": NOW + 60,
    "is_taken_over": True,
}
_FINISHED = {"hold_kind": None, "next_step": None, "due_at": None, "failing_since": None}
AS_CREDITED = _FINISHED | {"state": State.CREDITED}
AS_REJECTED = _FINISHED | {"state": State.REJECTED}
NEXT_ROUND = {"round": 3, "answer": Answer.UNASKED, "screened_at": None, "failing_since": None}
HIGH_RISK = {"cause": "RISK", "risk_level": "high", "review_key": review_key("high", (), True)}

DUE = evolve(_HELD, **AS_UNDECIDED | {"due_at": NOW - 10}, answer=Answer.UNREAD)
_READ = evolve(_HELD, answer=Answer.READ)
STORED_FAULT = evolve(
    _READ, hold_kind=HoldKind.STORED_FAULT, next_step=NextStep.ALERT, cause="HTTP_500"
)
REVIEW = evolve(_READ, **AS_REVIEW, **HIGH_RISK, screened_at=NOW - 100)
STOPPED = evolve(_READ, **AS_STOPPED, cause="ADOPTED")
DUPLICATE = evolve(_HELD, **AS_DUPLICATE)
VOID = evolve(_READ, **AS_VOID)
ALREADY_POSTED = evolve(
    _READ, hold_kind=HoldKind.ALREADY_POSTED, next_step=NextStep.ALERT, cause="ALREADY_POSTED"
)
UNROUTED = evolve(_READ, **AS_UNROUTED, pool="returns")
CREDITED = evolve(_READ, **AS_CREDITED)
REJECTED = evolve(_READ, **AS_REJECTED)

# Its requests have failed for just over a day, and a sweep is still asking.
UNREADABLE = {"answer": Answer.UNREAD, "failing_since": NOW - DAY - 1, "due_at": NOW + 60}

RELEASE = {"operator": "bob", "approvers": ["ann", "bob"]}
RELEASE_WAITS = evolve(DUE, review_key=REVIEW.review_key, release=json.dumps(RELEASE))


def with_claim_ended(row, **fields):
    """The row after a change that people can see, and that makes a result under way late."""
    return evolve(row, version=row.version + 1, fencing_token=row.fencing_token + 1, **fields)


def approved(row, action, *names, pool=None):
    return evolve(row, approvals=json.dumps([[action, name, pool] for name in names]))


def cancelled(action, *names):
    approvals = [{"action": action, "operator": name} for name in names]
    return "approvals_cancelled", {"approvals": approvals}


def same(row, ref="b", **fields):
    return Twin(evolve(row, deposit_ref=ref, **fields), is_same=True)


def perhaps(row, ref="b", **fields):
    return Twin(evolve(row, deposit_ref=ref, **fields), is_same=False)


CREDIT = Decision(
    verdict=Verdict.CREDIT,
    cause=None,
    next_step=NextStep.NONE,
    next_round=2,
    retry_after=None,
    reason_codes=(),
    risk_level="low",
    pool=None,
    coverage_degraded=False,
    replayed=False,
    deposit_ref="a",
    round=2,
    idempotency_key="key",
    status_code=200,
    request_id=None,
    detail="",
    attempts=1,
    elapsed=0.1,
    decided_at=datetime.fromtimestamp(NOW, UTC),
    request_body=b"{}",
    response_excerpt=None,
)
REJECT = evolve(
    CREDIT, verdict=Verdict.REJECT, next_step=NextStep.ROUTE, risk_level="severe", pool="frozen"
)
HOLD = evolve(
    CREDIT, verdict=Verdict.HOLD, next_step=NextStep.REVIEW, risk_level="high", releasable=True
)


def fault(status, step=NextStep.ALERT, cause=Cause.BAD_STATUS, **fields):
    if step is NextStep.ALERT and status not in (409, 422):
        fields = {"retry_after": 300} | fields  # As the client gives it.
    return evolve(
        CREDIT,
        verdict=Verdict.HOLD,
        cause=cause,
        next_step=step,
        risk_level=None,
        status_code=status,
        **fields,
    )

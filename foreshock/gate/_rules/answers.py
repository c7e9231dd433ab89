"""Asking the service, and what its answer does to a case."""

import json

import attrs

from ..._backoff import default_retry_after
from ..._decision import Cause, Decision, NextStep, Verdict
from .._row import Answer, CaseCause, DecisionCause, EventKind, GateCause, HoldKind, Row, State
from . import bookings, transitions
from .transfers import text_key
from .transitions import WAIT_AFTER_A_FAULT, Change, Policy

_LONGEST_CAUSE = 400  # Characters, so that a cause fits an index. Events keep all the codes.
_LONGEST_LEVEL = 100
# With these statuses the service refuses to screen the request, so it has saved no verdict.
_REQUEST_REFUSED = (400, 413, 422)
# The `review_key` of a hold with no sender. No review by the service has this key, so only a CREDIT
# can confirm the release of such a hold.
_NO_SENDER_KEY = text_key("NO_SENDER")


@attrs.frozen
class Claim:
    """A worker's right to ask about a case. If the claim ends first, its result is late."""

    row: Row  # The case as the claim left it.
    before: Row
    at: float


def claimed(row: Row, now: float, policy: Policy) -> Row:
    """Claim a case for one lease. `Transaction.claim_due` does the same to many at once."""
    # Even after a 400, the service may store a verdict for the next request.
    answer = Answer.UNREAD if row.answer in (Answer.UNASKED, Answer.READ) else row.answer
    return attrs.evolve(
        row, fencing_token=row.fencing_token + 1, due_at=now + policy.lease, answer=answer
    )


def unclaimed(row: Row, claim: Claim) -> Change:
    """Undo a claim whose request was never sent, so that the hold keeps its place in the queue."""
    if _is_late(row, claim):
        return Change(row, row)
    return Change(row, attrs.evolve(row, due_at=claim.before.due_at, answer=claim.before.answer))


def lets_through(row: Row, decision: Decision) -> bool:
    """Say whether this is a CREDIT, or a review equal to the one that operators have released."""
    confirms_a_release = row.release is not None and _is_the_review_shown(row, decision)
    return decision.verdict is Verdict.CREDIT or confirms_a_release


def decided(row: Row, claim: Claim, decision: Decision, now: float, policy: Policy) -> Change:
    """Apply the result of a claim."""
    if _is_late(row, claim):
        return _late(row, claim, decision, now, policy)
    new = _with_lasting_facts(row, decision)
    new = attrs.evolve(new, answer=_what_is_known(new, claim, decision))
    if not transitions.waits_for_service(row):
        return _only_kept(row, new, decision, now, policy)

    new = _dated(new, claim, decision)
    is_recent = _is_verdict(decision) and transitions.is_recent(new, now, policy)
    # Only a recent verdict resets `was_undated`. If any new answer did, and each was too old
    # when it arrived, the gate would pay for one screening after another with no wait.
    if is_recent:
        new = attrs.evolve(new, was_undated=False)
    audit = decision.to_dict()
    if not lets_through(row, decision):
        return transitions.change_ending_claim(
            row, _rejected_or_held(new, decision, now, policy), (EventKind.DECISION, audit)
        )
    if not is_recent:
        change = transitions.change_ending_claim(
            row, _asked_afresh(new, now), (EventKind.STALE_DECISION, audit)
        )
        return attrs.evolve(change, ask_again=not new.was_undated)
    new = attrs.evolve(new, cause=None, risk_level=_level(decision))
    if policy.require_sender and not row.from_key and row.release is None:
        # A service that wasn't told the sender may have screened nobody.
        new = attrs.evolve(new, review_key=_NO_SENDER_KEY)
        new = transitions.set_aside(new, HoldKind.REVIEW, GateCause.NO_SENDER, now)
        return transitions.change_ending_claim(row, new, (EventKind.UNPOSTED_DECISION, audit))
    events = [(EventKind.DECISION, audit)]
    if row.release is not None and decision.next_step is NextStep.REVIEW:
        new = attrs.evolve(new, cause=_cause(decision))
        events.append((EventKind.RELEASE, json.loads(row.release)))
    return bookings.credited(row, new, events, [(EventKind.UNPOSTED_DECISION, audit)])


def was_not_sent(decision: Decision) -> bool:
    return decision.cause is Cause.BACKING_OFF and decision.attempts == 0


def is_about_the_client(decision: Decision) -> bool:
    """Say whether every other deposit would meet the same alert."""
    about_us = decision.status_code == 401 or decision.cause is Cause.INTERNAL
    return about_us and decision.next_step is NextStep.ALERT


def stops_a_sweep(decision: Decision) -> bool:
    is_limited = decision.cause in (Cause.RATE_LIMITED, Cause.BACKING_OFF)
    return is_about_the_client(decision) or (is_limited and decision.next_step is NextStep.RETRY)


# What a result tells of the round


def _is_late(row: Row, claim: Claim) -> bool:
    return row.fencing_token != claim.row.fencing_token


def _is_verdict(decision: Decision) -> bool:
    return decision.cause in (None, Cause.UNRECOGNIZED)


def _with_lasting_facts(row: Row, decision: Decision) -> Row:
    """Record the facts that count even if the result is late, such as a REJECT."""
    if decision.coverage_degraded:
        row = attrs.evolve(row, coverage_degraded=True)
    if decision.verdict is Verdict.REJECT:
        named = row.service_named_pool or decision.pool is not None
        row = attrs.evolve(row, answer=Answer.REJECT, service_named_pool=named)
    if _is_verdict(decision):
        row = attrs.evolve(row, approvals="[]")  # Those who approved had not seen this verdict.
    return row


def _what_is_known(row: Row, claim: Claim, decision: Decision) -> Answer:
    """Say what the gate knows of this round's answer, now that it has this result."""
    if row.answer is Answer.REJECT:
        return Answer.REJECT
    if was_not_sent(decision):
        return claim.before.answer
    if decision.status_code == 409 and decision.next_step is NextStep.ALERT:
        # One 409 may only mean that an earlier request is still running. A second 409 in a row is
        # taken as the round's answer.
        return Answer.READ if row.answer is Answer.ONE_409 else Answer.ONE_409
    is_stored = decision.replayed and not is_about_the_client(decision)
    if _is_verdict(decision) or is_stored or decision.status_code in _REQUEST_REFUSED:
        return Answer.READ
    return Answer.UNREAD


def _dated(row: Row, claim: Claim, decision: Decision) -> Row:
    """Set `screened_at` to the time of the request, unless the answer is a replay."""
    if decision.replayed:
        # A replay to our very first request is someone else's answer, and may be of any age.
        is_first_request = claim.before.answer is Answer.UNASKED and decision.attempts == 1
        return attrs.evolve(row, screened_at=None) if is_first_request else row
    if not _is_verdict(decision):
        return row
    # A round's first verdict ends an outage. A later one means that `credit` keeps failing, and
    # then the wait between tries must go on growing.
    is_first_verdict = row.screened_at is None or row.was_undated
    failing_since = None if is_first_verdict else row.failing_since
    return attrs.evolve(row, screened_at=claim.at, failing_since=failing_since)


# A result that takes effect


def _rejected_or_held(row: Row, decision: Decision, now: float, policy: Policy) -> Row:
    """Apply a REJECT or a HOLD."""
    row = attrs.evolve(row, cause=_cause(decision), risk_level=_level(decision))
    if decision.verdict is Verdict.REJECT:
        return transitions.rejected(row, decision.pool, now, policy)
    if decision.next_step is NextStep.REVIEW:
        kind = HoldKind.REVIEW if decision.releasable else HoldKind.STOPPED
        return _for_review(row, kind, decision, now)

    row = attrs.evolve(row, hold_kind=HoldKind.DUE, next_step=decision.next_step, was_held=True)
    if decision.next_step is NextStep.REDECIDE:
        return attrs.evolve(
            transitions.next_round(row), due_at=now + _usual_wait(row, decision, policy)
        )
    if row.answer is Answer.ONE_409:
        row = attrs.evolve(row, next_step=NextStep.RETRY)
    if row.next_step is NextStep.RETRY or is_about_the_client(decision):
        return transitions.retried(row, _usual_wait(row, decision, policy), now)
    if row.answer is Answer.READ and decision.status_code not in _REQUEST_REFUSED:
        row = attrs.evolve(row, hold_kind=HoldKind.STORED_FAULT)
    return attrs.evolve(row, due_at=None, failing_since=None)


def _for_review(row: Row, kind: HoldKind, decision: Decision, now: float) -> Row:
    row = attrs.evolve(row, review_key=_review_key(decision), risk_level=_level(decision))
    return transitions.set_aside(row, kind, _cause(decision), now)


def _asked_afresh(row: Row, now: float) -> Row:
    """Open a new round for an undated or old answer: at once the first time, then after a wait.

    The new round is dated from now. If each screening outlasts the timeout, its verdict only ever
    comes as a replay, and without this date no round could be credited.
    """
    new = transitions.undecided(transitions.next_round(row), now)
    new = attrs.evolve(new, was_undated=True, screened_at=now)
    if not row.was_undated:
        return new
    wait = default_retry_after(NextStep.REDECIDE, row.round, ())
    return attrs.evolve(
        new, next_step=NextStep.REDECIDE, cause=GateCause.UNDATED, due_at=now + wait, was_held=True
    )


def _usual_wait(row: Row, decision: Decision, policy: Policy) -> float:
    if row.answer is Answer.ONE_409:
        return policy.lease
    # After an alert the client advises minutes. The gate starts lower, since its own wait grows.
    if decision.retry_after is None or decision.next_step is NextStep.ALERT:
        return WAIT_AFTER_A_FAULT
    return decision.retry_after


# A result that is kept or late. It can only make a hold stricter.


def _only_kept(row: Row, new: Row, decision: Decision, now: float, policy: Policy) -> Change:
    """Apply the answer that a sweep has read for a case that is void or waits for people."""
    if decision.verdict is Verdict.REJECT and _can_be_stopped(row):
        new = _rejected_or_held(new, decision, now, policy)
        return transitions.change_ending_claim(row, new, (EventKind.DECISION, decision.to_dict()))
    if transitions.is_unread(new):
        new = transitions.retried(new, _usual_wait(new, decision, policy), now)
    new = transitions.due_only_if_unread(new, now)
    return transitions.change_ending_claim(row, new, (EventKind.KEPT_DECISION, decision.to_dict()))


def _late(row: Row, claim: Claim, decision: Decision, now: float, policy: Policy) -> Change:
    """Apply a result whose claim has ended. It may be an older round's, so it isn't marked READ."""
    new = _with_lasting_facts(row, decision)
    event = EventKind.LATE_DECISION, decision.to_dict()
    if decision.verdict is Verdict.REJECT and _can_be_stopped(row):
        return transitions.change_ending_claim(
            row, _rejected_or_held(new, decision, now, policy), event
        )
    if _is_a_new_review(row, claim, decision) and _can_be_stopped(row):
        return transitions.change_ending_claim(
            row, _for_review(new, HoldKind.STOPPED, decision, now), event
        )
    return transitions.change_keeping_claim(row, new, event)


def _is_a_new_review(row: Row, claim: Claim, decision: Decision) -> bool:
    if not _is_the_review_shown(row, decision):
        return decision.next_step is NextStep.REVIEW
    # It equals the review that people saw. It still stops the case if it answers their rescreen,
    # which it does if the request was sent after that review had been stored.
    was_rescreened = row.next_step is not NextStep.REVIEW and row.release is None
    return was_rescreened and claim.row.review_key == row.review_key


def _can_be_stopped(row: Row) -> bool:
    return row.state is State.HELD and transitions.is_active(row)


# What people are shown


def _is_the_review_shown(row: Row, decision: Decision) -> bool:
    return decision.next_step is NextStep.REVIEW and _review_key(decision) == row.review_key


def _review_key(decision: Decision) -> str:
    return review_key(decision.risk_level, decision.reason_codes, decision.releasable)


def review_key(risk_level: str | None, codes: tuple[str, ...], releasable: bool) -> str:
    """Digest what makes two reviews the same. The digest is stored, so this must never change."""
    return text_key(json.dumps([risk_level, sorted(set(codes)), releasable]))


def _cause(decision: Decision) -> CaseCause:
    if decision.cause is Cause.BAD_STATUS:
        return DecisionCause(f"HTTP_{decision.status_code}")
    codes = ",".join(sorted(decision.reason_codes))[:_LONGEST_CAUSE]
    if decision.cause is None and not codes:
        return GateCause.RISK
    return DecisionCause(str(decision.cause or codes))


def _level(decision: Decision) -> str | None:
    return decision.risk_level and decision.risk_level[:_LONGEST_LEVEL]

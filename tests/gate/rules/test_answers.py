import pytest
from attrs import evolve

from foreshock import Cause, NextStep
from foreshock.gate._row import Answer, HoldKind
from foreshock.gate._rules import answers
from foreshock.gate._rules.answers import Claim
from foreshock.gate._rules.transitions import Booking, Change

from .rows import (
    ALREADY_POSTED,
    AS_CREDITED,
    AS_REVIEW,
    AS_STOPPED,
    AS_UNDECIDED,
    AS_UNROUTED,
    CREDIT,
    CREDITED,
    DAY,
    DUE,
    DUPLICATE,
    HIGH_RISK,
    HOLD,
    LEASE,
    NEXT_ROUND,
    NOW,
    POLICY,
    REJECT,
    RELEASE,
    RELEASE_WAITS,
    REVIEW,
    STOPPED,
    STORED_FAULT,
    VOID,
    approved,
    cancelled,
    fault,
    with_claim_ended,
)

SENT = NOW - 2
READ = {"answer": Answer.READ, "screened_at": SENT}
REJECTED_BY_THE_SERVICE = AS_UNROUTED | {
    "answer": Answer.REJECT,
    "cause": "RISK",
    "risk_level": "severe",
    "pool": "frozen",
    "service_named_pool": True,
}
NEW = evolve(DUE, was_held=False)
OUTAGE = fault(503, NextStep.RETRY, retry_after=5)
NOT_SENT = fault(None, NextStep.RETRY, Cause.BACKING_OFF, attempts=0, retry_after=9)
DEGRADED = evolve(HOLD, next_step=NextStep.REDECIDE, reason_codes=("LIST_STALE",), retry_after=30)
GRAVER = evolve(HOLD, risk_level="severe")


def decided(row, decision, sent=SENT):
    return answers.decided(row, Claim(row, row, sent), decision, NOW, POLICY)


def late(row, decision, claimed=DUE):
    claim = Claim(evolve(claimed, fencing_token=6), claimed, SENT)
    return answers.decided(row, claim, decision, NOW, POLICY)


def event(kind, decision):
    return ((kind, decision.to_dict()),)


# Claims


@pytest.mark.parametrize(
    ("before", "after"),
    [("UNASKED", "UNREAD"), ("READ", "UNREAD"), ("ONE_409", "ONE_409"), ("REJECT", "REJECT")],
)
def test_a_claim_is_a_lease_and_leaves_the_round_unread(before, after):
    new = answers.claimed(evolve(DUE, answer=Answer(before)), NOW, POLICY)

    assert new == evolve(DUE, answer=after, fencing_token=8, due_at=NOW + LEASE)


def test_a_claim_that_is_given_back_restores_the_case_unless_it_has_moved_on():
    before = evolve(DUE, answer=Answer.UNASKED)
    claim = Claim(answers.claimed(before, NOW, POLICY), before, NOW)

    assert answers.unclaimed(claim.row, claim) == Change(claim.row, evolve(before, fencing_token=8))
    assert answers.unclaimed(VOID, claim) == Change(VOID, VOID)


def test_a_request_that_was_not_sent_tells_nothing_of_the_round():
    claim = Claim(DUE, evolve(DUE, answer=Answer.UNASKED), SENT)

    assert answers.decided(DUE, claim, NOT_SENT, NOW, POLICY).new.answer is Answer.UNASKED


@pytest.mark.parametrize(
    ("decision", "was_not_sent", "stops"),
    [
        (NOT_SENT, True, True),
        (evolve(NOT_SENT, attempts=1), False, True),
        (fault(429, NextStep.RETRY, Cause.RATE_LIMITED), False, True),
        (fault(429, NextStep.ALERT, Cause.RATE_LIMITED, replayed=True), False, False),
        (fault(401), False, True),
        (fault(None, cause=Cause.INTERNAL, attempts=0), False, True),
        (fault(401, NextStep.RETRY), False, False),
        (fault(403), False, False),
        (OUTAGE, False, False),
    ],
)
def test_a_sweep_stops_for_what_every_deposit_would_meet(decision, was_not_sent, stops):
    assert (answers.was_not_sent(decision), answers.stops_a_sweep(decision)) == (
        was_not_sent,
        stops,
    )


# Verdicts


def test_a_fresh_credit_is_booked_and_dated_from_its_request():
    row = evolve(DUE, was_undated=True, screened_at=NOW - 60, failing_since=NOW - 50)

    change = decided(row, CREDIT)

    unbooked = evolve(DUE, **READ, cause=None, risk_level="low")
    booking = Booking("credit", unbooked, event("unposted_decision", CREDIT))
    assert change == Change(
        row, with_claim_ended(unbooked, **AS_CREDITED), event("decision", CREDIT), booking
    )


def test_the_first_verdict_of_a_round_ends_its_outage():
    assert (
        decided(evolve(DUE, failing_since=NOW - 50), CREDIT).booking.unbooked.failing_since is None
    )


def test_a_credit_that_keeps_failing_keeps_its_count():
    row = evolve(DUE, screened_at=NOW - 50, failing_since=NOW - 50)

    assert decided(row, CREDIT).booking.unbooked.failing_since == NOW - 50


def test_a_replay_has_the_date_of_the_request_that_got_it_fresh():
    row = evolve(DUE, screened_at=NOW - 50)

    new = decided(row, evolve(CREDIT, replayed=True)).new

    assert (new.state, new.screened_at) == ("CREDITED", NOW - 50)


UNDATED_AND_OLD = [(evolve(CREDIT, replayed=True), SENT), (CREDIT, NOW - DAY - 1)]


@pytest.mark.parametrize(("decision", "sent"), UNDATED_AND_OLD)
def test_an_undated_or_old_credit_is_asked_for_again_at_once(decision, sent):
    new = with_claim_ended(
        NEW, **AS_UNDECIDED, **NEXT_ROUND | {"screened_at": NOW}, was_undated=True
    )

    change = decided(NEW, decision, sent)

    assert change == Change(NEW, new, event("stale_decision", decision), ask_again=True)


@pytest.mark.parametrize(("decision", "sent"), UNDATED_AND_OLD)
def test_a_second_such_credit_waits_as_a_degraded_answer_does(decision, sent):
    change = decided(evolve(NEW, was_undated=True), decision, sent)

    new = change.new
    assert (new.next_step, new.cause, new.round, new.was_held) == ("REDECIDE", "UNDATED", 3, True)
    assert 120 <= new.due_at - NOW <= 144
    assert not change.ask_again


REOPENED = evolve(DUE, was_undated=True, screened_at=NOW - 50)


@pytest.mark.parametrize(
    ("before", "attempts", "date"),
    [(Answer.UNASKED, 1, None), (Answer.UNASKED, 2, NOW - 50), (Answer.UNREAD, 1, NOW - 50)],
)
def test_a_replay_dates_from_its_rounds_opening_unless_it_meets_the_first_request(
    before, attempts, date
):
    claim = Claim(REOPENED, evolve(REOPENED, answer=before), SENT)
    replay = evolve(HOLD, replayed=True, attempts=attempts)

    new = answers.decided(REOPENED, claim, replay, NOW, POLICY).new

    assert (new.screened_at, new.was_undated) == (date, date is None)


def test_a_fault_in_a_reopened_round_is_no_recent_verdict():
    new = decided(REOPENED, OUTAGE).new

    assert (new.screened_at, new.was_undated) == (NOW - 50, True)


def test_a_credit_with_no_sender_waits_as_a_review_of_its_own():
    row = evolve(NEW, from_key="")

    held = with_claim_ended(
        row, **AS_REVIEW, **READ, cause="NO_SENDER", risk_level="low", due_at=None
    )
    # The key is stored, so it may never change.
    new = evolve(held, was_held=True, review_key="d41aadcc81192e56b0feb5f7")
    assert decided(row, CREDIT) == Change(row, new, event("unposted_decision", CREDIT))


@pytest.mark.parametrize(("row", "require_sender"), [(RELEASE_WAITS, True), (DUE, False)])
def test_no_sender_is_needed_after_a_release_or_if_the_gate_requires_none(row, require_sender):
    row = evolve(row, from_key="")
    policy = evolve(POLICY, require_sender=require_sender)

    assert answers.decided(row, Claim(row, row, SENT), CREDIT, NOW, policy).new.state == "CREDITED"


def test_a_reject_waits_for_its_routing():
    new = with_claim_ended(DUE, **REJECTED_BY_THE_SERVICE, screened_at=SENT)

    assert decided(DUE, REJECT) == Change(DUE, new, event("decision", REJECT))


@pytest.mark.parametrize("named_before", [False, True])
def test_a_reject_with_no_pool_names_none_and_forgets_none(named_before):
    row = evolve(DUE, service_named_pool=named_before)

    assert decided(row, evolve(REJECT, pool=None)).new.service_named_pool is named_before


def test_a_review_waits_for_people():
    new = with_claim_ended(DUE, **AS_REVIEW, **HIGH_RISK, **READ, due_at=None)

    assert decided(NEW, HOLD) == Change(NEW, new, event("decision", HOLD))


def test_a_review_that_is_no_verdict_is_read_and_stopped():
    new = decided(DUE, evolve(HOLD, cause=Cause.UNRECOGNIZED, releasable=False)).new

    assert (new.hold_kind, new.cause, new.answer) == ("STOPPED", "UNRECOGNIZED", "READ")


def test_a_cause_and_a_level_are_cut_to_fit_their_columns():
    new = decided(DUE, evolve(HOLD, reason_codes=("B" * 500, "A"), risk_level="x" * 500)).new

    assert (new.cause, new.risk_level) == ("A," + "B" * 398, "x" * 100)


def test_a_degraded_answer_is_asked_for_again_in_the_next_round():
    decision = evolve(DEGRADED, coverage_degraded=True)

    waiting = with_claim_ended(DUE, **NEXT_ROUND, next_step=NextStep.REDECIDE, due_at=NOW + 30)
    new = evolve(waiting, cause="LIST_STALE", risk_level="high", coverage_degraded=True)
    assert decided(NEW, decision).new == new


# Releases that wait


def test_the_review_that_was_released_confirms_the_release():
    change = decided(RELEASE_WAITS, HOLD)

    assert change.old == RELEASE_WAITS
    assert (change.new.state, change.new.cause, change.new.release) == ("CREDITED", "RISK", None)
    assert change.events == (*event("decision", HOLD), ("release", RELEASE))


def test_a_credit_needs_no_release():
    change = decided(RELEASE_WAITS, CREDIT)

    assert (change.new.state, change.events) == ("CREDITED", event("decision", CREDIT))


@pytest.mark.parametrize(
    "differs", [{"risk_level": "low"}, {"reason_codes": ("MIXER",)}, {"releasable": False}], ids=str
)
def test_any_other_review_cancels_the_release(differs):
    change = decided(RELEASE_WAITS, evolve(HOLD, **differs))

    assert (change.booking, change.new.release) == (None, None)
    assert change.events[0] == cancelled("release", "ann", "bob")


def test_a_review_key_never_changes_since_it_is_stored():
    assert answers.review_key("high", ("B", "A", "B"), True) == "e33d8d046d7920730abc952c"


# Faults


@pytest.mark.parametrize(
    ("decision", "kind", "step", "answer", "wait"),
    [
        (OUTAGE, "DUE", "RETRY", "UNREAD", 5),
        (fault(409, NextStep.RETRY, retry_after=5), "DUE", "RETRY", "UNREAD", 5),
        (fault(409), "DUE", "RETRY", "ONE_409", LEASE),
        (fault(401), "DUE", "ALERT", "UNREAD", 60),
        (fault(401, replayed=True), "DUE", "ALERT", "UNREAD", 60),
        (fault(403), "DUE", "ALERT", "UNREAD", None),
        (fault(400), "DUE", "ALERT", "READ", None),
        (fault(413), "DUE", "ALERT", "READ", None),
        (fault(422, replayed=True), "DUE", "ALERT", "READ", None),
        (fault(500, replayed=True), "STORED_FAULT", "ALERT", "READ", None),
    ],
)
def test_what_a_fault_tells_of_the_round_and_when_it_is_tried_again(
    decision, kind, step, answer, wait
):
    new = decided(evolve(STORED_FAULT, answer=Answer.UNREAD), decision).new

    assert (new.hold_kind, new.next_step, new.answer) == (kind, step, answer)
    assert (new.due_at, new.screened_at) == (wait and NOW + wait, None)
    assert new.cause == f"HTTP_{decision.status_code}"


def test_a_hold_that_is_no_longer_asked_about_is_no_longer_failing():
    new = decided(evolve(DUE, failing_since=NOW - 50), fault(403)).new

    assert (new.due_at, new.failing_since) == (None, None)


def test_only_a_second_409_is_the_answer():
    new = decided(evolve(DUE, answer=Answer.ONE_409), fault(409)).new

    assert (new.hold_kind, new.answer, new.due_at) == (HoldKind.STORED_FAULT, Answer.READ, None)


# Answers that are only kept


@pytest.mark.parametrize(
    ("row", "decision", "answer"),
    [(STOPPED, CREDIT, "READ"), (VOID, HOLD, "READ"), (DUPLICATE, REJECT, "REJECT")],
)
def test_the_answer_for_a_case_that_waits_for_people_is_only_kept(row, decision, answer):
    unread = evolve(row, answer=Answer.UNREAD, due_at=NOW)

    change = decided(unread, decision)

    assert (change.new.hold_kind, change.new.answer) == (row.hold_kind, answer)
    assert (change.new.due_at, change.booking) == (None, None)
    assert (change.old, change.events) == (unread, event("kept_decision", decision))


@pytest.mark.parametrize(("decision", "wait"), [(OUTAGE, 5), (fault(403), 60), (fault(409), LEASE)])
def test_such_a_case_stays_due_through_any_fault(decision, wait):
    assert decided(evolve(VOID, answer=Answer.UNREAD), decision).new.due_at == NOW + wait


def test_a_reject_rejects_a_stopped_hold():
    new = with_claim_ended(STOPPED, **REJECTED_BY_THE_SERVICE)

    assert decided(STOPPED, REJECT) == Change(STOPPED, new, event("decision", REJECT))


# Late results


@pytest.mark.parametrize("row", [DUE, evolve(DUE, screened_at=NOW - 50)])
def test_a_late_credit_is_only_recorded(row):
    assert late(row, CREDIT) == Change(row, row, event("late_decision", CREDIT))


def test_a_late_reject_rejects_a_hold():
    new = with_claim_ended(REVIEW, **REJECTED_BY_THE_SERVICE)

    assert late(REVIEW, REJECT) == Change(REVIEW, new, event("late_decision", REJECT))


@pytest.mark.parametrize("row", [CREDITED, VOID, DUPLICATE])
def test_a_late_reject_is_remembered_where_it_can_stop_nothing(row):
    new = late(row, REJECT).new

    assert (new.state, new.hold_kind, new.answer) == (row.state, row.hold_kind, "REJECT")


def test_a_late_review_that_differs_stops_a_hold():
    row = evolve(REVIEW, answer=Answer.UNREAD)

    key = answers.review_key("severe", (), True)
    new = with_claim_ended(row, **AS_STOPPED, risk_level="severe", review_key=key, due_at=NOW)
    assert late(row, GRAVER) == Change(row, new, event("late_decision", GRAVER))


@pytest.mark.parametrize(
    ("row", "decision"), [(REVIEW, HOLD), (RELEASE_WAITS, HOLD), (DUPLICATE, GRAVER)]
)
def test_a_late_review_does_not_stop_the_same_review_its_release_or_a_doubt(row, decision):
    assert late(row, decision, claimed=row).new.hold_kind is row.hold_kind


@pytest.mark.parametrize("row", [DUE, ALREADY_POSTED])
def test_a_late_review_stops_a_rescreened_hold_only_if_it_is_that_rescreens_answer(row):
    rescreened = evolve(row, review_key=REVIEW.review_key, round=3)

    assert late(rescreened, HOLD, claimed=DUE).new.hold_kind is row.hold_kind
    assert late(rescreened, HOLD, claimed=rescreened).new.hold_kind is HoldKind.STOPPED


@pytest.mark.parametrize(("decision", "are_kept"), [(CREDIT, False), (HOLD, False), (OUTAGE, True)])
def test_a_late_verdict_cancels_approvals_and_a_late_fault_does_not(decision, are_kept):
    row = approved(REVIEW, "release", "ann")

    assert late(row, decision).new.approvals == (row.approvals if are_kept else "[]")

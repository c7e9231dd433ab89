"""What a case of 0.2.0 becomes. `test_upgraded_cases.py` has those that it really wrote."""

import json

import attrs
import pytest

from foreshock.gate._migrations.schema2_rules import (
    NewCase,
    OldCase,
    OtherCase,
    among_twins,
    classified,
)
from foreshock.gate._rules.answers import review_key

NOW = 1000.0
DUE = OldCase(
    version=1,
    claim=2,
    state="HELD",
    next_step="RETRY",
    cause="TIMEOUT",
    basis=None,
    due_at=5.0,
    round=0,
    asked_at=1.0,
    rescreened_round=0,
    ever_rejected=False,
    approvals="[]",
    duplicate_of=None,
    adopted_as=None,
)
VOID = attrs.evolve(DUE, state="VOID", next_step=None, due_at=None)
UNASKED_VOID = attrs.evolve(VOID, asked_at=None)
UNROUTED = attrs.evolve(DUE, state="REJECTED", next_step="ROUTE")
CREDITED = attrs.evolve(VOID, state="CREDITED")
REJECT = {"verdict": "REJECT", "next_step": "ROUTE", "status_code": 200, "pool": None}
IN_REVIEW = attrs.evolve(DUE, next_step="REVIEW", cause="RISK", basis="SCREENED", due_at=None)
ALERT = attrs.evolve(DUE, next_step="ALERT", cause="HTTP_500", due_at=None)
ADOPTED = attrs.evolve(IN_REVIEW, cause="ADOPTED", basis=None, asked_at=None, adopted_as="HELD")
APPROVED = '[["release", "ann", null]]'
CANCELLED = "approvals_cancelled", {"approvals": [{"action": "release", "operator": "ann"}]}
HELD_IN_ROUND_1 = "adopt", {"state": "HELD", "round": 1}


def review(kind="decision", level="high", excerpt='{"verdict": "HOLD"}'):
    record = {"verdict": "HOLD", "next_step": "REVIEW", "status_code": 200, "replayed": False}
    return kind, record | {"risk_level": level, "reason_codes": ["A"], "response_excerpt": excerpt}


def fault(status, *, replayed=False, step="ALERT", kind="decision"):
    return kind, {"verdict": "HOLD", "next_step": step, "status_code": status, "replayed": replayed}


def upgrade_event(old, detail):
    was = {"state": old.state, "next_step": old.next_step, "cause": old.cause, "round": old.round}
    return "upgrade", {"was": was, "detail": detail}


def upgraded(old, *events):
    return with_events(old, *events)[0]


def with_events(old, *events):
    def history(kinds):
        return (event for event in reversed(events) if event[0] in kinds)

    return classified(old, history, NOW)


@pytest.mark.parametrize(
    ("case", "twin", "is_earlier", "waits_as"),
    [
        (DUE, UNASKED_VOID, True, "IN_DOUBT"),
        (DUE, UNASKED_VOID, False, "DUE"),
        (DUE, attrs.evolve(UNASKED_VOID, round=1), False, "IN_DOUBT"),
        (DUE, attrs.evolve(CREDITED, asked_at=None), False, "IN_DOUBT"),
        (DUE, VOID, False, "IN_DOUBT"),
        (UNROUTED, CREDITED, False, "IN_DOUBT"),
        (UNROUTED, UNROUTED, True, "IN_DOUBT"),
        (UNROUTED, UNROUTED, False, "UNROUTED"),
        (UNROUTED, DUE, True, "UNROUTED"),
        (VOID, CREDITED, True, "VOID"),
        (CREDITED, CREDITED, True, None),
    ],
)
def test_which_twins_put_a_case_in_doubt(case, twin, is_earlier, waits_as):
    twins = [OtherCase("twin", is_earlier, upgraded(twin))]

    assert among_twins(upgraded(case), twins, NOW)[0].hold_kind == waits_as


def test_a_replayed_401_is_about_the_key_and_is_no_answer():
    alert = attrs.evolve(DUE, next_step="ALERT", cause="HTTP_401")
    record = {"next_step": "ALERT", "status_code": 401, "replayed": True}

    new = upgraded(attrs.evolve(alert, state="VOID", next_step=None), ("decision", record))

    assert (new.answer, new.due_at) == ("UNREAD", 5.0)


def test_a_reject_with_no_pool_leaves_the_pool_to_one_person():
    new = upgraded(attrs.evolve(UNROUTED, ever_rejected=True), ("decision", REJECT))

    assert (new.answer, new.service_named_pool) == ("REJECT", False)


def test_going_back_to_the_adopted_round_never_forgets_a_reject():
    old = attrs.evolve(VOID, adopted_as="HELD", round=1, rescreened_round=1, ever_rejected=True)

    new = upgraded(old, ("adopt", {"state": "HELD", "round": 0}), ("late_decision", REJECT))

    assert (new.answer, new.round, new.due_at) == ("REJECT", 1, None)


def test_a_finished_case_is_carried_over_as_it_is():
    old = attrs.evolve(CREDITED, due_at=3.0, round=4, duplicate_of="b", adopted_as="CREDITED")

    assert with_events(old) == (
        NewCase(
            version=1,
            fencing_token=2,
            state="CREDITED",
            hold_kind=None,
            next_step=None,
            cause="TIMEOUT",
            due_at=3.0,
            round=4,
            answer="READ",
            review_key=None,
            service_named_pool=False,
            approvals="[]",
            was_held=False,
            duplicate_of="b",
            is_taken_over=True,
        ),
        [],
    )
    assert upgraded(attrs.evolve(old, asked_at=None)).answer == "UNASKED"
    assert upgraded(attrs.evolve(old, ever_rejected=True)).answer == "REJECT"


@pytest.mark.parametrize(
    ("adopted_as", "claim", "expected"), [("HELD", 0, False), ("HELD", 1, True), (None, 1, False)]
)
def test_an_adopted_case_is_taken_over_once_it_has_been_claimed(adopted_as, claim, expected):
    assert upgraded(attrs.evolve(DUE, adopted_as=adopted_as, claim=claim)).is_taken_over is expected


@pytest.mark.parametrize(
    ("cause", "round", "was_held"),
    [("UNDECIDED", 0, False), ("UNDECIDED", 1, True), ("TIMEOUT", 0, True)],
)
def test_only_a_case_that_never_waited_is_still_owed_its_first_notice(cause, round, was_held):
    assert upgraded(attrs.evolve(DUE, cause=cause, round=round)).was_held is was_held


@pytest.mark.parametrize(
    ("old", "events", "waits_as"),
    [
        (DUE, [review()], ("DUE", "UNREAD", 5.0)),
        (attrs.evolve(DUE, asked_at=None), [HELD_IN_ROUND_1], ("DUE", "UNASKED", 5.0)),
        (attrs.evolve(DUE, duplicate_of="b"), [], ("IN_DOUBT", "UNREAD", 5.0)),
        (ALERT, [fault(400)], ("DUE", "READ", None)),
        (ALERT, [fault(422, replayed=True)], ("DUE", "READ", None)),
        (ALERT, [fault(403)], ("DUE", "UNREAD", NOW)),
        (ALERT, [fault(409, replayed=True)], ("DUE", "UNREAD", NOW)),
        (ALERT, [fault(429, replayed=True, step="RETRY")], ("DUE", "UNREAD", NOW)),
        (ALERT, [fault(500, replayed=True)], ("STORED_FAULT", "READ", None)),
        (VOID, [fault(400), ("requeue", {})], ("VOID", "UNREAD", NOW)),
        (attrs.evolve(VOID, due_at=5.0), [review()], ("VOID", "READ", 5.0)),
        (IN_REVIEW, [review()], ("REVIEW", "READ", None)),
        (IN_REVIEW, [review(), review("late_decision")], ("REVIEW", "READ", None)),
        (IN_REVIEW, [review(), fault(503, kind="late_decision")], ("REVIEW", "READ", None)),
        (IN_REVIEW, [review(), review("late_decision", "low")], ("STOPPED", "READ", None)),
        (IN_REVIEW, [review("late_decision")], ("STOPPED", "UNREAD", NOW)),
        (IN_REVIEW, [fault(403)], ("STOPPED", "UNREAD", NOW)),
        (IN_REVIEW, [review(excerpt=None)], ("STOPPED", "READ", None)),
        (IN_REVIEW, [review(excerpt='{"verdict": "HOLD", "a')], ("STOPPED", "READ", None)),
        (
            IN_REVIEW,
            [review(excerpt='{"verdict": "HOLD", "reason": "[redacted]"}')],
            ("STOPPED", "READ", None),
        ),
        (
            IN_REVIEW,
            [review(excerpt='{"verdict": "HOLD", "reason": "LIST_STALE"}')],
            ("STOPPED", "READ", None),
        ),
        (ADOPTED, [review(), HELD_IN_ROUND_1], ("STOPPED", "UNREAD", NOW)),
        (
            attrs.evolve(UNASKED_VOID, adopted_as="VOID"),
            [("adopt", {"state": "VOID"})],
            ("VOID", "UNASKED", None),
        ),
        (
            attrs.evolve(UNASKED_VOID, adopted_as="VOID", rescreened_round=1),
            [HELD_IN_ROUND_1],
            ("VOID", "UNASKED", None),
        ),
    ],
)
def test_what_a_case_waits_as_what_is_known_of_it_and_when_it_is_due(old, events, waits_as):
    new = upgraded(old, *events)

    assert (new.hold_kind, new.answer, new.due_at) == waits_as


def test_a_review_that_can_be_released_keeps_its_approvals_and_gets_its_key():
    new, events = with_events(attrs.evolve(IN_REVIEW, approvals=APPROVED), review())

    assert (new.approvals, new.version, events) == (APPROVED, 1, [])
    assert new.review_key == review_key("high", ("A",), True)


@pytest.mark.parametrize(
    ("old", "event", "detail"),
    [
        (
            IN_REVIEW,
            review(excerpt=json.dumps({"verdict": "ERROR"})),
            "Its stored answer doesn't prove a full screening, so it can't be released.",
        ),
        (
            ALERT,
            fault(403, replayed=True),
            "The service has stored this fault, so people may now rescreen it.",
        ),
    ],
)
def test_a_case_that_allows_other_actions_now_says_so_and_loses_its_approvals(old, event, detail):
    new, events = with_events(attrs.evolve(old, approvals=APPROVED), event)

    assert (new.approvals, new.version) == ("[]", 2)
    assert events == [upgrade_event(old, detail), CANCELLED]


@pytest.mark.parametrize(
    ("old", "event"),
    [
        (ADOPTED, HELD_IN_ROUND_1),
        (attrs.evolve(ALERT, basis="STORED_FAULT"), fault(500, replayed=True)),
    ],
)
def test_a_case_that_allows_what_it_did_gets_no_event(old, event):
    assert with_events(old, event)[1] == []


def test_the_pool_is_the_services_if_any_reject_named_it():
    named = "late_decision", REJECT | {"pool": "frozen"}

    assert upgraded(attrs.evolve(UNROUTED, ever_rejected=True), named).service_named_pool


@pytest.mark.parametrize(
    ("row", "waits_as"),
    [(DUE, ("STOPPED", "REVIEW", "ADOPTED")), (VOID, ("VOID", None, "TIMEOUT"))],
)
def test_a_hold_that_left_its_adopted_round_unread_goes_back_to_it(row, waits_as):
    old = attrs.evolve(row, adopted_as="HELD", round=2, rescreened_round=1, asked_at=None)

    new, events = with_events(old, HELD_IN_ROUND_1)

    assert (new.hold_kind, new.next_step, new.cause) == waits_as
    assert (new.round, new.answer, new.due_at) == (1, "UNREAD", NOW)
    detail = "It was rescreened before its adopted round was read, so it is back in that round."
    assert events == [upgrade_event(old, detail)]


def test_a_rejection_does_not_go_back_to_its_adopted_round():
    old = attrs.evolve(UNROUTED, adopted_as="HELD", round=2, rescreened_round=2)

    assert upgraded(old, HELD_IN_ROUND_1).round == 2


@pytest.mark.parametrize(("ever_rejected", "due_at"), [(False, NOW), (True, None)])
def test_a_case_in_doubt_is_held_as_a_duplicate_and_is_due_only_if_unread(ever_rejected, due_at):
    old = attrs.evolve(UNROUTED, cause="UNDECIDED", ever_rejected=ever_rejected)
    case = upgraded(old)

    new, events = among_twins(case, [OtherCase("twin", True, upgraded(CREDITED))], NOW)

    in_doubt = {"state": "HELD", "hold_kind": "IN_DOUBT", "next_step": "REVIEW", "was_held": True}
    duplicate = {"cause": "DUPLICATE_TRANSFER", "duplicate_of": "twin"}
    assert new == attrs.evolve(case, **in_doubt, **duplicate, due_at=due_at, version=2)
    detail = "Another case may be the same transfer, so people must say which one is real."
    assert events == [upgrade_event(old, detail), ("duplicate", {"duplicate_of": "twin"})]

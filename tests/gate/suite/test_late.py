"""A worker's result arrives after its lease has passed, or after a person has acted."""

import pytest

from foreshock.gate import State
from foreshock.gate._commit.retries import LockWaits
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    DAY,
    DEGRADED,
    REJECT,
    REVIEW,
    by_two,
    kinds,
    standing,
)


@pytest.fixture
def overtake(gate, deliver, service, books):
    """Delivers a deposit whose `late` answer comes after a sweep has got `timely`."""

    def run(late, timely, then=lambda: None):
        def meanwhile():
            service.stored.clear()
            service.answers["a"] = timely
            books.pass_time(60)
            assert gate.sweep() == 1
            then()

        service.meanwhile = meanwhile
        case = deliver(late)
        assert case == gate.get("a")
        assert kinds(gate).count("late_decision") == 1
        return case

    return run


@pytest.mark.parametrize(
    ("late", "timely", "expected"),
    [
        (CREDIT, CREDIT, "CREDITED NONE None"),
        (CREDIT, REJECT, "REJECTED NONE RISK"),
        (CREDIT, REVIEW, "HELD REVIEW RISK"),
        (CREDIT, 503, "HELD RETRY SERVER_ERROR"),
        (503, CREDIT, "CREDITED NONE None"),
        (503, REVIEW, "HELD REVIEW RISK"),
        (DEGRADED, REVIEW, "HELD REVIEW RISK"),
        (REVIEW, CREDIT, "CREDITED NONE None"),
        (REVIEW, 503, "HELD REVIEW RISK"),
        (REVIEW, DEGRADED, "HELD REVIEW RISK"),
        (REJECT, 503, "REJECTED NONE RISK"),
        (REJECT, REJECT, "REJECTED NONE RISK"),
    ],
    ids=lambda value: value["verdict"] if isinstance(value, dict) else value,
)
def test_a_late_result_counts_only_if_stricter_than_a_hold(overtake, books, late, timely, expected):
    case = overtake(late, timely)

    assert standing(case) == expected
    # After a 503, the round's answer is still to be read.
    assert (case.due_at is not None) is (case.state is State.HELD and timely == 503)
    assert len(books.postings) == (case.state is State.CREDITED)
    assert len(books.routed) == (case.state is State.REJECTED)


@pytest.mark.parametrize(("late", "expected"), [("severe", "severe")])
def test_of_two_reviews_the_more_severe_stands(overtake, late, expected):
    assert overtake(REVIEW | {"risk_level": late}, REVIEW).risk_level == expected


def test_a_late_reject_beats_a_release_that_is_under_way(gate, overtake, books):
    overtake(REJECT, REVIEW, lambda: gate.release("a", **ANN))

    with pytest.raises(ValueError, match="it is REJECTED"):
        gate.release("a", **BOB)
    assert (books.postings, books.routed) == ([], [("a", "quarantine")])


@pytest.mark.parametrize(("late", "approvals"), [(CREDIT, 0), (REVIEW, 0), (503, 1)], ids=str)
def test_a_late_verdict_cancels_approvals_and_a_late_fault_does_not(
    gate, overtake, late, approvals
):
    assert len(overtake(late, REVIEW, lambda: gate.release("a", **ANN)).approvals) == approvals
    assert kinds(gate).count("approvals_cancelled") == 1 - approvals


@pytest.mark.parametrize(
    "differs", [{"risk_level": "severe"}, {"reason_codes": ["MIXER"]}], ids=str
)
def test_a_late_review_that_differs_cannot_be_released(gate, overtake, books, differs):
    overtake(REVIEW | differs, REVIEW, lambda: gate.release("a", **ANN))

    with pytest.raises(ValueError, match="screened in full"):
        by_two(gate.release)
    assert books.postings == []


def test_a_late_review_that_differs_cancels_a_release_that_waits(gate, overtake, books):
    def release_an_old_screening():
        books.pass_time(2 * DAY)
        assert by_two(gate.release).release_pending

    case = overtake(REVIEW | {"risk_level": "severe"}, REVIEW, release_an_old_screening)

    assert (standing(case), case.release_pending) == ("HELD REVIEW RISK", False)
    assert (gate.sweep(early=True), books.postings) == (0, [])


@pytest.mark.parametrize(
    ("late", "expected"), [(REVIEW, "HELD RETRY UNDECIDED"), (REJECT, "REJECTED NONE RISK")]
)
def test_after_a_rescreen_the_same_review_comes_too_late(gate, overtake, late, expected):
    assert standing(overtake(late, REVIEW, lambda: by_two(gate.rescreen))) == expected


def test_a_reject_after_the_credit_is_an_error_and_a_finding(gate, overtake, books, caplog):
    assert overtake(REJECT, CREDIT).state is State.CREDITED

    errors = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert errors == ["The service rejected 'a', but it is CREDITED."]
    assert list(gate.reconcile(books.postings)) == [("a", "REJECTED_AFTER_CREDIT")]
    assert books.routed == []


@pytest.mark.parametrize("late", [CREDIT, REJECT, REVIEW], ids=lambda answer: answer["verdict"])
def test_a_late_result_does_not_undo_a_void(gate, deliver, service, books, late):
    service.meanwhile = lambda: gate.void("a", **ANN)

    assert deliver(late).state is State.VOID
    assert (books.postings, books.routed, kinds(gate)) == ([], [], ["void", "late_decision"])


def test_a_late_result_does_not_spoil_the_one_that_is_under_way(gate, deliver, service, books):
    blind = DEGRADED | {"reason_codes": ["COVERAGE_BLIND_SPOT"]}
    screener, claims = gate._screener, []
    service.meanwhile = lambda: claims.append(screener.claim("a"))
    deliver(blind)
    service.stored.clear()

    screener.record(claims[0], screener.decide(claims[0]), LockWaits())

    assert (books.credited, gate.get("a").coverage_degraded) == (["a"], True)


def test_a_result_after_the_lease_counts_if_nobody_took_over(deliver, service, books):
    service.meanwhile = lambda: books.pass_time(600)

    assert deliver(CREDIT).state is State.CREDITED

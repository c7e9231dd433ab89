"""A credit rests on a recent, complete screening."""

from datetime import timedelta

import pytest

from foreshock.gate import Refused, State
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    DAY,
    DEGRADED,
    FAILED,
    LOST,
    REJECT,
    REVIEW,
    by_two,
    deposit,
    failing,
    kinds,
    standing,
)


class Replays(dict):
    """A service's stored answers, where someone else has always asked first."""

    def __contains__(self, key):
        return True

    def __missing__(self, key):
        return CREDIT | {"deposit_ref": "a"}


def seconds_until_due(gate):
    return round((gate.get("a").due_at - gate.history("a")[-1].at).total_seconds())


# The date of an answer


def test_a_credit_that_someone_else_got_long_ago_is_screened_afresh(gate, service, books):
    service.client.decide(deposit())
    service.answer = REJECT

    case = gate.handle(deposit())

    assert (standing(case), books.postings) == ("REJECTED NONE RISK", [])
    assert (service.rounds(), kinds(gate)) == ([0, 0, 1], ["stale_decision", "decision", "routed"])


def test_a_block_screens_an_undated_credit_afresh_too(gate, service, books):
    service.client.decide(deposit())
    service.answers["a"] = REJECT

    cases = gate.handle_many([deposit("a"), deposit("b")])

    assert ([case.state for case in cases], books.credited) == (["REJECTED", "CREDITED"], ["b"])


def test_a_lost_credit_is_screened_afresh_in_the_same_sweep(gate, deliver, service, books):
    deliver(LOST)

    assert gate.sweep(early=True) == 1
    assert (books.credited, service.rounds()) == (["a"], [0, 0, 1])


@pytest.mark.parametrize(("age", "rounds"), [(DAY - 600, [0, 0]), (DAY + 1, [0, 0, 1])])
def test_a_replay_has_the_date_of_its_fresh_answer(make_gate, gate, service, books, age, rounds):
    broken = make_gate(credit=failing(books.credit))
    case = broken.handle(deposit())
    assert case.screened_at == case.received_at
    books.pass_time(age / 2)
    broken.sweep()  # This replay must not renew the date.
    books.pass_time(age / 2)

    gate.sweep()

    assert (books.credited, service.rounds()) == (["a"], [0, *rounds])


def test_an_answer_that_comes_too_slowly_is_too_old(make_gate, service, books):
    service.latency = 0.02

    case = make_gate(max_verdict_age=0.01).handle(deposit())

    assert (standing(case), books.postings) == ("HELD REDECIDE UNDATED", [])


def test_undated_answers_buy_screenings_ever_more_slowly(gate, service, books):
    service.stored = Replays()

    assert standing(gate.handle(deposit())) == "HELD REDECIDE UNDATED"
    first_wait = seconds_until_due(gate)
    assert (service.rounds(), gate.sweep()) == ([0, 1], 0)
    for _ in range(2):
        gate.sweep(early=True)
    assert 30 <= first_wait < seconds_until_due(gate)
    assert (service.rounds(), books.postings) == ([0, 1, 2, 3], [])

    service.stored = {}
    gate.sweep(early=True)
    assert books.credited == ["a"]


# Reading a round


def test_a_409_is_asked_once_more_before_it_is_the_rounds_answer(gate, service):
    service.answer = 409

    assert standing(gate.handle(deposit())) == "HELD RETRY HTTP_409"
    assert seconds_until_due(gate) == gate.lease
    gate.requeue("a", **ANN)  # The count starts again.
    gate.sweep()
    assert standing(gate.get("a")) == "HELD RETRY HTTP_409"
    with pytest.raises(Refused, match="may have stored a verdict"):
        gate.rescreen("a", **ANN)

    gate.sweep(early=True)
    assert (standing(gate.get("a")), gate.get("a").due_at) == ("HELD ALERT HTTP_409", None)
    assert by_two(gate.rescreen).round == 1


@pytest.mark.parametrize("answer", [CREDIT, REJECT, REVIEW, 400], ids=str)
def test_a_void_case_stays_due_until_its_answer_is_read(gate, deliver, service, books, answer):
    deliver(503)
    gate.void("a", **ANN)
    service.answer = 503
    assert gate.sweep(early=True) == 1
    with pytest.raises(Refused, match="a sweep must read it first"):
        gate.rescreen("a", **ANN)

    service.answer = answer
    assert (gate.sweep(early=True), gate.sweep(early=True)) == (1, 0)

    assert (gate.get("a").state, kinds(gate)[-1]) == (State.VOID, "kept_decision")
    assert (books.postings, books.routed) == ([], [])
    assert (gate.options("a")["rescreen"].refusal is None) is (answer != REJECT)


# Releases


def test_what_is_no_finished_screening_cannot_be_released(gate, deliver, books):
    answers = [
        {"verdict": "STALE"},
        {"verdict": "ERROR"},
        {"verdict": "reject"},
        REVIEW | {"reasons": ["SCREENING_DEGRADED"]},
        REVIEW | {"hold_reason": "STALE"},
        REVIEW | {"fail_closed_action": "HOLD_FOR_REVIEW"},
    ]
    for number, answer in enumerate(answers):
        assert deliver(answer, str(number)).state is State.HELD

        with pytest.raises(Refused, match="screened in full"):
            by_two(gate.release, str(number))
    assert books.postings == []


@pytest.fixture
def released(gate, deliver, books):
    """A review that one person released at once, and a second 180 days later."""
    deliver(REVIEW)
    gate.release("a", **ANN)
    books.pass_time(180 * DAY)
    return gate.release("a", **BOB)


def test_a_sender_that_was_listed_between_two_approvals_is_rejected(gate, released, service, books):
    service.answer = REJECT
    gate.sweep()

    assert (standing(gate.get("a")), books.postings) == ("REJECTED NONE RISK", [])
    assert kinds(gate)[-3:] == ["approvals_cancelled", "decision", "routed"]


@pytest.mark.parametrize(
    ("answer", "events"), [(CREDIT, ["decision"]), (REVIEW, ["decision", "release"])], ids=str
)
def test_a_release_on_an_old_screening_is_credited_once_it_is_confirmed(
    gate, released, service, books, answer, events
):
    assert (standing(released), released.release_pending) == ("HELD RETRY UNDECIDED", True)
    assert (released.round, books.postings) == (1, [])
    service.answer = answer

    gate.sweep()

    case = gate.get("a")
    assert (case.state, case.release_pending, books.credited) == (State.CREDITED, False, ["a"])
    assert kinds(gate) == ["decision", "approval", "release_approved", *events]
    assert list(gate.reconcile(books.postings)) == []


@pytest.mark.parametrize(
    "differs",
    [{"risk_level": "low"}, {"reason_codes": ["MIXER"]}, {"reasons": ["LIST_STALE"]}],
    ids=str,
)
def test_any_other_review_cancels_the_release(gate, released, service, books, differs):
    service.answer = REVIEW | differs
    gate.sweep()

    case = gate.get("a")
    assert (case.next_step, case.release_pending, case.approvals) == ("REVIEW", False, ())
    assert (books.postings, kinds(gate)[-2:]) == ([], ["approvals_cancelled", "decision"])


def test_a_release_outlasts_faults_of_its_confirmation(make_gate, gate, released, service, books):
    for service.answer in (503, DEGRADED, REVIEW | {"lost": True}):
        gate.sweep(early=True)
        assert (gate.get("a").release_pending, books.postings) == (True, [])
    service.answer = REVIEW
    make_gate(credit=failing(books.credit)).sweep(early=True)
    assert (standing(gate.get("a")), gate.get("a").release_pending) == (FAILED, True)

    gate.sweep(early=True)

    # The replay of the lost review had no date, so it took one more round.
    assert (books.credited, service.rounds()) == (["a"], [0, 1, 1, 2, 2, 3, 3])


def test_a_review_that_was_replayed_is_confirmed_however_new_it_seems(gate, deliver, books):
    deliver(REVIEW | {"lost": True})
    gate.sweep(early=True)

    assert (gate.get("a").screened_at, gate.options("a")["release"].confirms) == (None, True)
    assert (by_two(gate.release).release_pending, books.postings) == (True, [])


def test_options_say_whether_a_release_would_be_confirmed_first(gate, deliver, books):
    case = deliver(REVIEW)
    assert not gate.options("a")["release"].confirms

    books.pass_time(DAY + 1)

    assert gate.options("a")["release"].confirms
    assert case.screened_at - gate.get("a").screened_at == timedelta(seconds=DAY + 1)

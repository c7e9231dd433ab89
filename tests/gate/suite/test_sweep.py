import threading
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from foreshock import Client
from tests.gate.service import CREDIT, DEGRADED, HANG, LONG, REVIEW, standing
from tests.support import KEY
from tests.support.wire import response

ONE_TURN = 0.001  # At this rate a sweep has time for one case.


@pytest.fixture
def backlog(deliver, service, books):
    """Leaves holds that are due, and returns their refs."""

    def make(count):
        refs = [f"d{number:03}" for number in range(count)]
        for ref in refs:
            deliver(response({}, 503, Retry_After=5), ref)
        books.pass_time(10)
        service.requests.clear()
        return refs

    return make


@pytest.fixture
def one_at_a_time(monkeypatch):
    """No call starts before the last one's result, so a count doesn't depend on timing."""
    monkeypatch.setattr("foreshock.gate._sweep.MAX_CALLS", 1)


@pytest.mark.parametrize(
    ("answer", "earliest", "latest", "round"),
    [
        (503, 5, 6, 0),
        (response({}, 503, Retry_After=900), 900, 900, 0),
        (DEGRADED, 30, 36, 1),
        (DEGRADED | {"reason_codes": ["BUDGET_EXHAUSTED"]}, 2400, 3600, 1),
        (401, 60, 60, 0),
    ],
    ids=["503", "Retry-After", "degraded", "budget", "401"],
)
def test_a_hold_is_asked_again_when_it_falls_due(
    gate, deliver, service, books, answer, earliest, latest, round
):
    case = deliver(answer)
    wait = (case.due_at - gate.history("a")[0].at).total_seconds()
    assert earliest - 0.01 <= wait <= latest + 0.01

    books.pass_time((case.due_at - datetime.now(UTC)).total_seconds() - LONG)
    assert gate.sweep() == 0
    books.pass_time(LONG + 0.01)
    assert gate.sweep() == 1
    assert (service.rounds(), books.credited) == ([0, round], ["a"])


def test_a_review_or_an_alert_waits_for_a_person(gate, deliver, books):
    deliver(REVIEW, "a")
    deliver(403, "b")
    books.pass_time(10**8)

    assert (gate.sweep(), gate.sweep(early=True)) == (0, 0)


@pytest.mark.parametrize("early", [False, True])
def test_the_longest_due_goes_first(gate, deliver, service, books, early, one_at_a_time):
    for ref, wait in (("a", 3000), ("b", 1000), ("c", 2000)):
        deliver(response({}, 503, Retry_After=wait), ref)
    books.pass_time(0 if early else 4000)

    assert gate.sweep(per_second=1000, early=early) == 3
    assert [request.ref for request in service.requests[3:]] == ["b", "c", "a"]


@pytest.mark.parametrize("early", [False, True])
def test_a_sweep_takes_each_case_once(gate, backlog, service, early):
    refs = backlog(3)
    service.answer = response({}, 503, Retry_After=0)

    assert gate.sweep(early=early) == 3
    assert sorted(request.ref for request in service.requests) == refs


def test_no_call_waits_for_an_earlier_answer_or_starts_before_its_turn(
    make_gate, backlog, service, books
):
    def decide(deposit, *, round):
        times.append(time.monotonic() - began)
        everyone.wait()
        return service.decide(deposit, round=round)

    refs, times, everyone = backlog(21), [], threading.Barrier(21, timeout=LONG)
    gate, began = make_gate(SimpleNamespace(decide=decide)), time.monotonic()

    assert gate.sweep(per_second=20) == 21

    assert all(at >= turn / 20 for turn, at in enumerate(sorted(times)))
    assert books.credited == refs


def test_none_starts_after_its_seconds_and_the_rest_stay_due(gate, backlog, books):
    backlog(5)

    assert (gate.sweep(per_second=ONE_TURN), books.credited) == (1, ["d000"])
    assert gate.sweep(per_second=1000) == 4


def test_a_sweep_does_not_wait_for_a_turn_that_it_has_no_use_for(gate, backlog):
    backlog(1)
    began = time.monotonic()

    assert gate.sweep(per_second=ONE_TURN, seconds=2 / ONE_TURN) == 1
    assert time.monotonic() - began < 1 / ONE_TURN


def test_holds_that_hang_do_not_delay_a_clean_one(make_gate, backlog, service, books):
    def decide(deposit, *, round):
        if deposit.deposit_ref == clean:
            return service.decide(deposit, round=round)
        assert is_credited.wait(LONG)
        with Client(service.url, KEY, timeout=0.1) as client:
            return client.decide(deposit, round=round)

    def credit(db, deposit):
        books.credit(db, deposit)
        is_credited.set()

    *hanging, clean = backlog(9)
    service.answers, is_credited = dict.fromkeys(hanging, HANG), threading.Event()
    gate = make_gate(SimpleNamespace(decide=decide), credit=credit)

    assert gate.sweep(per_second=100) == 9

    assert books.credited == [clean]
    assert {standing(case) for case in gate.holds()} == {"HELD RETRY TIMEOUT"}


def test_a_backlog_clears_by_itself_once_a_revoked_key_is_replaced(
    gate, backlog, deliver, service, books, one_at_a_time
):
    refs = backlog(40)
    deliver(REVIEW | {"risk_level": "low"}, "risky")
    service.answer = 401

    assert gate.sweep(per_second=1000) == 1

    assert [standing(case) for case in gate.holds()][:2] == [
        "HELD REVIEW RISK",
        "HELD ALERT HTTP_401",
    ]
    service.answer = CREDIT
    books.pass_time(60)
    assert gate.sweep(per_second=1000) == 40
    assert books.credited == refs


def test_a_closed_client_ends_the_sweep_and_strands_nothing(gate, backlog, service, one_at_a_time):
    backlog(10)
    service.client.close()

    assert gate.sweep(per_second=1000) == 1
    assert standing(gate.get("d000")) == "HELD ALERT INTERNAL"
    assert all(case.due_at for case in gate.holds())


def test_backing_off_ends_the_sweep(gate, backlog, service, one_at_a_time):
    backlog(10)
    service.answer = response({}, 429, Retry_After=60)

    assert gate.sweep(per_second=1000) == 2
    assert "BACKING_OFF" in {row.cause for row in gate.summary()}


def test_twenty_retries_in_a_row_end_the_sweep(gate, backlog, service, one_at_a_time):
    backlog(40)
    service.answer = 503

    assert gate.sweep(per_second=1000) == 20


def test_retries_among_verdicts_do_not_end_it(gate, backlog, service, one_at_a_time):
    refs = backlog(40)
    service.answer, service.answers = 503, dict.fromkeys(refs[::5], CREDIT)

    assert gate.sweep(per_second=100) == 40

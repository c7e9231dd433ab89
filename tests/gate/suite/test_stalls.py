"""Holds that keep failing delay no other deposit, and cost less as time passes."""

import math
from datetime import UTC, datetime

import pytest

from foreshock import Client
from tests.gate.service import (
    ANN,
    CREDIT,
    DEGRADED,
    HANG,
    REJECT,
    deposit,
    kinds,
    standing,
)
from tests.support import KEY
from tests.support.wire import response

pytest_plugins = ["tests.gate.batch_fixtures"]

HOUR = 3600


@pytest.fixture
def impatient(make_gate, service):
    """A gate whose calls time out soon. A test checks what was sent, and not what came in time."""
    with Client(service.url, KEY, timeout=0.1) as client:
        yield make_gate(client)


def wait_of(gate, ref="a"):
    """Return the seconds from a case's last event to its due time."""
    return (gate.get(ref).due_at - gate.history(ref)[-1].at).total_seconds()


def sweep_for(seconds, gate, books, ref="a", most=150):
    """Let so much time pass, with a sweep whenever the case falls due. Return each wait."""
    waits = []
    while sum(waits) < seconds and len(waits) < most:
        waits.append(wait_of(gate, ref))
        books.pass_time((gate.get(ref).due_at - datetime.now(UTC)).total_seconds() + 0.01)
        assert gate.sweep() == 1
    return waits


def causes(gate, ref):
    return [event.record["cause"] for event in gate.history(ref)]


def test_a_hold_that_falls_due_behind_thirty_that_hang_is_sent_by_the_next_sweep(
    impatient, backlog, service, books
):
    service.answers = dict.fromkeys(backlog(30), HANG)
    assert impatient.sweep(per_second=math.inf) == 30
    books.pass_time(10)
    (healthy,) = backlog(1, "healthy")

    assert impatient.sweep(per_second=math.inf) == 31
    assert causes(impatient, healthy)[1] in (None, "TIMEOUT")


@pytest.mark.parametrize("fault", [HANG, 500])
def test_one_sweep_reaches_the_healthy_holds_behind_more_bad_ones_than_run_at_once(
    impatient, backlog, service, fault, monkeypatch
):
    monkeypatch.setattr("foreshock.gate._work.threads.MAX_CALLS", 8)
    refs = backlog(33)
    service.answers = dict.fromkeys(refs[:30], fault)

    assert impatient.sweep(per_second=math.inf) == 33
    assert {causes(impatient, ref)[1] for ref in refs[30:]} <= {None, "TIMEOUT"}


def test_holds_that_hang_in_a_sweep_do_not_pause_live_deposits(impatient, backlog, service):
    service.answers = dict.fromkeys(backlog(30), HANG)
    impatient.sweep(per_second=math.inf)

    assert impatient.handle(deposit()).cause in (None, "TIMEOUT")


def test_a_sweep_does_not_wait_for_the_pause_that_live_deposits_began(
    gate, backlog, deliver, books, monkeypatch
):
    monkeypatch.setattr("foreshock._throttle.PAUSE_BETWEEN_PROBES", HOUR)
    refs = backlog(3)
    for ref in "abcde":
        deliver(b"no HTTP\r\n\r\n", ref)
    assert deliver(CREDIT, "f").cause == "BACKING_OFF"

    gate.sweep(per_second=math.inf)

    assert set(refs) <= set(books.credited)


def test_a_replayed_429_waits_for_people_and_delays_no_other_hold(
    gate, backlog, service, books, one_at_a_time
):
    limited, *healthy = backlog(6)
    service.answers[limited] = response({}, 429, Retry_After=30, Idempotency_Replayed="true")

    assert gate.sweep(per_second=math.inf) == 6

    assert books.credited == healthy
    case = gate.get(limited)
    assert (standing(case), case.due_at) == ("HELD ALERT RATE_LIMITED", None)
    assert gate.options(limited)["rescreen"].refusal is None


def test_a_short_retry_after_buys_no_more_than_seven_screenings_in_the_first_hour(
    gate, service, books
):
    service.answer = response(DEGRADED | {"deposit_ref": "a"}, Retry_After=5)
    gate.handle(deposit())

    waits = sweep_for(HOUR, gate, books, most=8)

    assert waits == pytest.approx([30 * 2**round for round in range(7)], abs=2)


def test_six_hours_of_503_write_a_hundred_events_at_most(gate, service, books):
    service.answer = 503
    gate.handle(deposit())

    waits = sweep_for(6 * HOUR, gate, books, most=100)

    assert len(kinds(gate)) <= 100
    assert waits[-1] == pytest.approx(600, abs=2)


def fail(*arguments):
    raise OSError


@pytest.mark.parametrize(
    ("answer", "callbacks", "usual"),
    [
        (response({}, 503, Retry_After=5), {}, 5),
        (401, {}, 60),
        (response(CREDIT | {"deposit_ref": "a"}), {"credit": fail}, 60),
        (REJECT, {"route": fail}, 60),
    ],
    ids=["RETRY", "401", "credit", "route"],
)
def test_a_failing_hold_waits_a_tenth_of_its_time_up_to_ten_minutes(
    make_gate, service, books, answer, callbacks, usual
):
    gate, service.answer = make_gate(**callbacks), answer
    gate.handle(deposit())
    waits = [wait_of(gate)]
    for seconds in (2000, 30 * 24 * HOUR):
        books.pass_time(seconds)
        gate.sweep()
        waits.append(wait_of(gate))

    assert waits == pytest.approx([usual, 200, 600], abs=3)


@pytest.mark.parametrize("reset", ["a requeue", "a new round"])
def test_the_wait_starts_again(gate, service, books, reset):
    service.answer = response({}, 503, Retry_After=5)
    gate.handle(deposit())
    books.pass_time(24 * HOUR)
    if reset == "a requeue":
        gate.requeue("a", **ANN)
    else:
        service.answers["a"] = DEGRADED
        gate.sweep()
        service.answers.clear()
        books.pass_time(HOUR)

    assert gate.sweep() == 1
    assert wait_of(gate) == pytest.approx(5, abs=2)


def test_a_hold_that_a_clock_a_day_ahead_has_stranded_is_due(gate, deliver, books):
    deliver(503)
    books.pass_time(-24 * HOUR)
    deliver(response({}, 503, Retry_After=HOUR), "b")

    assert gate.sweep() == 1
    assert books.credited == ["a"]

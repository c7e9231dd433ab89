"""A fault that never ends for one deposit strands no money, and buys no screenings without end."""

import pytest

from foreshock import Client
from foreshock.gate import Refused, State
from tests.gate.service import (
    ANN,
    CREDIT,
    DAY,
    LOST,
    REJECT,
    REVIEW,
    TIMEOUT,
    TRANSFER,
    by_two,
    deposit,
    standing,
)
from tests.support import KEY

UNREAD = "may have stored a verdict"


def fail_for(seconds, gate, books):
    gate.sweep(early=True)
    books.pass_time(seconds)
    gate.sweep(early=True)


@pytest.fixture
def corrected(gate, service):
    """A firewall refuses `a` for ever. It has been voided, and sent again as `b`."""
    service.answers["a"] = 403
    gate.handle(deposit("a", **TRANSFER, memo="<script>"))
    gate.void("a", **ANN)
    gate.handle(deposit("b", **TRANSFER))


def test_a_correction_is_rescreened_once_its_twin_has_failed_for_a_day(gate, books, corrected):
    fail_for(DAY - 600, gate, books)
    with pytest.raises(Refused, match=UNREAD):
        gate.rescreen("b", **ANN)

    fail_for(1200, gate, books)
    by_two(gate.rescreen, "b")
    gate.sweep()

    assert books.credited == ["b"]
    assert gate.get("a").due_at is not None


def test_a_day_in_which_no_sweeper_ran_does_not_count(gate, books, corrected):
    gate.sweep(early=True)
    books.pass_time(2 * DAY)

    with pytest.raises(Refused, match=UNREAD):
        gate.rescreen("b", **ANN)


def test_the_time_in_which_a_held_403_was_not_asked_again_does_not_count(gate, service, books):
    service.answer = 503
    gate.handle(deposit())
    service.answer = 403
    gate.sweep(early=True)
    books.pass_time(2 * DAY)
    gate.void("a", **ANN)
    gate.sweep(early=True)

    with pytest.raises(Refused, match=UNREAD):
        gate.rescreen("a", **ANN)


def test_a_hold_is_itself_rescreened_by_ref_but_not_in_bulk(gate, service, books):
    service.answer = 401
    gate.handle(deposit())
    fail_for(2 * DAY, gate, books)

    assert gate.rescreen(cause="HTTP_401", **ANN) == 0
    assert by_two(gate.rescreen).round == 1


def test_a_requeue_starts_the_wait_again(gate, service, books):
    service.answer = 503
    gate.handle(deposit())
    fail_for(2 * DAY, gate, books)
    assert gate.options("a")["rescreen"].refusal is None

    gate.requeue("a", **ANN)
    assert UNREAD in gate.options("a")["rescreen"].refusal


def test_a_reject_that_is_read_in_the_end_still_stops_the_correction(
    gate, service, books, corrected
):
    fail_for(2 * DAY, gate, books)
    by_two(gate.rescreen, "b")
    service.answers |= {"a": REJECT, "b": 503}
    gate.sweep(early=True)
    service.answers["b"] = CREDIT
    gate.sweep(early=True)

    assert (gate.get("b").cause, books.postings) == ("DUPLICATE_TRANSFER", [])


@pytest.mark.parametrize("attempts", [1, 2], ids=["a sweep retries", "the client retries"])
def test_a_screening_that_is_always_slow_is_credited_after_two(make_gate, service, attempts):
    service.answer = LOST
    with Client(service.url, KEY, timeout=TIMEOUT, max_attempts=attempts) as client:
        gate = make_gate(client)
        gate.handle(deposit())
        for _ in range(10):
            gate.sweep(early=True)

    assert (gate.get("a").state, len(service.stored)) == (State.CREDITED, 2)


def test_a_round_shows_no_date_before_its_verdict(gate, service):
    service.answer = LOST
    gate.handle(deposit())
    gate.sweep(early=True)

    assert (gate.get("a").round, gate.get("a").screened_at) == (1, None)


def test_a_replay_to_the_first_request_of_the_new_round_is_still_undated(gate, service):
    for round in (0, 1):
        service.client.decide(deposit(), round=round)

    assert standing(gate.handle(deposit())) == "HELD REDECIDE UNDATED"


def test_a_late_result_does_not_make_someone_elses_review_look_new(gate, service, books):
    def replay_an_old_review():
        (key,) = service.stored
        service.stored[key] = REVIEW | {"deposit_ref": "a"}
        gate.sweep(early=True)

    service.meanwhile = replay_an_old_review
    gate.handle(deposit())

    assert (by_two(gate.release).release_pending, books.postings) == (True, [])

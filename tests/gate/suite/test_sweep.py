import math
import threading
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from foreshock import Client
from foreshock.gate._db.sql import Transaction
from foreshock.gate._row import Answer
from foreshock.gate._rules import answers
from foreshock.gate._rules.transitions import Policy
from foreshock.gate._work import in_flight, threads
from foreshock.gate._work.screener import Screener
from tests.gate.service import (
    CREDIT,
    DEGRADED,
    HANG,
    LONG,
    REJECT,
    REVIEW,
    deposit,
    kinds,
    standing,
)
from tests.support import KEY
from tests.support.wire import response

pytest_plugins = ["tests.gate.batch_fixtures"]

ONE_TURN = 0.001  # At this rate a sweep has time for one case.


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
    assert earliest - 2 <= wait <= latest + 0.01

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


def test_a_429_ends_the_sweep(gate, backlog, service, one_at_a_time):
    backlog(10)
    service.answer = response({}, 429, Retry_After=60)

    assert gate.sweep(per_second=1000) == 1
    assert len(service.requests) == 1


@pytest.mark.parametrize("early", [False, True])
def test_a_hold_that_was_not_sent_keeps_its_place_and_gets_no_event(gate, backlog, deliver, early):
    refs = backlog(3)
    deliver(response({}, 429, Retry_After=60), "limited")
    before = [(gate.get(ref), gate.history(ref)) for ref in refs]

    assert gate.sweep(per_second=math.inf, early=early) == 0

    assert [(gate.get(ref), gate.history(ref)) for ref in refs] == before
    assert standing(deliver(CREDIT, "live")) == "HELD RETRY BACKING_OFF"


def test_an_early_sweep_skips_a_case_that_was_finished_meanwhile(
    gate, make_gate, backlog, books, one_at_a_time
):
    refs = backlog(3)
    cases = gate.iter_sweep(per_second=math.inf, seconds=LONG, early=True)
    next(cases)
    make_gate().sweep()

    assert refs[2] not in [case.deposit.deposit_ref for case in cases]
    assert books.credited == refs


def test_an_undated_credit_is_asked_afresh_in_the_same_sweep(gate, deliver, service, books):
    deliver(CREDIT | {"lost": True})
    books.pass_time(10)

    assert gate.sweep() == 1
    assert (service.rounds(), books.credited) == ([0, 0, 1], ["a"])


def test_a_sweep_routes_a_rejection_without_asking_again(make_gate, gate, service, books):
    service.answer = REJECT
    make_gate(route=lambda db, deposit, pool: 1 / 0).handle(deposit())
    books.pass_time(61)

    assert make_gate(route=None).sweep() == 1
    assert books.routed == []
    books.pass_time(61)
    assert gate.sweep() == 1
    assert (service.rounds(), books.routed) == ([0], [("a", "quarantine")])


@pytest.mark.parametrize("answer", Answer)
def test_the_claim_of_many_does_exactly_what_the_rule_does_to_one(backlog, books, answer):
    refs = backlog(3)
    books.query(f"UPDATE foreshock_gate_cases SET answer = '{answer}'")
    policy = Policy(approvals=2, lease=60, max_verdict_age=1, routes=True)

    with books.store.transaction("write") as session:
        tx = Transaction(session)
        now = tx.now()
        before = [tx.get(ref) for ref in refs]
        assert tx.claim_due(now, 2, now + 60) == (before[:2], True)
        claimed = [answers.claimed(row, now, policy) for row in before[:2]]
        assert [tx.get(ref) for ref in refs] == [*claimed, before[2]]
        assert tx.claim_due(now, 1, now + 60) == (before[2:], False)


# iter_sweep


def test_iter_sweep_yields_each_case_once_it_is_stored(gate, backlog, service):
    refs = backlog(3)
    service.answers = {refs[1]: REVIEW, refs[2]: 503}
    cases = gate.iter_sweep(seconds=LONG)
    assert service.requests == []

    seen = {}
    for case in cases:
        assert case == gate.get(case.deposit.deposit_ref)
        seen[case.deposit.deposit_ref] = standing(case)

    expected = ["CREDITED NONE None", "HELD REVIEW RISK", "HELD RETRY SERVER_ERROR"]
    assert seen == dict(zip(refs, expected, strict=True))


def test_closing_iter_sweep_records_the_calls_under_way_and_starts_no_more(
    make_gate, backlog, service, books, monkeypatch
):
    def decide(deposit, *, round):
        assert deposit.deposit_ref == refs[0] or may_answer.wait(LONG)
        return service.decide(deposit, round=round)

    monkeypatch.setattr("foreshock.gate._work.threads.MAX_CALLS", 3)
    refs, may_answer = backlog(8), threading.Event()
    gate = make_gate(SimpleNamespace(decide=decide))
    cases = gate.iter_sweep(per_second=math.inf, seconds=LONG)

    next(cases)
    may_answer.set()
    cases.close()

    asked = sorted(request.ref for request in service.requests)
    assert books.credited == asked
    assert asked in (refs[:3], refs[:4])
    assert gate.sweep(per_second=math.inf) == 8 - len(asked)


# One case's trouble


@pytest.fixture
def move_clock(monkeypatch):
    def move(module, seconds):
        read = module.time.monotonic
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: read() + seconds))

    return move


def test_an_error_on_one_case_costs_no_other_its_result(make_gate, backlog, service, books, caplog):
    def decide(deposit, *, round):
        if deposit.deposit_ref == broken:
            raise LookupError
        return service.decide(deposit, round=round)

    broken, *others = backlog(6)
    gate = make_gate(SimpleNamespace(decide=decide))

    with pytest.raises(LookupError):
        gate.sweep(per_second=100)

    assert books.credited == others
    assert f"The work on {broken!r} failed: LookupError" in caplog.text
    books.pass_time(gate.lease)
    assert make_gate().sweep() == 1


def test_an_error_on_a_rejection_that_waits_for_routing_costs_no_other_its_result(
    make_gate, gate, backlog, service, books, monkeypatch
):
    def route_if_pending(screener, row, lock_waits, real=Screener.route_if_pending):
        return 1 / 0 if row.deposit_ref == "a" else real(screener, row, lock_waits)

    service.answers["a"] = REJECT
    make_gate(route=lambda db, deposit, pool: 1 / 0).handle(deposit())
    books.pass_time(61)
    others = backlog(2)
    monkeypatch.setattr(Screener, "route_if_pending", route_if_pending)

    with pytest.raises(ZeroDivisionError):
        gate.sweep(per_second=math.inf)

    assert (books.credited, standing(gate.get("a"))) == (others, "REJECTED ROUTE RISK")


def test_twenty_errors_end_a_sweep(make_gate, backlog, one_at_a_time):
    backlog(25)

    with pytest.raises(ZeroDivisionError):
        make_gate(SimpleNamespace(decide=lambda deposit, round: 1 / 0)).sweep(per_second=math.inf)

    assert make_gate().sweep(per_second=math.inf) == 5


def test_a_stuck_coverage_callback_does_not_keep_a_sweep_from_ending(
    make_gate, backlog, service, books, one_at_a_time, move_clock
):
    def stick(deposit, decision):
        move_clock(threads, 61)
        assert is_over.wait(LONG)

    stuck, *others = backlog(3)
    service.answers[stuck] = response(CREDIT, Foreshock_Coverage_Health="degraded")
    is_over = threading.Event()

    with Client(service.url, KEY, timeout=50, on_coverage_degraded=stick) as client:
        with pytest.raises(TimeoutError, match="outlasted the lease"):
            make_gate(client).sweep(per_second=math.inf)
        is_over.set()

    assert books.credited == others


def test_results_that_pile_up_behind_slow_callbacks_keep_their_leases(
    make_gate, backlog, books, move_clock
):
    refs, rival = backlog(8), make_gate()

    for _ in make_gate().iter_sweep(per_second=math.inf, seconds=LONG):
        move_clock(in_flight, 20)  # As if each credit took that long.
        books.pass_time(20)
        assert rival.sweep() == 0

    assert books.credited == refs
    assert {tuple(kinds(rival, ref)) for ref in refs} == {("decision", "decision")}

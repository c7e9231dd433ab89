"""`handle_many`."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from foreshock import Client, Deposit, InvalidDeposit
from foreshock.gate import ConflictingDeposit
from tests.gate.service import CREDIT, HANG, LONG, LOST, REJECT, REVIEW, deposit, kinds, standing
from tests.support import KEY
from tests.support.wire import response

pytest_plugins = ["tests.gate.batch_fixtures"]

TRANSFER = {"tx_hash": "0xabc", "transfer_index": 7, "to_address": "0xb0b"}


def block(count):
    """Each transaction pays three customers."""
    return [
        deposit(f"d{n:03}", tx_hash=f"0x{n // 3:x}", transfer_index=n, customer_ref=f"c{n}")
        for n in range(count)
    ]


def refs_of(cases):
    return [case.deposit.deposit_ref for case in cases]


def test_each_case_comes_back_in_its_deposits_place(gate, service, books):
    service.answers = {"c": REJECT, "a": REVIEW, "b": 503}

    cases = gate.handle_many(deposit(ref) for ref in "dcab")

    assert cases == [gate.get(ref) for ref in "dcab"]
    assert [case.state for case in cases] == ["CREDITED", "REJECTED", "HELD", "HELD"]
    assert (books.credited, books.routed) == (["d"], [("c", "quarantine")])


def test_an_empty_block_is_no_error(gate):
    assert gate.handle_many([]) == []


def test_a_block_of_177_has_64_calls_at_once_and_its_callbacks_on_the_callers_thread(
    make_gate, service, books
):
    def decide(deposit, *, round):
        started.append(None)
        at_once.append(len(started) - len(ended))
        if len(started) >= 64:
            is_full.set()
        assert is_full.wait(LONG)
        decision = service.decide(deposit, round=round)
        ended.append(None)
        return decision

    def credit(db, deposit):
        threads.add(threading.current_thread())
        books.credit(db, deposit)

    started, ended, at_once, threads, is_full = [], [], [], set(), threading.Event()

    cases = make_gate(SimpleNamespace(decide=decide), credit=credit).handle_many(block(177))

    assert refs_of(cases) == books.credited == [one.deposit_ref for one in block(177)]
    assert (max(at_once), threads) == (64, {threading.current_thread()})


def test_a_repeated_ref_is_asked_once_in_a_block_and_not_at_all_in_the_next(gate, service, books):
    service.answers["b"] = 503

    for _ in range(2):
        assert refs_of(gate.handle_many(map(deposit, "abab"))) == list("abab")

    assert (service.rounds("a"), service.rounds("b"), books.credited) == ([0], [0], ["a"])


def test_twins_in_one_block_are_credited_once(gate, service, books):
    first, second = gate.handle_many([deposit(ref, **TRANSFER) for ref in "ba"])

    assert (first.state, standing(second)) == ("CREDITED", "HELD REVIEW DUPLICATE_TRANSFER")
    assert (books.credited, service.rounds("a")) == (["b"], [])


def test_a_twin_is_found_among_many_transfers_of_one_transaction(gate, books):
    gate.handle_many(
        deposit(f"d{n}", **TRANSFER | {"transfer_index": n, "amount": n + 1}) for n in range(20)
    )

    (case,) = gate.handle_many([deposit(**TRANSFER | {"transfer_index": None, "amount": 19})])

    assert standing(case) == "HELD REVIEW DUPLICATE_TRANSFER"
    assert len(books.credited) == len(gate.twins("a")) == 20


def test_a_ref_that_comes_twice_with_other_fields_is_held_and_the_rest_are_handled(gate, books):
    with pytest.raises(ExceptionGroup) as caught:
        gate.handle_many([deposit(amount=250_000_000), deposit(amount=250), deposit("b")])

    (error,) = caught.value.exceptions
    assert (type(error), error.deposit_ref) == (ConflictingDeposit, "a")
    assert (standing(gate.get("a")), books.credited) == ("HELD REVIEW CONFLICT", ["b"])


def test_invalid_deposits_are_raised_together_once_the_rest_are_handled(gate, books):
    gate.handle(deposit("known"))
    given = [Deposit("nul\0"), deposit("a"), deposit("known", amount=1), deposit("b")]

    with pytest.raises(ExceptionGroup) as caught:
        gate.handle_many(given)

    assert all(isinstance(error, InvalidDeposit) for error in caught.value.exceptions)
    assert [error.deposit_ref for error in caught.value.exceptions] == ["nul\0", "known"]
    assert books.credited == ["a", "b", "known"]


@pytest.mark.parametrize("given", [[deposit(), {"deposit_ref": "b"}], deposit(), "a"])
def test_something_that_is_no_deposit_is_refused_before_anything_is_stored(gate, given):
    with pytest.raises(TypeError, match="Deposit"):
        gate.handle_many(given)

    assert gate.get("a") is None


def test_an_undated_credit_is_asked_afresh_in_the_same_call(gate, service, books):
    service.answer = LOST
    service.decide(deposit(), round=0)
    service.answer = CREDIT

    assert gate.handle_many([deposit()])[0].state == "CREDITED"
    assert service.rounds() == [0, 0, 1]


@pytest.mark.parametrize(
    ("answer", "asked"), [(503, 20), (401, 1), (response({}, 429, Retry_After=1), 1)]
)
def test_in_trouble_the_rest_are_stored_unasked_and_due(
    gate, service, one_at_a_time, answer, asked
):
    service.answer = answer

    unasked = gate.handle_many(block(90))[asked:]

    assert len(service.requests) == asked
    assert {standing(case) for case in unasked} == {"HELD RETRY UNDECIDED"}
    assert all(case.due_at == case.received_at for case in unasked)
    assert kinds(gate, "d089") == []


def test_retries_among_verdicts_do_not_stop_a_block(gate, service, one_at_a_time):
    service.answer, service.answers = 503, {"d019": CREDIT}

    gate.handle_many(block(30))

    assert len(service.requests) == 30


@pytest.mark.slow
@pytest.mark.parametrize("fault", [HANG, 503])
def test_a_thousand_in_an_outage_cost_130_requests_at_most_and_none_is_lost(
    gate, make_gate, service, books, fault
):
    service.answer = fault
    with Client(service.url, KEY, timeout=1) as client:
        cases = make_gate(client).handle_many(block(1000))

    assert len(service.requests) <= 130
    assert {case.next_step for case in cases} == {"RETRY"}
    assert sum(row.count for row in gate.summary()) == 1000


def test_after_another_error_the_calls_under_way_are_recorded_and_the_block_can_come_again(
    gate, make_gate, service, books
):
    def decide(deposit, *, round):
        if deposit.deposit_ref == "b":
            raise LookupError
        return service.decide(deposit, round=round)

    with pytest.raises(LookupError):
        make_gate(SimpleNamespace(decide=decide)).handle_many(map(deposit, "abc"))

    assert books.credited == ["a", "c"]
    assert standing(gate.handle_many(map(deposit, "abc"))[1]) == "HELD RETRY UNDECIDED"
    books.pass_time(gate.lease)
    assert gate.sweep() == 1


def test_twenty_errors_leave_the_rest_of_a_block_to_a_sweep(gate, make_gate, one_at_a_time):
    with pytest.raises(ZeroDivisionError):
        make_gate(SimpleNamespace(decide=lambda deposit, round: 1 / 0)).handle_many(block(25))

    assert gate.sweep(per_second=math.inf) == 5


def test_a_deposit_that_cannot_be_stored_ends_the_block_but_loses_no_result(
    gate, books, one_at_a_time
):
    books.query("CREATE UNIQUE INDEX one_amount ON foreshock_gate_cases (amount_key)")
    try:
        with pytest.raises(Exception, match=r"(?i)unique"):
            gate.handle_many([deposit("a"), deposit("b"), deposit("c", amount=1)])
    finally:
        books.query("DROP INDEX one_amount")

    assert (books.credited, gate.get("c")) == (["a"], None)


def test_two_workers_take_overlapping_blocks_in_opposite_orders(make_gate, service, books):
    def work(deposits):
        try:
            together.wait()
            return refs_of(make_gate().handle_many(deposits))
        finally:
            books.leave_thread()

    deposits, together = block(90), threading.Barrier(2, timeout=LONG)
    blocks = [deposits[:80], deposits[10:][::-1]]

    with ThreadPoolExecutor(2) as threads:
        handled = list(threads.map(work, blocks))

    assert handled == [[one.deposit_ref for one in each] for each in blocks]
    asked = sorted(request.ref for request in service.requests)
    assert books.credited == asked == [one.deposit_ref for one in deposits]

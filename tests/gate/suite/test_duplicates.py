"""One transfer under two refs, and deposits that an earlier ledger has seen."""

import pytest

from foreshock.gate import State
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    REJECT,
    REVIEW,
    by_two,
    deposit,
    kinds,
    standing,
)

TRANSFER = {"network": "ethereum", "asset": "USDC", "tx_hash": "0xab12", "transfer_index": 0}
DUPLICATE = "HELD REVIEW DUPLICATE_TRANSFER"


@pytest.mark.parametrize(
    ("first", "second", "is_one"),
    [
        ({}, {"tx_hash": "0xAB12"}, True),
        ({}, {"tx_hash": "AB12", "network": "Ethereum", "asset": "usdc", "amount": "1"}, True),
        ({}, {"network": None, "asset": "", "transfer_index": None}, True),
        ({"network": None, "asset": None, "transfer_index": None}, {"tx_hash": " 0Xab12"}, True),
        ({"tx_hash": "5KtP"}, {"tx_hash": "5KtP"}, True),
        ({"tx_hash": "5KtP"}, {"tx_hash": "5ktp"}, False),
        ({}, {"transfer_index": 1}, False),
        ({}, {"network": "polygon"}, False),
        ({}, {"asset": "ETH"}, False),
        ({"tx_hash": None}, {"tx_hash": None}, False),
        ({"tx_hash": ""}, {"tx_hash": ""}, False),
    ],
)
def test_one_transfer_is_credited_under_one_ref(deliver, service, books, first, second, is_one):
    deliver(CREDIT, "a", **TRANSFER | first)
    case = deliver(CREDIT, "b", **TRANSFER | second)

    assert books.credited == (["a"] if is_one else ["a", "b"])
    if is_one:
        assert (standing(case), case.duplicate_of, case.due_at) == (DUPLICATE, "a", None)
        assert service.rounds("b") == []


def test_a_duplicate_is_never_released_and_is_rescreened_by_two(gate, deliver, books):
    for ref in "ab":
        deliver(CREDIT, ref, **TRANSFER)

    with pytest.raises(ValueError, match="screened in full"):
        gate.release("b", **ANN)
    assert gate.rescreen("b", **ANN).duplicate_of == "a"
    assert gate.sweep(early=True) == 0
    assert gate.rescreen("b", **BOB).duplicate_of is None
    gate.sweep()
    assert books.credited == ["a", "b"]
    assert kinds(gate, "b") == ["duplicate", "approval", "rescreen", "decision"]


@pytest.mark.parametrize(
    ("twin", "why"), [(503, "still held as 'a'"), (REVIEW, "still held"), (REJECT, "rejected as")]
)
def test_a_new_ref_is_no_way_round_a_hold_or_a_rejection(gate, deliver, twin, why):
    deliver(twin, "a", **TRANSFER)
    assert standing(deliver(CREDIT, "b", **TRANSFER)) == DUPLICATE

    with pytest.raises(ValueError, match=why):
        gate.rescreen("b", **ANN)


def test_nor_round_a_reject_that_came_after_a_void(gate, deliver, service):
    service.meanwhile = lambda: gate.void("a", **ANN)
    deliver(REJECT, "a", **TRANSFER)
    deliver(CREDIT, "b", **TRANSFER)

    with pytest.raises(ValueError, match="rejected as 'a'"):
        gate.rescreen("b", **ANN)


def test_wrong_fields_are_voided_sent_again_and_rescreened(gate, deliver, books):
    deliver(400, "a", **TRANSFER)
    gate.void("a", **ANN)
    for ref in "bc":
        deliver(CREDIT, ref, **TRANSFER, memo="fixed")
    gate.rescreen("c", **ANN)

    by_two(gate.rescreen, "b")
    with pytest.raises(ValueError, match="still held as 'b'"):
        gate.rescreen("c", **BOB)
    gate.sweep()
    assert books.credited == ["b"]


def test_a_duplicate_is_routed_only_if_two_name_the_same_pool(gate, deliver, books):
    for ref in "ab":
        deliver(CREDIT, ref, **TRANSFER)

    assert gate.reject("b", pool="refunds", **ANN).state is State.HELD
    assert gate.reject("b", pool="frozen", **BOB).approvals == (("reject", "bob"),)
    assert books.routed == []
    gate.reject("b", pool="frozen", **ANN)
    assert books.routed == [("b", "frozen")]


@pytest.mark.parametrize("state", State)
def test_an_adopted_deposit_moves_no_money_when_it_comes_again(gate, service, books, state):
    old = deposit(**TRANSFER)
    case = gate.adopt(old, state, round=3)

    assert (case.state, case.cause, case.round, case.due_at) == (state, "ADOPTED", 3, None)
    assert standing(gate.handle(deposit("b", **TRANSFER))) == DUPLICATE
    assert gate.handle(old) == gate.adopt(old, state.value, round=3) == case
    assert (gate.sweep(early=True), kinds(gate)) == (0, ["adopt"])
    assert (service.requests, books.postings, books.routed) == ([], [], [])


def test_an_adopted_hold_waits_for_a_rescreen(gate, service, books):
    assert standing(gate.adopt(deposit(), State.HELD, round=2)) == "HELD REVIEW ADOPTED"
    with pytest.raises(ValueError, match="screened in full"):
        gate.release("a", **ANN)

    by_two(gate.rescreen)
    gate.sweep()

    assert (service.rounds(), books.credited) == ([3], ["a"])
    assert gate.adopt(deposit(), State.HELD, round=2).state is State.CREDITED
    with pytest.raises(ValueError, match="the gate has worked on 'a' since"):
        gate.adopt(deposit(), State.CREDITED)


def test_a_hold_that_the_old_ledger_has_cleared_since_can_be_adopted_again(gate):
    gate.adopt(deposit(), State.HELD)
    gate.rescreen("a", **ANN)

    assert gate.adopt(deposit(), State.HELD, round=4).round == 4
    case = gate.adopt(deposit(), State.CREDITED)
    assert (standing(case), case.approvals) == ("CREDITED NONE ADOPTED", ())
    with pytest.raises(ValueError, match="adopted as CREDITED, which is final"):
        gate.adopt(deposit(), State.HELD)


def test_what_the_gate_has_taken_in_cannot_be_adopted(gate, deliver):
    deliver(503, **TRANSFER)

    for ref in "ab":
        with pytest.raises(ValueError, match="has itself taken in 'a'"):
            gate.adopt(deposit(ref, **TRANSFER), State.CREDITED)
    assert gate.get("b") is None


@pytest.mark.parametrize("order", [("held", "credited"), ("credited", "held")])
def test_an_adopted_hold_is_marked_if_its_transfer_was_adopted_too(gate, order):
    for ref in (*order, *order):
        gate.adopt(deposit(ref, **TRANSFER), ref.upper())

    case = gate.get("held")
    assert (standing(case), case.duplicate_of) == (DUPLICATE, "credited")
    assert kinds(gate, "held") == ["adopt", "duplicate"]

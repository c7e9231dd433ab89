"""Deposits that an earlier ledger has seen."""

import pytest

from foreshock.gate import ConflictingDeposit, Refused, State
from tests.gate.service import (
    ANN,
    CREDIT,
    DUPLICATE,
    REJECT,
    TRANSFER,
    by_two,
    deposit,
    kinds,
    standing,
)


@pytest.mark.parametrize("state", State)
def test_an_adopted_deposit_moves_no_money_when_it_comes_again(gate, service, books, state):
    old = deposit(**TRANSFER)
    case = gate.adopt(old, state, round=3)

    assert (case.state, case.cause, case.round) == (state, "ADOPTED", 3)
    assert gate.adopt(old, state.value, round=3) == case
    assert standing(gate.handle(deposit("b", **TRANSFER))) == DUPLICATE
    assert gate.handle(old).state is (State.HELD if state is State.VOID else state)
    gate.sweep(early=True)
    # Only a hold's round is read, and the CREDIT there takes no effect.
    assert service.rounds() == ([3] if state is State.HELD else [])
    assert (books.postings, books.routed, gate.sweep(early=True)) == ([], [], 0)


def test_an_adoption_with_other_fields_changes_nothing(gate):
    case = gate.adopt(deposit(), State.HELD)

    with pytest.raises(ConflictingDeposit, match=r"other fields \(amount\)"):
        gate.adopt(deposit(amount="1"), State.CREDITED)
    assert gate.get("a") == case


def test_an_adopted_hold_is_rejected_by_the_reject_that_its_ledger_never_read(gate, service, books):
    service.answer = REJECT
    service.client.decide(deposit(), round=2)
    service.answer = CREDIT
    gate.adopt(deposit(), State.HELD, round=2)

    with pytest.raises(Refused, match="a sweep must read it first"):
        by_two(gate.rescreen)
    gate.sweep()

    assert standing(gate.get("a")) == "REJECTED NONE RISK"
    assert (books.postings, books.routed) == ([], [("a", "quarantine")])


def test_an_adopted_hold_waits_for_a_rescreen(gate, service, books):
    assert standing(gate.adopt(deposit(), State.HELD, round=2)) == "HELD REVIEW ADOPTED"
    with pytest.raises(Refused, match="screened in full"):
        gate.release("a", **ANN)

    gate.sweep()
    assert (standing(gate.get("a")), books.postings) == ("HELD REVIEW ADOPTED", [])
    by_two(gate.rescreen)
    gate.sweep()

    assert (service.rounds(), books.credited) == ([2, 3], ["a"])
    assert gate.adopt(deposit(), State.HELD, round=2).state is State.CREDITED
    with pytest.raises(Refused, match="the gate has worked on 'a' since"):
        gate.adopt(deposit(), State.CREDITED)


def test_a_hold_that_the_old_ledger_has_cleared_since_can_be_adopted_again(gate):
    gate.adopt(deposit(), State.HELD)
    gate.sweep()
    gate.rescreen("a", **ANN)

    assert gate.adopt(deposit(), State.HELD, round=4).round == 4
    case = gate.adopt(deposit(), State.CREDITED)
    assert (standing(case), case.approvals) == ("CREDITED NONE ADOPTED", ())
    with pytest.raises(Refused, match="adopted as CREDITED, which is final"):
        gate.adopt(deposit(), State.HELD)


def test_what_the_gate_has_taken_in_cannot_be_adopted(gate, deliver):
    deliver(503, **TRANSFER)

    for ref in "ab":
        with pytest.raises(Refused, match="has itself taken in 'a'"):
            gate.adopt(deposit(ref, **TRANSFER), State.CREDITED)
    assert gate.get("b") is None


@pytest.mark.parametrize("order", [("held", "credited"), ("credited", "held")])
def test_an_adopted_hold_is_marked_if_its_transfer_was_adopted_too(gate, order):
    for ref in (*order, *order):
        gate.adopt(deposit(ref, **TRANSFER), ref.upper())

    case = gate.get("held")
    assert (standing(case), case.duplicate_of) == (DUPLICATE, "credited")
    assert kinds(gate, "held")[:2] == ["adopt", "duplicate"]
    assert kinds(gate, "held")[2:] == ["twin_changed"] * (order[0] == "held")

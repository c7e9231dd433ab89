"""A delivery that contradicts its case is never dropped."""

import contextlib

import pytest

from foreshock.gate import ConflictingDeposit, Refused, State
from tests.gate.service import (
    ANN,
    CREDIT,
    REJECT,
    REVIEW,
    TRANSFER,
    by_two,
    deposit,
    kinds,
    standing,
)

CONFLICT = "HELD REVIEW CONFLICT"
REDELIVERED = "HELD REVIEW REDELIVERED"


def contradict(gate, ref="a", **fields):
    with pytest.raises(ConflictingDeposit) as raised:
        gate.handle(deposit(ref, **fields))
    return raised.value


def test_an_amount_that_a_later_delivery_corrected_is_not_credited(gate, deliver, books):
    deliver(503, amount="250000000")

    error = contradict(gate, amount="250")
    gate.sweep(early=True)

    assert (standing(gate.get("a")), books.postings) == (CONFLICT, [])
    assert (str(error), error.deposit_ref) == ("'a' came before with other fields (amount)", "a")
    assert kinds(gate) == ["decision", "conflict", "kept_decision"]
    assert gate.history("a")[1].record == {"request_body": deposit(amount="250").to_json()}
    with pytest.raises(Refused, match="screened in full"):
        gate.release("a", **ANN)


def test_a_conflict_while_the_service_is_asked_stops_the_credit(gate, deliver, service, books):
    service.meanwhile = lambda: contradict(gate, amount="1")

    assert (standing(deliver(CREDIT)), books.postings) == (CONFLICT, [])


def test_people_rescreen_a_conflict_whose_first_fields_were_right(gate, deliver, books):
    deliver(REVIEW)
    gate.release("a", **ANN)
    assert str(contradict(gate, extra={"tag": 1})).endswith("(extra)")
    assert gate.get("a").approvals == ()

    by_two(gate.rescreen)
    contradict(gate, extra={"tag": 1})  # People have seen this one.
    gate.sweep()

    assert (books.postings, kinds(gate).count("conflict")) == ([("a", "7351.25")], 1)


def test_the_right_fields_of_a_conflict_need_a_new_ref(gate, deliver, books):
    deliver(REVIEW, **TRANSFER, amount="250000000")
    contradict(gate, **TRANSFER, amount="250")
    gate.void("a", **ANN)

    deliver(CREDIT, "b", **TRANSFER, amount="250")
    by_two(gate.rescreen, "b")
    gate.sweep()

    assert books.postings == [("b", "250")]


@pytest.mark.parametrize("answer", [CREDIT, REJECT], ids=["credited", "rejected"])
def test_a_final_case_keeps_ten_conflicts_and_stays_final(gate, deliver, caplog, answer):
    before = standing(deliver(answer))

    for amount in (1, 1, *range(2, 13)):
        contradict(gate, amount=amount)

    assert (standing(gate.get("a")), kinds(gate).count("conflict")) == (before, 10)
    assert caplog.text.count("A delivery of 'a' was recorded as conflict") == 10


def test_another_spelling_of_the_same_amount_is_no_conflict(gate, deliver):
    assert deliver(503) == gate.handle(deposit(amount="7351.250"))


def test_a_conflict_in_extra_alone_is_seen_within_a_block(gate, books):
    with pytest.raises(ExceptionGroup) as raised:
        gate.handle_many([deposit("a"), deposit("a", extra={"tag": 1}), deposit("b")])

    assert [error.deposit_ref for error in raised.value.exceptions] == ["a"]
    assert (standing(gate.get("a")), books.credited) == (CONFLICT, ["b"])


def test_a_void_deposit_that_is_mined_again_is_held_again(gate, deliver, service, books):
    deliver(REVIEW, **TRANSFER)
    gate.void("a", operator="ann", reason="its block was orphaned")

    case = gate.handle(deposit(**TRANSFER))

    assert standing(case) == REDELIVERED
    assert gate.handle(deposit(**TRANSFER)) == case
    assert (kinds(gate), service.rounds()) == (["decision", "void", "redelivered"], [0])
    by_two(gate.rescreen)
    gate.sweep()
    assert books.credited == ["a"]


@pytest.mark.parametrize("amount", ["7351.25", "1"], ids=["as it was", "with other fields"])
def test_a_void_case_is_held_again_only_if_no_twin_is_active(gate, deliver, amount):
    def deliver_again():
        with contextlib.suppress(ConflictingDeposit):
            gate.handle(deposit("b", **TRANSFER, amount=amount))
        return gate.get("b")

    for ref in "ab":
        deliver(REVIEW, ref, **TRANSFER)
    gate.void("b", **ANN)
    assert deliver_again().state is State.VOID

    gate.void("a", **ANN)

    assert standing(deliver_again()) == REDELIVERED

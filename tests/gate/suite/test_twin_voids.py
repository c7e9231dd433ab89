"""No operator alone voids the last case of a transfer, and no void undoes work on a twin."""

from functools import partial

import pytest

from foreshock.gate import Refused, State
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    DAY,
    DUPLICATE,
    REVIEW,
    TRANSFER,
    by_two,
    deposit,
    kinds,
    refs,
    standing,
)

PERHAPS = TRANSFER | {"transfer_index": 1}


@pytest.fixture
def twins(deliver):
    """The review `a`, and its duplicate `b`."""
    for ref in "ab":
        deliver(REVIEW, ref, **TRANSFER)


@pytest.mark.parametrize("fields", [TRANSFER, PERHAPS], ids=["the same", "perhaps the same"])
@pytest.mark.parametrize(("first", "last"), ["ab", "ba"])
def test_two_operators_who_each_void_one_twin_leave_one_open(gate, deliver, fields, first, last):
    deliver(REVIEW, "a", **TRANSFER)
    deliver(REVIEW, "b", **fields)

    assert gate.void(first, **ANN).state is State.VOID
    assert gate.options(last)["void"].people == 2
    case = gate.void(last, **BOB)

    assert (standing(case), case.duplicate_of) == (DUPLICATE, first)
    assert (case.approvals, refs(gate.holds())) == ((("void", "bob"),), last)


def test_two_operators_who_void_at_the_same_moment_leave_one_open(gate, books, twins):
    cases = books.at_once(partial(gate.void, "a", **ANN), partial(gate.void, "b", **BOB))

    assert sorted(case.state for case in cases) == [State.HELD, State.VOID]


def test_a_second_operator_voids_the_last_twin(gate, twins):
    for ref in "ba":
        gate.void(ref, **ANN)

    with pytest.raises(Refused, match="it takes someone else"):
        gate.void("a", **ANN)
    assert gate.void("a", **BOB).state is State.VOID
    assert gate.history("a")[-1].record["approvers"] == ["ann", "bob"]


def test_a_gate_that_needs_one_approval_voids_the_last_twin_at_once(make_gate, twins):
    gate = make_gate(approvals=1)

    assert [gate.void(ref, **ANN).state for ref in "ab"] == [State.VOID] * 2


def test_a_release_that_waits_is_credited_after_its_duplicate_is_voided(
    gate, service, books, twins
):
    books.pass_time(2 * DAY)
    assert by_two(gate.release).release_pending

    gate.void("b", **ANN)
    service.answer = REVIEW
    gate.sweep()

    assert (gate.get("a").state, books.credited) == (State.CREDITED, ["a"])


def test_an_approval_outlasts_the_void_of_a_duplicate_but_must_be_read_again(gate, books, twins):
    shown = gate.release("a", **ANN)
    gate.void("b", **ANN)

    with pytest.raises(Refused, match="changed since you read it"):
        gate.release("a", **BOB, version=shown.version)
    gate.release("a", **BOB, version=shown.version + 1)
    assert books.credited == ["a"]


@pytest.mark.parametrize("when", ["before the sweep", "during the screening"])
def test_the_first_approval_of_a_void_ends_a_release_that_waits(gate, service, books, twins, when):
    gate.void("b", **ANN)
    books.pass_time(2 * DAY)
    by_two(gate.release)
    if when == "before the sweep":
        gate.void("a", **ANN)
    else:
        service.meanwhile = partial(gate.void, "a", **ANN)

    for _ in range(2):
        gate.sweep(early=True)

    case = gate.get("a")
    assert (standing(case), case.release_pending, books.credited) == (DUPLICATE, False, [])
    assert kinds(gate)[5:8] == ["approvals_cancelled", "approval", "duplicate"]


def test_the_first_approval_of_a_void_stops_a_retry_and_sends_a_notice(make_gate, deliver, books):
    notices = []
    gate = make_gate(on_change=lambda db, case: notices.append(standing(case)))
    deliver(503, "a", **TRANSFER)
    deliver(CREDIT, "b", **TRANSFER)
    for ref in "ba":
        gate.void(ref, **ANN)

    gate.sweep(early=True)

    assert (standing(gate.get("a")), kinds(gate)[-1]) == (DUPLICATE, "kept_decision")
    assert (books.credited, notices[1:]) == ([], [DUPLICATE])


def test_after_a_withdrawn_void_it_takes_two_operators_to_book_the_transfer(gate, books, twins):
    for ref in "ba":
        gate.void(ref, **ANN)

    case = gate.withdraw("a", **BOB)

    assert (standing(case), case.approvals) == (DUPLICATE, ())
    gate.rescreen("a", **ANN)
    assert gate.sweep(early=True) == 0
    gate.rescreen("a", **BOB)
    gate.sweep()
    assert books.credited == ["a"]


def test_a_credited_payment_that_is_only_perhaps_the_same_does_not_lower_the_count(gate, deliver):
    deliver(CREDIT, "other", **PERHAPS)
    for ref in "ab":
        deliver(CREDIT, ref, **TRANSFER)

    assert [gate.void(ref, **ANN).state for ref in "ab"] == [State.VOID, State.HELD]


def test_one_operator_voids_every_duplicate_of_a_credit(gate):
    for ref in "abc":
        gate.handle(deposit(ref, **TRANSFER))

    assert [gate.void(ref, **ANN).state for ref in "bc"] == [State.VOID] * 2

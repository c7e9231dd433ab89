"""Twins that an earlier release stored as different transfers are credited once."""

import pytest

from foreshock.gate import Refused, State
from foreshock.gate._rules import transfers
from tests.gate.service import (
    ANN,
    CREDIT,
    DUPLICATE,
    REJECT,
    REVIEW,
    TRANSFER,
    by_two,
    deposit,
    standing,
)

ROUNDED = TRANSFER | {"network": "eth", "amount": "7351"}


def by_network(a, b):
    """Compare the transfers of these tests as 0.3.0 did."""
    is_same = a.network_key == b.network_key
    return transfers.Likeness.SAME if is_same else transfers.Likeness.DISTINCT


@pytest.fixture
def store_pair(deliver, monkeypatch):
    """Delivers `a` and then `b` as 0.3.0 did, which took them for different transfers."""

    def run(first_answer, second_answer):
        with monkeypatch.context() as patch:
            patch.setattr(transfers, "likeness", by_network)
            deliver(first_answer, "a", **TRANSFER)
            deliver(second_answer, "b", **ROUNDED)

    return run


@pytest.mark.parametrize(
    ("answers", "credited", "stopped"),
    [
        ((CREDIT, 503), ["a"], "b"),
        ((503, CREDIT), ["b"], "a"),
        ((503, 503), ["a"], "b"),
        ((REJECT, 503), [], "b"),
        ((503, REJECT), [], "a"),
    ],
)
def test_a_sweep_holds_one_as_a_duplicate(gate, books, store_pair, answers, credited, stopped):
    store_pair(*answers)

    gate.sweep(early=True)

    assert (books.credited, standing(gate.get(stopped))) == (credited, DUPLICATE)


def test_a_release_is_stopped_until_two_people_rescreen_the_duplicate(gate, books, store_pair):
    store_pair(REVIEW, CREDIT)

    with pytest.raises(Refused, match="now waits as DUPLICATE_TRANSFER"):
        by_two(gate.release)
    assert books.credited == ["b"]

    by_two(gate.rescreen)
    gate.sweep()
    assert books.credited == ["a", "b"]


def test_the_original_is_credited_after_a_twin_that_people_told_apart(gate, books, deliver):
    deliver(REVIEW, "a", **TRANSFER)
    gate.handle(deposit("b", **ROUNDED))
    by_two(gate.rescreen, "b")
    gate.sweep()

    assert by_two(gate.release).state is State.CREDITED
    assert books.credited == ["a", "b"]


@pytest.mark.parametrize("answer", [CREDIT, REJECT])
def test_a_twin_that_was_compared_only_with_a_third_ref_stops_the_credit(
    gate, books, deliver, monkeypatch, service, answer
):
    with monkeypatch.context() as patch:
        patch.setattr(transfers, "likeness", by_network)
        deliver(503, "a", **TRANSFER)
        deliver(REVIEW, "wrong", **ROUNDED)
        gate.handle(deposit("b", **ROUNDED))
        gate.void("wrong", **ANN)
        by_two(gate.rescreen, "b")
        service.answers = {"a": 503, "b": answer}
        gate.sweep()
    service.answers = {}

    gate.sweep(early=True)

    assert (standing(gate.get("a")), gate.get("a").duplicate_of) == (DUPLICATE, "b")
    assert "a" not in books.credited


def test_a_twin_that_has_an_entry_in_the_books_stops_the_credit(gate, books, store_pair):
    books.query("INSERT INTO postings VALUES ('b', '7351')")
    store_pair(503, CREDIT)

    gate.sweep(early=True)

    assert (books.credited, standing(gate.get("a"))) == (["b"], DUPLICATE)

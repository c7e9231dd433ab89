"""A result that a callback leaves unread stops no deposit, whatever keeps that result alive."""

import gc
import weakref

import pytest

from tests.gate.service import ANN, BOB, FAILED, REVIEW, deposit, standing

INSERT = "INSERT INTO notices (ref) VALUES ('one'), ('two') RETURNING ref"


@pytest.fixture
def leave_unread(books):
    """A callback that writes two rows. Its result lives on, as it can in an error's traceback."""

    def callback(db, *_):
        results.append(books.start(db, INSERT))

    results = []
    books.create_notices()
    yield callback
    results.clear()


def then_failing(callback):
    def run(*arguments):
        callback(*arguments)
        raise KeyError("a bug")

    return run


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_failed_credit_is_held_and_the_next_deposit_is_credited(
    make_gate, gate, books, leave_unread
):
    assert standing(make_gate(credit=then_failing(leave_unread)).handle(deposit())) == FAILED

    gate.handle(deposit("b"))
    assert (books.credited, books.notices("one")) == (["b"], [])


def test_a_failed_release_raises_and_the_next_deposit_is_credited(
    make_gate, gate, deliver, books, leave_unread
):
    deliver(REVIEW)
    gate.release("a", **ANN)
    with pytest.raises(KeyError, match="a bug"):
        make_gate(credit=then_failing(leave_unread)).release("a", **BOB)

    gate.handle(deposit("b"))
    assert books.credited == ["b"]


def test_a_failed_notice_stops_no_rejection(make_gate, deliver, books, leave_unread):
    deliver(503)

    make_gate(on_change=then_failing(leave_unread)).reject("a", pool="refunds", **ANN)

    assert (books.routed, books.notices("one")) == ([("a", "refunds")], [])


def test_a_credit_that_succeeds_keeps_all_its_rows(make_gate, books, leave_unread):
    def credit(db, deposit):
        books.credit(db, deposit)
        leave_unread(db)

    make_gate(credit=credit).handle(deposit())

    assert books.credited == ["a"]
    assert books.query("SELECT ref FROM notices ORDER BY ref") == [("one",), ("two",)]


@pytest.mark.parametrize("name", ["credit", "on_change"])
def test_a_failure_that_is_recorded_leaves_nothing_to_the_garbage_collector(
    make_gate, no_collector, name
):
    def callback(*_):
        in_hand = set()
        alive.append(weakref.ref(in_hand))
        raise KeyError("a bug")

    alive = []

    make_gate(**{name: callback}).handle(deposit())

    assert [reference() for reference in alive] == [None]

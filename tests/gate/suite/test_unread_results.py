"""A result that a callback leaves unread stops no deposit, whatever keeps that result alive."""

import copy
import gc
import weakref
from contextlib import contextmanager, suppress

import pytest

from foreshock.gate import ReadBackFailed
from tests.gate.service import ANN, BOB, FAILED, REVIEW, deposit, standing
from tests.gate.suite.test_callers import DriverError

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


def test_a_query_may_be_read_over_several_callbacks(make_gate, books):
    def credit(db, deposit):
        if not rows:
            rows.append(books.start(db, "SELECT ref FROM routings ORDER BY ref"))
        read.append(rows[0].fetchone()[0])
        books.credit(db, deposit)

    rows, read = [], []
    books.query("INSERT INTO routings (ref) VALUES ('1'), ('2'), ('3')")

    for ref in "abc":
        make_gate(credit=credit).handle(deposit(ref))

    rows[0].close()
    assert (read, books.credited) == (["1", "2", "3"], ["a", "b", "c"])


def test_an_error_in_a_generator_expression_frees_the_result_that_it_was_reading(
    make_gate, gate, books, no_collector
):
    def credit(db, deposit):
        result = books.start(db, "SELECT ref FROM routings")
        references.append(weakref.ref(result.cursor))
        sum(int(ref) for (ref,) in result)

    references = []
    books.query("INSERT INTO routings (ref) VALUES ('no number'), ('2'), ('3')")

    assert standing(make_gate(credit=credit).handle(deposit())) == FAILED
    assert gate.history("a")[-1].record["error"] == "ValueError"
    assert [reference() for reference in references] == [None]


@pytest.mark.parametrize("name", ["credit", "on_change"])
@pytest.mark.parametrize(
    "error", [KeyError("a bug"), DriverError("40001")], ids=["bug", "conflict"]
)
@pytest.mark.parametrize("is_a_release", [False, True])
def test_a_failed_callbacks_locals_are_freed_before_its_connection_is_given_back(
    make_gate, gate, deliver, books, no_collector, monkeypatch, name, error, is_a_release
):
    def callback(db, subject):
        if not finalizers:
            cursor = set()  # A real one would send CLOSE when it is freed.
            finalizers.append(weakref.finalize(cursor, steps.append, "freed"))
            steps.clear()
            raise copy.copy(error)

    @contextmanager
    def transaction(mode):
        with real_transaction(mode) as session:
            try:
                yield session
            finally:
                steps.append("given back")

    finalizers, steps, real_transaction = [], [], books.store.transaction
    monkeypatch.setattr(books.store, "transaction", transaction)
    if is_a_release:
        deliver(REVIEW)
        gate.release("a", **ANN)
        with suppress(KeyError, ReadBackFailed):
            make_gate(**{name: callback}).release("a", **BOB)
    else:
        make_gate(**{name: callback}).handle(deposit())

    assert steps[:2] == ["freed", "given back"]

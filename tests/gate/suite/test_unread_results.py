"""A result that a failed callback has left unread stops no later deposit."""

import gc
import weakref

import pytest

from tests.gate.service import ANN, BOB, FAILED, REVIEW, deposit, standing
from tests.gate.suite.test_callers import DriverError


@pytest.fixture
def no_collector():
    """The garbage collector might free the result in time, by luck."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def careless(books, no_collector):
    def callback(db, subject):
        _unread = books.start(db, "INSERT INTO notices (ref) VALUES ('x'), ('x') RETURNING ref")
        raise KeyError("a bug")

    books.create_notices()
    return callback


def test_a_failed_credit_is_held_and_the_next_deposit_is_credited(make_gate, gate, books, careless):
    assert standing(make_gate(credit=careless).handle(deposit())) == FAILED

    gate.handle(deposit("b"))
    assert (books.credited, books.notices("x")) == (["b"], [])


def test_a_failed_release_raises_and_the_next_deposit_is_credited(
    make_gate, gate, deliver, books, careless
):
    deliver(REVIEW)
    gate.release("a", **ANN)
    with pytest.raises(KeyError, match="a bug"):
        make_gate(credit=careless).release("a", **BOB)

    gate.handle(deposit("b"))
    assert books.credited == ["b"]


@pytest.mark.parametrize(
    "amounts",
    [lambda rows: (int(ref) for (ref,) in rows), lambda rows: map(lambda row: int(row[0]), rows)],  # noqa: C417
    ids=["a generator expression", "a map"],
)
def test_a_lazy_result_of_posted_that_fails_is_freed(make_gate, gate, books, no_collector, amounts):
    def posted(db, deposit):
        rows = books.start(db, "SELECT ref FROM routings")
        cursors.append(weakref.ref(rows.cursor))
        return amounts(rows)

    cursors = []
    books.query("INSERT INTO routings (ref) VALUES ('no number'), ('2'), ('3')")

    assert standing(make_gate(posted=posted).handle(deposit())) == FAILED
    assert gate.history("a")[-1].record["error"] == "ValueError"
    assert [cursor() for cursor in cursors] == [None]


@pytest.mark.parametrize("name", ["credit", "on_change"])
@pytest.mark.parametrize("code", ["XX000", "40001"], ids=["a fault", "a conflict"])
def test_a_failed_callbacks_locals_are_freed_while_its_transaction_is_open(
    make_gate, books, no_collector, name, code
):
    """Later, a cursor's CLOSE would reach whoever has the connection by then."""

    def rows(db):
        try:
            yield
        finally:
            seen_at_the_close.extend(books.execute(db, "SELECT ref FROM notices"))

    def fail_once(db, subject):
        if not seen_at_the_close:
            books.execute(db, "INSERT INTO notices (ref) VALUES ('not yet rolled back')")
            half_read = rows(db)
            next(half_read)
            raise DriverError(code)

    seen_at_the_close = []
    books.create_notices()

    make_gate(**{name: fail_once}).handle(deposit())

    assert seen_at_the_close == [("not yet rolled back",)]

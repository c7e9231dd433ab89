"""A result that a callback leaves unread stops no deposit, whatever keeps that result alive."""

import gc
import weakref

import pytest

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

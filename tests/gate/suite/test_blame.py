"""A callback is blamed for its own errors, and never for the database's or for another's."""

import math
import sqlite3
import time
from contextlib import closing
from functools import partial

import pytest
import sqlalchemy as sa

from foreshock.gate import State
from foreshock.gate._errors import may_have_committed
from tests.gate.service import (
    ANN,
    BOB,
    FAILED,
    REVIEW,
    UnhurriedGate,
    deposit,
    kinds,
    standing,
)

pytest_plugins = ["tests.gate.batch_fixtures"]

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


@pytest.fixture
def books(database_url, open_books):
    opened = open_books(database_url)
    opened.create_notices()
    opened.query("CREATE TABLE customers (id INTEGER PRIMARY KEY, notices INTEGER)")
    opened.query("INSERT INTO customers VALUES (0, 0), (1, 0)")
    opened.query(
        "CREATE TABLE orders (customer INTEGER REFERENCES customers DEFERRABLE INITIALLY DEFERRED)"
    )
    return opened


@pytest.fixture
def make_gate(books, service):
    return partial(UnhurriedGate, service, books.store, **books.callbacks, on_change=books.notify)


@pytest.fixture
def other(database_url):
    """Someone else's connection."""
    with sa.create_engine(database_url, poolclass=sa.NullPool).connect() as db:
        yield db


def blamed(gate, ref="a"):
    failures = [event for event in gate.history(ref) if event.kind == "callback_failed"]
    return [event.record["callback"] for event in failures]


def assert_the_next_try_brings_the_notice(gate, books):
    assert (books.credited, books.notices("a"), kinds(gate)) == ([], [], [])
    gate.sweep(early=True)
    assert (books.credited, books.notices("a")[-1], blamed(gate)) == (["a"], "CREDITED", [])


# Faults of the database


@on_sqlite
def test_a_backup_that_locks_sqlite_costs_no_notice(
    make_gate, gate, books, database_url, monkeypatch
):
    def on_change(db, case):
        books.notify(db, case)
        books.execute(db, "PRAGMA busy_timeout = 50")
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM postings").fetchall()

    def once_the_backup_has_ended(mode):
        backup.rollback()  # It outlasts one wait for it, and no more.
        return transaction(mode)

    transaction = books.store.transaction
    with closing(sqlite3.connect(sa.make_url(database_url).database)) as backup:
        monkeypatch.setattr(books.store, "transaction", once_the_backup_has_ended)
        with pytest.raises(Exception, match="database is locked") as raised:
            make_gate(on_change=on_change).handle(deposit())
        monkeypatch.undo()

    assert not may_have_committed(raised.value)
    assert_the_next_try_brings_the_notice(gate, books)


@pytest.mark.parametrize("is_wrapped", [False, True], ids=["as it is", "in another error"])
def test_a_full_disk_costs_no_notice(make_gate, gate, books, is_wrapped):
    def fill_the_disk(db):
        if books.is_postgres:
            books.execute(db, "DO $$ BEGIN RAISE disk_full USING MESSAGE = 'disk is full'; END $$")
        books.execute(db, "PRAGMA max_page_count = 1")  # The file may not grow.
        books.execute(db, "INSERT INTO notices VALUES ('a', 0, zeroblob(100000))")

    def on_change(db, case):
        try:
            fill_the_disk(db)
        except Exception as error:
            if is_wrapped:
                raise OSError("the outbox's disk is full") from error
            raise

    with pytest.raises(Exception, match="disk is full"):
        make_gate(on_change=on_change).handle(deposit())

    if not books.is_postgres:
        books.query("PRAGMA max_page_count = 100000")
    assert_the_next_try_brings_the_notice(gate, books)


@on_postgres
def test_a_notice_that_loses_every_conflict_is_not_dropped(make_gate, gate, books, monkeypatch):
    def on_change(db, case):
        books.execute(db, "DO $$ BEGIN RAISE serialization_failure; END $$")

    monkeypatch.setattr("foreshock.gate._commit.retries.LONGEST_PAUSE_BETWEEN_TRIES", 0)
    with pytest.raises(Exception, match="serialization_failure"):
        make_gate(on_change=on_change).handle(deposit())

    assert_the_next_try_brings_the_notice(gate, books)


@on_sqlite
def test_a_notice_that_waits_for_the_gates_own_lock_is_left_out(
    make_gate, books, database_url, monkeypatch
):
    def on_change(db, case):
        with closing(sqlite3.connect(sa.make_url(database_url).database, timeout=0)) as its_own:
            its_own.execute("INSERT INTO notices VALUES ('a', 0, 'CREDITED')")

    monkeypatch.setattr("foreshock.gate._commit.retries.NOTICE_LOCK_BUDGET", 0.1)
    gate = make_gate(on_change=on_change)

    assert gate.handle(deposit()).state is State.CREDITED
    assert (books.credited, blamed(gate)) == (["a"], ["on_change"])


@on_sqlite
def test_a_notice_is_tried_again_when_another_sqlite_file_is_locked(make_gate, books, tmp_path):
    def on_change(db, case):
        try:
            with closing(sqlite3.connect(tmp_path / "outbox.db", timeout=0)) as outbox:
                outbox.execute("SELECT * FROM sqlite_master")
        finally:
            holder.rollback()
        books.notify(db, case)

    with closing(sqlite3.connect(tmp_path / "outbox.db")) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        make_gate(on_change=on_change).handle(deposit())

    assert (books.credited, books.notices("a")) == (["a"], ["CREDITED"])


def test_a_notice_that_closes_its_connection_is_left_out(make_gate, books):
    gate = make_gate(on_change=lambda db, case: books.close_connection(db))

    assert gate.handle(deposit()).state is State.CREDITED
    assert (books.credited, blamed(gate)) == (["a"], ["on_change"])


# Deferred constraints


def ordering(books, callback, customers):
    """Make a callback also write an order for each of `customers` in turn. 9 doesn't exist."""

    def run(db, subject):
        callback(db, subject)
        books.execute(db, "INSERT INTO orders VALUES (%s)", [customers.pop(0) if customers else 0])

    return run


@pytest.mark.parametrize("callback", ["credit", "on_change"])
def test_a_commit_that_is_refused_only_once_costs_nothing(make_gate, books, callback):
    usual = {"credit": books.credit, "on_change": books.notify}[callback]
    gate = make_gate(**{callback: ordering(books, usual, [9])})

    gate.handle(deposit())

    assert (books.credited, books.notices("a"), blamed(gate)) == (["a"], ["CREDITED"], [])


@on_postgres
def test_a_credit_that_breaks_a_constraint_twice_does_not_cost_the_notice(make_gate, books):
    gate = make_gate(credit=ordering(books, books.credit, [9, 9]))

    assert standing(gate.handle(deposit())) == FAILED
    assert (books.notices("a"), blamed(gate)) == (["HELD"], ["credit"])


def test_a_notice_may_rely_on_a_deferred_constraint_in_every_try(make_gate, books):
    def on_change(db, case):
        books.execute(db, "INSERT INTO orders VALUES (5)")
        books.execute(db, "INSERT INTO customers VALUES (5, 0)")
        books.notify(db, case)

    make_gate(credit=ordering(books, books.credit, [9]), on_change=on_change).handle(deposit())

    assert (books.credited, books.notices("a")) == (["a"], ["CREDITED"])


def test_a_release_whose_credit_breaks_a_constraint_changes_nothing(make_gate, deliver, books):
    deliver(REVIEW)
    gate = make_gate(credit=ordering(books, books.credit, [9] * 9))
    before = gate.release("a", **ANN), gate.history("a")

    with pytest.raises(Exception, match=r"(?i)foreign key") as raised:
        gate.release("a", **BOB)

    assert not may_have_committed(raised.value)
    assert (gate.get("a"), gate.history("a"), books.notices("a")) == (*before, ["HELD"])


def test_a_commit_that_is_refused_with_no_callback_blames_none(gate, books, caplog):
    insert = "INSERT INTO orders VALUES (9);"
    trigger = "CREATE TRIGGER ordering AFTER INSERT ON foreshock_gate_events FOR EACH ROW"
    if books.is_postgres:
        body = f"'BEGIN {insert} RETURN NULL; END' LANGUAGE plpgsql"
        books.query(f"CREATE FUNCTION ordering() RETURNS trigger AS {body}")
        books.query(f"{trigger} EXECUTE FUNCTION ordering()")
    else:
        books.query(f"{trigger} BEGIN {insert} END")

    with pytest.raises(Exception, match=r"(?i)foreign key"):
        gate.handle(deposit())

    assert (books.credited, kinds(gate), caplog.text) == ([], [], "")


# Locks


def counting(books, customer_of):
    """Return an `on_change` that also updates a customer's row."""

    def on_change(db, case):
        books.notify(db, case)
        customer = customer_of(case.deposit.deposit_ref)
        books.execute(db, "UPDATE customers SET notices = notices + 1 WHERE id = %s", [customer])

    return on_change


@pytest.mark.slow
@on_postgres
def test_two_blocks_whose_notices_update_the_same_rows_lose_none(make_gate, service, books):
    def on_change(db, case):
        count(db, case)
        time.sleep(0.02)  # So a transaction of 64 notices would hold a row for over a second.

    count = counting(books, lambda ref: int(ref[1:]) % 2)
    gate = make_gate(on_change=on_change)
    service.answer = 503
    blocks = [[deposit(f"{name}{number}") for number in range(150)] for name in "ab"]

    books.at_once(*[partial(gate.handle_many, block) for block in blocks])

    assert books.query("SELECT sum(notices) FROM customers") == [(300,)]


@on_postgres
@pytest.mark.parametrize("waits", ["in its statement", "at the commit"])
def test_a_notice_that_times_out_on_a_lock_is_tried_again(make_gate, books, other, waits):
    def on_change(db, case):
        tries.append(case)
        if len(tries) == 4:
            other.rollback()
        write(db, case)

    at_commit = ordering(books, books.notify, [])
    tries, write = [], at_commit if waits == "at the commit" else counting(books, lambda ref: 0)
    books.shorten_lock_timeout("50ms")
    other.exec_driver_sql("SELECT FROM customers FOR UPDATE")

    make_gate(on_change=on_change).handle(deposit())

    assert (len(tries), books.credited, books.notices("a")) == (4, ["a"], ["CREDITED"])


@on_postgres
def test_a_notice_whose_statement_times_out_is_tried_again(make_gate, books, other):
    def on_change(db, case):
        tries.append(case)
        if len(tries) == 3:
            other.rollback()
        else:
            books.execute(db, "SET LOCAL statement_timeout = '100ms'")
        books.notify(db, case)

    tries = []
    other.exec_driver_sql("LOCK TABLE notices")

    make_gate(on_change=on_change).handle(deposit())

    other.rollback()
    assert (len(tries), books.credited, books.notices("a")) == (3, ["a"], ["CREDITED"])


@on_postgres
@pytest.mark.parametrize("limit", ["statement_timeout", "lock_timeout"])
def test_a_notice_that_stays_blocked_stops_no_rejection(
    make_gate, deliver, books, other, monkeypatch, limit
):
    def on_change(db, case):
        books.execute(db, f"SET LOCAL {limit} = '100ms'")
        books.notify(db, case)

    monkeypatch.setattr("foreshock.gate._commit.retries.NOTICE_LOCK_BUDGET", 0.3)
    deliver(503)
    gate = make_gate(on_change=on_change)
    other.exec_driver_sql("LOCK TABLE notices")

    gate.reject("a", pool="refunds", **ANN)

    other.rollback()
    gate.sweep(early=True)
    assert (books.credited, books.routed, blamed(gate)) == ([], [("a", "refunds")], ["on_change"])


@on_postgres
def test_a_row_that_stays_locked_delays_a_sweep_once_and_stops_no_credit(
    make_gate, backlog, books, other, one_at_a_time, monkeypatch
):
    def on_change(db, case):
        tries.append(case.deposit.deposit_ref)
        count(db, case)

    monkeypatch.setattr("foreshock.gate._commit.retries.NOTICE_LOCK_BUDGET", 0.5)
    refs, tries = backlog(5), []
    count = counting(books, lambda ref: 0 if ref in refs[:3] else 1)
    gate = make_gate(on_change=on_change)
    books.shorten_lock_timeout("50ms")
    other.exec_driver_sql("SELECT FROM customers WHERE id = 0 FOR UPDATE")

    gate.sweep(per_second=math.inf)

    assert books.credited == refs
    assert [blamed(gate, ref) for ref in refs] == [["on_change"]] * 3 + [[]] * 2
    assert tries.count(refs[0]) <= 10
    assert tries[-4:] == refs[1:]


@on_postgres
def test_a_credit_that_times_out_on_a_lock_at_the_commit_is_blamed(make_gate, books, other):
    gate = make_gate(credit=ordering(books, books.credit, []))
    books.shorten_lock_timeout("50ms")
    other.exec_driver_sql("SELECT FROM customers FOR UPDATE")

    assert standing(gate.handle(deposit())) == FAILED
    assert (books.notices("a"), blamed(gate)) == (["HELD"], ["credit"])

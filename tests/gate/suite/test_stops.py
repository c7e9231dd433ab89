"""A notice that fails or is blocked lets no money through that an operator has stopped."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import sqlalchemy as sa

from foreshock.gate import State
from tests.gate.service import ANN, REVIEW, UnhurriedGate, deposit
from tests.gate.suite.test_blame import blamed, on_postgres
from tests.gate.suite.test_callers import DriverError
from tests.support import eventually
from tests.support.postgres import WAITING_FOR_A_LOCK, pgbouncer, sql


@pytest.fixture
def books(database_url, open_books):
    opened = open_books(database_url)
    opened.create_notices()
    opened.query("CREATE TABLE customers (id INTEGER PRIMARY KEY)")
    opened.query("INSERT INTO customers VALUES (0)")
    opened.query(
        "CREATE TABLE orders (customer INTEGER REFERENCES customers DEFERRABLE INITIALLY DEFERRED)"
    )
    return opened


@pytest.fixture
def make_gate(books, service):
    return partial(UnhurriedGate, service, books.store, **books.callbacks)


@pytest.fixture
def writes(books, monkeypatch):
    """The mode of each transaction that writes. A stop that keeps its lock needs only one."""

    def counted(mode):
        if mode != "read":
            modes.append(mode)
        return transaction(mode)

    modes, transaction = [], books.store.transaction
    monkeypatch.setattr(books.store, "transaction", counted)
    return modes


@pytest.mark.parametrize("times", [1, 1000], ids=["once", "always"])
def test_a_blocked_notice_is_undone_and_tried_again_within_the_stops_transaction(
    make_gate, deliver, books, writes, monkeypatch, times
):
    def on_change(db, case):
        books.notify(db, case)
        tries.append(len(writes))
        if len(tries) <= times:
            raise DriverError("55P03")

    monkeypatch.setattr(
        "foreshock.gate._commit.retries.NOTICE_LOCK_BUDGET", 0.3 if times > 1 else 60
    )
    tries, gate = [], make_gate(on_change=on_change)
    deliver(503)

    assert gate.void("a", **ANN).state is State.VOID

    assert set(tries) == {len(writes)}
    expected = ([], ["on_change"]) if times > 1 else (["VOID"], [])
    assert (books.notices("a"), blamed(gate)) == expected


@on_postgres
@pytest.mark.parametrize("action", ["reject", "void"])
@pytest.mark.parametrize(
    "fault",
    [
        "SELECT 1 / 0",
        "INSERT INTO orders VALUES (9)",
        "INSERT INTO customers VALUES (1)",
        "INSERT INTO orders VALUES (0)",
    ],
    ids=["fails", "breaks a deferred key", "is blocked", "is blocked at a deferred key"],
)
def test_a_credit_that_waits_for_the_case_does_not_overtake_a_stop(
    make_gate, gate, service, books, database_url, monkeypatch, action, fault
):
    def on_change(db, case):
        if not notices:
            notices.append(case)
            eventually(lambda: sql(database_url, WAITING_FOR_A_LOCK))
        books.execute(db, "SET LOCAL lock_timeout = '50ms'")
        books.execute(db, fault)

    def stop():
        try:
            pool = {"pool": "refunds"} if action == "reject" else {}
            getattr(make_gate(on_change=on_change), action)("a", **ANN, **pool)
        finally:
            books.leave_thread()

    def decide(deposit, round):
        stopping.append(threads.submit(stop))
        eventually(lambda: notices)
        return answer(deposit, round=round)

    monkeypatch.setattr("foreshock.gate._commit.retries.NOTICE_LOCK_BUDGET", 0.2)
    notices, stopping, answer = [], [], service.decide
    monkeypatch.setattr(service, "decide", decide)
    engine = sa.create_engine(database_url, poolclass=sa.NullPool)
    with engine.connect() as other, ThreadPoolExecutor() as threads:
        other.exec_driver_sql("SELECT FROM customers FOR UPDATE")
        other.exec_driver_sql("INSERT INTO customers VALUES (1)")
        gate.handle(deposit())

    assert books.credited == []
    stopping[0].result()
    assert (gate.get("a").state, blamed(gate)) == (notices[0].state, ["on_change"])


def test_a_stop_is_stored_after_a_notice_that_ends_the_transaction(make_gate, deliver, books):
    deliver(REVIEW)
    gate = make_gate(on_change=lambda db, case: books.close_connection(db))

    gate.void("a", **ANN)

    assert (gate.get("a").state, blamed(gate)) == (State.VOID, ["on_change"])


@pytest.mark.slow
def test_a_blocked_notice_is_given_up_although_pgbouncer_cuts_long_waits(
    postgres_url, open_books, service
):
    with pgbouncer(postgres_url, query_timeout=4) as url:
        books = open_books(url)
        books.create_notices()
        gate = UnhurriedGate(service, books.store, **books.callbacks, on_change=books.notify)
        service.answers["a"] = 503
        gate.handle(deposit())
        service.answers.clear()
        with sa.create_engine(postgres_url, poolclass=sa.NullPool).connect() as other:
            other.exec_driver_sql("LOCK TABLE notices")
            gate.reject("a", pool="refunds", **ANN)

        gate.sweep(early=True)
        assert (books.credited, books.routed) == ([], [("a", "refunds")])
        assert blamed(gate) == ["on_change"]


@on_postgres
@pytest.mark.slow
@pytest.mark.parametrize("notice", ["SELECT 1", "SELECT 1 / 0"])
def test_a_stop_waits_for_the_gates_own_table_longer_than_its_notice_may(
    make_gate, deliver, books, database_url, notice
):
    def stop():
        try:
            return make_gate(on_change=lambda db, case: books.execute(db, notice)).void("a", **ANN)
        finally:
            books.leave_thread()

    deliver(503)
    engine = sa.create_engine(database_url, poolclass=sa.NullPool)
    with ThreadPoolExecutor() as threads, engine.connect() as other:
        other.exec_driver_sql("LOCK TABLE foreshock_gate_events IN SHARE MODE")  # As for an index.
        stopping = threads.submit(stop)
        eventually(lambda: sql(database_url, WAITING_FOR_A_LOCK))
        other.exec_driver_sql("SELECT pg_sleep(2)")

    assert stopping.result().state is State.VOID

"""Engines as applications set them up."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import ModuleType

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

from foreshock.gate import State
from foreshock.gate.sqlalchemy import SQLAlchemyStore
from tests.gate.books import SQLAlchemyBooks
from tests.gate.service import (
    ANN,
    CREDIT,
    REJECT,
    REVIEW,
    UnhurriedGate,
    by_two,
    deposit,
    kinds,
    standing,
)
from tests.support.postgres import sql


@pytest.fixture
def ledger(service):
    """Returns a gate and its books, on an engine with the given options."""
    with ExitStack() as stack:

        def make(url, create=True, **options):
            books = stack.enter_context(closing(SQLAlchemyBooks(url, **options)))
            if create:
                books.create()
            gate = UnhurriedGate(service, books.store, **books.callbacks)
            return gate, books

        yield make


def test_an_engine_that_autocommits_is_refused(database_url, books, ledger):
    with pytest.raises(ValueError, match="the engine autocommits"):
        SQLAlchemyStore(sa.create_engine(database_url, isolation_level="AUTOCOMMIT"))
    with pytest.raises(ValueError, match="the engine autocommits"):
        SQLAlchemyStore(books.engine.execution_options(isolation_level="AUTOCOMMIT"))

    by_driver = {"autocommit": True} if books.is_postgres else {"isolation_level": None}
    gate, _ = ledger(database_url, create=False, connect_args=by_driver)
    # A consumer would take a ValueError for a fault of the deposit, and drop it.
    with pytest.raises(RuntimeError, match="the engine autocommits"):
        gate.handle(deposit())
    assert gate.get("a") is None


def test_another_database_or_a_connection_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="SQLite and PostgreSQL, not on mssql"):
        SQLAlchemyStore(sa.create_engine("mssql+pymssql://", module=sqlite3))
    with pytest.raises(TypeError, match="not Session"):
        SQLAlchemyStore(Session())
    engine = sa.create_engine("sqlite://")
    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(ValueError, match=r"SQLite 3\.24 or later"):
        SQLAlchemyStore(engine)


@pytest.mark.parametrize("url", ["postgresql+pg8000://", "sqlite+pysqlcipher://"])
def test_a_driver_whose_error_codes_the_gate_cannot_read_is_refused(url):
    driver = ModuleType("driver")
    vars(driver).update(vars(sqlite3), __version__="1.31.2")

    with pytest.raises(ValueError, match=r"psycopg, psycopg2 or sqlite3.* (pg8000|pysqlcipher)"):
        SQLAlchemyStore(sa.create_engine(url, module=driver))


def test_missing_or_newer_tables_are_named(database_url, ledger):
    gate, books = ledger(database_url, create=False)
    with pytest.raises(RuntimeError, match=r"call store\.create_tables"):
        gate.handle(deposit())

    books.create()
    books.query("UPDATE foreshock_gate_schema SET version = 3")
    for call in (gate.summary, books.store.create_tables):
        with pytest.raises(RuntimeError, match="schema version 3"):
            call()


@pytest.mark.parametrize("how", ["commit", "rollback", "close", "ROLLBACK"])
def test_a_callback_that_ends_the_transaction_posts_nothing(make_gate, books, how):
    def credit(db, deposit):
        books.credit(db, deposit)
        db.exec_driver_sql(how) if how.isupper() else getattr(db, how)()

    gate = make_gate(credit=credit)

    assert standing(gate.handle(deposit())) == "HELD ALERT CALLBACK_FAILED"
    assert (books.postings, kinds(gate)) == ([], ["unposted_decision", "callback_failed"])


@pytest.mark.parametrize("has_options", [False, True], ids=["engine", "engine with options"])
@pytest.mark.parametrize("statement", ["UPDATE balances SET total = total + 1", "SELECT pay()"])
def test_a_callback_cannot_raise_a_balance_on_another_connection(
    postgres_url, service, request, has_options, statement
):
    engine = sa.create_engine(postgres_url)
    request.addfinalizer(engine.dispose)
    store = SQLAlchemyStore(
        engine.execution_options(logging_token="gate") if has_options else engine
    )
    store.create_tables()
    sql(postgres_url, "CREATE TABLE balances AS SELECT 0 AS total")
    pay = "UPDATE balances SET total = total + 1"
    sql(postgres_url, f"CREATE FUNCTION pay() RETURNS void AS '{pay}' LANGUAGE sql")

    def credit(db, deposit):  # It writes no entry, so each new try would pay again.
        with engine.begin() as other:
            other.exec_driver_sql(statement)

    def posted(db, deposit):
        return db.scalars(sa.text("SELECT 1 WHERE false"))

    gate = UnhurriedGate(service, store, credit=credit, posted=posted, route=None)

    assert standing(gate.handle(deposit())) == "HELD ALERT CALLBACK_FAILED"
    gate.sweep(early=True)
    assert sql(postgres_url, "SELECT total FROM balances") == 0


def test_stores_on_copies_of_an_engine_guard_the_original(books, service, request):
    engine = sa.create_engine(books.engine.url)
    request.addfinalizer(engine.dispose)

    def credit(db, deposit):
        with engine.begin():
            pass
        books.credit(db, deposit)

    for ref in "ab":
        store = SQLAlchemyStore(engine.execution_options(logging_token=ref))
        gate = UnhurriedGate(service, store, credit=credit, posted=books.posted, route=None)

        assert standing(gate.handle(deposit(ref))) == "HELD ALERT CALLBACK_FAILED"
        assert gate.history(ref)[-1].record["error"] == "RuntimeError"


def test_a_callback_may_commit_on_the_engine_of_another_database(make_gate, books, ledger):
    _, metrics = ledger("sqlite://")

    def credit(db, deposit):
        books.credit(db, deposit)
        metrics.query("INSERT INTO routings VALUES ('credits', '1')")

    assert make_gate(credit=credit).handle(deposit()).state is State.CREDITED
    assert len(metrics.routed) == 1


def test_a_callback_may_use_an_orm_session_and_savepoints(make_gate, books):
    def credit(db, deposit):
        with Session(db) as session, session.begin():
            session.execute(sa.text("INSERT INTO postings VALUES ('a', '7351.25')"))
        with pytest.raises(sa.exc.DBAPIError), db.begin_nested():
            db.exec_driver_sql("SELECT * FROM no_such_table")

    assert make_gate(credit=credit).handle(deposit()).state is State.CREDITED
    assert books.credited == ["a"]


def test_a_database_error_quotes_no_deposit(gate, books):
    books.query("ALTER TABLE foreshock_gate_events RENAME TO elsewhere")

    with pytest.raises(sa.exc.DBAPIError) as raised:
        gate.adopt(deposit(), State.HELD)

    assert "feedc0de" not in str(raised.value)


@pytest.mark.parametrize("pool", [sa.StaticPool, sa.SingletonThreadPool])
def test_sqlite_in_memory_works_but_not_inside_the_callers_transaction(ledger, pool):
    gate, books = ledger("sqlite://", poolclass=pool)

    with books.engine.begin() as db:
        books.route(db, deposit("mine"), "p")
        with pytest.raises(RuntimeError, match="commit first"):
            gate.handle(deposit())

    assert gate.handle(deposit()).state is State.CREDITED
    assert books.routed == [("mine", "p")]


def test_threads_take_turns_on_the_one_connection_of_sqlite_in_memory(ledger, service):
    def credit(db, deposit):
        books.credit(db, deposit)
        time.sleep(0.02)  # So that other threads come while the transaction is open.

    _, books = ledger(
        "sqlite://", poolclass=sa.StaticPool, connect_args={"check_same_thread": False}
    )
    gate = UnhurriedGate(service, books.store, credit=credit, posted=books.posted, route=None)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(gate.handle, map(deposit, "abcdefgh")))

    assert books.credited == list("abcdefgh")


def test_sqlite_says_what_to_do_about_the_callers_own_lock(ledger, tmp_path):
    gate, books = ledger(f"sqlite:///{tmp_path}/a.db", connect_args={"timeout": 0.05})

    with books.engine.begin() as db:
        books.route(db, deposit("mine"), "p")
        with pytest.raises(Exception, match="outside any transaction of your own"):
            gate.handle(deposit())


def test_sqlite_works_where_the_application_sends_its_own_begin(ledger, tmp_path):
    url, options = f"sqlite:///{tmp_path}/a.db", {"isolation_level": None}
    gate, books = ledger(url, create=False, connect_args=options)
    sa.event.listen(books.engine, "begin", lambda db: db.exec_driver_sql("BEGIN"))
    books.create()

    assert gate.handle(deposit()).state is State.CREDITED


def test_a_sweep_takes_one_connection(database_url, ledger, service):
    gate, books = ledger(database_url, pool_size=1, max_overflow=0, pool_timeout=2)
    service.answer = 503
    for ref in "abcd":
        gate.handle(deposit(ref))
    service.answer, service.answers, service.latency = CREDIT, {"d": REJECT}, 0.1

    assert gate.sweep(per_second=1000, early=True) == 4
    assert books.credited == list("abc")


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_twins_are_caught_and_callbacks_keep_the_engines_isolation(
    postgres_url, ledger, service, level
):
    _, books = ledger(postgres_url, isolation_level=level)
    levels = []

    def credit(db, deposit):
        levels.append(db.scalar(sa.text("SHOW transaction_isolation")))
        books.credit(db, deposit)

    gate = UnhurriedGate(service, books.store, credit=credit, posted=books.posted, route=None)
    with ThreadPoolExecutor(8) as threads:
        for number in range(5):
            twins = [deposit(f"{number}:{n}", tx_hash=str(number)) for n in range(8)]
            list(threads.map(gate.handle, twins))

    assert [ref[0] for ref in books.credited] == list("01234")
    assert set(levels) == {level.lower()}


def test_the_tables_can_live_in_a_schema_of_their_own(postgres_url, ledger):
    options = {"schema_translate_map": {None: "gate"}}
    gate, books = ledger(postgres_url, create=False, execution_options=options)
    books.query("CREATE SCHEMA gate")
    books.create()

    gate.handle(deposit())

    assert books.query("SELECT state FROM gate.foreshock_gate_cases") == [("CREDITED",)]


def test_everything_works_behind_pgbouncer(pgbouncer_url, ledger, service, monkeypatch):
    monkeypatch.setattr("foreshock.gate._db.queries.PAGE", 7)
    gate, books = ledger(pgbouncer_url, connect_args={"prepare_threshold": None})
    service.answer = 503
    deposits = [deposit(f"{n}{twin}", tx_hash=str(n)) for n in range(30) for twin in "ab"]

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(gate.handle, deposits * 2))
        service.answer = REVIEW
        assert gate.requeue(cause="SERVER_ERROR", **ANN) == 30
        assert sum(threads.map(lambda _: gate.sweep(per_second=100), range(2))) == 30
    for case in gate.holds(cause="RISK"):
        by_two(gate.release, case.deposit.deposit_ref)

    assert sorted(int(ref[:-1]) for ref in books.credited) == list(range(30))
    assert [(row.cause, row.count) for row in gate.summary()] == [("DUPLICATE_TRANSFER", 30)]
    assert list(gate.reconcile(books.postings)) == []


def test_postgresql_sorts_no_page_though_its_statistics_show_no_backlog(postgres_url, ledger):
    gate, books = ledger(postgres_url)
    gate.handle(deposit())
    books.query("ANALYZE")
    plans = []

    @sa.event.listens_for(books.engine, "before_cursor_execute")
    def explain(db, cursor, statement, values, context, many):
        if "ORDER BY" in statement and "set_config" not in statement:  # Not a write's opening.
            cursor.execute(f"EXPLAIN {statement}", values)
            plans.append(str(cursor.fetchall()))

    list(gate.holds())
    list(gate.events())
    gate.sweep()

    assert len(plans) == 8
    assert [plan for plan in plans if "Sort" in plan] == []

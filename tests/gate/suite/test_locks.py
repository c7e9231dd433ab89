"""Locks, lost connections and round trips, which only PostgreSQL has. A relay stands before it."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace

import psycopg
import pytest
import sqlalchemy as sa

from tests.gate.books import SQLAlchemyBooks
from tests.gate.service import ANN, CREDIT, LONG, REVIEW, UnhurriedGate, deposit, standing
from tests.support import eventually
from tests.support.postgres import WAITING_FOR_A_LOCK, sql
from tests.support.relay import Relay
from tests.support.wire import response

pytest_plugins = ["tests.gate.batch_fixtures"]

LIMITS = """SELECT current_setting('lock_timeout'),
    current_setting('idle_in_transaction_session_timeout')"""


@pytest.fixture
def open_books():
    """Opens new books at a URL. Django's tests replace it."""

    @contextmanager
    def opened(url):
        with closing(SQLAlchemyBooks(url)) as books:
            books.create()
            yield books

    return opened


@pytest.fixture
def books(open_books, relay):
    with open_books(relay.database_url) as opened:
        opened.query("CREATE TABLE accounts AS SELECT 0 AS balance")
        yield opened


@pytest.fixture
def other(postgres_url):
    """Someone else's connection."""
    with sa.create_engine(postgres_url, poolclass=sa.NullPool).connect() as db:
        yield db


@pytest.fixture
def background(books, relay):
    """Runs a function on a thread, and returns its future."""

    def run(function, *arguments):
        try:
            return function(*arguments)
        finally:
            books.leave_thread()

    with ThreadPoolExecutor() as threads:
        yield lambda *call: threads.submit(run, *call)
        relay.cut()
        relay.thaw()


def lock_case(other, ref):
    other.exec_driver_sql(
        f"SELECT FROM foreshock_gate_cases WHERE deposit_ref = '{ref}' FOR UPDATE"
    )


# The limits of a write


@pytest.fixture
def limits_seen(make_gate, books):
    """Returns the limits that each callback met, when `run` used a gate with these options."""

    def see(run, **options):
        def credit(db, deposit):
            seen.add(tuple(books.execute(db, LIMITS)[0]))
            books.credit(db, deposit)

        def on_change(db, case):
            seen.add(tuple(books.execute(db, LIMITS)[0]))

        seen = set()
        run(make_gate(credit=credit, on_change=on_change, **options))
        return seen

    return see


@pytest.mark.parametrize(("lease", "idle"), [(60, "15s"), (600, "150s"), (2, "1s")])
def test_a_write_sets_its_limits_and_leaves_none_behind(limits_seen, books, lease, idle):
    assert limits_seen(lambda gate: gate.handle(deposit()), lease=lease) == {("20s", idle)}
    assert books.query(LIMITS) == [("0", "0")]


@pytest.mark.parametrize(("own", "met"), [("7s", ("7s", "7s")), ("1h", ("20s", "15s"))])
def test_the_applications_own_limit_stands_if_it_is_shorter(limits_seen, books, own, met):
    books.query(f"SET lock_timeout = '{own}'")
    books.query(f"SET idle_in_transaction_session_timeout = '{own}'")

    assert limits_seen(lambda gate: gate.handle(deposit())) == {met}
    assert books.query(LIMITS) == [(own, own)]


def test_in_a_sweep_or_a_block_a_callback_waits_a_second_for_a_lock(limits_seen, backlog):
    backlog(1)
    twins = [deposit(ref, tx_hash="0xabc") for ref in "abc"]

    assert limits_seen(lambda gate: gate.sweep()) == {("1s", "15s")}
    assert limits_seen(lambda gate: gate.handle_many(twins)) == {("1s", "15s")}


def test_holds_that_need_a_locked_account_cost_the_others_little(
    make_gate, backlog, books, other, one_at_a_time
):
    def credit(db, deposit):
        if deposit.deposit_ref in refs[:5]:
            waits.append(books.execute(db, LIMITS)[0][0])
            assert waits[-1] in ("1s", "100ms")
            books.execute(db, "UPDATE accounts SET balance = balance + 1")
        books.credit(db, deposit)

    refs, waits = backlog(15), []
    gate = make_gate(credit=credit)
    other.exec_driver_sql("UPDATE accounts SET balance = 0")

    assert gate.sweep(per_second=math.inf) == 15

    assert (waits, books.credited) == (["1s"] + ["100ms"] * 4, refs[5:])
    assert {standing(case) for case in gate.holds()} == {"HELD ALERT CALLBACK_FAILED"}
    other.rollback()
    books.pass_time(61)
    gate.sweep(per_second=math.inf)
    assert books.credited == refs


# A case's own row


def test_a_sweep_skips_a_case_that_is_locked(gate, backlog, books, other):
    locked, *free = backlog(3)
    lock_case(other, locked)

    assert (gate.sweep(), books.credited) == (2, free)


@pytest.mark.slow
@pytest.mark.parametrize("conflicting", [False, True], ids=["a result", "a conflict"])
def test_in_a_block_a_cases_own_row_gets_the_full_time(
    gate, deliver, service, postgres_url, other, background, conflicting
):
    if conflicting:
        deliver(REVIEW, amount=1)
        lock_case(other, "a")
    else:
        service.meanwhile = lambda: lock_case(other, "a")

    handling = background(gate.handle_many, [deposit()])
    has_waited_long = f"{WAITING_FOR_A_LOCK} AND clock_timestamp() - query_start > '1.2s'"
    eventually(lambda: handling.done() or sql(postgres_url, has_waited_long))
    other.rollback()

    handling.exception()
    expected = "HELD REVIEW CONFLICT" if conflicting else "CREDITED NONE None"
    assert standing(gate.get("a")) == expected


def test_a_case_whose_row_stays_locked_costs_no_other_its_result(
    gate, backlog, service, books, other, one_at_a_time
):
    locked, *others = backlog(5)
    books.shorten_lock_timeout("200ms")
    service.meanwhile = lambda: lock_case(other, locked)

    with pytest.raises(Exception, match="lock timeout"):
        gate.sweep(per_second=math.inf)

    assert books.credited == others
    other.rollback()
    books.pass_time(gate.lease)
    assert (gate.sweep(), books.credited) == (1, [locked, *others])


def test_a_database_that_takes_no_write_ends_a_sweep_without_a_wait_for_each_result(
    make_gate, backlog, service, books, other, relay
):
    def decide(deposit, *, round):
        everyone.wait()
        return service.decide(deposit, round=round)

    def lock_all():
        other.exec_driver_sql("LOCK TABLE foreshock_gate_cases IN EXCLUSIVE MODE")
        relay.round_trips = 0

    backlog(30)
    books.shorten_lock_timeout("200ms")
    everyone = threading.Barrier(30, lock_all, LONG)

    with pytest.raises(Exception, match="lock timeout"):
        make_gate(SimpleNamespace(decide=decide)).sweep(per_second=math.inf)

    assert relay.round_trips < 20


def test_a_block_takes_its_locks_in_sorted_order(gate, postgres_url, other, background):
    locks = "FROM pg_locks JOIN pg_database ON oid = database "
    locks += "WHERE datname = current_database() AND locktype = 'advisory'"
    key = "(CAST(classid AS bigint) << 32) + CAST(objid AS bigint)"
    deposits = [deposit(f"d{number}") for number in range(20)]
    other.exec_driver_sql("LOCK TABLE foreshock_gate_cases")
    first = background(gate.handle_many, deposits)
    eventually(lambda: sql(postgres_url, WAITING_FOR_A_LOCK) == 1)
    second = background(gate.handle_many, deposits[::-1])
    eventually(lambda: sql(postgres_url, WAITING_FOR_A_LOCK) == 2)

    least = sql(postgres_url, f"SELECT min({key}) {locks}")
    awaited = sql(postgres_url, f"SELECT {key} {locks} AND NOT granted")
    other.rollback()

    assert awaited == least
    assert len(first.result()) == len(second.result()) == 20


# Lost workers and lost servers


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["frozen", "cut off"])
def test_a_worker_that_is_lost_before_its_commit_is_taken_over_and_blocks_no_credit(
    make_gate, books, relay, background, fate
):
    def credit(db, deposit):
        books.execute(db, "UPDATE accounts SET balance = balance + 1")
        books.credit(db, deposit)

    def credit_and_vanish(db, deposit):
        credit(db, deposit)
        if fate == "cut off":
            relay.freeze()
        is_lost.set()
        assert fate == "cut off" or is_back.wait(LONG)

    def has_taken_over():
        gate.sweep()
        return "a" in books.credited

    is_lost, is_back = threading.Event(), threading.Event()
    gate = make_gate(credit=credit)
    books.leave_thread()
    lost = background(make_gate(credit=credit_and_vanish, lease=2).handle, deposit())
    try:
        assert is_lost.wait(LONG)
        eventually(has_taken_over, seconds=15)
        assert gate.handle(deposit("b")).state == "CREDITED"
    finally:
        is_back.set()
        relay.thaw()

    assert lost.result().state == "CREDITED"
    assert (books.credited, books.query("SELECT * FROM accounts")) == (["a", "b"], [(2,)])


def test_a_write_of_many_cases_is_idle_wherever_its_worker_could_freeze(
    gate, backlog, other, monkeypatch
):
    """Only an idle transaction times out, and one inside a driver's pipeline is never idle."""

    def wait_and_look(connection, *arguments, **options):
        result = wait(connection, *arguments, **options)
        if connection is not watcher:
            query = "SELECT state FROM pg_stat_activity WHERE datname = current_database() "
            query += "AND backend_type = 'client backend' AND pid <> pg_backend_pid()"
            states.update(state for (state,) in watcher.execute(query))
            watcher.rollback()
        return result

    backlog(3)
    wait, watcher, states = psycopg.Connection.wait, other.connection.dbapi_connection, set()
    with monkeypatch.context() as patch:
        patch.setattr(psycopg.Connection, "wait", wait_and_look)
        assert gate.requeue(cause="SERVER_ERROR", **ANN) == 3

    assert states == {"idle", "idle in transaction"}


@pytest.mark.slow
def test_a_callback_that_idles_too_long_counts_as_raising(make_gate, books, postgres_url):
    def credit(db, deposit):
        books.credit(db, deposit)
        ((pid,),) = books.execute(db, "SELECT pg_backend_pid()")
        eventually(lambda: not sql(postgres_url, f"SELECT 1 FROM pg_stat_activity WHERE pid={pid}"))

    case = make_gate(credit=credit, lease=2).handle(deposit())

    assert (standing(case), books.credited) == ("HELD ALERT CALLBACK_FAILED", [])


@pytest.mark.slow
def test_an_endpoint_that_led_to_a_standby_for_a_while_needs_no_restart(
    open_books, postgres_cluster, service
):
    with Relay(postgres_cluster.url) as endpoint, open_books(endpoint.database_url) as books:
        gate = UnhurriedGate(service, books.store, **books.callbacks)
        with postgres_cluster.standby() as standby:
            for use in (lambda: gate.handle(deposit()), gate.sweep):
                endpoint.lead_to(standby.url)
                endpoint.cut()
                with suppress(Exception):
                    gate.summary()  # It meets the connection that was cut.
                gate.summary()
                endpoint.lead_to(postgres_cluster.url)

                with pytest.raises(Exception, match="read-only"):
                    use()
                use()

        assert books.credited == ["a"]


# What a write costs


def cost(relay, work):
    """Return the round trips of some work, and the bytes that it reads."""
    relay.round_trips = relay.bytes_read = 0
    work()
    return SimpleNamespace(trips=relay.round_trips, bytes=relay.bytes_read)


def test_a_credit_that_has_failed_for_a_month_reads_no_more_than_on_its_first_day(
    make_gate, service, books, relay
):
    service.answer = response(CREDIT | {"deposit_ref": "a"})
    gate = make_gate(credit=lambda db, deposit: 1 / 0)
    gate.handle(deposit())
    books.pass_time(61)
    first = cost(relay, gate.sweep)
    books.query("""
        INSERT INTO foreshock_gate_events (deposit_ref, at, kind, record)
        SELECT deposit_ref, at, kind, record FROM foreshock_gate_events, generate_series(1, 1000)
    """)
    books.pass_time(30 * 86400)

    assert first.bytes / 2 < cost(relay, gate.sweep).bytes < first.bytes * 2


@pytest.mark.parametrize("recipient", ["to_address", "customer_ref"])
def test_handle_reads_no_more_when_many_deposits_share_its_hash(gate, books, relay, recipient):
    def pay(number):
        gate.handle(deposit(f"d{number}", tx_hash="0xabc", **{recipient: f"0x{number:x}"}))

    reads = [cost(relay, lambda number=number: pay(number)).bytes for number in range(50)]

    assert len(books.credited) == 50
    assert reads[-1] < reads[12] * 1.5


def test_a_credit_takes_few_round_trips(gate, backlog, books, relay):
    def deposits(prefix, count):
        return [deposit(f"{prefix}{n}", tx_hash=f"{prefix}{n}") for n in range(count)]

    for one in deposits("warm", 8):  # The driver prepares a statement after a few uses.
        gate.handle(one)
    backlog(40)

    assert cost(relay, lambda: gate.handle(*deposits("one", 1))).trips <= 16
    assert cost(relay, lambda: gate.handle_many(deposits("many", 40))).trips <= 11 * 40
    assert cost(relay, lambda: gate.sweep(per_second=math.inf)).trips <= 11 * 40
    assert len(books.credited) == 89

"""A connection to PostgreSQL that is cut loses no deposit and no notice, and repeats neither."""

import itertools
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest
from click.testing import CliRunner

from foreshock.cli.gate.actions import release
from foreshock.gate import State
from foreshock.gate._errors import may_have_committed
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    REJECT,
    REVIEW,
    TRANSFER,
    UnhurriedGate,
    deposit,
    kinds,
)
from tests.support import eventually
from tests.support.postgres import WAITING_FOR_A_LOCK, pgbouncer, sql


@pytest.fixture
def books(relay, open_books):
    opened = open_books(relay.database_url)
    opened.create_notices()
    return opened


@pytest.fixture
def make_gate(books, service):
    return partial(UnhurriedGate, service, books.store, **books.callbacks, on_change=books.notify)


# Each of these prepares some deposits. It returns them with the state that each must end in,
# and the call that is to be cut.


def one_credit(gate, service, name):
    return {deposit(name): State.CREDITED}, partial(gate.handle, deposit(name))


def one_rejection(gate, service, name):
    service.answers[name] = REJECT
    return {deposit(name): State.REJECTED}, partial(gate.handle, deposit(name))


def a_block(gate, service, name):
    service.answers[f"{name} bad"] = REJECT
    ends = {
        deposit(name, tx_hash=name): State.CREDITED,
        deposit(f"{name} twin", tx_hash=name): State.HELD,
        deposit(f"{name} bad"): State.REJECTED,
    }
    return ends, partial(gate.handle_many, ends)


def a_sweep(gate, service, name):
    ends = {deposit(name): State.CREDITED, deposit(f"{name} bad"): State.REJECTED}
    service.answers = {name: 503, f"{name} bad": 503}
    gate.handle_many(ends)
    gate.requeue(cause="SERVER_ERROR", **ANN)
    service.answers = {f"{name} bad": REJECT}
    return ends, partial(gate.sweep, per_second=math.inf)


def a_release(gate, service, name):
    def release_unless_done():
        if gate.get(name).state is State.HELD:
            gate.release(name, **BOB)

    service.answers[name] = REVIEW
    gate.handle(deposit(name))
    gate.release(name, **ANN)
    return {deposit(name): State.CREDITED}, release_unless_done


@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("prepare", [one_credit, one_rejection, a_block, a_sweep, a_release])
def test_after_a_cut_at_any_commit_each_deposit_is_booked_and_announced_once(
    gate, service, books, relay, prepare, after
):
    for number in itertools.count(1):
        ends, call = prepare(gate, service, f"d{number}")
        relay.cut_at_commit(number, after=after)
        try:
            call()
        except Exception as error:  # noqa: BLE001 - each store has errors of its own
            raised = error
        else:
            break

        call()
        books.pass_time(gate.lease)
        gate.sweep(per_second=math.inf)

        for each, state in ends.items():
            ref = each.deposit_ref
            notices = books.notices(ref)
            assert gate.get(ref).state is state
            assert books.credited.count(ref) == (state is State.CREDITED)
            assert books.routed.count((ref, "quarantine")) == (state is State.REJECTED)
            assert notices in ([state], [State.HELD, state])
            assert notices.count(state) == 1
            assert "callback_failed" not in kinds(gate, ref)
        assert (type(raised).__name__, may_have_committed(raised)) == ("OperationalError", True)

    assert relay.commits_until_cut > 0, "a call returned although its connection was cut"
    assert number > 2


def test_the_command_says_that_a_release_may_have_been_saved(
    make_gate, gate, deliver, books, relay
):
    deliver(REVIEW)
    gate.release("a", **ANN)
    arguments = ["a", "--operator", "bob", "--reason", "agreed"]

    def on_change(db, case):
        relay.cut_at_commit(after=True)

    cut = make_gate(on_change=on_change)
    result = CliRunner().invoke(release, arguments, obj=lambda: cut)

    assert (result.exit_code, books.credited) == (1, ["a"])
    assert "the change may have been saved" in result.output


@pytest.mark.slow
@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
def test_pgbouncers_report_of_a_cut_is_not_taken_for_a_refused_commit(
    relay, open_books, service, after
):
    def on_change(db, case):
        books.notify(db, case)
        relay.cut_at_commit(after=after)

    with pgbouncer(relay.database_url) as url:
        books = open_books(url)
        books.create_notices()
        gate = UnhurriedGate(service, books.store, **books.callbacks, on_change=on_change)

        with pytest.raises(Exception, match="the change may have been saved"):
            gate.handle(deposit())

        assert (books.credited, books.notices("a")) == (["a"] * after, ["CREDITED"] * after)


@pytest.mark.slow
def test_a_block_does_not_take_another_workers_commit_for_its_own(
    make_gate, gate, service, books, relay, postgres_url
):
    def deliver_the_twin():
        gate.handle(twin)
        books.leave_thread()

    def on_change(db, case):
        books.notify(db, case)
        if case.deposit == twin and not second_worker:
            second_worker.append(threads.submit(deliver_the_twin))
            eventually(lambda: sql(postgres_url, WAITING_FOR_A_LOCK))
            relay.cut_at_commit()

    twin, second_worker = deposit("twin", **TRANSFER), []
    block = [deposit("first", **TRANSFER), *(deposit(f"d{number}") for number in range(199))]
    block.insert(150, twin)
    service.answer = 503

    with ThreadPoolExecutor() as threads, pytest.raises(Exception, match="closed the connection"):
        make_gate(on_change=on_change).handle_many(block)

    second_worker[0].result()
    gate.handle_many(block)
    assert len(list(gate.holds())) == 201
    assert books.notices("twin") == ["HELD"]


@pytest.mark.parametrize("then", ["writes", "returns"])
def test_a_connection_that_is_cut_during_a_notice_is_no_fault_of_the_notice(
    make_gate, gate, books, relay, then
):
    def on_change(db, case):
        relay.cut()
        if then == "writes":
            books.notify(db, case)

    with pytest.raises(Exception, match="connection") as raised:
        make_gate(on_change=on_change).handle(deposit())

    assert not may_have_committed(raised.value)
    assert (books.credited, kinds(gate)) == ([], [])
    gate.sweep(early=True)
    assert (books.credited, books.notices("a")[-1]) == (["a"], "CREDITED")


def backend_of(books, db):
    return books.execute(db, "SELECT pg_backend_pid()")[0][0]


def wait_until_it_is_ended(postgres_url, backend):
    eventually(lambda: not sql(postgres_url, f"SELECT 1 FROM pg_stat_activity WHERE pid={backend}"))
    time.sleep(0.3)  # The server began to count a little before the gate did.


@pytest.mark.slow
@pytest.mark.parametrize("whose", ["the gate's", "the application's"])
@pytest.mark.parametrize("when", ["last", "between statements", "after a failed statement"])
def test_a_notice_that_idles_until_it_loses_its_connection_is_left_out(
    make_gate, books, postgres_url, whose, when
):
    def on_change(db, case):
        backend = backend_of(books, db)
        if when == "after a failed statement":
            with suppress(Exception):
                books.execute(db, "SELECT 1 / 0")
        wait_until_it_is_ended(postgres_url, backend)
        if when != "last":
            books.notify(db, case)

    if whose == "the application's":
        make_gate().get("a")  # On a busy machine, the store's check of its tables idles as long.
        books.query("SET idle_in_transaction_session_timeout = '700ms'")
    gate = make_gate(on_change=on_change, lease=2 if whose == "the gate's" else 60)

    assert (gate.handle(deposit()).state, books.credited) == (State.CREDITED, ["a"])
    assert gate.history("a")[-1].record["callback"] == "on_change"


@pytest.mark.slow
def test_a_pause_that_begins_in_a_notice_and_ends_in_posted_is_one_pause(make_gate, books):
    def on_change(db, case):
        time.sleep(0.7)
        pauses.append(0.7)

    def posted(db, deposit):
        time.sleep(pauses.pop() if pauses else 0)
        return books.posted(db, deposit)

    pauses, gate = [], make_gate(on_change=on_change, posted=posted, lease=4)

    assert (gate.handle(deposit()).state, books.credited) == (State.CREDITED, ["a"])
    assert gate.history("a")[-1].record["callback"] == "on_change"


@pytest.mark.slow
@pytest.mark.parametrize("during", ["its statement", "the gate's next statement"])
@pytest.mark.parametrize("answer", [CREDIT, REJECT], ids=["a credit", "a rejection"])
def test_a_network_that_stalls_past_the_idle_limit_costs_no_notice(
    make_gate, gate, service, books, relay, postgres_url, during, answer
):
    def thaw_too_late(backend):
        wait_until_it_is_ended(postgres_url, backend)
        relay.thaw()

    def on_change(db, case):
        backend = backend_of(books, db)
        relay.freeze()
        threading.Thread(target=thaw_too_late, args=[backend]).start()
        if during == "its statement":
            books.notify(db, case)

    service.answer = answer
    with pytest.raises(Exception, match="connection") as raised:
        make_gate(on_change=on_change, lease=2).handle(deposit())

    assert not may_have_committed(raised.value)
    assert (books.credited, kinds(gate)) == ([], [])
    gate.sweep(early=True)
    assert books.notices("a") == ["CREDITED" if answer is CREDIT else "REJECTED"]

import contextlib
import threading

import pytest

from foreshock.gate import State
from foreshock.gate._db.sql import Transaction
from tests.gate.service import (
    ANN,
    BOB,
    REJECT,
    REVIEW,
    deposit,
    failing,
    kinds,
    standing,
)


def seconds_from_the_failure_until_due(gate):
    return round((gate.get("a").due_at - gate.history("a")[-1].at).total_seconds())


def assert_nothing_was_posted(gate, books, case):
    assert standing(case) == "HELD ALERT CALLBACK_FAILED"
    assert case == gate.get("a")
    assert seconds_from_the_failure_until_due(gate) == 60
    assert books.postings == []
    assert kinds(gate) == ["unposted_decision", "callback_failed"]


def fail_with(state, books, db):
    """Raise an error of PostgreSQL's. SQLite has no such codes, so there it is imitated."""
    if books.is_postgres:
        books.execute(db, f"DO $$ BEGIN RAISE SQLSTATE '{state}'; END $$")
    driver_error = Exception()
    driver_error.sqlstate = state
    raise OSError from driver_error


def test_a_credit_that_raises_posts_nothing_and_is_tried_again(make_gate, gate, books, caplog):
    case = make_gate(credit=failing(books.credit)).handle(deposit())

    assert_nothing_was_posted(gate, books, case)
    decision, failure = gate.history("a")
    assert decision.record["verdict"] == "CREDIT"
    assert failure.record == {"callback": "credit", "error": "OSError"}
    (record,) = [each for each in caplog.records if each.name.startswith("foreshock")]
    assert record.levelname == "ERROR"
    assert "OSError" in caplog.text
    assert not any(secret in caplog.text for secret in ("7351", "feedc0de"))

    books.pass_time(60)
    assert gate.sweep() == 1
    assert books.credited == ["a"]
    assert list(gate.reconcile(books.postings)) == []


def test_a_sweep_goes_on_past_a_credit_that_raises(make_gate, deliver, books):
    def credit(db, deposit):
        (failing(books.credit) if deposit.deposit_ref == "a" else books.credit)(db, deposit)

    deliver(503, "a")
    books.pass_time(10)
    deliver(503, "b")

    assert make_gate(credit=credit).sweep(early=True) == 2
    assert books.credited == ["b"]


@pytest.mark.parametrize("kind", ["awaitable", "generator"])
def test_a_credit_that_only_returns_its_work_counts_as_raising(make_gate, books, kind):
    async def awaitable():
        pass

    def generator():
        yield

    gate = make_gate(credit=lambda db, deposit: awaitable() if kind == "awaitable" else generator())

    assert_nothing_was_posted(gate, books, gate.handle(deposit()))


def test_a_constraint_that_fails_at_commit_counts_as_raising(make_gate, books):
    books.query("CREATE TABLE parents (id INTEGER PRIMARY KEY)")
    books.query(
        "CREATE TABLE orphans (id INTEGER REFERENCES parents DEFERRABLE INITIALLY DEFERRED)"
    )

    def credit(db, deposit):
        books.credit(db, deposit)
        books.execute(db, "INSERT INTO orphans VALUES (1)")

    gate = make_gate(credit=credit)
    try:
        assert_nothing_was_posted(gate, books, gate.handle(deposit()))
    finally:
        books.query("DROP TABLE orphans")
        books.query("DROP TABLE parents")


@pytest.mark.parametrize(
    ("state", "conflicts", "tries", "postings"),
    [("40001", 2, 3, 1), ("40P01", 1, 2, 1), ("40001", 99, 20, 0), ("23505", 1, 1, 0)],
    ids=["serialization", "deadlock", "for ever", "another error"],
)
def test_a_transaction_that_lost_a_conflict_is_run_again_at_once(
    make_gate, service, books, monkeypatch, state, conflicts, tries, postings
):
    monkeypatch.setattr("foreshock.gate._commit.retries.LONGEST_PAUSE_BETWEEN_TRIES", 0)

    def post(db, deposit, pool=None):
        books.credit(db, deposit)
        calls.append(deposit.deposit_ref)
        if calls.count(deposit.deposit_ref) <= conflicts:
            fail_with(state, books, db)

    calls, gate = [], make_gate(credit=post, route=post)
    service.answers["b"] = REJECT

    steps = [gate.handle(deposit(ref)).next_step for ref in "ab"]

    assert steps == (["NONE", "NONE"] if postings else ["ALERT", "ROUTE"])
    assert (calls, books.credited) == (["a"] * tries + ["b"] * tries, ["a", "b"] * postings)


def test_in_a_sweep_one_wait_for_a_lock_shortens_the_next(make_gate, deliver, books, monkeypatch):
    limits = []
    begin = Transaction.open

    def noting_the_limit(tx, opening):
        limits.append(opening.callback_lock_timeout)
        return begin(tx, opening)

    def credit(db, deposit):
        waits.append(limits[-1])
        fail_with("55P03", books, db)

    for ref in "abc":
        deliver(503, ref)
    monkeypatch.setattr(Transaction, "open", noting_the_limit)
    waits = []

    make_gate(credit=credit).sweep(per_second=1000, early=True)

    assert waits == [1.0, 0.1, 0.1]


@pytest.mark.parametrize(("budget", "tries", "failures"), [(60, 3, 0), (0, 1, 1)])
def test_a_notice_is_tried_again_after_a_lock_timeout_while_there_is_time(
    make_gate, books, monkeypatch, budget, tries, failures
):
    def on_change(db, case):
        calls.append(case)
        if len(calls) < 3:
            fail_with("55P03", books, db)

    monkeypatch.setattr("foreshock.gate._commit.retries.NOTICE_LOCK_BUDGET", budget)
    calls, gate = [], make_gate(on_change=on_change)

    gate.handle(deposit())

    assert (books.credited, len(calls)) == (["a"], tries)
    assert kinds(gate).count("callback_failed") == failures


def test_a_commit_whose_reply_is_lost_raises_and_says_that_it_may_have_taken_effect(
    gate, books, monkeypatch, caplog
):
    transaction = type(books.store).transaction

    @contextlib.contextmanager
    def losing_the_reply(store, mode):
        with transaction(store, mode) as session:
            yield session
        if mode == "callback":
            raise ConnectionError

    monkeypatch.setattr(type(books.store), "transaction", losing_the_reply)

    with pytest.raises(ConnectionError, match="the change may have been saved"):
        gate.handle(deposit())

    assert (books.credited, kinds(gate), caplog.text) == (["a"], ["decision"], "")


def test_an_error_that_ended_the_transaction_shows_though_swallowed(make_gate, books):
    # Any error ends a transaction of PostgreSQL's, but only some end one of SQLite's.
    fatal = "INSERT OR ROLLBACK INTO foreshock_gate_events (id) VALUES (NULL)"

    def credit(db, deposit):
        books.credit(db, deposit)
        with contextlib.suppress(Exception):
            books.execute(db, "SELECT 1 / 0" if books.is_postgres else fatal)

    gate = make_gate(credit=credit)

    assert_nothing_was_posted(gate, books, gate.handle(deposit()))


def test_a_callback_cannot_write_through_the_gate(make_gate, books):
    gate = make_gate(credit=lambda db, _: gate.handle(deposit("fee")))

    assert_nothing_was_posted(gate, books, gate.handle(deposit()))
    assert gate.history("a")[-1].record["error"] == "RuntimeError"
    assert gate.get("fee") is None


def test_a_failed_credit_does_not_reopen_a_case_voided_since(make_gate, gate, books, monkeypatch):
    transaction = type(books.store).transaction

    @contextlib.contextmanager
    def voiding_after_a_failure(store, mode):
        try:
            with transaction(store, mode) as session:
                yield session
        except OSError:
            gate.void("a", **ANN)
            raise

    monkeypatch.setattr(type(books.store), "transaction", voiding_after_a_failure)
    case = make_gate(credit=failing(books.credit)).handle(deposit())

    assert (standing(case), books.postings) == ("VOID NONE UNDECIDED", [])
    assert kinds(gate) == ["void", "late_decision", "callback_failed"]


def test_a_worker_that_dies_in_credit_leaves_no_trace(make_gate, gate, books):
    def credit(db, deposit):
        books.credit(db, deposit)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        make_gate(credit=credit).handle(deposit())

    assert (standing(gate.get("a")), books.postings) == ("HELD RETRY UNDECIDED", [])


def test_a_release_whose_credit_raises_changes_nothing(make_gate, gate, deliver, books):
    deliver(REVIEW)
    before = gate.release("a", **ANN), gate.history("a")

    with pytest.raises(OSError, match="no room"):
        make_gate(credit=failing(books.credit)).release("a", **BOB)

    assert (gate.get("a"), gate.history("a")) == before
    assert books.postings == []
    assert gate.release("a", **BOB).state is State.CREDITED


def test_callbacks_run_on_the_thread_that_called_the_gate(make_gate, deliver, service, books):
    threads = []
    for ref in "ab":
        deliver(503, ref)
    service.answers["b"] = REJECT

    def noting(callback):
        def run(*arguments):
            threads.append(threading.current_thread())
            return callback(*arguments)

        return run

    callbacks = books.callbacks | {"on_change": lambda db, case: None}
    make_gate(**{name: noting(each) for name, each in callbacks.items()}).sweep(early=True)

    assert (books.credited, len(books.routed)) == (["a"], 1)
    assert set(threads) == {threading.current_thread()}


def test_a_rejection_stands_until_its_route_succeeds(make_gate, gate, service, books):
    broken = make_gate(route=failing(books.route))
    service.answer = REJECT
    case = broken.handle(deposit())

    assert (standing(case), case.pool, books.routed) == ("REJECTED ROUTE RISK", "quarantine", [])
    assert seconds_from_the_failure_until_due(gate) == 60
    assert list(gate.holds()) == [case]
    assert [(row.next_step, row.count) for row in gate.summary()] == [("ROUTE", 1)]

    books.pass_time(60)
    assert (broken.sweep(), broken.sweep()) == (1, 0)
    books.pass_time(60)
    assert gate.sweep() == 1
    assert (standing(gate.get("a")), books.routed) == ("REJECTED NONE RISK", [("a", "quarantine")])
    assert kinds(gate) == ["decision", "callback_failed", "callback_failed", "routed"]
    assert (len(service.requests), gate.summary(), gate.sweep(early=True)) == (1, [], 0)


def test_it_takes_two_to_change_the_pool_that_the_service_named(make_gate, gate, service, books):
    service.answer = REJECT
    make_gate(route=failing(books.route)).handle(deposit())

    assert [name for name, each in gate.options("a").items() if not each.refusal] == ["reject"]
    assert gate.reject("a", pool="manual", **ANN).approvals == (("reject", "ann"),)
    assert books.routed == []
    assert gate.reject("a", pool="manual", **BOB).pool == "manual"
    with pytest.raises(ValueError, match="it is REJECTED, which is final"):
        gate.reject("a", pool="other", **ANN)
    assert books.routed == [("a", "manual")]


def test_a_rejection_commits_before_it_is_routed(make_gate, gate, service, books):
    def route(db, deposit, pool):
        raise KeyboardInterrupt

    service.answer = {"verdict": "REJECT"}
    with pytest.raises(KeyboardInterrupt):
        make_gate(route=route).handle(deposit())

    assert standing(gate.get("a")) == "REJECTED ROUTE RISK"
    books.pass_time(60)
    gate.sweep()
    assert books.routed == [("a", None)]


def test_with_no_route_a_rejection_is_complete_at_once(make_gate, service):
    gate = make_gate(route=None)
    service.answer = REJECT

    case = gate.handle(deposit())

    assert (standing(case), case.due_at, list(gate.holds())) == ("REJECTED NONE RISK", None, [])


def test_a_gate_with_no_route_leaves_an_unrouted_rejection_open(make_gate, service, books, caplog):
    service.answer = REJECT
    make_gate(route=failing(books.route)).handle(deposit())
    gate = make_gate(route=None)

    gate.sweep(early=True)

    assert standing(gate.get("a")) == "REJECTED ROUTE RISK"
    assert "this gate has no route" in caplog.text

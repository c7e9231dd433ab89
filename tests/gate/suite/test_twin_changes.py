"""People act on a case together with its twins, so a twin's change ends what they approved."""

import threading
import time
from functools import partial

import pytest

from foreshock.gate import Refused, State
from foreshock.gate._db.faults import has_code
from foreshock.gate._db.sql import Transaction
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    DAY,
    DUPLICATE,
    REJECT,
    REVIEW,
    TRANSFER,
    by_two,
    deposit,
    kinds,
    standing,
)
from tests.support import eventually

PERHAPS = TRANSFER | {"transfer_index": 1}
CHANGED = "changed since you read it"


def news(gate, ref):
    records = [event.record for event in gate.history(ref) if event.kind == "twin_changed"]
    return [f"{record['twin']} {record['change']}" for record in records]


def test_an_approval_ends_when_a_void_twin_is_rescreened(gate, deliver, books):
    deliver(400, "a", **TRANSFER)
    gate.void("a", **ANN)
    deliver(CREDIT, "b", **PERHAPS)
    shown = gate.rescreen("b", **ANN)
    by_two(gate.rescreen, "a")
    gate.sweep()

    with pytest.raises(Refused, match=CHANGED):
        gate.rescreen("b", **BOB, version=shown.version)
    assert gate.get("b").approvals == ()
    assert kinds(gate, "b")[-2:] == ["approvals_cancelled", "twin_changed"]
    # A command sends no version, so its approval must count as the first.
    assert gate.rescreen("b", **BOB).approvals == (("rescreen", "bob"),)
    gate.sweep()
    assert books.credited == ["a"]


def test_an_approval_ends_when_a_correction_arrives(gate, deliver, books):
    deliver(REVIEW, "a", **TRANSFER, amount="250000000")
    shown = gate.release("a", **ANN)
    deliver(CREDIT, "b", **TRANSFER, amount="250")

    with pytest.raises(Refused, match=CHANGED):
        gate.release("a", **BOB, version=shown.version)
    assert (gate.get("a").approvals, news(gate, "a"), books.postings) == ((), ["b arrived"], [])


def test_a_void_is_refused_if_a_twin_was_voided_since_the_case_was_read(gate, deliver):
    deliver(REVIEW, "a", **TRANSFER)
    deliver(REVIEW, "b", **TRANSFER)
    shown = {ref: gate.get(ref).version for ref in "ab"}

    gate.void("a", **ANN, version=shown["a"])
    with pytest.raises(Refused, match=CHANGED):
        gate.void("b", **BOB, version=shown["b"])
    assert [case.deposit.deposit_ref for case in gate.holds()] == ["b"]


def test_a_release_that_waits_goes_back_to_people_with_no_notice(make_gate, deliver, books):
    notices = []
    gate = make_gate(on_change=lambda db, case: notices.append(case.deposit.deposit_ref))
    deliver(REVIEW, "a", **TRANSFER)
    books.pass_time(2 * DAY)
    assert by_two(gate.release).release_pending

    gate.handle(deposit("b", **TRANSFER, amount="250"))
    gate.sweep(early=True)

    case = gate.get("a")
    assert (standing(case), case.duplicate_of, case.release_pending) == (DUPLICATE, "b", False)
    assert kinds(gate)[-3:] == ["approvals_cancelled", "twin_changed", "duplicate"]
    assert (books.postings, notices) == ([], ["b"])


def test_a_twin_that_arrives_during_a_screening_does_not_delay_its_credit(gate, service, books):
    service.meanwhile = lambda: gate.handle(deposit("b", **TRANSFER))

    assert gate.handle(deposit("a", **TRANSFER)).state is State.CREDITED
    assert kinds(gate) == ["twin_changed", "decision"]


def test_each_change_is_written_to_the_open_and_void_twins(gate, deliver, service):
    deliver(CREDIT, "credited", **TRANSFER)
    for index, ref in enumerate("abcd", 1):
        deliver(CREDIT, ref, **TRANSFER | {"transfer_index": index})
    gate.void("a", **ANN)
    by_two(gate.reject, "b", pool="refunds")
    by_two(gate.rescreen, "c")
    service.answer = REJECT
    service.meanwhile = lambda: gate.void("c", **ANN)
    claim = gate._screener.claim("c")
    gate._screener.record(claim, gate._screener.decide(claim), None)

    later = ["b rejected", "c rescreened", "c voided", "c got_reject"]
    assert news(gate, "a") == ["b arrived", "c arrived", "d arrived", *later]
    assert news(gate, "b") == ["c arrived", "d arrived", "a voided"]
    assert news(gate, "d") == ["a voided", *later]
    assert news(gate, "credited") == []


def test_a_reject_and_an_adoption_are_written_to_twins(gate, deliver, service):
    deliver(503, "a", **TRANSFER)
    deliver(CREDIT, "b", **TRANSFER)
    service.answer = REJECT
    gate.sweep(early=True)
    for ref, state in (("c", "HELD"), ("d", "HELD"), ("d", "VOID")):
        gate.adopt(deposit(ref, tx_hash="0xcd"), state)

    assert (news(gate, "b"), news(gate, "c")) == (["a rejected"], ["d arrived", "d voided"])


def test_a_block_writes_each_of_its_changes_to_a_twin(gate, deliver):
    version = deliver(REVIEW, "a", **TRANSFER).version
    block = [deposit("b", **TRANSFER), deposit("a", **TRANSFER, memo="x"), deposit("c", **TRANSFER)]

    with pytest.raises(ExceptionGroup):
        gate.handle_many(block)

    case = gate.get("a")
    assert (case.cause, case.version) == ("CONFLICT", version + 3)
    assert news(gate, "a") == ["b arrived", "c arrived"]


def test_an_arrival_with_more_than_twenty_twins_writes_to_none(gate, deliver):
    for number in range(23):
        deliver(REVIEW, str(number), **TRANSFER | {"transfer_index": number})

    assert news(gate, "0") == [f"{number} arrived" for number in range(1, 21)]
    gate.void("22", **ANN)
    assert news(gate, "0")[-1] == "22 voided"


def test_an_entry_under_a_void_twin_is_adopted_by_that_twin(gate, deliver, books):
    deliver(400, "a", **TRANSFER)
    gate.void("a", **ANN)
    books.query("INSERT INTO postings VALUES ('a', '7351.25')")
    deliver(CREDIT, "b", **TRANSFER)
    by_two(gate.rescreen, "b")
    gate.sweep()
    assert gate.get("b").cause == "ALREADY_POSTED"

    by_two(gate.void, "b")
    by_two(gate.rescreen, "a")
    gate.sweep()
    assert gate.get("a").cause == "ALREADY_POSTED"
    gate.adopt(deposit("a", **TRANSFER), "CREDITED")

    assert (books.credited, list(gate.holds())) == (["a"], [])
    assert list(gate.reconcile(books.postings)) == []


@pytest.mark.parametrize("answer", [REJECT, CREDIT], ids=["rejected", "credited"])
def test_a_bulk_rescreen_skips_a_hold_whose_twin_is_booked(gate, deliver, service, books, answer):
    deliver(answer, "a", **TRANSFER)
    deliver(CREDIT, "b", **PERHAPS)
    by_two(gate.rescreen, "b")
    service.answer = REVIEW | {"reason_codes": ["MIXER"]}
    gate.sweep()
    gate.handle(deposit("alone"))
    service.answer = CREDIT

    assert [gate.rescreen(cause="MIXER", **who) for who in (ANN, BOB)] == [1, 1]
    gate.sweep()
    assert (gate.get("alone").state, standing(gate.get("b"))) == ("CREDITED", "HELD REVIEW MIXER")


def test_a_bulk_rescreen_approves_twins_one_at_a_time(gate, deliver, service):
    service.answer = REVIEW | {"reason_codes": ["MIXER"]}
    gate.handle(deposit("a", **TRANSFER))
    gate.handle(deposit("b", **PERHAPS))
    by_two(gate.rescreen, "b")
    gate.sweep()

    for who in (ANN, BOB):
        gate.rescreen(cause="MIXER", **who)

    assert (gate.get("a").round, gate.get("b").approvals) == (1, (("rescreen", "bob"),))


def test_a_sweep_waits_for_a_twins_lock_longer_than_a_callback_would(gate, deliver, service, books):
    if not books.is_postgres:
        pytest.skip("SQLite has no locks on rows")
    deliver(503, "a", **TRANSFER)
    deliver(CREDIT, "b", **TRANSFER)
    service.answer = REJECT
    is_locked = threading.Event()

    def keep_the_twin_locked():
        with books.store.transaction("write") as session:
            Transaction(session).get("b", lock=True)
            is_locked.set()
            time.sleep(1.5)

    books.at_once(keep_the_twin_locked, lambda: is_locked.wait() and gate.sweep(early=True))

    assert news(gate, "b") == ["a rejected"]


WAITS_FOR_US = """SELECT 1 FROM pg_locks
    WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"""


def race(books, monkeypatch, first, second):
    """Stop `first` at its first locked case until `second` waits for it. Return any deadlocks.

    The gate tries a deadlocked write again, so only its statements show that there was one.
    """
    deadlocks = []
    has_a_lock = threading.Event()
    run = Transaction._run

    def watched(tx, sql, values=()):
        try:
            rows = run(tx, sql, values)
        except Exception as error:
            if has_code(error, ("40P01",)):
                deadlocks.append(sql)
            raise
        if "FOR UPDATE" in sql and not has_a_lock.is_set():
            has_a_lock.set()
            eventually(lambda: run(tx, WAITS_FOR_US))
        return rows

    monkeypatch.setattr(Transaction, "_run", watched)
    results = books.at_once(first, lambda: has_a_lock.wait(60) and second())
    assert not any(isinstance(result, Exception) for result in results)
    return deadlocks


@pytest.mark.parametrize("second", ["REJECT", "void", "bulk requeue", "arrival"])
@pytest.mark.parametrize("first", ["REJECT", "void", "reject"])
def test_changes_to_twins_at_once_never_deadlock(gate, service, books, monkeypatch, first, second):
    if not books.is_postgres:
        pytest.skip("SQLite has one writer at a time")
    service.answer = 400
    gate.handle(deposit("a", **TRANSFER))
    gate.handle(deposit("b", **PERHAPS))
    by_two(gate.rescreen, "b")
    gate.sweep()
    gate.requeue(cause="HTTP_400", **ANN)
    service.answer = REJECT

    def job(kind, ref):
        if kind == "REJECT":
            claim = gate._screener.claim(ref)
            return partial(gate._screener.record, claim, gate._screener.decide(claim), None)
        return {
            "void": partial(gate.void, ref, **ANN),
            "reject": partial(gate.reject, ref, pool="refunds", **ANN),
            "bulk requeue": partial(gate.requeue, cause="HTTP_400", **ANN),
            "arrival": partial(gate.handle, deposit("c", **TRANSFER)),
        }[kind]

    assert race(books, monkeypatch, job(first, "b"), job(second, "a")) == []
    assert news(gate, "a")[2] == ("b voided" if first == "void" else "b rejected")

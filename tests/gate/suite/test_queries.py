import json
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from foreshock import NextStep
from foreshock.gate import EventKind, GateCause, Refused, State
from tests.gate.service import (
    ANN,
    CREDIT,
    DEGRADED,
    REJECT,
    REVIEW,
    TRANSFER,
    by_two,
    deposit,
    refs,
)


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr("foreshock.gate._db.queries.PAGE", 2)


@pytest.fixture
def mixed(deliver):
    deliver(503, "retry1")
    deliver(401, "alert")
    for ref in ("low", "high1", "novel", "severe", "high2", "high3"):
        deliver(REVIEW | {"risk_level": ref.rstrip("123")}, ref)
    deliver({"verdict": "HOLD"}, "absent")
    deliver(DEGRADED, "redecide")
    deliver(503, "retry2")
    deliver(CREDIT, "credited")
    deliver(REJECT, "rejected")


def test_holds_come_by_severity_and_then_by_age(gate, make_gate, mixed):
    others = "retry1 alert redecide retry2"

    assert refs(gate.holds()) == f"novel absent severe high1 high2 high3 low {others}"
    assert refs(gate.holds(next_step=NextStep.RETRY)) == "retry1 retry2"
    assert refs(gate.holds(cause="HTTP_401")) == "alert"
    assert refs(gate.holds(next_step="REVIEW", cause="HTTP_401")) == ""
    relevelled = make_gate(risk_levels=["novel", "high", "severe"]).holds(next_step="REVIEW")
    assert refs(relevelled) == "low absent severe high1 high2 high3 novel"


def test_each_hold_is_listed_once_while_people_act_on_them(gate, mixed):
    expected, seen = refs(gate.holds()), []

    for case in gate.holds():
        seen.append(case)
        if case.next_step is NextStep.REVIEW:
            by_two(gate.rescreen, case.deposit.deposit_ref)
        else:
            gate.void(case.deposit.deposit_ref, **ANN)

    assert refs(seen) == expected
    assert refs(gate.holds()) == "low high1 novel severe high2 high3 absent"


def test_the_summary_shows_age_and_a_dead_sweeper(gate, mixed, books):
    books.pass_time(-1000)
    assert [row.overdue for row in gate.summary()] == [0] * 4
    books.pass_time(2000)

    rows = gate.summary()

    assert [(row.next_step, row.cause, row.count) for row in rows] == [
        (NextStep.REVIEW, "RISK", 7),
        (NextStep.ALERT, "HTTP_401", 1),
        (NextStep.RETRY, "SERVER_ERROR", 2),
        (NextStep.REDECIDE, "LIST_STALE", 1),
    ]
    firsts = [gate.get(ref) for ref in ("low", "alert", "retry1", "redecide")]
    for row, first in zip(rows, firsts, strict=True):
        age = (datetime.now(UTC) - first.received_at).total_seconds()
        assert 1000 <= row.oldest <= age + 0.001
    wait = (firsts[1].due_at - firsts[1].received_at).total_seconds()
    assert (rows[0].overdue, rows[1].overdue) == (0, pytest.approx(rows[1].oldest - wait))


def test_events_are_exported_in_order_between_two_times(gate, deliver, books):
    for ref in "abcde":
        deliver(403, ref)
    gate.requeue(cause="HTTP_403", **ANN)
    # Old enough to export, and two events share each time.
    books.query("UPDATE foreshock_gate_events SET at = 1700000000.000001 + id / 2")

    events = list(gate.events())

    assert "".join(event.deposit_ref for event in events) == "abcdeabcde"
    assert events[0] == gate.history("a")[0]
    for middle in {event.at for event in events}:
        assert list(gate.events(until=middle)) == [each for each in events if each.at < middle]
        assert list(gate.events(since=middle)) == [each for each in events if each.at >= middle]
    assert list(gate.events(since=datetime.now(UTC) + timedelta(minutes=1))) == []


def test_an_export_that_a_credit_could_still_join_is_refused(make_gate, gate, books):
    exported = []

    def credit(db, deposit):
        books.credit(db, deposit)
        time.sleep(0.002)  # SQLite's clock counts milliseconds.
        until = datetime.now(UTC)
        try:
            exported.append((list(gate.events(until=until)), until))
        except ValueError as error:
            exported.append((str(error), until))

    assert make_gate(credit=credit).handle(deposit()).state is State.CREDITED

    ((refusal, until),) = exported
    assert "until must be at least 60 s in the past" in refusal
    # The event was stamped after the callback, however long that took.
    assert list(gate.events(since=until - timedelta(milliseconds=1))) == gate.history("a")
    assert list(gate.events(until=until - timedelta(seconds=61))) == []


def test_reconcile_finds_one_transfer_that_was_credited_under_two_refs(gate):
    others = {
        "first": {},
        "again": {"network": "eth-mainnet", "tx_hash": "AB12"},
        "next index": {"transfer_index": 1},
        "other recipient": {"to_address": "0xbeef"},
        "other hash": {"tx_hash": "0xcd"},
    }
    for ref, fields in others.items():
        gate.adopt(deposit(ref, **TRANSFER | fields), State.CREDITED)
    postings = [(ref, "7351.25") for ref in others]

    assert list(gate.reconcile(postings)) == [("again", "POSTED_TWICE")]
    assert list(gate.reconcile([*postings, postings[1]])) == [("again", "POSTED_TWICE")]


@pytest.mark.parametrize(
    ("posted", "findings"),
    [(["a"], []), (["b"], []), ([], [("a", "NOT_POSTED"), ("b", "NOT_POSTED")])],
)
def test_reconcile_is_clean_once_either_of_two_credits_is_reversed(gate, posted, findings):
    for ref in ("a", "b"):
        gate.adopt(deposit(ref, **TRANSFER), State.CREDITED)

    assert list(gate.reconcile((ref, "7351.25") for ref in posted)) == findings


def test_reconcile_sees_a_reject_that_the_transfer_got_under_another_ref(gate, service):
    gate.adopt(deposit("a", **TRANSFER), State.CREDITED)
    gate.adopt(deposit("b", **TRANSFER), State.HELD)
    service.answer = REJECT
    gate.sweep()

    assert list(gate.reconcile([("a", "7351.25")])) == [("a", "REJECTED_AFTER_CREDIT")]


def test_reconcile_finds_each_way_in_which_the_books_can_differ(gate, deliver, books):
    for ref in ("right", "twice", "wrong", "missing"):
        deliver(CREDIT, ref)
    for ref in ("released", "approved", "edited"):
        deliver(REVIEW, ref)
    by_two(gate.release, "released")
    gate.release("approved", **ANN)
    gate.adopt(deposit("adopted"), State.CREDITED)
    gate.handle(deposit("no amount", amount=None))
    books.query("UPDATE foreshock_gate_cases SET state = 'CREDITED' WHERE deposit_ref = 'edited'")
    posted = ["right", *["twice"] * 3, "released", "approved", "edited", "adopted", "unknown"]
    postings = [(ref, Decimal("7351.2500")) for ref in posted]

    findings = gate.reconcile(iter([*postings, ("wrong", "7351.26"), ("no amount", 5)]))

    assert {finding.deposit_ref: finding.problem for finding in findings} == {
        "twice": "POSTED_TWICE",
        "approved": "NOT_CLEARED",
        "edited": "NOT_CLEARED",
        "unknown": "NOT_CLEARED",
        "wrong": "WRONG_AMOUNT",
        "missing": "NOT_POSTED",
    }
    with pytest.raises(ValueError, match=r"a posting is \(deposit_ref, amount\)"):
        list(gate.reconcile([("7351.25", "right")]))


def test_credits_made_during_a_reconcile_are_no_findings(gate, deliver, books):
    def postings():
        deliver(CREDIT, "before the books are read")
        yield from books.postings
        deliver(CREDIT, "after")

    assert list(gate.reconcile(postings())) == []

    findings = gate.reconcile(books.postings)
    time.sleep(0.002)  # SQLite's clock counts milliseconds.
    deliver(CREDIT, "while the events are read")
    assert list(findings) == []


def test_kinds_and_causes_are_stored_and_shown_as_plain_text(gate, deliver, books):
    delivered = deliver(REVIEW, "a")
    gate.note("a", **ANN)
    _, note = gate.history("a")

    assert books.query("SELECT cause FROM foreshock_gate_cases") == [("RISK",)]
    stored = books.query("SELECT kind FROM foreshock_gate_events ORDER BY id")
    assert stored == [("decision",), ("note",)]
    assert note.kind is EventKind.NOTE
    assert (note.kind, f"{note.kind}", json.dumps(note.kind)) == ("note", "note", '"note"')
    assert repr(delivered.cause) == repr(gate.get("a").cause) == "'RISK'"


def test_a_cause_may_be_given_as_a_member_of_the_enum(gate, deliver):
    deliver(REVIEW, "a")

    assert refs(gate.holds(cause=GateCause.RISK)) == "a"
    with pytest.raises(Refused, match="can't rescreen 'RISK': "):
        gate.rescreen(cause=GateCause.RISK, **ANN)


def test_an_event_of_an_unknown_kind_still_opens(gate, deliver, books):
    deliver(REVIEW, "a")
    books.query(
        "INSERT INTO foreshock_gate_events (deposit_ref, at, kind, record) "
        "VALUES ('a', 1, 'from_a_later_release', '{}')"
    )

    assert [event.kind for event in gate.history("a")] == ["decision", "from_a_later_release"]
    assert [event.kind for event in gate.events()] == ["from_a_later_release", "decision"]
    assert list(gate.reconcile([])) == []

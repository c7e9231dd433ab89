"""What each state that 0.2.0 can leave becomes. Django's tests run these too."""

import json
from contextlib import closing

import attrs
import pytest

from foreshock import Deposit, idempotency_key
from foreshock.gate import Refused
from foreshock.gate._row import Transfer
from foreshock.gate._rules.transfers import transfer_of
from tests.gate import stored
from tests.gate.books import SQLAlchemyBooks
from tests.gate.service import ANN, BOB, REJECT, REVIEW, by_two, kinds, standing

KEPT = "id, deposit_ref, request, tx_key, transfer_index, received_at, reviewed_at, risk_level, "
KEPT += "pool, coverage_degraded, adopted_as"

# What each case waits as, what is known of its round, whether it is due, and its new events.
# This pins the migration: it must give the same in every later release.
WAITING = {
    "review": "REVIEW READ",
    "review_half_released": "REVIEW READ",
    "review_half_rescreened": "REVIEW READ",
    "credit_with_caveat": "REVIEW READ",
    "verdict_stale": "STOPPED READ upgrade approvals_cancelled",
    "odd_reasons": "STOPPED READ upgrade",
    "fail_closed": "STOPPED READ upgrade",
    "partly_degraded": "STOPPED READ",
    "cut_short": "STOPPED READ upgrade",
    "redacted": "STOPPED READ upgrade",
    "late_same_review": "REVIEW READ",
    "late_other_review": "STOPPED READ upgrade",
    "late_only_review": "STOPPED UNREAD due upgrade",
    "worker_died": "DUE UNREAD due",
    "lost_credit": "DUE UNREAD due",
    "lost_reject": "DUE UNREAD due",
    "degraded": "DUE UNASKED due",
    "rescreened": "DUE UNASKED due",
    "http_400": "DUE READ",
    "http_401": "DUE UNREAD due",
    "http_403": "DUE UNREAD due",
    "http_409": "DUE UNREAD due",
    "requeued_400": "DUE UNREAD due",
    "stored_500": "STORED_FAULT READ",
    "stored_403": "STORED_FAULT READ upgrade",
    "stored_409": "DUE UNREAD due",
    "stored_429": "DUE UNREAD due",
    "unposted": "DUE UNREAD due",
    "unrouted": "UNROUTED REJECT due",
    "unrouted_by_hand": "UNROUTED READ due",
    "void_review": "VOID READ",
    "void_400": "VOID READ",
    "void_requeued": "VOID UNREAD due",
    "void_unread": "VOID UNREAD due",
    "void_rejected": "VOID REJECT",
    "adopted": "STOPPED UNREAD due",
    "adopted_rescreened": "STOPPED UNREAD due upgrade",
    "adopted_voided": "VOID UNREAD due",
    "adopted_rescreened_void": "VOID UNREAD due upgrade",
    "adopted_void": "VOID UNASKED",
    "label_twin": "IN_DOUBT UNREAD due upgrade duplicate",
    "index_held": "IN_DOUBT READ upgrade approvals_cancelled duplicate",
    "base64_twin": "IN_DOUBT READ upgrade duplicate",
    "both_held_first": "IN_DOUBT UNREAD due upgrade duplicate",
    "both_held_second": "IN_DOUBT UNREAD due upgrade duplicate",
    "original": "REVIEW READ",
    "duplicate": "IN_DOUBT UNASKED",
    "unrouted_twin": "IN_DOUBT REJECT upgrade duplicate",
    "unrouted_first": "UNROUTED REJECT due",
    "unrouted_second": "IN_DOUBT REJECT upgrade duplicate",
    "outage_original": "IN_DOUBT UNREAD due upgrade duplicate",
    "mistake": "VOID READ",
    "correction": "IN_DOUBT UNASKED upgrade duplicate",
    "neighbour": "DUE UNREAD due",
}
# The rounds in which the service has stored a REJECT that 0.2.0 never read.
UNREAD_REJECTS = {
    "worker_died": 0,
    "lost_reject": 0,
    "void_unread": 0,
    "adopted_rescreened": 1,
    "both_held_second": 0,
}


@pytest.fixture
def old_url(database_url):
    stored.load(database_url, stored.dump_for(database_url, "v1"), stored.EVERY_STATE)
    return database_url


@pytest.fixture
def books(old_url):
    with closing(SQLAlchemyBooks(old_url)) as opened:
        opened.migrate = opened.store.create_tables
        yield opened


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr("foreshock.gate._migrations.schema2.PAGE", 7)
    monkeypatch.setattr("foreshock.gate._migrations.schema2._SMALL_PAGE", 1)


def test_every_case_comes_across_whole_and_waits_safely(old_url, books):
    cases = stored.rows(old_url, "foreshock_gate_cases", KEPT)
    events = stored.rows(old_url, "foreshock_gate_events")

    books.migrate()

    assert stored.rows(old_url, "foreshock_gate_cases", KEPT) == cases
    all_events = stored.rows(old_url, "foreshock_gate_events")
    assert all_events[: len(events)] == events
    waiting = {}
    columns = "deposit_ref, hold_kind, answer, due_at, screened_at"
    for ref, kind, answer, due_at, date in stored.rows(old_url, "foreshock_gate_cases", columns):
        added = [event[3] for event in all_events[len(events) :] if event[1] == ref]
        assert date is None
        if kind or due_at or added:
            waiting[ref] = " ".join([kind, answer, *(["due"] if due_at else []), *added])
    assert waiting == WAITING
    columns = ", ".join(["request", *attrs.fields_dict(Transfer)])
    for request, *keys in stored.rows(old_url, "foreshock_gate_cases", columns):
        assert tuple(keys) == attrs.astuple(transfer_of(Deposit.from_json(request)))


def test_what_people_had_begun_stands_unless_the_case_has_changed(old_url, books, gate):
    books.migrate()

    assert {case.deposit.deposit_ref for case in gate.holds() if case.approvals} == {
        "review_half_released",
        "review_half_rescreened",
        "stored_500",
        "adopted",
        "duplicate",
    }
    *_, upgrade, cancelled, duplicate = gate.history("index_held")
    was = {"state": "HELD", "next_step": "REVIEW", "cause": "RISK", "round": 0}
    assert upgrade.record["was"] == was
    assert cancelled.record == {"approvals": [{"action": "release", "operator": "ann"}]}
    assert duplicate.record == {"duplicate_of": "index_credited"}
    with pytest.raises(Refused, match="changed since"):
        gate.void("index_held", **ANN, version=2)
    assert gate.options("unrouted")["reject"].people == 2
    assert gate.options("unrouted_by_hand")["reject"].people == 1
    with pytest.raises(Refused, match="worked on"):
        gate.adopt(gate.get("adopted_rescreened").deposit, "CREDITED")
    assert standing(gate.adopt(gate.get("adopted").deposit, "VOID")) == "VOID NONE ADOPTED"


def test_only_a_case_that_never_waited_gets_a_first_notice(books, make_gate, service):
    books.migrate()
    heard = []
    service.answer = 503
    gate = make_gate(on_change=lambda db, case: heard.append(case.deposit.deposit_ref))
    others = "deposit_ref NOT IN ('worker_died', 'lost_credit')"
    books.query(f"UPDATE foreshock_gate_cases SET due_at = NULL WHERE {others}")

    assert (gate.sweep(early=True), heard) == (2, ["worker_died"])


def test_every_case_can_be_worked_to_its_end_with_each_transfer_booked_once(
    books, make_gate, service
):
    gate = make_gate(require_sender=False)  # The fixture's deposits name none.
    books.migrate()
    credited_before = set(books.credited)
    for ref, round in UNREAD_REJECTS.items():
        service.stored[idempotency_key(ref, round)] = REJECT | {"deposit_ref": ref}
    # A release is confirmed by the same review, whatever the order of its codes.
    service.answers["review"] = REVIEW | {"reason_codes": ["EXPOSURE", "MIXER"]}
    service.answers["review_half_released"] = REVIEW

    gate.sweep(per_second=1000, early=True)
    for ref in ("review", "credit_with_caveat", "late_same_review"):
        assert by_two(gate.release, ref).release_pending
    gate.release("review_half_released", **BOB)
    gate.requeue("http_400", **ANN)
    gate.rescreen("stored_500", **BOB)
    gate.rescreen("review_half_rescreened", **BOB)
    stopped = [ref for ref, waits in WAITING.items() if waits.startswith("STOPPED")]
    stopped.remove("adopted_rescreened")
    for ref in (*stopped, "stored_403", "correction"):
        by_two(gate.rescreen, ref)
    by_two(gate.reject, "both_held_second", pool="quarantine")
    for ref in ("label_twin", "base64_twin", "both_held_first", "duplicate", "outage_original"):
        assert gate.options(ref)["rescreen"].refusal
    for case in list(gate.holds(cause="DUPLICATE_TRANSFER")):
        gate.void(case.deposit.deposit_ref, **ANN)
    # Only now, because voiding its twin would have sent the release back to people.
    assert by_two(gate.release, "original").release_pending
    gate.sweep(per_second=1000, early=True)

    assert (list(gate.holds()), gate.sweep(early=True)) == ([], 0)
    rejected = {"worker_died", "lost_reject", "adopted_rescreened", "both_held_second"}
    rejected |= {"unrouted", "unrouted_by_hand", "unrouted_first", "rejected_duplicate"}
    assert sorted(ref for ref, _ in books.routed) == sorted(rejected)
    real = {ref for ref, waits in WAITING.items() if not waits.startswith(("VOID", "IN_DOUBT"))}
    assert books.credited == sorted(credited_before | real - rejected | {"correction"})
    # 0.2.0 had credited this one, though its twin got a REJECT.
    findings = gate.reconcile(books.postings)
    assert list(findings) == [("routed_twin_credited", "REJECTED_AFTER_CREDIT")]
    assert kinds(gate, "review")[-2:] == kinds(gate, "review_half_released")[-2:]
    assert kinds(gate, "review")[-2:] == ["decision", "release"]
    assert "never screened again" in gate.options("void_unread")["rescreen"].refusal


def test_old_cases_are_found_and_have_twins(books, gate):
    books.migrate()
    old = json.loads(gate.get("label_credited").deposit.to_json())

    again = gate.handle(Deposit(**old | {"deposit_ref": "again", "network": "mainnet"}))

    assert again.duplicate_of == "label_credited"
    assert len(list(gate.find(from_address="0xf00d"))) == 19
    assert len(list(gate.find(customer_ref="cus_1"))) == 62

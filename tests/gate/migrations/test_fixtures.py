"""Databases of each schema version open whole. Never edit a file in `fixtures/`.

The gate wrote them, and their times were then moved back, so that every scheduled case is due.
Django's tests run these too.
"""

from contextlib import closing

import pytest

from foreshock.gate import ConflictingDeposit
from tests.gate import stored
from tests.gate.books import SQLAlchemyBooks
from tests.gate.service import ANN, BOB, DUPLICATE, LOST, REVIEW, by_two, deposit, kinds, standing

# Each case's standing, round and events.
V1 = {
    "credited": "CREDITED NONE None 0 decision",
    "duplicate": "HELD REVIEW DUPLICATE_TRANSFER 0 duplicate",
    "rejected": "REJECTED NONE RISK 0 decision routed",
    "unrouted": "REJECTED ROUTE RISK 0 decision callback_failed",
    "unposted": "HELD ALERT CALLBACK_FAILED 0 unposted_decision callback_failed",
    "released": "CREDITED NONE RISK 0 decision approval release",
    "approved": "HELD REVIEW RISK 0 decision approval",
    "rescreened": "HELD RETRY UNDECIDED 1 decision approval rescreen",
    "degraded": "HELD REDECIDE COVERAGE_BLIND_SPOT 1 decision",
    "outage": "HELD RETRY SERVER_ERROR 0 decision",
    "stored_fault": "HELD ALERT SERVER_ERROR 0 decision",
    "void": "VOID NONE UNDECIDED 0 void late_decision",
    "adopted": "HELD REVIEW ADOPTED 2 adopt",
}
V2 = {
    "credited": "CREDITED NONE None 0 decision",
    "duplicate": "HELD REVIEW DUPLICATE_TRANSFER 0 duplicate",
    "rejected": "REJECTED NONE RISK 0 decision routed",
    "unrouted": "REJECTED ROUTE RISK 0 decision callback_failed",
    "unposted": "HELD ALERT CALLBACK_FAILED 0 unposted_decision callback_failed",
    "released": "CREDITED NONE RISK 0 decision approval release",
    "approved": "HELD REVIEW RISK 0 decision approval note",
    "confirming": "HELD RETRY UNDECIDED 1 decision approval release_approved",
    "withdrawn": "HELD REVIEW WITHDRAWN 1 decision approval release_approved withdraw",
    "stopped": "HELD REVIEW UNRECOGNIZED 0 decision",
    "degraded": "HELD REDECIDE COVERAGE_BLIND_SPOT 1 decision",
    "undated": "HELD REDECIDE UNDATED 2 stale_decision stale_decision",
    "outage": "HELD RETRY SERVER_ERROR 0 decision",
    "one_409": "HELD RETRY HTTP_409 0 decision",
    "refused": "HELD ALERT HTTP_400 0 decision",
    "stored_fault": "HELD ALERT SERVER_ERROR 0 decision",
    "conflict": "HELD REVIEW CONFLICT 0 decision conflict",
    "redelivered": "HELD REVIEW REDELIVERED 0 decision void redelivered",
    "void": "VOID NONE SERVER_ERROR 0 decision void",
    "already_posted": "HELD ALERT ALREADY_POSTED 0 unposted_decision already_posted",
    "adopted": "HELD REVIEW ADOPTED 2 adopt",
}
VOIDS = {
    "lost": "VOID NONE RISK",
    "lost_twin": "VOID NONE DUPLICATE_TRANSFER",
    "last": "VOID NONE RISK",
    "last_twin": DUPLICATE,
    "confirming": "HELD RETRY UNDECIDED",
    "confirming_twin": DUPLICATE,
    "undone": DUPLICATE,
    "undone_twin": "VOID NONE DUPLICATE_TRANSFER",
    "stoppable": "HELD RETRY UNDECIDED",
    "stoppable_twin": "VOID NONE DUPLICATE_TRANSFER",
    "approved": "HELD REVIEW RISK",
    "approved_twin": DUPLICATE,
    "paid": "CREDITED NONE None",
    "paid_twin": "HELD REVIEW MIXER",
    "withdrawn": "HELD REVIEW WITHDRAWN",
    "rejected": "REJECTED NONE RISK",
    "no_sender": "HELD REVIEW NO_SENDER",
    "outage": "HELD RETRY SERVER_ERROR",
    "bad_key": "HELD ALERT HTTP_401",
    "degraded": "HELD REDECIDE LIST_STALE",
    "stored_fault": "HELD ALERT SERVER_ERROR",
    "unposted": "HELD ALERT CALLBACK_FAILED",
    "unrouted": "REJECTED ROUTE RISK",
    "already_posted": "HELD ALERT ALREADY_POSTED",
}


@pytest.fixture
def books(version, database_url):
    stored.load(database_url, stored.dump_for(database_url, f"v{version}"))
    with closing(SQLAlchemyBooks(database_url)) as opened:
        opened.store.create_tables()
        yield opened


def described(gate, refs):
    cases = {ref: gate.get(ref) for ref in refs}
    return {
        ref: " ".join([standing(case), str(case.round), *kinds(gate, ref)])
        for ref, case in cases.items()
    }


@pytest.mark.parametrize("version", [1])
def test_version_1_has_every_case_and_event(gate, books):
    assert described(gate, V1) == V1
    transfer = {"network": "ethereum", "tx_hash": "0xAB12", "transfer_index": 3}
    odd = deposit("credited", **transfer, asset="TKN\0", memo="é🦊", extra={"tag": 1.0})
    assert gate.handle(odd).deposit == odd
    assert gate.get("degraded").coverage_degraded
    assert list(gate.reconcile(books.postings)) == []


@pytest.mark.parametrize("version", [1])
def test_work_goes_on_where_version_1_left_it(gate, books):
    assert gate.release("approved", **BOB).release_pending
    assert gate.rescreen("stored_fault", **ANN).approvals == (("rescreen", "ann"),)
    gate.sweep(per_second=100)

    finished = {"approved", "degraded", "outage", "rescreened", "unposted"}
    assert books.credited == sorted({"credited", "released"} | finished)
    assert ("unrouted", "quarantine") in books.routed
    assert kinds(gate, "adopted") == ["adopt", "kept_decision"]
    assert gate.handle(deposit("new", tx_hash="0xab12")).duplicate_of == "credited"
    gate.handle(deposit("newer", tx_hash="5KtP"))
    assert "rejected as 'void'" in gate.options("newer")["rescreen"].refusal


@pytest.mark.parametrize("version", [2])
def test_version_2_has_every_case_and_event(gate, books):
    assert described(gate, V2) == V2
    assert gate.get("credited").deposit.memo == "é🦊"
    assert gate.get("approved").approvals == (("release", "ann"),)
    assert gate.get("approved").screened_at == gate.get("approved").received_at
    assert gate.get("confirming").release_pending
    assert gate.get("degraded").coverage_degraded
    assert gate.options("unrouted")["reject"].people == 2
    assert list(gate.reconcile(books.postings)) == [("already_posted", "NOT_CLEARED")]


@pytest.mark.parametrize("version", [2])
def test_the_digests_of_version_2_still_match(gate):
    found = gate.find(tx_hash="ab" * 32, customer_ref="cus_1", from_address="0xFEEDC0DE")
    assert [case.deposit.deposit_ref for case in found] == ["duplicate", "credited"]
    # Each is a twin by other keys: the recipient and amount, and then the labels and index.
    paid = deposit("paid", tx_hash="ab" * 32, to_address="0xc0ffee", network="other")
    labels = {"network": "Ethereum", "asset": "tkn\0", "transfer_index": 3}
    labelled = deposit("labelled", tx_hash="ab" * 32, amount="1", **labels)
    assert [gate.handle(each).duplicate_of for each in (paid, labelled)] == ["credited"] * 2
    with pytest.raises(ConflictingDeposit):
        gate.handle(deposit("conflict", amount="1"))
    assert kinds(gate, "conflict").count("conflict") == 1


@pytest.mark.parametrize("version", [2])
def test_each_case_of_version_2_can_be_worked_to_its_end(gate, books, service):
    service.answers["confirming"] = REVIEW | {"reason_codes": ["EXPOSURE", "MIXER"]}
    gate.release("approved", **BOB)
    gate.requeue("refused", **ANN)
    gate.sweep(per_second=1000)
    for ref in ("withdrawn", "stopped", "stored_fault", "conflict", "redelivered", "adopted"):
        by_two(gate.rescreen, ref)
    gate.void("duplicate", **ANN)
    gate.adopt(deposit("already_posted"), "CREDITED")
    gate.sweep(per_second=1000)

    assert (list(gate.holds()), gate.sweep(early=True)) == ([], 0)
    assert sorted(books.routed) == [("rejected", "quarantine"), ("unrouted", "quarantine")]
    assert books.credited == sorted(V2.keys() - {"rejected", "unrouted", "duplicate", "void"})
    assert kinds(gate, "confirming")[-2:] == ["decision", "release"]
    assert list(gate.reconcile(books.postings)) == []


@pytest.fixture
def more_states(books, database_url):
    stored.load(database_url, stored.MORE_STATES)


@pytest.mark.parametrize("version", [2])
def test_an_old_failure_counts_only_if_version_2_kept_asking(gate, service, more_states):
    service.answer = 403
    gate.void("outage_then_403", **ANN)
    gate.sweep(per_second=1000)

    assert gate.options("correction")["rescreen"].refusal is None
    assert "a sweep must read it" in gate.options("outage_then_403")["rescreen"].refusal


@pytest.mark.parametrize("version", [2])
def test_what_version_2_stranded_can_be_worked_to_its_end(gate, books, service, more_states):
    service.answers |= {"firewalled": 403, "always_slow": LOST}
    by_two(gate.rescreen, "correction")
    gate.requeue("outage_then_403", **ANN)
    by_two(gate.void, "entry_under_twin")
    by_two(gate.rescreen, "void_with_entry")
    assert [twin.deposit.deposit_ref for twin in gate.twins("hex")] == ["base58"]
    gate.void("hex", **BOB)
    for _ in range(4):
        gate.sweep(per_second=1000, early=True)
    assert standing(gate.get("no_sender")) == "HELD REVIEW NO_SENDER"
    by_two(gate.release, "no_sender")
    gate.adopt(gate.get("void_with_entry").deposit, "CREDITED")
    gate.adopt(deposit("routed_by_hand"), "REJECTED")

    before = {"no_sender_credited", "base58", "void_with_entry"}
    waited = {"correction", "always_slow", "outage_then_403", "no_sender", "no_sender_released"}
    assert books.credited == sorted(before | waited | {"late_credit", "worker_died", "unasked"})
    assert (list(gate.holds()), list(gate.reconcile(books.postings))) == ([], [])
    assert "never screened again" in gate.options("void_rejected")["rescreen"].refusal


@pytest.fixture
def voids(books, database_url):
    stored.load(database_url, stored.VOIDS)


@pytest.mark.parametrize("version", [2])
def test_stored_twins_follow_the_rules_for_a_void(gate, books, voids):
    assert {ref: standing(gate.get(ref)) for ref in VOIDS} == VOIDS

    for ref in ("last_twin", "stoppable"):
        assert gate.void(ref, **BOB).approvals == (("void", "bob"),)
    assert gate.rescreen(cause="MIXER", **BOB) == 0
    gate.sweep(per_second=1000)

    assert (standing(gate.get("stoppable")), "stoppable" in books.credited) == (DUPLICATE, False)


@pytest.mark.parametrize("version", [2])
def test_each_stored_transfer_with_a_void_twin_can_be_booked_once(gate, books, service, voids):
    service.answers = dict.fromkeys(("confirming", "stoppable", "approved"), REVIEW)
    for ref in ("confirming_twin", "approved_twin", "paid_twin"):
        gate.void(ref, **ANN)
    gate.release("approved", **BOB)
    by_two(gate.release, "no_sender")
    gate.adopt(deposit("already_posted"), "CREDITED")
    for ref in ("lost", "last_twin", "undone", "withdrawn", "stored_fault"):
        by_two(gate.rescreen, ref)
    gate.sweep(per_second=1000)

    void = {ref for ref in VOIDS if ref.endswith("_twin")} ^ {"last", "last_twin"}
    assert books.credited == sorted(VOIDS.keys() - void - {"rejected", "unrouted"})
    assert sorted(books.routed) == [("rejected", "quarantine"), ("unrouted", "quarantine")]
    assert (list(gate.holds()), list(gate.reconcile(books.postings))) == ([], [])

"""Databases of each schema version open whole. Never edit a file in `fixtures/`.

The gate wrote them, and their times were then moved back, so that every scheduled case is due.
Django's tests run these too.
"""

from contextlib import closing

import pytest

from tests.gate import stored
from tests.gate.books import SQLAlchemyBooks
from tests.gate.service import ANN, BOB, deposit, kinds, standing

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

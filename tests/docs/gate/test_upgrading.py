"""The page's programs, on databases that 0.2.0 and 0.3.0 wrote.

`tests/gate/migrations/test_upgrade.py` runs its Alembic blocks.
"""

import json
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from foreshock import Client, Deposit, idempotency_key
from foreshock.gate import Gate
from tests.gate import stored
from tests.gate.books import SQLAlchemyBooks
from tests.gate.service import ANN, BOB
from tests.support.docs import blocks

PAGE = "docs/gate/upgrading.md"


def program(word):
    (found,) = [block for block in blocks(PAGE, "python") if word in block]
    return found


def deposit(ref, **fields):
    usual = {"from_address": "0x71c7", "asset": "ETH", "amount": "1", "customer_ref": "c"}
    return Deposit(ref, **usual | fields)


@pytest.fixture
def upgraded(database_url, sandbox, monkeypatch):
    """Returns a function that loads an old database, and makes its gate that of `myledger`."""
    with closing(SQLAlchemyBooks(database_url)) as books:

        def load(schema, *more):
            files = [stored.FIXTURES / name for name in more]
            stored.load(database_url, stored.dump_for(database_url, schema), *files)
            books.store.create_tables()
            client = sandbox.client(timeout=50)
            gate = Gate(client, books.store, **books.callbacks)
            ledger = SimpleNamespace(gate=gate, client=client, books=books)
            monkeypatch.setitem(sys.modules, "myledger", ledger)
            return ledger

        yield load


@pytest.fixture
def printed_by(capsys):
    def run(word):
        exec(program(word), {})
        return capsys.readouterr().out.splitlines()

    return run


# From 0.3.0, whose own code stored and booked the cases in v2.faults.sql


def test_each_credited_twin_of_0_3_0_is_listed_once(upgraded, printed_by):
    ledger = upgraded("v2", "v2.faults.sql")

    assert list(ledger.gate.reconcile(ledger.books.postings)) == []
    assert printed_by("is credited, and its twin") == [
        "spelling_a is credited, and its twin spelling_b is CREDITED",
        "rounded_a is credited, and its twin rounded_b is CREDITED",
        "rejected_b is credited, and its twin rejected_a is REJECTED",
        "form_a is credited, and its twin form_b is CREDITED",
        "corrected_a is credited, and its twin corrected_b is HELD",
        "one_waits_a is credited, and its twin one_waits_b is HELD",
    ]


def test_a_correction_that_came_too_late_is_listed_even_if_it_was_voided(upgraded, printed_by):
    upgraded("v2", "v2.faults.sql").gate.void("corrected_b", **ANN)

    lines = printed_by("is credited, and its twin")

    assert "corrected_a is credited, and its twin corrected_b is VOID" in lines


def test_once_the_listed_duplicates_are_void_the_first_sweep_credits_the_rest(upgraded, printed_by):
    ledger = upgraded("v2", "v2.faults.sql")
    before = set(ledger.books.credited)

    assert printed_by("is held, and its twin") == [
        "one_waits_b is held, and its twin one_waits_a is CREDITED",
        "both_wait_a is held, and its twin both_wait_b is HELD",
        "both_wait_b is held, and its twin both_wait_a is HELD",
    ]
    for ref in ("one_waits_b", "both_wait_b"):
        ledger.gate.void(ref, **ANN)
    assert printed_by("is held, and its twin") == [
        "both_wait_a is held, and its twin both_wait_b is VOID"
    ]
    ledger.gate.sweep(early=True, per_second=1000, seconds=300)

    assert set(ledger.books.credited) - before == {"both_wait_a"}


def test_the_first_sweep_holds_the_twins_that_0_3_0_missed(upgraded):
    ledger = upgraded("v2", "v2.faults.sql")
    before = set(ledger.books.credited)

    ledger.gate.sweep(early=True, per_second=1000, seconds=300)

    assert set(ledger.books.credited) - before == {"both_wait_a"}
    for ref in ("one_waits_b", "both_wait_b"):
        assert ledger.gate.get(ref).cause == "DUPLICATE_TRANSFER"


def test_the_rejections_that_no_route_has_booked_are_listed(upgraded, printed_by, sandbox):
    ledger = upgraded("v2")
    books, before = ledger.books, printed_by("was never routed")
    sandbox.play("reject")

    Gate(ledger.client, books.store, credit=books.credit, posted=books.posted).handle(
        deposit("old")
    )
    ledger.gate.handle(deposit("new"))

    assert printed_by("was never routed") == [*before, "old was never routed: 1 ETH to quarantine"]
    assert ("new", "quarantine") in books.routed
    assert not {line.split()[0] for line in before} & {ref for ref, _ in books.routed}


def test_a_transfer_whose_cases_were_all_voided_is_listed(upgraded, printed_by):
    gate = upgraded("v2", "v2.faults.sql").gate
    gate.void("both_wait_a", **ANN)
    assert printed_by("are all void") == []

    gate.void("both_wait_b", **BOB)

    assert printed_by("are all void") == [
        "both_wait_a and its twins are all void",
        "both_wait_b and its twins are all void",
    ]


def test_the_credits_with_no_sender_or_with_nested_reasons_are_listed(upgraded, printed_by):
    ledger = upgraded("v2", "v2.faults.sql")
    ledger.books.query(
        "UPDATE foreshock_gate_events SET record = replace(record, '[]}', '[') "
        "WHERE deposit_ref = 'alone'"
    )

    assert printed_by("has_reasons") == [
        "alone had an answer that wasn't stored whole",
        "no_sender had no sender",
        "blank_sender had no sender",
        "nested had reasons in its answer",
    ]


# From 0.2.0


def deliver_again(deposits):
    names = {}
    exec(program("def deliver_again"), names)
    names["deliver_again"](deposits)


def test_delivering_the_feed_again_finds_a_lost_deposit_and_reopens_no_void(
    upgraded, database_url, capsys
):
    gate = upgraded("v1", stored.EVERY_STATE.name).gate
    refs = [ref for (ref,) in stored.rows(database_url, "foreshock_gate_cases", "deposit_ref")]
    before = [gate.get(ref) for ref in refs]
    voids = [case.deposit.deposit_ref for case in before if case.state == "VOID"]

    deliver_again([*(case.deposit for case in before), deposit("lost")])

    assert [gate.get(ref) for ref in refs] == before
    assert "void_review" in voids
    assert capsys.readouterr().out.splitlines() == [
        *(f"{ref} is void, and was left out" for ref in voids),
        "lost was missing, and is now CREDITED",
    ]


def test_a_correction_that_comes_before_the_first_sweep_stops_the_credit(upgraded, capsys):
    ledger = upgraded("v1")
    gate = ledger.gate
    corrected = Deposit(**json.loads(gate.get("outage").deposit.to_json()) | {"amount": "1"})

    deliver_again([corrected])
    gate.sweep(per_second=1000, seconds=300)

    assert capsys.readouterr().out == "'outage' came before with other fields (amount)\n"
    assert (gate.get("outage").cause, ledger.books.credited.count("outage")) == ("CONFLICT", 0)


@pytest.mark.parametrize("offset", ["+00:00", ""])
def test_the_checks_find_each_wrong_credit_of_0_2_0_right_after_the_upgrade(
    upgraded, printed_by, monkeypatch, offset
):
    ledger = upgraded("v1", "v1.faults.sql")
    gate = ledger.gate
    service = gate.history("f_replay")[0].record["service"]
    findings = list(gate.reconcile(ledger.books.postings))
    for ref in ("later", "its twin"):
        gate.handle(deposit(ref, tx_hash="0xab"))
    upgraded_at = gate.history("later")[0].at.replace(tzinfo=None)
    monkeypatch.setattr(sys, "argv", ["check.py", upgraded_at.isoformat() + offset])

    def check(url):
        with Client(url, "unused") as ledger.client:
            return printed_by("sys.argv")

    assert findings == [
        ("f_unposted", "NOT_POSTED"),
        ("f_twice_b", "POSTED_TWICE"),
        ("f_pool_a", "REJECTED_AFTER_CREDIT"),
    ]
    assert check(f"{service}/") == [
        "f_twice_a has the twin f_twice_b CREDITED",
        "f_twice_b has the twin f_twice_a CREDITED",
        "f_index_a has the twin f_index_b CREDITED",
        "f_index_b has the twin f_index_a CREDITED",
        "f_pool_a has the twin f_pool_b REJECTED",
        "f_pool_b has the twin f_pool_a CREDITED",
        "f_stale was released",
        "f_replay may have had an old or unread verdict",
        "f_adopted may have had an old or unread verdict",
    ]
    assert f"f_unposted was screened by {service}" in check("https://screening.example")


def test_the_pages_posted_keeps_an_old_entry_from_being_booked_again(database_url, sandbox):
    stored.load(database_url, stored.dump_for(database_url, "v1"))
    names = {"sa": sa, "entries": sa.table("postings", sa.column("ref"), sa.column("amount"))}
    exec(program("def posted"), names)
    with closing(SQLAlchemyBooks(database_url)) as books, sandbox.client(timeout=50) as client:
        books.query("INSERT INTO postings VALUES ('unposted', '7351.25')")
        books.store.create_tables()
        gate = Gate(client, books.store, credit=books.credit, posted=names["posted"])

        gate.sweep(per_second=1000, seconds=300)

        assert gate.get("unposted").cause == "ALREADY_POSTED"
        assert books.credited.count("unposted") == books.credited.count("outage") == 1


# From a ledger without the gate


def test_an_earlier_ledger_is_adopted_and_only_its_hold_is_screened(myledger, sandbox):
    gate = myledger.gate
    statuses = ["paid", "blocked", "waiting", "cancelled"]
    old = [{"request": deposit(each).to_json(), "status": each} for each in statuses]
    with myledger.engine.begin() as db:
        db.exec_driver_sql("CREATE TABLE old_deposits (request TEXT, status TEXT, round INTEGER)")
        db.execute(sa.text("INSERT INTO old_deposits VALUES (:request, :status, 2)"), old)
        myledger.credit(db, deposit("paid"))

    for _ in range(2):  # As after an interruption.
        exec(program("gate.adopt"), {})
    for ref in ("paid", "blocked", "waiting"):
        gate.handle(deposit(ref))
    assert [gate.get(ref).state for ref in statuses] == ["CREDITED", "REJECTED", "HELD", "VOID"]
    assert sandbox.requests == []

    gate.sweep(seconds=300)
    for person in (ANN, BOB):
        gate.rescreen(cause="ADOPTED", **person)
    gate.sweep(seconds=300)

    keys = [request.idempotency_key for request in sandbox.requests]
    assert keys == [idempotency_key("waiting", 2), idempotency_key("waiting", 3)]
    with myledger.engine.connect() as db:
        postings = [(row.ref, row.amount) for row in db.execute(myledger.entries.select())]
    assert (sorted(dict(postings)), list(gate.reconcile(postings))) == (["paid", "waiting"], [])

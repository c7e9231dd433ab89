"""The page's programs, on databases that 0.2.0 and the example ledger of 0.1.0 wrote.

`tests/gate/test_upgrade.py` runs its Alembic blocks.
"""

import json
import sys
from contextlib import closing
from datetime import timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from examples.ledger import Ledger
from foreshock import Client, Deposit, idempotency_key
from foreshock.gate import ConflictingDeposit, Gate
from tests.gate import stored
from tests.gate.books import SQLAlchemyBooks
from tests.support import ROOT
from tests.support.docs import blocks

OLD_TABLES = ("deposits", "credits", "audit", "blind_spots")
TWICE = "credited-twin POSTED_TWICE\n"  # 0.1.0 credited one transfer under two refs.
ADOPTED = {
    "credited": ("CREDITED", 0),
    "credited-in-round-2": ("CREDITED", 2),
    "credited-twin": ("CREDITED", 0),
    "released": ("CREDITED", 0),
    "rejected": ("REJECTED", 0),
    "rejected-in-round-1": ("REJECTED", 1),
    "late-reject": ("REJECTED", 0),
    "review": ("HELD", 0),
    "review-in-round-1": ("HELD", 1),
    "review-for-nobody": ("HELD", 0),
    "alert": ("HELD", 0),
    "undecided": ("HELD", 0),
    "retry-in-round-1": ("HELD", 1),
    "redecide-in-round-2": ("HELD", 2),
}


@pytest.fixture
def ledger(database_url, sandbox, docs_environment, monkeypatch):
    """Today's example, on a database that has not been upgraded yet."""
    monkeypatch.setenv("DATABASE_URL", database_url)
    ledger = Ledger(sandbox.client(timeout=50), database_url)
    kind = ledger.engine.dialect.name
    dump = (ROOT / f"tests/examples/fixtures/ledger_0_1.{kind}.sql").read_text()
    with closing(ledger.engine.raw_connection()) as db:
        (db.executescript if kind == "sqlite" else db.execute)(dump)
        db.commit()
    yield ledger
    ledger.engine.dispose()


def program(word):
    (found,) = [block for block in blocks("docs/gate/upgrading.md", "python") if word in block]
    return found


def upgrade():
    names = {}
    try:
        exec(program("gate.adopt"), names)
    finally:
        names["client"].close()
        names["engine"].dispose()


def rows(ledger, table):
    with ledger.engine.connect() as db:
        return db.execute(sa.text(f"SELECT * FROM {table} ORDER BY 1")).all()


def old_deposits(ledger):
    return {row.deposit_ref: Deposit(**json.loads(row.fields)) for row in rows(ledger, "deposits")}


def states(ledger):
    return {ref: (ledger.gate.get(ref).state, ledger.gate.get(ref).round) for ref in ADOPTED}


def test_each_deposit_is_adopted_whole_and_its_redelivery_does_nothing(ledger, sandbox, capsys):
    before = [rows(ledger, table) for table in OLD_TABLES]

    upgrade()
    for deposit in old_deposits(ledger).values():
        ledger.gate.handle(deposit)

    assert (sandbox.requests, capsys.readouterr().out) == ([], TWICE)
    assert states(ledger) == ADOPTED
    assert [rows(ledger, table) for table in OLD_TABLES] == before
    assert rows(ledger, "pooled") == [("late-reject", "quarantine")]
    for row in rows(ledger, "audit"):
        record = row.record if isinstance(row.record, dict) else json.loads(row.record)
        if "request_body" in record:
            assert ledger.gate.get(row.deposit_ref).deposit.to_json() == record["request_body"]


def test_adopted_holds_are_screened_in_their_next_round_and_join_the_old_books(ledger, sandbox):
    upgrade()
    held = {ref: round for ref, (state, round) in ADOPTED.items() if state == "HELD"}

    ledger.gate.sweep(per_second=1000, seconds=300)  # It reads the rounds that were adopted.
    for ref in held:
        for operator in ("ann", "bob"):
            ledger.gate.rescreen(ref, operator=operator, reason="upgraded")
    ledger.gate.sweep(per_second=1000, seconds=300)
    ledger.handle(Deposit("new", asset="ETH", amount="1", customer_ref="cus_2"))
    again = Deposit("again", tx_hash="0xAB04", asset="USDC", amount="40.5", customer_ref="cus_1")
    ledger.handle(again)

    keys = [idempotency_key(ref, round + n) for ref, round in held.items() for n in (0, 1)]
    assert {r.idempotency_key for r in sandbox.requests} == {*keys, idempotency_key("new")}
    assert {case.deposit.deposit_ref: case.cause for case in ledger.gate.holds()} == {
        "again": "DUPLICATE_TRANSFER",
        "review-for-nobody": "CALLBACK_FAILED",
    }
    postings = [(row.deposit_ref, Decimal(row.amount)) for row in rows(ledger, "credits")]
    assert (len(postings), list(ledger.gate.reconcile(postings))) == (11, [tuple(TWICE.split())])


def test_an_interrupted_upgrade_can_be_run_again(ledger, monkeypatch, capsys):
    def die(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Gate, "reject", die)
        with pytest.raises(KeyboardInterrupt):
            upgrade()
    upgrade()
    upgrade()

    assert (states(ledger), capsys.readouterr().out) == (ADOPTED, TWICE * 2)


def test_it_reports_what_the_old_ledger_got_wrong(ledger, capsys):
    with ledger.engine.begin() as db:
        db.exec_driver_sql("UPDATE deposits SET state='credited' WHERE deposit_ref='late-reject'")
        db.exec_driver_sql("INSERT INTO credits VALUES ('review', 'cus_1', 'USDC', 70.5)")

    upgrade()

    assert capsys.readouterr().out.splitlines() == [
        "late-reject was rejected, and is CREDITED",
        "review NOT_CLEARED",
        TWICE.strip(),
        "late-reject NOT_POSTED",
    ]


def test_the_checks_find_each_wrong_credit_of_0_2_0(database_url, sandbox, monkeypatch, capsys):
    faults = stored.FIXTURES / "v1.faults.sql"
    stored.load(database_url, stored.dump_for(database_url, "v1"), faults)
    with closing(SQLAlchemyBooks(database_url)) as books, sandbox.client() as client:
        books.store.create_tables()
        gate = Gate(client, books.store, credit=books.credit, posted=books.posted)
        service = gate.history("f_replay")[0].record["service"]

        gate.handle(Deposit("later", amount="1", tx_hash="0xab"))
        gate.handle(Deposit("its twin", amount="1", tx_hash="0xab"))
        upgraded_at = gate.history("later")[0].at - timedelta(seconds=gate.lease)
        monkeypatch.setattr(sys, "argv", ["check.py", upgraded_at.isoformat()])

        def check(url):
            with Client(url, "unused") as named:
                ledger = SimpleNamespace(gate=gate, client=named)
                monkeypatch.setitem(sys.modules, "myledger", ledger)
                exec(program("gate.twins"), {})
            return capsys.readouterr().out.splitlines()

        assert list(gate.reconcile(books.postings)) == [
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


def test_a_correction_that_comes_before_the_first_sweep_stops_the_credit(database_url, sandbox):
    stored.load(database_url, stored.dump_for(database_url, "v1"))
    with closing(SQLAlchemyBooks(database_url)) as books, sandbox.client(timeout=50) as client:
        books.store.create_tables()
        gate = Gate(client, books.store, credit=books.credit, posted=books.posted)
        corrected = Deposit(**json.loads(gate.get("outage").deposit.to_json()) | {"amount": "1"})

        with pytest.raises(ConflictingDeposit):
            gate.handle(corrected)
        gate.sweep(per_second=1000, seconds=300)

        assert (gate.get("outage").cause, books.credited.count("outage")) == ("CONFLICT", 0)

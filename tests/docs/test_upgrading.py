"""The page's program, run on databases that the example ledger of 0.1.0 wrote."""

import json
from contextlib import closing
from decimal import Decimal

import pytest
import sqlalchemy as sa

from examples.ledger import Ledger
from foreshock import Deposit, idempotency_key
from foreshock.gate import Gate
from tests.support import ROOT
from tests.support.docs import blocks

OLD_TABLES = ("deposits", "credits", "audit", "blind_spots")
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


def upgrade():
    (program,), names = blocks("docs/upgrading.md", "python"), {}
    try:
        exec(program, names)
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

    assert (ledger.gate.sweep(early=True), sandbox.requests, capsys.readouterr().out) == (0, [], "")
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

    for ref in held:
        for operator in ("ann", "bob"):
            ledger.gate.rescreen(ref, operator=operator, reason="upgraded")
    ledger.gate.sweep(per_second=1000, seconds=300)
    ledger.handle(Deposit("new", asset="ETH", amount="1", customer_ref="cus_2"))
    again = Deposit("again", tx_hash="0xAB04", asset="USDC", amount="40.5", customer_ref="cus_1")
    ledger.handle(again)

    keys = [idempotency_key(ref, round + 1) for ref, round in held.items()]
    assert {r.idempotency_key for r in sandbox.requests} == {*keys, idempotency_key("new")}
    assert {case.deposit.deposit_ref: case.cause for case in ledger.gate.holds()} == {
        "again": "DUPLICATE_TRANSFER",
        "review-for-nobody": "CALLBACK_FAILED",
    }
    postings = [(row.deposit_ref, Decimal(row.amount)) for row in rows(ledger, "credits")]
    assert (len(postings), list(ledger.gate.reconcile(postings))) == (11, [])


def test_an_interrupted_upgrade_can_be_run_again(ledger, monkeypatch, capsys):
    def die(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Gate, "reject", die)
        with pytest.raises(KeyboardInterrupt):
            upgrade()
    upgrade()
    upgrade()

    assert (states(ledger), capsys.readouterr().out) == (ADOPTED, "")


def test_it_reports_what_the_old_ledger_got_wrong(ledger, capsys):
    with ledger.engine.begin() as db:
        db.exec_driver_sql("UPDATE deposits SET state='credited' WHERE deposit_ref='late-reject'")
        db.exec_driver_sql("INSERT INTO credits VALUES ('review', 'cus_1', 'USDC', 70.5)")

    upgrade()

    assert capsys.readouterr().out.splitlines() == [
        "late-reject was rejected by the service, and is CREDITED",
        "review NOT_CLEARED",
        "late-reject NOT_POSTED",
    ]

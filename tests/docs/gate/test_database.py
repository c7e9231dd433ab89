"""The steps of the migration, on databases that earlier releases wrote.

`tests/gate/migrations/test_upgrade.py` runs the page's Alembic blocks.
"""

import json
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from foreshock import Deposit
from foreshock.gate import Gate
from tests.gate import stored
from tests.gate.books import SQLAlchemyBooks
from tests.support.docs import blocks

PAGE = "docs/gate/database.md"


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
            gate = Gate(sandbox.client(timeout=50), books.store, **books.callbacks)
            ledger = SimpleNamespace(gate=gate, books=books)
            monkeypatch.setitem(sys.modules, "myledger", ledger)
            return ledger

        yield load


def deliver_again(deposits):
    (program,) = [block for block in blocks(PAGE, "python") if "def deliver_again" in block]
    names = {}
    exec(program, names)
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


def test_reconcile_finds_the_wrong_credits_of_0_2_0_after_the_migration(upgraded):
    ledger = upgraded("v1", "v1.faults.sql")

    assert list(ledger.gate.reconcile(ledger.books.postings)) == [
        ("f_unposted", "NOT_POSTED"),
        ("f_twice_b", "POSTED_TWICE"),
        ("f_pool_a", "REJECTED_AFTER_CREDIT"),
    ]


def test_the_first_sweep_holds_the_twins_that_0_3_0_missed(upgraded):
    ledger = upgraded("v2", "v2.faults.sql")
    before = set(ledger.books.credited)

    ledger.gate.sweep(early=True, per_second=1000, seconds=300)

    assert set(ledger.books.credited) - before == {"both_wait_a"}
    for ref in ("one_waits_b", "both_wait_b"):
        assert ledger.gate.get(ref).cause == "DUPLICATE_TRANSFER"

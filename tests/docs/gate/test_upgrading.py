"""The page's programs, on databases that 0.2.0 wrote.

`tests/gate/test_upgrade.py` runs its Alembic blocks.
"""

import json
import sys
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from foreshock import Client, Deposit
from foreshock.gate import ConflictingDeposit, Gate
from tests.gate import stored
from tests.gate.books import SQLAlchemyBooks
from tests.support.docs import blocks


def program(word):
    (found,) = [block for block in blocks("docs/gate/upgrading.md", "python") if word in block]
    return found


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

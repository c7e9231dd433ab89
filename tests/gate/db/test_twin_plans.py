"""Looking up a transfer's twins doesn't read the other transfers of its transaction."""

import re

import attrs
import pytest
import sqlalchemy as sa

from foreshock.gate._db.sql import Transaction
from foreshock.gate._rules.transitions import Change
from foreshock.gate._work.intake import _unstored
from tests.gate.service import deposit


@pytest.mark.parametrize("has_index", [False, True])
@pytest.mark.parametrize("tx_hash", ["fb" * 32, "5KtP" * 22], ids=["hex", "base58"])
def test_a_payout_that_the_statistics_have_not_seen_is_not_read(gate, books, tx_hash, has_index):
    if not books.is_postgres:
        pytest.skip("this is about PostgreSQL's planner")

    def payment(number, tx_hash):
        recipient = {"to_address": f"0x{number}", "customer_ref": f"cus_{number}"}
        index = number if has_index else None
        return deposit(f"dep_{number}", tx_hash=tx_hash, transfer_index=index, **recipient)

    def store(deposits):
        rows = map(_unstored, deposits)
        with books.store.transaction("write") as session:
            Transaction(session).write([Change(row, attrs.evolve(row, version=1)) for row in rows])

    store(payment(number, f"0x{number}") for number in range(2000))
    books.query("ANALYZE")
    store(payment(number, tx_hash) for number in range(2000, 2200))
    plans = []

    @sa.event.listens_for(books.engine, "before_cursor_execute")
    def explain(db, cursor, statement, values, context, many):
        if "amount_key IN" in statement:
            plans.append(str(cursor.execute(f"EXPLAIN ANALYZE {statement}", values).fetchall()))

    gate.handle(payment(2200, tx_hash))

    assert len(plans) == 2  # One on arrival, and one before the credit.
    assert sum(map(int, re.findall(r"Rows Removed by Filter: (\d+)", str(plans)))) < 20

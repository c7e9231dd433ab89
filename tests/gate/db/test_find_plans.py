"""`find` reads only the cases of its rarest key, whatever the planner believes."""

import pytest
import sqlalchemy as sa

from foreshock.gate.sqlalchemy import SQLAlchemyStore
from tests.gate.service import deposit

BUSY, CASES = 1000, 4000
HASH = "0x" + "ab" * 32
HASH_INDEXES = "foreshock_gate_transfer", "foreshock_gate_payment", "foreshock_gate_payee"


@pytest.fixture
def plans(gate, books):
    """Leaves a sender and a customer who were busy long ago, and lists the plans that follow."""
    gate.handle(deposit(tx_hash=HASH, from_address="0xf00d", customer_ref="cus"))
    different = {
        "deposit_ref": "'copy' || n",
        "tx_key": "'hash' || n",
        "from_key": f"CASE WHEN n < {BUSY} THEN from_key ELSE 'sender' || n END",
        "customer_key": f"CASE WHEN n < {BUSY} THEN customer_key ELSE 'customer' || n END",
    }
    names = SQLAlchemyStore.metadata.tables["foreshock_gate_cases"].c.keys()[1:]
    books.query(f"""
        WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {CASES})
        INSERT INTO foreshock_gate_cases ({", ".join(names)})
        SELECT {", ".join(different.get(name, name) for name in names)}
        FROM copies, foreshock_gate_cases""")
    if books.is_postgres:
        books.query("ANALYZE")
    seen = []

    @sa.event.listens_for(books.engine, "before_cursor_execute")
    def explain(db, cursor, statement, values, context, many):
        if "ORDER BY" in statement:
            prefix = "EXPLAIN" if books.is_postgres else "EXPLAIN QUERY PLAN"
            cursor.execute(f"{prefix} {statement}", values)
            seen.append(str(cursor.fetchall()))

    return seen


@pytest.mark.parametrize(
    ("query", "count", "indexes"),
    [
        ({"from_address": "0xf00d"}, BUSY, ["foreshock_gate_sender"]),
        ({"customer_ref": "cus"}, BUSY, ["foreshock_gate_customer"]),
        ({"customer_ref": "cus", "from_address": "0xf00d"}, BUSY, ["foreshock_gate_customer"]),
        ({"customer_ref": "cus", "from_address": "0xbeef"}, 0, ["foreshock_gate_customer"]),
        ({"tx_hash": HASH, "from_address": "0xf00d"}, 1, HASH_INDEXES),
        ({"tx_hash": HASH, "customer_ref": "another"}, 0, HASH_INDEXES),
    ],
)
def test_each_page_comes_from_the_index_of_the_rarest_key(gate, plans, query, count, indexes):
    assert len(list(gate.find(**query))) == count

    assert plans
    assert [plan for plan in plans if not any(index in plan for index in indexes)] == []

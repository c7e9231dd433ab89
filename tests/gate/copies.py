"""Filling the gate's tables on PostgreSQL far faster than `handle` could."""

import sqlalchemy as sa

from foreshock.gate.sqlalchemy import SQLAlchemyStore

# How a copy differs. Any other column is the original's, so a copy is as the gate would write it.
_RENAMED = "replace({}, :ref, :ref || '-' || n)"
_DIFFERENT = {
    "deposit_ref": "deposit_ref || '-' || n",
    "request": _RENAMED.format("request"),
    "record": _RENAMED.format("record"),
    "tx_key": "encode(sha256(CAST(tx_key || n AS bytea)), 'hex')",
    # An hour older, so that each scheduled copy is due.
    **{name: f"{name} - 3600 + n / 1e6" for name in ("received_at", "screened_at", "due_at", "at")},
}


def copy_case(engine, ref, count):
    """Add `count` copies of a case and its events, with refs from `ref`-1 on."""
    with engine.begin() as db:
        for table in ("foreshock_gate_cases", "foreshock_gate_events"):
            names = [c.name for c in SQLAlchemyStore.metadata.tables[table].c if c.name != "id"]
            statement = f"""
                INSERT INTO {table} ({", ".join(names)})
                SELECT {", ".join(_DIFFERENT.get(name, name) for name in names)}
                FROM {table}, generate_series(1, :count) AS n WHERE deposit_ref = :ref
            """
            db.execute(sa.text(statement), {"ref": ref, "count": count})
            db.execute(sa.text(f"ANALYZE {table}"))

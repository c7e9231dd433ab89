"""The gate's tables, for SQLAlchemy. `_row.py` says what each column means."""

from collections.abc import Collection

import sqlalchemy as sa

SCHEMA_VERSION = 2

metadata = sa.MetaData()

# SQLite numbers only a column that is exactly INTEGER.
_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")

schema = sa.Table(
    "foreshock_gate_schema",
    metadata,
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
)

cases = sa.Table(
    "foreshock_gate_cases",
    metadata,
    sa.Column("id", _ID, primary_key=True),
    sa.Column("deposit_ref", sa.Text, nullable=False),
    # Text, since jsonb respells numbers, and a retry must send the very same bytes.
    sa.Column("request", sa.Text, nullable=False),
    sa.Column("tx_key", sa.Text),
    sa.Column("transfer_index", sa.BigInteger),
    sa.Column("received_at", sa.Double, nullable=False),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("next_step", sa.Text),
    sa.Column("cause", sa.Text),
    sa.Column("due_at", sa.Double),
    sa.Column("round", sa.BigInteger, nullable=False),
    sa.Column("reviewed_at", sa.Double),
    sa.Column("risk_level", sa.Text),
    sa.Column("pool", sa.Text),
    sa.Column("coverage_degraded", sa.Boolean, nullable=False),
    sa.Column("approvals", sa.Text, nullable=False),
    sa.Column("duplicate_of", sa.Text),
    sa.Column("adopted_as", sa.Text),
    # Since schema 2, in the order in which its migration adds them.
    sa.Column("to_key", sa.Text, nullable=False),
    sa.Column("customer_key", sa.Text, nullable=False),
    sa.Column("from_key", sa.Text, nullable=False),
    sa.Column("amount_key", sa.Text, nullable=False),
    sa.Column("network_key", sa.Text, nullable=False),
    sa.Column("asset_key", sa.Text, nullable=False),
    sa.Column("fencing_token", sa.BigInteger, nullable=False),
    sa.Column("hold_kind", sa.Text),
    sa.Column("failing_since", sa.Double),
    sa.Column("answer", sa.Text, nullable=False),
    sa.Column("screened_at", sa.Double),
    sa.Column("was_undated", sa.Boolean, nullable=False),
    sa.Column("review_key", sa.Text),
    sa.Column("service_named_pool", sa.Boolean, nullable=False),
    sa.Column("release", sa.Text),
    sa.Column("is_flagged", sa.Boolean, nullable=False),
    sa.Column("was_held", sa.Boolean, nullable=False),
    sa.Column("conflicts", sa.Text, nullable=False),
    sa.Column("is_taken_over", sa.Boolean, nullable=False),
    sa.UniqueConstraint("deposit_ref", name="foreshock_gate_ref"),
    # These three find twins, however many transfers a transaction has.
    sa.Index("foreshock_gate_transfer", "tx_key", "transfer_index"),
    sa.Index("foreshock_gate_payment", "tx_key", "to_key", "amount_key"),
    sa.Index("foreshock_gate_payee", "tx_key", "customer_key", "amount_key"),
    # These two are for `find`.
    sa.Index("foreshock_gate_customer", "customer_key", "id"),
    sa.Index("foreshock_gate_sender", "from_key", "id"),
)

events = sa.Table(
    "foreshock_gate_events",
    metadata,
    sa.Column("id", _ID, primary_key=True),
    sa.Column("deposit_ref", sa.Text, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("record", sa.Text, nullable=False),
    sa.Index("foreshock_gate_history", "deposit_ref"),
    sa.Index("foreshock_gate_export", "at", "id"),
)


def _partial_index(name: str, *columns: str, where_set: str) -> None:
    # A condition with no value in it also matches a prepared statement.
    where = sa.text(f"{where_set} IS NOT NULL")
    sa.Index(name, *cases.c[columns], postgresql_where=where, sqlite_where=where)


# These indexes leave finished cases out, so they stay small however many there are.
_partial_index("foreshock_gate_due", "due_at", where_set="due_at")
_partial_index("foreshock_gate_open", "received_at", "id", where_set="next_step")
_partial_index("foreshock_gate_step", "next_step", "received_at", "id", where_set="next_step")


def stamp(db: sa.Connection) -> None:
    db.execute(schema.delete())
    db.execute(schema.insert().values(version=SCHEMA_VERSION))


@sa.event.listens_for(metadata, "after_create")
def _stamp_new_tables(
    _: object, db: sa.Connection, tables: Collection[sa.Table], **details: object
) -> None:
    """Store the version if the application calls `create_all` itself, as the gate needs one."""
    if cases in tables:
        stamp(db)

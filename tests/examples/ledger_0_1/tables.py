"""The ledger's tables. Times are seconds since the epoch."""

import time

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

metadata = sa.MetaData()

deposits = sa.Table(
    "deposits",
    metadata,
    sa.Column("deposit_ref", sa.Text, primary_key=True),
    # Text, since jsonb respells numbers, and a retry must send the very same bytes.
    sa.Column("fields", sa.Text, nullable=False),
    sa.Column("received_at", sa.Double, nullable=False, default=time.time),
    sa.Column("state", sa.Text, nullable=False, default="held"),  # Or credited, or rejected.
    # Each claim and each operator's action raises it, which voids any decision still under way.
    sa.Column("version", sa.Integer, nullable=False, default=0),
    sa.Column("round", sa.Integer, nullable=False, default=0),
    sa.Column("due_at", sa.Double, index=True),  # Null if it is settled, or waits for a person.
    sa.Column("next_step", sa.Text),
    sa.Column("cause", sa.Text, nullable=False, default="UNDECIDED"),
    sa.Column("risk_level", sa.Text),
    sa.Column("pool", sa.Text),
)

credits = sa.Table(
    "credits",
    metadata,
    # The last guard against crediting twice, whatever the code above it does.
    sa.Column("deposit_ref", sa.ForeignKey(deposits.c.deposit_ref), nullable=False, unique=True),
    sa.Column("customer_ref", sa.Text, nullable=False),
    sa.Column("asset", sa.Text, nullable=False),
    # SQLite would keep a NUMERIC as a float.
    sa.Column("amount", sa.Numeric().with_variant(sa.Text, "sqlite"), nullable=False),
)

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("deposit_ref", sa.ForeignKey(deposits.c.deposit_ref), nullable=False, index=True),
    sa.Column("at", sa.Double, nullable=False, default=time.time),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("record", sa.JSON().with_variant(JSONB, "postgresql"), nullable=False),
)

blind_spots = sa.Table(
    "blind_spots",
    metadata,
    sa.Column("deposit_ref", sa.ForeignKey(deposits.c.deposit_ref), nullable=False, index=True),
    sa.Column("at", sa.Double, nullable=False, default=time.time),
)

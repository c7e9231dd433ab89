"""The gate decides when money moves. This file says what that means in your books."""

from collections.abc import Iterable
from decimal import Decimal

import sqlalchemy as sa

from foreshock import Client, Deposit
from foreshock.gate import Case, Gate
from foreshock.gate.sqlalchemy import SQLAlchemyStore

POOLS = ["quarantine", "returns"]  # A person who rejects a deposit must name one of these.

books = sa.MetaData()
Amount = sa.Numeric().with_variant(sa.Text, "sqlite")  # SQLite would keep a NUMERIC as a float.
credits = sa.Table(
    "credits",
    books,
    sa.Column("deposit_ref", sa.Text, primary_key=True),  # A second guard against crediting twice.
    sa.Column("customer_ref", sa.Text, nullable=False),
    sa.Column("asset", sa.Text, nullable=False),
    sa.Column("amount", Amount, nullable=False),
)
pooled = sa.Table(
    "pooled",
    books,
    sa.Column("deposit_ref", sa.Text, primary_key=True),
    sa.Column("pool", sa.Text, nullable=False),
    sa.Column("asset", sa.Text, nullable=False),
    sa.Column("amount", Amount, nullable=False),
)


def entry_for(deposit: Deposit) -> dict[str, str]:
    customer, asset = deposit.customer_ref or "", deposit.asset or ""
    if deposit.amount is None or not asset.strip() or not customer.strip():
        raise ValueError("a deposit needs an amount, an asset and a customer_ref, none blank")
    ref, amount = deposit.deposit_ref, f"{deposit.amount:f}"
    return {"deposit_ref": ref, "customer_ref": customer, "asset": asset, "amount": amount}


def credit(db: sa.Connection, deposit: Deposit) -> None:
    db.execute(credits.insert(), entry_for(deposit))


def route(db: sa.Connection, deposit: Deposit, pool: str | None) -> None:
    """Book a rejected deposit. `pool` is None if the service named none."""
    row = deposit.deposit_ref, pool or "quarantine", deposit.asset, f"{deposit.amount:f}"
    db.execute(pooled.insert().values(row))


def posted(db: sa.Connection, deposit: Deposit) -> Iterable[Decimal | str]:
    """List the amounts that the books have for this deposit, credited or rejected."""
    credited = sa.select(credits.c.amount).filter_by(deposit_ref=deposit.deposit_ref)
    rejected = sa.select(pooled.c.amount).filter_by(deposit_ref=deposit.deposit_ref)
    return db.scalars(credited.union_all(rejected)).all()


class Ledger:
    def __init__(self, client: Client, database_url: str = "sqlite:///ledger.db") -> None:
        self.engine = sa.create_engine(database_url, pool_pre_ping=True, hide_parameters=True)
        self.store = SQLAlchemyStore(self.engine)
        self.gate = Gate(client, self.store, credit=credit, route=route, posted=posted, pools=POOLS)

    def create_tables(self) -> None:
        self.store.create_tables()
        books.create_all(self.engine)

    def handle(self, deposit: Deposit) -> Case:
        """Take in a deposit. Acknowledge its message once this returns: redelivery is safe."""
        entry_for(deposit)  # Refuse what the books can't take, before paying to screen it.
        return self.gate.handle(deposit)

    def times_credited(self, deposit: Deposit) -> int:
        with self.engine.connect() as db:
            return len(
                db.execute(credits.select().filter_by(deposit_ref=deposit.deposit_ref)).all()
            )

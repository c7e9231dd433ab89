"""Credits one deposit and holds another, in the database that DATABASE_URL names."""

import os
import uuid

import sqlalchemy as sa

from foreshock import Client, Deposit
from foreshock.gate import Gate
from foreshock.gate.sqlalchemy import SQLAlchemyStore

entries = sa.Table(
    "entries", sa.MetaData(), sa.Column("ref", sa.Text), sa.Column("amount", sa.Text)
)


def credit(db, deposit):
    db.execute(entries.insert().values(ref=deposit.deposit_ref, amount=str(deposit.amount)))


def posted(db, deposit):
    return db.scalars(sa.select(entries.c.amount).filter_by(ref=deposit.deposit_ref))


client = Client(os.environ["FORESHOCK_BASE_URL"], os.environ["FORESHOCK_API_KEY"])
engine = sa.create_engine(os.environ["DATABASE_URL"])
store = SQLAlchemyStore(engine)
gate = Gate(client, store, credit=credit, route=None, posted=posted)

if __name__ == "__main__":
    store.create_tables()
    entries.create(engine)
    # A new ref, since the sandbox is shared and the gate credits no replay of unknown age.
    deposit = Deposit(f"dep_{uuid.uuid4()}", amount="2.5", from_address="0xsender")
    assert gate.handle(deposit).state == "CREDITED"
    assert gate.handle(Deposit("unavailable:2")).cause == "SERVER_ERROR"
    assert gate.sweep(early=True) == 1

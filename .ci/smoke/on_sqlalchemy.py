"""Credits one deposit and holds another, in the database that DATABASE_URL names."""

import os

import sqlalchemy as sa

from foreshock import Client, Deposit
from foreshock.gate import Gate
from foreshock.gate.sqlalchemy import SQLAlchemyStore

client = Client(os.environ["FORESHOCK_BASE_URL"], os.environ["FORESHOCK_API_KEY"])
store = SQLAlchemyStore(sa.create_engine(os.environ["DATABASE_URL"]))
gate = Gate(client, store, credit=lambda db, deposit: None)

if __name__ == "__main__":
    store.create_tables()
    assert gate.handle(Deposit("dep_2")).state == "CREDITED"
    assert gate.handle(Deposit("unavailable:2")).cause == "SERVER_ERROR"
    assert gate.sweep(early=True) == 1

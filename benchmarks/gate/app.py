"""The gate that the measured commands load."""

import os

import sqlalchemy as sa

from foreshock import Client, Deposit
from foreshock.gate import Gate
from foreshock.gate.sqlalchemy import SQLAlchemyStore


def credit(db: sa.Connection, deposit: Deposit) -> None:
    if deposit.deposit_ref.startswith("shared_"):
        db.exec_driver_sql("UPDATE account SET balance = balance + 1")
    db.exec_driver_sql("INSERT INTO entries VALUES (%s, %s)", (deposit.deposit_ref, deposit.amount))


def posted(db: sa.Connection, deposit: Deposit) -> sa.ScalarResult:
    query = "SELECT amount FROM entries WHERE ref = %s"
    return db.exec_driver_sql(query, (deposit.deposit_ref,)).scalars()


store = SQLAlchemyStore(sa.create_engine(os.environ["LEDGER_DATABASE"], pool_pre_ping=True))
gate = Gate(
    Client(os.environ["LEDGER_SERVICE"], "benchmark"),
    store,
    credit=credit,
    posted=posted,
    route=None,
)

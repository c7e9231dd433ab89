"""The ledger that is measured: one table of entries, and a gate that posts to it."""

import logging
import math
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from benchmarks.gate.servers import SPAWN
from foreshock import Client, Deposit
from foreshock.gate import Gate
from foreshock.gate.sqlalchemy import SQLAlchemyStore
from tests.support import reserved_port
from tests.support.postgres import scratch_database, sql

KEY = "benchmark"
LATENCY = 0.4
POST = sa.text("INSERT INTO entries VALUES (:ref, :amount)")
POSTED = sa.text("SELECT amount FROM entries WHERE ref = :ref")

Result = tuple[str, str]  # A row of the table.


def deposit(ref: str, **fields: Any) -> Deposit:
    usual = {
        "network": "ethereum",
        "asset": "USDC",
        "amount": "250.5",
        "tx_hash": f"0x{os.urandom(32).hex()}",
        "transfer_index": 0,
        "from_address": f"0x{os.urandom(20).hex()}",
        "to_address": f"0x{os.urandom(20).hex()}",
        "customer_ref": f"cus_{os.urandom(4).hex()}",
    }
    return Deposit(ref, **usual | fields)


def deposits(count: int, kind: str = "dep") -> list[Deposit]:
    return [deposit(f"{kind}_{number}") for number in range(count)]


def credit(db: sa.Connection, deposit: Deposit) -> None:
    db.execute(POST, {"ref": deposit.deposit_ref, "amount": deposit.amount})


def posted(db: sa.Connection, deposit: Deposit) -> Any:
    return db.scalars(POSTED, {"ref": deposit.deposit_ref})


def open_gate(url: str, database: str, *, pre_ping: bool = True, **options: Any) -> Gate:
    store = SQLAlchemyStore(sa.create_engine(database, pool_pre_ping=pre_ping))
    return Gate(
        Client(url, KEY), store, **{"credit": credit, "posted": posted, "route": None} | options
    )


@contextmanager
def ledger(holds: Sequence[Deposit] = ()) -> Iterator[str]:
    """Yield a database in which an outage has left `holds` due, in that order."""
    with scratch_database() as database, reserved_port() as port:
        gate = open_gate(f"http://127.0.0.1:{port}", database)
        gate.store.create_tables()
        sql(database, "CREATE TABLE entries (ref text PRIMARY KEY, amount numeric)")
        gate.handle_many(holds)
        gate.store.engine.dispose()
        sql(database, "UPDATE foreshock_gate_cases SET due_at = received_at - 3600 + id / 1e6")
        yield database


def require_entries(database: str, count: int) -> None:
    if (found := sql(database, "SELECT count(*) FROM entries")) != count:
        raise SystemExit(f"{found:,} of {count:,} deposits were credited.")


def seconds_to_drain(url: str, database: str, *, per_second=math.inf, sweepers=1) -> float:
    """Time some processes that sweep until nothing is due."""
    holds = sql(database, "SELECT count(*) FROM foreshock_gate_cases")
    with SPAWN.Manager() as shared, ProcessPoolExecutor(sweepers, SPAWN) as pool:
        arguments = url, database, per_second, shared.Barrier(sweepers)
        sweeps = [pool.submit(_drain, *arguments) for _ in range(sweepers)]
        seconds = max(sweep.result() for sweep in sweeps)
    require_entries(database, holds)
    return seconds


def _drain(url: str, database: str, per_second: float, ready: Any) -> float:
    logging.disable()
    gate = open_gate(url, database)
    gate.summary()
    ready.wait()
    began = time.monotonic()
    gate.sweep(per_second=per_second, seconds=3600)
    return time.monotonic() - began

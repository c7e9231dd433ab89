"""How long one deposit's trouble delays the others, under `foreshock gate sweep --forever`."""

import os
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import sqlalchemy as sa

from benchmarks.gate.ledger import LATENCY, Result, deposit, deposits, ledger, open_gate
from benchmarks.gate.servers import Server, service
from foreshock import Deposit
from tests.support import FORESHOCK, ROOT, eventually
from tests.support.postgres import sql

ACCOUNT = "CREATE TABLE account AS SELECT 0 AS balance"
LONGEST = 300  # Seconds.


@contextmanager
def sweeper(database: str) -> Iterator[Server]:
    """Run the command with its defaults. Yield its service once the first request has come."""
    command = [FORESHOCK, "gate", "--app", "benchmarks.gate.app:gate", "sweep", "--forever"]
    with service(LATENCY) as server:
        settings = os.environ | {"LEDGER_DATABASE": database, "LEDGER_SERVICE": server.url}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=settings, cwd=ROOT, **quiet) as process:
            try:
                eventually(server.count, LONGEST)
                yield server
            finally:
                process.kill()


def seconds_until_credited(database: str, count: int) -> str:
    began = time.monotonic()
    engine = sa.create_engine(database, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as db:
        entries = sa.text("SELECT count(*) FROM entries")
        eventually(lambda: db.scalar(entries) >= count, LONGEST)
    return f"{time.monotonic() - began:.1f} s"


def behind(count: int, fault: str, healthy: int) -> str:
    with ledger(deposits(count, fault) + deposits(healthy)) as database, sweeper(database):
        return seconds_until_credited(database, healthy)


def falling_due_behind_hangs() -> str:
    """It falls due just after a sweep has begun, which is the worst time."""
    due = "UPDATE foreshock_gate_cases SET due_at = extract(epoch FROM now()) + {} "
    due += "WHERE deposit_ref = 'dep_0'"
    with ledger(deposits(30, "hang") + deposits(1)) as database:
        sql(database, due.format(LONGEST))
        with sweeper(database):
            sql(database, due.format(0))
            return seconds_until_credited(database, 1)


def behind_a_locked_account() -> str:
    with ledger(deposits(5, "shared") + deposits(100)) as database:
        sql(database, ACCOUNT)
        with sa.create_engine(database, poolclass=sa.NullPool).connect() as other:
            other.exec_driver_sql("UPDATE account SET balance = 0")
            with sweeper(database):
                return seconds_until_credited(database, 100)


def after_a_frozen_worker() -> str:
    def freeze(db: sa.Connection, deposit: Deposit) -> None:
        db.exec_driver_sql("UPDATE account SET balance = balance + 1")
        is_frozen.set()
        threading.Event().wait()

    is_frozen = threading.Event()
    with ledger(deposits(1)) as database, sweeper(database) as server:
        sql(database, ACCOUNT)
        worker = open_gate(server.url, database, credit=freeze)
        threading.Thread(target=worker.handle, args=[deposit("shared_0")], daemon=True).start()
        is_frozen.wait()
        began = time.monotonic()
        sql(database, "UPDATE account SET balance = balance + 1")
        unlocked = time.monotonic() - began
        seconds_until_credited(database, 2)
        return f"locks freed in {unlocked:.1f} s, credited in {time.monotonic() - began:.1f} s"


def delays() -> Iterator[Result]:
    """They mostly wait, so they run at once."""
    measures = {
        "A hold that falls due behind 30 that hang": [falling_due_behind_hangs],
        "20 healthy holds behind 600 that hang": [behind, 600, "hang", 20],
        "20 healthy holds behind 600 that get a 500": [behind, 600, "error", 20],
        "5 healthy holds behind a replayed 429": [behind, 1, "limited", 5],
        "100 holds behind 5 that need a locked account": [behind_a_locked_account],
        "A worker freezes before its commit, with a lease of 60 s": [after_a_frozen_worker],
    }
    with ThreadPoolExecutor(len(measures)) as threads:
        running = {label: threads.submit(*call) for label, call in measures.items()}
        for label, measure in running.items():
            yield label, measure.result()

"""The gate on PostgreSQL: how fast it clears holds, and what a long past or a backlog costs."""

import argparse
import itertools
import logging
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from statistics import median

import sqlalchemy as sa

from foreshock import Client, Deposit
from foreshock.gate import Gate
from foreshock.gate.sqlalchemy import SQLAlchemyStore
from foreshock.testing import Sandbox
from tests.gate.copies import copy_case
from tests.support.postgres import scratch_database, sql

KEY = "benchmark"
SPAWN = multiprocessing.get_context("spawn")
POST = sa.text("INSERT INTO entries VALUES (:ref, :amount)")

Result = tuple[str, str]  # A row of the table.


def _serve(parent: Connection, latency: float) -> None:
    with Sandbox(api_key=KEY, latency=latency) as sandbox:
        parent.send(sandbox.url)
        parent.poll(None)


@contextmanager
def service(latency: float) -> Iterator[str]:
    """Yield the URL of a sandbox in another process."""
    ours, theirs = SPAWN.Pipe()
    process = SPAWN.Process(target=_serve, args=[theirs, latency], daemon=True)
    process.start()
    try:
        yield ours.recv()
    finally:
        process.kill()


def deposit(ref: str) -> Deposit:
    return Deposit(
        ref,
        network="ethereum",
        asset="USDC",
        amount="250.5",
        tx_hash=f"0x{os.urandom(32).hex()}",
        transfer_index=0,
        from_address="0x" + "a" * 40,
        to_address="0x" + "b" * 40,
        customer_ref="cus_17",
    )


def open_gate(url: str, database: str) -> Gate:
    def credit(db: sa.Connection, deposit: Deposit) -> None:
        db.execute(POST, {"ref": deposit.deposit_ref, "amount": deposit.amount})

    store = SQLAlchemyStore(sa.create_engine(database, pool_pre_ping=True))
    return Gate(Client(url, KEY), store, credit=credit)


@contextmanager
def ledger(*, holds: int, reviews: int = 0, settled: int = 0) -> Iterator[str]:
    """Yield a database in which an outage has left `holds` due, beside the other cases."""
    originals = [("dep", "credit", settled), ("risk", "risk_hold", reviews)]
    originals.append(("held", "unavailable", holds))
    with scratch_database() as database, Sandbox(api_key=KEY) as sandbox:
        gate = open_gate(sandbox.url, database)
        gate.store.create_tables()
        sql(database, "CREATE TABLE entries (ref text PRIMARY KEY, amount numeric)")
        for name, scenario, count in originals:
            if count:
                sandbox.play(scenario)
                gate.handle(deposit(f"{name}_0"))
                copy_case(gate.store.engine, f"{name}_0", count - 1)
        gate.requeue("held_0", operator="benchmark", reason="due like its copies")
        gate.store.engine.dispose()
        sql(database, "VACUUM ANALYZE")
        sql(database, "CHECKPOINT")  # Or the filling would still be written during the measure.
        yield database


def drain(url: str, database: str, per_second: float) -> tuple[float, float]:
    """Sweep until nothing is due. Return when that began and ended."""
    logging.disable()
    gate, began = open_gate(url, database), time.monotonic()
    while gate.sweep(per_second=per_second, seconds=3600):
        pass
    return began, time.monotonic()


def seconds_to_clear(holds: int, latency: float, per_second: float, processes: int = 1) -> float:
    with service(latency) as url, ledger(holds=holds) as database:
        with ProcessPoolExecutor(processes, SPAWN) as pool:
            sweeps = [pool.submit(drain, url, database, per_second) for _ in range(processes)]
            began, ended = zip(*(sweep.result() for sweep in sweeps), strict=True)
        if (posted := sql(database, "SELECT count(*) FROM entries")) != holds:
            raise SystemExit(f"Only {posted:,} of {holds:,} holds were credited.")
    return max(ended) - min(began)


def capped() -> Iterator[Result]:
    rate = 600 / seconds_to_clear(600, 0.8, 20)
    yield "A sweep of 600 holds at `per_second=20`, 800 ms service", f"{rate:.1f} a second"


def uncapped() -> Iterator[Result]:
    rate = 2000 / seconds_to_clear(2000, 0.4, float("inf"))
    yield "2,000 holds, one process, no cap, 400 ms service", f"{rate:.0f} a second"


def backlog() -> Iterator[Result]:
    seconds = seconds_to_clear(20_000, 0.4, float("inf"), processes=2)
    yield "20,000 holds, two processes, no cap, 400 ms service", f"{seconds:.0f} s"


def past() -> Iterator[Result]:
    """The two sizes take turns, so that a change in the machine's speed meets both."""
    refs = (f"new_{number}" for number in itertools.count())
    calls: dict[str, Callable[[Gate], object]] = {
        "`handle`": lambda gate: gate.handle(deposit(next(refs))),
        "`summary` of 1,000 holds": lambda gate: gate.summary(),
        "`holds`, all 1,000": lambda gate: list(gate.holds()),
        # At this rate it has time for one hold.
        "`sweep` of one hold": lambda gate: gate.sweep(per_second=0.01, seconds=1),
    }
    with (
        service(0) as url,
        ledger(holds=900, reviews=100, settled=100_000) as small,
        ledger(holds=900, reviews=100, settled=1_000_000) as large,
    ):
        gates = open_gate(url, small), open_gate(url, large)
        for name, call in calls.items():
            turns = [[_milliseconds(call, gate) for gate in gates] for _ in range(50)]
            before, after = map(median, zip(*turns, strict=True))
            figures = f"{after:.1f} ms against {before:.1f} ({after / before:.2f}x)"
            yield f"{name}, at a million settled cases against 100,000", figures


def _milliseconds(call: Callable[[Gate], object], gate: Gate) -> float:
    began = time.perf_counter()
    call(gate)
    return (time.perf_counter() - began) * 1000


# The command, in a process that loads none of this file. It ends by printing its peak memory.
_COMMAND = """
import sys, sqlalchemy as sa
from foreshock import Client
from foreshock.cli.app import app
from foreshock.gate import Gate
from foreshock.gate.sqlalchemy import SQLAlchemyStore

url, key, database, *arguments = sys.argv[1:]
store = SQLAlchemyStore(sa.create_engine(database))
gate = Gate(Client(url, key), store, credit=lambda db, deposit: None)
app(["gate", "--app", "__main__:gate", *arguments], standalone_mode=False)
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], file=sys.stderr)
"""


def memory() -> Iterator[Result]:
    with service(0.4) as url, ledger(holds=20_000) as small, ledger(holds=200_000) as large:
        for command in ("holds", "export", "sweep --per-second 100 --seconds 5"):
            before, after = (_peak_mib(url, database, command) for database in (small, large))
            figures = f"{after:.0f} MiB against {before:.0f} ({after / before:.2f}x)"
            yield f"Peak memory of `{command}`, at 200,000 holds against 20,000", figures


def _peak_mib(url: str, database: str, command: str) -> float:
    program = [sys.executable, "-c", _COMMAND, url, KEY, database, *command.split()]
    done = subprocess.run(program, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return int(done.stderr.split()[-1]) / 1024


MEASURES = {each.__name__: each for each in (capped, uncapped, backlog, past, memory)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", nargs="?", choices=list(MEASURES), help="run only this one")
    chosen = parser.parse_args().measure
    if not os.environ.get("FORESHOCK_TEST_POSTGRES"):
        parser.error("it needs PostgreSQL: run it through .ci/with-postgres")
    logging.disable()
    print("| Measure | Result |\n|---|---|")
    for name in [chosen] if chosen else MEASURES:
        for label, figures in MEASURES[name]():
            print(f"| {label} | {figures} |", flush=True)


if __name__ == "__main__":
    main()

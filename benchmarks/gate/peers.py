"""One job three ways: a `decide()` and an entry for each deposit, 64 at once.

procrastinate runs an async task, which is its fastest kind, and writes the entry in one statement.
Bare SQL has no queue, and so is the floor. CPU is the worker's, and leaves out the database's.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from statistics import fmean
from typing import NamedTuple

import procrastinate
import psycopg
import psycopg_pool

from benchmarks.gate.ledger import (
    KEY,
    LATENCY,
    Result,
    deposits,
    ledger,
    open_gate,
    require_entries,
)
from benchmarks.gate.servers import SPAWN, service
from foreshock import AsyncClient, Client, Deposit, Verdict

COUNT = 1280
ROUNDS = 2
AT_ONCE = 64
POST = "INSERT INTO entries VALUES (%s, %s) ON CONFLICT DO NOTHING"


class Cost(NamedTuple):
    seconds: float
    cpu: float

    @classmethod
    def now(cls) -> "Cost":
        return cls(time.monotonic(), time.process_time())

    def until_now(self) -> "Cost":
        return Cost(time.monotonic() - self.seconds, time.process_time() - self.cpu)

    def __str__(self) -> str:
        return f"{COUNT / self.seconds:.0f} a second, {self.cpu / COUNT * 1000:.2f} ms of CPU each"


def by_handle_many(url: str, database: str) -> Cost:
    gate = open_gate(url, database)
    block = deposits(COUNT)
    began = Cost.now()
    gate.handle_many(block)
    return began.until_now()


def by_sweep(url: str, database: str) -> Cost:
    gate = open_gate(url, database)
    began = Cost.now()
    gate.sweep(per_second=math.inf, seconds=3600)
    return began.until_now()


def by_bare_sql(url: str, database: str) -> Cost:
    block = deposits(COUNT)
    with (
        Client(url, KEY) as client,
        psycopg.connect(_conninfo(database), autocommit=True) as db,
        ThreadPoolExecutor(AT_ONCE) as threads,
    ):
        began = Cost.now()
        for deposit, decision in zip(block, threads.map(client.decide, block), strict=True):
            if decision.verdict is Verdict.CREDIT:
                db.execute(POST, [deposit.deposit_ref, deposit.amount])
        return began.until_now()


def by_procrastinate(url: str, database: str) -> tuple[Cost, Cost]:
    """Return the cost with the deferring of the jobs, and without it."""
    return asyncio.run(_procrastinate(url, _conninfo(database)))


async def _procrastinate(url: str, conninfo: str) -> tuple[Cost, Cost]:
    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=conninfo))
    books = psycopg_pool.AsyncConnectionPool(conninfo, kwargs={"autocommit": True}, open=False)
    block = deposits(COUNT)

    @app.task(name="screen")
    async def screen(request: str) -> None:
        deposit = Deposit.from_json(request)
        if (await client.decide(deposit)).verdict is Verdict.CREDIT:
            async with books.connection() as db:
                await db.execute(POST, [deposit.deposit_ref, deposit.amount])

    async with app.open_async(), books, AsyncClient(url, KEY) as client:
        await app.schema_manager.apply_schema_async()
        began = Cost.now()
        await screen.batch_defer_async(*({"request": each.to_json()} for each in block))
        deferred = Cost.now()
        await app.run_worker_async(concurrency=AT_ONCE, wait=False, listen_notify=False)
        return began.until_now(), deferred.until_now()


def side_by_side() -> Iterator[Result]:
    yield from _compare("400 ms service", spread=0)


def with_uneven_answers() -> Iterator[Result]:
    """A real service's answers don't all take the same time, and so come in smaller batches."""
    yield from _compare("200 to 600 ms service", spread=0.2)


def _compare(label: str, spread: float) -> Iterator[Result]:
    """They take turns, so that a change in the machine's speed meets all of them."""
    rounds = []
    with service(LATENCY, spread) as (url, _):
        for _ in range(ROUNDS):
            many = _run(by_handle_many, url)
            theirs = _run(by_procrastinate, url)
            rounds.append((many, *theirs, _run(by_sweep, url, held=True)))
        floor = _run(by_bare_sql, url)
    many, deferring, working, sweep = map(_mean, zip(*rounds, strict=True))
    yield f"{label}: procrastinate, deferring and working", str(deferring)
    yield f"{label}: `handle_many`", _against(many, deferring)
    yield f"{label}: procrastinate, working", str(working)
    yield f"{label}: an uncapped sweep", _against(sweep, working)
    yield f"{label}: bare SQL", str(floor)


def _mean(costs: Sequence[Cost]) -> Cost:
    return Cost(fmean(cost.seconds for cost in costs), fmean(cost.cpu for cost in costs))


def _run(contender: Callable[[str, str], object], url: str, *, held: bool = False):
    with (
        ledger(deposits(COUNT) if held else ()) as database,
        ProcessPoolExecutor(1, SPAWN, logging.disable) as process,
    ):
        cost = process.submit(contender, url, database).result()
        require_entries(database, COUNT)
    return cost


def _against(ours: Cost, theirs: Cost) -> str:
    speed = theirs.seconds / ours.seconds
    return f"{ours} ({speed:.2f}x the rate, {ours.cpu / theirs.cpu:.2f}x the CPU)"


def _conninfo(database: str) -> str:
    return database.replace("+psycopg", "", 1)

"""What a block, an outage, a long history and a large transaction cost."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from statistics import median

from benchmarks.gate.ledger import (
    LATENCY,
    Result,
    deposit,
    deposits,
    ledger,
    open_gate,
    require_entries,
)
from benchmarks.gate.servers import service
from foreshock import Deposit
from foreshock.gate import Gate
from tests.support.postgres import sql

TIMEOUT = 5  # The client's default.
FAILURES = 30 * 24 * 60  # A month of tries, one a minute.


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def block() -> Iterator[Result]:
    with service(LATENCY) as (url, _), ledger() as database:
        took = seconds(open_gate(url, database).handle_many, deposits(177))
        require_entries(database, 177)
    yield "`handle_many` of 177, 400 ms service", f"{took:.1f} s"


def outage() -> Iterator[Result]:
    for fault, label in (("hang", "hangs"), ("error", "answers 500")):
        with service(LATENCY) as (url, requests), ledger() as database:
            took = seconds(open_gate(url, database).handle_many, deposits(1000, fault))
            figures = f"{took:.1f} s ({took / TIMEOUT:.1f} timeouts), {requests()} requests"
        yield f"`handle_many` of 1,000 while the service {label}", figures


def long_history() -> Iterator[Result]:
    with service(0) as (url, _), ledger() as database:
        gate = open_gate(url, database, credit=lambda db, deposit: 1 / 0)
        gate.handle(deposit("dep_0"))
        yield "A retry of a failing `credit`, on its first day", _retry(gate)
        copies = f"""
            INSERT INTO foreshock_gate_events (deposit_ref, at, kind, record)
            SELECT deposit_ref, at, kind, record
            FROM (SELECT * FROM foreshock_gate_events ORDER BY id LIMIT 2) AS first,
                generate_series(1, {FAILURES})"""
        sql(database, copies)
        yield f"The same, after {FAILURES:,} failures", _retry(gate)


def _retry(gate: Gate) -> str:
    took = median(seconds(lambda: gate.sweep(early=True)) for _ in range(30))
    tracemalloc.start()
    gate.sweep(early=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{took * 1000:.1f} ms, {peak / 1024:.0f} KiB"


def shared_hash() -> Iterator[Result]:
    """The sizes take turns, so that a change in the machine's speed meets both."""

    def payment(tx_hash: str, number: int) -> Deposit:
        return deposit(f"dep_{tx_hash}_{number}", tx_hash=tx_hash, transfer_index=None)

    with service(0) as (url, _), ledger() as database:
        gate = open_gate(url, database)
        gate.handle_many(payment("large", number) for number in range(1000))
        turns = []
        for turn in range(30):
            gate.handle_many(payment(f"small{turn}", number) for number in range(10))
            pair = payment(f"small{turn}", 10), payment("large", 1000 + turn)
            turns.append([seconds(gate.handle, each) * 1000 for each in pair])
        require_entries(database, 1000 + 30 * 12)
    few, many = map(median, zip(*turns, strict=True))
    label = "`handle` when 1,000 deposits share its hash and have no index, against 10"
    yield label, f"{many:.1f} ms against {few:.1f} ({many / few:.2f}x)"

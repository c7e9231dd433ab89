"""How fast a backlog drains, and what a long past, a large backlog or a large payout costs."""

import itertools
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median

from benchmarks.gate.costs import seconds
from benchmarks.gate.ledger import (
    LATENCY,
    Result,
    deposit,
    deposits,
    ledger,
    open_gate,
    require_entries,
    seconds_to_drain,
)
from benchmarks.gate.servers import service
from foreshock.gate import Gate
from tests.gate.copies import copy_case
from tests.support import ROOT
from tests.support.postgres import sql


def capped() -> Iterator[Result]:
    with service(0.8) as (url, _), ledger(deposits(600)) as database:
        rate = 600 / seconds_to_drain(url, database, per_second=20)
    yield "A sweep of 600 holds at `per_second=20`, 800 ms service", f"{rate:.1f} a second"


def backlog() -> Iterator[Result]:
    with service(LATENCY) as (url, _), ledger(deposits(20_000)) as database:
        took = seconds_to_drain(url, database, sweepers=2)
    yield "20,000 holds, two processes, no cap, 400 ms service", f"{took:.0f} s"


@contextmanager
def large_ledger(url: str, *, holds: int, reviews: int = 0, credited: int = 0) -> Iterator[str]:
    # A copy keeps its original's request, so a hash would make the holds each other's twins.
    with ledger([deposit("held_0", tx_hash=None)]) as database:
        gate = open_gate(url, database)
        copy_case(gate.store.engine, "held_0", holds - 1)
        for ref, count in (("risk_0", reviews), ("dep_0", credited)):
            if count:
                gate.handle(deposit(ref))
                copy_case(gate.store.engine, ref, count - 1)
        gate.store.engine.dispose()
        sql(database, "VACUUM ANALYZE")
        sql(database, "CHECKPOINT")  # Or the filling would still be written during the measure.
        yield database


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
        service(0) as (url, _),
        large_ledger(url, holds=900, reviews=100, credited=100_000) as small,
        large_ledger(url, holds=900, reviews=100, credited=1_000_000) as large,
    ):
        gates = open_gate(url, small), open_gate(url, large)
        for name, call in calls.items():
            turns = [[seconds(call, gate) * 1000 for gate in gates] for _ in range(50)]
            before, after = map(median, zip(*turns, strict=True))
            figures = f"{after:.1f} ms against {before:.1f} ({after / before:.2f}x)"
            yield f"{name}, at a million credited cases against 100,000", figures


def payout() -> Iterator[Result]:
    """One transaction with no indexes. If the work is linear, each transfer costs the same."""
    kinds = {
        "to different customers": {},
        # Each of these is perhaps the same as all the others, so only the first is credited.
        "to one customer": {"customer_ref": "cus_1"},
    }
    with service(0) as (url, _):
        for name, fields in kinds.items():
            small, large = (_payout(url, count, fields) for count in (1000, 5000))
            for call in small:
                each = large[call] / 5 / small[call]
                figures = f"{large[call]:.2f} s, and {each:.2f}x as long for each as with 1,000"
                yield f"`{call}` of 5,000 transfers under one hash, {name}", figures


def _payout(url: str, count: int, fields: dict[str, str]) -> dict[str, float]:
    transfers = [
        deposit(f"dep_{number}", tx_hash="fb" * 32, transfer_index=None, **fields)
        for number in range(count)
    ]
    with ledger() as database:
        gate = open_gate(url, database)
        took = {"handle_many": seconds(gate.handle_many, transfers)}
        require_entries(database, 1 if fields else count)
        if not fields:
            postings = [(each.deposit_ref, each.amount) for each in transfers]
            findings: list[object] = []
            took["reconcile"] = seconds(lambda: findings.extend(gate.reconcile(postings)))
            if findings:
                raise SystemExit(f"reconcile found {findings[0]}")
        gate.store.engine.dispose()
    return took


# The command, in a process that loads none of this file. It ends by printing its peak memory.
_COMMAND = """
import sys
from foreshock.cli.app import app

app(["gate", "--app", "benchmarks.gate.app:gate", *sys.argv[1:]], standalone_mode=False)
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], file=sys.stderr)
"""


def memory() -> Iterator[Result]:
    with (
        service(LATENCY) as (url, _),
        large_ledger(url, holds=20_000) as small,
        large_ledger(url, holds=200_000) as large,
    ):
        for command in ("holds", "export", "sweep --per-second 100 --seconds 5"):
            before, after = (_peak_mib(url, database, command) for database in (small, large))
            figures = f"{after:.0f} MiB against {before:.0f} ({after / before:.2f}x)"
            yield f"Peak memory of `{command}`, at 200,000 holds against 20,000", figures


def _peak_mib(url: str, database: str, command: str) -> float:
    done = subprocess.run(
        [sys.executable, "-c", _COMMAND, *command.split()],
        env=os.environ | {"LEDGER_DATABASE": database, "LEDGER_SERVICE": url},
        cwd=ROOT,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    return int(done.stderr.split()[-1]) / 1024

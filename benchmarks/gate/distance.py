"""Round trips to the database, the callbacks' included, and what they cost when it is far away."""

import math
from collections.abc import Callable, Iterator

from benchmarks.gate.ledger import (
    LATENCY,
    Result,
    deposits,
    ledger,
    open_gate,
    require_entries,
    seconds_to_drain,
)
from benchmarks.gate.servers import relay, service
from foreshock.gate import Gate

COUNT = 640
WARM_UP = 10  # The driver prepares a statement after a few uses.


def round_trips() -> Iterator[Result]:
    with service(0) as quick, service(LATENCY, spread=0.2) as usual:
        ways = {
            "`handle`": (quick, lambda gate: [gate.handle(each) for each in deposits(COUNT)]),
            "`handle_many`": (usual, lambda gate: gate.handle_many(deposits(COUNT))),
            "an uncapped sweep": (usual, lambda gate: gate.sweep(per_second=math.inf, seconds=600)),
        }
        for name, ((url, _), work) in ways.items():
            plain, pinged = (_trips(url, work, "sweep" in name, ping) for ping in (False, True))
            figures = f"{plain:.1f}, or {pinged:.1f} with `pool_pre_ping`"
            yield f"Round trips for a credit in {name}", figures


def _trips(url: str, work: Callable[[Gate], object], held: bool, pre_ping: bool) -> float:
    with ledger(deposits(COUNT) if held else ()) as database, relay(database) as counter:
        gate = open_gate(url, counter.url, pre_ping=pre_ping)
        gate.handle_many(deposits(WARM_UP, "warm"))
        before = counter.count()
        work(gate)
        trips = counter.count() - before
        gate.store.engine.dispose()
        require_entries(database, COUNT + WARM_UP)
    return trips / COUNT


def far_database() -> Iterator[Result]:
    for sweepers, holds in ((1, 300), (4, 1200)):
        with (
            service(LATENCY) as (url, _),
            ledger(deposits(holds)) as database,
            relay(database, delay=0.005) as far,
        ):
            rate = holds / seconds_to_drain(url, far.url, per_second=20, sweepers=sweepers)
        label = f"Holds with the database 5 ms away, sweepers at `per_second=20`: {sweepers}"
        yield label, f"{rate:.1f} a second"

"""Run the example ledger through faults and kills, then check it against the sandbox's record."""

import argparse
import logging
import multiprocessing
import random
import sys
import time
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from examples.ledger import Ledger
from examples.ledger.tables import credits, deposits
from foreshock import Client, Deposit
from foreshock.testing import Received, Sandbox
from tests.support.postgres import scratch_database

WORKERS = 4
KILLS = 16
LIMIT = 280  # Seconds. Whatever is still due by then counts as stranded.
# Each takes a tenth of the deliveries.
PHASES = ["credit", "screening_degraded", "lost_response", "credit", "unavailable"]
PHASES += ["hang", "credit", "reset", "credit", "credit"]


def deposit(number: int) -> Deposit:
    card = {0: "reject:", 1: "risk_hold:"}.get(number % 50, "")
    amount = f"{number}.000000000000000001"
    return Deposit(f"{card}dep-{number}", asset="ETH", amount=amount, customer_ref="c")


def work(url: str, key: str, database: str, queue: list[int], acknowledged: Any) -> None:
    """Consume a queue that redelivers whatever wasn't acknowledged, then sweep."""
    logging.disable()
    ledger = Ledger(Client(url, key, timeout=1), database)
    ledger.lease = 5
    while acknowledged.value < len(queue):
        ledger.handle(deposit(queue[acknowledged.value]))
        acknowledged.value += 1
    give_up = time.monotonic() + LIMIT
    while time.monotonic() < give_up:
        ledger.sweep(per_second=100)
        time.sleep(0.2)


def torment(count: int, sandbox: Sandbox, database: str, engine: sa.Engine) -> Counter[str]:
    """Deliver the deposits through the phases, and wait for the holds to clear."""
    chance, spawn = random.Random(1), multiprocessing.get_context("spawn")
    queues: list[list[int]] = [[] for _ in range(WORKERS)]
    for number in range(count):
        for queue in chance.sample(queues, 2 if chance.random() < 0.1 else 1):
            queue.append(number)
    cursors = [spawn.RawValue("i", 0) for _ in queues]
    tally = Counter(deliveries=sum(map(len, queues)))

    def start(slot: int) -> Any:
        args = sandbox.url, sandbox.api_key, database, queues[slot], cursors[slot]
        worker = spawn.Process(target=work, args=args, daemon=True)
        worker.start()
        return worker

    workers = [start(slot) for slot in range(WORKERS)]
    phase, give_up = 0, time.monotonic() + LIMIT
    try:
        while time.monotonic() < give_up:
            delivered = sum(cursor.value for cursor in cursors) / tally["deliveries"]
            is_over = phase + 1 < len(PHASES) and delivered * len(PHASES) >= phase + 1
            # In a back-off, a short phase could pass with nothing sent.
            if is_over and any(request.scenario == PHASES[phase] for request in sandbox.requests):
                phase += 1
                sandbox.play(PHASES[phase])
            progress = delivered / 2
            if delivered == 1:  # Half of the kills fall on the sweep.
                with engine.connect() as db:
                    due = db.scalar(sa.select(sa.func.count(deposits.c.due_at)))
                if not due:
                    break
                tally["holds to clear"] = max(tally["holds to clear"], due)
                progress = 1 - due / tally["holds to clear"] / 2
                time.sleep(0.2)
            if tally["workers killed"] < int(progress * (KILLS + 1)):
                slot = chance.randrange(WORKERS)
                workers[slot].kill()
                workers[slot].join()
                workers[slot] = start(slot)
                tally["workers killed"] += 1
            time.sleep(0.01)
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
    return tally


def faults(
    sent: list[Deposit],
    requests: Iterable[Received],
    states: dict[str, str],
    posted: list[tuple[str, Decimal]],
) -> dict[str, int]:
    """Count what must be zero."""
    cleared = {r.deposit_ref for r in requests if r.verdict == "CREDIT"}
    times = Counter(ref for ref, _ in posted)
    amounts = {one.deposit_ref: one.amount for one in sent}

    def is_stranded(ref: str) -> bool:
        if ref in cleared:
            return not times[ref]
        return (ref.partition(":")[0], states.get(ref)) not in (
            ("reject", "rejected ROUTE"),
            ("risk_hold", "held REVIEW"),
        )

    return {
        "credited without a CREDIT": len(set(times) - cleared),
        "credited twice": sum(n > 1 for n in times.values()),
        "credited with a wrong amount": sum(amounts[ref] != amount for ref, amount in posted),
        "stranded": sum(map(is_stranded, amounts)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deposits", type=int, default=20_000)
    count, started = parser.parse_args().deposits, time.monotonic()
    with scratch_database() as database, Sandbox() as sandbox:
        ledger = Ledger(sandbox.client(), database)
        ledger.create_tables()
        tally = torment(count, sandbox, database, ledger.engine)
        with ledger.engine.connect() as db:
            states = {
                r.deposit_ref: f"{r.state} {r.next_step}" for r in db.execute(deposits.select())
            }
            posted = [(r.deposit_ref, r.amount) for r in db.execute(credits.select())]
        ledger.engine.dispose()

    met = Counter(f"requests: {request.scenario}" for request in sandbox.requests)
    wrong = faults([deposit(n) for n in range(count)], sandbox.requests, states, posted)
    wrong["phases that no request met"] = sum(f"requests: {name}" not in met for name in PHASES)
    for part in ({"deposits": count}, tally, met, Counter(states.values()), wrong):
        for label, number in part.items():
            print(f"{number:>8,}  {label}")
    print(f"{'FAILED' if any(wrong.values()) else 'Passed'} in {time.monotonic() - started:.0f} s")
    sys.exit(any(wrong.values()))


if __name__ == "__main__":
    main()

"""Run the gate through faults, kills and database crashes, then check the books.

The books have no unique constraint, so only the gate stands between a deposit and a second credit.
"""

import argparse
import logging
import multiprocessing
import os
import random
import sys
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import attrs
import sqlalchemy as sa

from foreshock import Client, Deposit
from foreshock.gate import Gate
from foreshock.gate.sqlalchemy import SQLAlchemyStore
from foreshock.testing import Sandbox
from tests.support.postgres import cluster, sql

WORKERS, THREADS = 4, 16
LATENCY, TIMEOUT, LEASE = 0.4, 2, 4
STALL = 60  # Seconds with no progress at all. There is no limit on a run that is merely slow.
# Each phase takes an equal share of the deposits.
PHASES = ["credit", "screening_degraded", "lost_response", "unavailable", "credit"]
PHASES += ["hang", "unauthorized", "credit", "reset", "credit"]
CRASH_DURING = 4  # The phase in which PostgreSQL crashes. It does so again in the last sweep.
SWEEP_KILLS = 6  # Each phase has one kill too.
SLOW_IMPORTS = ["foreshock.gate.sqlalchemy", "foreshock.testing", "psycopg", "pytest"]

books = sa.MetaData()
credits, routes = (
    sa.Table(name, books, sa.Column("deposit_ref", sa.Text), sa.Column("amount", sa.Numeric))
    for name in ("credits", "routes")
)


def deposit(number):
    """Of each 50, one is rejected, one is a risk hold, and one repeats the transfer before it."""
    card = {0: "reject:", 1: "risk_hold:"}.get(number % 50, "")
    transfer = number - 1 if number % 50 == 3 else number
    return Deposit(
        f"{card}dep-{number}",
        network="ethereum",
        asset="ETH",
        amount=f"{transfer}.000000000000000001",
        tx_hash=f"0x{transfer:064x}" if transfer == number else f"{transfer:064X}",
        transfer_index=0,
    )


def open_gate(url, api_key, engine, seed=0):
    chance = random.Random(seed)

    def post(table, db, deposit):
        db.execute(table.insert(), {"deposit_ref": deposit.deposit_ref, "amount": deposit.amount})
        time.sleep(0.002)  # So that some kills land between the posting and the commit.
        if chance.random() < 0.01:
            raise RuntimeError("the books are busy")

    return Gate(
        Client(url, api_key, timeout=TIMEOUT),
        SQLAlchemyStore(engine),
        credit=lambda db, deposit: post(credits, db, deposit),
        route=lambda db, deposit, pool: post(routes, db, deposit),
        lease=LEASE,
    )


def work(service, database, queues, cursors, published, seed):
    """Consume queues that redeliver whatever wasn't acknowledged, and sweep meanwhile."""
    logging.disable()
    gate = open_gate(*service, sa.create_engine(database, pool_pre_ping=True), seed)
    parent = multiprocessing.parent_process()

    def consume(slot):
        while (at := cursors[slot]) < len(queues[slot]):
            if queues[slot][at] < published.value:
                with suppress(sa.exc.OperationalError):
                    gate.handle(deposit(queues[slot][at]))
                    cursors[slot] += 1
                    continue
            time.sleep(0.1)

    def die(failure):
        threading.__excepthook__(failure)
        os._exit(1)

    threading.excepthook = die
    for slot in range(THREADS):
        threading.Thread(target=consume, args=[slot], daemon=True).start()
    while parent.is_alive():
        with suppress(sa.exc.OperationalError):
            gate.sweep(per_second=40)
        time.sleep(0.2)


class Workers:
    """The worker processes and their queues. A tenth of the deposits go to two threads at once."""

    def __init__(self, count, sandbox, database):
        self._spawn, self._chance = multiprocessing.get_context("forkserver"), random.Random(1)
        self._spawn.set_forkserver_preload(SLOW_IMPORTS)  # So that a killed worker is soon back.
        self._settings = (sandbox.url, sandbox.api_key), database
        self._queues = [[[] for _ in range(THREADS)] for _ in range(WORKERS)]
        self._cursors = [self._spawn.RawArray("i", THREADS) for _ in range(WORKERS)]
        self.published = self._spawn.RawValue("i", 0)  # Higher numbers haven't arrived yet.
        self.kills = 0
        for number in range(count):
            for turn in range(number, number + (2 if self._chance.random() < 0.1 else 1)):
                self._queues[turn % WORKERS][turn // WORKERS % THREADS].append(number)
        self._processes = [self._start(worker) for worker in range(WORKERS)]

    def acknowledged(self):
        """The number of each deposit that `handle` has returned for."""
        if any(process.exitcode for process in self._processes):
            raise SystemExit("FAILED: a worker died of an error")
        return {
            number
            for queues, cursors in zip(self._queues, self._cursors, strict=True)
            for queue, at in zip(queues, cursors, strict=True)
            for number in queue[:at]
        }

    def kill_one(self):
        worker, self.kills = self.kills % WORKERS, self.kills + 1
        self._processes[worker].kill()
        self._processes[worker].join()
        self._processes[worker] = self._start(worker)

    def close(self):
        for process in self._processes:
            process.kill()
            process.join()

    def _start(self, worker):
        queues = self._queues[worker], self._cursors[worker], self.published
        arguments = *self._settings, *queues, self._chance.random()
        process = self._spawn.Process(target=work, args=arguments, daemon=True)
        process.start()
        return process


def wait_until(left, target=0):
    """Wait for `left()` to fall to `target`, however slowly. Raise if it stops falling."""
    least, give_up = float("inf"), 0.0
    while (now := left()) > target:
        if now < least:
            least, give_up = now, time.monotonic() + STALL
        if time.monotonic() > give_up:
            raise TimeoutError
        time.sleep(0.1)


def deliver(count, sandbox, server, workers):
    def undelivered():
        return workers.published.value - len(workers.acknowledged())

    for index, phase in enumerate(PHASES):
        sandbox.play(phase)
        workers.published.value = count * (index + 1) // len(PHASES)
        wait_until(undelivered, target=undelivered() * 2 // 3)
        workers.kill_one()
        if index == CRASH_DURING:
            server.restart(crash=True)
        wait_until(undelivered)
        # In a back-off, a whole phase can pass with nothing sent. The sweeps then meet it.
        wait_until(lambda phase=phase: all(r.scenario != phase for r in sandbox.requests))
        print(f"{workers.published.value:>8,}  delivered; the service played {phase}", flush=True)


def clear_holds(server, workers):
    def scheduled():
        workers.acknowledged()
        # Waits of 30 s and more would only make the run longer. Leases are left to run out.
        far = f"due_at > extract(epoch FROM clock_timestamp()) + {LEASE + 1}"
        free = f"SELECT id FROM foreshock_gate_cases WHERE {far} FOR UPDATE SKIP LOCKED"
        sql(server.url, f"UPDATE foreshock_gate_cases SET due_at = 0 WHERE id IN ({free})")
        return sql(server.url, "SELECT count(*) FROM foreshock_gate_cases WHERE due_at IS NOT NULL")

    backlog = scheduled()
    print(f"{backlog:>8,}  holds left to clear", flush=True)
    for kills_left in range(SWEEP_KILLS, 0, -1):
        wait_until(scheduled, target=backlog * kills_left // (SWEEP_KILLS + 1))
        workers.kill_one()
        if kills_left == SWEEP_KILLS // 2:
            server.restart(crash=True)
    wait_until(scheduled)


@attrs.frozen
class Outcome:
    sent: list  # Each deposit.
    acknowledged: set  # The refs that `handle` returned for.
    requests: list  # The sandbox's record.
    holds: dict  # The next step and cause of each ref that the gate still lists.
    credited: list  # The books' rows, each a ref and an amount.
    routed: list


def faults(outcome):
    """Count what must be zero. It trusts the sandbox and the books, and no event of the gate."""
    sent = {one.deposit_ref: one for one in outcome.sent}
    transfers = {ref: int(one.tx_hash, 16) for ref, one in sent.items()}
    verdicts = {(request.deposit_ref, request.verdict) for request in outcome.requests}
    postings = outcome.credited + outcome.routed
    times = Counter(transfers[ref] for ref, _ in postings)
    posted = {ref for ref, _ in postings}

    def is_stranded(ref):
        if ref in posted:
            return ref in outcome.holds
        if outcome.holds.get(ref) == "REVIEW DUPLICATE_TRANSFER":
            return not times[transfers[ref]]
        return not (ref.startswith("risk_hold:") and outcome.holds.get(ref) == "REVIEW RISK")

    return {
        "credited without a CREDIT": sum(
            (r, "CREDIT") not in verdicts for r, _ in outcome.credited
        ),
        "routed without a REJECT": sum((r, "REJECT") not in verdicts for r, _ in outcome.routed),
        "transfers posted twice": sum(n > 1 for n in times.values()),
        "posted with a wrong amount": sum(sent[ref].amount != amount for ref, amount in postings),
        "stranded": sum(map(is_stranded, outcome.acknowledged)),
        "never delivered": len(sent.keys() - outcome.acknowledged),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deposits", type=int, default=12_000, help="at least 100")
    count, started, stalls = parser.parse_args().deposits, time.monotonic(), 0
    if count < 100:
        parser.error("--deposits must be at least 100, so that each phase has some")
    with cluster() as server, Sandbox(latency=LATENCY) as sandbox:
        engine = sa.create_engine(server.url, pool_pre_ping=True)
        SQLAlchemyStore(engine).create_tables()
        books.create_all(engine)
        with closing(Workers(count, sandbox, server.url)) as workers:
            try:
                deliver(count, sandbox, server, workers)
                clear_holds(server, workers)
            except TimeoutError:
                stalls += 1
            acknowledged = {deposit(number).deposit_ref for number in workers.acknowledged()}

        gate = open_gate(sandbox.url, sandbox.api_key, engine)
        holds = {c.deposit.deposit_ref: f"{c.next_step} {c.cause}" for c in gate.holds()}
        with engine.connect() as db:
            credited, routed = (db.execute(table.select()).all() for table in (credits, routes))
        sent = [deposit(number) for number in range(count)]
        wrong = faults(Outcome(sent, acknowledged, sandbox.requests, holds, credited, routed))
        wrong["findings of reconcile"] = sum(1 for _ in gate.reconcile(credited))
        wrong[f"stalls of {STALL} s"] = stalls
        engine.dispose()

    met = Counter(f"requests: {request.scenario}" for request in sandbox.requests)
    ends = {"workers killed": workers.kills, "credited": len(credited), "routed": len(routed)}
    for part in (met, ends, Counter(f"held: {hold}" for hold in holds.values()), wrong):
        for label, number in part.items():
            print(f"{number:>8,}  {label}")
    print(f"{'FAILED' if any(wrong.values()) else 'Passed'} in {time.monotonic() - started:.0f} s")
    sys.exit(any(wrong.values()))


if __name__ == "__main__":
    main()

"""Run the gate through faults, kills, freezes, locks and crashes, then check the books.

The books have no unique constraint, so only the gate stands between a deposit and a second credit.
"""

import argparse
import logging
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
import traceback
from collections import Counter
from contextlib import closing, contextmanager, suppress

import attrs
import sqlalchemy as sa

from foreshock import Client, Deposit
from foreshock.gate import Gate
from foreshock.gate.sqlalchemy import SQLAlchemyStore
from foreshock.testing import Sandbox
from tests.support.postgres import cluster, sql

WORKERS, THREADS = 4, 16  # Each worker's first thread takes blocks, and half of its deposits.
BLOCK, ACCOUNTS = 100, 47
LATENCY, TIMEOUT, LEASE = 0.4, 2, 4
STALL = 60  # Seconds with no progress at all. There is no limit on a run that is merely slow.
# Each phase takes an equal share of the deposits.
PHASES = ["credit", "screening_degraded", "lost_response", "unavailable", "credit"]
PHASES += ["hang", "unauthorized", "credit", "reset", "credit"]
CRASH_DURING = 4  # The phase in which PostgreSQL crashes. It does so again in the last sweep.
FREEZE_DURING = 0, 9  # The phases in which a worker is frozen between a posting and its commit.
SWEEP_KILLS = 6  # Each phase has one kill too.
SLOW_IMPORTS = ["foreshock.gate.sqlalchemy", "foreshock.testing", "psycopg", "pytest"]

# What a crash, a lock or a freeze may raise. Any other error fails the run.
PASSING = sa.exc.OperationalError, sa.exc.InternalError, TimeoutError

books = sa.MetaData()
credits, routes = (
    sa.Table(
        name, books, sa.Column("deposit_ref", sa.Text, index=True), sa.Column("amount", sa.Numeric)
    )
    for name in ("credits", "routes")
)
notices = sa.Table("notices", books, sa.Column("deposit_ref", sa.Text))
accounts = sa.Table(
    "accounts",
    books,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("balance", sa.Numeric, server_default="0"),
)


def deposit(number):
    """Of each 50, one is rejected, one is a risk hold, one always hangs, and one is a repeat."""
    card = {0: "reject:", 1: "risk_hold:", 4: "hang:"}.get(number % 50, "")
    transfer = number - 1 if number % 50 == 3 else number
    return Deposit(
        f"{card}dep-{number}",
        network="ethereum",
        asset="ETH",
        amount=f"{transfer}.000000000000000001",
        tx_hash=f"0x{transfer:064x}" if transfer == number else f"{transfer:064X}",
        transfer_index=0,
        from_address=f"0x{transfer:040x}",
    )


def number_of(ref):
    return int(ref.rpartition("-")[2])


def account_of(ref):
    return number_of(ref) % ACCOUNTS


def always_hangs(ref):
    return ref.startswith("hang:")


def posted(db, deposit):
    entries = (
        sa.select(table.c.amount).filter_by(deposit_ref=deposit.deposit_ref)
        for table in (credits, routes)
    )
    return db.scalars(sa.union_all(*entries))


def announce_a_booking(db, case):
    if case.state != "HELD":
        db.execute(notices.insert(), {"deposit_ref": case.deposit.deposit_ref})


class Shared:
    """What the workers and the run tell each other. A killed worker can leave none of it locked."""

    def __init__(self, spawn):
        self.published = spawn.RawValue("i", 0)  # Higher numbers haven't arrived yet.
        self.freezes = spawn.Semaphore(0)  # The worker that takes one freezes.
        self.frozen_at = spawn.RawValue("i", -1)  # The number of the deposit that it was crediting.
        self.lock_timeouts = spawn.RawValue("i", 0)


def open_gate(url, api_key, engine, shared, seed=0):
    chance = random.Random(seed)

    def post(table, db, deposit):
        db.execute(table.insert(), {"deposit_ref": deposit.deposit_ref, "amount": deposit.amount})
        time.sleep(0.002)  # So that some kills land between the posting and the commit.
        if chance.random() < 0.01:
            raise RuntimeError("the books are busy")

    def credit(db, deposit):
        account = accounts.update().filter_by(id=account_of(deposit.deposit_ref))
        try:
            db.execute(account.values(balance=accounts.c.balance + deposit.amount))
        except sa.exc.OperationalError as error:
            shared.lock_timeouts.value += "lock timeout" in str(error)
            raise
        post(credits, db, deposit)
        if shared.freezes.acquire(block=False):
            shared.frozen_at.value = number_of(deposit.deposit_ref)
            signal.raise_signal(signal.SIGSTOP)

    return Gate(
        Client(url, api_key, timeout=TIMEOUT),
        SQLAlchemyStore(engine),
        credit=credit,
        posted=posted,
        route=lambda db, deposit, pool: post(routes, db, deposit),
        on_change=announce_a_booking,
        lease=LEASE,
    )


def work(service, database, queues, cursors, shared, seed):
    """Consume queues that redeliver whatever wasn't acknowledged, and sweep meanwhile."""
    logging.disable()
    gate = open_gate(*service, sa.create_engine(database, pool_pre_ping=True), shared, seed)
    parent = multiprocessing.parent_process()

    def consume(slot, size, handle):
        while (at := cursors[slot]) < len(queues[slot]):
            arrived = [n for n in queues[slot][at : at + size] if n < shared.published.value]
            if arrived:
                with suppress(*PASSING):
                    handle([deposit(number) for number in arrived])
                    cursors[slot] += len(arrived)
                    continue
            time.sleep(0.1)

    def die(failure):
        threading.__excepthook__(failure)
        os._exit(1)

    threading.excepthook = die
    for slot in range(THREADS):
        way = (1, lambda one: gate.handle(*one)) if slot else (BLOCK, gate.handle_many)
        threading.Thread(target=consume, args=[slot, *way], daemon=True).start()
    while parent.is_alive():
        with suppress(*PASSING):
            gate.sweep(per_second=40, seconds=2)
        time.sleep(0.2)


class Workers:
    """The worker processes and their queues. A tenth of the deposits go to two threads at once."""

    def __init__(self, count, sandbox, database):
        self._spawn, self._chance = multiprocessing.get_context("forkserver"), random.Random(1)
        self._spawn.set_forkserver_preload(SLOW_IMPORTS)  # So that a killed worker is soon back.
        self._settings = (sandbox.url, sandbox.api_key), database
        self._queues = [[[] for _ in range(THREADS)] for _ in range(WORKERS)]
        self._cursors = [self._spawn.RawArray("i", THREADS) for _ in range(WORKERS)]
        self.shared = Shared(self._spawn)
        self.kills = 0
        self.freezes = 0
        for number in range(count):
            for turn in range(number, number + (2 if self._chance.random() < 0.1 else 1)):
                slot = self._chance.choice([0, 1 + turn // WORKERS % (THREADS - 1)])
                self._queues[turn % WORKERS][slot].append(number)
        self._processes = [self._start(worker) for worker in range(WORKERS)]

    def acknowledged(self):
        """The number of each deposit that `handle` or `handle_many` has returned for."""
        self.check()
        return {
            number
            for queues, cursors in zip(self._queues, self._cursors, strict=True)
            for queue, at in zip(queues, cursors, strict=True)
            for number in queue[:at]
        }

    def check(self):
        if any(process.exitcode for process in self._processes):
            raise SystemExit("FAILED: a worker died of an error")

    def kill_one(self):
        self.check()
        worker, self.kills = self.kills % WORKERS, self.kills + 1
        self._processes[worker].kill()
        self._processes[worker].join()
        self._processes[worker] = self._start(worker)

    def freeze_at_the_next_credit(self):
        self.freezes += 1
        self.shared.frozen_at.value = -1
        self.shared.freezes.release()

    def thaw(self):
        self.check()
        for process in self._processes:
            os.kill(process.pid, signal.SIGCONT)

    def close(self):
        for process in self._processes:
            process.kill()
            process.join()

    def _start(self, worker):
        queues = self._queues[worker], self._cursors[worker]
        arguments = *self._settings, *queues, self.shared, self._chance.random()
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


def scheduled(engine):
    """The cause of each case that has a due time, by its ref."""
    query = "SELECT deposit_ref, cause FROM foreshock_gate_cases WHERE due_at IS NOT NULL"
    with engine.connect() as db:
        return dict(db.exec_driver_sql(query).all())


def hurry(engine, refs):
    """Waits of 30 s and more would only make the run longer. Leases are left to run out."""
    now = "extract(epoch FROM clock_timestamp())"
    far = f"SELECT id FROM foreshock_gate_cases WHERE due_at > {now} + {LEASE + 1} "
    far += "AND deposit_ref = ANY(%s) FOR UPDATE SKIP LOCKED"
    with engine.begin() as db:
        update = f"UPDATE foreshock_gate_cases SET due_at = {now} WHERE id IN ({far})"
        db.exec_driver_sql(update, (list(refs),))


@contextmanager
def locked(server, account):
    with sa.create_engine(server.url, poolclass=sa.NullPool).connect() as db:
        db.execute(accounts.select().filter_by(id=account).with_for_update())
        yield


def await_a_takeover(engine, workers):
    """The others must finish the frozen worker's credit. It then wakes, and tries to commit."""
    frozen_at = workers.shared.frozen_at
    wait_until(lambda: frozen_at.value < 0)
    ref = deposit(frozen_at.value).deposit_ref
    # Thousands of older holds would go first, and keep the worker frozen for minutes.
    jump = "UPDATE foreshock_gate_cases SET due_at = 0 WHERE id IN (SELECT id FROM "
    jump += "foreshock_gate_cases WHERE deposit_ref = %s AND due_at <= extract(epoch FROM now()) "
    jump += "FOR UPDATE SKIP LOCKED)"

    def is_waiting():
        hurry(engine, [ref])
        with engine.begin() as db:
            db.exec_driver_sql(jump, (ref,))
        return ref in scheduled(engine)

    wait_until(is_waiting)
    workers.thaw()


def deliver(count, sandbox, server, engine, workers):
    published = workers.shared.published

    def undelivered():
        return published.value - len(workers.acknowledged())

    def is_unmet(phase):
        played = (r for r in sandbox.requests if not always_hangs(r.deposit_ref or ""))
        return all(request.scenario != phase for request in played)

    for index, phase in enumerate(PHASES):
        sandbox.play(phase)
        if index in FREEZE_DURING:
            workers.freeze_at_the_next_credit()
        published.value = count * (index + 1) // len(PHASES)
        if index in FREEZE_DURING:
            await_a_takeover(engine, workers)
        wait_until(undelivered, target=undelivered() * 2 // 3)
        workers.kill_one()
        if index == CRASH_DURING:
            server.restart(crash=True)
        wait_until(undelivered)
        # In a back-off, a whole phase can pass with nothing sent. The sweeps then meet it.
        wait_until(lambda phase=phase: is_unmet(phase))
        print(f"{published.value:>8,}  delivered; the service played {phase}", flush=True)


def clear_holds(server, engine, workers):
    """All the others must clear while some holds hang, and one account is locked."""
    waiting = Counter(account_of(ref) for ref in scheduled(engine) if not always_hangs(ref))
    account = max(range(ACCOUNTS), key=waiting.__getitem__)
    backlog = waiting.total() - waiting[account]
    print(f"{waiting.total():>8,}  holds left to clear", flush=True)

    def left(is_chosen):
        workers.check()
        holds = scheduled(engine).items()
        refs = [ref for ref, cause in holds if not (always_hangs(ref) and cause == "TIMEOUT")]
        chosen = list(filter(is_chosen, refs))
        hurry(engine, chosen)
        return len(chosen)

    def clear_the_others(shares):
        for share in shares:
            target = backlog * share // (SWEEP_KILLS + 1)
            wait_until(lambda: left(lambda ref: account_of(ref) != account), target)
            workers.kill_one()

    with locked(server, account):
        workers.shared.lock_timeouts.value = 0
        left(lambda ref: account_of(ref) == account)
        wait_until(lambda: not workers.shared.lock_timeouts.value)
        clear_the_others(range(SWEEP_KILLS, SWEEP_KILLS // 2, -1))
    server.restart(crash=True)
    with locked(server, account):
        clear_the_others(range(SWEEP_KILLS // 2, 0, -1))
        wait_until(lambda: left(lambda ref: account_of(ref) != account))
    wait_until(lambda: left(lambda ref: True))


@attrs.frozen
class Outcome:
    sent: list  # Each deposit.
    acknowledged: set  # The refs that `handle` or `handle_many` returned for.
    requests: list  # The sandbox's record.
    holds: dict  # The next step and cause of each ref that the gate still lists.
    credited: list  # The books' rows, each a ref and an amount.
    routed: list
    balances: dict  # By account.
    announced: list  # The ref of each notice of a credit or a rejection.
    dropped: set  # The refs with a notice that the gate gave up, as when a worker froze inside it.


def faults(outcome):
    """Count what must be zero. For money it trusts the sandbox and the books, and not the gate."""
    sent = {one.deposit_ref: one for one in outcome.sent}
    transfers = {ref: int(one.tx_hash, 16) for ref, one in sent.items()}
    verdicts = {(request.deposit_ref, request.verdict) for request in outcome.requests}
    postings = outcome.credited + outcome.routed
    times = Counter(transfers[ref] for ref, _ in postings)
    booked = {ref for ref, _ in postings}
    owed = Counter()
    for ref, amount in outcome.credited:
        owed[account_of(ref)] += amount

    def is_stranded(ref):
        if ref in booked:
            return ref in outcome.holds
        if outcome.holds.get(ref) == "REVIEW DUPLICATE_TRANSFER":
            return not times[transfers[ref]]
        if always_hangs(ref):
            return outcome.holds.get(ref) != "RETRY TIMEOUT"
        return not (ref.startswith("risk_hold:") and outcome.holds.get(ref) == "REVIEW RISK")

    return {
        "credited without a CREDIT": sum(
            (r, "CREDIT") not in verdicts for r, _ in outcome.credited
        ),
        "routed without a REJECT": sum((r, "REJECT") not in verdicts for r, _ in outcome.routed),
        "transfers posted twice": sum(n > 1 for n in times.values()),
        "posted with a wrong amount": sum(sent[ref].amount != amount for ref, amount in postings),
        "wrong balances": sum(owed[n] != balance for n, balance in outcome.balances.items()),
        "announced twice": len(outcome.announced) - len(set(outcome.announced)),
        "booked with no notice": len(booked - set(outcome.announced) - outcome.dropped),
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
        sql(server.url, f"INSERT INTO accounts SELECT generate_series(0, {ACCOUNTS - 1})")
        with closing(Workers(count, sandbox, server.url)) as workers:
            try:
                deliver(count, sandbox, server, engine, workers)
                clear_holds(server, engine, workers)
            except TimeoutError:
                traceback.print_exc()  # It shows what was being waited for.
                stalls += 1
            acknowledged = {deposit(number).deposit_ref for number in workers.acknowledged()}

        gate = open_gate(sandbox.url, sandbox.api_key, engine, workers.shared)
        holds = {c.deposit.deposit_ref: f"{c.next_step} {c.cause}" for c in gate.holds()}
        with engine.connect() as db:
            credited, routed = (db.execute(table.select()).all() for table in (credits, routes))
            balances = dict(db.execute(accounts.select()).all())
            announced = db.scalars(notices.select()).all()
        failures = (event for event in gate.events() if event.kind == "callback_failed")
        dropped = {each.deposit_ref for each in failures if each.record["callback"] == "on_change"}
        sent = [deposit(number) for number in range(count)]
        outcome = Outcome(
            sent,
            acknowledged,
            sandbox.requests,
            holds,
            credited,
            routed,
            balances,
            announced,
            dropped,
        )
        wrong = faults(outcome)
        wrong["findings of reconcile"] = sum(1 for _ in gate.reconcile(credited))
        wrong[f"stalls of {STALL} s"] = stalls
        engine.dispose()

    met = Counter(f"requests: {request.scenario}" for request in sandbox.requests)
    ends = {
        "workers killed": workers.kills,
        "workers frozen": workers.freezes,
        "waits for the locked account": workers.shared.lock_timeouts.value,
        "credited": len(credited),
        "routed": len(routed),
        "cases with a dropped notice": len(dropped),
    }
    for part in (met, ends, Counter(f"held: {hold}" for hold in holds.values()), wrong):
        for label, number in part.items():
            print(f"{number:>8,}  {label}")
    print(f"{'FAILED' if any(wrong.values()) else 'Passed'} in {time.monotonic() - started:.0f} s")
    sys.exit(any(wrong.values()))


if __name__ == "__main__":
    main()

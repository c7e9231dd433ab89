"""Workers in processes of their own, and a database that restarts under them."""

import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from foreshock.gate import Gate
from tests.gate.books import SQLAlchemyBooks
from tests.gate.service import CREDIT, LONG, deposit
from tests.support import FORESHOCK, ROOT, eventually
from tests.support.wire import response

HOUR = 3600
WORKER = """
from foreshock import Deposit
from tests.gate.app import books, gate
import sys

def together():
    print(flush=True)
    input()

together()
books.store.create_tables()
together()
for number in range(15):
    gate.handle(Deposit(f"same{number}", from_address="0xab"))
    gate.handle(Deposit(f"twin{number}:{sys.argv[1]}", tx_hash=str(number), from_address="0xab"))
together()
print(gate.sweep(per_second=100, seconds=300))
"""


@contextmanager
def running(url, service, *command):
    env = os.environ | {"LEDGER_DATABASE": url, "LEDGER_SERVICE": service.url}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=env, cwd=ROOT, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def hold(ref, books, service):
    """Leave a hold that no running sweeper takes until the test lets an hour pass."""
    service.answers[ref] = response({}, 503, Retry_After=HOUR)
    Gate(service, books.store, **books.callbacks, lease=HOUR).handle(deposit(ref))
    del service.answers[ref]


def test_processes_create_the_tables_deliver_and_sweep_at_once(database_url, service):
    def release_workers(after):
        for worker in workers:
            assert worker.stdout.readline() == "\n", worker.stderr.read()
        after()
        for worker in workers:
            print(file=worker.stdin, flush=True)

    def recover():
        service.answer = CREDIT
        books.pass_time(10)

    service.answer = 503
    command = database_url, service, sys.executable, "-c", WORKER
    with (
        closing(SQLAlchemyBooks(database_url)) as books,
        running(*command, "a") as a,
        running(*command, "b") as b,
        running(*command, "c") as c,
    ):
        workers = a, b, c
        for step in (lambda: None, books.create, recover):
            release_workers(step)
        swept = [int(worker.communicate(timeout=LONG)[0]) for worker in workers]

        assert (sum(swept), len(service.requests)) == (30, 60)
        expected = [f"{kind}{number}" for kind in ("same", "twin") for number in range(15)]
        assert sorted(ref.partition(":")[0] for ref in books.credited) == sorted(expected)


@pytest.mark.slow
def test_sweep_forever_outlives_a_restart_and_finishes_its_calls_on_sigterm(
    postgres_cluster, service
):
    url = postgres_cluster.url
    command = FORESHOCK, "gate", "--app", "tests.gate.app:gate", "sweep", "--forever"
    with closing(SQLAlchemyBooks(url, pool_pre_ping=True)) as books:
        books.create()
        hold("before", books, service)
        books.pass_time(HOUR)
        with running(url, service, *command) as sweeper:
            assert sweeper.stdout.readline() == "Swept 1: 1 CREDITED.\n"
            postgres_cluster.stop(crash=True)
            assert any("failed, and will be tried again" in line for line in sweeper.stderr)
            postgres_cluster.start()
            hold("after", books, service)
            service.may_answer.clear()
            books.pass_time(HOUR)
            eventually(lambda: len(service.rounds("after")) == 2, LONG)

            sweeper.send_signal(signal.SIGTERM)
            service.may_answer.set()

            assert sweeper.wait(LONG) == 0
        assert books.credited == ["after", "before"]


LATE_WORKER = """
import sys
import threading
from importlib import import_module
from foreshock import Deposit

def work():
    threading.main_thread().join()
    gate.sweep(early=True)
    gate.handle_many([Deposit("b", from_address="0xab")])

gate = import_module(sys.argv[1]).gate
threading.Thread(target=work).start()
"""


def check_a_worker_that_outlives_the_main_thread(app, url, books, service):
    hold("a", books, service)
    with running(url, service, sys.executable, "-c", LATE_WORKER, app) as worker:
        _, errors = worker.communicate(timeout=LONG)

    assert (errors, worker.returncode, books.credited) == ("", 0, ["a", "b"])


UNCLOSED_SWEEP = """
import sys, threading, time
from importlib import import_module
from foreshock import Client

def slow_decide(client, deposit, **options):
    if deposit.deposit_ref == "b":
        began.set()
        threading.main_thread().join()
        time.sleep(0.5)
    began.wait()
    return decide(client, deposit, **options)

began, decide, Client.decide = threading.Event(), Client.decide, slow_decide
cases = import_module(sys.argv[1]).gate.iter_sweep(early=True)
next(cases)
"""


def check_a_program_that_leaves_a_sweep_open(app, url, books, service):
    for ref in "ab":
        hold(ref, books, service)
    with running(url, service, sys.executable, "-c", UNCLOSED_SWEEP, app) as program:
        _, errors = program.communicate(timeout=30)  # A lease is longer.

    assert (errors, program.returncode, books.credited) == ("", 0, ["a", "b"])


@pytest.mark.slow
def test_a_sweep_that_is_left_open_books_its_calls_at_exit(database_url, books, service):
    check_a_program_that_leaves_a_sweep_open("tests.gate.app", database_url, books, service)


@pytest.mark.slow
def test_a_thread_sweeps_after_the_main_thread_has_returned(database_url, books, service):
    check_a_worker_that_outlives_the_main_thread("tests.gate.app", database_url, books, service)

"""Workers in processes of their own, behind PgBouncer, and with a database that restarts."""

import json
import signal
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.gate.django.books import books_at
from tests.gate.service import CREDIT, LONG, deposit
from tests.gate.test_processes import (
    HOUR,
    check_a_program_that_leaves_a_sweep_open,
    check_a_worker_that_outlives_the_main_thread,
    hold,
    running,
)
from tests.support import ROOT, eventually, run_python

pytestmark = pytest.mark.slow

MANAGE = sys.executable, "-m", "tests.gate.django.app"
WORKER = """
import sys
from foreshock import Deposit
from tests.gate.django.app import gate

def together():
    print(flush=True)
    input()

together()
for number in range(15):
    gate.handle(Deposit(f"same{number}", from_address="0xab"))
    gate.handle(Deposit(f"twin{number}:{sys.argv[1]}", tx_hash=str(number), from_address="0xab"))
together()
print(gate.sweep(per_second=100, seconds=300), len(list(gate.holds(next_step="REVIEW"))))
"""


@pytest.fixture(params=["sqlite", "pgbouncer", "postgres_cluster"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/test.db"
    if request.param == "pgbouncer":
        return request.getfixturevalue("pgbouncer_url")
    return request.getfixturevalue("postgres_cluster").url


@pytest.fixture
def books(url, django_db_blocker):
    with django_db_blocker.unblock(), books_at(url) as opened:
        opened.migrate()
        opened.create()
        yield opened


@pytest.mark.parametrize("url", ["sqlite", "pgbouncer"], indirect=True)
def test_two_processes_deliver_and_sweep_at_once(url, books, service):
    def when_both_wait(step):
        for worker in (a, b):
            assert worker.stdout.readline() == "\n", worker.stderr.read()
        step()
        for worker in (a, b):
            print(file=worker.stdin, flush=True)

    def recover():
        service.answer = CREDIT
        books.pass_time(10)

    service.answer = 503
    command = url, service, sys.executable, "-c", WORKER
    with running(*command, "a") as a, running(*command, "b") as b:
        when_both_wait(lambda: None)
        when_both_wait(recover)
        (swept_a, held), (swept_b, _) = (w.communicate(timeout=LONG)[0].split() for w in (a, b))

    assert (int(swept_a) + int(swept_b), int(held)) == (30, 15)
    expected = [f"{kind}{number}" for kind in ("same", "twin") for number in range(15)]
    assert sorted(ref.partition(":")[0] for ref in books.credited) == sorted(expected)


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_times_are_utc_in_a_project_without_time_zones(url, gate, service):
    began = datetime.now(UTC) - timedelta(seconds=1)
    gate.handle(deposit())
    with running(url, service, *MANAGE, "foreshock", "show", "a", "--json") as manage:
        received = datetime.fromisoformat(json.load(manage.stdout)["received_at"])
    assert began < received < datetime.now(UTC)


@pytest.mark.parametrize("url", ["postgres_cluster"], indirect=True)
def test_sweep_forever_outlives_a_restart(url, books, service, postgres_cluster):
    hold("before", books, service)
    books.pass_time(HOUR)
    with running(url, service, *MANAGE, "foreshock", "sweep", "--forever") as sweeper:
        assert sweeper.stdout.readline() == "Swept 1: 1 CREDITED.\n"
        books.leave_thread()
        postgres_cluster.stop(crash=True)
        assert any("The sweep failed, and will be tried again" in line for line in sweeper.stderr)
        postgres_cluster.start()
        hold("after", books, service)
        books.pass_time(HOUR)
        eventually(lambda: books.credited == ["after", "before"], LONG)

        sweeper.send_signal(signal.SIGTERM)

        assert sweeper.wait(LONG) == 0


def test_the_example_runs_with_neither_sqlalchemy_nor_the_testing_extra(tmp_path):
    program = """
        import os, sys
        sys.modules.update(dict.fromkeys(["sqlalchemy", "pytest", "jsonschema", "trustme"]))
        sys.path.insert(0, sys.argv[1])
        os.environ.update(
            DJANGO_SETTINGS_MODULE="ledger.settings",
            DJANGO_SECRET_KEY="secret",
            LEDGER_DATABASE=sys.argv[2],
            FORESHOCK_BASE_URL="https://screening.example",
            FORESHOCK_API_KEY="unused",
        )
        from django.core.management import execute_from_command_line
        for line in ("migrate -v 0", "makemigrations --check", "foreshock status --json"):
            execute_from_command_line(["manage.py", *line.split()])
    """
    printed = run_python(program, ROOT / "examples/django_ledger", tmp_path / "ledger.db")
    assert printed == "No changes detected\n[]"


def test_the_example_credits_no_deposit_that_names_no_customer(tmp_path, sandbox):
    program = """
        import os, sys, django
        sys.path.insert(0, sys.argv[1])
        names = ["LEDGER_DATABASE", "FORESHOCK_BASE_URL", "FORESHOCK_API_KEY"]
        os.environ.update(zip(names, sys.argv[2:]))
        os.environ.update(DJANGO_SETTINGS_MODULE="ledger.settings", DJANGO_SECRET_KEY="secret")
        django.setup()
        from django.core.management import call_command
        from foreshock import Deposit
        from ledger.gate import Entry, gate
        call_command("migrate", verbosity=0)
        for ref, customer in [("a", None), ("b", " "), ("c", "cus_1")]:
            fields = {"asset": "ETH", "amount": "1", "from_address": "0x71c7"}
            print(gate.handle(Deposit(ref, customer_ref=customer, **fields)).cause)
        print(*Entry.objects.values_list("account", flat=True))
    """
    example = ROOT / "examples/django_ledger"

    printed = run_python(program, example, tmp_path / "ledger.db", sandbox.url, sandbox.api_key)

    assert printed.split() == ["CALLBACK_FAILED", "CALLBACK_FAILED", "None", "customer:cus_1"]


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_thread_sweeps_after_the_main_thread_has_returned(url, books, service):
    check_a_worker_that_outlives_the_main_thread("tests.gate.django.app", url, books, service)


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_sweep_that_is_left_open_books_its_calls_at_exit(url, books, service):
    check_a_program_that_leaves_a_sweep_open("tests.gate.django.app", url, books, service)

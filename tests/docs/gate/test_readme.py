"""The page's examples, and its recipes under the real servers."""

import os
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from decimal import Decimal

import httpx
import pytest
import sqlalchemy as sa
from celery import Celery

from foreshock import Deposit
from foreshock.gate import Refused
from foreshock.testing import Sandbox
from tests.gate.copies import copy_case
from tests.gate.service import ANN, LONG
from tests.support import eventually, require
from tests.support.docs import blocks
from tests.support.postgres import sql

PAGE = "docs/gate/README.md"
AFTER = """
def test_the_task_and_the_endpoint():
    fields = {"from_address": "0x71c7", "asset": "ETH", "amount": "1", "customer_ref": "c"}
    take_deposit.apply([fields | {"deposit_ref": "a"}]).get()
    receive(fields | {"deposit_ref": "b"}, "Bearer shared")
    receive(fields | {"deposit_ref": "c", "customer_ref": ""}, "Bearer shared")
    assert [gate.get(ref).state for ref in "abc"] == ["CREDITED", "CREDITED", "HELD"]

def test_only_a_wrong_message_is_final():
    import pytest

    for message in (["a"], {"deposit_ref": "a", "amount": 1.5}, {"deposit_ref": "a", "amout": "1"}):
        with pytest.raises(InvalidDeposit):
            take_deposit.apply([message]).get()

def test_the_orm_posts_in_the_gates_transaction():
    def then_fail(db, deposit):
        credit_with_orm(db, deposit)
        raise OSError

    for ref, callback in (("orm_kept", credit_with_orm), ("orm_undone", then_fail)):
        one = Deposit(ref, from_address="0x71c7", asset="ETH", amount="1", customer_ref="c")
        Gate(client, store, credit=callback, route=None, posted=posted).handle(one)
    with engine.connect() as db:
        assert [row.ref for row in db.execute(entries.select()) if "orm" in row.ref] == ["orm_kept"]
"""


def write_files(folder):
    """Save each example that starts with a file's name. Its client gets time for a slow machine."""
    for block in blocks(PAGE, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (folder / named[1]).write_text(block.replace('API_KEY"])', 'API_KEY"], timeout=50)'))


@pytest.mark.parametrize(
    "tests",
    ["not fails_closed or lost_response or crash", pytest.param("", marks=pytest.mark.slow)],
    ids=["part of the drill", "the whole drill"],
)
def test_the_examples_run(run_python_blocks, pytester, monkeypatch, tests):
    monkeypatch.setenv("DEPOSIT_TOKEN", "shared")
    monkeypatch.setenv("DATABASE_URL", "sqlite:///ledger.db")
    write_files(pytester.path)
    subprocess.run([sys.executable, "myledger.py"], check=True)
    run_python_blocks(PAGE, "", AFTER, "-k", tests)


@pytest.mark.parametrize("scenario", ["credit", "reject", "unpooled_reject", "risk_hold"])
def test_a_copy_of_the_ledger_books_each_finished_deposit(myledger, sandbox, scenario):
    gate = myledger.gate
    sandbox.play(scenario)

    case = gate.handle(Deposit(**fields("a")))
    if case.state == "HELD":
        with pytest.raises(Refused, match="the pool must be one of"):
            gate.reject("a", pool="quarantin", **ANN)
        gate.reject("a", pool="returns", **ANN)

    with myledger.engine.connect() as db:
        tables = [table for table in vars(myledger).values() if isinstance(table, sa.Table)]
        ((ref, account, asset, amount),) = [row for t in tables for row in db.execute(t.select())]
    accounts = {"credit": "c", "risk_hold": "returns"}
    assert (ref, account) == ("a", accounts.get(scenario, "quarantine"))
    assert (asset, Decimal(amount), gate.summary()) == ("ETH", Decimal("1.5"), [])


class Site:
    """The page's files in a folder, on PostgreSQL, with a service that takes 400 ms."""

    def __init__(self, folder, server, sandbox, cleanup):
        self.server, self.sandbox, self._folder, self._cleanup = server, sandbox, folder, cleanup
        self._log = folder / "servers.log"
        self._log.touch()
        cleanup.callback(lambda: print(self._log.read_text()))  # For a test that fails.
        write_files(folder)
        ledger = runpy.run_path(str(folder / "myledger.py"), run_name="__main__")
        self.gate, self.engine = ledger["gate"], ledger["engine"]
        cleanup.callback(self.engine.dispose)
        cleanup.callback(ledger["client"].close)

    def start(self, *command):
        with self._log.open("a") as log:
            options = {"cwd": self._folder, "stdout": log, "stderr": log}
            process = subprocess.Popen(command, start_new_session=True, **options)
        self._cleanup.enter_context(process)
        self._cleanup.callback(os.killpg, process.pid, signal.SIGKILL)  # With its own workers.

    def logs(self, pattern):
        """Wait until a server has logged this, and return the match."""
        return eventually(lambda: re.search(pattern, self._log.read_text(errors="replace")), LONG)

    def entries(self, pattern):
        return sql(self.server.url, f"SELECT count(*) FROM entries WHERE ref LIKE '{pattern}'")


@pytest.fixture
def site(tmp_path, postgres_cluster, monkeypatch):
    with Sandbox(latency=0.4) as sandbox, ExitStack() as cleanup:
        monkeypatch.setenv("FORESHOCK_BASE_URL", sandbox.url)
        monkeypatch.setenv("FORESHOCK_API_KEY", sandbox.api_key)
        monkeypatch.setenv("DATABASE_URL", postgres_cluster.url)
        yield Site(tmp_path, postgres_cluster, sandbox, cleanup)


def fields(ref):
    money = {"asset": "ETH", "amount": "1.5", "customer_ref": "c"}
    return {"deposit_ref": ref, "from_address": "0x71c7", **money}


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture
def send_task(site, monkeypatch):
    """Starts Redis, a worker with a short time limit, and beat. Returns a function that sends."""
    redis = require(shutil.which("redis-server"), "no Redis: install the redis-server package")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own path is too long for a socket.
        site.start(redis, "--port", "0", "--unixsocket", f"{folder}/redis", "--save", "")
        site.logs("(?i)ready to accept connections")
        monkeypatch.setenv("CELERY_BROKER_URL", f"redis+socket://{folder}/redis")
        site.start(
            sys.executable,
            "-m",
            "celery",
            "-A",
            "tasks",
            "worker",
            "-c",
            "4",
            "-l",
            "info",
            "--time-limit",
            "3",
        )
        site.start(sys.executable, "-m", "celery", "-A", "tasks", "beat")
        with closing(Celery(set_as_current=False)) as sender:
            yield lambda ref: sender.send_task("take_deposit", [fields(ref)]).id


@pytest.mark.slow
def test_celery_takes_live_deposits_through_a_backlog_and_a_database_outage(site, send_task):
    site.sandbox.play("unavailable")
    assert site.gate.handle(Deposit(**fields("backlog"))).cause == "SERVER_ERROR"
    copy_case(site.engine, "backlog", 20_000)
    site.sandbox.recover()
    eventually(lambda: site.entries("backlog%"), LONG)

    # These take over 20 s. Sweeps with no time limit would have all four slots after 15, and would
    # keep them for the four minutes that the backlog takes.
    for ref in (f"live-{number}" for number in range(50)):
        send_task(ref)
        eventually(lambda ref=ref: site.gate.get(ref) is not None, 120)
        time.sleep(0.4)
    assert site.entries("backlog%") < 20_000
    eventually(lambda: site.entries("backlog%") > 200, LONG)  # It takes several sweeps.
    eventually(lambda: site.entries("live%") == 50, LONG)

    with site.engine.begin() as db:
        db.exec_driver_sql("LOCK TABLE foreshock_gate_cases")
        site.logs(rf"{send_task('while-locked')}\] received")
        time.sleep(7)  # Longer than the worker's own time limit.
    eventually(lambda: site.entries("while-locked"), 60)

    site.server.stop()
    site.logs(rf"{send_task('while-down')}\] retry")
    site.server.start()
    eventually(lambda: site.entries("while-down"), LONG)


@pytest.mark.slow
def test_two_uvicorn_workers_credit_each_deposit_once(site, monkeypatch):
    monkeypatch.setenv("UVICORN_TIMEOUT_WORKER_HEALTHCHECK", str(LONG))  # It kills a slow worker.
    monkeypatch.setenv("UVICORN_TIMEOUT_KEEP_ALIVE", str(LONG))
    monkeypatch.setenv("DEPOSIT_TOKEN", "shared")
    site.start(sys.executable, "-m", "uvicorn", "web:app", "--workers", "2", "--port", "0")
    url = site.logs(r"running on (http\S+) ")[1]
    site.logs("(?s)(startup complete.*){2}")
    eventually(lambda: listens(httpx.URL(url).port), LONG)
    deposits = [fields(f"web-{number // 2}") for number in range(60)]
    deposits.append(fields("float") | {"amount": 1.5})

    with httpx.Client(base_url=url, timeout=LONG, trust_env=False) as web:
        for headers in ({}, {"Authorization": "Bearer guessed"}):
            assert web.post("/deposits", json=fields("forged"), headers=headers).status_code == 401
        web.headers["Authorization"] = "Bearer shared"
        with ThreadPoolExecutor(20) as senders:
            responses = list(senders.map(lambda one: web.post("/deposits", json=one), deposits))

    assert [response.status_code for response in responses] == [202] * 60 + [422]
    assert (site.entries("%"), len(site.sandbox.requests), site.gate.summary()) == (30, 30, [])

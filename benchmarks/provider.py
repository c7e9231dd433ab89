"""The provider on each database: executions a second, a backlog, and a store that grows.

`--against PYTHON` names the interpreter of another release's virtual environment. The two then
take turns, so that both meet the same noise.
"""

import argparse
import http.client
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from statistics import median

import sqlalchemy as sa

from foreshock.provider.store import Store
from foreshock.testing import Sandbox
from tests.support import eventually
from tests.support.postgres import scratch_database, sql
from tests.support.provider import store_unknown

HEADERS = {"Authorization": "Bearer token", "Content-Type": "application/json"}
BACKLOG, HANGING, LATENCY, WATCHED_SECONDS = 5000, 4, 0.4, 15

# Programs that any release can run. Each takes the arguments of `foreshock serve`.
SERVE = "from foreshock.cli import main; main()"
ECHO = """
import sys, uvicorn
from foreshock.provider import create_app
app = create_app(lambda payload, key: payload, token="token", database_url=sys.argv[3])
uvicorn.run(app, port=int(sys.argv[5]), log_level="error", timeout_keep_alive=60)
"""


@contextmanager
def running(python: str, program: str, database: str, **env: str) -> Iterator[int]:
    """Yield the port of a provider's process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def is_listening() -> bool:
        assert process.poll() is None, "the provider did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    # With -I, each interpreter imports its own release, and not the working directory's.
    command = [python, "-I", "-c", program, "serve", "--database", database, "--port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | env, **quiet) as process:
        try:
            eventually(is_listening, 60)
            yield port
        finally:
            process.kill()


def with_settled(database: str, stored: int) -> str:
    """Make a store whose keys run from key-1 to key-`stored`."""
    Store(database, create=True).close()
    fill = sa.text("""
        INSERT INTO foreshock_executions
            (key, fingerprint, payload, correlation_id, accepted_at, status, response)
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :stored)
        SELECT 'key-' || i, :digest, :body, 'c', 0, 200, :body FROM n
    """)
    with sa.create_engine(database, poolclass=sa.NullPool).begin() as db:
        db.execute(fill, {"stored": stored, "digest": "f" * 64, "body": b"{}".ljust(150)})
    return database


def drained_per_second(python: str, database: str) -> float:
    """Watch `foreshock serve` finish a backlog. The executions that are due first always hang."""
    Store(database, create=True).close()
    store_unknown(database, [f"hang:{n}" if n < HANGING else f"d{n}" for n in range(BACKLOG)])
    with Sandbox(latency=LATENCY) as sandbox:
        env = {"FORESHOCK_BASE_URL": sandbox.url, "FORESHOCK_API_KEY": sandbox.api_key}
        with running(python, SERVE, database, FORESHOCK_PROVIDER_TOKEN="token", **env):
            started = time.monotonic()
            time.sleep(WATCHED_SECONDS)
            finished = sql(database, "SELECT count(*) FROM foreshock_executions WHERE status = 200")
            return finished / (time.monotonic() - started)


def post_each(port: int, path: str, bodies: list[dict]) -> float:
    """Return the median seconds that a request took."""
    times = []
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        for body in bodies:
            started = time.monotonic()
            headers = HEADERS | {"Idempotency-Key": uuid.uuid4().hex}
            connection.request("POST", path, json.dumps(body).encode(), headers)
            response = connection.getresponse()
            answer = response.read()
            times.append(time.monotonic() - started)
            assert response.status == 200, answer
    return median(times)


def executions_per_second(port: int, callers: int = 8, each: int = 40) -> float:
    bodies = [{"payload": {"a": 1}}] * each
    started = time.monotonic()
    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(lambda _: post_each(port, "/v1/executions", bodies), range(callers)))
    return callers * each / (time.monotonic() - started)


def reconciliation(port: int, stored: int) -> float:
    keys = [f"key-{random.randint(1, stored)}" for _ in range(200)]
    return post_each(port, "/v1/reconciliations", [{"providerIdempotencyKey": key} for key in keys])


def report_executions(pythons: list[str], new_database: Callable[[], str]) -> None:
    with ExitStack() as stack:
        ports = [
            stack.enter_context(running(python, ECHO, with_settled(new_database(), 10_000)))
            for python in pythons
        ]
        turns = [[executions_per_second(port) for port in ports] for _ in range(15)]
    print(f"  {median(turn[0] for turn in turns):,.0f} executions a second, from 8 callers")
    if pythons[1:]:
        print(f"    The other release: {median(other for _, other in turns):,.0f}", end="")
        print(f" (this one is {median(this / other for this, other in turns):.2f}x)")


def report_backlog(pythons: list[str], new_database: Callable[[], str]) -> None:
    this, *others = (drained_per_second(python, new_database()) for python in pythons)
    print(f"  {this:.1f} finished a second, of {BACKLOG:,} unknown executions", end="")
    print(f" behind a {LATENCY * 1000:.0f} ms service, with {HANGING} that hang")
    for other in others:
        print(f"    The other release: {other:.1f}")


def report_growth(new_database: Callable[[], str]) -> None:
    with (
        running(sys.executable, ECHO, with_settled(new_database(), 10_000)) as small,
        running(sys.executable, ECHO, with_settled(new_database(), 1_000_000)) as large,
    ):
        turns = [
            (reconciliation(small, 10_000), reconciliation(large, 1_000_000)) for _ in range(9)
        ]
    few, many = (median(times) * 1000 for times in zip(*turns, strict=True))
    print(f"  Reconciliation: {few:.2f} ms at 10,000 keys, {many:.2f} ms at 1,000,000", end="")
    print(f" ({median(many / few for few, many in turns):.2f}x)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="PYTHON")
    against = parser.parse_args().against
    pythons = [sys.executable, against] if against else [sys.executable]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for name, new_database in {
            "SQLite": lambda: f"sqlite:///{folder}/{uuid.uuid4().hex}.db",
            "PostgreSQL": lambda: stack.enter_context(scratch_database()),
        }.items():
            print(f"\n{name}, one process")
            report_executions(pythons, new_database)
            report_backlog(pythons, new_database)
            report_growth(new_database)


if __name__ == "__main__":
    main()

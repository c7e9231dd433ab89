"""Executions a second on each database, and reconciliation as the store grows."""

import http.client
import json
import multiprocessing
import random
import socket
import tempfile
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from statistics import median

import sqlalchemy as sa
import uvicorn

from foreshock.provider import create_app
from foreshock.provider.store import Store
from tests.support.postgres import scratch_database

HEADERS = {"Authorization": "Bearer token", "Content-Type": "application/json"}


def _serve(database: str, listener: socket.socket) -> None:
    app = create_app(lambda payload, key: payload, token="token", database_url=database)
    uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_keep_alive=60)).run([listener])


@contextmanager
def provider(database: str, stored: int) -> Iterator[int]:
    """Yield the port of a provider whose store has keys from key-1 to key-`stored`."""
    Store(database, create=True).close()
    with sa.create_engine(database, poolclass=sa.NullPool).begin() as db:
        fill = sa.text("""
            INSERT INTO foreshock_executions
                (key, fingerprint, payload, correlation_id, accepted_at, status, response)
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :stored)
            SELECT 'key-' || i, :digest, :body, 'c', 0, 200, :body FROM n
        """)
        db.execute(fill, {"stored": stored, "digest": "f" * 64, "body": b"{}".ljust(150)})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=_serve, args=[database, listener], daemon=True)
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.kill()
            process.join()


def post_each(port: int, path: str, bodies: list[dict]) -> float:
    """Return the median seconds that a request took."""
    times = []
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        for body in bodies:
            started, headers = time.monotonic(), HEADERS | {"Idempotency-Key": uuid.uuid4().hex}
            connection.request("POST", path, json.dumps(body).encode(), headers)
            response = connection.getresponse()
            answer = response.read()
            times.append(time.monotonic() - started)
            assert response.status == 200, answer
    return median(times)


def executions_per_second(port: int, callers: int = 8, each: int = 100) -> float:
    bodies, started = [{"payload": {"a": 1}}] * each, time.monotonic()
    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(lambda _: post_each(port, "/v1/executions", bodies), range(callers)))
    return callers * each / (time.monotonic() - started)


def reconciliation(port: int, stored: int) -> float:
    keys = [f"key-{random.randint(1, stored)}" for _ in range(200)]
    return post_each(port, "/v1/reconciliations", [{"providerIdempotencyKey": key} for key in keys])


def report(name: str, small_url: str, large_url: str) -> None:
    with provider(small_url, 10_000) as small, provider(large_url, 1_000_000) as large:
        turns = [
            (reconciliation(small, 10_000), reconciliation(large, 1_000_000)) for _ in range(9)
        ]
        rate = median(executions_per_second(small) for _ in range(5))
    few, many = (median(times) * 1000 for times in zip(*turns, strict=True))
    print(f"\n{name}: {rate:,.0f} executions a second, from 8 callers to one process")
    print(f"  Reconciliation: {few:.2f} ms at 10,000 keys, {many:.2f} ms at 1,000,000", end="")
    print(f" ({median(many / few for few, many in turns):.2f}x)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        report("SQLite", f"sqlite:///{folder}/small.db", f"sqlite:///{folder}/large.db")
    with ExitStack() as stack:
        report("PostgreSQL", *(stack.enter_context(scratch_database()) for _ in range(2)))

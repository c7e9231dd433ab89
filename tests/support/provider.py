"""Providers in real uvicorn processes."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa

from tests.support import FORESHOCK, ROOT, eventually
from tests.support.wire import relay, serve

TOKEN = "tok_7d1c5e"
AUTH = {"Authorization": f"Bearer {TOKEN}"}
SENDER = "0x71c7"
SUCCEEDED, UNKNOWN, NEVER = "200 SUCCEEDED", "202 UNKNOWN_OUTCOME", "503 RETRYABLE_BEFORE_ACCEPT"

# For a test in which the database plays no part.
on_sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

_RUN_SCRIPT = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"


def limit(name, value):
    """A line of setup that changes one of foreshock's limits, so that a test needn't wait."""
    module, _, constant = name.rpartition(".")
    return f"import importlib; importlib.import_module('foreshock.{module}').{constant} = {value}"


# No limit of time runs out by chance on a slow machine. A test of a limit sets its own.
LONG_WAIT = 60
_PATIENT_STORE = limit("provider.database.TIMEOUT", LONG_WAIT)
_PATIENT_SERVE = [
    limit("provider.deposits.LEASE", 600),
    limit("provider.api_key.RECHECK_SECONDS", 600),
    "import functools, foreshock.cli.settings as settings",
    f"settings.Client = functools.partial(settings.Client, timeout={LONG_WAIT})",
]
NO_FINISHER = limit("provider.finisher.BATCH_SIZE", 0)


class Provider:
    def __init__(self, command, log, **env):
        self.log = log
        with log.open("wb") as output:
            env = os.environ | env | {"FORESHOCK_PROVIDER_TOKEN": TOKEN}
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=env)

    def connect(self):
        def listening():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"running on (\S+)", self.log.read_text())

        self.url = eventually(listening, 60)[1]
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False, limits=limits)
        return self

    def send(self, key, payload):
        headers = AUTH | {"Idempotency-Key": key}
        return self.http.post("/v1/executions", json={"payload": payload}, headers=headers)

    def execute(self, key, **payload):
        return self.send(key, payload or {"a": 1})

    @contextmanager
    def calling(self, key, **payload):
        """Send an execution, yield its connection without reading the answer, and hang up."""
        headers = AUTH | {"Idempotency-Key": key, "Content-Type": "application/json"}
        body = json.dumps({"payload": payload or {"a": 1}}).encode()
        with closing(http.client.HTTPConnection(self.url.removeprefix("http://"))) as connection:
            connection.request("POST", "/v1/executions", body, headers)
            yield connection

    def reconcile(self, key):
        body = {"providerIdempotencyKey": key}
        return self.http.post("/v1/reconciliations", json=body, headers=AUTH)

    def await_outcome(self, key):
        """Wait until the key has an outcome, and return its gist."""
        eventually(lambda: gist(self.reconcile(key)) != UNKNOWN)
        return gist(self.reconcile(key))

    def set_limit(self, name, value):
        """Change a limit in a running specimen."""
        self.http.put(f"/limits/{name}", json=value).raise_for_status()

    def count(self, name):
        """Read one of the specimen's `COUNTS`."""
        return self.http.get(f"/counts/{name}").json()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Serve(Provider):
    """`foreshock serve`. Its `execute` gives each deposit a sender, and `send` adds nothing."""

    def execute(self, key, **payload):
        return self.send(key, {"from_address": SENDER} | payload)


class Providers:
    """Starts providers on one database, and kills them at the end.

    `setup` is lines of Python that the process runs first.
    """

    def __init__(self, database_url, folder):
        self.database_url, self.folder, self._started = database_url, folder, []

    def launch(self, *setup):
        script = ROOT / "tests/provider/specimen.py"
        return self._launch(Provider, [script, self.database_url, self.folder], setup)

    def start(self, *setup):
        return self.launch(*setup).connect()

    def serve(self, service, *setup, options=()):
        command = [FORESHOCK, "serve", "--database", self.database_url, "--create", "--port", "0"]
        env = {"FORESHOCK_BASE_URL": service.url, "FORESHOCK_API_KEY": service.api_key}
        return self._launch(Serve, [*command, *options], [*_PATIENT_SERVE, *setup], **env).connect()

    def runs(self):
        """The key of each run of the specimen's handler."""
        path = self.folder / "runs"
        return path.read_text().splitlines() if path.exists() else []

    def release_handlers(self):
        (self.folder / "go").touch()

    def rows(self):
        with sa.create_engine(self.database_url, poolclass=sa.NullPool).connect() as db:
            return db.exec_driver_sql("SELECT * FROM foreshock_executions ORDER BY key").all()

    def close(self):
        for provider in self._started:
            provider.kill()

    @contextmanager
    def fragile(self):
        """Yields a context manager under which the database is out of reach."""
        url = sa.make_url(self.database_url)
        if url.get_backend_name() == "sqlite":
            yield lambda: _moved(Path(url.database))
            return

        down = threading.Event()

        @contextmanager
        def cut():
            down.set()
            yield
            down.clear()

        with database_link(self.database_url, lambda message: not down.is_set()) as linked:
            self.database_url = linked
            yield cut

    def _launch(self, kind, arguments, setup, **env):
        command = [
            sys.executable,
            "-c",
            "\n".join([_PATIENT_STORE, *setup, _RUN_SCRIPT]),
            *arguments,
        ]
        self._started.append(kind(command, self.folder / f"{len(self._started)}.log", **env))
        return self._started[-1]


@contextmanager
def database_link(database_url, passes):
    """Yield a URL that reaches the same PostgreSQL through a relay.

    Each message to the server waits for `passes(message)`. False drops its connection.
    """
    url = sa.make_url(database_url)

    def forward(peer):
        with socket.create_connection((url.host, url.port or 5432)) as server:
            relay(peer.socket, server, passes)

    with serve(forward) as link:
        linked = url.set(host="127.0.0.1", port=link.port, query={"sslmode": "disable"})
        yield linked.render_as_string(hide_password=False)


@contextmanager
def _moved(path):
    away = path.rename(path.with_suffix(".away"))
    yield
    assert not path.exists(), "the provider made a new, empty store"
    away.rename(path)


def store_unknown(database_url, refs):
    """Store an unknown deposit under each ref, due to be finished in this order."""
    insert = sa.text("""
        INSERT INTO foreshock_executions
            (key, fingerprint, payload, correlation_id, accepted_at, finish_at)
        VALUES (:ref, '', :payload, :ref, 0, :due)
    """)
    rows = [
        {"ref": ref, "payload": b'{"deposit_ref":"%s"}' % ref.encode(), "due": due}
        for due, ref in enumerate(refs)
    ]
    with sa.create_engine(database_url, poolclass=sa.NullPool).begin() as db:
        db.execute(insert, rows)


def gist(response):
    envelope = response.json()
    return " ".join(
        [str(response.status_code), *filter(None, map(envelope.get, ["outcome", "errorCode"]))]
    )

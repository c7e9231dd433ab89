"""The commands, on a PostgreSQL that stops answering without closing its connections."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest
import sqlalchemy as sa

from tests.gate.books import SQLAlchemyBooks
from tests.support import ROOT, wire

PROGRAM = """
import sys
from foreshock import Client
from foreshock.cli import main
from foreshock.cli.gate import commands
from foreshock.gate import Gate
from tests.gate.books import SQLAlchemyBooks

books = SQLAlchemyBooks(sys.argv.pop(1))
client = Client("http://127.0.0.1:9", "key", timeout=1)  # Nothing is due, so nothing is sent.
gate = Gate(client, books.store, **books.callbacks, lease=3)
commands.STATUS_SECONDS = 2
main()
"""


@contextmanager
def through_a_relay(url, *arguments, frozen):
    """Run a command, and yield it with an event that is set once it has reached the database."""
    with closing(SQLAlchemyBooks(url)) as books:
        books.create()
    target = sa.make_url(url)
    reached = threading.Event()

    def passes(data):
        reached.set()
        if frozen.is_set():
            ended.wait()
        return True

    def connect(peer):
        with socket.create_connection((target.host, target.port)) as database:
            wire.relay(peer.socket, database, passes)

    ended = threading.Event()
    with wire.serve(connect) as relay:
        relayed = target.set(host="127.0.0.1", port=relay.port).update_query_dict(
            {"sslmode": "disable"}
        )
        command = [sys.executable, "-c", PROGRAM, relayed.render_as_string(hide_password=False)]
        command += ["gate", *arguments]
        env = os.environ | {"FORESHOCK_GATE": "__main__:gate"}
        options = {"env": env, "cwd": ROOT, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **options) as process:
            try:
                yield process, reached
            finally:
                process.kill()
                ended.set()


@pytest.mark.slow
def test_status_exits_when_the_database_hangs(postgres_url):
    frozen = threading.Event()
    frozen.set()
    with through_a_relay(postgres_url, "status", frozen=frozen) as (status, _):
        assert status.wait(60) == 1
        assert status.stderr.read() == "Error: The database hasn't answered in 2 s.\n"


@pytest.mark.slow
def test_a_sweeper_runs_for_more_than_two_leases_and_exits_when_the_database_hangs(postgres_url):
    frozen = threading.Event()
    with through_a_relay(postgres_url, "sweep", "--forever", frozen=frozen) as (sweeper, reached):
        assert reached.wait(60)
        with pytest.raises(subprocess.TimeoutExpired):
            sweeper.wait(7)

        frozen.set()

        assert sweeper.wait(60) == 1
        assert "hasn't moved for 6 s" in sweeper.stderr.read()

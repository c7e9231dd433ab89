"""Throwaway PostgreSQL: a database on the shared server, a cluster, a standby and a PgBouncer.

Each is a context manager that leaves nothing behind. Servers listen on a free loopback port.
"""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.support import eventually, require, reserved_port

WAITING_FOR_A_LOCK = """SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock'"""


@contextmanager
def scratch_database():
    """Yield the URL of a new database on the server that FORESHOCK_TEST_POSTGRES names."""
    server, name = os.environ["FORESHOCK_TEST_POSTGRES"], f"scratch_{secrets.token_hex(6)}"
    admin = sa.create_engine(server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with admin.connect() as db:
        db.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield admin.url.set(database=name).render_as_string(hide_password=False)
        finally:
            db.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def sql(url, statement):
    """Run one statement on a connection of its own. Returns its first value, if it has one."""
    engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as db:
        result = db.execute(sa.text(statement))
        return result.scalar() if result.returns_rows else None


class Cluster:
    """A PostgreSQL server of the test's own. Its port, and so its `url`, outlasts a restart."""

    def __init__(self, home, port):
        self.port = port
        self.url = f"postgresql+psycopg://postgres@127.0.0.1:{self.port}/postgres"
        self._home, self._process = home, None

    def start(self):
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "shared_buffers": "16MB",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        command = [_postgres_program("postgres"), "-D", "data", *options]
        self._process = _serve(command, self._home, self.url)

    def stop(self, *, crash=False):
        """Cut every connection and stop. After a `crash`, the next start has to recover."""
        self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._process.wait(30)

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    @contextmanager
    def standby(self):
        """Yield a read-only `Cluster` that streams from this one."""
        source = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        with _cluster_from("pg_basebackup", *source, "-R", "--checkpoint=fast") as standby:
            yield standby

    def catch_up(self, primary):
        """Wait until this standby has replayed all that `primary` has written so far."""
        written = sql(primary.url, "SELECT pg_current_wal_flush_lsn()")
        eventually(lambda: sql(self.url, f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))

    def lag(self):
        """Make this standby replay nothing more, while it goes on answering reads."""
        sql(self.url, "SELECT pg_wal_replay_pause()")
        eventually(lambda: sql(self.url, "SELECT pg_get_wal_replay_pause_state()") == "paused")

    def promote(self):
        """Make this standby a primary. It first replays all that it has received."""
        assert sql(self.url, "SELECT pg_promote()")


def cluster():
    """Yield a new, running `Cluster`."""
    return _cluster_from("initdb", "--auth=trust", "-U", "postgres", "-E", "UTF8", "--no-locale")


def either_host(*clusters):
    """One URL that names several servers, which the driver tries in turn."""
    hosts = "&".join(f"host=127.0.0.1:{each.port}" for each in clusters)
    return f"postgresql+psycopg://postgres@/postgres?{hosts}"


@contextmanager
def pgbouncer(url, *, pool_size=4, query_timeout=0):
    """Yield a URL that reaches `url`'s database through PgBouncer in transaction mode.

    The servers take turns, so a client that relies on its session's state fails soon.
    """
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    require(program, "no PgBouncer: install the pgbouncer package")
    target = sa.make_url(url)
    server = target.translate_connect_args(username="user", database="dbname")
    with _home() as home, reserved_port() as port:
        pooled = target.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
        settings = [
            "[databases]",
            f"{target.database} = " + " ".join(f"{k}='{v}'" for k, v in server.items()),
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            "server_round_robin = 1",
            f"default_pool_size = {pool_size}",
            "max_client_conn = 500",
            f"query_timeout = {query_timeout}",
        ]
        (home / "pgbouncer.ini").write_text("\n".join(settings) + "\n")
        (home / "pgbouncer.ini").chmod(0o644)
        process = _serve([program, "pgbouncer.ini"], home, pooled)
        try:
            yield pooled
        finally:
            process.kill()
            process.wait()


@pytest.fixture
def postgres_cluster():
    """A `Cluster` that the test may stop, restart or give a standby."""
    with cluster() as running:
        yield running


@pytest.fixture
def pgbouncer_url(postgres_url):
    """The database of `postgres_url`, through PgBouncer in transaction mode."""
    with pgbouncer(postgres_url) as url:
        yield url


@contextmanager
def _cluster_from(program, *options):
    """Run a cluster on the data directory that `program` makes."""
    command = [_postgres_program(program), "-D", "data", "--no-sync", *options]
    with _home() as home, reserved_port() as port:
        made = subprocess.run(command, cwd=home, capture_output=True, text=True, **_owner())
        assert made.returncode == 0, made.stderr
        running = Cluster(home, port)
        running.start()
        try:
            yield running
        finally:
            running.stop(crash=True)  # the quickest way, and the data is thrown away


def _postgres_program(name):
    """The newest version in Debian's place for it, or else the one on the PATH."""
    installed = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    found = max(installed, key=lambda path: float(path.parts[-3]), default=shutil.which(name))
    require(found, f"no {name}: install the postgresql package")
    return found


def _serve(command, home, url):
    """Start a server, and wait until `url` answers."""
    log = home / "log"
    with log.open("a") as output:
        process = subprocess.Popen(command, cwd=home, stdout=output, stderr=output, **_owner())

    def answers():
        assert process.poll() is None, log.read_text()
        try:
            return sql(url, "SELECT true")
        except sa.exc.OperationalError:
            return False

    try:
        eventually(answers)
    except BaseException:
        process.terminate()
        process.wait()
        raise
    return process


@contextmanager
def _home():
    """A directory for a server. pytest's own cannot be entered by another user."""
    with tempfile.TemporaryDirectory(prefix="foreshock-postgres-") as home:
        if owner := _owner():
            os.chown(home, owner["user"], owner["group"])
        yield Path(home)


def _owner():
    """Who runs a server, as arguments to `Popen`. Neither program agrees to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

"""Durable, time-limited transactions on a database that the user named.

Nothing here outlasts a transaction on PostgreSQL, since a pooler such as PgBouncer may give each
one another session: there are no prepared statements, session settings or session locks.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from .._errors import BadValue, needs_extra, wrong_type
from .._redact import Redactor

CONNECTIONS = 8
TIMEOUT = 5  # Seconds to wait for a connection, a lock or a statement.

_OPTIONS: dict[str, Any] = {
    "isolation_level": "AUTOCOMMIT",  # `Database.transaction` sends its own BEGIN.
    "hide_parameters": True,
    "poolclass": sa.QueuePool,
    "pool_size": CONNECTIONS,
    "max_overflow": 2,
}
_EXPECTED = "must be like sqlite:///provider.db or postgresql://user@host/name"

_READ_ONLY_SQLSTATE = "25006"

# One round trip. READ COMMITTED lets a read see all that was committed before its lock was granted.
# Leases are floats that are read and compared again, so the server must not round them.
_BEGIN = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL statement_timeout = {timeout};
SET LOCAL idle_in_transaction_session_timeout = {timeout};
SET LOCAL synchronous_commit = on;
SET LOCAL extra_float_digits = 3;
"""


class StoreError(Exception):
    """The provider's database can't be used.

    `create_app` raises it if the store is missing, out of reach, read-only or of a newer schema.
    The message says which, and never contains the password.
    """


class Now(sa.FunctionElement[float]):
    """Seconds since 1970 on the database's clock, which is the one that all processes share."""

    type = sa.Double()
    inherit_cache = True


@compiles(Now, "postgresql")
def _now_on_postgresql(*args: Any, **kwargs: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


@compiles(Now, "sqlite")
def _now_on_sqlite(*args: Any, **kwargs: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


class Database:
    """SQLite, where `file` is set, or else PostgreSQL. A file that is missing raises OSError."""

    def __init__(self, database_url: str, *, create: bool) -> None:
        url = _parse_url(database_url)
        self.secrets = [url.password, *url.normalized_query.get("password", ())]
        self._redact = Redactor(*self.secrets)
        self.file = Path(url.database or "").absolute() if url.drivername == "sqlite" else None
        self._engine = _sqlite(self.file, create=create) if self.file else _postgresql(url)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(self, lock: str = "") -> Iterator[sa.Connection]:
        """Commit when the block ends, unless it raised. Any failure becomes a StoreError.

        `lock` is SQL that takes locks on PostgreSQL. On SQLite, any `lock` takes the database's
        one write lock instead. With no `lock`, SQLite commits each statement by itself.
        """
        try:
            with self._engine.connect() as db:
                if not self.file:
                    _begin(db, _BEGIN.format(timeout=TIMEOUT * 1000) + lock)
                elif lock:
                    db.exec_driver_sql("BEGIN IMMEDIATE")
                yield db
                db.commit()
        except (sa.exc.SQLAlchemyError, OSError) as error:
            cause = self._redact(str(getattr(error, "orig", error))).partition("\n")[0]
            raise StoreError(f"the database can't be used: {cause}") from None


def _begin(db: sa.Connection, sql: str) -> None:
    """Begin a transaction on PostgreSQL, and reconnect if the pooled connection has died."""
    driver: Any = db.connection.driver_connection
    with suppress(driver.OperationalError):
        # Straight to libpq: a cursor would add a tenth to the CPU time of a whole execution.
        result = driver.pgconn.exec_(sql.encode())
        if not driver.closed:
            if result.error_message:
                raise sa.exc.SQLAlchemyError(result.get_error_message())
            return
    # The connection is dead, and so probably are the others in the pool. Let a statement fail
    # through SQLAlchemy, which then replaces them all.
    with suppress(sa.exc.OperationalError):
        db.exec_driver_sql("SELECT 1")
    db.rollback()
    db.exec_driver_sql(sql)


def _parse_url(database_url: str) -> sa.URL:
    if not isinstance(database_url, str):
        raise wrong_type("database_url", "a str", database_url)
    try:
        url = sa.make_url(database_url.strip())
    except (sa.exc.ArgumentError, ValueError):
        raise BadValue("database_url", _EXPECTED) from None
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg") and url.database:
        if "@" in (url.host or ""):  # Part of the password would show as the host's name.
            raise BadValue("database_url", "has an @ in its password: write it as %40")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.host:
        raise BadValue("database_url", _EXPECTED)
    if not url.database or ":memory:" in url.database or url.query:
        raise BadValue(
            "database_url",
            "must name a file, with no options: "
            "a store in memory would forget which keys it accepted",
        )
    return url.set(drivername="sqlite")


def _postgresql(url: sa.URL) -> sa.Engine:
    options: dict[str, object] = {
        "prepare_threshold": None,
        "connect_timeout": TIMEOUT,
        # Together, these end the wait for a host that has vanished.
        "tcp_user_timeout": TIMEOUT * 1000,
        "keepalives_idle": TIMEOUT,
        "keepalives_interval": 1,
    }
    if "," in ",".join(url.normalized_query.get("host", [url.host or ""])):
        options["target_session_attrs"] = "read-write"  # Of several hosts, find the primary.
    try:
        with needs_extra("postgres"):
            engine = sa.create_engine(url, connect_args=options, pool_timeout=TIMEOUT, **_OPTIONS)
    except sa.exc.ArgumentError:
        raise BadValue(
            "database_url", "must give several hosts as ?host=a:5432&host=b:5432"
        ) from None
    sa.event.listen(engine, "handle_error", _drop_pool_if_read_only)
    return engine


def _drop_pool_if_read_only(context: sa.engine.ExceptionContext) -> None:
    """Reconnect after a failover, or the pool would stay connected to what is now a standby."""
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY_SQLSTATE:
        context.is_disconnect = True  # SQLAlchemy then replaces every pooled connection.


def _sqlite(path: Path, *, create: bool) -> sa.Engine:
    if create and not path.exists():
        path.touch(mode=0o600)  # Payloads hold customers' data.
    inode = path.stat().st_ino

    def connect() -> sqlite3.Connection:
        # With mode=rw, a file that has gone is an error and not a new, empty store.
        uri = f"{path.as_uri()}?mode=rw"
        return sqlite3.connect(uri, timeout=TIMEOUT, uri=True, check_same_thread=False)

    engine = sa.create_engine("sqlite://", creator=connect, pool_timeout=TIMEOUT, **_OPTIONS)

    @sa.event.listens_for(engine, "connect")
    def be_durable(connection: Any, record: Any) -> None:
        connection.execute("PRAGMA synchronous = EXTRA")  # Durable in any journal mode.

    @sa.event.listens_for(engine, "checkout")
    def be_the_same_file(connection: Any, record: Any, proxy: Any) -> None:
        # An open connection would go on committing to a deleted file.
        if path.stat().st_ino != inode:
            raise OSError("the file was replaced: restart the provider to use the new one")

    return engine

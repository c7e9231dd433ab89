"""Connections that are durable at commit, to a database that the user named."""

import sqlite3
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from .._errors import needs_extra

CONNECTIONS = 8
PATIENCE = 5  # Seconds to wait for a connection or a lock.

# Each operation of the store is one statement, so it needs no BEGIN and no COMMIT of its own.
_OPTIONS: dict[str, Any] = {
    "isolation_level": "AUTOCOMMIT",
    "hide_parameters": True,
    "poolclass": sa.QueuePool,
    "pool_size": CONNECTIONS,
    "max_overflow": 2,
    "pool_timeout": PATIENCE,
}
_EXPECTED = "database_url must be like sqlite:///provider.db or postgresql://user@host/name"


def parse_url(database_url: str) -> sa.URL:
    try:
        url = sa.make_url(database_url.strip())
    except (sa.exc.ArgumentError, ValueError):
        raise ValueError(_EXPECTED) from None
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg") and url.database:
        if "@" in (url.host or ""):  # Part of the password would show as the host's name.
            raise ValueError("database_url has an @ in its password: write it as %40")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.host:
        raise ValueError(_EXPECTED)
    if not url.database or ":memory:" in url.database or url.query:
        raise ValueError(
            "database_url must name a file, with no options: "
            "a store in memory would forget which keys it accepted"
        )
    return url


def engine_for(url: sa.URL, *, create: bool) -> sa.Engine:
    if url.get_backend_name() == "sqlite":
        return _sqlite(Path(url.database or "").absolute(), create=create)
    timeouts = {"connect_timeout": PATIENCE, "tcp_user_timeout": PATIENCE * 1000}
    with needs_extra("postgres"):
        engine = sa.create_engine(url, pool_pre_ping=True, connect_args=timeouts, **_OPTIONS)

    @sa.event.listens_for(engine, "connect")
    def be_durable(connection: Any, record: Any) -> None:
        connection.execute(
            "SELECT set_config('synchronous_commit', 'on', false) "
            "WHERE current_setting('synchronous_commit') = 'off'"
        )
        connection.commit()

    return engine


def _sqlite(path: Path, *, create: bool) -> sa.Engine:
    if create and not path.exists():
        path.touch(mode=0o600)  # Payloads hold customers' data.
    inode = path.stat().st_ino

    def connect() -> sqlite3.Connection:
        # With mode=rw, a file that has gone is an error and not a new, empty store.
        uri = f"{path.as_uri()}?mode=rw"
        return sqlite3.connect(uri, timeout=PATIENCE, uri=True, check_same_thread=False)

    engine = sa.create_engine("sqlite://", creator=connect, **_OPTIONS)

    @sa.event.listens_for(engine, "connect")
    def be_durable(connection: Any, record: Any) -> None:
        connection.execute("PRAGMA synchronous = EXTRA")  # Durable in any journal mode.

    @sa.event.listens_for(engine, "checkout")
    def be_the_same_file(connection: Any, record: Any, proxy: Any) -> None:
        # An open connection would go on committing to a deleted file.
        if path.stat().st_ino != inode:
            raise OSError("the file was replaced: restart the provider to use the new one")

    return engine

"""The gate's store for SQLAlchemy, on SQLite or PostgreSQL."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar

from .._errors import needs_extra
from ._store import Mode, Transaction

with needs_extra("sqlalchemy"):
    import sqlalchemy as sa

    from . import _guards, _tables
    from ._queries import Queries

__all__ = ["SQLAlchemyStore"]

# Seconds that a callback waits for a lock on PostgreSQL, where the application has set no limit.
# The lock may be its own caller's, which the database can't see as a deadlock.
LOCK_TIMEOUT = 20

_OLDEST_SQLITE = (3, 24)  # For ON CONFLICT.
_SCHEMA_LOCK = "f07e540c6a7e"
_AUTOCOMMITS = (
    "the engine autocommits, so a credit could not commit together with its case: "
    "give the gate an engine with transactions"
)
# It changes no row, but takes SQLite's write lock, in whichever way the driver begins.
_LOCK_SQLITE = "UPDATE foreshock_gate_schema SET version = version WHERE 0"


class SQLAlchemyStore:
    """Keeps the gate's cases and events in the database of the ledger's own engine."""

    metadata: ClassVar[sa.MetaData] = _tables.metadata

    def __init__(self, engine: sa.Engine) -> None:
        """Check the engine. No connection is made yet."""
        if not isinstance(engine, sa.Engine):
            raise TypeError(
                f"SQLAlchemyStore takes the Engine from create_engine(), "
                f"not {type(engine).__name__}: the gate runs its own transactions"
            )
        dialect = engine.dialect
        if dialect.name not in ("sqlite", "postgresql"):
            raise ValueError(f"the gate runs on SQLite and PostgreSQL, not on {dialect.name}")
        if dialect.is_async:
            raise ValueError("the gate needs a synchronous driver, such as psycopg")
        self._is_sqlite = dialect.name == "sqlite"
        if self._is_sqlite and dialect.loaded_dbapi.sqlite_version_info < _OLDEST_SQLITE:
            raise ValueError("the gate needs SQLite 3.24 or later")
        level = engine.get_execution_options().get("isolation_level") or getattr(
            dialect, "_on_connect_isolation_level", None
        )
        if str(level).upper() == "AUTOCOMMIT":
            raise ValueError(_AUTOCOMMITS)
        _guards.watch(engine)
        self.engine = engine
        # That pool gives all threads one connection, on which their transactions would mix.
        self._turn = threading.RLock() if isinstance(engine.pool, sa.StaticPool) else nullcontext()
        self._schema_is_checked = False

    def create_tables(self) -> None:
        """Create what is missing. Any number of processes may do so at once."""
        with self._connect() as db, db.begin():
            if not self._is_sqlite:
                self._begin_writing(db, "write")
                Queries(db).lock_transfer(_SCHEMA_LOCK)
            elif not _driver(db).in_transaction:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            self.metadata.create_all(db)
            if not _check_schema(db):
                db.execute(_tables.schema.insert().values(version=_tables.SCHEMA_VERSION))

    @contextmanager
    def transaction(self, mode: Mode) -> Iterator[Transaction]:
        """For the gate's own use."""
        if not self._schema_is_checked:
            with self._connect() as db:
                _check_schema(db)
            self._schema_is_checked = True
        with _guards.guarding(None), self._connect() as db, db.begin():
            if mode != "read":
                self._begin_writing(db, mode)
            with _guards.guarding(db if mode == "callback" else None):
                yield Queries(db)

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        try:
            with self._turn, self._check_out() as db:
                try:
                    yield db
                except BaseException:
                    # After a commit that failed or was refused, SQLAlchemy doesn't roll back.
                    if not db.closed and not db.invalidated:
                        _driver(db).rollback()
                    raise
        except sa.exc.StatementError as error:
            error.hide_parameters = True  # They hold addresses and amounts.
            if "database is locked" in str(error.orig):
                error.add_note(
                    "SQLite has one writer at a time. Call the gate outside any transaction of "
                    "your own, or use PostgreSQL for many workers."
                )
            raise

    def _check_out(self) -> sa.Connection:
        # These pools, usual for SQLite in memory, would hand us the caller's own connection.
        pool = self.engine.pool
        driver: Any
        if self._is_sqlite and isinstance(pool, sa.StaticPool | sa.SingletonThreadPool):
            if isinstance(pool, sa.StaticPool):
                driver = pool.connection.dbapi_connection  # Checking it in would roll it back.
            else:
                driver = (proxy := pool.connect()).dbapi_connection
                proxy.close()
            if driver.in_transaction and getattr(driver, "autocommit", None) is not False:
                raise RuntimeError(
                    "the gate was called inside an open transaction on the engine's only "
                    "connection: commit first, and call the gate afterwards"
                )
        return self.engine.connect()

    def _begin_writing(self, db: sa.Connection, mode: Mode) -> None:
        if self._is_sqlite:
            db.exec_driver_sql(_LOCK_SQLITE)
            if not _driver(db).in_transaction:
                raise ValueError(_AUTOCOMMITS)
        elif getattr(_driver(db), "autocommit", False):
            raise ValueError(_AUTOCOMMITS)
        elif mode == "write":
            db.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        else:
            db.exec_driver_sql(
                f"SELECT set_config('lock_timeout', '{LOCK_TIMEOUT}s', true) "
                "WHERE current_setting('lock_timeout') = '0'"
            )


def _driver(db: sa.Connection) -> Any:
    return db.connection.dbapi_connection


def _check_schema(db: sa.Connection) -> int | None:
    """Return the stored version. There is none if Alembic made the tables: then it is 1."""
    name = db.schema_for_object(_tables.schema)
    if not sa.inspect(db).has_table(_tables.schema.name, name):
        raise RuntimeError(
            "this database has none of the gate's tables: call store.create_tables(), "
            "or run your migrations"
        )
    version: int | None = db.scalar(sa.select(sa.func.max(_tables.schema.c.version)))
    if version not in (None, _tables.SCHEMA_VERSION):
        raise RuntimeError(
            f"the gate's tables have schema version {version}, and this foreshock knows only "
            f"version {_tables.SCHEMA_VERSION}: upgrade foreshock"
        )
    return version

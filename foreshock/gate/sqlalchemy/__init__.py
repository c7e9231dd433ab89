"""The gate's store for SQLAlchemy, on SQLite or PostgreSQL."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, ClassVar

from ..._errors import needs_extra
from .._db.faults import POSTGRES_DRIVERS, ignoring_the_callers_error, is_read_only
from .._db.store import Activity, Mode, Session
from .._migrations import drivers, schema2

with needs_extra("sqlalchemy"):
    import sqlalchemy as sa

    from . import _guards, _tables

__all__ = ["SQLAlchemyStore", "upgrade_tables"]

_OLDEST_SQLITE = (3, 24)  # For ON CONFLICT.
_SCHEMA_LOCK = 0xF07E540C6A7E
_UNSTAMPED = 0  # Empty tables that Alembic made from `metadata`.
_HOW_TO_UPGRADE = (
    "call store.create_tables(), or upgrade_tables(op.get_bind()) in an Alembic revision. "
    "See docs/gate/database.md"
)
_AUTOCOMMITS = (
    "the engine autocommits, so a credit could not commit together with its case: "
    "give the gate an engine with transactions"
)


class SQLAlchemyStore:
    """Keeps the gate's cases and events in the database of the ledger's own engine.

    Each callback gets a `Connection` as `db`, inside the gate's transaction. `metadata` describes
    the gate's tables, for Alembic.
    """

    metadata: ClassVar[sa.MetaData] = _tables.metadata

    def __init__(self, engine: sa.Engine) -> None:
        """Check the engine. No connection is made yet.

        Raises `TypeError` if it is not an `Engine`. Raises `ValueError` if it is asynchronous,
        autocommits, leads to neither PostgreSQL nor SQLite 3.24 or later, or has a driver other
        than psycopg, psycopg2 or sqlite3.
        """
        if not isinstance(engine, sa.Engine):
            raise TypeError(
                f"SQLAlchemyStore takes the Engine from create_engine(), "
                f"not {type(engine).__name__}: the gate runs its own transactions"
            )
        dialect = engine.dialect
        _check_database(dialect)
        if dialect.is_async:
            raise ValueError("the gate needs a synchronous driver, such as psycopg")
        if dialect.driver not in (*POSTGRES_DRIVERS, "pysqlite"):
            raise ValueError(
                "the gate needs the driver psycopg, psycopg2 or sqlite3: "
                f"it can't read the error codes of {dialect.driver}"
            )
        self._is_sqlite = dialect.name == "sqlite"
        level = engine.get_execution_options().get("isolation_level") or getattr(
            dialect, "_on_connect_isolation_level", None
        )
        if str(level).upper() == "AUTOCOMMIT":
            raise ValueError(_AUTOCOMMITS)
        _guards.watch(engine)
        self.engine = engine
        # A StaticPool gives all threads one connection, on which their transactions would mix.
        self._turn = threading.RLock() if isinstance(engine.pool, sa.StaticPool) else nullcontext()
        self._schema_is_checked = False

    def create_tables(self) -> None:
        """Create the gate's tables, or upgrade those of an earlier release.

        It is safe to call at every start, from any number of processes at once. It raises
        `RuntimeError` if the tables come from a newer release.
        """
        with self._connect() as db, db.begin():
            if not self._is_sqlite:
                _refuse_autocommit(db)
                db.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            upgrade_tables(db)

    @contextmanager
    def transaction(self, mode: Mode) -> Iterator[Session]:
        """For the gate's own use."""
        if not self._schema_is_checked:
            with self._connect() as db:
                _check_schema(db)
            self._schema_is_checked = True
        with self._connect() as db:
            session = _Session(db)
            if mode == "read":
                yield session
                return
            if not self._is_sqlite:
                _refuse_autocommit(db)
                if mode == "write":
                    db.execution_options(isolation_level="READ COMMITTED")
            with session.begun:
                session.begin()
                if self._is_sqlite:
                    _lock_sqlite(session)
                yield session

    def leave_thread(self) -> None:
        """For the gate's own use. SQLAlchemy ties no connection to a thread."""

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        try:
            with ignoring_the_callers_error(), self._turn, self._check_out() as db:
                try:
                    yield db
                except BaseException as error:
                    if is_read_only(error):
                        # After a failover, the pool's other connections lead to the standby too.
                        db.invalidate()
                        self.engine.dispose()
                    # After a commit that failed or was refused, SQLAlchemy doesn't roll back.
                    if not db.closed and not db.invalidated:
                        _driver(db).rollback()
                    raise
        except sa.exc.StatementError as error:
            error.hide_parameters = True  # The parameters hold addresses and amounts.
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


def upgrade_tables(connection: sa.Connection) -> None:
    """Do what `create_tables()` does, in a transaction that the caller commits.

    It is for an Alembic revision: `upgrade_tables(op.get_bind())`.

    Raises `TypeError` if it isn't given a `Connection`, as under Alembic's `--sql`. Raises
    `RuntimeError` if the connection autocommits, or if the tables come from a newer release.
    """
    db = connection
    if not isinstance(db, sa.Connection):
        raise TypeError(
            f"upgrade_tables takes a Connection, not {type(db).__name__}. "
            "It reads the cases, so it can't run under Alembic's --sql"
        )
    _check_database(db.dialect)
    session = _Session(db)
    _lock_schema(session)
    version = _stored_version(db)
    if version == 1:
        kind = drivers.Postgres if session.is_postgres else drivers.SQLite
        schema2.migrate(kind(_driver(db), db.dialect.paramstyle, session.schema_prefix))
    _tables.metadata.create_all(db)
    if version != _tables.SCHEMA_VERSION:
        _tables.stamp(db)


class _Session:
    """A `Session`. `_db/store.py` says what each method must do."""

    def __init__(self, db: sa.Connection) -> None:
        self.db = db
        self.is_postgres = db.dialect.name == "postgresql"
        schema = db.schema_for_object(_tables.cases)
        quote = db.dialect.identifier_preparer.quote_schema
        self.schema_prefix = f"{quote(schema)}." if schema else ""
        self.begun = ExitStack()  # It commits or rolls back what `begin` has begun.

    def begin(self) -> None:
        self.begun.enter_context(self.db.begin())

    @property
    def is_broken(self) -> bool:
        if self.db.closed:
            return False
        return self.db.invalidated or bool(getattr(_driver(self.db), "closed", False))

    def run(self, sql: str, values: Sequence[object] = ()) -> Sequence[Sequence[Any]]:
        marked = sql.replace("?", "%s") if self.is_postgres else sql
        result = self.db.exec_driver_sql(marked, tuple(values))
        return result.all() if result.returns_rows else []

    def run_unsorted(self, sql: str, values: Sequence[object]) -> Sequence[Sequence[Any]]:
        if self.is_postgres:
            self.run("SET LOCAL enable_sort = off")
        return self.run(sql, values)

    def guarded(self, activity: Activity) -> AbstractContextManager[None]:
        return _guards.guarding(self.db, activity)

    @contextmanager
    def kept_open(self) -> Iterator[Callable[[], None]]:
        def resume() -> None:
            # SQLAlchemy takes the transaction for ended, even if its rollback was stopped.
            if not self.db.in_transaction():
                self.begun.close()
                self.begin()

        with _guards.keeping_open(self.db):
            yield resume


def _check_database(dialect: sa.Dialect) -> None:
    if dialect.name not in ("sqlite", "postgresql"):
        raise ValueError(f"the gate runs on SQLite and PostgreSQL, not on {dialect.name}")
    if dialect.name == "sqlite" and dialect.loaded_dbapi.sqlite_version_info < _OLDEST_SQLITE:
        raise ValueError("the gate needs SQLite 3.24 or later")


def _lock_schema(session: _Session) -> None:
    db = session.db
    if session.is_postgres:
        _refuse_autocommit(db)
        db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
        return
    db.exec_driver_sql("SELECT 1")  # An application's own listener may begin the transaction.
    driver: Any = db.connection.driver_connection  # Alembic's engine may be asynchronous.
    if getattr(driver, "autocommit", None) is True:
        raise RuntimeError(_AUTOCOMMITS)
    if not driver.in_transaction:
        db.exec_driver_sql("BEGIN IMMEDIATE")  # Python's driver would commit each ALTER.


def _lock_sqlite(session: _Session) -> None:
    # It changes no row, but takes the write lock, in whichever way the driver begins.
    session.run(f"UPDATE {session.schema_prefix}foreshock_gate_cases SET version = version WHERE 0")
    if not _driver(session.db).in_transaction:
        raise RuntimeError(_AUTOCOMMITS)


def _refuse_autocommit(db: sa.Connection) -> None:
    if getattr(_driver(db), "autocommit", False):
        raise RuntimeError(_AUTOCOMMITS)


def _driver(db: sa.Connection) -> Any:
    return db.connection.dbapi_connection


def _check_schema(db: sa.Connection) -> None:
    version = _stored_version(db)
    if version is None:
        raise RuntimeError(f"this database has none of the gate's tables: {_HOW_TO_UPGRADE}")
    if version == _UNSTAMPED:
        raise RuntimeError(f"foreshock_gate_schema has no version: {_HOW_TO_UPGRADE}")
    if version == 1:
        raise RuntimeError(
            "foreshock_gate_cases has schema version 1, from foreshock 0.2. "
            f"Stop that version's workers, and {_HOW_TO_UPGRADE}"
        )


def _stored_version(db: sa.Connection) -> int | None:
    """Return the tables' version, or None if there are none. Raise if nothing can use them."""
    name = db.schema_for_object(_tables.schema)
    inspector = sa.inspect(db)
    stamp: int | None = None
    if inspector.has_table(_tables.schema.name, name):
        stamp = db.scalar(sa.select(sa.func.max(_tables.schema.c.version)))
    if stamp is not None and stamp > _tables.SCHEMA_VERSION:
        raise RuntimeError(
            f"the gate's tables have schema version {stamp}, and this foreshock knows only "
            f"version {_tables.SCHEMA_VERSION}: upgrade foreshock"
        )
    if not inspector.has_table(_tables.cases.name, name):
        return None
    # Under Alembic, 0.2 stored no version.
    columns = {column["name"] for column in inspector.get_columns(_tables.cases.name, name)}
    if columns.isdisjoint({"to_key", "hold_kind", "fencing_token"}):
        return 1
    if stamp == _tables.SCHEMA_VERSION:
        return stamp
    has_cases = db.scalar(sa.select(_tables.cases.c.id).limit(1)) is not None
    if has_cases or columns != set(_tables.cases.c.keys()):
        raise RuntimeError(
            "foreshock_gate_cases has columns of schema 2, but its cases were never upgraded, as "
            "after a revision that Alembic autogenerated. "
            f"Restore your backup, and {_HOW_TO_UPGRADE}"
        )
    return _UNSTAMPED

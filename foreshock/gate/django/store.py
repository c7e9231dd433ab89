"""The gate's store on a Django database: when a transaction begins, and how it ends."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from django.db import Error, connections, transaction

from ..._telemetry import describe_error, emit
from .._db.faults import POSTGRES_DRIVERS, ignoring_the_callers_error, is_read_only
from .._db.store import Activity, Mode, Session, is_a_write

logger = logging.getLogger("foreshock.gate")

_NO_TABLE = re.compile(r'no such table: foreshock_gate_|relation "foreshock_gate_\w+" does not')
_NO_COLUMN = re.compile(r'(no such column: |column "|column named ).*(to_key|fencing_token)')
_INSIDE = (
    "The gate must commit its own work, but a transaction is open on the database {!r}. "
    "Call it outside atomic(), or from transaction.on_commit(). With ATOMIC_REQUESTS, "
    "decorate the view with transaction.non_atomic_requests(using={!r})."
)


class UnsupportedDatabase(ValueError):
    """The alias is unknown, or names a database on which the gate can't keep its promises."""


class DjangoStore:
    """Keeps the gate's cases and events in the database `using`, whatever the routers say.

    Each callback gets that alias as `db`, and runs inside the gate's `atomic()` block on it.
    Creating a store raises `ValueError` if the alias is unknown, is neither PostgreSQL nor SQLite,
    has a driver for PostgreSQL other than psycopg or psycopg2, or has `AUTOCOMMIT` turned off.
    """

    def __init__(self, using: str = "default") -> None:
        if using not in connections:
            raise UnsupportedDatabase(f"using is {using!r}, which is no alias in DATABASES")
        connection: Any = connections[using]
        if connection.vendor not in ("postgresql", "sqlite"):
            raise UnsupportedDatabase(
                f"The gate needs PostgreSQL or SQLite, and the database {using!r} "
                f"is {connection.display_name}."
            )
        driver = connection.Database.__name__.partition(".")[0]
        if connection.vendor == "postgresql" and driver not in POSTGRES_DRIVERS:
            raise UnsupportedDatabase(
                f"The gate needs the driver psycopg or psycopg2, and the database {using!r} "
                f"uses {driver}, whose error codes it can't read."
            )
        if not connection.settings_dict["AUTOCOMMIT"]:
            raise UnsupportedDatabase(
                f"The gate can't commit on the database {using!r}, which sets AUTOCOMMIT to False."
            )
        self.using = using

    @contextmanager
    def transaction(self, mode: Mode) -> Iterator[Session]:
        """For the gate's own use."""
        connection = connections[self.using]
        session = _Session(self.using)
        with ignoring_the_callers_error():
            try:
                if mode == "read":
                    yield session
                    return
                is_outermost = not connection.in_atomic_block  # A TestCase has a block open.
                with self._atomic():
                    if not session.is_postgres:
                        # Take the write lock now. SQLite waits for it here, but not after a read.
                        session.run("UPDATE foreshock_gate_cases SET version = version WHERE 0")
                    elif mode == "write" and is_outermost:
                        session.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
                    yield session
            except Error as error:
                self._explain(error)
                if not connection.in_atomic_block:
                    self._drop_if_useless(error)
                raise

    def leave_thread(self) -> None:
        """For the gate's own use. Django frees a thread's connections only after a request."""
        connections.close_all()

    def _explain(self, error: Error) -> None:
        migrate = f"manage.py migrate --database {self.using}"
        if _NO_TABLE.search(str(error)):
            raise RuntimeError(
                f"The database {self.using!r} lacks the gate's tables. Run: {migrate}"
            ) from error
        if _NO_COLUMN.search(str(error)):
            raise RuntimeError(
                f"In the database {self.using!r}, foreshock_gate_cases is as foreshock 0.2 made "
                f"it. Stop that version's workers, and run: {migrate}"
            ) from error

    def _drop_if_useless(self, error: Error) -> None:
        """Django replaces a bad connection only between requests, and a sweeper serves none."""
        connection: Any = connections[self.using]
        if is_read_only(error):
            # After a failover, the pool's other connections lead to the standby too.
            connection.close()
            connection.close_pool()
        else:
            connection.close_if_unusable_or_obsolete()

    @contextmanager
    def _atomic(self) -> Iterator[None]:
        """As `atomic(durable=True)`, but it never raises once it has committed."""
        connection = connections[self.using]
        inside = RuntimeError(_INSIDE.format(self.using, self.using))
        if not connection.in_atomic_block and not connection.get_autocommit():
            raise inside
        committed: list[bool] = []
        try:
            with ExitStack() as stack:
                try:
                    stack.enter_context(transaction.atomic(self.using, durable=True))
                except RuntimeError:
                    raise inside from None
                connection.on_commit(lambda: committed.append(True))
                yield
        except Exception as error:
            if not committed:
                raise
            # The commit succeeded, so the caller must not be told that the write failed.
            message = "The gate's transaction was committed, and then an on_commit() hook raised %s"
            emit(logger, logging.ERROR, message, describe_error(error))


class _Session:
    """A `Session`. `foreshock/gate/_db/store.py` says what each method must do."""

    schema_prefix = ""

    def __init__(self, using: str) -> None:
        self.db = using
        self._connection = connections[using]
        self.is_postgres = self._connection.vendor == "postgresql"

    @property
    def is_broken(self) -> bool:
        if self._connection.closed_in_transaction:
            return False
        return bool(getattr(self._connection.connection, "closed", False))

    def run(self, sql: str, values: Sequence[Any] = ()) -> Sequence[Sequence[Any]]:
        with self._connection.cursor() as cursor:
            cursor.execute(sql.replace("?", "%s"), values)
            return cursor.fetchall() if cursor.description else []

    def run_unsorted(self, sql: str, values: Sequence[object]) -> Sequence[Sequence[Any]]:
        if not self.is_postgres:
            return self.run(sql, values)
        with transaction.atomic(self.db, savepoint=False):
            self.run("SET LOCAL enable_sort = off")
            rows = self.run(sql, values)
            self.run("SET LOCAL enable_sort TO DEFAULT")  # It may be the caller's transaction.
        return rows

    @contextmanager
    def guarded(self, activity: Activity) -> Iterator[None]:
        def watch(execute: Callable[..., Any], sql: Any, *details: Any) -> Any:
            alias = details[-1]["connection"].alias
            if alias == self.db:
                activity.statement_began()
                try:
                    return execute(sql, *details)
                finally:
                    activity.statement_ended()
            if is_a_write(str(sql)):
                raise RuntimeError(
                    f"a callback must write through using={self.db!r}, and not through {alias!r}"
                )
            return execute(sql, *details)

        with ExitStack() as stack:
            for connection in connections.all():
                stack.enter_context(connection.execute_wrapper(watch))
            yield

    @contextmanager
    def kept_open(self) -> Iterator[Callable[[], None]]:
        connection: Any = self._connection
        hooks = len(connection.run_on_commit)

        def resume() -> None:
            del connection.run_on_commit[hooks:]
            connection.set_rollback(False)

        yield resume

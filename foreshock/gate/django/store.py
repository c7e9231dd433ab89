"""The gate's store on a Django database: when a transaction begins, and how it ends."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from django.db import Error, connections, transaction

from ..._telemetry import describe_error, emit
from .._store import Mode, Transaction

logger = logging.getLogger("foreshock.gate")

_NO_TABLE = re.compile(r'no such table: foreshock_gate_|relation "foreshock_gate_\w+" does not')
_INSIDE = (
    "The gate must commit its own work, but a transaction is open on the database {!r}. "
    "Call it outside atomic(), or from transaction.on_commit(). With ATOMIC_REQUESTS, "
    "decorate the view with transaction.non_atomic_requests(using={!r})."
)


class UnsupportedDatabase(ValueError):
    """The alias is unknown, or names a database on which the gate can't keep its promises."""


class DjangoStore:
    """Keeps cases in the database `using`, whatever routers say. Callbacks get that alias."""

    def __init__(self, using: str = "default") -> None:
        if using not in connections:
            raise UnsupportedDatabase(f"using is {using!r}, which is no alias in DATABASES")
        connection = connections[using]
        if connection.vendor not in ("postgresql", "sqlite"):
            raise UnsupportedDatabase(
                f"The gate needs PostgreSQL or SQLite, and the database {using!r} "
                f"is {connection.display_name}."
            )
        if not connection.settings_dict["AUTOCOMMIT"]:
            raise UnsupportedDatabase(
                f"The gate can't commit on the database {using!r}, which sets AUTOCOMMIT to False."
            )
        self.using = using

    @contextmanager
    def transaction(self, mode: Mode) -> Iterator[Transaction]:
        from .queries import Queries  # Django imports this module before models can be loaded.

        connection, queries = connections[self.using], Queries(self.using)
        try:
            if mode == "read":
                yield queries
            else:
                outermost = not connection.in_atomic_block  # In a TestCase it is not.
                with self._atomic():
                    queries.begin(read_committed=mode == "write" and outermost)
                    yield queries
        except Error as error:
            if _NO_TABLE.search(str(error)):
                raise RuntimeError(
                    f"The database {self.using!r} lacks the gate's tables. "
                    f"Run: manage.py migrate --database {self.using}"
                ) from error
            # Django replaces a dead connection only between requests, and a sweeper has none.
            if not connection.in_atomic_block:
                connection.close_if_unusable_or_obsolete()
            raise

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
            # The money has moved, so the gate must not hear that its callback failed.
            message = "The gate's transaction was committed, and then an on_commit() hook raised %s"
            emit(logger, logging.ERROR, message, describe_error(error))

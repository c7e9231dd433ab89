"""What the gate asks of a store: a transaction to run its SQL in. A store holds no rule."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

import attrs

Mode = Literal["read", "write", "callback"]

_WRITE = re.compile(
    r"\s*(/\*.*?\*/\s*)?(INSERT|UPDATE|DELETE|MERGE|REPLACE|WITH\b.*\b(INSERT|DELETE|SET))\b",
    re.IGNORECASE | re.DOTALL,
)


@attrs.define
class Activity:
    """What the application's code has done on a callback's `db`."""

    statements: int = 0


class Session(Protocol):
    """One open transaction on PostgreSQL or SQLite. Its SQL has a `?` for each value."""

    @property
    def db(self) -> Any:
        """What a callback gets as its first argument."""

    @property
    def is_postgres(self) -> bool: ...

    @property
    def is_broken(self) -> bool:
        """Whether the connection was lost. One that the application closed doesn't count."""

    @property
    def schema_prefix(self) -> str:
        """What goes before a table's name: nothing, or a quoted schema and a dot."""

    def run(self, sql: str, values: Sequence[object] = ()) -> Sequence[Sequence[Any]]:
        """Run a statement, and return all its rows."""

    def run_unsorted(self, sql: str, values: Sequence[object]) -> Sequence[Sequence[Any]]:
        """Run a query that takes its order from an index, whatever the statistics say.

        After an outage the statistics still say that few cases are held, and PostgreSQL would
        read and sort the whole backlog for each page.
        """

    def guarded(self) -> AbstractContextManager[Activity]:
        """Run the application's code, and refuse what would post outside this transaction."""


class Store(Protocol):
    """What connects the gate to your database: a `SQLAlchemyStore` or a `DjangoStore`.

    Use this name in type annotations. The methods are for the gate's own use.
    """

    def transaction(self, mode: Mode) -> AbstractContextManager[Session]:
        """Commit when the block ends, or roll back if it raises. A failed commit raises.

        - `read` writes and locks nothing, and may run inside a transaction of the caller's.
        - `write` must commit for real: inside the caller's transaction it raises RuntimeError.
          It runs at READ COMMITTED, so that a read after a lock sees what the lock waited for.
        - `callback` is `write` at the application's own isolation level, as its code runs inside.

        On SQLite the last two take the write lock at once, and no other lock is needed.
        """

    def leave_thread(self) -> None:
        """Free whatever the application's code has opened on one of the gate's threads."""


def is_a_write(sql: str) -> bool:
    """Recognize the usual writes. If we miss one, `posted` finds its entry on the next try."""
    return _WRITE.match(sql) is not None

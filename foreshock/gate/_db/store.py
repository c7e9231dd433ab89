"""What the gate asks of a store: a transaction to run its SQL in. A store holds no rule."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal, Protocol

import attrs

Mode = Literal["read", "write", "callback"]

_WRITE = re.compile(
    r"\s*(/\*.*?\*/\s*)?(INSERT|UPDATE|DELETE|MERGE|REPLACE|WITH\b.*\b(INSERT|DELETE|SET))\b",
    re.IGNORECASE | re.DOTALL,
)


@attrs.define
class Activity:
    """What the application's code has done on a callback's `db`.

    A *pause* is a time in which no statement is under way, so the transaction is idle.
    """

    statements: int = 0
    longest_pause: float = 0.0  # In seconds.
    _paused_at: float | None = None

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Also count the pauses before the block's first statement, and after its last."""
        self._paused_at = time.monotonic()
        try:
            yield
        finally:
            self._end_pause()

    def statement_began(self) -> None:
        self.statements += 1
        self._end_pause()

    def statement_ended(self) -> None:
        """Call this also if the statement failed, even before it began."""
        if self._paused_at is None:
            self._paused_at = time.monotonic()

    def _end_pause(self) -> None:
        if self._paused_at is not None:
            self.longest_pause = max(self.longest_pause, time.monotonic() - self._paused_at)
        self._paused_at = None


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

    def guarded(self, activity: Activity) -> AbstractContextManager[None]:
        """Run the application's code, and refuse what would post outside this transaction.

        Tell `activity` when each statement on `db` begins and ends.
        """

    def kept_open(self) -> AbstractContextManager[Callable[[], None]]:
        """Run the application's code so that an error in it doesn't end the transaction.

        Yield a function to call after such an error, before rolling back to a savepoint. It makes
        the store forget the block, and accept statements again.
        """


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

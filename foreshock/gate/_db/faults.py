"""What a database's error says about its cause, on either store and with any supported driver."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The drivers for PostgreSQL whose errors `_code` can read.
POSTGRES_DRIVERS = ("psycopg", "psycopg2")

# The starts of PostgreSQL's SQLSTATE codes, and of SQLite's names for its errors.
_CONFLICT = ("40001", "40P01")  # A serialization failure, or a deadlock.
# A `statement_timeout` ends a wait for a lock too, and PostgreSQL doesn't say what it waited for.
_LOCK_TIMEOUT = ("55P03", "57014")
_DISK = ("53100", "58", "SQLITE_FULL", "SQLITE_IOERR")
_MEMORY = ("53200", "SQLITE_NOMEM")
_BUSY = ("SQLITE_BUSY",)
_SHUTDOWN = ("57P",)
_READ_ONLY = ("25006",)
_UNTRANSLATABLE = ("22P05",)

_callers_error = ContextVar[BaseException | None]("foreshock_callers_error", default=None)


@contextmanager
def ignoring_the_callers_error() -> Iterator[None]:
    """Judge errors in this block apart from the one that the gate's caller may be handling.

    Python chains that error to each that is raised meanwhile, although it caused none of them.
    """
    token = _callers_error.set(sys.exception())
    try:
        yield
    finally:
        _callers_error.reset(token)


def is_conflict(error: BaseException) -> bool:
    """Say whether the transaction lost to another one, so that a new try may succeed."""
    return has_code(error, _CONFLICT)


def is_lock_timeout(error: BaseException) -> bool:
    return has_code(error, _LOCK_TIMEOUT + _BUSY)


def is_busy(error: BaseException) -> bool:
    """Say whether SQLite gave up waiting for another connection."""
    return has_code(error, _BUSY)


def is_read_only(error: BaseException) -> bool:
    """Say whether PostgreSQL refused a write, as a standby does."""
    return has_code(error, _READ_ONLY)


def is_about_encoding(error: BaseException) -> bool:
    return isinstance(error, UnicodeEncodeError) or has_code(error, _UNTRANSLATABLE)


def is_database_fault(error: BaseException) -> bool:
    """Say whether the error could have struck any statement, however well it was written.

    A busy SQLite doesn't count. The gate has the write lock before any callback runs, so a callback
    that finds SQLite busy is using a connection of its own, and may be waiting for the gate.
    """
    return has_code(error, _CONFLICT + _DISK + _MEMORY + _SHUTDOWN)


def is_refusal(error: BaseException) -> bool:
    """Say whether the error of a COMMIT proves that nothing was saved.

    PostgreSQL proves it by answering with an ordinary error. Silence proves nothing, and neither
    does a fatal error, which can come after the commit has been written.
    """
    diagnosis = getattr(error.__cause__, "diag", None)
    if diagnosis is not None:  # pragma: PostgreSQL
        return bool(diagnosis.severity_nonlocalized == "ERROR")
    return _code(error.__cause__).startswith(("SQLITE_CONSTRAINT", *_BUSY))


def has_code(error: BaseException, starts: tuple[str, ...]) -> bool:
    return any(_code(each).startswith(starts) for each in with_its_causes(error))


def _code(error: BaseException | None) -> str:
    """Return the code of an error from psycopg 3, psycopg2 or sqlite3, and "" for any other."""
    codes = (getattr(error, name, None) for name in ("sqlstate", "pgcode", "sqlite_errorname"))
    return next((code for code in codes if isinstance(code, str)), "")


def with_its_causes(error: BaseException) -> Iterator[BaseException]:
    """Yield an error and those behind it, since stores and callbacks wrap the driver's error."""
    seen = {id(_callers_error.get())}
    each: BaseException | None = error
    while each is not None and id(each) not in seen:
        seen.add(id(each))
        yield each
        each = each.__cause__ or each.__context__

"""Stopping a SQLAlchemy callback from ending the gate's transaction, or writing outside it.

Such a write would survive a rollback, so each new try would post the money again.
The listeners are on the store's engine, and do nothing outside a callback.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import attrs
import sqlalchemy as sa

from .._db.store import Activity, is_a_write


@attrs.frozen
class _Callback:
    db: sa.Connection
    activity: Activity

    def shares_its_engine(self, other: sa.Connection) -> bool:
        return not self.db.closed and self.db.engine.pool is other.engine.pool


@attrs.frozen
class _KeptOpen:
    db: sa.Connection
    callers_error: BaseException | None


_running = ContextVar[_Callback | None]("foreshock_callback", default=None)
_kept_open = ContextVar[_KeptOpen | None]("foreshock_kept_open", default=None)


def watch(engine: sa.Engine) -> None:
    # `execution_options()` copies an engine. A listener on the copy would miss the original's
    # statements, while a listener on the original gets those of both.
    while original := getattr(engine, "_proxied", None):
        engine = original
    if not sa.event.contains(engine, "commit", _refuse_a_commit):
        sa.event.listen(engine, "commit", _refuse_a_commit)
        sa.event.listen(engine, "rollback", _stop_a_rollback)
        sa.event.listen(engine, "before_cursor_execute", _watch_a_statement)
        sa.event.listen(engine, "after_cursor_execute", _note_its_end)
        sa.event.listen(engine, "handle_error", _note_its_failure)


@contextmanager
def guarding(db: sa.Connection, activity: Activity) -> Iterator[None]:
    token = _running.set(_Callback(db, activity))
    try:
        yield
    finally:
        _running.reset(token)


@contextmanager
def keeping_open(db: sa.Connection) -> Iterator[None]:
    token = _kept_open.set(_KeptOpen(db, sys.exception()))
    try:
        yield
    finally:
        _kept_open.reset(token)


def _stop_a_rollback(db: sa.Connection) -> None:
    """Raise the error that led to a rollback, in place of that rollback.

    An ORM Session whose flush fails rolls back the whole transaction, which would free its locks.
    """
    kept, error = _kept_open.get(), sys.exception()
    if kept and db is kept.db and error is not None and error is not kept.callers_error:
        raise error


def _refuse_a_commit(db: sa.Connection) -> None:
    if (callback := _running.get()) and callback.shares_its_engine(db):
        driver: Any = db.connection.dbapi_connection
        driver.rollback()  # SQLAlchemy doesn't roll back when a listener stops a commit.
        raise RuntimeError("a callback must write through db, and leave the commit to the gate")


def _watch_a_statement(db: sa.Connection, cursor: object, sql: str, *details: object) -> None:
    callback = _running.get()
    if callback is None:
        return
    if db is callback.db:
        callback.activity.statement_began()
    elif callback.shares_its_engine(db) and is_a_write(sql):
        # That connection's owner could commit it later.
        raise RuntimeError("a callback must write through db, and on no other connection")


def _note_its_end(db: sa.Connection | None, *details: object) -> None:
    if (callback := _running.get()) and db is callback.db:
        callback.activity.statement_ended()


def _note_its_failure(context: sa.engine.ExceptionContext) -> None:
    _note_its_end(context.connection)

"""Mistakes of a SQLAlchemy callback that would raise nothing by themselves.

- It commits by itself, so that each retry posts again.
- It leaves its work in an ORM session, or writes on another connection, so that the case is
  credited and nothing is posted.

The listeners do nothing outside a callback.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import attrs
import sqlalchemy as sa
from sqlalchemy.orm import Session


class UnflushedSession(RuntimeError):
    """It has a name of its own, as the log and the event give only an error's type."""


@attrs.frozen
class _Callback:
    db: sa.Connection
    sessions: set[Session] = attrs.field(factory=set)  # Those that are open on `db`.
    dropped: set[Session] = attrs.field(factory=set)  # Those that have let go of a change.
    others: set[Session] = attrs.field(factory=set)  # Those that it began on another connection.

    def shares_its_engine(self, other: sa.Engine | sa.Connection) -> bool:
        return not self.db.closed and self.db.engine.pool is other.engine.pool


_running = ContextVar[_Callback | None]("foreshock_callback", default=None)


def watch(engine: sa.Engine) -> None:
    if not sa.event.contains(engine, "commit", _refuse_a_commit):
        sa.event.listen(engine, "commit", _refuse_a_commit)
        sa.event.listen(engine, "before_execute", _refuse_a_write_elsewhere)


@contextmanager
def guarding(db: sa.Connection | None) -> Iterator[None]:
    """Guard a block in which a callback runs on `db`. With None, lift the guard for the block."""
    callback = None if db is None else _Callback(db)
    token = _running.set(callback)
    try:
        yield
    finally:
        _running.reset(token)
        misplaced = list(filter(_has_changes, callback.others)) if callback else []
        for session in misplaced:
            session.rollback()  # Or its owner could commit the posting of a case that is held.
    if callback and (misplaced or callback.dropped or any(map(_has_changes, callback.sessions))):
        raise UnflushedSession("never written: use `with Session(db) as s, s.begin():`")


def _has_changes(session: Session) -> bool:
    return bool(session.new or session.deleted or any(map(session.is_modified, session.dirty)))


def _refuse_a_commit(db: sa.Connection) -> None:
    if (callback := _running.get()) and callback.shares_its_engine(db):
        driver: Any = db.connection.dbapi_connection
        driver.rollback()  # SQLAlchemy doesn't, after a refused commit.
        raise RuntimeError("a callback must write through db, and leave the commit to the gate")


def _refuse_a_write_elsewhere(
    db: sa.Connection, statement: object, many: object, values: object, options: object
) -> None:
    callback, writes = _running.get(), getattr(statement, "is_dml", False)
    if writes and callback and db is not callback.db and callback.shares_its_engine(db):
        raise RuntimeError("a callback must write through db, and on no other connection")


@sa.event.listens_for(Session, "after_begin")
def _note_a_query(session: Session, transaction: object, db: sa.Connection) -> None:
    if (callback := _running.get()) and callback.shares_its_engine(db):
        if db is callback.db:
            callback.sessions.add(session)
        elif not _has_changes(session):  # Earlier changes are its owner's.
            callback.others.add(session)


@sa.event.listens_for(Session, "before_attach")
def _note_an_object(session: Session, instance: Any) -> None:
    if (callback := _running.get()) and session not in callback.sessions:
        with suppress(sa.exc.UnboundExecutionError):
            state = sa.inspect(instance)
            if (bind := session.get_bind(state.mapper)) is callback.db:
                callback.sessions.add(session)
            elif state.transient and callback.shares_its_engine(bind):
                # Refused before it is added, or the session's owner could commit it later.
                raise RuntimeError("a callback must add to Session(db), and to no other session")


@sa.event.listens_for(Session, "pending_to_transient")
@sa.event.listens_for(Session, "persistent_to_detached")
def _note_a_close(session: Session, instance: Any) -> None:
    if (callback := _running.get()) and session in callback.sessions | callback.others:
        is_unsaved = sa.inspect(instance).transient or session.is_modified(instance)
        # A session is not active while it rolls back, as after a conflict inside a savepoint.
        if is_unsaved and session.is_active:
            callback.dropped.add(session)


@sa.event.listens_for(Session, "after_commit")
@sa.event.listens_for(Session, "after_flush")
def _note_a_write(session: Session, *flush: object) -> None:
    if callback := _running.get():
        callback.dropped.discard(session)  # It went on, so it had expunged the object on purpose.

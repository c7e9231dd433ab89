"""The durable record of each key.

A key's row starts as a *marker*, which says that the key was accepted and has no outcome yet. The
outcome is added later, and never changes.

The transaction that writes a marker holds a lock on the key, and commits only if the HTTP caller
is still waiting. So a reader that gets this lock on the primary, and then finds no row, knows that
no marker is about to commit.

`finish_at` is a *lease*: until that time, the execution belongs to the worker that last set it.
Every claim changes the value. So a write that expects the old value fails if another worker has
claimed the execution since.
"""

import hashlib
import math
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import attrs
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from . import outcomes
from .database import Database, Now, StoreError
from .outcomes import DefinedFailure, Envelope
from .pending import lock_number
from .schema import CREATE_HINT, UNFINISHED, executions, open_schema

_LATER = Now() + sa.bindparam("seconds", type_=sa.Double)
_BY_KEY = executions.c.key == sa.bindparam("wanted")
_SAME_LEASE = executions.c.finish_at == sa.bindparam("lease")
_UPDATE = executions.update().where(_BY_KEY, UNFINISHED).returning(executions.c.finish_at)

_FIND = executions.select().where(_BY_KEY)
_RECORD_OUTCOME = _UPDATE.values(settled_at=Now())
_POSTPONE = _UPDATE.where(_SAME_LEASE).values(finish_at=_LATER)
_WRITE_NOTHING = executions.update().where(sa.false()).values(status=None)


@attrs.frozen
class Execution:
    """One key's row. `outcome` is None until one is stored."""

    key: str
    fingerprint: str
    payload: bytes
    correlation_id: str
    accepted_at: float
    finish_at: float | None
    outcome: Envelope | None = None
    # When our lease ends, on this process's monotonic clock. It is never later than `finish_at`.
    held_until: float = math.inf

    @property
    def envelope(self) -> Envelope:
        return self.outcome or outcomes.unknown(self.correlation_id)


def fingerprint(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()


class Store:
    """Each method has committed when it returns, or else raises StoreError."""

    def __init__(self, database_url: str, *, create: bool = False) -> None:
        try:
            self.database = Database(database_url, create=create)
        except OSError as error:
            hint = "check the URL" if create else CREATE_HINT
            raise StoreError(f"can't open {error.filename}: {error.strerror}: {hint}") from None
        self._insert = (
            (sqlite if self.database.file else postgresql)
            .insert(executions)
            .values(accepted_at=Now(), finish_at=_LATER)
            .on_conflict_do_nothing()
            .returning(executions.c.accepted_at, executions.c.finish_at)
        )
        try:
            open_schema(self.database, create=create)
            self.check()
        finally:
            self.close()  # The server may fork, and workers can't share a connection.

    def close(self) -> None:
        self.database.close()

    def check(self) -> None:
        """Raise StoreError unless the database takes writes."""
        self._run(_WRITE_NOTHING)

    def accept(
        self,
        key: str,
        payload: bytes,
        lease: float | None,
        caller_gone: threading.Event,
        failure: DefinedFailure | None = None,
    ) -> Execution | None:
        """Commit the key's marker and return its execution, or return None if the key is known.

        Only the one caller that gets the execution may do the work. A `failure` is committed with
        the marker, as its outcome, so that no crash can leave the work for a finisher.
        """
        held_until = time.monotonic() + (lease or math.inf)
        marker: dict[str, Any] = {
            "key": key,
            "fingerprint": fingerprint(payload),
            "payload": payload,
            "correlation_id": str(uuid.uuid4()),
        }
        insert, outcome = self._insert, None
        if failure is not None:
            outcome = outcomes.failed(failure, marker["correlation_id"])
            insert = insert.values(
                status=outcome.status, response=outcome.body, settled_at=Now(), settled_by="handler"
            )
        with self.database.transaction(f"SELECT pg_advisory_xact_lock({lock_number(key)})") as db:
            times = db.execute(insert, marker | {"seconds": lease}).one_or_none()
            if caller_gone.is_set():
                raise StoreError("a marker was rolled back, as its caller no longer waits")
        if times is None:
            return None
        return Execution(**marker, **times._mapping, outcome=outcome, held_until=held_until)

    def find(self, key: str) -> Execution | None:
        """Read a key. None proves nothing: a standby may lag, or a marker be about to commit."""
        return next(map(_execution, self._run(_FIND, wanted=key)), None)

    def find_for_certain(self, key: str) -> Execution | None:
        """Read a key. None proves that it was never accepted. Raise StoreError if unsure."""
        if execution := self.find(key):
            return execution
        # Don't wait for the lock, or this read could overtake a marker that also waits for it.
        lock = (
            f"SET LOCAL lock_timeout = 1; SELECT pg_advisory_xact_lock_shared({lock_number(key)})"
        )
        with self.database.transaction(lock) as db:
            db.execute(_WRITE_NOTHING)  # Only a writable primary allows it.
            return next(map(_execution, db.execute(_FIND, {"wanted": key}).all()), None)

    def record_outcome(
        self, key: str, outcome: Envelope, by: str, lease: float | None = None
    ) -> bool:
        """Commit an outcome, and return True, unless the key has one.

        With a `lease`, commit it only if `finish_at` still has that value.
        """
        values = {"status": outcome.status, "response": outcome.body, "settled_by": by}
        if lease is None:
            return bool(self._run(_RECORD_OUTCOME, wanted=key, **values))
        return bool(
            self._run(_RECORD_OUTCOME.where(_SAME_LEASE), wanted=key, lease=lease, **values)
        )

    def unfinished(self) -> Iterator[Execution]:
        """Yield the keys with no outcome, oldest first, holding one payload at a time."""
        keys = sa.select(executions.c.key).where(UNFINISHED).order_by(executions.c.accepted_at)
        for (key,) in self._run(keys):
            if (execution := self.find(key)) and execution.outcome is None:
                yield execution

    def claim_due(self, limit: int, lease: float) -> list[Execution]:
        """Take the executions that are longest due to be finished, for `lease` seconds."""
        held_until = time.monotonic() + lease
        due = sa.select(executions.c.key).where(UNFINISHED, executions.c.finish_at <= Now())
        due = due.order_by(executions.c.finish_at).limit(limit).with_for_update(skip_locked=True)
        # PostgreSQL runs a CTE once. It may run a subquery again, and claim past the limit.
        claim = executions.update().where(executions.c.key.in_(due.cte().select()))
        rows = self._run(claim.values(finish_at=_LATER).returning(executions), seconds=lease)
        return [_execution(row, held_until) for row in rows]

    def postpone(self, execution: Execution, seconds: float) -> Execution | None:
        """Make the lease end `seconds` from now, and return the updated execution.

        Return None if the execution has an outcome, or another worker has claimed it.
        """
        held_until = time.monotonic() + seconds
        rows = self._run(
            _POSTPONE, wanted=execution.key, lease=execution.finish_at, seconds=seconds
        )
        if not rows:
            return None
        return attrs.evolve(execution, finish_at=rows[0].finish_at, held_until=held_until)

    def _run(self, statement: sa.Executable, **values: Any) -> list[sa.Row[Any]]:
        with self.database.transaction() as db:
            result = db.execute(statement, values)
            return list(result) if result.returns_rows else []


def _execution(row: sa.Row[Any], held_until: float = math.inf) -> Execution:
    outcome = None if row.status is None else Envelope(row.status, row.response)
    return Execution(
        row.key,
        row.fingerprint,
        row.payload,
        row.correlation_id,
        row.accepted_at,
        row.finish_at,
        outcome,
        held_until,
    )

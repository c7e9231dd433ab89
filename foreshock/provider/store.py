"""The durable record of each key: first an accepted marker, then an outcome that never changes."""

import hashlib
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import attrs
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from .._redact import Redactor
from . import outcomes
from .database import engine_for, parse_url
from .outcomes import Envelope

SCHEMA_VERSION = 1

_metadata = sa.MetaData()
_schema = sa.Table("foreshock_schema", _metadata, sa.Column("version", sa.Integer, nullable=False))
_executions = sa.Table(
    "foreshock_executions",
    _metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("payload", sa.LargeBinary, nullable=False),
    sa.Column("correlation_id", sa.Text, nullable=False),
    sa.Column("accepted_at", sa.Double, nullable=False),
    sa.Column("finish_at", sa.Double),  # Set only where asking again is safe: for deposits.
    sa.Column("status", sa.Integer),  # Null until it is settled, as are the next three.
    sa.Column("response", sa.LargeBinary),
    sa.Column("settled_at", sa.Double),
    sa.Column("settled_by", sa.Text),
)
_UNFINISHED = _executions.c.status.is_(None)
sa.Index(
    "foreshock_unfinished",
    _executions.c.finish_at,
    sqlite_where=_UNFINISHED,
    postgresql_where=_UNFINISHED,
)
_BY_KEY = _executions.c.key == sa.bindparam("wanted")
_FIND = _executions.select().where(_BY_KEY)
_UPDATE_UNFINISHED = _executions.update().where(_BY_KEY, _UNFINISHED).returning(_executions.c.key)

_CREATE_HINT = "check the URL, or create it with --create (create=True) if this is a first start"


class StoreError(Exception):
    """The provider's database can't be used. The message holds no password."""


@attrs.frozen
class Execution:
    key: str
    fingerprint: str
    payload: bytes
    correlation_id: str
    accepted_at: float
    finish_at: float | None
    outcome: Envelope | None = None

    @property
    def envelope(self) -> Envelope:
        return self.outcome or outcomes.unknown(self.correlation_id)


def fingerprint(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()


class Store:
    """Each method has committed when it returns, or else raises StoreError."""

    def __init__(self, database_url: str, *, create: bool = False) -> None:
        url = parse_url(database_url)
        self.secrets = [url.password, *url.normalized_query.get("password", ())]
        self._redact = Redactor(*self.secrets)
        try:
            self._engine = engine_for(url, create=create)
        except OSError as error:
            hint = "check the URL" if create else _CREATE_HINT
            raise StoreError(f"can't open {url.database}: {error.strerror}: {hint}") from None
        self._is_sqlite = self._engine.name == "sqlite"
        insert = (sqlite if self._is_sqlite else postgresql).insert(_executions)
        self._insert = insert.on_conflict_do_nothing().returning(_executions.c.key)
        try:
            self._open_schema(create)
            self.check()
        finally:
            self._engine.dispose()  # The server may fork, and workers can't share a connection.

    def close(self) -> None:
        self._engine.dispose()

    def check(self) -> None:
        """Raise unless a write would be taken. A read-only replica could miss a recent key."""
        self._run(_executions.update().where(sa.false()).values(status=None))

    def accept(self, key: str, payload: bytes, finish_at: float | None) -> Execution | None:
        """Commit the accepted marker. Only the one caller that gets it back may do the work."""
        new = Execution(
            key, fingerprint(payload), payload, str(uuid.uuid4()), time.time(), finish_at
        )
        marker = attrs.asdict(new, filter=attrs.filters.exclude("outcome"))
        return new if self._run(self._insert, **marker) else None

    def find(self, key: str) -> Execution | None:
        return next(map(_execution, self._run(_FIND, wanted=key)), None)

    def settle(self, key: str, outcome: Envelope, by: str) -> bool:
        """Commit an outcome, unless the key has one. Return whether this one was taken."""
        values = {"status": outcome.status, "response": outcome.body, "settled_at": time.time()}
        return bool(self._run(_UPDATE_UNFINISHED, wanted=key, settled_by=by, **values))

    def unfinished(self) -> Iterator[Execution]:
        """Yield the keys with no outcome, oldest first, holding one payload at a time."""
        keys = sa.select(_executions.c.key).where(_UNFINISHED).order_by(_executions.c.accepted_at)
        for (key,) in self._run(keys):
            if (execution := self.find(key)) and execution.outcome is None:
                yield execution

    def claim_due(self, lease: float) -> Execution | None:
        """Take the execution that is longest due to be finished, for `lease` seconds."""
        now = time.time()
        due = sa.select(_executions.c.key).where(_UNFINISHED, _executions.c.finish_at <= now)
        due = due.order_by(_executions.c.finish_at).limit(1).with_for_update(skip_locked=True)
        claim = _executions.update().where(_executions.c.key == due.scalar_subquery())
        rows = self._run(claim.values(finish_at=now + lease).returning(_executions))
        return next(map(_execution, rows), None)

    def postpone(self, key: str, seconds: float) -> None:
        self._run(_UPDATE_UNFINISHED, wanted=key, finish_at=time.time() + seconds)

    def _open_schema(self, create: bool) -> None:
        with self._connection() as db:
            if create and not sa.inspect(db).has_table(_schema.name):
                self._create_schema(db)
            if not sa.inspect(db).has_table(_schema.name):
                raise StoreError(f"the database holds no provider's store: {_CREATE_HINT}")
            version = db.scalar(_schema.select())
        if version != SCHEMA_VERSION:
            raise StoreError(
                f"the store has schema version {version}, and this release reads only "
                f"{SCHEMA_VERSION}: upgrade foreshock"
            )

    def _create_schema(self, db: sa.Connection) -> None:
        # Under a lock, since several processes may start at once.
        if self._is_sqlite:
            with suppress(sa.exc.OperationalError):  # Locked by a process that is doing the same.
                db.exec_driver_sql("PRAGMA journal_mode = WAL")
            db.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            db.exec_driver_sql("BEGIN")
            db.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('foreshock_schema'))")
        _metadata.create_all(db)
        if db.scalar(_schema.select()) is None:
            db.execute(_schema.insert().values(version=SCHEMA_VERSION))
        db.exec_driver_sql("COMMIT")

    def _run(self, statement: sa.Executable, **values: Any) -> list[sa.Row[Any]]:
        with self._connection() as db:
            result = db.execute(statement, values)
            return list(result) if result.returns_rows else []

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as db:
                yield db
        except (sa.exc.SQLAlchemyError, OSError) as error:
            cause = self._redact(str(getattr(error, "orig", error))).partition("\n")[0]
            raise StoreError(f"the database can't be used: {cause}") from None


def _execution(row: sa.Row[Any]) -> Execution:
    outcome = None if row.status is None else Envelope(row.status, row.response)
    return Execution(
        row.key,
        row.fingerprint,
        row.payload,
        row.correlation_id,
        row.accepted_at,
        row.finish_at,
        outcome,
    )

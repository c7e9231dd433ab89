"""The store's tables. Users keep these, so a change needs a new version and a migration."""

from contextlib import suppress

import sqlalchemy as sa

from .database import Database, StoreError

VERSION = 1
CREATE_HINT = "check the URL, or create it with --create (create=True) if this is a first start"

_metadata = sa.MetaData()
_schema = sa.Table("foreshock_schema", _metadata, sa.Column("version", sa.Integer, nullable=False))
executions = sa.Table(
    "foreshock_executions",
    _metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("payload", sa.LargeBinary, nullable=False),
    sa.Column("correlation_id", sa.Text, nullable=False),
    sa.Column("accepted_at", sa.Double, nullable=False),
    # When a finisher may claim it. It is set only for deposits, which are safe to run again.
    sa.Column("finish_at", sa.Double),
    sa.Column("status", sa.Integer),  # Null until it has an outcome, as are the next three.
    sa.Column("response", sa.LargeBinary),
    sa.Column("settled_at", sa.Double),
    sa.Column("settled_by", sa.Text),
)
UNFINISHED = executions.c.status.is_(None)
sa.Index(
    "foreshock_unfinished",
    executions.c.finish_at,
    sqlite_where=UNFINISHED,
    postgresql_where=UNFINISHED,
)


def open_schema(database: Database, *, create: bool) -> None:
    """Raise StoreError unless the database holds a store that this release can use."""
    if create and _version(database) is None:
        _create(database)
    version = _version(database)
    if version is None:
        raise StoreError(f"the database holds no provider's store: {CREATE_HINT}")
    if version != VERSION:
        raise StoreError(
            f"the store has schema version {version}, and this release reads only "
            f"{VERSION}: upgrade foreshock"
        )


def _version(database: Database) -> int | None:
    with database.transaction() as db:
        return db.scalar(_schema.select()) if sa.inspect(db).has_table(_schema.name) else None


def _create(database: Database) -> None:
    # Several processes may start at once. If setting the mode fails, another one is setting it.
    if database.file:
        with database.transaction() as db, suppress(sa.exc.OperationalError):
            db.exec_driver_sql("PRAGMA journal_mode = WAL")
    with database.transaction("SELECT pg_advisory_xact_lock(hashtext('foreshock_schema'))") as db:
        _metadata.create_all(db)
        # A migration tool may have made the tables, and left this one empty.
        if db.scalar(_schema.select()) is None:
            db.execute(_schema.insert().values(version=VERSION))

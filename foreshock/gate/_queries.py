"""The store's statements, for SQLAlchemy. Those of the hot path are built once."""

from collections.abc import Sequence
from typing import Any

import attrs
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from ._store import EventRow, Group, Row, Selection
from ._tables import cases, events

_NOW = {
    "postgresql": sa.text("SELECT CAST(extract(epoch FROM clock_timestamp()) AS float8)"),
    "sqlite": sa.text("SELECT round((julianday('now') - 2440587.5) * 86400.0, 3)"),
}
_INSERT = {
    "postgresql": postgresql.insert(cases).on_conflict_do_nothing(index_elements=["deposit_ref"]),
    "sqlite": sqlite.insert(cases).on_conflict_do_nothing(index_elements=["deposit_ref"]),
}
_GET = cases.select().where(cases.c.deposit_ref == sa.bindparam("ref"))
_LOCK = _GET.with_for_update()
_LOCK_KEY = sa.text("SELECT pg_advisory_xact_lock(:key)")
_SAME_HASH = cases.select().where(cases.c.tx_key == sa.bindparam("key"))
# As two lookups, since a planner may read every transfer of the transaction to answer an OR.
_SAME_INDEX = sa.union_all(
    _SAME_HASH.where(cases.c.transfer_index == sa.bindparam("index")),
    _SAME_HASH.where(cases.c.transfer_index.is_(None)),
)
_DUE = (
    cases.select()
    .where(cases.c.due_at <= sa.bindparam("by"))
    .order_by(cases.c.due_at)
    .limit(sa.bindparam("limit", type_=sa.Integer))
    .with_for_update(skip_locked=True)
)
_COMPARED = ("id", "version", "claim")
_CHANGEABLE = [field.name for field in attrs.fields(Row)][6:]
_UPDATE = cases.update().where(*(cases.c[n] == sa.bindparam(f"old_{n}") for n in _COMPARED))
_APPEND = events.insert().inline()
_IS_OPEN = cases.c.next_step.is_not(None)


@attrs.frozen
class Queries:
    """A `Transaction`. `_store.py` says what each method must do."""

    db: sa.Connection

    def now(self) -> float:
        return float(self.db.execute(_NOW[self.db.dialect.name]).scalar_one())

    def get(self, deposit_ref: str, *, lock: bool = False) -> Row | None:
        return next(iter(self._cases(_LOCK if lock else _GET, ref=deposit_ref)), None)

    def lock_transfer(self, tx_key: str) -> None:
        if self.db.dialect.name == "postgresql":
            self.db.execute(_LOCK_KEY, {"key": int(tx_key[:15], 16)})

    def same_transaction(self, tx_key: str, transfer_index: int | None) -> list[Row]:
        query = _SAME_HASH if transfer_index is None else _SAME_INDEX
        return sorted(self._cases(query, key=tx_key, index=transfer_index), key=lambda r: r.id)

    def due(self, by: float, limit: int) -> list[Row]:
        self._forbid_sorting()
        return self._cases(_DUE, by=by, limit=limit)

    def open_cases(
        self, selection: Selection, after: Row | None, limit: int, *, lock: bool = False
    ) -> list[Row]:
        step, level = cases.c.next_step, cases.c.risk_level
        query = cases.select().where(_IS_OPEN)
        if len(selection.next_steps) == 1:
            query = query.where(step == selection.next_steps[0])
        else:
            # Hidden from SQLite's planner, which would use the step's index and then sort.
            query = query.where(step.concat("").in_(selection.next_steps))
        if selection.cause is not None:
            query = query.where(cases.c.cause == selection.cause)
        if selection.risk_level is not None:
            query = query.where(level == selection.risk_level)
        if selection.risk_level_not_in:
            query = query.where(level.is_(None) | level.not_in(selection.risk_level_not_in))
        order = cases.c.received_at, cases.c.id
        if after is not None:
            query = query.where(sa.tuple_(*order) > (after.received_at, after.id))
        query = query.order_by(*order).limit(limit)
        self._forbid_sorting()
        return self._cases(query.with_for_update() if lock else query)

    def groups(self) -> list[Group]:
        keys = cases.c.next_step, cases.c.cause
        query = sa.select(
            *keys,
            sa.func.count().label("count"),
            sa.func.min(cases.c.received_at).label("first_received_at"),
            sa.func.min(cases.c.due_at).label("first_due_at"),
        )
        return self._all(Group, query.where(_IS_OPEN).group_by(*keys))

    def insert(self, row: Row) -> Row | None:
        options = {"preserve_rowcount": True}
        statement = _INSERT[self.db.dialect.name]
        result = self.db.execute(statement, _values(row), execution_options=options)
        key: Any = result.inserted_primary_key
        return attrs.evolve(row, id=key[0]) if result.rowcount else None

    def update(self, changes: Sequence[tuple[Row, Row]]) -> bool:
        values = [
            {name: getattr(new, name) for name in _CHANGEABLE}
            | {f"old_{name}": getattr(old, name) for name in _COMPARED}
            for old, new in changes
        ]
        if self.db.dialect.supports_sane_multi_rowcount:
            return self.db.execute(_UPDATE, values).rowcount == len(values)
        return all(self.db.execute(_UPDATE, each).rowcount == 1 for each in values)

    def append(self, events: Sequence[EventRow]) -> None:
        self.db.execute(_APPEND, [_values(event) for event in events])

    def history(self, deposit_ref: str) -> list[EventRow]:
        query = events.select().where(events.c.deposit_ref == deposit_ref)
        return sorted(self._all(EventRow, query), key=lambda event: event.id)

    def events(self, after: tuple[float, int], until: float, limit: int) -> list[EventRow]:
        order = events.c.at, events.c.id
        query = events.select().where(sa.tuple_(*order) > after, events.c.at < until)
        self._forbid_sorting()
        return self._all(EventRow, query.order_by(*order).limit(limit))

    def _forbid_sorting(self) -> None:
        # After an outage the statistics still say that few cases are held. PostgreSQL would then
        # read and sort the whole backlog for each page, and not walk the index.
        if self.db.dialect.name == "postgresql":
            self.db.exec_driver_sql("SET LOCAL enable_sort = off")

    def _cases(self, query: sa.Executable, **parameters: object) -> list[Row]:
        return self._all(Row, query, **parameters)

    def _all(self, kind: type[Any], query: sa.Executable, **parameters: object) -> list[Any]:
        result = self.db.execute(query, parameters)
        names = list(result.keys())
        return [kind(**dict(zip(names, values, strict=True))) for values in result.all()]


def _values(row: Row | EventRow) -> dict[str, Any]:
    return attrs.asdict(row, recurse=False, filter=lambda field, _: field.name != "id")

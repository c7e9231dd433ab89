"""The store's reads and writes. `foreshock/gate/_store.py` says what each must do."""

from collections.abc import Sequence
from typing import Any

import attrs
from django.db import IntegrityError, connections, transaction
from django.db.models import Count, Min, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.db.models.lookups import In

from .._store import EventRow, Group, Row, Selection
from .models import IS_OPEN, Case, Event

_NOW = {
    "postgresql": "SELECT extract(epoch FROM clock_timestamp())::float8",
    "sqlite": "SELECT round((julianday('now') - 2440587.5) * 86400.0, 3)",
}
_CHANGING = [field.name for field in attrs.fields(Row)][6:]


def rows_of(cases: QuerySet[Case]) -> list[Row]:
    return [Row(**values) for values in cases.values()]


def matching(selection: Selection) -> Q:
    step, *others = selection.next_steps
    # Several steps are hidden from SQLite's planner, which would use their index and then sort.
    one_of = In(Concat("next_step", Value(""), output_field=TextField()), selection.next_steps)
    condition = IS_OPEN & (Q(one_of) if others else Q(next_step=step))
    if selection.cause is not None:
        condition &= Q(cause=selection.cause)
    if selection.risk_level is not None:
        condition &= Q(risk_level=selection.risk_level)
    if selection.risk_level_not_in:
        condition &= ~Q(risk_level__in=selection.risk_level_not_in)  # Django lets NULL through.
    return condition


class Queries:
    def __init__(self, using: str) -> None:
        self.db = using
        self._connection = connections[using]
        self._cases = Case.objects.using(using)
        self._events = Event.objects.using(using)

    def begin(self, *, read_committed: bool) -> None:
        if self._connection.vendor == "sqlite":
            # Take the write lock now. SQLite waits for it here, but not after a read.
            self._execute("UPDATE foreshock_gate_cases SET claim = claim WHERE 0")
        elif read_committed:
            self._execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")

    def now(self) -> float:
        with self._connection.cursor() as cursor:
            cursor.execute(_NOW[self._connection.vendor])
            return float(cursor.fetchone()[0])

    def get(self, deposit_ref: str, *, lock: bool = False) -> Row | None:
        cases = self._cases.select_for_update() if lock else self._cases
        return next(iter(rows_of(cases.filter(deposit_ref=deposit_ref))), None)

    def lock_transfer(self, tx_key: str) -> None:
        if self._connection.vendor == "postgresql":
            self._execute("SELECT pg_advisory_xact_lock(%s)", int(tx_key[:15], 16))

    def same_transaction(self, tx_key: str, transfer_index: int | None) -> list[Row]:
        cases = self._cases.filter(tx_key=tx_key)
        if transfer_index is not None:
            # As two lookups, since a planner may read the whole transaction to answer an OR.
            same, unknown = (cases.filter(transfer_index=each) for each in (transfer_index, None))
            cases = same.union(unknown, all=True)
        return rows_of(cases.order_by("id"))

    def due(self, by: float, limit: int) -> list[Row]:
        cases = self._cases.select_for_update(skip_locked=True).filter(due_at__lte=by)
        return [Row(**values) for values in self._page(cases.order_by("due_at"), limit)]

    def open_cases(
        self, selection: Selection, after: Row | None, limit: int, *, lock: bool = False
    ) -> list[Row]:
        cases = self._cases.select_for_update() if lock else self._cases
        if after is not None:
            cases = cases.filter(_following("received_at", after.received_at, after.id))
        cases = cases.filter(matching(selection)).order_by("received_at", "id")
        return [Row(**values) for values in self._page(cases, limit)]

    def groups(self) -> list[Group]:
        groups = (
            self._cases.filter(IS_OPEN)
            .values("next_step", "cause")
            .annotate(
                count=Count("*"), first_received_at=Min("received_at"), first_due_at=Min("due_at")
            )
        )
        return [Group(**values) for values in groups]

    def insert(self, row: Row) -> Row | None:
        try:
            with transaction.atomic(self.db):
                return attrs.evolve(row, id=self._cases.create(**_without_id(row)).id)
        except IntegrityError:
            if self.get(row.deposit_ref) is None:
                raise
            return None

    def update(self, changes: Sequence[tuple[Row, Row]]) -> bool:
        written = 0
        for old, new in changes:
            unchanged = self._cases.filter(id=old.id, version=old.version, claim=old.claim)
            written += unchanged.update(**{name: getattr(new, name) for name in _CHANGING})
        return written == len(changes)

    def append(self, events: Sequence[EventRow]) -> None:
        self._events.bulk_create([Event(**_without_id(event)) for event in events])

    def history(self, deposit_ref: str) -> list[EventRow]:
        events = self._events.filter(deposit_ref=deposit_ref).order_by("id")
        return [EventRow(**values) for values in events.values()]

    def events(self, after: tuple[float, int], until: float, limit: int) -> list[EventRow]:
        events = self._events.filter(_following("at", *after), at__lt=until).order_by("at", "id")
        return [EventRow(**values) for values in self._page(events, limit)]

    def _page(self, ordered: QuerySet[Any], limit: int) -> list[dict[str, Any]]:
        if self._connection.vendor != "postgresql":
            return list(ordered.values()[:limit])
        # With statistics from before an outage, PostgreSQL would sort the backlog for each page.
        with transaction.atomic(self.db, savepoint=False):
            self._execute("SET LOCAL enable_sort = off")
            page = list(ordered.values()[:limit])
            self._execute("SET LOCAL enable_sort TO DEFAULT")  # It may be the caller's transaction.
        return page

    def _execute(self, sql: str, *parameters: int) -> None:
        with self._connection.cursor() as cursor:
            cursor.execute(sql, parameters)


def _following(column: str, time: float, id: int) -> Q:
    """`(column, id) > (time, id)`, written so that an index can find where it starts."""
    return Q((f"{column}__gte", time)) & (Q((f"{column}__gt", time)) | Q(id__gt=id))


def _without_id(row: Row | EventRow) -> dict[str, Any]:
    return attrs.asdict(row, filter=attrs.filters.exclude("id"))

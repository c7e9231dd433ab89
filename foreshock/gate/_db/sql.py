"""The gate's SQL, written once for both stores. Each method returns all its rows."""

import json
import math
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import attrs

from ..._decision import NextStep
from .._row import Answer, EventKind, EventRow, HoldKind, Row, State, Transfer
from .._rules.transfers import Probe
from .._rules.transitions import Change
from .faults import is_about_encoding
from .store import Session

# Seconds to wait for a lock. The caller may itself hold that lock on another connection. The
# database can't see that as a deadlock, so with no limit the wait would never end.
LOCK_TIMEOUT = 20.0
_STOPS_NOTICE_LOCK_TIMEOUT = 1.0

_NAMES = [field.name for field in attrs.fields(Row)]
_FIXED = {"id", "deposit_ref", "request", "received_at", *attrs.fields_dict(Transfer)}
_INSERTED = [name for name in _NAMES if name != "id"]
_UPDATED = [name for name in _NAMES if name not in _FIXED]
_FLAGS = [field.name for field in attrs.fields(Row) if field.type is bool]

_RAREST_FIRST = ("tx_key", "customer_key", "from_key")
_MOST_VALUES = 999  # Older SQLite takes no more in one statement.
_ROWS_PER_INSERT = _MOST_VALUES // len(_INSERTED)

# Unquoted, since SQLite reads a quoted name as a string where an old table lacks that column.
_COLUMNS = ", ".join(_NAMES)
_INSERT = ", ".join(_INSERTED)
_SET = ", ".join(f"{name} = ?" for name in _UPDATED)
_EVENT_COLUMNS = "id, deposit_ref, at, kind, record"
_DECISION_KINDS = (
    EventKind.DECISION,
    EventKind.LATE_DECISION,
    EventKind.STALE_DECISION,
    EventKind.UNPOSTED_DECISION,
    EventKind.KEPT_DECISION,
)
_DECISIONS = ", ".join(f"'{kind}'" for kind in _DECISION_KINDS)
_inserted_values = operator.attrgetter(*_INSERTED)
_updated_values = operator.attrgetter(*_UPDATED)

# The time as it is now, not as it was when the transaction began.
_POSTGRES_CLOCK = "CAST(extract(epoch FROM clock_timestamp()) AS float8)"
_POSTGRES_IDLE_TIMEOUT = """CAST(extract(
    epoch FROM CAST(current_setting('idle_in_transaction_session_timeout') AS interval)
) AS float8)"""
_SQLITE_CLOCK = "round((julianday('now') - 2440587.5) * 86400.0, 3)"


@attrs.frozen(kw_only=True)
class LocksAndLimits:
    """What a write locks, and the limits that it runs under."""

    ref: str | None = None  # The case to lock and read.
    keys: tuple[str, ...] = ()  # Digests, in hex, of the transfers and refs to lock.
    idle_timeout: float
    callback_lock_timeout: float = LOCK_TIMEOUT
    decisions_after: int | None = None  # Also read the newest decision after this event.


@attrs.frozen(kw_only=True)
class FirstRead:
    """What the first statement of a write has read."""

    now: float
    row: Row | None
    last_event: int
    newest_decision: str | None
    idle_timeout: float  # The limit in force, which is the application's own if that is shorter.


@attrs.frozen(kw_only=True)
class Selection:
    """Which open cases to read. Each condition that is given must hold."""

    next_steps: tuple[str, ...]
    cause: str | None = None
    risk_level: str | None = None
    risk_level_not_in: tuple[str, ...] = ()  # A case with no risk level meets this.


@attrs.frozen
class Group:
    """The open cases that share a next step and a cause."""

    next_step: str
    cause: str
    count: int
    first_received_at: float
    first_due_at: float | None


def row_of(values: Mapping[str, Any]) -> Row:
    """Make a row of its columns as a driver returns them."""
    fields = dict(values)
    fields["state"] = State(fields["state"])
    fields["answer"] = Answer(fields["answer"])
    fields["hold_kind"] = fields["hold_kind"] and HoldKind(fields["hold_kind"])
    fields["next_step"] = fields["next_step"] and NextStep(fields["next_step"])
    for name in _FLAGS:
        fields[name] = bool(fields[name])
    return Row(**fields)


class Transaction:
    """The gate's statements, on one open transaction of a store."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._cases = f"{session.schema_prefix}foreshock_gate_cases"
        self._events = f"{session.schema_prefix}foreshock_gate_events"
        self._select = f"SELECT {_COLUMNS} FROM {self._cases}"
        self._clock = _POSTGRES_CLOCK if session.is_postgres else _SQLITE_CLOCK
        self._for_update = " FOR UPDATE" if session.is_postgres else ""
        self._skip_locked = " FOR UPDATE SKIP LOCKED" if session.is_postgres else ""
        self._before_a_callback: str | None = None

    # Writing

    def open(self, setup: LocksAndLimits) -> FirstRead:
        """Begin a write in one statement: set its limits, take its locks, and read the clock."""
        newest = "0, NULL"
        values: list[object] = []
        if setup.decisions_after is not None:
            newest = (
                f"(SELECT coalesce(max(id), 0) FROM {self._events}), "
                f"(SELECT record FROM {self._events} WHERE id > ? AND kind IN ({_DECISIONS}) "
                "ORDER BY id DESC LIMIT 1)"
            )
            values.append(setup.decisions_after)
        if self.session.is_postgres:  # pragma: PostgreSQL
            sql = self._postgres_setup(setup, newest, values)
        else:
            sql = f"SELECT {self._clock}, {newest}, NULL, NULL, c.* FROM (SELECT 1) "
            sql += f"LEFT JOIN ({self._select} WHERE deposit_ref = ?) AS c"
            values.append(setup.ref)
        now, last_event, decision, idle_timeout, _, *case = self._run(sql, values)[0]
        row = _row(case) if any(value is not None for value in case) else None
        return FirstRead(
            now=now,
            row=row,
            last_event=last_event,
            newest_decision=decision,
            idle_timeout=idle_timeout or math.inf,  # SQLite has no such limit.
        )

    def _postgres_setup(
        self, setup: LocksAndLimits, newest: str, values: list[object]
    ) -> str:  # pragma: PostgreSQL
        """Write the SQL that sets the limits, takes the locks, and then reads.

        Each step refers to the one before it, so that PostgreSQL runs them in this order.
        """
        for_callbacks = _at_most("lock_timeout", setup.callback_lock_timeout)
        if setup.ref is None or setup.keys:
            # The write may yet lock more cases, such as twins, and those get the full time.
            self._before_a_callback = f"SELECT {for_callbacks}"
            for_callbacks = "NULL"
        last = for_callbacks if setup.ref is None else f"{for_callbacks}, c.*"
        sql = f"""
            SELECT {self._clock}, {newest}, {_POSTGRES_IDLE_TIMEOUT}, {last}
            FROM (
                SELECT {_at_most("lock_timeout", LOCK_TIMEOUT)} AS is_set,
                    {_at_most("idle_in_transaction_session_timeout", setup.idle_timeout)},
                    CASE WHEN current_setting('synchronous_commit') = 'off'
                        THEN set_config('synchronous_commit', 'on', true) END
                OFFSET 0
            ) AS limits"""
        previous = "limits.is_set"
        if setup.keys:
            sql += f"""
            CROSS JOIN LATERAL (
                SELECT count(pg_advisory_xact_lock(key)) AS taken
                FROM unnest(CAST(CAST(? AS text) AS bigint[])) AS key WHERE {previous} IS NOT NULL
            ) AS locks"""
            # In sorted order, so that two writes can't wait for each other.
            numbers = sorted({int(key[:15], 16) for key in setup.keys})
            values.append("{" + ",".join(map(str, numbers)) + "}")
            previous = "locks.taken"
        if setup.ref is not None:
            sql += f"""
            LEFT JOIN LATERAL (
                {self._select} WHERE deposit_ref = ? AND {previous} IS NOT NULL FOR UPDATE
            ) AS c ON true"""
            values.append(setup.ref)
        return sql

    def write(self, changes: Sequence[Change]) -> None:
        """Store changes to rows that are new or locked. The events come last, with their time."""
        # The twins' changes come second, since each starts from the latest version of its row.
        changes = [*changes, *(each for change in changes for each in change.twins)]
        changed = [change.new for change in changes if change.new != change.old]
        inserts = [_inserted_values(row) for row in changed if not row.id]
        updates = [(*_updated_values(row), row.id) for row in changed if row.id]
        events = [
            (change.new.deposit_ref, kind, json.dumps(record))
            for change in changes
            for kind, record in change.events
        ]
        update = f"UPDATE {self._cases} SET {_SET} WHERE id = ?"
        append = f"INSERT INTO {self._events} (deposit_ref, kind, record, at)"
        event = f"(?, ?, ?, {self._clock})"
        self._insert(f"INSERT INTO {self._cases} ({_INSERT})", f"({_marks(_INSERTED)})", inserts)
        if self.session.is_postgres and len(updates) == len(events) == 1:  # pragma: PostgreSQL
            # The usual write, in one round trip.
            sql = f"WITH changed AS ({update}) {append} VALUES {event}"
            self._run(sql, _plain([*updates[0], *events[0]]))
        else:
            self._run_many(update, updates)
            self._insert(append, event, events)

    def _insert(self, into: str, marks: str, rows: Sequence[Sequence[object]]) -> None:
        """Insert many rows with each statement."""
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            some = rows[start : start + _ROWS_PER_INSERT]
            sql = f"{into} VALUES {', '.join([marks] * len(some))}"
            self._run(sql, _plain(chain.from_iterable(some)))

    def claim_due(self, by: float, limit: int, due_at: float) -> tuple[list[Row], bool]:
        """Lease the longest due cases, as `answers.claimed` does.

        Return them as they were before, and whether more are due.
        """
        due = f"{self._select} WHERE due_at <= ? ORDER BY due_at LIMIT ?{self._skip_locked}"
        claim = f"""
            UPDATE {self._cases} SET fencing_token = fencing_token + 1, due_at = ?,
                answer = CASE WHEN answer IN ('UNASKED', 'READ') THEN 'UNREAD' ELSE answer END"""
        if self.session.is_postgres:  # pragma: PostgreSQL
            sql = f"""
                WITH due AS ({due}), claimed AS (
                    {claim} WHERE id = ANY(ARRAY(SELECT id FROM due LIMIT ?)) RETURNING id
                )
                SELECT id IN (SELECT id FROM claimed), due.* FROM due"""
            found = self.session.run_unsorted(sql, [by, limit + 1, due_at, limit])
            return [_row(values) for is_claimed, *values in found if is_claimed], len(found) > limit
        rows = [_row(values) for values in self._run(due, [by, limit + 1])]
        self._run_many(f"{claim} WHERE id = ?", [(due_at, row.id) for row in rows[:limit]])
        return rows[:limit], len(rows) > limit

    def renew(self, rows: Sequence[Row], due_at: float) -> None:
        """Extend the leases of claimed cases, except those that are locked or have moved on."""
        # With no rows it still runs, since it also tests whether the table takes writes.
        held = [(row.deposit_ref, row.fencing_token) for row in rows] or [("", -1)]
        is_held = " OR ".join(["(deposit_ref = ? AND fencing_token = ?)"] * len(held))
        ours = f"SELECT id FROM {self._cases} WHERE {is_held}{self._skip_locked}"
        sql = f"UPDATE {self._cases} SET due_at = ? WHERE due_at IS NOT NULL AND id IN ({ours})"
        self._run(sql, [due_at, *chain.from_iterable(held)])

    def make_due(self, due_after: float, due_at: float) -> None:
        late = f"SELECT id FROM {self._cases} WHERE due_at > ?{self._skip_locked}"
        self._run(f"UPDATE {self._cases} SET due_at = ? WHERE id IN ({late})", [due_at, due_after])

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Raise after a block that committed, rolled back, or swallowed an error of PostgreSQL's.

        It is raw SQL because under SQLAlchemy's own, closing a Session undoes flushed work.
        """
        if self._before_a_callback is not None:  # pragma: PostgreSQL
            self._run(self._before_a_callback)
            self._before_a_callback = None
        self._run("SAVEPOINT foreshock_callback")
        yield
        self._run("RELEASE SAVEPOINT foreshock_callback")

    def undo_savepoint(self, resume: Callable[[], None]) -> bool:
        """Undo a `savepoint` block that raised, or return False if the transaction has ended.

        The locks and limits from before the block stay. `resume` is from the session's `kept_open`.
        """
        try:
            resume()
            self._run("ROLLBACK TO SAVEPOINT foreshock_callback")
            self._run("RELEASE SAVEPOINT foreshock_callback")
        except Exception:  # noqa: BLE001 - the block's own error is the one to raise
            return False
        return True

    @contextmanager
    def protecting_a_stop(self) -> Iterator[None]:
        """Inside a `savepoint`, make a notice fail in ways that don't end the transaction.

        A pooler may cut a long wait for a lock, so the block waits only briefly. A deferred
        constraint would fail the COMMIT, so it is checked here. SQLite can't do that.
        """
        if not self.session.is_postgres:
            yield
        else:  # pragma: PostgreSQL
            briefly = _at_most("lock_timeout", _STOPS_NOTICE_LOCK_TIMEOUT)
            usual = self._run(f"SELECT current_setting('lock_timeout'), {briefly}")[0][0]
            yield
            self._run("SET CONSTRAINTS ALL IMMEDIATE")
            self._run("SELECT set_config('lock_timeout', ?, true)", [usual])

    def check_deferred_constraints(self) -> None:
        """Raise if what was written so far would fail at COMMIT. SQLite can't tell before that."""
        if self.session.is_postgres:  # pragma: PostgreSQL
            self._run("SAVEPOINT foreshock_check")
            self._run("SET CONSTRAINTS ALL IMMEDIATE")
            self._run("ROLLBACK TO SAVEPOINT foreshock_check")  # They are deferred again.

    # Reading cases

    def now(self) -> float:
        return float(self._run(f"SELECT {self._clock}")[0][0])

    def get(self, ref: str, *, lock: bool = False) -> Row | None:
        sql = f"{self._select} WHERE deposit_ref = ?{self._for_update if lock else ''}"
        return next(map(_row, self._run(sql, [ref])), None)

    def locked(self, refs: Collection[str]) -> dict[str, Row]:
        """Lock and read several cases. To avoid a deadlock, hold their transfers' locks first."""
        rows: list[Row] = []
        ordered = sorted(refs)
        for start in range(0, len(ordered), _MOST_VALUES):
            some = ordered[start : start + _MOST_VALUES]
            sql = f"{self._select} WHERE deposit_ref IN ({_marks(some)}) "
            rows += map(_row, self._run(f"{sql} ORDER BY deposit_ref{self._for_update}", some))
        return {row.deposit_ref: row for row in rows}

    def has_another(self, tx_keys: Sequence[str], ref: str) -> bool:
        """Say whether any case but `ref` has one of these hashes."""
        # The order keeps PostgreSQL from reading the table in the hope of an early match.
        sql = f"SELECT deposit_ref FROM {self._cases} WHERE tx_key IN ({_marks(tx_keys)}) "
        sql += "ORDER BY tx_key LIMIT 2"
        return any(other != ref for (other,) in self._run(sql, tx_keys))

    def matching(self, probes: Sequence[Probe], limit: int | None) -> list[Row]:
        """Read the cases that meet each probe, up to `limit` for each, in no order."""
        values: list[object] = []
        bound = "" if limit is None else f" LIMIT {limit}"
        # As separate look-ups, since a planner may read a whole transaction to answer an OR.
        parts = [
            f"SELECT * FROM ({self._select} WHERE {_where(probe, values)}{bound}) AS p{number}"
            for number, probe in enumerate(probes)
        ]
        return [_row(each) for each in self._run(" UNION ALL ".join(parts), values)]

    def newest(self, probe: Probe, before: Row | None, limit: int) -> list[Row]:
        """Read the page of cases that meet a probe and precede `before`, newest first.

        One key's index finds them. The other keys are hidden from the planner, which can't know
        that a sender is busy, or that all its cases are old.
        """
        key = next(name for name in _RAREST_FIRST if name in probe)
        visible: Probe = {key: probe[key]}
        hidden: Probe = {f"{name} || ''": probe[name] for name in probe if name != key}
        if key == "tx_key":
            # A hash has few cases. `+ 0` keeps a planner from reading the table in id order.
            id = "id + 0"
            order = "id + 0 DESC"
        else:
            # Give the value twice. Given one value, PostgreSQL would drop the key from the order,
            # and read the whole table by id instead of using the key's index.
            visible[key] *= 2
            id = "id"
            order = f"{key} DESC, id DESC"
        values: list[object] = []
        sql = f"{self._select} WHERE {_where(visible | hidden, values)}"
        if before is not None:
            sql += f" AND {id} < ?"
            values.append(before.id)
        sql += f" ORDER BY {order} LIMIT {limit}"
        run = self.session.run if key == "tx_key" else self.session.run_unsorted
        return [_row(each) for each in run(sql, values)]

    def open_cases(self, selection: Selection, after: Row | None, limit: int) -> list[Row]:
        """Read the page of open cases that follows `after`, by `(received_at, id)`."""
        # With several steps, `|| ''` keeps SQLite from using their index, after which it must sort.
        step = "next_step" if len(selection.next_steps) == 1 else "next_step || ''"
        conditions = ["next_step IS NOT NULL", f"{step} IN ({_marks(selection.next_steps)})"]
        values: list[object] = [str(step) for step in selection.next_steps]
        if selection.cause is not None:
            conditions.append("cause = ?")
            values.append(selection.cause)
        if selection.risk_level is not None:
            conditions.append("risk_level = ?")
            values.append(selection.risk_level)
        if levels := selection.risk_level_not_in:
            conditions.append(f"(risk_level IS NULL OR risk_level NOT IN ({_marks(levels)}))")
            values += levels
        if after is not None:
            conditions.append("(received_at, id) > (?, ?)")
            values += [after.received_at, after.id]
        sql = f"{self._select} WHERE {' AND '.join(conditions)} ORDER BY received_at, id "
        sql += f"LIMIT {limit}"
        with _naming_the_encoding():
            return [_row(each) for each in self.session.run_unsorted(sql, values)]

    def scheduled(self) -> list[str]:
        """List the refs of the cases that have a due time, the earliest first."""
        sql = f"SELECT deposit_ref FROM {self._cases} WHERE due_at IS NOT NULL ORDER BY due_at, id"
        return [ref for (ref,) in self._run(sql)]

    def groups(self) -> list[Group]:
        # The subquery makes this fail on 0.2's tables, as all other reads do. Naming that
        # column in the main query would read every open row, where the index alone is enough.
        sql = f"""
            SELECT next_step, cause, count(*), min(received_at), min(due_at)
            FROM {self._cases}
            WHERE next_step IS NOT NULL
                AND NOT EXISTS (SELECT fencing_token FROM {self._cases} LIMIT 0)
            GROUP BY next_step, cause"""
        return [Group(*values) for values in self._run(sql)]

    # Reading events

    def history(self, ref: str) -> list[EventRow]:
        sql = f"SELECT {_EVENT_COLUMNS} FROM {self._events} WHERE deposit_ref = ?"
        return sorted(map(_event, self._run(sql, [ref])), key=lambda event: event.id)

    def events(self, after: tuple[float, int], until: float, limit: int) -> list[EventRow]:
        """Read the page of events that follows `after`, by `(at, id)`, with `at < until`."""
        sql = f"SELECT {_EVENT_COLUMNS} FROM {self._events} WHERE (at, id) > (?, ?) AND at < ? "
        sql += f"ORDER BY at, id LIMIT {limit}"
        return [_event(each) for each in self.session.run_unsorted(sql, [*after, until])]

    def _run(self, sql: str, values: Sequence[object] = ()) -> Sequence[Sequence[Any]]:
        with _naming_the_encoding():
            return self.session.run(sql, values)

    def _run_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        # psycopg sends `executemany` as a pipeline, and no timeout ends a worker frozen inside one.
        for row in rows:
            self._run(sql, _plain(row))


@contextmanager
def _naming_the_encoding() -> Iterator[None]:
    """Turn an error of encoding into a RuntimeError.

    The driver raises ValueError, for which a consumer would drop the deposit as invalid.
    """
    try:
        yield
    except Exception as error:
        if is_about_encoding(error):  # pragma: PostgreSQL
            raise RuntimeError(
                "the encoding of the database or of its connection can't hold this text: use UTF8"
            ) from None
        raise


def _at_most(setting: str, seconds: float) -> str:  # pragma: PostgreSQL
    """Write the SQL that sets a time limit for this transaction, unless a shorter one is set."""
    limit = f"'{round(seconds * 1000)}ms'"
    is_shorter = f"CAST(current_setting('{setting}') AS interval) BETWEEN '1ms' AND {limit}"
    return f"CASE WHEN {is_shorter} THEN '' ELSE set_config('{setting}', {limit}, true) END"


def _where(probe: Probe, values: list[object]) -> str:
    conditions = []
    for column, allowed in probe.items():
        if allowed == (None,):
            conditions.append(f"{column} IS NULL")
        else:
            conditions.append(f"{column} IN ({_marks(allowed)})")
            values += allowed
    return " AND ".join(conditions)


def _plain(values: Iterable[object]) -> list[object]:
    """Turn enums into plain strings, since drivers differ in how they write an enum."""
    return [str(each) if isinstance(each, str) else each for each in values]


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _row(values: Sequence[Any]) -> Row:
    return row_of(dict(zip(_NAMES, values, strict=True)))


def _event(values: Sequence[Any]) -> EventRow:
    id, ref, at, kind, record = values
    return EventRow(id=id, deposit_ref=ref, at=at, kind=kind, record=record)

"""What the gate asks of a database. A store reads, claims and writes, and holds no rule.

Rows have only values that fit a column as they are, one column for each field. Times are seconds
since the epoch, on the database's clock.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

import attrs

Mode = Literal["read", "write", "callback"]


@attrs.frozen(kw_only=True)
class Row:
    """A row of `foreshock_gate_cases`."""

    id: int = 0  # The store assigns it.
    deposit_ref: str
    request: str  # The deposit's exact request text.
    tx_key: str | None  # A digest of the transaction's hash, to find twins by.
    transfer_index: int | None
    received_at: float
    version: int = 0  # Incremented by each change that a person would want to see before acting.
    claim: int = 0  # Incremented by each claim, result and action, so that a late result shows.
    state: str
    next_step: str | None  # None once nothing is left to do. Until then the case is *open*.
    cause: str | None
    basis: str | None = None  # What the hold rests on. The service can spell any `cause`.
    due_at: float | None = None
    round: int = 0
    asked_at: float | None = None  # When this round was first claimed.
    rescreened_round: int = 0  # The last round that people asked for.
    reviewed_at: float | None = None  # When people last took it out of REVIEW.
    risk_level: str | None = None
    pool: str | None = None
    coverage_degraded: bool = False
    ever_rejected: bool = False  # The service said REJECT, in time or late.
    approvals: str = "[]"  # JSON: [action, operator, pool] for each approval so far.
    duplicate_of: str | None = None
    adopted_as: str | None = None  # The state that an earlier ledger handed over.


@attrs.frozen(kw_only=True)
class EventRow:
    """A row of `foreshock_gate_events`."""

    id: int = 0  # The store assigns it, in rising order.
    deposit_ref: str
    at: float
    kind: str
    record: str  # JSON, in ASCII.


@attrs.frozen(kw_only=True)
class Selection:
    """Which open cases to read. Each condition that is given must hold."""

    next_steps: tuple[str, ...]
    cause: str | None = None
    risk_level: str | None = None
    risk_level_not_in: tuple[str, ...] = ()  # A case with no risk level meets this.


@attrs.frozen(kw_only=True)
class Group:
    """The open cases that share a next step and a cause."""

    next_step: str
    cause: str
    count: int
    first_received_at: float
    first_due_at: float | None


class Transaction(Protocol):
    """One transaction. Every method returns all its rows, and leaves no cursor open."""

    @property
    def db(self) -> Any:
        """What a callback gets as its first argument."""

    def now(self) -> float:
        """Read the database's clock as it is now, not as it was when the transaction began."""

    def get(self, deposit_ref: str, *, lock: bool = False) -> Row | None:
        """Read a case. With `lock`, wait for any other writer, and keep them out until the end."""

    def lock_transfer(self, tx_key: str) -> None:
        """Wait for, and then keep out, any other transaction that locks this key."""

    def same_transaction(self, tx_key: str, transfer_index: int | None) -> list[Row]:
        """Read the cases with this key, by id. Given an index, only those with it or with none."""

    def due(self, by: float, limit: int) -> list[Row]:
        """Lock the cases due at or before `by`, longest due first. Skip those that are locked."""

    def open_cases(
        self, selection: Selection, after: Row | None, limit: int, *, lock: bool = False
    ) -> list[Row]:
        """Read the page of open cases that follows `after`, by `(received_at, id)`."""

    def groups(self) -> list[Group]:
        """Count the open cases, in any order."""

    def insert(self, row: Row) -> Row | None:
        """Add a case, and return it with its id. Return None if its ref is or gets taken."""

    def update(self, changes: Sequence[tuple[Row, Row]]) -> bool:
        """Write each `(old, new)` where `id`, `version` and `claim` are still the old row's.

        Return whether all were written. The first six fields of a row never change.
        """

    def append(self, events: Sequence[EventRow]) -> None:
        """Add events, in order."""

    def history(self, deposit_ref: str) -> list[EventRow]:
        """Read a case's events, by id."""

    def events(self, after: tuple[float, int], until: float, limit: int) -> list[EventRow]:
        """Read the page of events that follows `after`, by `(at, id)`, with `at < until`."""


class Store(Protocol):
    def transaction(self, mode: Mode) -> AbstractContextManager[Transaction]:
        """Commit when the block ends, or roll back if it raises. A failed commit raises.

        - `read` writes and locks nothing, and may run inside a transaction of the caller's.
        - `write` must commit for real: inside the caller's transaction it raises RuntimeError.
          It runs at READ COMMITTED, so that a read after a lock sees what the lock waited for.
        - `callback` is `write` at the application's own isolation level, as its code runs inside.

        On SQLite the last two take the write lock at once, and no other lock is needed.
        """

"""Whether a write that failed is tried again, and which callback the next try leaves out.

A write runs at most two callbacks: a booking (`credit` or `route`), and then a notice
(`on_change`). A callback is blamed for an error inside its own savepoint. It is also blamed if the
database refuses to commit with it, and then commits without it. Any other error is raised.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import attrs

from ..._backoff import jitter
from .._db import faults
from .._db.sql import LOCK_TIMEOUT
from .turns import Turns

CONFLICT_TRIES = 20
LONGEST_PAUSE_BETWEEN_TRIES = 1.0  # Seconds between two tries.
NOTICE_LOCK_BUDGET = 5.0  # Seconds that one call of the gate spends on notices that meet a lock.


@attrs.define
class LockWaits:
    """How many seconds callbacks wait for locks. All writes of one call of the gate share it."""

    seconds: float = LOCK_TIMEOUT
    after_a_timeout: float = LOCK_TIMEOUT
    spent_on_notices: float = 0.0

    @classmethod
    def for_many_cases(cls) -> "LockWaits":
        """Wait only briefly, so that one locked account doesn't delay the deposits behind it."""
        return cls(1.0, 0.1)


@attrs.frozen
class Failure:
    callback: str
    error: Exception


@attrs.define
class Attempt:
    """How far one try at a write got."""

    began_at: float = attrs.field(factory=time.monotonic)
    last_callback: str | None = None
    is_in_callback: bool = False
    is_committing: bool = False
    lost_connection: bool = False  # It broke during the notice, and the notice didn't cause that.
    logs: list[Callable[[], None]] = attrs.field(factory=list)  # They run if this try commits.

    @contextmanager
    def running(self, callback: str) -> Iterator[None]:
        """If the block raises, `is_in_callback` stays set."""
        self.last_callback = callback
        self.is_in_callback = True
        yield
        self.is_in_callback = False

    def go_back_to(self, last_callback: str | None) -> None:
        """Go on after a failed callback has been undone. Its time has been counted already."""
        self.began_at = time.monotonic()
        self.last_callback = last_callback
        self.is_in_callback = False


@attrs.define(kw_only=True)
class Retries:
    """What the failed tries of one write have shown."""

    lock_waits: LockWaits
    turns: Turns
    raises: bool  # Whether a failed booking is raised, instead of being recorded.
    may_stop: bool  # Whether an operator may be stopping money with this write.
    # The next try leaves out a callback that has failed, and stores the failure instead.
    failed_booking: Failure | None = None
    failed_notice: Failure | None = None
    was_commit_refused: bool = False
    _conflicts: int = 0

    def prepare_next(self, attempt: Attempt, error: Exception) -> bool:
        """Get ready for another try, or return False if the error is to be raised."""
        if faults.is_conflict(error) and self._conflicts + 1 < CONFLICT_TRIES:
            self._conflicts += 1
            self.turns.note_conflict()
            _pause(0.005 * 2**self._conflicts)
            return True
        self._conflicts = 0

        suspect = suspect_of(attempt, error)
        if suspect is None:
            return False
        if faults.is_lock_timeout(error):
            self.lock_waits.seconds = self.lock_waits.after_a_timeout
        if attempt.is_committing and not self.was_commit_refused:
            # Either callback may have broken a deferred constraint. The next try checks the
            # booking's constraints inside its savepoint, which leaves only the notice to suspect.
            self.was_commit_refused = True
            return True
        if suspect != "on_change":
            self.failed_booking = Failure(suspect, error)
            self.failed_notice = None  # That notice announced the booking. The hold gets a new one.
            return not self.raises
        if faults.is_lock_timeout(error) and self._may_wait_again(attempt):
            return True
        self.failed_notice = Failure(suspect, error)
        return True

    def _may_wait_again(self, attempt: Attempt) -> bool:
        """Count this try against the time allowed for notices, and say whether any is left."""
        _pause(0.05)  # A statement with NOWAIT fails at once.
        self.lock_waits.spent_on_notices += time.monotonic() - attempt.began_at
        return self.lock_waits.spent_on_notices < NOTICE_LOCK_BUDGET


def suspect_of(attempt: Attempt, error: Exception) -> str | None:
    """Name the last callback that ran, unless it can't be the cause of the error."""
    if attempt.is_committing:
        # SQLite's COMMIT waits for readers, such as a backup, whatever the callbacks wrote.
        is_the_databases = faults.is_database_fault(error) or faults.is_busy(error)
        is_possible = faults.is_refusal(error) and not is_the_databases
    elif attempt.last_callback == "on_change" and attempt.is_in_callback:
        # A notice that is blamed is never sent, so it isn't blamed for the database's trouble.
        is_possible = not attempt.lost_connection and not faults.is_database_fault(error)
    else:
        # A booking is blamed for any error. That costs only time, as a sweep tries it again.
        is_possible = attempt.is_in_callback
    return attempt.last_callback if is_possible else None


def _pause(at_most: float) -> None:
    time.sleep(jitter.uniform(0, min(at_most, LONGEST_PAUSE_BETWEEN_TRIES)))

"""Letting threads book one at a time, while their transactions conflict.

At SERIALIZABLE any two bookings at once may conflict, since each reads the books and then writes
to them. Retries alone can starve one: a busy thread is always there to commit first.
"""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

TAKE_TURNS_FOR = 10.0  # Threads take turns for this many seconds after the last conflict.
# Seconds until a thread goes ahead anyway. The one before it may be waiting for a locked account.
LONGEST_WAIT_FOR_A_TURN = 2.0


class Turns:
    """Taking turns only saves retries. The database's own locks keep the books right."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # An on_commit() hook may call the gate.
        self._until = -math.inf

    def note_conflict(self) -> None:
        self._until = time.monotonic() + TAKE_TURNS_FOR

    @contextmanager
    def take(self) -> Iterator[None]:
        is_needed = time.monotonic() < self._until
        has_turn = is_needed and self._lock.acquire(timeout=LONGEST_WAIT_FOR_A_TURN)
        try:
            yield
        finally:
            if has_turn:
                self._lock.release()

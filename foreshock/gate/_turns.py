"""Letting threads book one at a time, while their transactions conflict.

At SERIALIZABLE any two bookings at once may conflict, since each reads the books and then writes
to them. Retries alone can starve one: a busy thread is always there to commit first.
"""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

LASTS = 10.0  # Seconds after the last conflict.
LONGEST_WAIT = 2.0  # The thread whose turn it is may be waiting for a locked account.


class Turns:
    """It only saves retries. The database's own locks keep the books right."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # An on_commit() hook may call the gate.
        self._until = -math.inf

    def note_conflict(self) -> None:
        self._until = time.monotonic() + LASTS

    @contextmanager
    def take(self) -> Iterator[None]:
        has_turn = time.monotonic() < self._until and self._lock.acquire(timeout=LONGEST_WAIT)
        try:
            yield
        finally:
            if has_turn:
                self._lock.release()

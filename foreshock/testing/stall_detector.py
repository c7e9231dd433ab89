"""Detects that the whole process stopped running for a while, as it may on a busy machine."""

import threading
import time
from typing import Self

_INTERVAL = 0.05


class StallDetector:
    """A thread that wakes at short intervals, and measures the gaps."""

    def __init__(self) -> None:
        self._last_wake = time.monotonic()
        self._longest_gap = 0.0
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._run, name="foreshock-stalls", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._finished.set()
        self._thread.join()

    @property
    def longest_gap(self) -> float:
        """The longest stall, in seconds. It includes one that our thread hasn't yet woken from."""
        return max(time.monotonic() - self._last_wake, self._longest_gap)

    def _run(self) -> None:
        while not self._finished.wait(_INTERVAL):
            now = time.monotonic()
            self._longest_gap = max(self._longest_gap, now - self._last_wake)
            self._last_wake = now

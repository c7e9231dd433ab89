"""Noticing that the whole process stood still, as it may on a busy machine."""

import threading
import time
from typing import Self

_INTERVAL = 0.05


class Pulse:
    def __init__(self) -> None:
        self._last, self._longest = time.monotonic(), 0.0
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="foreshock-pulse", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._finished.set()
        self._thread.join()

    @property
    def longest_gap(self) -> float:
        """In seconds. It includes the open gap, since the beat may wake after the reader."""
        return max(time.monotonic() - self._last, self._longest)

    def _beat(self) -> None:
        while not self._finished.wait(_INTERVAL):
            now = time.monotonic()
            self._longest = max(self._longest, now - self._last)
            self._last = now

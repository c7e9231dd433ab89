"""The keys whose markers are on their way to the database, which can't know of them yet."""

import fcntl
import hashlib
import os
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .database import StoreError


def lock_number(key: str) -> int:
    """Return a number for a key's lock, which fits a BIGINT and a file offset."""
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:7])


class PendingMarkers:
    """Used from the event loop only.

    SQLite can't show who waits for its write lock. So its processes tell each other, by locking
    one byte for each key in an empty file beside the database.
    """

    def __init__(self, sqlite_file: Path | None) -> None:
        self._counts: Counter[str] = Counter()
        self._descriptor = None
        if sqlite_file:
            path = f"{sqlite_file.resolve()}-pending"
            try:
                self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, sqlite_file.stat().st_mode)
            except OSError as error:
                raise StoreError(f"can't open {path}: {error.strerror}") from None
            weakref.finalize(self, os.close, self._descriptor)

    @contextmanager
    def including(self, key: str) -> Iterator[None]:
        self._lock(key, fcntl.LOCK_SH)
        self._counts[key] += 1
        try:
            yield
        finally:
            self._counts[key] -= 1
            if not self._counts[key]:
                del self._counts[key]
                self._lock(key, fcntl.LOCK_UN)

    def __contains__(self, key: str) -> bool:
        if key in self._counts:
            return True
        try:
            self._lock(key, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return True
        self._lock(key, fcntl.LOCK_UN)
        return False

    def _lock(self, key: str, operation: int) -> None:
        if self._descriptor is not None:
            fcntl.lockf(self._descriptor, operation, 1, lock_number(key))

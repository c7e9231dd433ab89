"""The keys whose markers wait to be written, and so can't be seen in the database yet."""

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
    """The set of those keys. It is not thread-safe, so use it only from the event loop."""

    def __init__(self, sqlite_file: Path | None) -> None:
        self._counts: Counter[str] = Counter()
        self._file_locks = _FileLocks(sqlite_file) if sqlite_file else None

    @contextmanager
    def including(self, key: str) -> Iterator[None]:
        if self._file_locks:
            self._file_locks.acquire(key)
        self._counts[key] += 1
        try:
            yield
        finally:
            self._counts[key] -= 1
            if not self._counts[key]:
                del self._counts[key]
                if self._file_locks:
                    self._file_locks.release(key)

    def __contains__(self, key: str) -> bool:
        if key in self._counts:
            return True
        return self._file_locks is not None and self._file_locks.is_held_elsewhere(key)


class _FileLocks:
    """SQLite can't show who waits for its write lock.

    So its processes tell each other, by locking one byte for each key in an empty file beside it.
    """

    def __init__(self, sqlite_file: Path) -> None:
        try:
            import fcntl  # Here, so that the rest of the package works on a system without it.
        except ImportError:
            raise StoreError("a SQLite store needs POSIX file locks: on Windows, use WSL") from None
        self._fcntl = fcntl
        path = f"{sqlite_file.resolve()}-pending"
        try:
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, sqlite_file.stat().st_mode)
        except OSError as error:
            raise StoreError(f"can't open {path}: {error.strerror}") from None
        weakref.finalize(self, os.close, self._descriptor)

    def acquire(self, key: str) -> None:
        self._lock(key, self._fcntl.LOCK_SH)

    def release(self, key: str) -> None:
        self._lock(key, self._fcntl.LOCK_UN)

    def is_held_elsewhere(self, key: str) -> bool:
        try:
            self._lock(key, self._fcntl.LOCK_EX | self._fcntl.LOCK_NB)
        except OSError:
            return True
        self.release(key)
        return False

    def _lock(self, key: str, operation: int) -> None:
        self._fcntl.lockf(self._descriptor, operation, 1, lock_number(key))

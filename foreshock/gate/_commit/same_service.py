"""Checking that all of a database's decisions come from one service.

Without this, a shell whose client points at the sandbox could credit real holds.
"""

import json
from collections.abc import Iterable
from urllib.parse import urlsplit

from ..._http.endpoint import is_loopback
from .._db.sql import FirstRead

_DEFAULT_PORTS = {"http": 80, "https": 443}


class ServiceCheck:
    """Compares a client's URL with that of the newest stored decision. Threads may share it."""

    def __init__(self, former_urls: Iterable[str]) -> None:
        self._former = {_identity(url) for url in former_urls}
        # One value, so that no thread sees half of an update: the last event read, and its URL.
        self._seen: tuple[int, str | None] = (0, None)

    @property
    def last_event(self) -> int:
        """The id of the last event that we have seen. A write reads only the decisions after it."""
        return self._seen[0]

    def learn(self, first_read: FirstRead) -> None:
        url = self._seen[1]
        if first_read.newest_decision is not None:
            url = json.loads(first_read.newest_decision).get("service")
        self._seen = (first_read.last_event, url)

    def require(self, url: str | None) -> None:
        stored = self._seen[1]
        if url is None or stored is None or url == stored:
            return
        if _identity(stored) not in {_identity(url), *self._former}:
            raise RuntimeError(
                f"this database's decisions come from {stored}, and this gate's client points at "
                f"{url}. If the service has really moved, pass former_urls=[{stored!r}] to Gate"
            )


def _identity(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    if is_loopback(host):
        return ("loopback",)
    port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    return parts.scheme, host, port, parts.path.rstrip("/")

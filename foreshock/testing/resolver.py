"""DNS faults, injected at `socket.getaddrinfo` for chosen ports alone. No query is sent.

The host is localhost, and not a made-up name, because a gate keeps its database to one service.
It takes all loopback URLs for one service, so runs of the drill can share a database.
"""

import socket
import threading
from typing import Any

HOST = "localhost"

_lock = threading.Lock()
_addresses: dict[str, str | None] = {}  # By port.
_replaced = socket.getaddrinfo


def answer(port: int, address: str | None) -> None:
    """Resolve HOST to `address` for this port, or fail those look-ups if it is None."""
    global _replaced
    with _lock:
        if socket.getaddrinfo is not _getaddrinfo and not _addresses:
            _replaced = socket.getaddrinfo
            socket.getaddrinfo = _getaddrinfo
        _addresses[str(port)] = address


def forget(port: int) -> None:
    with _lock:
        _addresses.pop(str(port), None)
        if socket.getaddrinfo is _getaddrinfo and not _addresses:
            socket.getaddrinfo = _replaced


def _getaddrinfo(host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
    if host in (HOST, HOST.encode()):
        host = _addresses.get(str(port), host)
        if host is None:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return _replaced(host, port, *args, **kwargs)

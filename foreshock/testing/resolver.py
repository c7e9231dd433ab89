"""DNS faults, injected at `socket.getaddrinfo` for chosen hosts alone. No query is sent."""

import socket
import threading
from typing import Any

_lock = threading.Lock()
_hosts: dict[str, str | None] = {}
_replaced = socket.getaddrinfo


def answer(host: str, address: str | None) -> None:
    """Resolve `host` to `address` from now on, or fail its look-ups if that is None."""
    global _replaced
    with _lock:
        if socket.getaddrinfo is not _getaddrinfo and not _hosts:
            _replaced = socket.getaddrinfo
            socket.getaddrinfo = _getaddrinfo
        _hosts[host] = address


def forget(host: str) -> None:
    with _lock:
        _hosts.pop(host, None)
        if socket.getaddrinfo is _getaddrinfo and not _hosts:
            socket.getaddrinfo = _replaced


def _getaddrinfo(host: Any, *args: Any, **kwargs: Any) -> Any:
    name = host.decode() if isinstance(host, bytes) else host
    address = _hosts.get(name, host)
    if address is None and name is not None:
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return _replaced(address, *args, **kwargs)

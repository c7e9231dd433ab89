"""Makes this process's sockets behave as on macOS. For a whole run: `-p tests.support.macos`."""

import errno
import socket
import weakref

import pytest


def imitate(monkeypatch):
    """Unlike Linux, macOS does these things.

    - It has no loopback address but 127.0.0.1.
    - It drops attempts to connect to a port that is bound and not listening.
    - It doesn't let a second socket bind such a port, even with SO_REUSEADDR.
    - It takes a backlog of 0 to mean the default.
    """
    bound = weakref.WeakKeyDictionary()
    real = {name: getattr(socket.socket, name) for name in ("bind", "listen", "connect")}

    def is_only_bound(address):
        return any(at == address and each.fileno() != -1 for each, at in list(bound.items()))

    def bind(self, address):
        if address[0] != "127.0.0.1" and address[0].startswith("127."):
            raise OSError(errno.EADDRNOTAVAIL, "Can't assign requested address")
        if is_only_bound(address):
            raise OSError(errno.EADDRINUSE, "Address already in use")
        real["bind"](self, address)
        bound[self] = self.getsockname()

    def listen(self, backlog=0):
        real["listen"](self, backlog or 128)
        bound.pop(self, None)

    def connect(self, address):
        if is_only_bound(address):
            raise TimeoutError("timed out")
        real["connect"](self, address)

    for replacement in (bind, listen, connect):
        monkeypatch.setattr(socket.socket, replacement.__name__, replacement)


def pytest_configure():
    imitate(pytest.MonkeyPatch())

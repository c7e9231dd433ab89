"""What a request ends in: a complete response, or the reason that there is none."""

import errno
import os
import socket
import ssl
from collections.abc import Callable
from typing import Literal

import attrs
import httpx

from .._redact import printable


@attrs.frozen
class Response:
    """Header names are in lower case. A body over the limit is cut one byte past it."""

    status: int
    headers: dict[str, str] = attrs.field(repr=False)
    body: bytes = attrs.field(repr=False)
    first_on_connection: bool


@attrs.frozen
class Failure:
    """Plain data, since an exception's traceback would keep its socket open."""

    kind: Literal["TIMEOUT", "DNS", "TLS", "CONNECTION", "BACKING_OFF", "INTERNAL"]
    message: str = attrs.field(default="", repr=False)

    def describe(self, redact: Callable[[str], str]) -> str:
        """Return the message as one short line, with no secret in it."""
        return printable(redact(self.message)[:200])


class OutOfDescriptors(Exception):
    """The system refused a socket, so the request must wait for a connection that exists."""


TIMED_OUT = Failure("TIMEOUT", "the deadline passed")
_CUT_SHORT = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError)
_NO_DESCRIPTOR = (errno.EMFILE, errno.ENFILE, errno.EBUSY)  # The last is glibc's, in a look-up.


def failure_from(error: Exception) -> Failure:
    """Classify an error of httpx, which reports DNS, TLS and refusal all as ConnectError."""
    if isinstance(error, httpx.TimeoutException):
        return TIMED_OUT
    if isinstance(error, httpx.ConnectError | httpx.ProxyError):
        try:  # A look-up with no descriptor to spare fails in many ways, so ask the system.
            os.close(os.open(os.devnull, os.O_RDONLY))
        except OSError as refusal:
            error = refusal
    origin: BaseException | None = error
    while origin is not None:
        if isinstance(origin, socket.gaierror):
            return Failure("DNS", str(origin))
        if isinstance(origin, ssl.SSLError) and not isinstance(origin, _CUT_SHORT):
            return Failure("TLS", str(origin))
        if isinstance(origin, OSError) and origin.errno in _NO_DESCRIPTOR:
            raise OutOfDescriptors from None
        origin = origin.__cause__ or origin.__context__
    if isinstance(error, httpx.RemoteProtocolError):
        # After the colon comes the peer's own text, which has no place in a log.
        return Failure("CONNECTION", str(error).partition(":")[0])
    if isinstance(error, httpx.NetworkError | httpx.ProxyError | OSError):
        return Failure("CONNECTION", str(error) or type(error).__name__)
    return Failure("INTERNAL", f"{type(error).__name__}: {error}")

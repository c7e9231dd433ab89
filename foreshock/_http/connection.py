"""One HTTP connection that another thread can cut at any moment."""

import contextlib
import socket
import time
from collections.abc import Callable
from typing import Any

import httpx

from .messages import Response


class Connection:
    """Used by one thread. Only `cut` is for other threads."""

    def __init__(self, make_transport: Callable[[], httpx.HTTPTransport], max_body: int) -> None:
        self.is_cut = False
        self._make_transport = make_transport
        self._transport: httpx.HTTPTransport | None = None
        self._max_body = max_body
        self._handle: socket.socket | None = None
        self._stream: Any = None
        self._is_new = True

    def send(self, request: httpx.Request, deadline: float) -> Response:
        """Send a request and read the raw answer, undecoded, to one byte past the limit."""
        self._transport = self._transport or self._make_transport()
        left = deadline - time.monotonic()
        if left <= 0:
            raise httpx.PoolTimeout("no time left")
        timeouts = {"connect": left, "read": left, "write": left}
        request.extensions = {"timeout": timeouts, "trace": self._trace}
        response = self._transport.handle_request(request)
        try:
            body = bytearray()
            for chunk in response.stream:  # type: ignore[union-attr]
                body += chunk
                if len(body) > self._max_body:
                    del body[self._max_body + 1 :]
                    self.cut()
                    break
        finally:
            response.close()
        headers: dict[str, str] = {}
        for raw_name, raw_value in response.headers.raw:
            name, value = raw_name.lower().decode("latin-1"), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        first, self._is_new = self._is_new, False
        return Response(response.status_code, headers, bytes(body), first)

    def cut(self) -> None:
        """End any read or write in progress, and refuse any later connection."""
        self.is_cut = True
        if handle := self._handle:
            with contextlib.suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self._transport is not None:
            self._transport.close()
        self.release()

    def release(self) -> None:
        """Close this process's descriptors. Takes no lock and tells the peer nothing."""
        for descriptor in (self._handle, self._stream):
            if descriptor is not None:
                descriptor.close()
        self._handle = self._stream = None

    def _trace(self, event: str, info: dict[str, Any]) -> None:
        if event != "connection.connect_tcp.complete":
            return
        self.release()
        self._stream = info["return_value"]
        # A duplicate, since TLS detaches the original socket.
        self._handle = self._stream.get_extra_info("socket").dup()
        self._is_new = True
        if self.is_cut:  # While the look-up or the connect hung, there was no socket to cut.
            raise httpx.ConnectTimeout("connected too late")

"""One HTTP connection at a time, which another thread can cut at any moment."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

import httpx

from .messages import TIMED_OUT, Failure, Response, failure_from


class Connection:
    """Used by one thread. Only `cut` is for other threads. After `close`, it connects anew."""

    def __init__(self, make_transport: Callable[[], httpx.HTTPTransport], max_body: int) -> None:
        self.is_cut = False
        self.was_reused = False  # Whether the last request followed a response on its socket.
        self.asked: dict[int, int] = {}  # The sender's notes on what this socket has carried.
        self._make_transport = make_transport
        self._max_body = max_body
        self._transport: httpx.HTTPTransport | None = None
        self._handle: socket.socket | None = None
        self._handle_lock = threading.Lock()
        self._pid = os.getpid()

    def send(self, request: httpx.Request, deadline: float) -> Response | Failure:
        """Send a request, and read the raw response to one byte past the limit."""
        self.was_reused = self._handle is not None
        # The first limit is for each address, so that a dead one leaves time for the next. httpx
        # applies it to a slow handshake too, so a second try gets all the time that is left.
        for share in (1 / 3, 1):
            left = deadline - time.monotonic()
            if self.is_cut or left <= 0:
                break
            limit = None if self.was_reused else left  # A limit costs system calls. `cut` suffices.
            timeouts = {"connect": left * share, "read": limit, "write": limit}
            request.extensions = {"timeout": timeouts, "trace": self._trace}
            try:
                return self._exchange(request)
            except httpx.ConnectTimeout:
                self._disconnect()
            except Exception as error:  # noqa: BLE001 - signal handlers never run in a lane
                self.close()
                return failure_from(error)
        return TIMED_OUT

    def cut(self) -> None:
        """End any read or write in progress, and refuse every later request."""
        self.is_cut = True
        self._shut_down()

    def close(self) -> None:
        self._disconnect()
        self.asked.clear()

    def _exchange(self, request: httpx.Request) -> Response:
        self._check_process()
        self._transport = self._transport or self._make_transport()
        body = bytearray()
        with contextlib.closing(self._transport.handle_request(request)) as response:
            for chunk in response.stream:  # type: ignore[union-attr]
                body += chunk
                if len(body) > self._max_body:
                    del body[self._max_body + 1 :]
                    break
        self._check_process()
        headers: dict[str, str] = {}
        for raw_name, raw_value in response.headers.raw:
            name, value = raw_name.lower().decode("latin-1"), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        is_over = len(body) > self._max_body or headers.get("connection") == "close"
        if is_over or self._handle is None:  # If we saw no socket open, we can't see its reuse.
            self.close()
        return Response(response.status_code, headers, bytes(body), not self.was_reused)

    def _check_process(self) -> None:
        if os.getpid() != self._pid:  # Under gevent, a busy lane lives on in a forked child.
            raise ConnectionError("the process forked during the call")

    def _trace(self, event: str, info: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.started":  # httpx also reconnects by itself.
            self.was_reused = False
            self._shut_down()
        elif event == "connection.connect_tcp.complete":
            with contextlib.ExitStack() as unless_kept:
                unless_kept.callback(info["return_value"].close)
                # A duplicate, since TLS detaches the original socket.
                self._handle = info["return_value"].get_extra_info("socket").dup()
                if self.is_cut:  # While the look-up or connect hung, there was nothing to cut.
                    raise httpx.ConnectTimeout("connected too late")
                unless_kept.pop_all()
        elif event.endswith(("receive_response_headers.complete", ".failed")):
            info.clear()  # httpcore's debug log would quote the peer, who may echo the key.

    def _disconnect(self) -> None:
        self._shut_down()
        if self._transport is not None:
            self._transport.close()
            self._transport = None

    def _shut_down(self) -> None:
        with self._handle_lock:
            handle, self._handle = self._handle, None
        if handle is not None:
            with handle, contextlib.suppress(OSError):
                if os.getpid() == self._pid:  # A child must not end its parent's connection.
                    handle.shutdown(socket.SHUT_RDWR)

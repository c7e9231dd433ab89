"""One HTTP connection at a time, which another thread can abort at any moment."""

import contextlib
import os
import socket
import threading
from collections.abc import Callable
from typing import Any

import httpx

from .. import _clock
from .messages import TIMED_OUT, Failure, Response, failure_from
from .writes import join_writes

# The connect timeout of each try, as a share of the time left. The first is short, so that a dead
# address leaves time for the host's next address. That also cuts off a slow TLS handshake, so the
# second try gets all the time that is left.
_CONNECT_SHARES = (1 / 3, 1)


def _nothing() -> None:
    pass


class Connection:
    """Used by one thread. Only `abort` is for other threads. After `close`, it connects anew."""

    def __init__(self, make_transport: Callable[[], httpx.HTTPTransport], max_body: int) -> None:
        self.aborted = False
        self.was_reused = False  # Whether the last request followed a response on its socket.
        self.requests_by_ref: dict[int, int] = {}  # Hashes of what this socket has carried.
        self._make_transport = make_transport
        self._max_body = max_body
        self._transport: httpx.HTTPTransport | None = None
        self._socket: socket.socket | None = None
        self._socket_lock = threading.Lock()
        self._pid = os.getpid()
        self._on_sending = _nothing

    def send(
        self, request: httpx.Request, deadline: float, on_sending: Callable[[], None] = _nothing
    ) -> Response | Failure:
        """Send a request, and read the raw response to one byte past the limit.

        `on_sending` is called once there is a connection, before the request's first byte.
        """
        self.was_reused = self._socket is not None
        for share in _CONNECT_SHARES:
            left = deadline - _clock.now()
            if self.aborted or left <= 0:
                break
            # Socket timeouts cost system calls. Skip them on a reused connection: the caller
            # closes the socket at the deadline.
            limit = None if self.was_reused else left
            timeouts = {"connect": left * share, "read": limit, "write": limit}
            request.extensions = {"timeout": timeouts, "trace": self._trace}
            self._on_sending = on_sending
            try:
                return self._exchange(request)
            except httpx.ConnectTimeout:
                self._disconnect()
            except Exception as error:  # noqa: BLE001 - signal handlers never run in a lane
                self.close()
                return failure_from(error)
            finally:
                self._on_sending = _nothing  # So that an idle connection holds no call in memory.
        return TIMED_OUT

    def abort(self) -> None:
        """End any read or write in progress, and refuse every later request."""
        self.aborted = True
        self._close_socket()

    def close(self) -> None:
        self._disconnect()
        self.requests_by_ref.clear()

    def _exchange(self, request: httpx.Request) -> Response:
        self._check_process()
        if self._transport is None:
            self._transport = self._make_transport()
        with contextlib.closing(self._transport.handle_request(request)) as response:
            body = self._read_body(response)
        self._check_process()

        headers = _fold_headers(response)
        is_reusable = (
            self._socket is not None  # If we didn't see the socket open, we can't see its reuse.
            and len(body) <= self._max_body
            and headers.get("connection") != "close"
        )
        if not is_reusable:
            self.close()
        return Response(
            response.status_code, headers, body, first_on_connection=not self.was_reused
        )

    def _read_body(self, response: httpx.Response) -> bytes:
        body = bytearray()
        for chunk in response.stream:  # type: ignore[union-attr]
            body += chunk
            if len(body) > self._max_body:
                del body[self._max_body + 1 :]
                break
        return bytes(body)

    def _check_process(self) -> None:
        if os.getpid() != self._pid:  # Under gevent, a busy lane lives on in a forked child.
            raise ConnectionError("the process forked during the call")

    def _trace(self, event: str, info: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.started":  # httpx also reconnects by itself.
            self.was_reused = False
            self._close_socket()
        elif event == "connection.connect_tcp.complete":
            self._keep_socket(info["return_value"])
            join_writes(info["return_value"])
        elif event.endswith("start_tls.complete"):  # TLS has a stream of its own.
            join_writes(info["return_value"])
        elif event == "http11.send_request_headers.started":
            if info["request"].method != b"CONNECT":  # A CONNECT reaches only the proxy.
                self._on_sending()
        elif event.endswith(("receive_response_headers.complete", ".failed")):
            info.clear()  # httpcore's debug log would quote the peer, who may echo the API key.

    def _keep_socket(self, stream: Any) -> None:
        try:
            # Keep a duplicate, because TLS detaches the original socket.
            self._socket = stream.get_extra_info("socket").dup()
            if self.aborted:  # While the look-up or the connect hung, there was no socket to close.
                raise httpx.ConnectTimeout("connected too late")
        except BaseException:
            stream.close()
            raise

    def _disconnect(self) -> None:
        self._close_socket()
        if self._transport is not None:
            self._transport.close()
            self._transport = None

    def _close_socket(self) -> None:
        with self._socket_lock:
            open_socket = self._socket
            if open_socket is None:
                return
            if os.getpid() == self._pid:  # A child must not end its parent's connection.
                with contextlib.suppress(OSError):
                    open_socket.shutdown(socket.SHUT_RDWR)
            open_socket.close()
            self._socket = None  # Last, so that an interrupted abort can be repeated.


def _fold_headers(response: httpx.Response) -> dict[str, str]:
    """Return the headers by lower-case name, with the values of a repeated one joined."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in response.headers.raw:
        name = raw_name.lower().decode("latin-1")
        value = raw_value.decode("latin-1")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers

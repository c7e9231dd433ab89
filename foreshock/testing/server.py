"""The sandbox's sockets: a loopback port that delivers each reply, or injects its fault."""

import contextlib
import secrets
import socket
import socketserver
import ssl
import struct
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from .._request_body import MAX_REQUEST_BYTES
from .matrix import Fault
from .service import Reply, Service

LOOPBACK = "127.0.0.1"
# A stall ends in a dropped connection, so that a client with no deadline can't hang a test run.
LONGEST_STALL = 30.0
_DRIP_INTERVAL = 0.1


@contextlib.contextmanager
def closed_port() -> Iterator[int]:
    """Reserve a loopback port that refuses connections until a server with SO_REUSEADDR takes it.

    An open connection holds the port. A socket that is merely bound would do on Linux, but macOS
    drops attempts to connect to one, so they would time out.
    """
    with contextlib.ExitStack() as connection:
        with socket.create_server((LOOPBACK, 0)) as listener:
            port = listener.getsockname()[1]
            connection.enter_context(socket.create_connection((LOOPBACK, port)))
            connection.enter_context(listener.accept()[0])
        yield port


class Server(socketserver.ThreadingTCPServer):
    """Serves `service` on a loopback port, from construction until `stop()`."""

    allow_reuse_address = True
    request_queue_size = 1024
    daemon_threads = True

    def __init__(
        self, service: Service, port: int, tls: ssl.SSLContext | None, latency: float
    ) -> None:
        super().__init__((LOOPBACK, port), _Handler)
        self.port = self.server_address[1]
        self.service = service
        self.tls = tls
        self.latency = latency
        self.connections: set[socket.socket] = set()
        self.stopped = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def stop(self) -> None:
        self.stopped.set()
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # On Linux, this wakes the server's loop.
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # Bypass any TLS layer.

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        # Ignore socket errors: clients are expected to hang up, or to refuse a certificate.
        with contextlib.suppress(OSError), request:
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.tls is not None:
                request.settimeout(LONGEST_STALL)
                request = self.tls.wrap_socket(request, server_side=True)
            self.connections.add(request)
            try:
                if not self.stopped.is_set():
                    self.finish_request(request, client_address)
            finally:
                self.connections.discard(request)
                request.close()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("do_"):  # Pass every HTTP method to the service, which may refuse it.
            return self._serve
        raise AttributeError(name)

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: the service records each request."""

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = headers.get("content-length", "" if "transfer-encoding" in headers else "0")
        if length.isdecimal() and len(length) < 10 and int(length) <= MAX_REQUEST_BYTES:
            body = self.rfile.read(int(length))
            if len(body) < int(length):
                raise ConnectionError("the client hung up before its request was whole")
        else:
            body = None
            self.close_connection = True
        path = self.path.partition("?")[0]
        reply = self.server.service.answer(self.command, path, headers, body)
        self.server.stopped.wait(self.server.latency)
        self._deliver(reply)

    def _deliver(self, reply: Reply) -> None:
        send = self.connection.sendall
        body = reply.body
        if reply.fault is not None:
            self.close_connection = True
        match reply.fault:
            case Fault.HANG:
                self._stall(b"")
            case Fault.DRIP_HEADERS:
                send(b"HTTP/1.1 200 OK\r\nX-Padding: ")
                self._stall(b"x")
            case Fault.DRIP_BODY:
                send(self._head(reply, len(body) + 1000) + body)
                self._stall(b" ")
            case Fault.CUT_SHORT:
                send(self._head(reply, len(body) + 1) + body)
            case Fault.RESET | Fault.LOSE_FIRST:
                # Closing with a linger time of zero sends RST.
                linger = struct.pack("ii", 1, 0)
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            case Fault.OVERSIZE:
                padded = body.ljust(2 * 1024 * 1024)
                send(self._head(reply, len(padded)) + padded)
            case _:
                send(self._head(reply, len(body)) + (b"" if self.command == "HEAD" else body))

    def _head(self, reply: Reply, length: int) -> bytes:
        headers = {
            "Content-Type": "application/problem+json"
            if reply.status >= 400
            else "application/json",
            "Content-Length": str(length),
            "X-Request-ID": f"req_sandbox_{secrets.token_hex(8)}",
            "Foreshock-Sandbox": "true",
            **dict(reply.headers),
        }
        if self.close_connection:
            headers["Connection"] = "close"
        lines = [f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        return ("\r\n".join(lines) + "\r\n\r\n").encode()

    def _stall(self, drip: bytes) -> None:
        """Send `drip` again and again, until the client hangs up or the sandbox stops."""
        self.connection.settimeout(_DRIP_INTERVAL)
        limit = self.server.service.longest_drip if drip else None
        give_up = time.monotonic() + (limit or LONGEST_STALL)
        while time.monotonic() < give_up:
            try:
                if not self.connection.recv(1024):
                    return
            except TimeoutError:
                self.connection.sendall(drip)

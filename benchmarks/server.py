"""A TLS keep-alive server in its own process, cheap enough not to be what is measured.

The first segment of the path chooses the service: /fast, /slow (20 ms) or /drip.
"""

import asyncio
import logging
import multiprocessing
import re
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

import trustme

DRIP_SECONDS = 4

_BODY = b'{"id":"x_1","object":"customer","verdict":"CREDIT","risk_level":"low","reason_codes":[]}'
_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nX-Request-ID: req_1\r\n"
    b"Content-Length: %d\r\n\r\n" % len(_BODY)
)
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class _Service(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport, self.buffer = transport, b""

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        head, complete, body = self.buffer.partition(b"\r\n\r\n")
        if not complete or len(body) < int(_LENGTH.search(head)[1]):
            return
        self.buffer = b""
        if head.startswith(b"POST /fast"):
            self.send(_HEAD + _BODY)
        elif head.startswith(b"POST /slow"):
            asyncio.get_running_loop().call_later(0.02, self.send, _HEAD + _BODY)
        else:
            self.send(_HEAD)
            for n in range(len(_BODY)):
                when = DRIP_SECONDS * (n + 1) / len(_BODY)
                asyncio.get_running_loop().call_later(when, self.send, _BODY[n : n + 1])

    def send(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)


def _run(parent: Connection) -> None:
    async def serve() -> None:
        ca, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ca.issue_cert("127.0.0.1").configure_cert(tls)
        loop = asyncio.get_running_loop()
        server = await loop.create_server(_Service, "127.0.0.1", 0, ssl=tls, backlog=1024)
        parent.send((server.sockets[0].getsockname()[1], ca.cert_pem.bytes()))
        await asyncio.sleep(3600)

    logging.disable()  # asyncio warns of each drip to a client that has hung up.
    asyncio.run(serve())


@contextmanager
def running() -> Iterator[tuple[str, str]]:
    """Yield the server's URL, and the path of its CA's certificate."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_run, args=[theirs], daemon=True)
    process.start()
    port, pem = ours.recv()
    try:
        with tempfile.NamedTemporaryFile(suffix=".pem", buffering=0) as ca_file:
            ca_file.write(pem)
            yield f"https://127.0.0.1:{port}", ca_file.name
    finally:
        process.kill()

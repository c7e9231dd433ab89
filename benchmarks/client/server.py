"""A TLS keep-alive server in its own process, cheap enough not to be what is measured.

The first segment of the path chooses the service: one of DELAYS, or /drip. All but /no-echo
name the deposit in their answers.
"""

import asyncio
import logging
import multiprocessing
import re
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection
from typing import NamedTuple

import trustme

from benchmarks.client.relay import relay

DELAYS = {"fast": 0, "no-echo": 0, "20ms": 0.02, "2s": 2}
DRIP_SECONDS = 4

_BODY = b'{%s"id":"x_1","object":"customer","verdict":"CREDIT","risk_level":"low"}'
_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nX-Request-ID: req_1\r\n"
    b"Content-Length: %d\r\n\r\n"
)
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_REF = re.compile(rb'"deposit_ref": ?"\w+"')


class Service(NamedTuple):
    url: str
    far_url: str  # The same server, through the relay.
    ca_file: str


class _Conversation(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport, self.buffer = transport, b""

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        head, complete, request = self.buffer.partition(b"\r\n\r\n")
        if not complete or len(request) < int(_LENGTH.search(head)[1]):
            return
        self.buffer = b""
        service, ref = head.split(b"/")[1].decode(), _REF.search(request)
        body = _BODY % (ref[0] + b"," if ref and service != "no-echo" else b"")
        if service == "drip":
            self.send(_HEAD % len(body))
            for n in range(len(body)):
                self.send(body[n : n + 1], after=DRIP_SECONDS * (n + 1) / len(body))
        else:
            self.send(_HEAD % len(body) + body, after=DELAYS[service])

    def send(self, data: bytes, after: float = 0) -> None:
        if after:
            asyncio.get_running_loop().call_later(after, self.send, data)
        elif not self.transport.is_closing():
            self.transport.write(data)


def _run(parent: Connection) -> None:
    async def serve() -> None:
        ca, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ca.issue_cert("127.0.0.1").configure_cert(tls)
        loop = asyncio.get_running_loop()
        near = await loop.create_server(_Conversation, "127.0.0.1", 0, ssl=tls, backlog=1024)
        port = near.sockets[0].getsockname()[1]
        far = await asyncio.start_server(partial(relay, port), "127.0.0.1", 0)
        parent.send((port, far.sockets[0].getsockname()[1], ca.cert_pem.bytes()))
        await asyncio.sleep(3600)

    logging.disable()  # asyncio warns of each drip to a client that has hung up.
    asyncio.run(serve())


@contextmanager
def running() -> Iterator[Service]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_run, args=[theirs], daemon=True)
    process.start()
    theirs.close()  # So that `recv` fails if the server does.
    try:
        *ports, pem = ours.recv()
        with tempfile.NamedTemporaryFile(suffix=".pem", buffering=0) as ca_file:
            ca_file.write(pem)
            yield Service(*(f"https://127.0.0.1:{port}" for port in ports), ca_file.name)
    finally:
        process.kill()

"""A screening service on a real socket, which records what came on each connection."""

import contextlib
import itertools
import json
import select
import socket
import ssl
import struct
import time

import attrs

from tests.support import require
from tests.support.wire import Peer, relay, response, serve


@attrs.frozen
class Request:
    ref: str
    key: str
    body: bytes
    connection: int
    reused: bool
    peer: Peer = attrs.field(repr=False)


def verdict_for(ref):
    return "REJECT" if ref.startswith("bad") else "CREDIT"


def echoing(request, **headers):
    """Answer by the ref's first word: `bad` is rejected, `hang` hangs, the rest are credited."""
    if request.ref.startswith("hang"):
        hang(request)
    return response({"verdict": verdict_for(request.ref), "deposit_ref": request.ref}, **headers)


def anonymous(request, **headers):
    """Answer without naming the deposit."""
    return response({"verdict": verdict_for(request.ref)}, **headers)


def taking(seconds, answer=echoing):
    def slowly(request):
        time.sleep(seconds)
        return answer(request)

    return slowly


def failing(status, **headers):
    return lambda request: response({}, status, **headers)


def hang(request):
    request.peer.wait_for_hang_up()
    hang_up(request)


def hang_up(request):
    raise ConnectionAbortedError  # `serve` closes the connection.


def reset(request):
    request.peer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    hang_up(request)


class Service(serve):
    """Sends `answer(request)` for each request. A test may replace `answer` at any time."""

    def __init__(self, answer=echoing, tls=None):
        super().__init__(self._converse, tls)
        self.answer = answer
        self.requests = []
        self._numbers = itertools.count()

    def sent(self, ref):
        return [request for request in self.requests if request.ref == ref]

    def _converse(self, peer):
        connection, reused = next(self._numbers), False
        while peer.request():
            ref = json.loads(peer.body or "{}").get("deposit_ref", "")
            key = peer.headers["Idempotency-Key"]
            request = Request(ref, key, peer.body, connection, reused, peer)
            self.requests.append(request)
            peer.send(self.answer(request))
            reused = True


def tunnel(peer):
    """The script of a CONNECT proxy. It reaches only loopback."""
    if peer.request():
        port = int(peer.line.split()[1].rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            peer.send(b"HTTP/1.1 200 OK\r\n\r\n")
            relay(peer.socket, upstream)


@contextlib.contextmanager
def dropping_connects(address="127.0.0.1", port=0):
    """Listen with a full backlog, so that the kernel ignores attempts to connect."""
    with socket.create_server((address, port), backlog=0) as listener:
        with socket.create_connection(listener.getsockname()):
            assert select.select([listener], [], [], 20)[0]
            require(_drops_connects(listener), "no full backlog: this system ignores backlog=0")
            yield listener


def _drops_connects(listener):
    try:
        socket.create_connection(listener.getsockname(), timeout=0.2).close()
    except TimeoutError:
        return True
    return False


def pem_of(trust):
    """The CA of a context from `tls_pair`, for another process."""
    return ssl.DER_cert_to_PEM_cert(trust.get_ca_certs(binary_form=True)[0])

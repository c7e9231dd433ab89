"""Loopback servers that do with a socket exactly what a test says."""

import contextlib
import http.client
import json
import select
import socket
import ssl
import threading

import trustme

CREDIT = b'{"verdict":"CREDIT"}'
ECHOED_CREDIT = b'{"verdict":"CREDIT","deposit_ref":"dep_8f2c"}'


class Peer:
    def __init__(self, connection):
        self.socket = connection
        self.file = connection.makefile("rb")
        self.send = connection.sendall

    def request(self):
        """Read one request into `line`, `headers` and `body`. False once the client has gone."""
        self.line = self.file.readline().decode().strip()
        if not self.line:
            return False
        self.headers = http.client.parse_headers(self.file)
        length = int(self.headers.get("Content-Length", 0))
        self.body = self.file.read(length)
        return len(self.body) == length  # A client may hang up between its headers and its body.

    def wait_for_hang_up(self):
        while self.socket.recv(65536):
            pass


def response(body=CREDIT, status=200, **headers):
    if not isinstance(body, bytes):
        body = json.dumps(body).encode()
    lines = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + body


def always(reply):
    def script(peer):
        while peer.request():
            peer.send(reply)

    return script


def relay(one, other, passes=lambda data: True):
    """Copy bytes both ways until either side closes, or `passes` refuses what `one` sent."""
    while True:
        for source in select.select([one, other], [], [])[0]:
            data = source.recv(65536)
            if not data or (source is one and not passes(data)):
                return
            (other if source is one else one).sendall(data)


def tls_pair(host="127.0.0.1"):
    """Return a server's context, and a client's that trusts it."""
    ca, server = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert(host).configure_cert(server)
    return server, ssl.create_default_context(cadata=ca.cert_pem.bytes().decode())


class serve:
    """Runs `script(peer)` on a thread for each connection."""

    def __init__(self, script, tls=None, port=0):
        self._script, self._tls = script, tls
        self._listener = socket.create_server(("127.0.0.1", port), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.open = set()
        self.accepted = 0

    def __enter__(self):
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exc_info):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        for connection in list(self.open):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.accepted += 1
                threading.Thread(target=self._run, args=[connection], daemon=True).start()

    def _run(self, connection):
        with contextlib.suppress(OSError), connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            peer = Peer(connection)
            self.open.add(connection)
            try:
                with connection, peer.file:
                    self._script(peer)
            finally:
                self.open.discard(connection)

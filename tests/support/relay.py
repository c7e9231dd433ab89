"""A relay in front of PostgreSQL that can cut, freeze, lead elsewhere, add delay, and count."""

import select
import socket
import threading
import time
from contextlib import suppress

import sqlalchemy as sa

from tests.support import wire


class Relay(wire.serve):
    """`database_url` leads through it to the database of `target`, `delay` seconds away."""

    def __init__(self, target, delay=0):
        super().__init__(self._copy)
        self.lead_to(target)
        through = sa.make_url(target).set(host="127.0.0.1", port=self.port)
        self.database_url = through.render_as_string(hide_password=False)
        self.round_trips = 0
        self.bytes_read = 0  # What the database has sent.
        self.commits_until_cut = 0
        self._cuts_after = False
        self._delay = delay
        self._frozen = set()
        self._thawed = threading.Event()

    def lead_to(self, target):
        """Send new connections to another server, as a changed DNS record does."""
        url = sa.make_url(target)
        self._target = (url.host, url.port or 5432)

    def cut(self):
        for connection in list(self.open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def cut_at_commit(self, number=1, *, after=False):
        """Cut the connection that sends the `number`th COMMIT from now.

        The database never gets that COMMIT. With `after` it does, and only its reply is lost.
        """
        self.commits_until_cut, self._cuts_after = number, after

    def freeze(self):
        """Pass nothing more on the open connections. Neither side sees them close."""
        self._thawed.clear()
        self._frozen = set(self.open)

    def thaw(self):
        self._thawed.set()

    def __exit__(self, *exc_info):
        self.thaw()
        super().__exit__(*exc_info)

    def _copy(self, peer):
        client = peer.socket
        with socket.create_connection(self._target) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            spoke_last = server
            while True:
                source = select.select([client, server], [], [])[0][0]
                if client in self._frozen:
                    self._thawed.wait()
                if not (data := source.recv(65536)):
                    return
                if source is client and self._is_the_commit_to_cut(data):
                    if self._cuts_after:
                        server.sendall(data)
                        server.recv(65536)
                    return
                if source is server:
                    self.bytes_read += len(data)
                elif spoke_last is server:
                    self.round_trips += 1
                    time.sleep(self._delay)
                spoke_last = source
                (client if source is server else server).sendall(data)

    def _is_the_commit_to_cut(self, data):
        if not self.commits_until_cut or not data.endswith(b"COMMIT\0"):
            return False
        self.commits_until_cut -= 1
        return not self.commits_until_cut

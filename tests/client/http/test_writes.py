"""A request leaves in one write, and no part of one is ever left behind."""

import json
import socket
import weakref

import pytest

from foreshock import Client, Deposit
from foreshock._http.writes import join_writes
from tests.client.calls import CREDITED, rows
from tests.client.service import tunnel
from tests.support import DEPOSIT, KEY, eventually, row
from tests.support.wire import ECHOED_CREDIT, response, serve, tls_pair

HEAD = b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n"


class Stream:
    def __init__(self):
        self.written = []

    def write(self, data, timeout=None):
        self.written.append((data, timeout))


@pytest.mark.parametrize("route", ["direct", "http proxy", "https proxy"])
def test_a_request_leaves_in_one_write(route):
    bodies = []

    def script(peer):
        # Each write is one TLS record, and a read never returns more than one record.
        while record := peer.socket.recv(65536):
            bodies.append(record.partition(b"\r\n\r\n")[2].decode())
            peer.send(response(ECHOED_CREDIT))

    tls, trust = tls_pair()
    with serve(script, tls) as server, serve(tunnel, tls if "https" in route else None) as proxy:
        through = None if route == "direct" else proxy.url
        with Client(server.url, KEY, ssl_context=trust, proxy=through) as client:
            decisions = [client.decide(DEPOSIT) for _ in range(2)]

    assert bodies == [DEPOSIT.to_json()] * 2
    assert (rows(decisions), server.accepted) == ([CREDITED] * 2, 1)


def test_a_request_with_no_tls_leaves_in_one_write_too(service, monkeypatch):
    def send(self, data):
        sent.append(data)
        return real_send(self, data)

    sent, real_send = [], socket.socket.send
    monkeypatch.setattr(socket.socket, "send", send)
    with Client(service.url, KEY) as client:
        assert row(client.decide(DEPOSIT)) == CREDITED

    assert [data.partition(b"\r\n\r\n")[2].decode() for data in sent] == [DEPOSIT.to_json()]


def test_a_request_is_sent_even_if_a_leftover_response_is_waiting():
    """httpcore then reads nothing from the socket, so a write must never wait for a read."""

    refs = []

    def script(peer):
        while peer.request():
            refs.append(json.loads(peer.body)["deposit_ref"])
            peer.send(response(ECHOED_CREDIT) + response({}, 401))

    with serve(script) as server, Client(server.url, KEY) as client:
        client.decide(DEPOSIT)
        decision = client.decide(Deposit("second"))
        eventually(lambda: refs == [DEPOSIT.deposit_ref, "second"])

    assert (row(decision), decision.attempts) == ("HOLD BAD_STATUS ALERT", 1)


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ([HEAD, b"{}", b""], [HEAD + b"{}", b""]),
        ([HEAD + b"{}"], [HEAD + b"{}"]),
        ([b"GET / HTTP/1.1\r\n\r\n"], [b"GET / HTTP/1.1\r\n\r\n"]),
    ],
    ids=["a POST in parts", "a whole POST", "a GET"],
)
def test_only_headers_that_lack_their_body_are_kept_back(given, sent):
    stream = Stream()
    join_writes(stream)

    for data in given:
        stream.write(data, timeout=3.0)

    assert stream.written == [(data, 3.0) for data in sent]


def test_a_stream_is_freed_without_the_garbage_collector():
    stream = Stream()
    join_writes(stream)
    reference = weakref.ref(stream)

    del stream

    assert reference() is None

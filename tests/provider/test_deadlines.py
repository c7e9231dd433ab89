"""A client that stalls holds neither a connection nor the process for long."""

import select
import socket
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from foreshock.cli.serve import SHUTDOWN_TIMEOUT
from foreshock.provider.app import DRAIN_SECONDS
from foreshock.provider.requests import BODY_TIMEOUT
from tests.provider.service import credit, screening
from tests.support.provider import LONG_WAIT, NEVER, SUCCEEDED, TOKEN, gist, limit, on_sqlite_only


def connect(provider):
    return socket.create_connection(("127.0.0.1", urlsplit(provider.url).port))


@contextmanager
def stalled(provider, path="/v1/executions", token=TOKEN):
    """Yield a connection that has sent the start of a request."""
    head = [f"POST {path} HTTP/1.1", "Host: x", f"Authorization: Bearer {token}"]
    head += ["Idempotency-Key: k", "Content-Type: application/json", "Content-Length: 9999"]
    with connect(provider) as connection:
        connection.sendall("\r\n".join([*head, "", "{"]).encode())
        yield connection


def drip_until_closed(connection, drop=b" "):
    received, deadline = b"", time.monotonic() + LONG_WAIT
    while time.monotonic() < deadline:
        if not select.select([connection], [], [], 0.1)[0]:
            with suppress(ConnectionError):  # What came before the reset can still be read.
                connection.send(drop)
            continue
        try:
            data = connection.recv(65536)
        except ConnectionError:
            return received
        if not data:
            return received
        received += data
    pytest.fail(f"the connection is still open, after {received}")


@on_sqlite_only
@pytest.mark.parametrize(
    ("path", "token", "status", "code"),
    [
        ("/v1/executions", TOKEN, b"408", b"REQUEST_TIMEOUT"),
        ("/v1/reconciliations", TOKEN, b"408", b"REQUEST_TIMEOUT"),
        ("/v1/executions", "wrong", b"401", b"UNAUTHORIZED"),
    ],
)
def test_a_body_that_drips_is_refused_and_cut_off(providers, path, token, status, code):
    provider = providers.start(
        limit("provider.requests.BODY_TIMEOUT", 0.5), limit("provider.app.DRAIN_SECONDS", 0.2)
    )

    with stalled(provider, path, token) as connection:
        answer = drip_until_closed(connection)

    assert answer.split()[1] == status
    assert answer.endswith(b'{"outcome":"UNKNOWN_OUTCOME","errorCode":"%s"}' % code)
    provider.set_limit("provider.requests.BODY_TIMEOUT", LONG_WAIT)
    assert gist(provider.reconcile("k")) == NEVER


@on_sqlite_only
def test_a_connection_that_stalls_outside_a_request_is_closed(providers):
    health = b"GET /health/live HTTP/1.1\r\nHost: x\r\n"
    with screening() as service:
        provider = providers.serve(service, limit("provider.server.HEADERS_TIMEOUT", 0.3))

    for start, drop in [
        (b"", b""),
        (health + b"X-Drip: ", b"x"),
        (health + b"\r\n" + health + b"X-Drip: ", b"x"),  # In its second request.
        (health + b"Content-Length: 9999\r\n\r\n", b"x"),  # In a body that nothing reads.
    ]:
        with connect(provider) as connection:
            connection.sendall(start)
            assert b" 400 " not in drip_until_closed(connection, drop)


@pytest.mark.slow
@on_sqlite_only
def test_the_deadline_for_headers_does_not_cut_off_a_slow_execution(providers):
    def answer(ref):
        # This connection is the later one, so the execution's own deadline has passed by its end.
        with connect(provider) as silent:
            drip_until_closed(silent, b"")
        return credit(ref)

    with screening(answer) as service:
        provider = providers.serve(service, limit("provider.server.HEADERS_TIMEOUT", 5))

        assert gist(provider.execute("k", deposit_ref="d")) == SUCCEEDED


def test_a_stalled_body_is_cut_off_before_a_shutdown_gives_up():
    assert BODY_TIMEOUT + DRAIN_SECONDS < SHUTDOWN_TIMEOUT <= 15


@on_sqlite_only
@pytest.mark.parametrize(
    "limits",
    [
        pytest.param(
            [limit("cli.serve.SHUTDOWN_TIMEOUT", 1), limit("provider.requests.BODY_TIMEOUT", 600)],
            id="before the body's deadline",
        ),
        pytest.param([], marks=pytest.mark.slow, id="by default"),
    ],
)
def test_sigterm_ends_the_process_while_a_body_stalls(providers, limits):
    with screening() as service:
        provider = providers.serve(service, *limits)
    with stalled(provider):
        provider.reconcile("k")  # By its answer, the stalled request has arrived too.
        provider.process.terminate()

        assert provider.process.wait(LONG_WAIT) in (0, -15)

"""A call ends at its deadline, wherever it is stuck.

The limit leaves 1.6 s for a noisy machine, and still fails a deadline that doubled.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from foreshock import AsyncClient, Client, Deposit
from tests.client.calls import CREDITED, TIMED_OUT, BlockingAsyncClient, deposits, rows
from tests.client.service import dropping_connects, echoing, hang, reset, taking
from tests.support import DEPOSIT, KEY, row
from tests.support.wire import Peer, serve

TIMEOUT = 2.0
LIMIT = 1.8 * TIMEOUT


def check_both_clients(url, before=lambda client: None, **options):
    """Time a call of each client from outside. They run side by side, to save time."""

    def timed(kind):
        with kind(url, KEY, timeout=TIMEOUT, **options) as client:
            before(client)
            started = time.monotonic()
            decision = client.decide(DEPOSIT)
            return kind, row(decision), time.monotonic() - started

    with ThreadPoolExecutor() as threads:
        for kind, result, seconds in threads.map(timed, [Client, BlockingAsyncClient]):
            assert result == TIMED_OUT, kind
            assert TIMEOUT - 0.01 < seconds < LIMIT, kind


def dripping(first):
    def drip(request):
        request.peer.send(first)
        for _ in range(200):
            time.sleep(0.1)
            request.peer.send(b"x")
        return b""

    return drip


@pytest.mark.parametrize(
    "answer",
    [
        hang,
        dripping(b"HTTP/1.1 200 OK\r\nX-Padding: "),
        dripping(b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n"),
    ],
    ids=["hung", "dripped headers", "dripped body"],
)
def test_a_slow_response_ends_at_the_deadline(service, answer):
    service.answer = answer
    check_both_clients(service.url)


def test_a_hung_lookup_ends_at_the_deadline(hung_lookups):
    check_both_clients("https://screening.example")


def test_a_hung_connect_ends_at_the_deadline():
    with dropping_connects() as listener:
        check_both_clients(f"http://127.0.0.1:{listener.getsockname()[1]}")


def test_a_hung_handshake_ends_at_the_deadline():
    with serve(Peer.wait_for_hang_up) as server:
        check_both_clients(f"https://127.0.0.1:{server.port}")


def test_a_hung_proxy_ends_at_the_deadline():
    with serve(Peer.wait_for_hang_up) as proxy:
        check_both_clients("https://screening.example", proxy=proxy.url)


def test_sending_again_after_a_stale_connection_gets_no_new_deadline(service):
    def warm(client):
        assert row(client.decide(Deposit("warm"))) == CREDITED

    def reset_late_then_hang(request):
        if request.ref == "warm":
            return echoing(request)
        return (taking(0.85 * TIMEOUT, reset) if request.reused else hang)(request)

    service.answer = reset_late_then_hang
    check_both_clients(service.url, before=warm)


def test_a_call_that_waits_for_a_lane_ends_at_the_deadline(hung_lookups, limit_threads):
    def occupy_the_only_lane(client):
        threads.submit(client.decide, Deposit("first"))
        time.sleep(0.2)

    refused = limit_threads(2)
    with ThreadPoolExecutor() as threads:
        check_both_clients("https://screening.example", before=occupy_the_only_lane)

    assert refused


def test_more_calls_than_lanes_all_end_at_the_deadline(hung_lookups, quiet):
    async def main():
        async with AsyncClient("https://screening.example", KEY, timeout=TIMEOUT) as client:
            return await asyncio.gather(*map(client.decide, deposits(300)))

    decisions = asyncio.run(main())

    assert set(rows(decisions)) == {TIMED_OUT}
    assert max(decision.elapsed for decision in decisions) < LIMIT

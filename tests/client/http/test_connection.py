"""A connection that went stale, or is slow to open, is no reason to hold a deposit."""

import asyncio
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from foreshock import AsyncClient, Client, Deposit
from tests.client.calls import CREDITED, REJECTED, TIMED_OUT, deposits, open_connections, rows
from tests.client.service import (
    Service,
    anonymous,
    dropping_connects,
    echoing,
    failing,
    hang,
    hang_up,
    reset,
    tunnel,
)
from tests.support import DEPOSIT, KEY, URL, eventually, require, row
from tests.support.wire import Peer, relay, response, serve, tls_pair

STALE = {
    "reset": reset,
    "closed": hang_up,
    "408": failing(408, Connection="close"),
    "408, kept open": failing(408),
    "unnamed 200": anonymous,
    "another's 200": lambda request: response({"verdict": "CREDIT", "deposit_ref": "other"}),
}


def go_stale(service, how, otherwise=echoing):
    """From now on, the connections that are open answer with `how`."""
    old = {request.connection for request in service.requests}
    service.answer = lambda request: (how if request.connection in old else otherwise)(request)


@pytest.mark.parametrize("how", STALE.values(), ids=STALE)
def test_a_stale_connection_costs_one_more_request_and_no_hold(service, either_client, how):
    with either_client(service.url, KEY, max_attempts=1) as client:
        client.decide(Deposit("warm"))
        go_stale(service, how)
        decision = client.decide(DEPOSIT)

    first, second = service.sent(DEPOSIT.deposit_ref)
    assert (row(decision), decision.attempts) == (CREDITED, 2)
    assert (second.key, second.body, second.reused) == (first.key, first.body, False)


@pytest.mark.parametrize("route", ["http", "https", "proxy"])
def test_the_first_stale_connection_drops_the_other_idle_ones(route):
    tls, trust = (None, None) if route == "http" else tls_pair()
    with Service(tls=tls) as service, serve(tunnel) as proxy:
        through = proxy.url if route == "proxy" else None
        with Client(service.url, KEY, ssl_context=trust, proxy=through) as client:
            open_connections(client, service, 16)
            go_stale(service, reset)
            decisions = list(map(client.decide, deposits(20)))

    assert rows(decisions) == [CREDITED] * 20
    assert [decision.attempts for decision in decisions] == [2] + [1] * 19


def test_sending_again_does_not_use_up_max_attempts(service):
    def fail_once(request):
        return response({}, 500) if len(service.sent("good")) == 2 else echoing(request)

    with Client(service.url, KEY, max_attempts=2) as client:
        client.decide(Deposit("warm"))
        go_stale(service, reset, otherwise=fail_once)
        decision = client.decide(Deposit("good"))

    assert (row(decision), decision.attempts) == (CREDITED, 3)


@pytest.mark.parametrize("max_attempts", [1, 3])
@pytest.mark.parametrize(
    ("how", "held"), [(reset, "HOLD CONNECTION RETRY"), (failing(408), "HOLD BAD_STATUS RETRY")]
)
def test_a_call_gets_one_free_request_at_most(service, how, held, max_attempts):
    with Client(service.url, KEY, max_attempts=max_attempts) as client:
        open_connections(client, service, 4)
        service.answer = how
        decision = client.decide(Deposit("good"))

    assert row(decision) == held
    assert 2 <= decision.attempts == len(service.sent("good")) <= max_attempts + 1


@pytest.mark.parametrize("how", [reset, failing(408)], ids=["reset", "408"])
def test_a_new_connection_that_fails_is_not_stale(service, how):
    service.answer = how
    with Client(service.url, KEY, max_attempts=1) as client:
        assert client.decide(DEPOSIT).attempts == len(service.requests) == 1


def test_a_connection_that_the_service_closed_while_idle_is_replaced(service):
    with Client(service.url, KEY, max_attempts=1) as client:
        client.decide(Deposit("warm"))
        service.requests[0].peer.socket.shutdown(socket.SHUT_RDWR)
        eventually(lambda: not service.open)
        assert row(client.decide(Deposit("bad"))) == REJECTED


def test_a_cancelled_call_is_not_sent_again_and_drops_no_other_connection(service):
    async def main():
        async with AsyncClient(service.url, KEY, timeout=30) as client:
            everyone = threading.Barrier(2, timeout=20)
            service.answer = lambda request: (everyone.wait(), echoing(request))[1]
            await asyncio.gather(*map(client.decide, deposits(2)))
            service.answer = echoing
            call = asyncio.create_task(client.decide(Deposit("hang")))
            await asyncio.to_thread(eventually, lambda: service.sent("hang"))
            call.cancel()
            await asyncio.to_thread(eventually, lambda: len(service.open) < 2)
            await asyncio.sleep(0.2)  # Time for a second request to arrive, if there were one.
            return await client.decide(Deposit("bad"))

    assert row(asyncio.run(main())) == REJECTED
    assert (len(service.sent("hang")), service.accepted) == (1, 2)


def test_degraded_coverage_on_a_discarded_200_is_reported(service, either_client):
    reported = []

    def report(deposit, decision):
        reported.append(deposit.deposit_ref)

    with either_client(service.url, KEY, on_coverage_degraded=report) as client:
        client.decide(Deposit("warm"))
        go_stale(service, lambda request: anonymous(request, Foreshock_Coverage_Health="degraded"))
        decision = client.decide(Deposit("good"))

    assert (row(decision), decision.attempts, reported) == (CREDITED, 2, ["good"])


@pytest.mark.parametrize(("idle", "connections"), [(12, 1), (45, 1), (55, 3)])
def test_an_idle_connection_lasts_50_seconds(service, skip_ahead, idle, connections):
    with Client(service.url, KEY) as client:
        for deposit in deposits(3):
            decision = client.decide(deposit)
            assert (row(decision), decision.attempts) == (CREDITED, 1)
            skip_ahead(idle)

    assert service.accepted == connections


def test_a_middlebox_that_went_silent_costs_one_hold(service):
    with Client(service.url, KEY, timeout=2) as client:
        open_connections(client, service, 4)
        go_stale(service, hang)
        assert rows(map(client.decide, deposits(4))) == [TIMED_OUT] + [CREDITED] * 3


def test_one_call_that_hangs_among_answers_drops_no_other_connection(service):
    with Client(service.url, KEY, timeout=2) as client, ThreadPoolExecutor() as threads:
        open_connections(client, service, 2)
        hung = threads.submit(client.decide, Deposit("hang"))
        eventually(lambda: service.sent("hang"))
        decisions = [client.decide(Deposit("during")), hung.result(), client.decide(DEPOSIT)]

    assert rows(decisions) == [CREDITED, TIMED_OUT, CREDITED]
    assert service.accepted == 2


@pytest.fixture
def two_addresses(monkeypatch):
    """Every host is at 127.0.0.2 first, and then at 127.0.0.1."""
    try:
        socket.create_server(("127.0.0.2", 0)).close()
    except OSError:
        require(False, "no 127.0.0.2: on macOS, run `sudo ifconfig lo0 alias 127.0.0.2`")
    real = socket.getaddrinfo

    def getaddrinfo(host, *args, **options):
        addresses = [host] if host.startswith("127.") else ["127.0.0.2", "127.0.0.1"]
        return [found for address in addresses for found in real(address, *args, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)


def test_a_dead_address_costs_a_third_of_the_timeout(two_addresses):
    tls, trust = tls_pair("screening.example")
    with Service(tls=tls) as service, dropping_connects("127.0.0.2", service.port):
        url = f"https://screening.example:{service.port}"
        with Client(url, KEY, ssl_context=trust, timeout=6, max_attempts=1) as client:
            decision = client.decide(DEPOSIT)

    assert (row(decision), decision.attempts) == (CREDITED, 1)
    assert 1.9 < decision.elapsed < 3.9


def test_a_handshake_may_take_more_than_a_third_of_the_timeout():
    def slow_to_start(peer):
        time.sleep(2.2)
        with socket.create_connection(("127.0.0.1", service.port)) as upstream:
            relay(peer.socket, upstream)

    tls, trust = tls_pair()
    with Service(tls=tls) as service, serve(slow_to_start) as far_away:
        url = f"https://127.0.0.1:{far_away.port}"
        with Client(url, KEY, ssl_context=trust, timeout=6, max_attempts=1) as client:
            decision = client.decide(DEPOSIT)

    assert (row(decision), decision.attempts, len(service.requests)) == (CREDITED, 1, 1)


def test_a_lone_address_may_take_more_than_a_third_of_the_timeout():
    with dropping_connects() as listener, ThreadPoolExecutor() as threads:
        port = listener.getsockname()[1]
        with Client(f"http://127.0.0.1:{port}", KEY, timeout=6, max_attempts=1) as client:
            call = threads.submit(client.decide, DEPOSIT)
            time.sleep(2.2)
            listener.accept()[0].close()  # Now there is room for the kernel's next attempt.
            listener.settimeout(20)
            with listener.accept()[0] as connection:
                connection.recv(65536)
                connection.sendall(response())
                decision = call.result()

    assert (row(decision), decision.attempts) == (CREDITED, 1)


def test_attempts_is_0_where_no_request_left_for_the_service(either_client):
    def refuse_to_tunnel(peer):
        peer.request()
        peer.send(response({}, 403))

    with serve(refuse_to_tunnel) as proxy, either_client(URL, KEY, proxy=proxy.url) as client:
        refused = client.decide(DEPOSIT)
    with serve(Peer.wait_for_hang_up) as no_handshake:
        with either_client(f"https://127.0.0.1:{no_handshake.port}", KEY, timeout=0.2) as client:
            hung = client.decide(DEPOSIT)

    assert (row(refused), refused.attempts, proxy.accepted) == ("HOLD CONNECTION RETRY", 0, 2)
    assert (row(hung), hung.attempts) == (TIMED_OUT, 0)


def test_attempts_counts_a_request_that_was_never_answered(service, either_client):
    with either_client(service.url, KEY, timeout=1.5) as client:
        decision = client.decide(Deposit("hang"))

    assert (row(decision), decision.attempts, len(service.requests)) == (TIMED_OUT, 1, 1)

"""The deadline, and the isolation of one call from every other."""

import asyncio
import errno
import gzip
import json
import signal
import socket
import ssl
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from foreshock import AsyncClient, Client, Deposit, Verdict
from foreshock._http import connection, pool
from tests.client.calls import within
from tests.support import DEPOSIT, KEY, eventually, row, run_python
from tests.support.wire import Peer, always, response, serve, tls_pair

TIMEOUT = "HOLD TIMEOUT RETRY"


def by_ref(peer):
    """Answers without echoing deposit_ref, so only the transport keeps verdicts apart."""
    while peer.request():
        ref = json.loads(peer.body)["deposit_ref"]
        if ref == "hang":
            return peer.wait_for_hang_up()
        peer.send(response({"verdict": "REJECT" if "bad" in ref else "CREDIT", "pool": ref}))
    return None


def dripping(first, drip):
    def script(peer):
        peer.request()
        peer.send(first)
        for _ in range(600):
            time.sleep(0.1)
            peer.send(drip)

    return script


@pytest.fixture
def hung_lookup(monkeypatch):
    """Look-ups wait until the event is set."""
    real, release = socket.getaddrinfo, threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args: release.wait(60) and real(*args))
    yield release
    release.set()


@pytest.mark.parametrize(
    ("script", "scheme"),
    [
        (Peer.wait_for_hang_up, "https"),
        (dripping(b"HTTP/1.1 200 OK\r\nX: ", b"x"), "http"),
        (dripping(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n", b" "), "http"),
        (dripping(b'HTTP/1.0 200 OK\r\n\r\n{"verdict":"CREDIT"}', b" "), "http"),
        (dripping(b"", b"HTTP/1.1 103 Early Hints\r\n\r\n"), "http"),
    ],
    ids=["handshake", "headers", "body", "body with no length", "103s"],
)
def test_the_deadline_holds_and_the_connection_is_dropped(script, scheme):
    with serve(script) as server:
        with Client(f"{scheme}://127.0.0.1:{server.port}", KEY, timeout=2) as client:
            decision = client.decide(DEPOSIT)
            eventually(lambda: server.accepted and not server.open)

    assert row(decision) == TIMEOUT
    assert 2 <= decision.elapsed < 3.8


def test_the_deadline_holds_for_a_hung_lookup_and_nothing_is_sent_late(hung_lookup):
    requests = []
    with serve(lambda peer: requests.append(peer.request())) as server:
        with Client(server.url, KEY, timeout=2) as client:
            decision = client.decide(DEPOSIT)
            hung_lookup.set()
            assert eventually(lambda: requests) == [False]

    assert row(decision) == TIMEOUT
    assert decision.elapsed < 3.8


def test_a_call_with_no_time_at_all_sends_nothing(sandbox):
    client = sandbox.client(timeout=1e-9)
    assert row(client.decide(DEPOSIT)) == TIMEOUT
    client.close()
    eventually(lambda: not client._lanes.pool._lanes)
    assert sandbox.requests == []


def test_a_late_answer_reaches_no_other_call():
    second_call = threading.Event()

    def script(peer):
        if server.accepted > 1:
            second_call.set()
            return by_ref(peer)
        peer.request()
        second_call.wait(20)
        return peer.send(response())

    with serve(script) as server, Client(server.url, KEY, timeout=2) as client:
        assert row(client.decide(Deposit("good"))) == TIMEOUT
        assert client.decide(Deposit("bad")).verdict is Verdict.REJECT


@pytest.mark.parametrize("secure", [False, True])
def test_a_credit_sent_twice_does_not_answer_the_next_deposit(secure):
    def script(peer):
        if server.accepted > 1:
            return by_ref(peer)
        peer.request()
        peer.send(response() * 2)
        return peer.wait_for_hang_up()

    tls, trust = tls_pair() if secure else (None, None)
    with serve(script, tls) as server, Client(server.url, KEY, ssl_context=trust) as client:
        assert client.decide(Deposit("good")).verdict is Verdict.CREDIT
        assert client.decide(Deposit("bad")).verdict is Verdict.REJECT


@pytest.mark.parametrize("first", [{}, {"deposit_ref": "good"}], ids=["no echo", "echo"])
def test_a_stray_credit_that_ends_after_the_next_request_does_not_answer_it(first):
    def script(peer):
        if server.accepted > 1:
            return by_ref(peer)
        peer.request()
        peer.send(response({"verdict": "CREDIT"} | first) + response()[:9])
        peer.request()
        return peer.send(response()[9:])

    with serve(script) as server, Client(server.url, KEY) as client:
        assert client.decide(Deposit("good")).verdict is Verdict.CREDIT
        assert row(client.decide(Deposit("bad"))) == "REJECT None ROUTE"


@pytest.mark.parametrize(
    ("reply", "cause", "connections"),
    [
        (response({"verdict": "CREDIT", "deposit_ref": DEPOSIT.deposit_ref}), None, 1),
        (response(), None, 3),
        (response(status=400), "BAD_STATUS", 1),
        (response(Connection="close"), None, 3),
        (response(b"{"), "MALFORMED", 3),
        (response({"verdict": "CREDIT", "deposit_ref": "other"}), "MALFORMED", 3),
        (response(b" " * 2**21, 400), "BAD_STATUS", 3),
        (b"SSH-2.0-OpenSSH\r\n\r\n", "CONNECTION", 3),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_connection_is_reused_only_after_a_sound_answer(reply, cause, connections):
    with serve(always(reply)) as server, Client(server.url, KEY, max_attempts=1) as client:
        assert [client.decide(DEPOSIT).cause for _ in range(3)] == [cause] * 3
        assert server.accepted == connections
        eventually(lambda: len(server.open) <= 1)


def test_a_compressed_body_is_not_unpacked():
    reply = response(gzip.compress(b'{"verdict":"CREDIT"}' + b" " * 500), Content_Encoding="gzip")
    with serve(always(reply)) as server, Client(server.url, KEY) as client:
        record = client.decide(DEPOSIT).to_dict()

    assert record["cause"] == "MALFORMED"
    assert record["response_excerpt"].startswith("\x1f")


def test_an_endless_body_is_not_read_past_the_limit():
    def script(peer):
        peer.request()
        peer.send(b"HTTP/1.1 200 OK\r\n\r\n")
        for _ in range(2**20):
            peer.send(b" " * 65536)

    with serve(script) as server, Client(server.url, KEY, timeout=20) as client:
        assert row(client.decide(DEPOSIT)) == "HOLD MALFORMED RETRY"


def test_64_threads_each_get_only_their_own_verdicts():
    refs = [f"{'bad' if n % 2 else 'good'}-{n}" for n in range(640)]
    with serve(by_ref) as server, Client(server.url, KEY, timeout=60) as client:
        with ThreadPoolExecutor(64) as threads:
            decisions = list(threads.map(client.decide, map(Deposit, refs)))

    assert [(d.pool, d.verdict) for d in decisions] == [
        (ref, "REJECT" if "bad" in ref else "CREDIT") for ref in refs
    ]


def test_parent_and_child_each_get_their_own_verdicts_on_their_own_connections():
    source = """
        import os, ssl, sys
        from foreshock import Client, Deposit

        trust = ssl.create_default_context(cadata=sys.argv[2])
        client = Client(sys.argv[1], "key", ssl_context=trust, max_attempts=1, timeout=30)
        client.decide(Deposit("warm"))
        for _ in range(10):
            pid = os.fork()
            ref, verdict = ("good", "CREDIT") if pid else ("bad", "REJECT")
            for _ in range(5):
                decision = client.decide(Deposit(ref))
                assert (decision.verdict, decision.pool) == (verdict, ref), decision
            if not pid:
                client.close()
                sys.exit()
            assert os.waitpid(pid, 0)[1] == 0
    """
    tls, trust = tls_pair()
    ca = ssl.DER_cert_to_PEM_cert(trust.get_ca_certs(True)[0])
    with serve(by_ref, tls) as server:
        run_python(source, server.url, ca)

    assert server.accepted == 101


def test_a_response_that_is_read_in_a_forked_child_does_not_count(monkeypatch):
    def script(peer):
        peer.request()
        monkeypatch.setattr(connection, "os", SimpleNamespace(getpid=lambda: -1))
        peer.send(response())

    with serve(script) as server, Client(server.url, KEY, max_attempts=1) as client:
        decision = client.decide(DEPOSIT)

    assert row(decision) == "HOLD CONNECTION RETRY"
    assert "forked" in decision.detail


@pytest.mark.slow
def test_a_thousand_timeouts_leave_no_thread_or_socket():
    source = """
        import os, sys, threading, time
        from concurrent.futures import ThreadPoolExecutor
        import foreshock._throttle
        from foreshock import Client, Deposit
        from tests.client.calls import within

        foreshock._throttle.FAILURES_TO_OPEN = 10**6  # So that every call is sent.
        in_use = lambda: (threading.active_count(), len(os.listdir("/dev/fd")))
        client = Client(sys.argv[1], "key", timeout=0.5)
        before = in_use()
        with ThreadPoolExecutor(125) as threads:
            causes = [d.cause for d in threads.map(client.decide, [Deposit("hang")] * 1000)]
        give_up = time.monotonic() + 20
        while in_use() != before and time.monotonic() < give_up:
            time.sleep(0.05)
        print(causes.count("TIMEOUT"), in_use() == before, end=" ")
        with within(20):
            print(client.decide(Deposit("d")).verdict)
    """
    with serve(by_ref) as server:
        assert run_python(source, server.url) == "1000 True CREDIT"


def test_the_interpreter_exits_with_a_call_hung():
    source = """
        import socket, threading
        from foreshock import Client, Deposit

        hung = threading.Event()
        socket.getaddrinfo = lambda *args: (hung.set(), threading.Event().wait())
        client = Client("https://screening.example", "key", timeout=3600)
        threading.Thread(target=client.decide, args=[Deposit("d")], daemon=True).start()
        print(hung.wait())
    """
    assert run_python(source) == "True"


def test_the_interpreter_exits_after_an_async_lookup_hung():
    source = """
        import asyncio, socket, threading
        from foreshock import AsyncClient, Deposit

        socket.getaddrinfo = lambda *args: threading.Event().wait()
        client = AsyncClient("https://screening.example", "key", timeout=0.1)
        print(asyncio.run(client.decide(Deposit("d"))).cause)
    """
    assert run_python(source) == "TIMEOUT"


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError, RuntimeError])
def test_a_signal_handlers_exception_propagates_and_drops_the_connection(error):
    def interrupt(*args):
        raise error

    def script(peer):
        peer.request()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        peer.wait_for_hang_up()

    previous = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with serve(script) as server, Client(server.url, KEY, timeout=60) as client:
            with pytest.raises(error):
                client.decide(DEPOSIT)
            eventually(lambda: not server.open)
    finally:
        signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize("text", ["can't start new thread", "time limit"])
@pytest.mark.parametrize("start", ["threading.Thread.start", "_thread.start_new_thread"])
def test_a_lane_that_cannot_start_frees_its_place(sandbox, monkeypatch, start, text):
    def refuse(*args):
        raise RuntimeError(text)

    monkeypatch.setattr(pool, "MAX_LANES", 1)
    client = sandbox.client()
    with monkeypatch.context() as patch:
        patch.setattr(start, refuse)
        if text == "time limit" and start.startswith("_thread"):  # Only that runs in the caller.
            with pytest.raises(RuntimeError, match=text):
                client.decide(DEPOSIT)
        else:
            assert row(client.decide(DEPOSIT)) == "HOLD CONNECTION RETRY"

    assert client.decide(DEPOSIT).verdict is Verdict.CREDIT


def test_a_cancelled_call_is_not_queued_again_for_a_descriptor(sandbox, monkeypatch):
    looking, cancelled = threading.Event(), threading.Event()

    def refuse_late(*args):
        looking.set()
        cancelled.wait(20)
        raise OSError(errno.EMFILE, "Too many open files")

    async def main(client):
        with monkeypatch.context() as patch:
            patch.setattr(socket, "getaddrinfo", refuse_late)
            call = asyncio.create_task(client.decide(Deposit("cancelled")))
            await asyncio.to_thread(looking.wait, 20)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        return await client.decide(Deposit("next"))  # Its lane could then take the other.

    client = sandbox.async_client(timeout=60)
    assert asyncio.run(main(client)).verdict is Verdict.CREDIT
    cancelled.set()

    eventually(lambda: len(client._lanes.pool._lanes) == len(client._lanes.pool._idle) == 1)
    client._lanes.close()
    eventually(lambda: not client._lanes.pool._lanes)
    assert [request.deposit_ref for request in sandbox.requests] == ["next"]


def test_a_transport_that_cannot_be_made_holds(sandbox, monkeypatch):
    client = sandbox.client()
    monkeypatch.setitem(sys.modules, "httpcore", None)

    assert row(client.decide(DEPOSIT)) == "HOLD INTERNAL ALERT"
    monkeypatch.undo()
    assert client.decide(DEPOSIT).verdict is Verdict.CREDIT


def test_at_the_cap_callers_queue_for_a_lane(monkeypatch):
    monkeypatch.setattr(pool, "MAX_LANES", 2)
    with serve(by_ref) as server, Client(server.url, KEY, timeout=60) as client:
        with ThreadPoolExecutor(16) as threads:
            decisions = list(threads.map(client.decide, [Deposit(f"d{n}") for n in range(100)]))

    assert [decision.pool for decision in decisions] == [f"d{n}" for n in range(100)]


def test_a_retired_lane_counts_until_its_thread_ends(sandbox, monkeypatch, hung_lookup):
    monkeypatch.setattr(pool, "MAX_LANES", 1)
    client = sandbox.client(timeout=1)

    assert [row(client.decide(Deposit(ref))) for ref in "ab"] == [TIMEOUT] * 2
    assert len(client._lanes.pool._lanes) == 1
    threading.Timer(0.1, hung_lookup.set).start()
    with within(20):
        assert client.decide(Deposit("c")).verdict is Verdict.CREDIT
    assert [request.deposit_ref for request in sandbox.requests] == ["c"]


@pytest.mark.parametrize("ending", ["close", "garbage", "idle"])
def test_lanes_end_with_their_client_or_their_use(monkeypatch, ending):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.05 if ending == "idle" else 600)
    with serve(by_ref) as server:
        client = Client(server.url, KEY)
        assert client.decide(DEPOSIT).verdict is Verdict.CREDIT
        live = client._lanes.pool._lanes
        if ending == "close":
            client.close()
        elif ending == "garbage":
            del client
        eventually(lambda: not live and not server.open)


def test_a_job_that_comes_as_its_lane_goes_idle_is_not_lost(monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.3)

    async def main(url):
        async with AsyncClient(url, KEY) as client:
            await client.decide(DEPOSIT)
            with client._lanes.pool._lock:  # The lane's wait runs out, and it stops at this lock.
                time.sleep(0.5)
                call = asyncio.create_task(client.decide(DEPOSIT))
                await asyncio.sleep(0)
            return await call

    with serve(by_ref) as server:
        assert asyncio.run(main(server.url)).verdict is Verdict.CREDIT


def test_a_request_under_way_outlives_close():
    def script(peer):
        peer.request()
        client.close()
        peer.send(response())
        peer.wait_for_hang_up()

    with serve(script) as server:
        client = Client(server.url, KEY)
        assert client.decide(DEPOSIT).verdict is Verdict.CREDIT
        eventually(lambda: not server.open)


def test_cancellation_propagates_and_drops_the_connection():
    async def main(server):
        async with AsyncClient(server.url, KEY, timeout=60) as client:
            call = asyncio.create_task(client.decide(Deposit("hang")))
            await asyncio.to_thread(eventually, lambda: server.open)
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
            eventually(lambda: not server.open)
            return await client.decide(Deposit("bad"))

    with serve(by_ref) as server:
        assert asyncio.run(main(server)).verdict is Verdict.REJECT


@pytest.mark.parametrize(("ref", "timeout", "cause"), [("hang", 3, "TIMEOUT"), ("d{}", 60, None)])
def test_500_async_calls_at_once_keep_their_deadline(ref, timeout, cause):
    refs = [ref.format(n) for n in range(500)]

    async def main(url):
        async with AsyncClient(url, KEY, timeout=timeout) as client:
            return await asyncio.gather(*map(client.decide, map(Deposit, refs)))

    with serve(by_ref) as server:
        decisions = asyncio.run(main(server.url))

    assert {decision.cause for decision in decisions} == {cause}
    assert max(decision.elapsed for decision in decisions) < timeout * 1.9
    assert cause or [decision.pool for decision in decisions] == refs

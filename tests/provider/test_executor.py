"""At most once, through races, kills and a lost database."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from foreshock.provider import StoreError
from foreshock.provider.executor import MAX_HANDLERS, Executor
from foreshock.provider.store import Store
from tests.support import eventually
from tests.support.provider import AUTH, LONG_WAIT, NEVER, TOKEN, UNKNOWN, gist, on_sqlite_only


def test_a_recorded_outcome_is_replayed_byte_for_byte(providers):
    provider = providers.start()
    for key, expected in (("work", "200 SUCCEEDED"), ("fail", "503 DEFINED_FAILURE OUT_OF_STOCK")):
        assert gist(provider.reconcile(key)) == NEVER
        first, again = provider.execute(key, do=key), provider.execute(key, do=key)
        stored = providers.rows()

        assert gist(first) == expected
        assert gist(provider.execute(key, do="other")).startswith("409 DEFINED_FAILURE")
        assert first.content == again.content == provider.reconcile(key).content
        assert first.headers["X-Request-ID"] != again.headers["X-Request-ID"]
        assert providers.rows() == stored
    assert providers.runs() == ["work", "fail"]


def test_the_fingerprint_is_of_the_payloads_raw_bytes(providers):
    provider = providers.start()

    def execute(body):
        headers = AUTH | {"Idempotency-Key": "k", "Content-Type": "Application/JSON; charset=utf-8"}
        return provider.http.post("/v1/executions", content=body, headers=headers)

    first = execute(rb'{"payload":{"a":1.100000000000000001,"b":"}:\ud800"}}')
    same = execute(rb' { "p\u0061yload" :  {"a":1.100000000000000001,"b":"}:\ud800"} } ')
    spaced = execute(rb'{"payload":{"a": 1.100000000000000001,"b":"}:\ud800"}}')

    assert rb'"result":{"echo":{"a":1.100000000000000001,"b":"}:\ud800"}}' in first.content
    assert (same.content, spaced.status_code) == (first.content, 409)


@on_sqlite_only
def test_a_key_is_found_although_its_header_lost_the_spaces_around_it(providers):
    provider = providers.start()
    with provider.calling(" k ") as caller:
        assert caller.getresponse().status == 200

    assert gist(provider.reconcile(" k ")) == "200 SUCCEEDED"


@on_sqlite_only
def test_a_key_that_was_stored_with_its_trailing_space_is_found(providers):
    provider = providers.start()
    with closing(Store(providers.database_url, create=False)) as store:
        assert store.accept("k ", b'{"a":1}', None, threading.Event())

    assert [gist(provider.reconcile(key)) for key in ("k ", " k ", "k")] == [
        UNKNOWN,
        UNKNOWN,
        NEVER,
    ]


@on_sqlite_only
def test_accepted_work_is_finished_although_its_caller_hangs_up(providers):
    provider = providers.start()
    with provider.calling("k", do="wait"):
        eventually(providers.runs)

    assert gist(provider.reconcile("k")) == UNKNOWN
    providers.release_handlers()
    assert provider.await_outcome("k") == "200 SUCCEEDED"


def test_anything_unforeseen_is_unknown_and_never_runs_again(providers):
    provider = providers.start()
    cases = {do: {"do": do} for do in ("raise", "exit", "fail badly")}
    for what in ("list", "set", "bytes", "nan", "huge", "twins"):
        cases[what] = {"do": "return", "what": what}

    for key, payload in cases.items():
        answers = [provider.execute(key, **payload) for _ in range(2)] + [provider.reconcile(key)]
        assert list(map(gist, answers)) == [UNKNOWN] * 3, key

    assert providers.runs() == list(cases)
    assert "OSError: [redacted] leaked" in provider.log.read_text()
    assert TOKEN not in provider.log.read_text()


def test_50_requests_over_two_processes_run_the_handler_once(providers):
    pair = [provider.connect() for provider in (providers.launch(), providers.launch())]

    with ThreadPoolExecutor(50) as threads:
        calls = [threads.submit(pair[n % 2].execute, "k", do="wait") for n in range(50)]
        eventually(lambda: sum(call.done() for call in calls) >= 49)
        providers.release_handlers()

    assert sorted(gist(call.result()) for call in calls) == ["200 SUCCEEDED"] + [UNKNOWN] * 49
    assert providers.runs() == ["k"]


@pytest.mark.parametrize(
    ("key", "runs", "truth"),
    [
        ("die-after-marker", 0, UNKNOWN),
        ("die-in-handler", 1, UNKNOWN),
        ("die-after-outcome", 1, "200 SUCCEEDED"),
    ],
)
def test_after_a_sigkill_reconciliation_tells_the_truth(providers, key, runs, truth):
    doomed = providers.start()
    with pytest.raises(httpx.TransportError):
        doomed.execute(key)
    assert doomed.process.wait() == -9

    restarted = providers.start()

    assert gist(restarted.reconcile(key)) == gist(restarted.execute(key)) == truth
    assert providers.runs() == [key] * runs


def test_with_the_database_down_nothing_runs_and_nothing_is_claimed(providers):
    with providers.fragile() as outage, ThreadPoolExecutor(1) as thread:
        provider = providers.start()
        provider.execute("before")
        under_way = thread.submit(provider.execute, "under way", do="wait")
        eventually(lambda: "under way" in providers.runs())

        with outage():
            providers.release_handlers()
            assert gist(under_way.result()) == UNKNOWN
            assert provider.http.get("/health/ready").status_code == 503
            assert provider.http.get("/health/live").status_code == 200
            for key in ("before", "new"):
                assert gist(provider.execute(key)) == gist(provider.reconcile(key)) == UNKNOWN
            assert providers.runs() == ["before", "under way"]

        eventually(lambda: provider.http.get("/health/ready").is_success)
        eventually(lambda: gist(provider.reconcile("under way")) == "200 SUCCEEDED")
        assert gist(provider.reconcile("new")) == NEVER
        assert gist(provider.execute("new")) == gist(provider.execute("before")) == "200 SUCCEEDED"
        assert providers.runs() == ["before", "under way", "new"]


@pytest.mark.parametrize("fate", ["lost", "late"])
def test_a_marker_whose_commit_has_no_answer_is_unknown_and_runs_nothing(
    database_url, monkeypatch, fate
):
    runs, store, over = [], Store(database_url, create=True), threading.Event()
    marker = store.accept("k", b'{"a":1}', None, caller_gone=threading.Event())

    def accept(*args):
        if fate == "lost":
            raise StoreError("the connection dropped")
        over.wait(60)
        return marker

    monkeypatch.setattr(store, "accept", accept)
    monkeypatch.setattr("foreshock.provider.database.TIMEOUT", 0.1)
    with closing(Executor(lambda payload, key: runs.append(key), store, TOKEN)) as executor:
        envelope = asyncio.run(executor.execute("k", b'{"a":1}', threading.Event()))
        over.set()
        monkeypatch.setattr("foreshock.provider.database.TIMEOUT", LONG_WAIT)
        assert store.find("k").outcome is None

    assert (envelope.status, runs) == (202, [])


def test_a_handler_does_not_start_on_a_lease_that_could_end_under_it(database_url):
    runs, store = [], Store(database_url, create=True)
    with closing(Executor(max, store, TOKEN, lease=600)) as executor:
        nearly_over = store.accept("k", b"{}", 200, caller_gone=threading.Event())

        envelope = executor.run(lambda payload, key: runs.append(key), nearly_over, "handler")

    assert (envelope.status, runs) == (202, [])


@pytest.mark.slow
def test_slow_handlers_stall_neither_health_nor_reconciliation(providers):
    provider = providers.start()
    with ThreadPoolExecutor(MAX_HANDLERS + 5) as threads:
        calls = [
            threads.submit(provider.execute, f"k{n}", do="wait") for n in range(MAX_HANDLERS + 5)
        ]
        eventually(lambda: len(providers.runs()) == MAX_HANDLERS)

        health = [provider.http.get(f"/health/{name}").status_code for name in ("live", "ready")]
        assert (health, gist(provider.reconcile(providers.runs()[0]))) == ([200, 200], UNKNOWN)
        assert not any(call.done() for call in calls)
        providers.release_handlers()

    assert {gist(call.result()) for call in calls} == {"200 SUCCEEDED"}

"""How the results of calls that run at once are taken. Each call ends when a test lets it."""

import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from foreshock.gate._work import threads
from tests.gate.service import LONG


@pytest.fixture
def clock(monkeypatch):
    stopped = SimpleNamespace(now=0.0)
    monkeypatch.setattr(threads, "time", SimpleNamespace(monotonic=lambda: stopped.now))
    return stopped


@pytest.fixture
def may_end():
    return {name: threading.Event() for name in "ab"}


@pytest.fixture
def calls(may_end, clock, monkeypatch):
    def decide(name):
        assert may_end[name].wait(LONG)
        return name.upper()

    monkeypatch.setattr(threads, "_GATHER_SECONDS", LONG)
    store = SimpleNamespace(leave_thread=lambda: None)
    with closing(threads.CallThreads(decide, store, longest=10 * LONG)) as opened:
        yield opened
        for event in may_end.values():
            event.set()


def test_while_all_calls_are_busy_their_results_are_gathered(calls, may_end, monkeypatch):
    monkeypatch.setattr(threads, "MAX_CALLS", 2)
    calls.start("a")
    calls.start("b")
    may_end["a"].set()
    threading.Timer(0.1, may_end["b"].set).start()

    assert dict(calls.take(LONG)) == {"a": "A", "b": "B"}


@pytest.mark.parametrize(("most", "now"), [(3, 0), (2, LONG)], ids=["a call is free", "it is late"])
def test_otherwise_a_result_waits_for_no_other(calls, may_end, clock, monkeypatch, most, now):
    monkeypatch.setattr(threads, "MAX_CALLS", most)
    calls.start("a")
    calls.start("b")
    may_end["a"].set()
    clock.now = now
    ending = threading.Timer(10, may_end["b"].set)
    ending.start()

    assert calls.take(LONG) == [("a", "A")]
    ending.cancel()


def test_the_result_of_a_call_that_was_given_up_is_dropped(calls, may_end, clock):
    calls.start("a")
    clock.now = 11 * LONG
    ((_, error),) = calls.take(0)
    may_end["a"].set()

    assert isinstance(error, TimeoutError)
    assert calls.take(LONG) == []


def test_a_call_that_was_given_up_leaves_room_for_another(calls, may_end, clock, monkeypatch):
    monkeypatch.setattr(threads, "MAX_CALLS", 1)
    calls.start("a")
    clock.now = 11 * LONG
    calls.take(0)

    may_end["b"].set()
    calls.start("b")

    assert calls.take(10) == [("b", "B")]


@pytest.mark.parametrize("how", ["left open", "in a forked child", "running"])
def test_at_exit_only_a_sweep_that_this_process_left_open_is_closed(monkeypatch, how):
    def sweep():
        if how == "running":
            at_exit[0]()
        yield from "ab"

    at_exit, cases = [], sweep()
    with monkeypatch.context() as patch:
        patch.setattr(threads.weakref, "finalize", lambda _, close: at_exit.append(close))
        threads.close_at_exit(cases)
    next(cases)
    if how == "in a forked child":
        monkeypatch.setattr(threads, "os", SimpleNamespace(getpid=lambda: -1))
    if how != "running":
        at_exit[0]()

    assert list(cases) == ([] if how == "left open" else ["b"])

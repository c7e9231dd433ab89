"""A signal handler, such as a task's time limit, may raise at any line that the caller runs."""

import contextlib
import dis
import gc
import itertools
import linecache
import os
import sys
import threading

import pytest

import foreshock
from foreshock import Client, Deposit
from foreshock._http import pool
from tests.client.calls import CREDITED, REJECTED, within
from tests.support import KEY, eventually, row

PACKAGE = os.path.dirname(foreshock.__file__)
GOOD, BAD, HANG = Deposit("good"), Deposit("bad"), Deposit("hang")


class Signal(SystemExit):
    """What gunicorn's handler raises. Unlike an Exception, no guard may swallow it."""


def can_be_interrupted(frame, visited):
    """CPython runs no handler at a no-op, or between the end of a `with` block and its exit."""
    is_exit = (frame, frame.f_lineno) in visited and linecache.getline(
        frame.f_code.co_filename, frame.f_lineno
    ).lstrip().startswith("with ")
    visited.add((frame, frame.f_lineno))
    return not is_exit and frame.f_code.co_code[frame.f_lasti] != dis.opmap["NOP"]


@contextlib.contextmanager
def signal_at_line(number):
    """Raise Signal at that line of this thread's run through the package. Yield where it was."""
    lines, visited, struck = itertools.count(), set(), []

    def on_line(frame, event, argument):
        if event == "line" and can_be_interrupted(frame, visited) and next(lines) == number:
            struck.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
            raise Signal
        return on_line

    def on_call(frame, event, argument):
        if frame.f_code.co_filename.startswith(PACKAGE):
            return on_line
        called_by_us = frame.f_back.f_trace is on_line
        return on_line if called_by_us and frame.f_code.co_filename == threading.__file__ else None

    previous = sys.gettrace()
    gc.disable()  # It could run an earlier client's finalizer, where Python ignores exceptions.
    sys.settrace(on_call)
    try:
        yield struck
    finally:
        sys.settrace(previous)
        gc.enable()


@pytest.mark.parametrize(
    "call", ["starts a lane", "reuses a lane", pytest.param("times out", marks=pytest.mark.slow)]
)
def test_the_client_works_after_a_signal_at_each_line(
    service, either_client, quiet, monkeypatch, call
):
    monkeypatch.setattr(pool, "MAX_LANES", 1)  # So that one lost lane stops the client.
    for number in itertools.count():
        with either_client(service.url, KEY, timeout=10) as client:
            if call != "starts a lane":
                client.decide(GOOD)
            hurry = within(0.005) if call == "times out" else contextlib.nullcontext()
            raised = False
            try:
                with hurry, signal_at_line(number) as struck:
                    client.decide(HANG if call == "times out" else GOOD)
            except Signal:
                raised = True
            assert raised == bool(struck), struck
            assert [row(client.decide(BAD)), row(client.decide(GOOD))] == [REJECTED, CREDITED], (
                struck
            )
        if not struck:
            break

    assert number > 100, "the trace saw the call"
    eventually(lambda: not service.open)


def test_no_lane_is_lost_to_a_signal_while_idle_ones_are_dropped(service, monkeypatch):
    monkeypatch.setattr(pool, "MAX_LANES", 1)
    for number in itertools.count():
        with Client(service.url, KEY, timeout=10) as client:
            client.decide(GOOD)
            with contextlib.suppress(Signal), signal_at_line(number) as struck:
                client._lanes.pool.drop_idle()  # As a call does after a timeout.
            assert row(client.decide(GOOD)) == CREDITED, struck
        if not struck:
            break

    assert number > 10, "the trace saw the lane retire"


def test_a_signal_while_idle_lanes_are_dropped_reaches_the_caller(service, monkeypatch):
    def interrupted(lane):
        monkeypatch.undo()
        raise Signal

    with Client(service.url, KEY, timeout=10) as client:
        client.decide(GOOD)
        monkeypatch.setattr(pool._Lane, "retire", interrupted)
        with pytest.raises(Signal):
            client.close()
        eventually(lambda: not service.open)

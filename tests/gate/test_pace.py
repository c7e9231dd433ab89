"""The sweep's pace, on a clock that only the sweep's own waits and claims move."""

import threading
from types import SimpleNamespace

import pytest

from foreshock import NextStep
from foreshock.gate import _sweep
from tests.gate.service import LONG
from tests.support import eventually

DUE = SimpleNamespace(next_step=NextStep.RETRY)
CLEARED = SimpleNamespace(next_step=NextStep.NONE, cause=None, status_code=200)


@pytest.fixture
def run(monkeypatch):
    """Sweeps some holds, and returns when each was claimed. No answer comes before the last claim.

    `claim_takes(taken)` is how long the database needs for a claim.
    """

    def sweep(holds, per_second, claim_takes=lambda taken: 0):
        clock, times, all_claimed = SimpleNamespace(now=0.0), [], threading.Event()

        def claim(limit):
            count = min(limit, holds - len(times))
            times.extend([clock.now] * count)
            clock.now += claim_takes(len(times))
            if len(times) == holds:
                all_claimed.set()
            return [DUE] * count, len(times) < holds

        def take(results, wait, real=_sweep._take):
            clock.now += wait
            return real(results, wait if all_claimed.is_set() else 0)

        monkeypatch.setattr(_sweep, "time", SimpleNamespace(monotonic=lambda: clock.now))
        monkeypatch.setattr(_sweep, "_take", take)
        assert len(swept(claim, lambda: all_claimed.wait(LONG), per_second)) == holds
        return times

    return sweep


def swept(claim, wait_for_answer, per_second):
    def decide(row):
        assert wait_for_answer()
        return CLEARED

    sweep = _sweep.Sweep(claim=claim, decide=decide, record=lambda row, _: row, route=None)
    return list(sweep.run(per_second, 600, lambda: True))


def test_calls_start_evenly_however_long_their_answers_take(run):
    assert run(41, per_second=20) == pytest.approx([turn / 20 for turn in range(41)])


def test_a_slow_database_does_not_slow_the_pace(run):
    times = run(41, per_second=20, claim_takes=lambda taken: 0.11)

    assert 2 <= times[-1] < 2.2


def test_no_burst_follows_a_stall(run):
    times = run(41, per_second=20, claim_takes=lambda taken: 5 if taken == 1 else 0)

    assert max(map(times.count, times)) == 3
    assert times[-1] > 6.8


def test_none_starts_once_its_600_seconds_have_passed(monkeypatch):
    clock = SimpleNamespace(now=0.0)

    def claim(limit):
        clock.now += 250
        return [DUE], clock.now < 5000

    monkeypatch.setattr(_sweep, "time", SimpleNamespace(monotonic=lambda: clock.now))

    assert len(swept(claim, lambda: True, per_second=20)) == 3


def test_64_calls_run_at_once_and_no_more():
    claimed, started, answered, open_calls = [], [], [], []

    def claim(limit):
        rows = [DUE] * min(limit, 200 - len(claimed))
        claimed.extend(rows)
        open_calls.append(len(claimed) - len(answered))
        return rows, len(claimed) < 200

    def wait_for_answer():
        started.append(None)
        eventually(lambda: len(started) >= 64)
        answered.append(None)
        return True

    assert len(swept(claim, wait_for_answer, float("inf"))) == 200
    assert max(open_calls) == 64

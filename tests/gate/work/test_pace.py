"""The sweep's pace, on a clock that only the sweep's own waits and claims move."""

import itertools
import threading
from types import SimpleNamespace

import pytest

from foreshock import NextStep
from foreshock.gate._work import sweep as _sweep
from foreshock.gate._work import threads
from tests.gate.service import LONG
from tests.support import eventually

CREDITED = SimpleNamespace(next_step=NextStep.NONE, cause=None, status_code=200)
_refs = itertools.count()


def claims(count):
    rows = [SimpleNamespace(deposit_ref=next(_refs), hold_kind=None) for _ in range(count)]
    return [SimpleNamespace(row=row) for row in rows]


def swept(claim, wait_for_answer, per_second):
    def decide(claim):
        assert wait_for_answer()
        return CREDITED

    screener = SimpleNamespace(
        writer=SimpleNamespace(store=SimpleNamespace(leave_thread=lambda: None)),
        policy=SimpleNamespace(lease=10 * LONG),
        begin_sweep=lambda: 0,
        claim_due=lambda by, limit: claim(limit),
        decide=decide,
        record=lambda claim, decision, lock_waits: SimpleNamespace(new=claim.row),
        claim_again=lambda change: None,
    )
    options = {"per_second": per_second, "seconds": 600, "early": False}
    return list(_sweep.Sweep(screener, **options, should_continue=lambda: True).run())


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
            return claims(count), len(times) < holds

        def take(calls, wait, real=threads.CallThreads.take):
            clock.now += wait
            return real(calls, wait if all_claimed.is_set() else 0)

        monkeypatch.setattr(_sweep, "time", SimpleNamespace(monotonic=lambda: clock.now))
        monkeypatch.setattr(threads.CallThreads, "take", take)
        assert len(swept(claim, lambda: all_claimed.wait(LONG), per_second)) == holds
        return times

    return sweep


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
        return claims(1), clock.now < 5000

    monkeypatch.setattr(_sweep, "time", SimpleNamespace(monotonic=lambda: clock.now))

    assert len(swept(claim, lambda: True, per_second=20)) == 3


def test_64_calls_run_at_once_and_no_more():
    claimed, started, answered, open_calls = [], [], [], []

    def claim(limit):
        rows = claims(min(limit, 200 - len(claimed)))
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

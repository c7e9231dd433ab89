import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from foreshock.gate._commit import turns as _turns
from tests.gate.service import LONG


@pytest.mark.parametrize(
    ("conflicts", "lasts", "longest_wait", "waits"),
    [(1, LONG, LONG, True), (0, LONG, LONG, False), (1, 0, LONG, False), (1, LONG, 0.01, False)],
    ids=["after a conflict", "with none", "long after one", "behind a turn that is stuck"],
)
def test_a_thread_waits_for_another_only_soon_after_a_conflict(
    monkeypatch, conflicts, lasts, longest_wait, waits
):
    monkeypatch.setattr(_turns, "TAKE_TURNS_FOR", lasts)
    monkeypatch.setattr(_turns, "LONGEST_WAIT_FOR_A_TURN", longest_wait)
    turns = _turns.Turns()
    booked = threading.Event()

    def book():
        with turns.take():
            booked.set()

    if conflicts:
        turns.note_conflict()
    with ThreadPoolExecutor(1) as threads, turns.take():
        threads.submit(book)
        assert booked.wait(0.1 if waits else LONG / 10) is not waits
    assert booked.is_set()

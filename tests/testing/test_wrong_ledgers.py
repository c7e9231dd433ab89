"""The drill fails each wrong ledger, and says what it did."""

from collections import Counter

import pytest

from foreshock._throttle import CircuitBreaker, RateLimit
from foreshock.testing import runner
from foreshock.testing.stories import STORIES
from tests.testing.ledgers import run
from tests.testing.ledgers.wrong import WRONG


@pytest.fixture(autouse=True)
def _at_any_speed(monkeypatch):
    """A slow machine must not hide a bug, by ending a back-off or a second worker's turn."""
    for kind in (CircuitBreaker, RateLimit):
        monkeypatch.setattr(
            kind, "time_left", lambda self, now, real=kind.time_left: real(self, now - 600)
        )
    monkeypatch.setattr(runner, "_WAIT_FOR_SECOND_WORKER", 15)  # None decides under a lock,
    monkeypatch.setattr(runner, "PAUSE_BETWEEN_PROBES", 0)  # or waits on the real clock.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "play", "did"), WRONG, ids=[f"{kind.__name__}-{play}" for kind, play, _ in WRONG]
)
def test_a_wrong_ledger_is_told_what_it_did(kind, play, did):
    with pytest.raises(AssertionError, match=did) as caught:
        run(kind, play)

    for part in (f"{play!r}, the ledger ", "Injected: ", "handle(deposit ", "To fix: "):
        assert part in str(caught.value)


def test_each_story_catches_at_least_two():
    caught = Counter(play for _, play, _ in WRONG)
    assert [story for story in STORIES if caught[story] < 2] == []

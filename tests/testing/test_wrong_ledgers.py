"""The drill fails each wrong ledger, and says what it did."""

from collections import Counter

import pytest

from foreshock.testing import stage
from foreshock.testing.stories import STORIES
from tests.testing.ledgers import run
from tests.testing.ledgers.wrong import WRONG


@pytest.mark.parametrize(
    ("kind", "play", "did"), WRONG, ids=[f"{kind.__name__}-{play}" for kind, play, _ in WRONG]
)
def test_a_wrong_ledger_is_told_what_it_did(kind, play, did, monkeypatch):
    monkeypatch.setattr(stage, "PAUSE", 0)  # None of these waits on the real clock.

    with pytest.raises(AssertionError, match=did) as caught:
        run(kind, play)

    for part in (f"{play!r}, the ledger ", "Injected: ", "handle(deposit ", "To fix: "):
        assert part in str(caught.value)


def test_each_story_catches_at_least_two():
    caught = Counter(play for _, play, _ in WRONG)
    assert [story for story in STORIES if caught[story] < 2] == []

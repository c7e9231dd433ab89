"""A pause is a time between statements, and never the time that one takes."""

from types import SimpleNamespace

import pytest

from foreshock.gate._db import store


@pytest.mark.parametrize(
    ("steps", "longest"),
    [
        ([5], 5),
        ([5, "began", 60, "ended", 1], 5),
        ([1, "began", 60, "ended", 5, "began", "ended", 2], 5),
        ([1, "began", 60], 1),
        ([2, "ended", 3], 5),
    ],
    ids=["none", "before", "between", "one never ends", "one fails before it begins"],
)
def test_the_longest_pause_leaves_statements_out(monkeypatch, steps, longest):
    now = 0
    monkeypatch.setattr(store, "time", SimpleNamespace(monotonic=lambda: now))
    activity = store.Activity()

    with activity.timed():
        for step in steps:
            if isinstance(step, str):
                getattr(activity, f"statement_{step}")()
            else:
                now += step

    assert activity.longest_pause == longest

"""What the gate notes of a callback's statements: the pauses between them, and unread writes."""

import sqlite3
from contextlib import closing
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


def test_only_a_write_that_returns_rows_is_ended():
    insert = "INSERT INTO entries VALUES (1), (2)"
    activity = store.Activity()
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE entries (id)")
        plain, returning = db.execute(insert), db.execute(f"{insert} RETURNING id")
        for cursor in (object(), plain, returning):  # The first allows no weak reference.
            activity.watch_sqlite_cursor(cursor, insert)

        activity.end_unread_writes()

        db.commit()
        assert (plain.rowcount, db.execute("SELECT count(*) FROM entries").fetchone()) == (2, (4,))

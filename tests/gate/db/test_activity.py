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


@pytest.mark.parametrize(
    ("statements", "unread"),
    [
        (["INSERT INTO entries VALUES (2) RETURNING id"], []),
        (["SELECT id AS 'returning' FROM entries"], [(1,)]),
        (["WITH live AS (SELECT id FROM entries WHERE id <> 'delete') SELECT * FROM live"], [(1,)]),
        (["DELETE FROM entries RETURNING id", "SELECT 7"], [(7,)]),
    ],
    ids=["a write", "a query", "a query that looks like a write", "a query after a write"],
)
def test_only_a_write_loses_its_unread_rows(statements, unread):
    activity = store.Activity()
    with closing(sqlite3.connect(":memory:")) as db:
        cursor = db.execute("CREATE TABLE entries AS SELECT 1 AS id")
        for sql in statements:
            activity.watch_sqlite_cursor(object(), sql)  # It allows no weak reference.
            activity.watch_sqlite_cursor(cursor, sql)
            cursor.execute(sql)

        activity.end_unread_writes()

        assert cursor.fetchall() == unread

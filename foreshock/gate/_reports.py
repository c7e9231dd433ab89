"""Reading cases and events, a page at a time and with no transaction open in between."""

import math
import time
from collections.abc import Iterator
from datetime import datetime

from .._decision import NextStep
from .._redact import storable
from ._case import Backlog, Event, event_of
from ._store import Row, Selection, Store

PAGE = 200

# The order of `summary()`: first what only a person can move.
OPEN_STEPS = (NextStep.REVIEW, NextStep.ALERT, NextStep.ROUTE, NextStep.RETRY, NextStep.REDECIDE)


def open_cases(store: Store, selection: Selection) -> Iterator[Row]:
    after = None
    while True:
        with store.transaction("read") as tx:
            page = tx.open_cases(selection, after, PAGE)
        yield from page
        if len(page) < PAGE:
            return
        after = page[-1]


def ranks(levels: tuple[str, ...], next_step: str | None, cause: str | None) -> list[Selection]:
    """List the parts of the queue in order. A stored rank would not follow `risk_levels`."""
    cause = cause and storable(cause)
    passes = []
    if next_step in (None, NextStep.REVIEW):
        review = (NextStep.REVIEW,)
        passes.append(Selection(next_steps=review, cause=cause, risk_level_not_in=levels))
        passes += [Selection(next_steps=review, cause=cause, risk_level=n) for n in levels[::-1]]
    if others := tuple(step for step in OPEN_STEPS[1:] if next_step in (None, step)):
        passes.append(Selection(next_steps=others, cause=cause))
    return passes


def holds(store: Store, passes: list[Selection]) -> Iterator[Row]:
    with store.transaction("read") as tx:
        began = tx.now()
    time.sleep(0.001)  # One tick of SQLite's clock, so that what the caller does next is later.
    for selection in passes:
        # A review that people closed since then would turn up again in a later pass.
        yield from (row for row in open_cases(store, selection) if (row.reviewed_at or 0) <= began)


def summary(store: Store) -> list[Backlog]:
    with store.transaction("read") as tx:
        groups, now = tx.groups(), tx.now()
    rows = [
        Backlog(
            next_step=NextStep(group.next_step),
            cause=group.cause,
            count=group.count,
            oldest=max(now - group.first_received_at, 0.0),
            overdue=0.0 if group.first_due_at is None else max(now - group.first_due_at, 0.0),
        )
        for group in groups
    ]
    return sorted(rows, key=lambda row: (OPEN_STEPS.index(row.next_step), -row.count, row.cause))


def events(store: Store, since: datetime | None, until: datetime | None) -> Iterator[Event]:
    if any(moment is not None and moment.utcoffset() is None for moment in (since, until)):
        raise ValueError("since and until need a time zone, such as datetime.UTC")
    # Events show their time to the microsecond, and the bounds must agree with what they show.
    after = (-math.inf if since is None else since.timestamp() - 5e-7), 0
    before = math.inf if until is None else until.timestamp() - 5e-7
    while True:
        with store.transaction("read") as tx:
            page = tx.events(after, before, PAGE)
        yield from map(event_of, page)
        if len(page) < PAGE:
            return
        after = page[-1].at, page[-1].id

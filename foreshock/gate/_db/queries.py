"""Reading cases and events, a page at a time and with no transaction open in between."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from ..._decision import NextStep
from ..._errors import BadValue, wrong_type
from .. import _arguments
from .._case import Backlog, Event, event_of, utc
from .._row import Row
from .._rules import transfers
from .._rules.transfers import Probe
from .sql import FirstRead, Selection, Transaction
from .store import Store

PAGE = 200

# The order of `summary()`: first what only a person can move.
OPEN_STEPS = (NextStep.REVIEW, NextStep.ALERT, NextStep.ROUTE, NextStep.RETRY, NextStep.REDECIDE)


@contextmanager
def reading(store: Store) -> Iterator[Transaction]:
    with store.transaction("read") as session:
        yield Transaction(session)


def get_or_raise(tx: Transaction, ref: str, *, lock: bool = False) -> Row:
    row = tx.get(ref, lock=lock) if _arguments.can_be_stored(ref) else None
    return _found(row, ref)


def locked_row(first_read: FirstRead, ref: str) -> Row:
    return _found(first_read.row, ref)


def _found(row: Row | None, ref: str) -> Row:
    if row is None:
        raise LookupError(f"the gate has no deposit {ref!r}")
    return row


def search_probe(tx_hash: str | None, customer_ref: str | None, from_address: str | None) -> Probe:
    given = {"tx_hash": tx_hash, "customer_ref": customer_ref, "from_address": from_address}
    for name, value in given.items():
        if value is not None and not isinstance(value, str):
            raise wrong_type(name, "a str", value)
        if value is not None and not value.strip():
            raise BadValue(name, "is blank")
    probe: Probe = {}
    if tx_hash is not None:
        probe["tx_key"] = transfers.tx_keys(tx_hash)
    if customer_ref is not None:
        probe["customer_key"] = (transfers.text_key(customer_ref),)
    if from_address is not None:
        probe["from_key"] = (transfers.address_key(from_address),)
    if not probe:
        raise ValueError("find needs a tx_hash, a customer_ref or a from_address")
    return probe


def find(store: Store, probe: Probe) -> Iterator[Row]:
    return _paged(store, lambda tx, last: tx.newest(probe, last, PAGE))


def open_cases(store: Store, selection: Selection) -> Iterator[Row]:
    return _paged(store, lambda tx, last: tx.open_cases(selection, last, PAGE))


def _paged(store: Store, read: Callable[[Transaction, Row | None], list[Row]]) -> Iterator[Row]:
    last = None
    while True:
        with reading(store) as tx:
            page = read(tx, last)
        yield from page
        if len(page) < PAGE:
            return
        last = page[-1]


def queue_parts(
    levels: tuple[str, ...], next_step: str | None, cause: str | None
) -> list[Selection]:
    """List the parts of the queue in order. No rank is stored, as `risk_levels` may change."""
    parts = []
    if next_step in (None, NextStep.REVIEW):
        review = (NextStep.REVIEW,)
        parts.append(Selection(next_steps=review, cause=cause, risk_level_not_in=levels))
        parts += [Selection(next_steps=review, cause=cause, risk_level=n) for n in levels[::-1]]
    if others := tuple(step for step in OPEN_STEPS[1:] if next_step in (None, step)):
        parts.append(Selection(next_steps=others, cause=cause))
    return parts


def holds(store: Store, parts: list[Selection]) -> Iterator[Row]:
    with reading(store) as tx:
        began = tx.now()
    time.sleep(0.001)  # SQLite's clock counts milliseconds, and the caller's actions must be later.
    for selection in parts:
        # Skip a review that people have acted on since we began, or it could be listed twice.
        yield from (row for row in open_cases(store, selection) if (row.reviewed_at or 0) <= began)


def summary(store: Store) -> list[Backlog]:
    with reading(store) as tx:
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


def check_range(store: Store, since: datetime | None, until: datetime | None, lease: float) -> None:
    for name, moment in (("since", since), ("until", until)):
        if moment is not None and not isinstance(moment, datetime):
            raise wrong_type(name, "a datetime", moment)
        if moment is not None and moment.utcoffset() is None:
            raise ValueError("since and until need a time zone, such as datetime.UTC")
    if until is None:
        return
    with reading(store) as tx:
        latest = utc(tx.now() - lease)
    if until > latest:
        raise BadValue(
            "until",
            f"must be at least {lease:g} s in the past, since a later range can still gain events: "
            f"the latest is now {latest.isoformat(timespec='seconds')}",
        )


def events_so_far(store: Store) -> Iterator[Event]:
    with reading(store) as tx:
        until = utc(tx.now()) + timedelta(microseconds=1)
    return events(store, None, until)


def events(store: Store, since: datetime | None, until: datetime | None) -> Iterator[Event]:
    # Events show their time to the microsecond, and the bounds must agree with what they show.
    after = (-math.inf if since is None else since.timestamp() - 5e-7), 0
    before = math.inf if until is None else until.timestamp() - 5e-7
    while True:
        with reading(store) as tx:
            page = tx.events(after, before, PAGE)
        yield from map(event_of, page)
        if len(page) < PAGE:
            return
        after = page[-1].at, page[-1].id

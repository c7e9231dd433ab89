"""The books against the evidence. It reads events and never a case's state, to check that too."""

import json
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from ._case import Event

Posting = tuple[str, Decimal | int | str | None]


class Finding(NamedTuple):
    deposit_ref: str
    problem: str


def reconcile(
    postings: Iterable[Posting], events: Iterable[Event], history: Callable[[str], list[Event]]
) -> Iterator[Finding]:
    # The events are read first, so that a credit made meanwhile can't look unposted.
    cleared, rejected = _read(events)
    posted: dict[str, int] = {}
    wrong = set()
    for ref, amount in postings:
        exact = _exact(amount)
        if ref not in cleared and ref not in posted:
            cleared |= _read(history(ref))[0]  # It may have been credited since.
            if ref not in cleared:
                yield Finding(ref, "NOT_CLEARED")
        posted[ref] = posted.get(ref, 0) + 1
        if posted[ref] == 2:
            yield Finding(ref, "POSTED_TWICE")
        # A deposit with no amount has none to compare.
        if (due := cleared.get(ref)) is not None and Decimal(due) != exact and ref not in wrong:
            wrong.add(ref)
            yield Finding(ref, "WRONG_AMOUNT")
    for ref in cleared:
        if ref not in posted:
            yield Finding(ref, "NOT_POSTED")
        if ref in rejected:
            yield Finding(ref, "REJECTED_AFTER_CREDIT")


def _read(events: Iterable[Event]) -> tuple[dict[str, str | None], set[str]]:
    """Return the amount of each cleared deposit, and the refs that the service rejected."""
    cleared, rejected = {}, set()
    for event in events:
        word = event.record.get("verdict") or event.record.get("state")
        if (event.kind, word) in (("decision", "CREDIT"), ("release", None), ("adopt", "CREDITED")):
            cleared[event.deposit_ref] = json.loads(event.record["request_body"]).get("amount")
        elif word == "REJECT":
            rejected.add(event.deposit_ref)
    return cleared, rejected


def _exact(amount: object) -> Decimal | None:
    try:
        return None if amount is None else Decimal(str(amount))
    except InvalidOperation:
        raise ValueError("a posting is (deposit_ref, amount), and an amount is a number") from None

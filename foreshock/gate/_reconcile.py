"""The books against the evidence. It reads events and never a case's state, to check that too."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

import attrs

from .._deposit import Deposit
from . import _transfers
from ._callbacks import Amount, exact
from ._case import Event
from ._row import Transfer
from ._transfers import Likeness

Posting = tuple[str, Amount]


class Finding(NamedTuple):
    """One difference between the books and the gate's events."""

    deposit_ref: str
    problem: str


@attrs.frozen
class _Request:
    amount: Decimal | None
    place: str | tuple[str, int | None]
    transfer: Transfer


def reconcile(
    postings: Iterable[Posting], events: Iterable[Event], history: Callable[[str], list[Event]]
) -> Iterator[Finding]:
    # The events are read first, so that a credit made meanwhile can't look unposted.
    credits, rejected = _read(events)
    posted: dict[str, int] = {}
    wrong = set()
    for ref, amount in postings:
        booked = _amount_of_a_posting(amount)
        if ref not in credits and ref not in posted:
            credits |= _read(history(ref))[0]  # It may have been credited since.
            if ref not in credits:
                yield Finding(ref, "NOT_CLEARED")
        posted[ref] = posted.get(ref, 0) + 1
        if posted[ref] == 2:
            yield Finding(ref, "POSTED_TWICE")
        # A deposit with no amount has none to compare.
        if ref in credits and credits[ref].amount not in (None, booked) and ref not in wrong:
            wrong.add(ref)
            yield Finding(ref, "WRONG_AMOUNT")
    for ref, same in _same_transfers(credits, rejected):
        # Of two credits for one transfer, the books may have reversed either.
        in_the_books = [each for each in same if each in credits and each in posted]
        if not in_the_books:
            yield Finding(ref, "NOT_POSTED")
        if ref in in_the_books[1:] and posted[ref] == 1:
            yield Finding(ref, "POSTED_TWICE")
        if any(each in rejected for each in same):
            yield Finding(ref, "REJECTED_AFTER_CREDIT")


def _read(events: Iterable[Event]) -> tuple[dict[str, _Request], dict[str, _Request]]:
    """Return by ref each credit that the events justify, and each REJECT of the service."""
    credits = {}
    rejected = {}
    for event in events:
        word = event.record.get("verdict") or event.record.get("state")
        if (event.kind, word) in (("decision", "CREDIT"), ("release", None), ("adopt", "CREDITED")):
            credits[event.deposit_ref] = _request_of(event)
        elif word == "REJECT":
            rejected[event.deposit_ref] = _request_of(event)
    return credits, rejected


def _request_of(event: Event) -> _Request:
    deposit = Deposit.from_json(event.record["request_body"])
    hash_key = next(iter(_transfers.tx_keys(deposit.tx_hash)), None)
    # The same transfer has the same hash, and the same index or none. With no hash, it has one ref.
    place = deposit.deposit_ref if hash_key is None else (hash_key, deposit.transfer_index)
    return _Request(deposit.amount, place, _transfers.transfer_of(deposit))


def _same_transfers(
    credits: dict[str, _Request], rejected: dict[str, _Request]
) -> Iterator[tuple[str, list[str]]]:
    """Yield each credited ref, with all the refs of its transfer in the order of their credits."""
    requests = credits | rejected
    by_place = defaultdict(list)
    for ref, request in requests.items():
        by_place[request.place].append(ref)
    for ref, credit in credits.items():
        same = [
            other
            for other in by_place[credit.place]
            if _transfers.likeness(credit.transfer, requests[other].transfer) is Likeness.SAME
        ]
        yield ref, same


def _amount_of_a_posting(amount: object) -> Decimal | None:
    try:
        return exact(amount)
    except ValueError:
        raise ValueError("a posting is (deposit_ref, amount), and an amount is a number") from None

"""Comparing the books with the events.

It trusts only the events and reads no case, so it also finds a case whose state was edited by hand.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

import attrs

from .._deposit import Deposit
from ._case import Event
from ._commit.callbacks import Amount, exact
from ._row import EventKind, Transfer
from ._rules import transfers

Posting = tuple[str, Amount]
_Names = tuple[str, ...]  # The names of some of a transfer's keys.


class Finding(NamedTuple):
    """One difference between the books and the gate's events.

    `problem` is one of these:

    - NOT_CLEARED: the books have a credit that no CREDIT, release or adoption justifies.
    - POSTED_TWICE: the books have the same transfer twice, under one ref or under two.
    - WRONG_AMOUNT: the amount in the books is not the deposit's.
    - NOT_POSTED: the gate credited the deposit, and the books don't have that transfer.
    - REJECTED_AFTER_CREDIT: the deposit was credited, and the same transfer got a REJECT or was
      adopted as rejected.
    """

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
    in_the_books = _SameTransfers(each for ref, each in credits.items() if ref in posted)
    rejections = _SameTransfers(rejected.values())
    for ref, credit in credits.items():
        # If one transfer was credited twice, the books may have reversed either credit. So the
        # transfer counts as posted if it is there under any of its refs.
        first = in_the_books.first(credit)
        if first is None:
            yield Finding(ref, "NOT_POSTED")
        if first is not credit and posted.get(ref) == 1:
            yield Finding(ref, "POSTED_TWICE")
        if rejections.first(credit) is not None:
            yield Finding(ref, "REJECTED_AFTER_CREDIT")


def _read(events: Iterable[Event]) -> tuple[dict[str, _Request], dict[str, _Request]]:
    """Return by ref each credit that the events justify, and each REJECT or adopted rejection."""
    credits = {}
    rejected = {}
    for event in events:
        word = event.record.get("verdict") or event.record.get("state")
        if (event.kind, word) in (
            (EventKind.DECISION, "CREDIT"),
            (EventKind.RELEASE, None),
            (EventKind.ADOPT, "CREDITED"),
        ):
            credits[event.deposit_ref] = _request_of(event)
        elif word == "REJECT" or (event.kind, word) == (EventKind.ADOPT, "REJECTED"):
            rejected[event.deposit_ref] = _request_of(event)
    return credits, rejected


def _request_of(event: Event) -> _Request:
    deposit = Deposit.from_json(event.record["request_body"])
    hash_key = next(iter(transfers.tx_keys(deposit.tx_hash)), None)
    # Two refs can be the same transfer only if they share a hash, and an index or the lack of one.
    place = deposit.deposit_ref if hash_key is None else (hash_key, deposit.transfer_index)
    return _Request(deposit.amount, place, transfers.transfer_of(deposit))


class _SameTransfers:
    """Finds the first of some requests that is the same transfer, without comparing each pair.

    Two requests are compared only by the keys that both give. So the requests are grouped by the
    keys that they give, and each group is searched by the values of the keys that count.
    """

    def __init__(self, requests: Iterable[_Request]) -> None:
        self._requests = list(requests)
        self._groups: dict[_Names, list[int]] = defaultdict(list)
        self._tables: dict[tuple[_Names, _Names], dict[object, int]] = {}
        for number, request in enumerate(self._requests):
            self._groups[transfers.given_keys(request.transfer)].append(number)

    def first(self, request: _Request) -> _Request | None:
        numbers = []
        for given in self._groups:
            names = transfers.keys_that_must_match(request.transfer, given)
            number = self._table(given, names).get(_values(request, names))
            if number is not None:
                numbers.append(number)
        return self._requests[min(numbers)] if numbers else None

    def _table(self, given: _Names, names: _Names) -> dict[object, int]:
        """Map the values of `names` to the first request in a group that has them."""
        if (given, names) not in self._tables:
            last_first = reversed(self._groups[given])
            self._tables[given, names] = {_values(self._requests[n], names): n for n in last_first}
        return self._tables[given, names]


def _values(request: _Request, names: _Names) -> object:
    return request.place, *(getattr(request.transfer, name) for name in names)


def _amount_of_a_posting(amount: object) -> Decimal | None:
    try:
        return exact(amount)
    except ValueError:
        raise ValueError("a posting is (deposit_ref, amount), and an amount is a number") from None

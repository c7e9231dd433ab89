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

Posting = tuple[str, Amount]


class Finding(NamedTuple):
    """One difference between the books and the gate's events."""

    deposit_ref: str
    problem: str


@attrs.frozen
class _Credit:
    amount: Decimal | None
    hash_key: str | None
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
    for ref in credits:
        if ref not in posted:
            yield Finding(ref, "NOT_POSTED")
        if ref in rejected:
            yield Finding(ref, "REJECTED_AFTER_CREDIT")
    for ref in _repeated_transfers(credits):
        if posted.get(ref, 0) < 2:
            yield Finding(ref, "POSTED_TWICE")


def _read(events: Iterable[Event]) -> tuple[dict[str, _Credit], set[str]]:
    """Return each credit that the events justify, and the refs that the service rejected."""
    credits = {}
    rejected = set()
    for event in events:
        word = event.record.get("verdict") or event.record.get("state")
        if (event.kind, word) in (("decision", "CREDIT"), ("release", None), ("adopt", "CREDITED")):
            deposit = Deposit.from_json(event.record["request_body"])
            hash_key = next(iter(_transfers.tx_keys(deposit.tx_hash)), None)
            transfer = _transfers.transfer_of(deposit)
            credits[event.deposit_ref] = _Credit(deposit.amount, hash_key, transfer)
        elif word == "REJECT":
            rejected.add(event.deposit_ref)
    return credits, rejected


def _repeated_transfers(credits: dict[str, _Credit]) -> Iterator[str]:
    """Yield each ref that is the same transfer as one that was credited before it."""
    # The same transfer has the same hash, and the same index or none.
    earlier: dict[tuple[str, int | None], list[Transfer]] = defaultdict(list)
    for ref, credit in credits.items():
        if credit.hash_key is None:
            continue
        others = earlier[credit.hash_key, credit.transfer.transfer_index]
        likenesses = (_transfers.likeness(credit.transfer, other) for other in others)
        if _transfers.Likeness.SAME in likenesses:
            yield ref
        others.append(credit.transfer)


def _amount_of_a_posting(amount: object) -> Decimal | None:
    try:
        return exact(amount)
    except ValueError:
        raise ValueError("a posting is (deposit_ref, amount), and an amount is a number") from None

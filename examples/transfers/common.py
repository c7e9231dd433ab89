"""What the recipes of all chains share.

Refs and addresses are compared as text, so each one is written in a single form. Once a ledger has
stored a ref, never change how it is built: a transfer that came again would be credited twice.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from foreshock import Deposit, from_base_units

Record = Mapping[str, Any]  # What a feed says about one transfer, as parsed JSON or a CSV row.
AddressBook = Mapping[str, str | None]  # Each of our addresses, with its customer if it has one.

# How exports write a blank, in lower case.
NO_VALUE = {"null", "\\n", "none", "nan", "na", "<na>", "n/a", "#n/a", "nil", "undefined", "-"}


class NotADeposit(Exception):
    """No customer is owed anything."""


class NotFinal(Exception):
    """The chain may still replace the transfer."""


class NeedsAPerson(Exception):
    """Money reached us, but it can't be screened or credited automatically."""

    def __init__(self, deposit_ref: str, reason: str) -> None:
        super().__init__(deposit_ref, reason)
        self.deposit_ref = deposit_ref
        self.reason = reason


class Ledger(Protocol):
    """Your ledger, or a gate."""

    def handle(self, deposit: Deposit, /) -> object: ...


class ForPeople(Protocol):
    """Your table of the transfers that wait for a person, or that a person has settled."""

    def add(self, deposit_ref: str, transfer: Record, reason: str, /) -> object:
        """Store the transfer, unless the table has its ref already."""

    def has(self, deposit_ref: str, /) -> bool: ...


def take_transfer(
    transfer: Record, recipe: Callable[[Record], Deposit], ledger: Ledger, for_people: ForPeople
) -> None:
    """Give a transfer to the ledger, to a person or to nobody.

    `recipe` is a recipe with its other arguments filled in, such as
    `functools.partial(erc20_deposit, ours=ours, final_block=final_block)`.

    NotFinal and every error reach the caller, so that its queue keeps the message.
    """
    try:
        deposit = recipe(transfer)
    except NotADeposit:
        return
    except NeedsAPerson as problem:
        for_people.add(problem.deposit_ref, transfer, problem.reason)
        return
    # A transfer can come again after its token or its customer has been listed. By then a person
    # may have credited or refused the money.
    if not for_people.has(deposit.deposit_ref):
        ledger.handle(deposit)


def address_book(
    pairs: Iterable[tuple[str, str | int | None]], chain_address: Callable[[str], str]
) -> AddressBook:
    """Make `ours` from pairs of an address and its customer, which may be blank."""
    ours: dict[str, str | None] = {}
    for text, name in pairs:
        address = chain_address(text)
        customer = None if name is None else str(name).strip() or None
        if customer is not None and customer.lower() in NO_VALUE:
            raise ValueError(f"{address} has the customer {name!r}: if it has none, leave it blank")
        if ours.setdefault(address, customer) != customer:
            raise ValueError(f"{address} is listed for two customers")
    return ours


def check_parties(
    ref: str, senders: Sequence[str | None], recipient: str, customer: str | None, ours: AddressBook
) -> None:
    """Raise unless known outsiders paid a customer. None stands for an unknown sender."""
    all_from_us = bool(senders) and all(sender in ours for sender in senders)
    if all_from_us and (customer is None or set(senders) == {recipient}):
        raise NotADeposit("our own money")
    # For example, one customer has withdrawn to another customer's deposit address.
    if any(sender in ours for sender in senders):
        raise NeedsAPerson(ref, "paid from one of our addresses")
    if not senders or None in senders:
        raise NeedsAPerson(ref, "no sender to screen")
    if customer is None:
        raise NeedsAPerson(ref, "no customer to credit")


def whole_number(value: object) -> int:
    """Read 110, "110" or "0x6e".

    An amount like 110.0 is refused. It may have been rounded, or may not be in base units.
    """
    try:
        return int(from_base_units(str(value).strip(), 0))
    except ValueError:
        raise ValueError(f"{value!r} is not a whole number in plain digits") from None


def position(value: object) -> int:
    """Read an index or a block number, which a data frame or a spreadsheet may write as 11.0."""
    # Three zeros are refused, because 11.000 can mean eleven thousand.
    whole = re.fullmatch("([0-9]+)[.,]00?", str(value).strip())
    return whole_number(whole[1] if whole else value)


def hex_digits(text: object, count: int) -> str:
    """Return exactly `count` hex digits, in lower case and without 0x."""
    digits = str(text).strip().lower().removeprefix("0x")
    if len(digits) != count or not re.fullmatch("[0-9a-f]+", digits):
        raise ValueError(f"{text!r} is not {count} hex digits")
    return digits

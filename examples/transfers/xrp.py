"""Deposits of XRP."""

import re
from collections.abc import Mapping

from foreshock import Deposit, from_base_units

from .common import (
    AddressBook,
    NeedsAPerson,
    NotADeposit,
    NotFinal,
    Record,
    check_parties,
    hex_digits,
    whole_number,
)


def xrp_address(text: str) -> str:
    address = str(text).strip()
    if not re.fullmatch("r[1-9A-HJ-NP-Za-km-z]{24,34}", address):
        raise ValueError(f"{text!r} is not a classic XRP address")
    return address


def xrp_deposit(result: Record, ours: AddressBook, tags: Mapping[tuple[str, int], str]) -> Deposit:
    """Make a deposit from the result of the XRP Ledger's `tx` method, in API version 2.

    `tags` gives the customer for an address and a destination tag. The tag 0 is a real tag. An
    address that has a customer in `ours` needs none.
    """
    tx_hash = hex_digits(result["hash"], 64).upper()
    ref = f"xrpl:{tx_hash}"
    if result.get("validated") is not True:
        raise NotFinal("not final")
    transaction, meta = result["tx_json"], result["meta"]
    if meta["TransactionResult"] != "tesSUCCESS":
        raise NotADeposit("failed")
    kind = transaction["TransactionType"]
    if kind != "Payment" or xrp_address(transaction["Destination"]) not in ours:
        # XRP also arrives through AccountDelete, EscrowFinish and others. The account that submits
        # such a transaction need not be the one that pays, so there is no sender to screen.
        if raised_our_xrp(meta, ours):
            raise NeedsAPerson(ref, f"XRP arrived through {kind}")
        raise NotADeposit("not to us")

    sender = xrp_address(transaction["Account"])
    recipient = xrp_address(transaction["Destination"])
    customer = ours[recipient]
    tag = transaction.get("DestinationTag")
    if tag is not None:
        tag = whole_number(tag)
        customer = customer or tags.get((recipient, tag))
    check_parties(ref, [sender], recipient, customer or None, ours)
    # A partial payment delivers less than the amount that it states.
    delivered = meta["delivered_amount"]
    if isinstance(delivered, dict):
        raise NeedsAPerson(ref, "unlisted token")
    drops = whole_number(delivered)
    if drops == 0:
        raise NotADeposit("nothing was sent")

    return Deposit(
        ref,
        network="xrpl",
        asset="XRP",
        amount=from_base_units(drops, 6),
        tx_hash=tx_hash,
        from_address=sender,
        to_address=recipient,
        memo=None if tag is None else str(tag),
        customer_ref=customer,
    )


def raised_our_xrp(meta: Record, ours: AddressBook) -> bool:
    """Tell whether the transaction raised the XRP balance of one of our accounts."""
    for node in meta["AffectedNodes"]:
        (entry,) = node.values()
        fields = entry.get("NewFields") or entry.get("FinalFields", {})
        if entry["LedgerEntryType"] == "AccountRoot" and fields.get("Account") in ours:
            after = fields.get("Balance", 0)  # A new account's fields leave out a balance of zero.
            previous = entry.get("PreviousFields", {})  # These are only the fields that changed.
            before = 0 if "CreatedNode" in node else previous.get("Balance", after)
            if int(after) > int(before):
                return True
    return False

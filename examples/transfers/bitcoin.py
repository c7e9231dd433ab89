"""Deposits of bitcoin."""

import re

from foreshock import Deposit, InvalidDeposit, from_base_units

from .common import (
    AddressBook,
    NeedsAPerson,
    NotADeposit,
    NotFinal,
    Record,
    check_parties,
    hex_digits,
    position,
    whole_number,
)


def bitcoin_address(text: str) -> str:
    address = str(text).strip()
    if not re.fullmatch("[0-9A-Za-z]{14,90}", address):
        raise ValueError(f"{text!r} is not a Bitcoin address")
    # Letter case means nothing in a bech32 address, but it is part of an older one.
    is_bech32 = address.lower().startswith(("bc1", "tb1", "bcrt1"))
    return address.lower() if is_bech32 else address


def bitcoin_deposit(
    transaction: Record, output: Record, ours: AddressBook, final_block: int
) -> Deposit:
    """Make a deposit from one item of `transaction["outputs"]`.

    `transaction` is a record from bitcoin-etl, after its `enrich_transactions` step has given each
    input the addresses that it spends from.
    """
    tx_hash = id_of(transaction)
    index = position(output["index"])
    ref = f"bitcoin:{tx_hash}:{index}"
    senders = [sender for spent in transaction["inputs"] for sender in addresses_of(spent)]
    recipients = addresses_of(output)
    value = whole_number(output["value"])
    block = transaction["block_number"]

    recipient = next((address for address in recipients if address in ours), None)
    if recipient is None:
        raise NotADeposit("not to us")
    wait = 100 if transaction["is_coinbase"] else 0  # Mined coins can't be spent for 100 blocks.
    if block is None or position(block) + wait > final_block:
        raise NotFinal("not final")
    if value == 0:
        raise NotADeposit("nothing was sent")
    if len(recipients) > 1:
        raise NeedsAPerson(ref, "an output that several addresses share")
    check_parties(ref, senders, recipient, ours[recipient], ours)

    try:
        return Deposit(
            ref,
            network="bitcoin",
            asset="BTC",
            amount=from_base_units(value, 8),
            tx_hash=tx_hash,
            transfer_index=index,
            from_address=senders[0],
            to_address=recipient,
            customer_ref=ours[recipient],
            extra={"senders": list(dict.fromkeys(senders))},
        )
    except InvalidDeposit as error:
        # A request has room for about a thousand senders. Never cut the list to make it fit.
        raise NeedsAPerson(ref, str(error)) from error


def id_of(transaction: Record) -> str:
    """Return the transaction's id, which must be its `hash`.

    Some feeds put a second hash there, which also covers the signatures. It would give the same
    output a second ref.
    """
    tx_hash = hex_digits(transaction["hash"], 64)
    for name in ("transaction_id", "txid"):
        other = hex_digits(transaction.get(name) or tx_hash, 64)
        if other != tx_hash:
            raise ValueError(f"the record's hash {tx_hash} differs from its {name} {other}")
    return tx_hash


def addresses_of(input_or_output: Record) -> list[str | None]:
    """List its addresses, with None for a script that has no address."""
    return [
        None if text.startswith("nonstandard") else bitcoin_address(text)
        for text in input_or_output["addresses"] or ["nonstandard"]
    ]

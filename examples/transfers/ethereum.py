"""Deposits of ERC-20 tokens on Ethereum."""

from foreshock import Deposit, from_base_units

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

# Each contract, in lower case, with its asset and its decimals. A token is known by its contract,
# because anyone can make a token called USDC.
TOKENS = {
    "0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48": ("USDC", 6),
    "0xdac17f958d2ee523a2206206994597c13d831ec7": ("USDT", 6),
    "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2": ("WETH", 18),
}
ZERO_ADDRESS = "0x" + "0" * 40


def eth_address(text: str) -> str:
    return "0x" + hex_digits(text, 40)


def erc20_deposit(transfer: Record, ours: AddressBook, final_block: int) -> Deposit:
    """Make a deposit from a token transfer, as ethereum-etl exports it.

    Such a record comes from the chain's logs, which a failed transaction doesn't write.
    """
    tx_hash = "0x" + hex_digits(transfer["transaction_hash"], 64)
    index = position(transfer["log_index"])
    ref = f"ethereum:{tx_hash}:{index}"
    contract = eth_address(transfer["token_address"])
    sender = eth_address(transfer["from_address"] or ZERO_ADDRESS)
    recipient = eth_address(transfer["to_address"])
    value = whole_number(transfer["value"])

    if recipient not in ours:
        raise NotADeposit("not to us")
    if position(transfer["block_number"]) > final_block:
        raise NotFinal("not final")
    if value == 0:
        raise NotADeposit("nothing was sent")
    # Newly minted tokens, such as a bridge's, come from the zero address. It hides who paid.
    senders = [None if sender == ZERO_ADDRESS else sender]
    check_parties(ref, senders, recipient, ours[recipient], ours)
    if contract not in TOKENS:
        raise NeedsAPerson(ref, "unlisted token")

    asset, decimals = TOKENS[contract]
    return Deposit(
        ref,
        network="ethereum",
        asset=asset,
        amount=from_base_units(value, decimals),
        tx_hash=tx_hash,
        transfer_index=index,
        from_address=sender,
        to_address=recipient,
        customer_ref=ours[recipient],
        extra={"token_contract": contract},
    )

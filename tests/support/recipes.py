"""The programs of docs/transfers.md, and made-up transfers to give them."""

import types

from tests.support.docs import blocks


def source_of(name):
    """The file that a reader gets by copying the blocks marked with its name."""
    examples = blocks("docs/transfers.md", "python")
    return "\n".join(block for block in examples if block.startswith(f"# {name}\n"))


recipes = types.ModuleType("recipes")
exec(source_of("recipes.py"), vars(recipes))

HASH = "f1" * 32
FINAL_BLOCK = 1000
USDC = "0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48"
ETH_SENDER, ETH_OURS, ETH_HOT, ETH_STRANGER = ("0x" + digit * 40 for digit in "abcd")
BTC_SENDER, BTC_CHANGE, BTC_STRANGER = ("1" + letter * 33 for letter in "ACD")
BTC_OURS = "bc1" + "q" * 39
XRP_SENDER, XRP_OURS, XRP_HOT, XRP_STRANGER = ("r" + letter * 33 for letter in "ABCD")
OURS = {ETH_OURS: "cus_1", BTC_OURS: "cus_2"}
OURS |= dict.fromkeys([ETH_HOT, BTC_CHANGE, XRP_OURS, XRP_HOT])
TAGS = {(XRP_OURS, 0): "cus_3"}


def token_transfer(**change):
    return {
        "token_address": USDC,
        "from_address": ETH_SENDER,
        "to_address": ETH_OURS,
        "value": 250_000_000,
        "transaction_hash": f"0x{HASH}",
        "log_index": 110,
        "block_number": FINAL_BLOCK,
    } | change


def erc20(**change):
    return recipes.erc20_deposit(token_transfer(**change), OURS, FINAL_BLOCK)


def bitcoin(senders=([BTC_SENDER],), to=(BTC_OURS,), value=150_000_001, index=1, **change):
    inputs = [{"addresses": addresses} for addresses in senders]
    spend = {"hash": HASH, "block_number": FINAL_BLOCK, "is_coinbase": False, "inputs": inputs}
    output = {"index": index, "addresses": to, "value": value}
    return recipes.bitcoin_deposit(spend | change, output, OURS, FINAL_BLOCK)


def xrp(delivered="1500000", outcome="tesSUCCESS", nodes=(), result=None, ours=OURS, **change):
    """A change to None removes that field of the transaction."""
    payment = {"TransactionType": "Payment", "Account": XRP_SENDER, "Destination": XRP_OURS}
    payment |= {"DestinationTag": 0, "DeliverMax": "9000000000"} | change
    fields = {
        "hash": HASH.upper(),
        "validated": True,
        "tx_json": {name: value for name, value in payment.items() if value is not None},
        "meta": {
            "TransactionResult": outcome,
            "delivered_amount": delivered,
            "AffectedNodes": nodes,
        },
    }
    return recipes.xrp_deposit(fields | (result or {}), ours, TAGS)

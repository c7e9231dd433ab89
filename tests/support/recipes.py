"""Made-up transfers, and the deposits that examples/transfers makes of them."""

from examples.transfers.bitcoin import bitcoin_deposit
from examples.transfers.ethereum import erc20_deposit
from examples.transfers.xrp import xrp_deposit

HASH = "f1" * 32
FINAL_BLOCK = 1000
USDC = "0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48"
USDT = "0xdac17f958d2ee523a2206206994597c13d831ec7"
WETH = "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2"
ETH_SENDER, ETH_OURS, ETH_HOT, ETH_STRANGER = ("0x" + digit * 40 for digit in "abcd")
BTC_SENDER, BTC_CHANGE, BTC_STRANGER = ("1" + letter * 33 for letter in "ACD")
BTC_OURS = "bc1" + "q" * 39
XRP_SENDER, XRP_OURS, XRP_HOT, XRP_STRANGER = ("r" + letter * 33 for letter in "ABCD")
OURS = {ETH_OURS: "cus_1", BTC_OURS: "cus_2"}
OURS |= dict.fromkeys([ETH_HOT, BTC_CHANGE, XRP_OURS, XRP_HOT])
TAGS = {(XRP_OURS, 0): "cus_3"}

HEADER = "token_address,from_address,to_address,value,transaction_hash,log_index,block_number\n"
EXPORT = f"""{HEADER}\
{WETH.upper()},{ETH_SENDER},{ETH_OURS.upper()},123456789012345678901234567890123,{HASH.upper()},7,1
{ETH_STRANGER},{ETH_SENDER},{ETH_OURS},1,0x{HASH},9,1
{USDC},{ETH_SENDER}, {ETH_OURS} ,250000000,0x{HASH},8,1
{USDC},{ETH_SENDER},{ETH_STRANGER},5,0x{HASH},10,1
"""
ADDRESSES = f"address,customer\n{ETH_OURS.upper()},cus_1\n{ETH_HOT},\n"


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
    return erc20_deposit(token_transfer(**change), OURS, FINAL_BLOCK)


def bitcoin(senders=([BTC_SENDER],), to=(BTC_OURS,), value=150_000_001, index=1, **change):
    inputs = [{"addresses": addresses} for addresses in senders]
    spend = {"hash": HASH, "block_number": FINAL_BLOCK, "is_coinbase": False, "inputs": inputs}
    output = {"index": index, "addresses": to, "value": value}
    return bitcoin_deposit(spend | change, output, OURS, FINAL_BLOCK)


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
    return xrp_deposit(fields | (result or {}), ours, TAGS)


class ForPeople:
    """The table of transfers that wait for a person."""

    def __init__(self):
        self.reasons = {}

    def add(self, ref, transfer, reason):
        self.reasons.setdefault(ref, reason)

    def has(self, ref):
        return ref in self.reasons

import json
from decimal import Decimal

import pytest

from foreshock import Deposit, Verdict
from foreshock._deposit_json import deposit_from_json
from foreshock.testing import Sandbox
from tests.support.docs import blocks

PAGE = "docs/transfers.md"
SENDER, DEPOSITS, HOT, STRANGER = ("0x" + digit * 40 for digit in "abcd")
CSV = f"""\
token_address,from_address,to_address,value,transaction_hash,log_index,block_number
0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2,{SENDER},{DEPOSITS.upper()},123456789012345678901234567890123,0xF1,7,1
{STRANGER},{SENDER},{DEPOSITS},1,0xf1,9,1
0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48,{SENDER}, {DEPOSITS} ,250000000,0xf1,8,1
"""
OURS = {DEPOSITS, HOT, "1Ours", "1Change", "rOurs", "rHot"}
FINAL_BLOCK = 1000
USDC = {
    "token_address": "0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48",
    "from_address": SENDER,
    "to_address": DEPOSITS,
    "value": 250_000_000,
    "transaction_hash": "0xf1",
    "log_index": 110,
    "block_number": FINAL_BLOCK,
}


@pytest.fixture
def page(tmp_path, monkeypatch):
    """What the page's examples define, once they have run on a small export."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "transfers.csv").write_text(CSV, encoding="utf-8-sig")
    (tmp_path / "addresses.txt").write_text(f"{DEPOSITS.upper()}\r\n", encoding="utf-8-sig")
    names = {}
    exec("\n".join(blocks(PAGE, "python")), names)
    return names


def test_an_export_is_converted_and_sent_exactly(capsys, page, run_console_blocks, sandbox):
    assert capsys.readouterr().out == "Wrote 2. Refused: {'unlisted token': 1}\n"

    run_console_blocks(PAGE)

    sent = {one.deposit_ref: Deposit.from_json(one.body) for one in sandbox.requests}
    assert {ref: deposit.amount for ref, deposit in sent.items()} == {
        "ethereum:0xf1:7": Decimal("123456789012345.678901234567890123"),
        "ethereum:0xf1:8": 250,
    }
    assert all(deposit.extra["token_contract"] in page["TOKENS"] for deposit in sent.values())


def test_a_malformed_row_leaves_no_partial_file(page, tmp_path):
    with pytest.raises(ValueError, match=r"row 2 .* digits"):
        page["convert"]([USDC, USDC | {"value": "2.5E+8"}], "partial.jsonl", OURS, FINAL_BLOCK)
    assert not (tmp_path / "partial.jsonl").exists()


@pytest.mark.parametrize("index", [110, "110", "0x6e"])
def test_each_spelling_of_a_log_index_gives_one_ref(page, index):
    deposit = page["erc20_deposit"](USDC | {"log_index": index}, OURS, FINAL_BLOCK)
    assert (deposit.deposit_ref, deposit.transfer_index) == ("ethereum:0xf1:110", 110)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"to_address": STRANGER}, "not to us"),
        ({"block_number": hex(FINAL_BLOCK + 1)}, "not final"),
        ({"from_address": HOT.upper()}, "from us"),
        ({"from_address": "0x" + "0" * 40}, "unnamed sender"),
        ({"from_address": ""}, "unnamed sender"),
        ({"from_address": None}, "unnamed sender"),
        ({"from_address": "sender.eth"}, "is no address"),
    ],
)
def test_a_token_transfer_is_refused(page, change, reason):
    with pytest.raises(ValueError, match=reason):
        page["erc20_deposit"](USDC | change, OURS, FINAL_BLOCK)


def bitcoin(page, senders=(["1First"],), to=("1Ours",), block=FINAL_BLOCK, is_coinbase=False):
    inputs = [{"addresses": addresses} for addresses in senders]
    spend = {"hash": "e1", "block_number": block, "is_coinbase": is_coinbase, "inputs": inputs}
    output = {"index": 1, "addresses": list(to), "value": 150_000_001}
    return page["bitcoin_deposit"](spend, output, OURS, FINAL_BLOCK)


def test_a_listed_second_sender_is_rejected(page):
    deposit = bitcoin(page, [["1First"], ["1Listed"], ["1First"]])

    assert (deposit.from_address, deposit.amount) == ("1First", Decimal("1.50000001"))
    assert list(deposit.extra["senders"]) == ["1First", "1Listed"]
    with Sandbox(deny=["1Listed"]) as sandbox:
        assert sandbox.client().decide(deposit).verdict is Verdict.REJECT


def test_mature_new_coins_have_no_sender(page):
    assert bitcoin(page, [], block=FINAL_BLOCK - 100, is_coinbase=True).from_address is None


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"to": ["1Stranger"]}, "not to us"),
        ({"to": ["1Ours", "1Cosigner"]}, "not to us"),
        ({"block": FINAL_BLOCK + 1}, "not final"),
        ({"block": None}, "not final"),
        ({"senders": [], "block": FINAL_BLOCK - 99, "is_coinbase": True}, "not final"),
        ({"senders": [["1Ours"]], "to": ["1Change"]}, "from us"),
        ({"senders": [["1First"], ["1Change"]]}, "from us"),
        ({"senders": []}, "unnamed sender"),
        ({"senders": [["1First"], []]}, "unnamed sender"),
        ({"senders": [["1First"], None]}, "unnamed sender"),
        ({"senders": [["1First"], ["nonstandard" + "3f" * 20]]}, "unnamed sender"),
    ],
)
def test_a_bitcoin_output_is_refused(page, change, reason):
    with pytest.raises(ValueError, match=reason):
        bitcoin(page, **change)


def xrp(delivered="1500000", outcome="tesSUCCESS", **change):
    payment = {"TransactionType": "Payment", "Account": "rFrom", "Destination": "rOurs"}
    return {
        "hash": "C5",
        "validated": True,
        "tx_json": payment | {"DestinationTag": 0, "DeliverMax": "9000000000"} | change,
        "meta": {"TransactionResult": outcome, "delivered_amount": delivered},
    }


def test_an_xrp_payment_counts_what_was_delivered_and_keeps_tag_0(page):
    deposit = page["xrp_deposit"](xrp(), OURS)
    assert (deposit.amount, deposit.memo) == (Decimal("1.5"), "0")


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (xrp(Account="rOurs", Destination="rExchange"), "not to us"),
        (xrp(Destination="rStranger"), "not to us"),
        (xrp(Account="rHot"), "from us"),
        (xrp() | {"validated": False}, "not final"),
        ({"hash": "C5", "tx_json": xrp()["tx_json"]}, "not final"),
        (xrp(outcome="tecPATH_DRY"), "failed"),
        (xrp(TransactionType="CheckCreate"), "not a payment"),
        (xrp(delivered={"currency": "USD", "value": "1"}), "unlisted token"),
        (xrp(delivered="unavailable"), "digits"),
    ],
)
def test_an_xrp_transaction_is_refused(page, result, reason):
    with pytest.raises(ValueError, match=reason):
        page["xrp_deposit"](result, OURS)


def test_the_line_that_the_page_shows_is_read_exactly():
    (line,) = blocks(PAGE, "json")
    deposit, _ = deposit_from_json(json.loads(line, parse_float=Decimal))
    assert deposit.amount == Decimal("250.1")

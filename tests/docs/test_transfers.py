import json
from decimal import Decimal

import pytest

from foreshock import Deposit, Verdict
from foreshock._deposit_json import deposit_from_json
from foreshock.testing import Sandbox
from tests.support.docs import blocks

PAGE = "docs/transfers.md"
CSV = """\
token_address,from_address,to_address,value,transaction_hash,log_index
0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2,0xAA,0xBB,123456789012345678901234567890123,0xF1,7
0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48,0xaa,0xbb,250000000,0xf1,8
"""
OUTPUT = {"index": 1, "addresses": ["1Ours"], "value": 150_000_001}


@pytest.fixture
def page(tmp_path, monkeypatch):
    """What the page's examples define, once they have run on a small export."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "transfers.csv").write_text(CSV, encoding="utf-8-sig")
    names = {}
    exec("\n".join(blocks(PAGE, "python")), names)
    return names


def test_an_export_is_converted_and_sent_exactly(page, run_console_blocks, sandbox):
    run_console_blocks(PAGE)

    sent = {one.deposit_ref: Deposit.from_json(one.body) for one in sandbox.requests}
    assert {ref: deposit.amount for ref, deposit in sent.items()} == {
        "ethereum:0xf1:7": Decimal("123456789012345.678901234567890123"),
        "ethereum:0xf1:8": 250,
    }
    assert all(deposit.extra["token_contract"] in page["TOKENS"] for deposit in sent.values())


def spending(*senders, is_coinbase=False):
    inputs = [{"addresses": addresses} for addresses in senders]
    return {"hash": "e1", "is_coinbase": is_coinbase, "inputs": inputs}


def test_a_listed_second_sender_is_rejected(page):
    deposit = page["bitcoin_deposit"](spending(["1First"], ["1Listed"], ["1First"]), OUTPUT)

    assert (deposit.from_address, deposit.amount) == ("1First", Decimal("1.50000001"))
    with Sandbox(deny=["1Listed"]) as sandbox:
        assert sandbox.client().decide(deposit).verdict is Verdict.REJECT


def test_only_new_coins_may_have_no_sender(page):
    assert page["bitcoin_deposit"](spending(is_coinbase=True), OUTPUT).from_address is None
    with pytest.raises(ValueError, match="no sender"):
        page["bitcoin_deposit"](spending([]), OUTPUT)


def xrp(delivered="1500000", validated=True):
    payment = {"TransactionType": "Payment", "Account": "rFrom", "Destination": "rOurs"}
    return {
        "hash": "C5",
        "validated": validated,
        "tx_json": payment | {"DestinationTag": 0, "DeliverMax": "9000000000"},
        "meta": {"TransactionResult": "tesSUCCESS", "delivered_amount": delivered},
    }


def test_an_xrp_payment_counts_what_was_delivered_and_keeps_tag_0(page):
    deposit = page["xrp_deposit"](xrp())
    assert (deposit.amount, deposit.memo) == (Decimal("1.5"), "0")
    with pytest.raises(TypeError):
        page["xrp_deposit"](xrp(delivered={"currency": "USD", "value": "1"}))
    with pytest.raises(ValueError, match="no final payment"):
        page["xrp_deposit"](xrp(validated=False))


def test_the_line_that_the_page_shows_is_read_exactly():
    (line,) = blocks(PAGE, "json")
    deposit, _ = deposit_from_json(json.loads(line, parse_float=Decimal))
    assert deposit.amount == Decimal("250.1")

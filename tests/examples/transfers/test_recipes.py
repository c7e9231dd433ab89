import pytest

from examples.transfers.common import NeedsAPerson, NotADeposit, NotFinal, address_book
from examples.transfers.ethereum import eth_address
from foreshock import Verdict
from foreshock.testing import Sandbox
from tests.support.recipes import (
    BTC_CHANGE,
    BTC_OURS,
    BTC_SENDER,
    BTC_STRANGER,
    ETH_HOT,
    ETH_OURS,
    ETH_SENDER,
    ETH_STRANGER,
    FINAL_BLOCK,
    HASH,
    USDC,
    USDT,
    WETH,
    XRP_HOT,
    XRP_OURS,
    XRP_SENDER,
    XRP_STRANGER,
    bitcoin,
    erc20,
    xrp,
)

PAY_TO_ANCHOR = "bc1pfeessrawgf"  # The shortest address in use. Spending it raises a fee.


# Ledgers have stored these refs. A recipe that changed one would credit a redelivery again.
@pytest.mark.parametrize(
    ("recipe", "request_"),
    [
        (
            erc20,
            '{"amount":"250","asset":"USDC","customer_ref":"cus_1",'
            f'"deposit_ref":"ethereum:0x{HASH}:110","from_address":"{ETH_SENDER}",'
            f'"network":"ethereum","to_address":"{ETH_OURS}","token_contract":"{USDC}",'
            f'"transfer_index":110,"tx_hash":"0x{HASH}"}}',
        ),
        (
            bitcoin,
            '{"amount":"1.50000001","asset":"BTC","customer_ref":"cus_2",'
            f'"deposit_ref":"bitcoin:{HASH}:1","from_address":"{BTC_SENDER}",'
            f'"network":"bitcoin","senders":["{BTC_SENDER}"],"to_address":"{BTC_OURS}",'
            f'"transfer_index":1,"tx_hash":"{HASH}"}}',
        ),
        (
            xrp,
            '{"amount":"1.5","asset":"XRP","customer_ref":"cus_3",'
            f'"deposit_ref":"xrpl:{HASH.upper()}","from_address":"{XRP_SENDER}","memo":"0",'
            f'"network":"xrpl","to_address":"{XRP_OURS}","tx_hash":"{HASH.upper()}"}}',
        ),
    ],
    ids=["erc20", "bitcoin", "xrp"],
)
def test_a_recipe_names_the_customer_and_keeps_its_ref_and_bytes(recipe, request_):
    assert recipe().to_json() == request_


@pytest.mark.parametrize(
    ("contract", "asset", "amount"),
    [
        (USDC, "USDC", "1.500001"),
        (USDT, "USDT", "1.500001"),
        (WETH, "WETH", "0.000000000001500001"),
    ],
)
def test_each_token_has_its_own_decimals(contract, asset, amount):
    deposit = erc20(token_address=contract, value=1_500_001)
    assert deposit.to_json().startswith(f'{{"amount":"{amount}","asset":"{asset}",')


WITH_HASH = {
    "erc20": lambda text: erc20(transaction_hash=text),
    "bitcoin": lambda text: bitcoin(hash=text),
    "xrp": lambda text: xrp(result={"hash": text}),
}


@pytest.mark.parametrize("chain", WITH_HASH)
def test_each_spelling_of_a_hash_gives_one_deposit(chain):
    spellings = [HASH, HASH.upper(), f"0x{HASH}", f"0X{HASH.upper()}", f" {HASH}\n"]
    assert len(set(map(WITH_HASH[chain], spellings))) == 1


@pytest.mark.parametrize("chain", WITH_HASH)
@pytest.mark.parametrize(
    "text", ["", " ", "0x", None, HASH[1:], HASH + "0", "g" + HASH[1:], f"0x0x{HASH}"]
)
def test_a_hash_of_anything_but_64_hex_digits_is_an_error(chain, text):
    with pytest.raises(ValueError, match="is not 64 hex digits"):
        WITH_HASH[chain](text)


@pytest.mark.parametrize("name", ["transaction_id", "txid"])
def test_a_bitcoin_record_with_two_different_ids_is_an_error(name):
    with pytest.raises(ValueError, match=f"hash {HASH} differs from its {name} {'a2' * 32}"):
        bitcoin(**{name: "a2" * 32})


@pytest.mark.parametrize(
    ("recipe", "change"),
    [
        *((erc20, {"log_index": index}) for index in ("110", "0x6e", " 0110 ")),
        *((erc20, {"log_index": index}) for index in (110.0, " 110.0 ", "110.00", "110,0")),
        (erc20, {"block_number": "1000.0"}),
        (bitcoin, {"index": 1.0, "block_number": 1000.0}),
        (bitcoin, {"transaction_id": HASH.upper(), "txid": f"0x{HASH}"}),
        (bitcoin, {"transaction_id": None, "txid": ""}),
        (erc20, {"to_address": ETH_OURS.upper(), "from_address": ETH_SENDER[2:]}),
        (erc20, {"token_address": USDC.upper(), "value": hex(250_000_000)}),
        (bitcoin, {"index": "1", "value": "150000001", "block_number": "1000"}),
        (bitcoin, {"to": [BTC_OURS.upper()]}),
        (xrp, {"DestinationTag": "00"}),
    ],
)
def test_another_spelling_of_a_field_gives_the_same_deposit(recipe, change):
    assert recipe(**change) == recipe()


@pytest.mark.parametrize(
    ("recipe", "change", "problem"),
    [
        (erc20, {"from_address": "sender.eth"}, "'sender.eth' is not 40 hex digits"),
        (erc20, {"to_address": None}, "None is not 40 hex digits"),
        *((erc20, {"value": bad}, "whole number") for bad in (2.5e8, "2.5E+8", -1, True, None)),
        (erc20, {"value": "250.0"}, "'250.0' is not a whole number"),
        *((erc20, {"log_index": bad}, "whole number") for bad in (11.5, "1.000", ".0", "0x1.0")),
        (bitcoin, {"value": 1.0}, "1.0 is not a whole number"),
        (bitcoin, {"value": 1.5}, "1.5 is not a whole number"),
        (bitcoin, {"to": BTC_OURS}, "not a Bitcoin address"),
        (bitcoin, {"senders": [[" "]]}, "not a Bitcoin address"),
        (xrp, {"Account": ""}, "not a classic XRP address"),
        (xrp, {"Destination": "X" + "7" * 46}, "not a classic XRP address"),
        (xrp, {"delivered": "unavailable"}, "'unavailable' is not a whole number"),
    ],
)
def test_a_malformed_field_is_an_error(recipe, change, problem):
    with pytest.raises(ValueError, match=problem):
        recipe(**change)


def account(address, before, after):
    entry = {
        "LedgerEntryType": "AccountRoot",
        "FinalFields": {"Account": address, "Balance": after},
    }
    return {"ModifiedNode": entry | {"PreviousFields": {"Balance": before} if before else {}}}


def other_xrp(kind, *nodes):
    return {"TransactionType": kind, "Destination": None, "nodes": nodes}


OUR_GAIN = account(XRP_OURS, "9000000", "10000000")
# An account can be listed with no fields, and other kinds of entry have a Balance too.
NO_GAIN = [
    {"ModifiedNode": {"LedgerEntryType": "AccountRoot"}},
    {"ModifiedNode": OUR_GAIN["ModifiedNode"] | {"LedgerEntryType": "PayChannel"}},
    account(XRP_OURS, None, "5"),
    account(XRP_HOT, "10", "9"),
    account(XRP_STRANGER, "1", "2"),
]
NEW_FIELDS = {"Account": XRP_HOT, "Balance": "1"}
NEW_ACCOUNT = {"CreatedNode": {"LedgerEntryType": "AccountRoot", "NewFields": NEW_FIELDS}}
# The XRP Ledger leaves a balance of zero out of a new account's fields.
EMPTY_ACCOUNT = {"CreatedNode": NEW_ACCOUNT["CreatedNode"] | {"NewFields": {"Account": XRP_HOT}}}


@pytest.mark.parametrize(
    ("recipe", "change", "reason"),
    [
        (erc20, {"to_address": ETH_STRANGER}, "not to us"),
        (erc20, {"to_address": ETH_STRANGER, "token_address": ETH_STRANGER}, "not to us"),
        (erc20, {"value": 0}, "nothing was sent"),
        (erc20, {"value": "0x0", "token_address": ETH_STRANGER}, "nothing was sent"),
        (erc20, {"from_address": ETH_OURS, "to_address": ETH_HOT}, "our own money"),
        (erc20, {"from_address": ETH_OURS}, "our own money"),
        (bitcoin, {"to": [BTC_STRANGER]}, "not to us"),
        (bitcoin, {"to": []}, "not to us"),
        (bitcoin, {"to": [PAY_TO_ANCHOR]}, "not to us"),
        (bitcoin, {"senders": [[BTC_OURS], [BTC_OURS]]}, "our own money"),
        (bitcoin, {"value": 0}, "nothing was sent"),
        (bitcoin, {"senders": [[BTC_OURS]], "to": [BTC_CHANGE]}, "our own money"),
        (xrp, {"Account": XRP_OURS, "Destination": XRP_STRANGER}, "not to us"),
        (xrp, {"Destination": XRP_STRANGER}, "not to us"),
        (xrp, {"Account": XRP_HOT, "DestinationTag": None}, "our own money"),
        (xrp, {"outcome": "tecPATH_DRY"}, "failed"),
        (xrp, {"delivered": "0"}, "nothing was sent"),
        (xrp, {"TransactionType": "CheckCreate"}, "not to us"),
        (xrp, other_xrp("EscrowFinish", *NO_GAIN), "not to us"),
    ],
)
def test_traffic_that_owes_no_customer_anything_is_no_deposit(recipe, change, reason):
    with pytest.raises(NotADeposit, match=reason):
        recipe(**change)


@pytest.mark.parametrize(
    ("recipe", "change"),
    [
        (erc20, {"block_number": hex(FINAL_BLOCK + 1)}),
        (erc20, {"block_number": FINAL_BLOCK + 1, "token_address": ETH_STRANGER}),
        (bitcoin, {"block_number": FINAL_BLOCK + 1}),
        (bitcoin, {"block_number": None}),
        (bitcoin, {"senders": [], "block_number": FINAL_BLOCK - 99, "is_coinbase": True}),
        *((xrp, {"result": {"validated": no, "meta": None}}) for no in (False, None, "false")),
    ],
)
def test_a_transfer_that_may_be_replaced_waits(recipe, change):
    with pytest.raises(NotFinal):
        recipe(**change)


@pytest.mark.parametrize(
    ("recipe", "change", "reason"),
    [
        (erc20, {"token_address": ETH_STRANGER}, "unlisted token"),
        *((erc20, {"from_address": none}, "no sender") for none in ("0x" + "0" * 40, "", None)),
        (erc20, {"to_address": ETH_HOT}, "no customer"),
        (erc20, {"from_address": ETH_HOT.upper()}, "from one of our addresses"),
        (bitcoin, {"to": [BTC_STRANGER, BTC_OURS]}, "several addresses share"),
        (bitcoin, {"to": [BTC_CHANGE]}, "no customer"),
        (bitcoin, {"senders": [[BTC_SENDER], [BTC_CHANGE]]}, "from one of our addresses"),
        (bitcoin, {"senders": [], "block_number": 900, "is_coinbase": True}, "no sender"),
        (bitcoin, {"senders": [[BTC_OURS], [BTC_CHANGE]]}, "from one of our addresses"),
        (bitcoin, {"senders": []}, "no sender"),
        (bitcoin, {"senders": [[BTC_SENDER], []]}, "no sender"),
        (bitcoin, {"senders": [[BTC_SENDER], None]}, "no sender"),
        (bitcoin, {"senders": [[BTC_SENDER], ["nonstandard" + "3f" * 20]]}, "no sender"),
        (bitcoin, {"senders": [[f"bc1{n:059}"] for n in range(1100)]}, "64 KiB"),
        (xrp, {"delivered": {"currency": "USD", "value": "1"}}, "unlisted token"),
        (xrp, {"DestinationTag": None}, "no customer"),
        (xrp, {"DestinationTag": 8}, "no customer"),
        (xrp, {"Account": XRP_HOT}, "from one of our addresses"),
        (xrp, {"TransactionType": "AccountDelete", "nodes": [OUR_GAIN]}, "through AccountDelete"),
        (xrp, other_xrp("EscrowFinish", *NO_GAIN, OUR_GAIN), "through EscrowFinish"),
        (xrp, other_xrp("PaymentChannelClaim", OUR_GAIN), "through PaymentChannelClaim"),
        (xrp, other_xrp("CheckCash", OUR_GAIN) | {"Account": XRP_OURS}, "through CheckCash"),
        (xrp, other_xrp("SomeNewKind", NEW_ACCOUNT), "through SomeNewKind"),
        (xrp, {"Destination": XRP_STRANGER, "nodes": [OUR_GAIN]}, "through Payment"),
    ],
)
def test_money_that_arrived_and_cant_be_credited_needs_a_person(recipe, change, reason):
    with pytest.raises(NeedsAPerson, match=reason):
        recipe(**change)


def test_a_new_xrp_account_with_no_balance_is_no_deposit_and_hides_no_other_gain():
    with pytest.raises(NotADeposit, match="not to us"):
        xrp(**other_xrp("SomeNewKind", EMPTY_ACCOUNT))
    with pytest.raises(NeedsAPerson, match="through SomeNewKind"):
        xrp(**other_xrp("SomeNewKind", EMPTY_ACCOUNT, OUR_GAIN))


def test_a_payment_whose_fee_was_raised_through_an_anchor_is_a_deposit():
    deposit = bitcoin([[BTC_SENDER], [PAY_TO_ANCHOR]])
    assert list(deposit.extra["senders"]) == [BTC_SENDER, PAY_TO_ANCHOR]


def test_a_listed_second_sender_is_rejected():
    deposit = bitcoin([[BTC_SENDER], [BTC_STRANGER], [BTC_SENDER]])

    assert list(deposit.extra["senders"]) == [BTC_SENDER, BTC_STRANGER]
    with Sandbox(deny=[BTC_STRANGER]) as sandbox:
        assert sandbox.client().decide(deposit).verdict is Verdict.REJECT


def test_an_xrp_address_of_one_customer_needs_no_tag():
    deposit = xrp(ours={XRP_OURS: "cus_9"}, DestinationTag=None)
    assert (deposit.customer_ref, deposit.memo) == ("cus_9", None)


def test_an_address_book_spells_addresses_as_the_recipe_does():
    pairs = [(ETH_OURS.upper(), 0), (ETH_OURS, " 0 "), (ETH_HOT[2:], " "), (ETH_HOT, None)]
    assert address_book(pairs, eth_address) == {ETH_OURS: "0", ETH_HOT: None}
    with pytest.raises(ValueError, match="listed for two customers"):
        address_book([*pairs, (ETH_OURS, "cus_2")], eth_address)


@pytest.mark.parametrize(
    "nobody",
    ["NULL", " null ", "\\N", "None", "N/A", float("nan"), "NA", "<NA>", "#N/A", "undefined", "-"],
)
def test_an_exports_word_for_no_value_is_not_taken_for_a_customer(nobody):
    with pytest.raises(ValueError, match=f"{ETH_HOT} has the customer .* leave it blank"):
        address_book([(ETH_HOT, nobody)], eth_address)

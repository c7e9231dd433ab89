"""When two refs name one transfer."""

import base64
import hashlib
import itertools

import pytest

from foreshock import Deposit
from foreshock.gate._migrations import schema2
from foreshock.gate._row import Transfer
from foreshock.gate._rules.transfers import (
    Likeness,
    address_key,
    given_keys,
    keys_that_must_match,
    likeness,
    probes,
    text_key,
    transfer_of,
    tx_keys,
)

SAME, PERHAPS, DISTINCT = Likeness
HASH = bytes(range(224, 256))  # Its base64 has both + and /.
HEX = HASH.hex()
BASE64 = base64.b64encode(HASH).decode()
BASE64URL = base64.urlsafe_b64encode(HASH).decode()
SPELLINGS = [HEX, BASE64, BASE64URL, BASE64.rstrip("="), BASE64URL.rstrip("=")]
FIELDS = {
    "network": "ethereum",
    "asset": "USDC",
    "amount": "250",
    "to_address": "0xc0ffee",
    "customer_ref": "ann",
    "tx_hash": HEX,
    "transfer_index": 0,
}
NO_INDEX = {"transfer_index": None}
NO_CUSTOMER = {"customer_ref": None}


def transfer(**fields):
    return transfer_of(Deposit("a", **FIELDS | fields))


def digest(text, length=24):
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def test_keys_never_change_since_they_are_stored():
    found = transfer(
        network=" Ethereum ",
        amount="250.50",
        to_address=" 0xC0FFEE ",
        from_address="BC1QW508D6",
        customer_ref="Ann",
        tx_hash=f" 0X{HEX.upper()} ",
        transfer_index=3,
    )

    assert found == Transfer(
        tx_key=digest(HEX, 64),
        transfer_index=3,
        to_key=digest("c0ffee"),
        customer_key=digest("Ann"),
        from_key=digest("bc1qw508d6"),
        amount_key=digest("250.5"),
        network_key=digest("ethereum"),
        asset_key=digest("usdc"),
    )


def test_a_field_that_is_missing_or_blank_has_no_key():
    assert transfer_of(Deposit("a")) == Transfer()
    assert (text_key(" "), tx_keys(" "), tx_keys(None)) == ("", (), ())


def test_text_that_is_not_unicode_has_a_key_of_its_own():
    assert text_key("\ud800") != text_key("\ud801")
    assert tx_keys("\ud800") != tx_keys("\ud801")


def test_the_case_of_a_base58_address_counts():
    address = "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t"

    assert address_key(address) != address_key(address.lower())


@pytest.mark.parametrize("spelling", [*SPELLINGS, f" 0x{HEX.upper()} "])
def test_each_spelling_of_a_hash_finds_all_the_others_and_locks_the_same_key(spelling):
    assert tx_keys(spelling) == tuple(transfer(tx_hash=each).tx_key for each in SPELLINGS)


@pytest.mark.parametrize("text", ["abcd", "1" * 43, HEX + "00", "5" * 42 + "z", BASE64 + "="])
def test_any_other_hash_has_one_spelling(text):
    assert tx_keys(text) == (digest(text, 64),)


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ({}, {}, SAME),
        ({}, {"network": "eth-mainnet", "asset": "USDC.e"}, SAME),
        ({}, {"amount": "250.00", "to_address": "0XC0FFEE", "customer_ref": "bob"}, SAME),
        ({}, {"amount": None, "to_address": None}, SAME),
        (NO_INDEX, NO_INDEX | {"network": None}, SAME),
        (NO_INDEX, NO_INDEX | {"network": "eth-mainnet"}, PERHAPS),
        (NO_INDEX, NO_INDEX | {"asset": "USDC.e"}, PERHAPS),
        ({}, NO_INDEX, PERHAPS),
        ({}, {"transfer_index": 37, "network": "eth-mainnet"}, PERHAPS),
        ({}, {"amount": "251", "to_address": "0xdecaf"}, PERHAPS),
        ({}, {"to_address": None, "customer_ref": "bob"}, PERHAPS),
        ({}, NO_INDEX | {"amount": "251"}, PERHAPS),
        (NO_INDEX, NO_INDEX | {"amount": "251"}, PERHAPS),
        ({}, {"amount": "251", "asset": "DAI"}, PERHAPS),
        ({}, NO_INDEX | {"to_address": "0xdecaf", "amount": "251"}, PERHAPS),
        (NO_INDEX, NO_INDEX | {"to_address": "0xdecaf", "asset": "DAI"}, PERHAPS),
        ({}, NO_INDEX | {"to_address": "0xdecaf", "amount": "251", "asset": "DAI"}, DISTINCT),
        (NO_CUSTOMER, NO_INDEX | NO_CUSTOMER | {"to_address": "0xdecaf"}, DISTINCT),
        ({}, {"amount": "251", "transfer_index": 1}, DISTINCT),
        ({}, {"to_address": "0xdecaf", "transfer_index": 1}, DISTINCT),
        (NO_INDEX, NO_INDEX | {"to_address": "0xdecaf", "customer_ref": "bob"}, DISTINCT),
        (NO_INDEX, NO_INDEX | {"amount": "251", "asset": "DAI"}, DISTINCT),
    ],
    ids=str,
)
def test_what_two_refs_with_one_hash_are(ours, theirs, expected):
    assert likeness(transfer(**ours), transfer(**theirs)) is expected
    assert likeness(transfer(**theirs), transfer(**ours)) is expected


def every_transfer(indexes, keys):
    names = ("to_key", "customer_key", "amount_key", "network_key", "asset_key")
    return [
        Transfer(transfer_index=index, **dict(zip(names, values, strict=True)))
        for index in indexes
        for values in itertools.product(keys, repeat=len(names))
    ]


def meets(other, probe):
    return all(getattr(other, column) in values for column, values in probe.items())


# Each of our fields is missing or given, and each of theirs is missing, equal or different.
OURS = every_transfer((None, 0), ("", "ours"))
THEIRS = every_transfer((None, 0, 1), ("", "ours", "theirs"))


def likeness_in_0_3(a, b):
    """The table that foreshock 0.3.0 documented. The first row that fits decides."""

    def differ(*names):
        return any(len({getattr(a, name), getattr(b, name)} - {""}) == 2 for name in names)

    recipient = "to_key" if a.to_key and b.to_key else "customer_key"
    labels = "network_key", "asset_key"
    indexes = a.transfer_index, b.transfer_index
    same_index = None not in indexes and len(set(indexes)) == 1
    rows = [
        (same_index and not differ(recipient, "amount_key"), SAME),
        (indexes == (None, None) and not differ(*labels, recipient, "amount_key"), SAME),
        (not differ(recipient, "amount_key"), PERHAPS),
        (not differ(*labels) and same_index, PERHAPS),
        (not differ(*labels, recipient) and None in indexes, PERHAPS),
    ]
    return next((result for fits, result in rows if fits), DISTINCT)


def test_twins_of_0_3_are_twins_still_and_new_twins_are_only_perhaps_the_same():
    changes = {
        (likeness_in_0_3(*pair), likeness(*pair)) for pair in itertools.product(OURS, THEIRS)
    }

    assert changes == {(SAME, SAME), (PERHAPS, PERHAPS), (DISTINCT, PERHAPS), (DISTINCT, DISTINCT)}


def test_the_migration_to_schema_2_still_finds_just_the_twins_of_0_3():
    for ours in OURS:
        conditions = schema2._probes(ours)
        for other in THEIRS:
            is_found = any(meets(other, probe) for probe in conditions)
            assert is_found == (likeness_in_0_3(ours, other) is not DISTINCT), (ours, other)


def test_the_keys_that_must_match_are_equal_just_for_the_same_transfer():
    for ours, other in itertools.product(OURS, THEIRS):
        names = ("transfer_index", *keys_that_must_match(ours, given_keys(other)))
        do_match = all(getattr(ours, name) == getattr(other, name) for name in names)
        assert do_match == (likeness(ours, other) is SAME), (ours, other)


def test_the_probes_find_exactly_the_transfers_that_are_not_distinct():
    for ours in OURS:
        conditions = probes(ours)
        for other in THEIRS:
            is_found = any(meets(other, probe) for probe in conditions)
            assert is_found == (likeness(ours, other) is not DISTINCT), (ours, other)

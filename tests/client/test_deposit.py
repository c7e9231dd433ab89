import copy
import decimal
import itertools
import json
import pickle
from decimal import Decimal
from fractions import Fraction

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foreshock import Deposit, InvalidDeposit, idempotency_key
from tests.support import run_python

HASH = "f70c2a0b58c5769c91f93e6b116f5a682a485c714ac952b2fdae8309035767bc"
FULL = Deposit(
    "dep_8f2c",
    network="ethereum",
    asset="USDC",
    amount="1.50",
    tx_hash="0xAbC",
    transfer_index=0,
    from_address="0xF",
    to_address="0xT",
    memo='é "\n\0 😀/',
    customer_ref="",
    extra={"z": {"b": [1, 0.5, True, None], "a": ("é",)}, "Block": 7, "gone": None},
)

# Users have stored these. A change here turns every retry after a deploy into a 409 or a second
# screening, so never update a vector to make a test pass.
GOLDEN_KEYS = [
    ("dep_8f2c", 0, f"dep-{HASH}"),
    ("dep_8f2c", 1, f"dep-{HASH}-r1"),
    ("dep_8f2c", 12, f"dep-{HASH}-r12"),
    ("dep_8f2c", 2**63 - 1, f"dep-{HASH}-r9223372036854775807"),
    ("充值-é-1", 0, "dep-bfe37910fd0e9253869aaa7a5b3088a5d88326e8dfa6d36aefb56b11787f50fa"),
    (" a ", 0, "dep-cbf7f30004f3667cb093b3c7b55169a90e3f0044f6ea3ff93d3f75427a72e377"),
]
GOLDEN_BODIES = [
    (Deposit("dep_8f2c"), '{"deposit_ref":"dep_8f2c"}'),
    (
        FULL,
        '{"Block":7,"amount":"1.5","asset":"USDC","customer_ref":"","deposit_ref":"dep_8f2c",'
        '"from_address":"0xF","memo":"é \\"\\n\\u0000 😀/","network":"ethereum",'
        '"to_address":"0xT","transfer_index":0,"tx_hash":"0xAbC",'
        '"z":{"a":["é"],"b":[1,0.5,true,null]}}',
    ),
]


def sent_amount(amount):
    return json.loads(Deposit("d", amount=amount)._body)["amount"]


@pytest.mark.parametrize(("ref", "round", "key"), GOLDEN_KEYS)
def test_keys_are_the_golden_ones(ref, round, key):
    assert idempotency_key(ref, round) == key


@pytest.mark.parametrize(("deposit", "body"), GOLDEN_BODIES)
def test_the_golden_bytes_and_key_go_over_the_wire(sandbox, deposit, body):
    sandbox.client().decide(deposit)

    (request,) = sandbox.requests
    assert (request.body, request.idempotency_key) == (body.encode(), f"dep-{HASH}")


def test_the_first_round_is_the_default():
    assert idempotency_key("dep_8f2c") == f"dep-{HASH}"


def test_another_process_makes_the_same_key():
    source = "import foreshock; print(foreshock.idempotency_key('dep_8f2c'))"
    assert run_python(source) == f"dep-{HASH}"


def test_a_key_depends_on_the_ref_and_the_round_alone():
    pairs = st.tuples(st.text(min_size=1, max_size=3).filter(str.strip), st.integers(0, 11))

    @given(pairs, pairs)
    def check(one, other):
        assert idempotency_key(*one) == idempotency_key(*copy.deepcopy(one))
        assert (idempotency_key(*one) == idempotency_key(*other)) == (one == other)

    check()


@pytest.mark.parametrize(
    ("ref", "round", "error", "message"),
    [
        (7, 0, TypeError, "deposit_ref must be a str, not int"),
        (" \n", 0, ValueError, "deposit_ref is blank: pass the ledger's own id for this transfer"),
        ("d", True, TypeError, "round must be an int, not bool"),
        ("d", "1", TypeError, "round must be an int, not str"),
        ("d", -1, ValueError, "round must be from 0 to 9223372036854775807"),
        ("d", 2**63, ValueError, "round must be from 0 to 9223372036854775807"),
    ],
)
def test_no_key_is_made_from_bad_input(ref, round, error, message):
    with pytest.raises(error) as caught:
        idempotency_key(ref, round)
    assert str(caught.value) == message


@pytest.mark.parametrize(
    ("amount", "sent"),
    [
        ("1.50", "1.5"),
        (Decimal("250.000000000000000000"), "250"),
        (Decimal("0E-18"), "0"),
        ("-0.0", "0"),
        ("0e999999999", "0"),
        (100, "100"),
        ("1E+2", "100"),
        ("1e-18", "0.000000000000000001"),
        ("007.", "7"),
        (".5", "0.5"),
        (2**256 - 1, str(2**256 - 1)),
        ("9" * 78 + "." + "9" * 78 + "0" * 50, "9" * 78 + "." + "9" * 78),
    ],
)
def test_an_amount_has_one_spelling(amount, sent):
    assert sent_amount(amount) == sent


@given(st.integers(0, 10**78 - 1), st.integers(0, 78), st.integers(0, 20))
def test_amounts_are_exact_in_any_decimal_context(digits, places, padding):
    with decimal.localcontext(prec=3):
        sent = sent_amount(Decimal(f"{digits}e-{places}"))
        padded = sent_amount(f"{digits}{'0' * padding}e-{places + padding}")

    assert Fraction(sent) == Fraction(digits, 10**places)
    assert sent == padded


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"deposit_ref": ""}, ValueError, "deposit_ref is blank"),
        ({"deposit_ref": None}, TypeError, "deposit_ref must be a str"),
        ({"amount": 1.1}, TypeError, "not float"),
        ({"amount": True}, TypeError, "not bool"),
        *[({"amount": a}, ValueError, "not negative") for a in (-1, "-0.1", Decimal("-1"))],
        *[({"amount": Decimal(a)}, ValueError, "finite") for a in ("NaN", "sNaN", "Inf")],
        *[({"amount": a}, ValueError, "1250.50") for a in ("", "1,000", "1_0", "1\n", "٣", "NaN")],
        *[
            ({"amount": a}, ValueError, "at most 78 digits")
            for a in (10**78, "1e78", "1e-79", "1." + "1" * 79, "1e999999999", "1e" + "9" * 30)
        ],
        ({"netwrok": "ethereum"}, TypeError, "netwrok"),
        ({"network": 1}, TypeError, "network must be a str"),
        ({"transfer_index": "0"}, TypeError, "transfer_index must be an int"),
        ({"transfer_index": -1}, ValueError, "transfer_index must be from 0"),
        ({"memo": "\ud800"}, ValueError, "lone surrogate"),
        ({"memo": "é" * 33_000}, ValueError, "limit is 64 KiB"),
        ({"extra": [("a", 1)]}, TypeError, "extra must be a mapping"),
        ({"extra": {"amount": "1"}}, ValueError, "extra repeats amount"),
        ({"extra": {"a": {1: "x"}}}, TypeError, "only str keys"),
        ({"extra": {"a": Decimal(1)}}, TypeError, "Decimal, which is not JSON"),
        ({"extra": {"a": float("nan")}}, ValueError, "nan, which is not JSON"),
        ({"extra": {"a": LOOP}}, ValueError, "nested more than 128"),
    ],
)
def test_a_bad_deposit_is_refused_at_construction(fields, error, message):
    with pytest.raises(error, match=message) as caught:
        Deposit(**{"deposit_ref": "d"} | fields)

    assert isinstance(caught.value, InvalidDeposit)
    assert caught.value.deposit_ref == (None if "deposit_ref" in fields else "d")


@pytest.mark.parametrize(
    "leaf", [[], "x" * 60_000, 10**4000, {"k" * 60_000: 1}], ids=["list", "str", "int", "key"]
)
def test_an_extra_that_repeats_itself_is_refused_before_it_is_expanded(leaf):
    visits = itertools.count()

    class Pair(list):
        def __iter__(self):
            assert next(visits) < (65_536 if leaf == [] else 100)
            return super().__iter__()

    value = leaf
    for _ in range(30):
        value = Pair([value, value])

    with pytest.raises(ValueError, match=r"extra is too large.* 64 KiB"):
        Deposit("d", extra={"a": value})


@pytest.mark.parametrize("item", [0, 9, 2**64, "", "x", [], {"": 0}], ids=repr)
def test_an_extra_that_just_fits_is_allowed(item):
    room = 65_536 - len(Deposit("d", extra={"a": []}).to_json())
    items = [item] * (room // (len(json.dumps(item, separators=",:")) + 1))

    assert len(Deposit("d", extra={"a": items}).to_json()) > 65_500


def test_a_body_of_exactly_64_kib_is_allowed():
    room = 65_536 - len(Deposit("d", memo="")._body)
    assert len(Deposit("d", memo="x" * room)._body) == 65_536


def test_a_deposit_cannot_change_after_construction():
    extra = {"tags": ["a"]}
    deposit = Deposit("d", extra=extra)
    extra["tags"].append("b")

    assert deposit.extra == {"tags": ["a"]}
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        deposit.amount = 2
    with pytest.raises(TypeError):
        deposit.extra["more"] = 1


@pytest.mark.parametrize("deposit", [FULL, Deposit("d")])
def test_a_deposit_survives_a_task_queue(deposit):
    assert {pickle.loads(pickle.dumps(deposit)), attrs.evolve(deposit)} == {deposit}
    assert deposit != attrs.evolve(deposit, extra={"other": 1})


def test_several_senders_are_refused_with_advice():
    with pytest.raises(TypeError, match="put further senders in extra"):
        Deposit("d", from_address=["bc1a", "bc1b"])


@pytest.mark.parametrize(("deposit", "text"), GOLDEN_BODIES)
def test_the_golden_text_reads_back_as_the_same_deposit(deposit, text):
    assert deposit.to_json() == text
    assert Deposit.from_json(text) == Deposit.from_json(f"{text}\r\n".encode()) == deposit


@given(
    st.dictionaries(
        st.sampled_from(["extra", "round", "self", ""]) | st.text().map("x{}".format),
        st.recursive(
            st.none() | st.booleans() | st.integers() | st.floats(-1e308, 1e308) | st.text(),
            lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
            max_leaves=5,
        ),
    )
)
def test_any_extra_reads_back_with_the_same_bytes(extra):
    text = Deposit("d", amount="0.10", extra=extra).to_json()
    assert Deposit.from_json(text).to_json() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *[(text, "not a deposit's request") for text in ("", "[]", "7", "{}", "[" * 10**5, None)],
        ('{"amount":1.5,"deposit_ref":"d"}', "amount must be exact"),
        ('{"amount":"1.50","deposit_ref":"d"}', "as to_json"),
        ('{"deposit_ref":"a","deposit_ref":"b"}', "as to_json"),
        ('{"deposit_ref": "d", "extra": {"senders": ["0xbad"]}}', "as to_json"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_text_that_would_be_sent_as_other_bytes_is_refused(text, message):
    with pytest.raises(ValueError, match=message) as caught:
        Deposit.from_json(text)

    assert isinstance(caught.value, InvalidDeposit)
    assert (caught.value.deposit_ref is not None) == ("deposit_ref" in str(text))

"""One transfer under two refs is booked once."""

import pytest

from foreshock.gate import Refused, State
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    DUPLICATE,
    REJECT,
    REVIEW,
    TON_HASH,
    TRANSFER,
    by_two,
    deposit,
    kinds,
    refs,
    standing,
)

SAME, PERHAPS, DISTINCT = "the same", "perhaps the same", "distinct"
NO_INDEX = {"transfer_index": None}
BECH32 = "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4"

# How two deliveries differ from TRANSFER, and what they then are.
PAIRS = [
    ({}, {"tx_hash": " 0XAB12", "to_address": "C0FFEE", "amount": "7351.250"}, SAME),
    ({}, {"network": None, "asset": "", "to_address": None, "amount": None}, SAME),
    ({"to_address": BECH32}, {"to_address": BECH32.upper()}, SAME),
    ({"customer_ref": "u1"}, {"customer_ref": "u2"}, SAME),
    (NO_INDEX, NO_INDEX | {"network": "Ethereum", "asset": "usdc"}, SAME),
    ({"tx_hash": "5KtP"}, {"tx_hash": "5KtP"}, SAME),
    (NO_INDEX, NO_INDEX | {"network": "polygon"}, PERHAPS),
    ({}, NO_INDEX, PERHAPS),
    ({}, {"amount": "1"}, PERHAPS),
    ({}, {"to_address": "0xbeef"}, PERHAPS),
    ({}, NO_INDEX | {"amount": "1"}, PERHAPS),
    ({}, {"asset": "ETH", "amount": "1"}, PERHAPS),
    ({"customer_ref": "u1"}, NO_INDEX | {"customer_ref": "u1", "to_address": "0xbeef"}, PERHAPS),
    ({}, {"transfer_index": 1, "amount": "1"}, DISTINCT),
    ({}, {"transfer_index": 1, "to_address": "0xbeef"}, DISTINCT),
    ({}, {"transfer_index": 1, "asset": "ETH", "amount": "1"}, DISTINCT),
    ({}, NO_INDEX | {"asset": "ETH", "amount": "1"}, DISTINCT),
    (
        {"customer_ref": "u1"},
        {"customer_ref": "u1", "to_address": "b", "transfer_index": 1},
        DISTINCT,
    ),
    ({}, NO_INDEX | {"to_address": "0xbeef"}, DISTINCT),
    ({"customer_ref": "u1"}, NO_INDEX | {"customer_ref": "u2", "to_address": None}, DISTINCT),
    ({"tx_hash": "5KtP"}, {"tx_hash": "5ktp"}, DISTINCT),
    ({"tx_hash": None}, {"tx_hash": None}, DISTINCT),
    ({"tx_hash": ""}, {"tx_hash": ""}, DISTINCT),
]


def likeness(gate, ref):
    """Tell, from what may be done with a case whose twin is credited, how alike the two are."""
    if gate.get(ref).state is State.CREDITED:
        return DISTINCT
    assert standing(gate.get(ref)) == DUPLICATE
    return SAME if gate.options(ref)["rescreen"].refusal else PERHAPS


@pytest.mark.parametrize("crowd", [0, 12], ids=["alone", "in a crowded transaction"])
def test_hashes_recipients_and_amounts_tell_transfers_apart(gate, deliver, service, books, crowd):
    others = [
        TRANSFER | {"transfer_index": n, "to_address": f"0x{n}", "customer_ref": f"u{n}"}
        for n in range(100, 100 + crowd)
    ]
    gate.handle_many(deposit(f"other{n}", **fields) for n, fields in enumerate(others))
    assert len(books.credited) == crowd
    for first, second, expected in PAIRS:
        deliver(CREDIT, "a", **TRANSFER | first)
        deliver(CREDIT, "b", **TRANSFER | second)

        assert likeness(gate, "b") == expected, (first, second)
        assert refs(gate.twins("a")) == ("" if expected == DISTINCT else "b")
        assert books.credited.count("b") == (expected == DISTINCT)
        books.query("DELETE FROM foreshock_gate_cases WHERE deposit_ref IN ('a', 'b')")
        books.query("DELETE FROM postings")
        service.stored.clear()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"network": "ethereum"}, {"network": "eth-mainnet"}),
        ({"asset": "MATIC"}, {"asset": "POL"}),
        ({"transfer_index": 37}, {"transfer_index": 0}),
    ],
    ids=["network", "asset", "index"],
)
def test_two_feeds_that_label_one_transfer_differently_credit_it_once(
    gate, deliver, service, books, first, second
):
    deliver(CREDIT, "a", **TRANSFER | first)
    case = deliver(CREDIT, "b", **TRANSFER | second)

    assert books.credited == ["a"]
    assert (standing(case), case.duplicate_of, case.due_at) == (DUPLICATE, "a", None)
    assert (service.rounds("b"), kinds(gate, "b")) == ([], ["duplicate"])


# Each is one recipient, as two feeds spell it.
RECIPIENTS = {
    "TRON": ("TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t", "41a614f803b6fd780986a42c78ec9c7f77e6ded13c"),
    "TON": ("EQ" + "A" * 43 + "M9c", "0:" + "00" * 32),
    "Solana": ("Wa11et" + "1" * 38, "TokenAccount" + "1" * 32),
}


@pytest.mark.parametrize("first", [CREDIT, REJECT], ids=["credited", "rejected"])
@pytest.mark.parametrize("chain", RECIPIENTS)
def test_two_spellings_of_one_customers_address_are_held(deliver, books, chain, first):
    ours, theirs = RECIPIENTS[chain]
    deliver(first, "a", **TRANSFER | NO_INDEX | {"to_address": ours}, customer_ref="u1")
    case = deliver(CREDIT, "b", **TRANSFER | {"to_address": theirs}, customer_ref="u1")

    assert (standing(case), "b" in books.credited) == (DUPLICATE, False)


def test_the_same_index_is_held_whatever_its_labels_and_amount(deliver, books):
    deliver(CREDIT, "a", **TRANSFER | {"network": "eth"}, amount="0.049999999999999998")
    case = deliver(CREDIT, "b", **TRANSFER, amount="0.05")

    assert (standing(case), books.credited) == (DUPLICATE, ["a"])


def test_a_twin_is_found_among_more_transfers_than_an_arrival_reads_at_once(gate, books):
    def payment(ref, number, index):
        return deposit(ref, **TRANSFER | {"transfer_index": index, "to_address": f"0x{number}"})

    gate.handle_many(payment(f"first{number}", number, number) for number in range(30))

    # With no index each is only perhaps the same, so no later check would stop its credit.
    again = [gate.handle(payment(f"again{number}", number, None)) for number in range(30)]

    assert {standing(case) for case in again} == {DUPLICATE}
    assert len(books.credited) == 30


@pytest.mark.parametrize("order", [1, -1])
def test_reconcile_finds_a_credit_of_a_transfer_that_was_adopted_as_rejected(gate, order):
    for ref, state in (("a", "REJECTED"), ("b", "CREDITED"))[::order]:
        gate.adopt(deposit(ref, **TRANSFER), state)
    gate.adopt(deposit("perhaps", **TRANSFER | {"transfer_index": 1}), "CREDITED")

    postings = [("b", "7351.25"), ("perhaps", "7351.25")]
    assert list(gate.reconcile(postings)) == [("b", "REJECTED_AFTER_CREDIT")]


def test_a_hash_in_hex_base64_and_base64url_is_credited_once(deliver, books):
    for number, spelling in enumerate(TON_HASH[::-1]):
        deliver(CREDIT, str(number), tx_hash=spelling)

    assert books.credited == ["0"]


def test_spellings_in_one_block_are_credited_once(gate, books):
    cases = gate.handle_many(deposit(str(n), tx_hash=each) for n, each in enumerate(TON_HASH))

    assert books.credited == ["0"]
    assert [case.duplicate_of for case in cases] == [None, "0", "0", "0", "0"]


def test_twins_are_listed_on_both_sides_in_any_state(gate, deliver):
    for ref in "abc":
        deliver(CREDIT, ref, **TRANSFER)
    gate.void("b", **ANN)
    deliver(CREDIT, "alone")

    assert gate.twins("c") == [gate.get("a"), gate.get("b")]
    assert (refs(gate.twins("a")), gate.twins("alone")) == ("b c", [])
    with pytest.raises(LookupError, match="has no deposit 'd'"):
        gate.twins("d")


def test_two_people_may_say_that_a_perhaps_is_another_transfer(gate, deliver, books):
    deliver(CREDIT, "a", **TRANSFER)
    deliver(CREDIT, "b", **TRANSFER | {"transfer_index": 1})

    with pytest.raises(Refused, match="screened in full"):
        gate.release("b", **ANN)
    assert gate.rescreen("b", **ANN).duplicate_of == "a"
    assert gate.sweep(early=True) == 0
    assert gate.rescreen("b", **BOB).duplicate_of is None
    gate.sweep()
    assert books.credited == ["a", "b"]
    assert kinds(gate, "b") == ["duplicate", "approval", "rescreen", "decision"]


@pytest.mark.parametrize(
    ("twin", "why"),
    [
        (503, "still held as 'a'"),
        (REVIEW, "still held"),
        (REJECT, "rejected as"),
        (CREDIT, "is CRE"),
    ],
    ids=["retry", "review", "rejected", "credited"],
)
def test_a_new_ref_is_no_way_round_an_active_twin(gate, deliver, twin, why):
    deliver(twin, "a", **TRANSFER)
    assert standing(deliver(CREDIT, "b", **TRANSFER)) == DUPLICATE

    with pytest.raises(Refused, match=why):
        gate.rescreen("b", **ANN)


def test_nor_round_a_reject_that_came_after_a_void(gate, deliver, service):
    service.meanwhile = lambda: gate.void("a", **ANN)
    deliver(REJECT, "a", **TRANSFER)
    deliver(CREDIT, "b", **TRANSFER)

    with pytest.raises(Refused, match="rejected as 'a'"):
        gate.rescreen("b", **ANN)


def test_nor_round_a_reject_that_was_lost_before_a_void(gate, deliver, books):
    deliver(REJECT | {"lost": True}, "a", **TRANSFER)
    gate.void("a", **ANN)
    deliver(CREDIT, "b", **TRANSFER)

    with pytest.raises(Refused, match="may have stored a verdict for its twin 'a'"):
        by_two(gate.rescreen, "b")
    gate.sweep(early=True)
    with pytest.raises(Refused, match="rejected as 'a'"):
        by_two(gate.rescreen, "b")
    with pytest.raises(Refused, match="never screened again"):
        by_two(gate.rescreen, "a")
    assert (gate.get("a").state, books.postings, books.routed) == (State.VOID, [], [])


def test_wrong_fields_are_voided_sent_again_and_rescreened(gate, deliver, books):
    deliver(400, "a", **TRANSFER)
    gate.void("a", **ANN)
    for ref in "bc":
        deliver(CREDIT, ref, **TRANSFER, memo="fixed")
    gate.rescreen("c", **ANN)

    by_two(gate.rescreen, "b")
    with pytest.raises(Refused, match="still held as 'b'"):
        gate.rescreen("c", **BOB)
    gate.sweep()
    assert books.credited == ["b"]


def test_a_transfer_that_comes_again_after_its_correction_is_not_rescreened(gate, deliver, books):
    deliver(400, "a", **TRANSFER)
    gate.void("a", **ANN)
    deliver(CREDIT, "b", **TRANSFER)
    by_two(gate.rescreen, "b")
    gate.sweep()
    deliver(CREDIT, "c", **TRANSFER)

    for ref in "ca":
        with pytest.raises(Refused, match="the same transfer is CREDITED as 'b'"):
            by_two(gate.rescreen, ref)
    gate.sweep(early=True)
    assert books.credited == ["b"]


def test_a_duplicate_is_not_routed_while_its_twin_may_be_credited(gate, deliver, books):
    for ref in "ab":
        deliver(503, ref, **TRANSFER)

    with pytest.raises(Refused, match="still held as 'a'"):
        by_two(gate.reject, "b", pool="refunds")
    gate.sweep(early=True)

    assert (books.credited, books.routed) == (["a"], [])


def test_a_duplicate_is_routed_only_if_two_name_the_same_pool(gate, deliver, books):
    for ref in "ab":
        deliver(400, ref, **TRANSFER)
    gate.void("a", **ANN)

    assert gate.reject("b", pool="refunds", **ANN).state is State.HELD
    assert gate.reject("b", pool="frozen", **BOB).approvals == (("reject", "bob"),)
    assert books.routed == []
    gate.reject("b", pool="frozen", **ANN)
    assert books.routed == [("b", "frozen")]


def test_one_customers_rejection_does_not_hold_another_in_the_same_transaction(deliver, books):
    deliver(REJECT, "a", **TRANSFER | NO_INDEX)
    deliver(CREDIT, "b", **TRANSFER | NO_INDEX | {"to_address": "0xbeef"})

    assert (books.credited, books.routed) == (["b"], [("a", "quarantine")])


def test_a_late_reject_of_a_void_twin_stops_the_credit_of_its_correction(
    gate, deliver, service, books, caplog
):
    def correct_it():
        service.stored.clear()
        service.answers["a"] = 400
        gate.void("a", **ANN)
        gate.sweep(early=True)
        gate.handle(deposit("b", **TRANSFER))
        by_two(gate.rescreen, "b")

    service.meanwhile = correct_it
    deliver(REJECT, "a", **TRANSFER)
    gate.sweep()

    assert (standing(gate.get("b")), books.postings) == (DUPLICATE, [])
    assert kinds(gate, "b")[-2:] == ["unposted_decision", "duplicate"]
    assert "'b' was not credited: it may be the same transfer as 'a'" in caplog.text

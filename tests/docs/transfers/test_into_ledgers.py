"""Transfers go through the recipes into the documented ledgers, with nothing changed between."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import pytest

from examples.plain import Ledger
from foreshock.testing import Sandbox
from tests.docs.gate.conftest import myledger  # noqa: F401
from tests.support.recipes import (
    ETH_HOT,
    ETH_STRANGER,
    FINAL_BLOCK,
    HASH,
    OURS,
    bitcoin,
    recipes,
    token_transfer,
    xrp,
)

LISTED = "0x" + "Bad0" * 10
FEED = [
    token_transfer(),
    token_transfer(transaction_hash=HASH.upper()),  # The first one, spelt another way.
    token_transfer(log_index=1, value=1),
    token_transfer(log_index=2, value=2, from_address=LISTED),
    token_transfer(log_index=3, value=0),
    token_transfer(log_index=4, to_address=ETH_STRANGER),
    token_transfer(log_index=5, token_address=ETH_STRANGER),
    token_transfer(log_index=6, to_address=ETH_HOT),
]
CREDITS = [
    ("cus_1", "USDC", Decimal("0.000001")),
    ("cus_1", "USDC", 250),
    ("cus_2", "BTC", Decimal("1.50000001")),
    ("cus_3", "XRP", Decimal("1.5")),
]
REJECTIONS = [("quarantine", "USDC", Decimal("0.000002"))]


@pytest.fixture
def sandbox():
    with Sandbox(deny=[LISTED], latency=0.02) as running:
        yield running


class ForPeople:
    def __init__(self):
        self.reasons = {}

    def add(self, ref, transfer, reason):
        self.reasons.setdefault(ref, reason)

    def has(self, ref):
        return ref in self.reasons


def deliver_by_two_workers(ledger):
    for_people = ForPeople()

    def work(_):
        for transfer in FEED:
            recipes.take_transfer(transfer, OURS, FINAL_BLOCK, ledger, for_people)
        ledger.handle(bitcoin(hash="b2" * 32))
        ledger.handle(xrp(result={"hash": "c3" * 32}))

    with ThreadPoolExecutor(2) as workers:
        list(workers.map(work, range(2)))
    assert for_people.reasons == {
        f"ethereum:0x{HASH}:5": "unlisted token",
        f"ethereum:0x{HASH}:6": "no customer to credit",
    }


def exact(rows):
    return sorted((owner, asset, Decimal(amount)) for owner, asset, amount in rows)


def test_the_plain_example_books_each_deposit_once(sandbox, tmp_path):
    path = tmp_path / "ledger.db"

    deliver_by_two_workers(Ledger(sandbox.client(), path))

    with closing(sqlite3.connect(path)) as db:
        assert exact(db.execute("SELECT customer_ref, asset, amount FROM credits")) == CREDITS
        assert exact(db.execute("SELECT pool, asset, amount FROM rejections")) == REJECTIONS


def test_the_gates_first_ledger_books_each_deposit_once(myledger):  # noqa: F811
    deliver_by_two_workers(myledger.gate)

    with myledger.engine.connect() as db:
        credits = db.exec_driver_sql("SELECT customer, asset, amount FROM entries")
        assert exact(credits) == CREDITS
        rejections = db.exec_driver_sql("SELECT pool, asset, amount FROM pooled")
        assert exact(rejections) == REJECTIONS


def test_a_transfer_that_a_person_has_is_not_credited_when_it_comes_again(sandbox, tmp_path):
    ledger = Ledger(sandbox.client(), tmp_path / "ledger.db")
    for_people = ForPeople()

    for spelling, customer in [(HASH, None), (f"0x{HASH}", None), (HASH, "cus_9")]:
        transfer = token_transfer(to_address=ETH_HOT, transaction_hash=spelling)
        recipes.take_transfer(transfer, {ETH_HOT: customer}, FINAL_BLOCK, ledger, for_people)

    assert sandbox.requests == []
    assert list(for_people.reasons) == [f"ethereum:0x{HASH}:110"]

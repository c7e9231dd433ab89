"""Transfers go through the recipes into the documented ledgers, with nothing changed between."""

import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from functools import partial

import pytest
import time_machine

from examples.plain import Ledger
from examples.transfers.common import NotFinal, take_transfer
from examples.transfers.ethereum import erc20_deposit
from foreshock.testing import Sandbox
from tests.docs.gate.conftest import myledger  # noqa: F401
from tests.support.recipes import (
    ETH_HOT,
    ETH_STRANGER,
    FINAL_BLOCK,
    HASH,
    OURS,
    USDT,
    ForPeople,
    bitcoin,
    token_transfer,
    xrp,
)

RECIPE = partial(erc20_deposit, ours=OURS, final_block=FINAL_BLOCK)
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
    token_transfer(log_index=7, token_address=USDT, value=30_000_000),
]
CREDITS = [
    ("cus_1", "USDC", Decimal("0.000001")),
    ("cus_1", "USDC", 250),
    ("cus_1", "USDT", 30),
    ("cus_2", "BTC", Decimal("1.50000001")),
    ("cus_3", "XRP", Decimal("1.5")),
]
REJECTIONS = [("quarantine", "USDC", Decimal("0.000002"))]


@pytest.fixture
def sandbox():
    with Sandbox(deny=[LISTED], latency=0.02) as running:
        yield running


def deliver_by_two_workers(ledger):
    for_people = ForPeople()

    def work(_):
        for transfer in FEED:
            take_transfer(transfer, RECIPE, ledger, for_people)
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


def test_the_plain_example_books_each_deposit_once_across_an_outage_and_a_wrong_key(
    sandbox, tmp_path
):
    path = tmp_path / "ledger.db"

    def query(sql):
        with closing(sqlite3.connect(path)) as db:
            return db.execute(sql).fetchall()

    def work_and_get_the_statuses(**options):
        """Two workers sweep, and then the feed delivers everything again."""
        ledger = Ledger(sandbox.client(max_attempts=1, **options), path)
        ((before,),) = query("SELECT count(*) FROM decisions")
        with ThreadPoolExecutor(2) as workers:
            list(workers.map(Ledger.sweep, [ledger, ledger]))
        deliver_by_two_workers(ledger)
        records = query("SELECT record FROM decisions ORDER BY rowid")[before:]
        return [json.loads(record)["status_code"] for (record,) in records]

    deposits = len(CREDITS + REJECTIONS)
    with time_machine.travel(time.time(), tick=False) as clock:
        assert work_and_get_the_statuses(base_url=sandbox.url_for("refused")) == [None] * deposits
        clock.shift(600)
        assert work_and_get_the_statuses(api_key="wrong") == [401] * deposits
        assert query("SELECT ref FROM credits UNION SELECT ref FROM rejections") == []
        clock.shift(600)
        assert work_and_get_the_statuses() == [200] * deposits
        clock.shift(600)
        assert work_and_get_the_statuses() == []

    assert exact(query("SELECT customer_ref, asset, amount FROM credits")) == CREDITS
    assert exact(query("SELECT pool, asset, amount FROM rejections")) == REJECTIONS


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
        recipe = partial(RECIPE, ours={ETH_HOT: customer})
        take_transfer(transfer, recipe, ledger, for_people)

    assert sandbox.requests == []
    assert list(for_people.reasons) == [f"ethereum:0x{HASH}:110"]


@pytest.mark.parametrize(
    ("change", "error"),
    [({"block_number": FINAL_BLOCK + 1}, NotFinal), ({"value": ""}, ValueError)],
)
def test_a_transfer_that_must_stay_in_the_queue_raises(change, error):
    with pytest.raises(error):
        take_transfer(token_transfer(**change), RECIPE, ledger=None, for_people=None)

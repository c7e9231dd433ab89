import re

import pytest

from examples.plain import Ledger
from foreshock import Deposit
from tests.support import ROOT
from tests.support.docs import blocks

PAGE = "docs/guide.md"
BEFORE = """
from os import environ

base_url, api_key = environ["FORESHOCK_BASE_URL"], environ["FORESHOCK_API_KEY"]
database_path = "ledger.db"
"""
AFTER = """
import attrs

def test_the_credit():
    with ledger.transaction() as db:
        assert db.execute("SELECT * FROM credits").fetchall() == [("dep_1", "cus_1", "USDC", "250")]

def test_the_callback(caplog):
    ledger.handle(attrs.evolve(deposit, deposit_ref="degraded_credit:2"))
    assert "'degraded_credit:2' got CREDIT with degraded coverage" in caplog.text
"""


def test_the_examples_run(run_python_blocks):
    run_python_blocks(PAGE, BEFORE, AFTER)


@pytest.mark.parametrize("quote", blocks(PAGE, "py"), ids=lambda quote: quote.split("\n")[0])
def test_each_quote_is_from_the_example(quote):
    source = (ROOT / "examples/plain/ledger.py").read_text()
    assert re.sub(r"\s+", " ", quote) in re.sub(r"\s+", " ", source)


def test_the_queries_find_the_holds_for_a_person_and_the_gaps(sandbox, tmp_path):
    ledger = Ledger(sandbox.client(max_attempts=1), tmp_path / "ledger.db")
    fields = {"asset": "ETH", "amount": "1", "customer_ref": "c1", "from_address": "0xfeed"}
    for name in ("credit", "degraded_credit", "reject", "risk_hold", "conflict", "unauthorized"):
        sandbox.play(name)
        ledger.handle(Deposit(name, **fields))

    with ledger.transaction() as db:
        waiting, gaps = ({ref for (ref,) in db.execute(query)} for query in blocks(PAGE, "sql"))

    assert (waiting, gaps) == ({"risk_hold", "conflict"}, {"degraded_credit"})

from types import SimpleNamespace

from tests.support.docs import blocks

BEFORE = """
from os import environ
from unittest.mock import Mock

import sqlalchemy as sa

import examples.ledger

base_url, api_key = environ["FORESHOCK_BASE_URL"], environ["FORESHOCK_API_KEY"]
ledger, sender = Mock(next_round=lambda deposit: 0), "0xfeedc0de"
engine = sa.create_engine("sqlite:///readme.db")
columns = sa.Column("ref", sa.Text), sa.Column("amount", sa.Text)
entries = sa.Table("entries", sa.MetaData(), *columns)
entries.create(engine)

def Ledger(client):
    ledger = examples.ledger.Ledger(client)
    ledger.create_tables()
    return ledger
"""
AFTER = """
def test_the_credits():
    ledger.credit_once.assert_called_once_with(deposit, decision)
    with engine.connect() as db:
        assert db.execute(entries.select()).all() == [("dep_8f2c", "250")]
"""


def test_the_examples_run(run_python_blocks):
    run_python_blocks("README.md", BEFORE, AFTER, "-k", "credit")


def test_the_first_example_credits_a_degraded_hold_when_it_is_run_again(sandbox):
    parked, credited = [], []
    ledger = SimpleNamespace(
        next_round=lambda deposit: parked[-1].next_round if parked else 0,
        park=lambda deposit, decision: parked.append(decision),
        credit_once=lambda deposit, decision: credited.append(decision.round),
        record_blind_spot=print,
    )
    names = {"base_url": sandbox.url, "api_key": sandbox.api_key, "sender": "0xfeedc0de"}

    for scenario in ("screening_degraded", "credit"):
        sandbox.play(scenario)
        exec(blocks("README.md", "python")[0], names | {"ledger": ledger})

    assert ([decision.next_step for decision in parked], credited) == (["REDECIDE"], [1])

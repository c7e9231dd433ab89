BEFORE = """
from os import environ
from unittest.mock import Mock

import sqlalchemy as sa

import examples.ledger

base_url, api_key = environ["FORESHOCK_BASE_URL"], environ["FORESHOCK_API_KEY"]
ledger, sender = Mock(), "0xfeedc0de"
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

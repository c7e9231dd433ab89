"""The programs in the docs of 0.1.0 still run, beside a copy of its example ledger."""

import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent

# What each page took for granted, and then what must be true after its examples.
AROUND = {
    "readme": (
        """
from os import environ
from unittest.mock import Mock
base_url, api_key, ledger = environ["FORESHOCK_BASE_URL"], environ["FORESHOCK_API_KEY"], Mock()
""",
        "def test_it(): ledger.credit_once.assert_called_once_with(deposit, decision)",
    ),
    "integrating": (
        "",
        """
def test_the_task_and_the_endpoint():
    fields = {"asset": "ETH", "amount": "1", "customer_ref": "c"}
    take_deposit.apply([fields | {"deposit_ref": "a"}]).get()
    receive(fields | {"deposit_ref": "b"})
    assert [ledger.times_credited(Deposit(ref)) for ref in "ab"] == [1, 1]
""",
    ),
    "testing": (
        """
import examples.ledger, tempfile
def Ledger(client):
    ledger = examples.ledger.Ledger(client, f"sqlite:///{tempfile.mkdtemp(dir='.')}/db")
    ledger.create_tables()
    return ledger
""",
        "",
    ),
}
DRILLED = [pytest.param(page, marks=pytest.mark.slow) for page in ("integrating", "testing")]


@pytest.mark.parametrize("page", ["readme", *DRILLED])
def test_the_programs_of_a_page_still_run(page, pytester, docs_environment, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(pytester.path))  # Today's example is out of reach.
    shutil.copytree(HERE / "ledger_0_1", pytester.path / "examples/ledger")
    before, after = AROUND[page]
    pytester.makepyfile("\n".join([before, (HERE / f"fixtures/{page}_0_1.txt").read_text(), after]))

    assert pytester.runpytest_subprocess("-q").ret == 0

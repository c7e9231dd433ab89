BEFORE = """
from unittest.mock import Mock
from os import environ
base_url, api_key = environ["FORESHOCK_BASE_URL"], environ["FORESHOCK_API_KEY"]
ledger = Mock()
"""
AFTER = "def test_it(): ledger.credit_once.assert_called_once_with(deposit, decision)"


def test_the_examples_run(run_python_blocks):
    run_python_blocks("README.md", BEFORE, AFTER)

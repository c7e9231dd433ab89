"""What the runbook for a ledger on decide() shows is what the client does."""

from tests.support import run_python
from tests.support.docs import blocks

PAGE = "docs/operations.md"


def test_the_logging_setup_prints_the_line_that_the_page_shows(docs_environment):
    program = f"""
import os, sys
from foreshock import Client, Deposit
sys.stderr = sys.stdout
{blocks(PAGE, "python")[0]}
Client(os.environ["FORESHOCK_BASE_URL"], "expired").decide(Deposit("dep_1"))
"""
    assert [run_python(program) + "\n"] == blocks(PAGE, "text")

BEFORE = """
from os import environ

base_url, api_key = environ["FORESHOCK_BASE_URL"], environ["FORESHOCK_API_KEY"]
sender = "0xfeedc0de"
"""
AFTER = """
def test_the_credit():
    with ledger.transaction() as db:
        assert db.execute("SELECT * FROM credits").fetchall() == [("dep_1", "cus_1", "USDC", "250")]
"""


def test_the_example_runs(run_python_blocks):
    run_python_blocks("docs/guide.md", BEFORE, AFTER)

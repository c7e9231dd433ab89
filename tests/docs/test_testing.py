BEFORE = """
import examples.ledger, tempfile
def Ledger(client):
    ledger = examples.ledger.Ledger(client, f"sqlite:///{tempfile.mkdtemp(dir='.')}/db")
    ledger.create_tables()
    return ledger
"""
AFTER = ""


def test_the_examples_run(run_python_blocks):
    run_python_blocks("docs/testing.md", BEFORE, AFTER)

BEFORE = ""
AFTER = """
def test_the_task_and_the_endpoint():
    fields = {"asset": "ETH", "amount": "1", "customer_ref": "c"}
    take_deposit.apply([fields | {"deposit_ref": "a"}]).get()
    receive(fields | {"deposit_ref": "b"})
    assert [ledger.times_credited(Deposit(ref)) for ref in "ab"] == [1, 1]
"""


def test_the_examples_run(run_python_blocks):
    run_python_blocks("docs/integrating.md", BEFORE, AFTER)

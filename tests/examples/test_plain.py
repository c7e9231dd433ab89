import json
import math
from decimal import Decimal

import pytest

from examples.plain import Ledger
from foreshock import Deposit
from tests.support.docs import blocks


def deposit(ref="d", **fields):
    return Deposit(ref, **{"asset": "ETH", "amount": "1.5", "customer_ref": "c1"} | fields)


def column(ledger, name, table, deposit):
    with ledger.transaction() as db:
        rows = db.execute(f"SELECT {name} FROM {table} WHERE ref = ?", (deposit.deposit_ref,))
        return [value for (value,) in rows]


@pytest.fixture
def ledger(sandbox, tmp_path):
    return Ledger(sandbox.client(timeout=50, max_attempts=1), tmp_path / "ledger.db")


def test_it_passes_the_drill_with_every_hook(foreshock_drill, tmp_path):
    def restart():
        nonlocal ledger
        ledger = Ledger(foreshock_drill.client(), tmp_path / "ledger.db")

    def blind_spots(deposit):
        records = map(json.loads, column(ledger, "record", "decisions", deposit))
        return any(record["coverage_degraded"] for record in records)

    ledger = Ledger(foreshock_drill.client(), tmp_path / "ledger.db")
    foreshock_drill.run(
        handle=lambda deposit: ledger.handle(deposit),
        credits=lambda deposit: len(column(ledger, "amount", "credits", deposit)),
        redrive=lambda deposit: ledger.sweep(due_by=math.inf),
        blind_spots=blind_spots,
        rejected=lambda deposit: column(ledger, "next_step", "deposits", deposit) == ["ROUTE"],
        amount=lambda deposit: Decimal(*column(ledger, "amount", "credits", deposit)),
        sweep=lambda: ledger.sweep(),
        restart=restart,
    )


def test_the_guides_statement_brings_back_alerts_and_nothing_else(ledger, sandbox):
    batch = {name: deposit(name) for name in ("unauthorized", "risk_hold", "reject", "credit")}
    for name, each in batch.items():
        sandbox.play(name)
        ledger.handle(each)

    (statement,) = blocks("docs/guide.md", "sql")
    with ledger.transaction() as db:
        db.execute(statement)
    ledger.sweep()

    assert [request.deposit_ref for request in sandbox.requests] == [*batch, "unauthorized"]
    assert column(ledger, "amount", "credits", batch["unauthorized"]) == ["1.5"]


def test_a_late_answer_of_an_earlier_round_changes_nothing(ledger, sandbox):
    sandbox.play("list_stale")
    ledger.handle(deposit())
    ledger.sweep(due_by=math.inf)

    ledger.ask(deposit(), round=0)

    assert column(ledger, "round", "deposits", deposit()) == [2]


def test_a_redelivery_with_other_fields_is_refused(ledger):
    ledger.handle(deposit())
    with pytest.raises(ValueError, match="delivered before with other fields"):
        ledger.handle(deposit(amount="15"))

    assert column(ledger, "amount", "credits", deposit()) == ["1.5"]


@pytest.mark.parametrize("missing", ["amount", "asset", "customer_ref"])
def test_a_deposit_that_the_books_cannot_take_is_never_screened(ledger, sandbox, missing):
    with pytest.raises(ValueError, match="needs an amount, an asset and a customer_ref"):
        ledger.handle(deposit(**{missing: None}))

    assert sandbox.requests == []

from decimal import Decimal

import pytest
import sqlalchemy as sa

from examples.ledger import Ledger
from examples.ledger.ledger import credits, entry_for, pooled
from foreshock import Deposit
from foreshock.gate import Refused, State


def deposit(ref="d", **fields):
    usual = {"from_address": "0x71c7", "asset": "ETH", "amount": "1.5", "customer_ref": "c1"}
    return Deposit(ref, **usual | fields)


@pytest.fixture
def ledger(database_url, sandbox):
    ledger = Ledger(sandbox.client(timeout=50, max_attempts=1), database_url)
    ledger.create_tables()
    yield ledger
    ledger.engine.dispose()


def rows(ledger, table):
    with ledger.engine.connect() as db:
        return db.execute(sa.select(table)).all()


def test_a_hold_ends_in_one_exact_entry(ledger, sandbox):
    amount = "123456789012345678901234567890.000000000000000001"
    lost = deposit(amount=amount)
    sandbox.play("lost_response")
    ledger.handle(lost)
    assert ledger.times_credited(lost) == 0

    sandbox.recover()
    ledger.gate.sweep(early=True)
    ledger.handle(lost)

    ((ref, customer, asset, posted),) = rows(ledger, credits)
    assert (ref, customer, asset, Decimal(posted)) == (lost.deposit_ref, "c1", "ETH", lost.amount)


def test_a_rejection_goes_to_its_pool(ledger):
    assert ledger.handle(deposit("reject:1")).next_step == "NONE"
    ((ref, pool, asset, amount),) = rows(ledger, pooled)
    assert (ref, pool, asset, Decimal(amount)) == ("reject:1", "quarantine", "ETH", Decimal("1.5"))
    assert rows(ledger, credits) == []


def test_a_person_cannot_reject_to_a_misspelt_pool(ledger):
    ledger.handle(deposit("risk_hold:1"))

    with pytest.raises(Refused, match="the pool must be one of"):
        ledger.gate.reject("risk_hold:1", pool="quarantin", operator="ann", reason="stolen")


@pytest.mark.parametrize("table", [credits, pooled], ids=["credits", "pooled"])
def test_an_entry_from_before_the_gate_stops_a_credit(ledger, table):
    entry = entry_for(deposit()) | {"pool": "returns"}
    with ledger.engine.begin() as db:
        db.execute(table.insert(), {column.name: entry[column.name] for column in table.c})

    assert ledger.handle(deposit()).cause == "ALREADY_POSTED"
    assert len(rows(ledger, credits) + rows(ledger, pooled)) == 1


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "fields",
    [
        {"customer_ref": ""},
        {"customer_ref": " "},
        {"customer_ref": None},
        {"asset": ""},
        {"amount": None},
    ],
)
def test_a_deposit_that_the_books_cannot_take_is_never_credited(ledger, sandbox, fields):
    with pytest.raises(ValueError, match="needs an amount, an asset and a customer_ref"):
        ledger.handle(deposit(**fields))
    assert sandbox.requests == []

    case = ledger.gate.handle(deposit(**fields))  # Past the ledger's own door.

    assert (case.state, case.cause, rows(ledger, credits)) == (State.HELD, "CALLBACK_FAILED", [])

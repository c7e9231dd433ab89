"""Each recipe, on the ledger that the gate's first page builds."""

import asyncio
import secrets
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from foreshock import Deposit
from foreshock.gate import Gate
from foreshock.gate.sqlalchemy import SQLAlchemyStore
from tests.gate.service import ANN, BOB, LONG
from tests.support.docs import blocks
from tests.support.postgres import sql

PAGE = "docs/gate/recipes.md"


def deposit(ref):
    return Deposit(ref, from_address="0x71c7", asset="USDC", amount="250", customer_ref="cus_17")


@pytest.fixture
def recipes(myledger):
    names = {}
    exec("\n".join(blocks(PAGE, "python")), names)
    with names["executor"]:
        yield SimpleNamespace(**names)


def test_a_customer_hears_of_a_hold_and_of_its_end_even_if_a_send_fails(recipes):
    def fail(row):
        raise ConnectionError

    sent = []
    recipes.gate.handle(deposit("risk_hold:1"))
    with pytest.raises(ConnectionError):
        recipes.relay(fail)
    recipes.relay(sent.append)
    for person in (ANN, BOB):
        recipes.gate.release("risk_hold:1", **person)
    recipes.relay(sent.append)
    recipes.relay(sent.append)

    assert [row.state for row in sent] == ["HELD", "CREDITED"]


def test_a_block_is_taken_off_the_event_loop_and_the_gauges_return_to_zero(recipes):
    block = [deposit("a"), deposit("risk_hold:b")]

    cases = asyncio.run(recipes.take_deposits(block))

    assert [case.state for case in cases] == ["CREDITED", "HELD"]
    assert recipes.holds_by_step()["REVIEW"] == 1
    recipes.gate.void("risk_hold:b", **ANN)
    assert recipes.holds_by_step()["REVIEW"] == 0


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_the_grants_let_the_gate_work_and_keep_events_as_they_are(myledger, database_url):
    role = f"ledger_{secrets.token_hex(4)}"
    (grants,) = blocks(PAGE, "sql")
    sql(database_url, f"CREATE ROLE {role}; GRANT ALL ON entries, pooled TO {role}")
    sql(database_url, grants.replace("TO ledger", f"TO {role}"))
    engine = sa.create_engine(database_url, connect_args={"options": f"-c role={role}"})
    books = {"credit": myledger.credit, "posted": myledger.posted}
    gate = Gate(myledger.client, SQLAlchemyStore(engine), **books)
    try:
        gate.handle(deposit("risk_hold:1"))
        for person in (ANN, BOB):
            case = gate.release("risk_hold:1", **person)
        assert (case.state, gate.sweep(seconds=LONG)) == ("CREDITED", 0)
        with pytest.raises(sa.exc.ProgrammingError, match="denied"), engine.begin() as db:
            db.exec_driver_sql("UPDATE foreshock_gate_events SET kind = kind")
    finally:
        engine.dispose()
        sql(database_url, f"DROP OWNED BY {role}; DROP ROLE {role}")

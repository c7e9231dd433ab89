"""Each recipe, on the ledger that the gate's first page builds."""

import asyncio
import secrets
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from foreshock import Deposit, idempotency_key
from foreshock.gate import Gate
from foreshock.gate.sqlalchemy import SQLAlchemyStore
from tests.gate.service import ANN, BOB, LONG
from tests.support.docs import blocks
from tests.support.postgres import sql

PAGE = "docs/gate/recipes.md"
(ADOPTING,) = [block for block in blocks(PAGE, "python") if "gate.adopt" in block]


def deposit(ref):
    return Deposit(ref, from_address="0x71c7", asset="USDC", amount="250", customer_ref="cus_17")


@pytest.fixture
def recipes(myledger):
    names = {}
    exec("\n".join(block for block in blocks(PAGE, "python") if block != ADOPTING), names)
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


def test_an_earlier_ledger_is_adopted_and_only_its_hold_is_screened(myledger, sandbox):
    gate = myledger.gate
    statuses = ["paid", "blocked", "waiting", "cancelled"]
    old = [{"request": deposit(each).to_json(), "status": each} for each in statuses]
    with myledger.engine.begin() as db:
        db.exec_driver_sql("CREATE TABLE old_deposits (request TEXT, status TEXT, round INTEGER)")
        db.execute(sa.text("INSERT INTO old_deposits VALUES (:request, :status, 2)"), old)
        myledger.credit(db, deposit("paid"))

    for _ in range(2):  # As after an interruption.
        exec(ADOPTING, {})
    for ref in ("paid", "blocked", "waiting"):
        gate.handle(deposit(ref))
    assert [gate.get(ref).state for ref in statuses] == ["CREDITED", "REJECTED", "HELD", "VOID"]
    assert sandbox.requests == []

    gate.sweep(seconds=300)
    for person in (ANN, BOB):
        gate.rescreen(cause="ADOPTED", **person)
    gate.sweep(seconds=300)

    keys = [request.idempotency_key for request in sandbox.requests]
    assert keys == [idempotency_key("waiting", 2), idempotency_key("waiting", 3)]
    with myledger.engine.connect() as db:
        postings = [(row.ref, row.amount) for row in db.execute(myledger.entries.select())]
    assert (sorted(dict(postings)), list(gate.reconcile(postings))) == (["paid", "waiting"], [])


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
    books = {"credit": myledger.credit, "route": myledger.route, "posted": myledger.posted}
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

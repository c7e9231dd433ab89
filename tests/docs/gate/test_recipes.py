"""Each recipe, on the ledger that the integration guide builds."""

import asyncio
import secrets
import sys
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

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
    return Deposit(ref, asset="USDC", amount="250", customer_ref="cus_17")


@contextmanager
def recipes_on(url, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", url)
    ledger = ModuleType("__main__")
    exec(blocks("docs/gate/README.md", "python")[0], vars(ledger))
    monkeypatch.setitem(sys.modules, "myledger", ledger)
    names = {}
    exec("\n".join(blocks(PAGE, "python")), names)
    with ledger.client, names["executor"]:
        yield SimpleNamespace(**names)
    ledger.engine.dispose()


@pytest.fixture
def recipes(docs_environment, database_url, monkeypatch):
    with recipes_on(database_url, monkeypatch) as running:
        yield running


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

    cases = asyncio.run(recipes.take_block(block))

    assert [case.state for case in cases] == ["CREDITED", "HELD"]
    assert recipes.holds_by_step()["REVIEW"] == 1
    recipes.gate.void("risk_hold:b", **ANN)
    assert recipes.holds_by_step()["REVIEW"] == 0


def test_after_a_restore_a_lost_rejection_holds_and_a_lost_credit_is_screened_afresh(recipes):
    gate = recipes.gate
    for ref in ("credited", "rejected"):
        recipes.client.decide(deposit(ref))  # The restored database has lost both cases.

    gate.adopt(deposit("rejected"), "HELD")
    gate.reject("rejected", pool="manual", **ANN)
    cases = [gate.handle(deposit(ref)) for ref in ("credited", "rejected")]

    assert [(case.state, case.round) for case in cases] == [("CREDITED", 1), ("REJECTED", 0)]


def test_after_a_restore_a_rescreen_finds_the_reject_of_a_lost_round(recipes, sandbox):
    gate = recipes.gate
    sandbox.play("risk_hold")
    gate.handle(deposit("a"))
    sandbox.play("reject")
    recipes.client.decide(deposit("a"), round=1)  # The restored database has lost this round.
    sandbox.recover()

    for person in (ANN, BOB):
        gate.rescreen("a", **person)
    gate.sweep(early=True)

    assert gate.get("a").state == "REJECTED"


def test_the_grants_let_the_gate_work_and_keep_events_as_they_are(
    docs_environment, postgres_url, monkeypatch
):
    role = f"ledger_{secrets.token_hex(4)}"
    (grants,) = blocks(PAGE, "sql")
    with recipes_on(postgres_url, monkeypatch) as recipes:
        sql(postgres_url, f"CREATE ROLE {role}; GRANT ALL ON entries, pooled TO {role}")
        sql(postgres_url, grants.replace("TO ledger", f"TO {role}"))
        engine = sa.create_engine(postgres_url, connect_args={"options": f"-c role={role}"})
        books = {"credit": recipes.credit, "posted": recipes.posted}
        gate = Gate(recipes.client, SQLAlchemyStore(engine), **books)
        try:
            gate.handle(deposit("risk_hold:1"))
            for person in (ANN, BOB):
                case = gate.release("risk_hold:1", **person)
            assert (case.state, gate.sweep(seconds=LONG)) == ("CREDITED", 0)
            with pytest.raises(sa.exc.ProgrammingError, match="denied"), engine.begin() as db:
                db.exec_driver_sql("UPDATE foreshock_gate_events SET kind = kind")
        finally:
            engine.dispose()
            sql(postgres_url, f"DROP OWNED BY {role}; DROP ROLE {role}")

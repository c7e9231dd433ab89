"""Each procedure of the runbook, walked on the ledger that the gate's first page builds."""

import doctest
import re
import shlex
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from foreshock import Deposit
from foreshock.cli.app import app
from foreshock.gate import Gate, Refused
from tests.gate.books import SQLAlchemyBooks
from tests.gate.service import ANN, BOB
from tests.support.docs import PAGES, blocks

PAGE = "docs/gate/runbook.md"
SECTIONS = dict(part.split("\n", 1) for part in PAGES[PAGE].split("\n## ")[1:])
MONEY = {"asset": "USDC", "amount": "250", "customer_ref": "cus_17"}
USUAL = MONEY | {"from_address": "0x71c7"}


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.db"


@pytest.fixture
def ledger(myledger, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FORESHOCK_GATE", "myledger:gate")
    monkeypatch.setattr(sys, "path", sys.path[:])  # The command adds to it.
    return myledger


@pytest.fixture
def pass_time(ledger):
    books = SQLAlchemyBooks(ledger.engine.url)
    yield books.pass_time
    books.close()


def test_each_section_with_commands_has_a_procedure():
    tested = re.findall(r'Procedure\(\s*"(.*?)"', Path(__file__).read_text())
    with_commands = {heading for heading, text in SECTIONS.items() if "```console" in text}
    assert with_commands == set(tested)


class Procedure:
    """The commands of one section. Each must be run, in order, and print what the page shows."""

    def __init__(self, heading, edit=str):
        sessions = "".join(re.findall(r"```console\n(.*?)```", SECTIONS[heading], re.DOTALL))
        self._steps = [step.split("\n", 1) for step in edit(sessions).split("$ foreshock ")[1:]]

    def __enter__(self):
        return self._run

    def __exit__(self, error, *details):
        assert error or self._steps == []

    def _run(self, *commands):
        for command in commands:
            line, shown = self._steps.pop(0)
            line, _, file = line.partition(" > ")
            assert line.split()[:2] == ["gate", command]
            result = CliRunner().invoke(app, shlex.split(line))
            assert result.exit_code == ("Error:" in shown), result.output
            if file:
                Path(file).write_text(result.output)
            else:
                options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
                is_shown = doctest.OutputChecker().check_output(shown, result.output, options)
                assert is_shown, result.output


def deliver(gate, count=3):
    for number in range(count):
        gate.handle(Deposit(f"dep_{number}", **USUAL))


def test_an_outage(ledger, sandbox, pass_time):
    sandbox.play("unavailable")
    deliver(ledger.gate)
    with Procedure("An outage") as run:
        run("status")
        sandbox.recover()
        pass_time(10)
        run("sweep", "status")


def test_an_expired_key(ledger, sandbox, pass_time):
    deliver(
        Gate(
            sandbox.client(api_key="expired"),
            ledger.store,
            credit=ledger.credit,
            route=ledger.route,
            posted=ledger.posted,
        )
    )
    with Procedure("An expired API key") as run:
        assert [(row.cause, row.count) for row in ledger.gate.summary()] == [("HTTP_401", 3)]
        sandbox.play("forbidden")
        ledger.gate.handle(Deposit("dep_403", **USUAL))
        sandbox.recover()
        pass_time(61)
        assert ledger.gate.sweep(seconds=300) == 3
        run("requeue")
    assert (ledger.gate.sweep(), ledger.gate.summary()) == (1, [])


def test_a_spent_budget(ledger, sandbox):
    sandbox.play("budget_exhausted")
    deliver(ledger.gate)
    sandbox.recover()
    with Procedure("A spent budget") as run:
        run("requeue")
    assert (ledger.gate.sweep(seconds=300), ledger.gate.summary()) == (3, [])


def test_a_deposit_with_wrong_fields(ledger, sandbox):
    fields = MONEY | {"network": "ethereum", "tx_hash": "0x5c50", "transfer_index": 0}
    sandbox.play("bad_request")
    ledger.gate.handle(Deposit("eth:0x5c50:0", **fields, from_address="0x71c"))
    sandbox.recover()
    with pytest.raises(ValueError, match=r"came before with other fields \(from_address\)"):
        ledger.gate.handle(Deposit("eth:0x5c50:0", **fields, from_address="0x71c7"))
    with Procedure("A deposit with wrong fields") as run:
        run("void")
        ledger.gate.handle(Deposit("eth:0x5c50:0:b", **fields, from_address="0x71c7"))
        run("rescreen", "rescreen")
    ledger.gate.sweep()
    assert ledger.gate.get("eth:0x5c50:0:b").state == "CREDITED"


def test_a_dead_sweeper(ledger, sandbox, pass_time):
    sandbox.play("unavailable")
    deliver(ledger.gate)
    sandbox.recover()
    pass_time(1830)
    # On a slow machine, the next minute may have begun.
    with Procedure("A dead sweeper", lambda text: text.replace("30 min", "3... min")) as run:
        run("status", "sweep")


def test_an_entry_that_was_there_before(ledger):
    wrong, right = Deposit("dep_9", **USUAL), Deposit("dep_10", **USUAL)
    for deposit in (wrong, right):
        with ledger.engine.begin() as db:
            ledger.credit(db, deposit)
        assert ledger.gate.handle(deposit).cause == "ALREADY_POSTED"

    ledger.gate.adopt(right, "CREDITED")
    with ledger.engine.begin() as db:
        db.execute(ledger.entries.delete().filter_by(ref="dep_9"))
    ledger.gate.requeue("dep_9", **ANN)
    ledger.gate.sweep()

    with ledger.engine.connect() as db:
        postings = [(row.ref, row.amount) for row in db.execute(ledger.entries.select())]
    assert (len(postings), list(ledger.gate.reconcile(postings))) == (2, [])


def test_an_entry_that_is_right_and_is_under_a_void_twin(ledger):
    gate = ledger.gate
    first, second = (Deposit(ref, tx_hash="0x5c50", **USUAL) for ref in ("first", "second"))
    gate.adopt(first, "VOID")
    with ledger.engine.begin() as db:
        ledger.credit(db, first)
    gate.handle(second)

    def rescreen_and_sweep(ref):
        for person in (ANN, BOB):
            gate.rescreen(ref, **person)
        gate.sweep(seconds=300)
        return gate.get(ref).cause

    assert rescreen_and_sweep("second") == "ALREADY_POSTED"
    assert [gate.void("second", **person).state for person in (ANN, BOB)] == ["HELD", "VOID"]
    assert rescreen_and_sweep("first") == "ALREADY_POSTED"
    case = gate.adopt(gate.get("first").deposit, "CREDITED")

    assert (case.state, gate.summary()) == ("CREDITED", [])


def test_a_deposit_with_no_sender(ledger):
    assert ledger.gate.handle(Deposit("btc:9f2c:0", **MONEY)).cause == "NO_SENDER"
    states = [ledger.gate.release("btc:9f2c:0", **person).state for person in (ANN, BOB)]
    assert states == ["HELD", "CREDITED"]


def test_a_payment_whose_last_case_was_nearly_voided_is_booked_by_a_rescreen(ledger, sandbox):
    gate = ledger.gate
    sandbox.play("risk_hold")
    for ref in ("first", "second"):
        gate.handle(Deposit(ref, tx_hash="0x5c50", **USUAL))
    sandbox.recover()

    assert gate.void("second", **ANN).state == "VOID"
    assert gate.void("first", **BOB).state == "HELD"
    assert gate.withdraw("first", **BOB).cause == "DUPLICATE_TRANSFER"
    for person in (ANN, BOB):
        gate.rescreen("first", **person)
    gate.sweep(seconds=300)

    assert gate.get("first").state == "CREDITED"


def test_a_deposit_stays_undated_for_as_long_as_every_first_answer_is_a_replay(ledger):
    gate, deposit = ledger.gate, Deposit("dep_1", **USUAL)
    for number in range(4):  # The tries that a proxy made, and whose answers it dropped.
        ledger.client.decide(deposit, round=number)

    cases = [gate.handle(deposit)]
    for _ in range(3):
        cases += gate.iter_sweep(early=True, seconds=300)

    assert [(case.cause, case.round) for case in cases[:-1]] == [("UNDATED", n) for n in (2, 3, 4)]
    assert cases[-1].state == "CREDITED"


def test_a_deposit_that_always_gets_a_403_is_replaced_after_a_day(ledger, pass_time):
    gate = ledger.gate
    gate.handle(Deposit("forbidden:1", tx_hash="0x5c50", memo="<script>", **USUAL))
    gate.void("forbidden:1", **ANN)
    gate.handle(Deposit("corrected", tx_hash="0x5c50", **USUAL))
    gate.sweep(seconds=300)
    with pytest.raises(Refused, match="a sweep must read it"):
        gate.rescreen("corrected", **ANN)

    pass_time(86_400)
    gate.sweep(seconds=300)
    for person in (ANN, BOB):
        gate.rescreen("corrected", **person)
    gate.sweep(seconds=300)

    assert gate.get("corrected").state == "CREDITED"


def test_after_a_restore_a_lost_rejection_holds_and_a_lost_credit_is_screened_afresh(ledger):
    gate = ledger.gate
    for ref in ("credited", "rejected"):
        ledger.client.decide(Deposit(ref, **USUAL))  # The restored database has lost both cases.

    gate.adopt(Deposit("rejected", **USUAL), "HELD")
    gate.reject("rejected", pool="returns", **ANN)
    cases = [gate.handle(Deposit(ref, **USUAL)) for ref in ("credited", "rejected")]

    assert [(case.state, case.round) for case in cases] == [("CREDITED", 1), ("REJECTED", 0)]


def test_after_a_restore_a_rescreen_finds_the_reject_of_a_lost_round(ledger, sandbox):
    gate = ledger.gate
    sandbox.play("risk_hold")
    gate.handle(Deposit("a", **USUAL))
    sandbox.play("reject")
    ledger.client.decide(Deposit("a", **USUAL), round=1)  # The restore has lost this round.
    sandbox.recover()

    for person in (ANN, BOB):
        gate.rescreen("a", **person)
    gate.sweep(early=True)

    assert gate.get("a").state == "REJECTED"


def test_an_auditor_asks_for_last_month(ledger, capsys):
    for ref in ("dep_1", "degraded_credit:2", "risk_hold:3"):
        ledger.gate.handle(Deposit(ref, **USUAL))
    for operator in ("ann", "bob"):
        ledger.gate.release("risk_hold:3", operator=operator, reason="known customer")
    with ledger.engine.begin() as db:
        ledger.credit(db, Deposit("by_hand", **USUAL))
        db.exec_driver_sql("UPDATE foreshock_gate_events SET at = at - 3 * 86400")

    def up_to_now(session):
        days = (datetime.now(UTC).date() + timedelta(offset) for offset in (-5, -1))
        return re.sub(r"2026-\d\d-01", lambda _: str(next(days)), session)

    with Procedure("An auditor asks for last month", up_to_now) as run:
        run("export")
    exec("\n".join(blocks(PAGE, "python")), {})

    assert capsys.readouterr().out.splitlines() == [
        "degraded_credit:2 had a gap in coverage, and got CREDIT",
        "risk_hold:3 was released by ann and bob",
        "by_hand NOT_CLEARED",
    ]

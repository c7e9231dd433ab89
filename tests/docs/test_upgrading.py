"""The page's programs, on a database that 0.3.0's plain example wrote."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import attrs
import pytest
import time_machine

from examples.plain import Ledger
from foreshock import Deposit, Verdict
from foreshock.testing import fake_decision
from tests.support.docs import blocks
from tests.support.recipes import HASH, bitcoin, erc20, recipes, xrp

PAGE = "docs/upgrading.md"
FIXTURE = Path(__file__).parent / "fixtures" / "plain-0.3.0.sql"
FILES = ["check.py", "check_plain.py", "upgrade_plain.py", "changeover.py"]
A_WEEK_LATER = "2027-01-08T00:00:00+00:00"


def source_of(name):
    return "\n".join(block for block in blocks(PAGE, "python") if block.startswith(f"# {name}\n"))


def function(file, name):
    namespace = {}
    exec(source_of(file), namespace)
    return namespace[name]


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "old ledger #1.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(FIXTURE.read_text())
    return path


def run(program, database):
    for name in FILES:
        (database.parent / name).write_text(source_of(name))
    command = [sys.executable, program, database.name]
    return subprocess.run(command, cwd=database.parent, capture_output=True, text=True, timeout=60)


def query(database, statement, *values):
    with closing(sqlite3.connect(database)) as db, db:
        return db.execute(statement, values).fetchall()


def refs(database, source):
    return {ref for (ref,) in query(database, f"SELECT ref FROM {source}")}


def record_of(database, ref):
    ((record,),) = query(database, "SELECT record FROM decisions WHERE ref = ?", ref)
    return json.loads(record)


def test_each_example_is_part_of_a_file_that_is_run():
    assert {re.match("# (.*)", block)[1] for block in blocks(PAGE, "python")} == set(FILES)


def test_the_check_lists_each_doubtful_credit_and_no_other(database):
    result = run("check_plain.py", database)

    assert result.stdout.splitlines() == [
        "no_sender\tno sender",
        "blank_sender\tno sender",
        "replayed\treplayed",
        "nested\treasons",
        f"ethereum:{HASH}:110\todd ref",
        f"ethereum:{HASH}:7\todd ref",
        "ethereum::3\todd ref",
    ], result.stderr


@pytest.mark.parametrize("ref", ["rejected", "review"])
def test_the_check_finds_a_deposit_that_was_both_credited_and_stopped(database, ref):
    stopped = record_of(database, ref)
    credit = fake_decision(Deposit.from_json(stopped["request_body"])).to_dict()

    for records in ([stopped, credit], [credit, stopped]):
        assert list(function("check.py", "findings")(records)) == [(ref, "also stopped")]


def test_the_check_reports_an_answer_that_was_not_stored_whole(database):
    record = record_of(database, "clean")
    record["response_excerpt"] = record["response_excerpt"][:-1]

    assert list(function("check.py", "findings")([record])) == [("clean", "cut short")]


def test_a_deposit_is_screened_again_under_a_new_key(database, sandbox):
    record = record_of(database, "nested")
    sandbox.play("reject")

    with sandbox.client() as client:
        decision = function("check.py", "screen_again")(client, record)

    assert decision.verdict is Verdict.REJECT
    assert decision.idempotency_key != record["idempotency_key"]
    assert decision.to_dict()["request_body"] == record["request_body"]


def test_after_the_upgrade_a_sweep_credits_the_holds_that_it_may(database, sandbox):
    credited = refs(database, "credits")

    result = run("upgrade_plain.py", database)
    with time_machine.travel(A_WEEK_LATER), sandbox.client() as client:
        ledger = Ledger(client, database)
        ledger.sweep()
        for ref in ("clean", "rejected", "review", "conflict"):
            ledger.handle(Deposit.from_json(record_of(database, ref)["request_body"]))
        ledger.handle(erc20(log_index=1))

    incomplete = {"stranded_no_sender", "outage_blank_customer"}
    assert {line.split()[0] for line in result.stdout.splitlines()} == incomplete
    newly_credited = {"stranded", "outage", "degraded", f"ethereum:0x{HASH}:1"}
    assert refs(database, "credits") == credited | newly_credited
    assert query(database, "SELECT * FROM rejections") == [
        ("rejected", "cus_1", "ETH", "12345678.123456789012345678", "quarantine")
    ]
    for_people = "deposits WHERE due_at IS NULL AND next_step IN ('REVIEW', 'ALERT')"
    assert refs(database, for_people) == {"review", "conflict"} | incomplete


@pytest.mark.parametrize("ref", ["outage", "stranded"])
@pytest.mark.parametrize("scenario", ["reject", "risk_hold"])
def test_a_hold_whose_late_answer_was_ignored_is_not_credited(database, sandbox, ref, scenario):
    late = fake_decision(Deposit.from_json(record_of(database, ref)["request_body"]), scenario)
    query(database, "INSERT INTO decisions VALUES (?, ?)", ref, json.dumps(late.to_dict()))

    run("upgrade_plain.py", database)
    with time_machine.travel(A_WEEK_LATER), sandbox.client() as client:
        Ledger(client, database).sweep()

    assert ref not in refs(database, "credits")
    assert ref in refs(database, "deposits WHERE next_step = 'REVIEW' AND due_at IS NULL")


@pytest.mark.parametrize("other_step", ["NONE", "ROUTE", "REVIEW", "ALERT"])
@pytest.mark.parametrize(("step", "due_at"), [("ALERT", None), ("RETRY", 0)])
def test_a_hold_whose_transfer_has_a_second_ref_is_not_credited(
    database, sandbox, other_step, step, due_at
):
    held, other = f"ethereum:{HASH}:5", f"ethereum:0x{HASH}:5"
    for ref, *state in [(held, step, due_at), (other, other_step, None)]:
        request = attrs.evolve(erc20(log_index=5), deposit_ref=ref).to_json()
        query(database, "INSERT INTO deposits VALUES (?, ?, 0, ?, ?)", ref, request, *state)

    result = run("upgrade_plain.py", database)
    with time_machine.travel(A_WEEK_LATER), sandbox.client() as client:
        Ledger(client, database).sweep()

    assert not {held, other} & refs(database, "credits")
    assert f"{held} is also stored under another ref" in result.stdout


def test_the_upgrade_gives_the_columns_of_a_new_database(database, sandbox, tmp_path):
    columns = "SELECT t.name, c.cid, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
    with sandbox.client() as client:
        Ledger(client, tmp_path / "new.db")

    run("upgrade_plain.py", database)

    assert set(query(database, columns)) == set(query(tmp_path / "new.db", columns))


def test_an_upgrade_that_fails_changes_nothing(database):
    query(database, "UPDATE deposits SET request = 'broken' WHERE ref = 'outage'")
    before = database.read_bytes()

    assert "JSONDecodeError" in run("upgrade_plain.py", database).stderr
    assert database.read_bytes() == before


def test_a_second_upgrade_is_refused(database):
    assert run("upgrade_plain.py", database).returncode == 0
    assert "duplicate column" in run("upgrade_plain.py", database).stderr


@pytest.mark.parametrize("program", ["check_plain.py", "upgrade_plain.py"])
def test_a_wrong_path_is_an_error_and_makes_no_database(tmp_path, program):
    assert "unable to open database" in run(program, tmp_path / "typo.db").stderr
    assert not (tmp_path / "typo.db").exists()


def test_the_statement_for_the_drill_makes_only_temporary_holds_due(database):
    (statement,) = blocks(PAGE, "sql")

    query(database, statement)

    due = refs(database, "deposits WHERE due_at = 0")
    assert due == {"outage", "outage_blank_customer", "degraded"}


def test_a_transfer_is_known_under_the_ref_that_the_old_recipe_gave_it(database):
    was_stored_before = function("changeover.py", "was_stored_before")
    is_stored = refs(database, "deposits").__contains__

    assert was_stored_before(erc20(log_index=110), is_stored)
    assert was_stored_before(erc20(log_index=7), is_stored)  # It was stored without 0x.
    assert not was_stored_before(erc20(log_index=8), is_stored)
    assert was_stored_before(bitcoin(), {f"bitcoin:0x{HASH}:1"}.__contains__)
    assert was_stored_before(xrp(), {f"xrpl:0X{HASH.upper()}"}.__contains__)


def test_mined_coins_that_the_old_recipe_credited_are_known():
    was_stored_before = function("changeover.py", "was_stored_before")
    with pytest.raises(recipes.NeedsAPerson) as raised:
        bitcoin(senders=[], is_coinbase=True, block_number=1)

    assert was_stored_before(raised.value, {f"bitcoin:{HASH}:1"}.__contains__)

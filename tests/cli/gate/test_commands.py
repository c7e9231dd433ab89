import json
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from foreshock.cli.app import app
from foreshock.gate import ConflictingDeposit, Gate
from tests.gate.books import SQLAlchemyBooks
from tests.gate.service import CREDIT, LONG, REVIEW, Service, deposit

ANN = "--operator", "ann", "--reason", "checked"
BOB = "--operator", "bob", "--reason", "agreed"


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    """The module `myledger`, with a review, two holds of an outage, and a credit."""
    with Service() as service, closing(SQLAlchemyBooks(f"sqlite:///{tmp_path}/a.db")) as books:
        books.create()
        gate = Gate(service, books.store, **books.callbacks, pools=["p"])
        for ref, answer in {"out1": 503, "risky": REVIEW, "out2": 503, "clean": CREDIT}.items():
            service.answer = answer
            gate.handle(deposit(ref, asset="USDC"))
            time.sleep(0.001)  # SQLite's clock counts milliseconds.
        module = SimpleNamespace(gate=gate, books=books, service=service, __spec__=None)
        monkeypatch.setitem(sys.modules, "myledger", module)
        monkeypatch.setattr(sys, "path", list(sys.path))
        yield module


def run(*arguments, code=0, target="myledger:gate"):
    result = CliRunner().invoke(app, ["gate", "--app", target, *arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def shown(ref):
    return " ".join(run("show", ref).stdout.split())


def cells(result):
    return [line.split() for line in result.stdout.splitlines()[1:]]


@pytest.mark.parametrize(
    "command", ["requeue", "rescreen", "release", "reject --pool p", "void", "withdraw", "note"]
)
def test_each_command_that_acts_on_a_case_prints_its_twins(ledger, command):
    ledger.service.answer = 503 if command == "requeue" else REVIEW
    for ref, amount in (("wrong", "250000"), ("corrected", "250")):
        ledger.gate.handle(deposit(ref, tx_hash="0xab", asset="USDC", amount=amount))
    if command == "withdraw":
        run("release", "wrong", *BOB)

    printed = " ".join(run(*command.split(), "wrong", *ANN).stdout.split())

    assert printed.endswith("corrected HELD DUPLICATE_TRANSFER 250 USDC perhaps the same transfer")


def test_void_says_that_the_last_twin_waits_for_a_second_operator(ledger):
    ledger.service.answer = REVIEW
    for ref in "ab":
        ledger.gate.handle(deposit(ref, tx_hash="0xab"))

    assert run("void", "b", *ANN).stdout.startswith("b: VOID.\n")
    assert "void yes, by 2 people" in shown("a")
    assert run("void", "a", *BOB).stdout.splitlines()[:3] == [
        "a: 1 of 2 approvals to void. "
        "A twin is void already, so this transfer may never be booked.",
        "The case is in doubt: nothing credits it, and any release has ended.",
        "To void it, someone else runs the same command. To book it, 2 people rescreen it.",
    ]
    assert run("void", "a", *ANN).stdout.startswith("a: VOID.\n")


def test_status_counts_holds_and_serves_a_monitor(ledger):
    ledger.books.pass_time(7300)

    assert cells(run("status", "--max-age", "8000")) == [
        ["REVIEW", "RISK", "1", "2", "h", "-"],
        ["RETRY", "SERVER_ERROR", "2", "2", "h", "2", "h"],
    ]
    late = run("status", "--json", "--max-age", "7200", code=1)
    assert [(row["cause"], row["count"]) for row in json.loads(late.stdout)] == [
        ("RISK", 1),
        ("SERVER_ERROR", 2),
    ]
    assert "The oldest hold is 2 h old" in late.stderr
    assert "2 h overdue" in run("status", "--max-overdue", "300", code=1).stderr
    run("sweep")
    run("status", "--max-overdue", "300")


def test_holds_lists_the_queue(ledger):
    assert cells(run("holds"))[0][:6] == ["risky", "REVIEW", "RISK", "high", "7351.25", "USDC"]
    assert [row[0] for row in cells(run("holds", "--next-step", "retry"))] == ["out1", "out2"]
    assert run("holds", "--cause", "DNS").stdout == "No holds found.\n"
    cases = [json.loads(line) for line in run("holds", "--json").stdout.splitlines()]
    assert [case["deposit_ref"] for case in cases] == ["risky", "out1", "out2"]
    assert cases[0]["deposit"]["amount"] == "7351.25"


def test_show_gives_the_deposit_the_options_and_the_history(ledger):
    run("release", "risky", *ANN)

    text = shown("risky")
    for part in (
        "0xfeedc0de",
        "release by ann",
        "release yes, by 2 people",
        "HOLD (round 0, high)",
    ):
        assert part in text
    data = json.loads(run("show", "risky", "--json").stdout)
    assert data["approvals"] == [{"action": "release", "operator": "ann"}]
    assert [event["kind"] for event in data["history"]] == ["decision", "approval"]
    assert data["options"]["void"] == {"refusal": None, "people": 1, "confirms": False}


def test_outside_text_cannot_act_on_the_terminal(ledger):
    ref = "a\x1b[2J\n[red]"
    ledger.service.answer = REVIEW | {"risk_level": "\x1b[31m", "reason_code": "\x9b"}
    ledger.gate.handle(deposit(ref, memo="\x1b]0;x\x07", extra={"\x1b": "\u202e"}))
    acting = "rescreen", ref, "--operator", "\x1b[1m", "--reason", "\x9b\r"

    for command in (acting, ["status"], ["holds"], ["show", ref], ["export"], ["find", ref]):
        printed = CliRunner().invoke(app, ["gate", "--app", "myledger:gate", *command], color=True)
        assert printed.exit_code == 0
        assert printed.output.replace("\n", "").isprintable()


def test_each_action_says_what_came_of_it(ledger):
    assert "1 of 2 approvals to release" in run("release", "risky", *ANN).stdout
    assert "1 of 2 approvals to rescreen" in run("rescreen", "risky", *ANN).stdout
    assert run("rescreen", "risky", *BOB).stdout == "risky: due now, in round 1.\n"
    assert run("reject", "out1", "--pool", "p", *ANN).stdout == "out1: REJECTED, to p.\n"
    assert "Requeued 1 " in run("requeue", "--cause", "SERVER_ERROR", *ANN).stdout
    assert json.loads(run("requeue", "out2", *ANN, "--json").stdout) == {"requeued": 1}
    assert json.loads(run("void", "out2", *ANN, "--json").stdout)["state"] == "VOID"
    assert ledger.books.routed == [("out1", "p")]


def test_find_tries_the_ref_the_hash_the_customer_and_the_sender(ledger):
    for ref, fields in {
        "by hash": {"tx_hash": "ABC1"},
        "0xabc1": {"customer_ref": "0xabc1"},
        "by customer": {"customer_ref": "0xabc1"},
        "other case": {"customer_ref": "0xABC1"},
        "by sender": {"from_address": "0xAbC1"},
    }.items():
        ledger.gate.handle(deposit(ref, **fields))
        time.sleep(0.001)

    lines = run("find", "0xabc1 ", "--json").stdout.splitlines()

    refs = [json.loads(line)["deposit_ref"] for line in lines]
    assert refs == ["by sender", "by customer", "0xabc1", "by hash"]
    assert cells(run("find", "risky"))[0][:5] == ["risky", "HELD", "RISK", "7351.25", "USDC"]


@pytest.mark.parametrize("text", ["0xsecond", "0xours", "CUS_7", "cus_7"])
def test_find_says_what_it_searched_and_what_it_did_not(ledger, text):
    fields = {"customer_ref": "cus_7", "to_address": "0xours", "extra": {"senders": ["0xsecond"]}}
    ledger.gate.handle(deposit("paid", **fields))
    printed = run("find", text)
    assert ("No case was found." in printed.stdout) == (text != "cus_7")
    assert "a customer in the same upper and lower case" in printed.stderr
    assert "Not searched: receiving addresses, memos and extra fields" in printed.stderr


def test_show_lists_twins_on_both_sides_and_what_a_conflict_changed(ledger):
    for ref, index in {"first": 0, "again": 0, "moved": 37}.items():
        ledger.gate.handle(deposit(ref, tx_hash="0xab", transfer_index=index))
    with pytest.raises(ConflictingDeposit):
        ledger.gate.handle(deposit("risky", asset="USDC", amount="7"))

    assert "again HELD DUPLICATE_TRANSFER 7351.25 the same transfer" in shown("first")
    assert "first CREDITED - 7351.25 perhaps the same transfer" in shown("moved")
    assert 'conflict amount: "7351.25" came again as "7"' in shown("risky")
    twins = json.loads(run("show", "first", "--json").stdout)["twins"]
    assert [twin["deposit_ref"] for twin in twins] == ["again", "moved"]


def test_show_folds_repeats_until_a_person_acts(ledger):
    ledger.service.answer = 503
    for _ in range(2):
        ledger.gate.sweep(early=True, seconds=LONG)
    run("note", "out1", *ANN)
    ledger.gate.sweep(early=True, seconds=LONG)

    before, after = shown("out1").split('note operator="ann" reason="checked"')

    assert (before.count("HOLD (round 0"), "3 times, the last at" in before) == (1, True)
    assert (after.count("HOLD (round 0"), "times" in after) == (1, False)


def test_an_old_release_waits_for_its_confirmation_and_can_be_withdrawn(ledger):
    ledger.books.pass_time(2 * 86400)
    assert "by 2 people, and a fresh screening must confirm it" in shown("risky")
    run("release", "risky", *ANN)

    assert "still HELD. A sweep credits it once" in run("release", "risky", *BOB).stdout
    assert "waits for a screening to confirm it" in run("holds").stdout
    assert run("withdraw", "risky", *ANN).stdout == "risky: withdrawn. It is HELD, as WITHDRAWN.\n"
    run("sweep")
    assert "risky" not in ledger.books.credited


def test_two_commands_rescreen_every_hold_with_a_cause(ledger):
    ledger.service.answer = REVIEW | {"reason_code": "NEW"}
    for ref in "xyz":
        ledger.gate.handle(deposit(ref))
    assert run("note", "z", *ANN).stdout == "z: noted.\n"
    bulk = "rescreen", "--cause", "NEW"

    assert run(*bulk, *ANN).stdout == (
        "Approved 2 for a fresh screening. Someone else must run the same command to finish 2.\n"
    )
    assert "Approved 0" in run(*bulk, *ANN).stdout
    assert json.loads(run(*bulk, *BOB, "--json").stdout) == {"approved": 2}
    assert [ledger.gate.get(ref).round for ref in "xyz"] == [1, 1, 0]


def test_an_entry_in_the_books_stops_a_release_and_a_routing(ledger):
    ledger.books.query("INSERT INTO postings VALUES ('risky', '1'), ('out1', '1')")
    run("release", "risky", *ANN)

    assert "now waits as ALREADY_POSTED" in run("release", "risky", *BOB, code=1).stderr
    assert "already have an entry" in run("reject", "out1", "--pool", "p", *ANN).stdout


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["release", "out1", *ANN], 1, "Error: can't release 'out1': only a deposit that"),
        (["void", "nope", *ANN], 1, "Error: the gate has no deposit 'nope'"),
        (["show", "\udcff"], 1, "has no deposit"),
        (["void", "out1", "--operator", " ", "--reason", "x"], 2, "--operator is blank"),
        (["void", "out1", "--operator", "ann"], 2, "--reason"),
        (["requeue", *ANN], 2, "either REF or --cause"),
        (["rescreen", "risky", "--cause", "RISK", *ANN], 2, "either REF or --cause"),
        (["rescreen", "--cause", "RISK", *ANN], 1, "needs a judgement of its own"),
        (["withdraw", "risky", *ANN], 1, "no approval and no release is waiting"),
        (["reject", "risky", "--pool", "q", *ANN], 1, "the pool must be one of p"),
        (["find", " "], 2, "TEXT is blank"),
        (["export", "--until", "2999-01-01"], 2, "--until must be at least 60 s in the past"),
        (["sweep", "--forever", "--per-second", "nan"], 2, "--per-second must be above 0"),
        (["sweep", "--forever", "--seconds", "1"], 2, "don't go together"),
        (["export", "--since", "1/11/2026"], 2, "like 2026-11-01"),
        (["export", "--since", "2026-11-01", "--until", "2026-11-01"], 2, "must be later"),
    ],
)
def test_a_refusal_names_its_cause(ledger, arguments, code, message):
    assert message in run(*arguments, code=code).stderr


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("", "Say where your Gate is"),
        ("no_ledger:gate", "No module named 'no_ledger'"),
        ("myledger:gaet", "has no attribute 'gaet'"),
        ("myledger:books", "is a SQLAlchemyBooks"),
    ],
)
def test_an_app_that_is_no_gate_is_explained(ledger, target, message):
    assert message in run("status", target=target, code=2).stderr


def test_a_database_error_is_one_line(ledger):
    ledger.books.query("DROP TABLE postings")
    run("release", "risky", *ANN)

    failed = run("release", "risky", *BOB, code=1)

    assert failed.stderr == "Error: OperationalError: no such table: postings\n"


def test_sweep_shows_progress_and_a_total(ledger, monkeypatch):
    monkeypatch.setattr("foreshock.cli.gate.output.PROGRESS_EVERY", 0)
    ledger.books.pass_time(10)
    ledger.service.answers["out2"] = REVIEW

    swept = run("sweep")

    assert swept.stdout == "Swept 2: 1 CREDITED, 1 REVIEW.\n"
    assert "So far 1: " in swept.stderr
    assert json.loads(run("sweep", "--json").stdout) == {"swept": 0, "results": {}}


@pytest.mark.parametrize("cause", ["HTTP_401", "INTERNAL"])
def test_a_sweep_that_the_client_cannot_finish_fails(ledger, cause):
    ledger.books.pass_time(10)
    ledger.service.answer = 401
    if cause == "INTERNAL":
        ledger.service.client.close()

    failed = run("sweep", "--json", code=1)

    assert list(json.loads(failed.stdout)["results"]) == ["ALERT"]
    assert f"Error: The sweep stopped on {cause}" in failed.stderr


def test_an_alert_about_one_deposit_does_not_fail_the_sweep(ledger):
    ledger.books.pass_time(10)
    ledger.service.answers = {"out1": 400, "out2": REVIEW | {"reason_code": "HTTP_401"}}

    assert run("sweep").stdout == "Swept 2: 1 ALERT, 1 REVIEW.\n"


def test_app_may_also_follow_the_command(ledger, monkeypatch):
    monkeypatch.setenv("FORESHOCK_GATE", "no_ledger:gate")

    for before in ([], ["--app", "no_ledger:gate"]):
        result = CliRunner().invoke(app, ["gate", *before, "show", "--app=myledger:gate", "out1"])
        assert (result.exit_code, "SERVER_ERROR" in result.stdout) == (0, True), result.output


def test_export_prints_events_between_two_times(ledger):
    ledger.books.query("UPDATE foreshock_gate_events SET at = at - 60")
    events = [json.loads(line) for line in run("export").stdout.splitlines()]

    assert [event["record"]["verdict"] for event in events] == ["HOLD", "HOLD", "HOLD", "CREDIT"]
    part = run("export", "--since", events[1]["at"][:-6], "--until", events[3]["at"]).stdout
    assert [json.loads(line) for line in part.splitlines()] == events[1:3]

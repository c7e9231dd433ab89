"""What must be true of the plain example's books."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest
import time_machine

from examples.plain import Ledger
from foreshock import Deposit
from foreshock.testing import Sandbox, fake_decision
from foreshock.testing.matrix import SCENARIOS
from tests.support.docs import blocks

MINUTE = 60
MONTH = 30 * 24 * 60 * MINUTE


def deposit(ref="d", **fields):
    usual = {"asset": "ETH", "amount": "1.5", "customer_ref": "c1", "from_address": "0xfeed"}
    return Deposit(ref, **usual | fields)


def rows(ledger, table):
    with ledger.transaction() as db:
        return db.execute(f"SELECT * FROM {table} ORDER BY ref").fetchall()


def credited(ledger):
    return [ref for ref, *_ in rows(ledger, "credits")]


def waiting_for_a_person(ledger):
    with ledger.transaction() as db:
        return [ref for (ref,) in db.execute(blocks("docs/guide.md", "sql")[0])]


def screenings(sandbox):
    return len({request.idempotency_key for request in sandbox.requests})


def refuse_entries(ledger, table, ref="d"):
    with ledger.transaction() as db:
        db.execute(
            f"CREATE TRIGGER frozen BEFORE INSERT ON {table} WHEN new.ref = '{ref}' "
            "BEGIN SELECT raise(ABORT, 'the account is frozen'); END"
        )


def sweep_for(ledger, clock, minutes):
    for _ in range(minutes):
        clock.shift(MINUTE)
        ledger.sweep()


@pytest.fixture
def clock():
    with time_machine.travel(time.time()) as traveller:
        yield traveller


@pytest.fixture
def ledger(sandbox, tmp_path):
    return Ledger(sandbox.client(timeout=50, max_attempts=1), tmp_path / "ledger.db")


@pytest.mark.parametrize("fault", ["unauthorized", "not_found", "forbidden", "closed client"])
def test_a_sweep_under_a_broken_setup_strands_no_hold(ledger, sandbox, clock, fault):
    refs = [f"d{number:02}" for number in range(30)]
    sandbox.play("unavailable")
    for ref in refs:
        ledger.handle(deposit(ref))
    if fault == "closed client":
        ledger.client.close()
    else:
        sandbox.play(fault)
    sweep_for(ledger, clock, minutes=1)
    with ledger.transaction() as db:
        assert db.execute("SELECT DISTINCT next_step FROM deposits").fetchall() == [("ALERT",)]

    sandbox.recover()
    sweep_for(Ledger(sandbox.client(), ledger.path), clock, minutes=6)

    assert credited(ledger) == refs


def test_a_refused_request_is_not_repeated_by_every_sweep(ledger, sandbox, clock):
    sandbox.play("unauthorized")
    ledger.handle(deposit())
    sweep_for(ledger, clock, minutes=4)

    assert len(sandbox.requests) == 1


def test_a_ref_that_was_sent_with_other_fields_waits_for_a_person(ledger, sandbox, clock):
    sandbox.client().decide(deposit(amount="15"))
    ledger.handle(deposit())
    sandbox._service.forget()
    sweep_for(ledger, clock, minutes=10)

    assert [request.status for request in sandbox.requests] == [200, 409]
    assert credited(ledger) == []


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (["credit"], []),
        (["credit"], ["unavailable"]),
        (["credit", "credit", "credit"], []),
        (["list_stale", "credit"], []),
        (["list_stale", "credit"], ["credit", "unavailable"]),
    ],
)
def test_a_credit_that_another_system_got_months_ago_is_not_booked(
    ledger, sandbox, clock, then, now
):
    for round, scenario in enumerate(then):
        sandbox.play(scenario)
        sandbox.client().decide(deposit(), round=round)
    clock.shift(3 * MONTH)

    for scenario in [*now, "reject"]:
        sandbox.play(scenario)
        ledger.handle(deposit())
        sweep_for(ledger, clock, minutes=0 if scenario == "credit" else 1)
        clock.shift(MINUTE)
    sweep_for(ledger, clock, minutes=10)

    assert credited(ledger) == []
    assert len(rows(ledger, "rejections")) == 1


@pytest.mark.parametrize("sweeps", [0, 2])  # The lost answer is of round 0, or of round 1.
def test_a_lost_credit_is_not_booked_after_months_with_no_sweep(ledger, sandbox, clock, sweeps):
    sandbox.play("lost_response")
    ledger.handle(deposit())
    for _ in range(sweeps):
        ledger.client = sandbox.client(max_attempts=1)  # A reused connection would try again.
        sweep_for(ledger, clock, minutes=1)
    clock.shift(3 * MONTH)

    sandbox.play("reject")
    sweep_for(ledger, clock, minutes=10)

    assert credited(ledger) == []
    assert len(rows(ledger, "rejections")) == 1


@pytest.mark.parametrize("max_attempts", [1, 2])
def test_a_service_that_never_delivers_a_fresh_answer_costs_two_screenings(
    ledger, sandbox, clock, max_attempts
):
    sandbox.play("lost_response")
    for _ in range(10):
        ledger.client = sandbox.client(max_attempts=max_attempts)
        ledger.handle(deposit())
        clock.shift(MINUTE)

    assert (credited(ledger), screenings(sandbox)) == (["d"], 2)


def test_a_service_that_calls_every_answer_a_replay_is_asked_less_and_less(ledger, sandbox, clock):
    sandbox.play("replayed_credit")
    ledger.handle(deposit())
    sweep_for(ledger, clock, minutes=60)

    assert credited(ledger) == []
    assert screenings(sandbox) < 15


@pytest.mark.parametrize("blank", [None, "", " \t"])
@pytest.mark.parametrize("field", ["from_address", "asset", "customer_ref"])
def test_a_deposit_with_a_blank_field_is_refused_and_never_screened(ledger, sandbox, field, blank):
    with pytest.raises(ValueError, match=f"'d' has no {field}"):
        ledger.handle(deposit(**{field: blank}))

    assert (sandbox.requests, rows(ledger, "deposits")) == ([], [])


def test_a_deposit_with_no_amount_is_refused(ledger):
    with pytest.raises(ValueError, match="'d' has no amount"):
        ledger.handle(deposit(amount=None))


def test_a_redelivery_with_other_fields_is_refused(ledger):
    ledger.handle(deposit())
    with pytest.raises(ValueError, match="delivered before with other fields"):
        ledger.handle(deposit(amount="15"))

    assert rows(ledger, "credits") == [("d", "c1", "ETH", "1.5")]


@pytest.mark.parametrize("change", [{"amount": "25"}, {"amount": "25", "from_address": None}])
def test_a_held_deposit_that_comes_again_with_other_fields_waits_for_a_person(
    ledger, sandbox, clock, change
):
    sandbox.play("unavailable")
    ledger.handle(deposit(amount="250"))
    with pytest.raises(ValueError, match="delivered before with other fields"):
        ledger.handle(deposit(**change))
    sandbox.recover()
    sweep_for(ledger, clock, minutes=10)

    assert (credited(ledger), waiting_for_a_person(ledger)) == ([], ["d"])


def test_other_fields_that_come_during_the_screening_stop_its_credit(ledger):
    def credit_after_another_delivery(asked, round):
        with pytest.raises(ValueError, match="delivered before with other fields"):
            ledger.handle(deposit(amount="25"))
        return fake_decision(asked)

    slow = SimpleNamespace(timeout=5, decide=credit_after_another_delivery)
    Ledger(slow, ledger.path).handle(deposit(amount="250"))

    assert (credited(ledger), waiting_for_a_person(ledger)) == ([], ["d"])


@pytest.mark.parametrize("scenario", ["reject", "unpooled_reject"])
def test_a_rejection_is_booked_once_with_its_pool(ledger, sandbox, scenario):
    sandbox.play(scenario)
    pool = sandbox.client().decide(deposit("other")).pool
    ledger.handle(deposit())
    ledger.handle(deposit())

    assert rows(ledger, "rejections") == [("d", "c1", "ETH", "1.5", pool)]
    assert (pool is None) == (scenario == "unpooled_reject")


def test_the_path_is_required(sandbox, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TypeError, match="path"):
        Ledger(sandbox.client())


def test_a_change_of_directory_does_not_change_the_database(sandbox, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ledger = Ledger(sandbox.client(), "ledger.db")
    ledger.handle(deposit())
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")

    assert credited(ledger) == ["d"]


def test_a_late_answer_of_an_earlier_round_changes_nothing(ledger, sandbox, clock):
    late = sandbox.client().decide(deposit())
    ledger.handle(deposit())  # It gets a replay, and moves to round 1.

    ledger.credit_once(deposit(), late)

    assert credited(ledger) == []


def test_a_deposit_that_the_books_refuse_blocks_no_other_and_is_not_lost(ledger, sandbox, clock):
    sandbox.play("unavailable")
    ledger.handle(deposit("a"))
    clock.shift(10)
    ledger.handle(deposit("b"))
    sandbox.recover()
    refuse_entries(ledger, "credits", ref="a")

    with pytest.raises(ExceptionGroup) as raised:
        sweep_for(ledger, clock, minutes=1)
    assert raised.group_contains(sqlite3.IntegrityError, match="frozen")
    assert raised.value.exceptions[0].__notes__ == ["The deposit was 'a'."]
    assert credited(ledger) == ["b"]

    with ledger.transaction() as db:
        db.execute("DROP TRIGGER frozen")
    sweep_for(ledger, clock, minutes=7)
    assert credited(ledger) == ["a", "b"]


def test_a_stored_deposit_that_is_incomplete_blocks_no_other(ledger):
    with ledger.transaction() as db:
        request = deposit("a", from_address=None).to_json()
        db.execute("INSERT INTO deposits VALUES ('a', ?, 0, 'ALERT', 0, 0)", (request,))
    ledger.store(deposit("b"))

    with pytest.raises(ExceptionGroup) as raised:
        ledger.sweep()

    assert raised.group_contains(ValueError, match="'a' has no from_address")
    assert credited(ledger) == ["b"]


def test_two_sweepers_behind_a_slow_service_ask_once_about_each_hold(tmp_path, clock):
    answers = {"a": "credit", "b": "reject", "c": "risk_hold", "d": "credit"}
    with Sandbox() as down, Sandbox(latency=0.4) as slow:
        down.play("unavailable")
        before = Ledger(down.client(max_attempts=1), tmp_path / "ledger.db")
        for ref in answers:
            before.handle(deposit(ref))
        slow._service.script = lambda body: SCENARIOS[answers[Deposit.from_json(body).deposit_ref]]
        clock.shift(MINUTE)

        workers = [Ledger(slow.client(timeout=50), before.path) for _ in range(2)]
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(Ledger.sweep, workers))

    assert sorted(request.deposit_ref for request in slow.requests) == list(answers)
    assert credited(before) == ["a", "d"]


def test_a_credit_that_the_books_keep_refusing_costs_two_screenings(ledger, sandbox, clock):
    refuse_entries(ledger, "credits")
    for _ in range(30):
        with suppress(sqlite3.IntegrityError):
            ledger.handle(deposit())
        clock.shift(10 * MINUTE)

    assert screenings(sandbox) == 2


def test_a_rejection_that_the_books_refuse_is_never_asked_about_again(ledger, sandbox, clock):
    refuse_entries(ledger, "rejections")
    sandbox.play("reject")
    with pytest.raises(sqlite3.IntegrityError, match="frozen"):
        ledger.handle(deposit())

    sandbox._service.forget()
    sandbox.recover()
    sweep_for(ledger, clock, minutes=10)

    assert (credited(ledger), waiting_for_a_person(ledger)) == ([], ["d"])


def test_a_claim_outlasts_a_long_timeout(sandbox, tmp_path, clock):
    ledger = Ledger(sandbox.client(timeout=120), tmp_path / "ledger.db")
    ledger.store(deposit())
    ledger.claim(deposit())

    sweep_for(ledger, clock, minutes=2)
    assert sandbox.requests == []
    sweep_for(ledger, clock, minutes=2)
    assert credited(ledger) == ["d"]


@pytest.mark.parametrize("scenario", ["reject", "risk_hold"])
def test_a_late_answer_that_stops_the_deposit_counts_in_any_round(ledger, sandbox, clock, scenario):
    def answer_after_another_worker(deposit, round):
        clock.shift(10 * MINUTE)
        sandbox.play("list_stale")
        ledger.sweep()  # It takes over, and moves to round 1.
        return fake_decision(deposit, scenario)

    stalled = SimpleNamespace(timeout=5, decide=answer_after_another_worker)
    Ledger(stalled, ledger.path).handle(deposit())
    sandbox.recover()
    sweep_for(ledger, clock, minutes=10)

    assert (credited(ledger), screenings(sandbox)) == ([], 1)
    assert len(rows(ledger, "rejections")) == (scenario == "reject")


def test_it_passes_the_drill_with_every_hook(foreshock_drill, tmp_path):
    def restart():
        nonlocal ledger
        client = foreshock_drill.client(on_coverage_degraded=lambda gap, _: gaps.append(gap))
        ledger = Ledger(client, tmp_path / "ledger.db")

    def amounts(table, deposit):
        return [row[3] for row in rows(ledger, table) if row[0] == deposit.deposit_ref]

    def redrive(deposit):
        with ledger.transaction() as db:
            db.execute("UPDATE deposits SET due_at = 0 WHERE due_at IS NOT NULL")
        ledger.sweep()

    ledger, gaps = None, []
    restart()
    foreshock_drill.run(
        handle=lambda deposit: ledger.handle(deposit),
        credits=lambda deposit: len(amounts("credits", deposit)),
        redrive=redrive,
        blind_spots=lambda deposit: deposit in gaps,
        rejected=lambda deposit: amounts("rejections", deposit),
        amount=lambda deposit: amounts("credits", deposit)[0],
        sweep=lambda: ledger.sweep(),
        restart=restart,
    )


@pytest.mark.parametrize("scenario", ["reject", "replayed_credit"])
def test_a_late_answer_about_a_credited_deposit_is_only_saved(ledger, scenario):
    def answer_after_another_worker(deposit, round):
        ledger.credit_once(deposit, fake_decision(deposit))
        return fake_decision(deposit, scenario)

    stalled = SimpleNamespace(timeout=5, decide=answer_after_another_worker)
    Ledger(stalled, ledger.path).handle(deposit())

    assert (credited(ledger), rows(ledger, "rejections")) == (["d"], [])
    assert [row[2:5] for row in rows(ledger, "deposits")] == [(0, "NONE", None)]
    assert len(rows(ledger, "decisions")) == 2

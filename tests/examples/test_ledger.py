import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from functools import partial

import pytest
import sqlalchemy as sa

from examples.ledger import Ledger
from examples.ledger.tables import audit, credits, deposits
from foreshock import Client, Deposit
from tests.support.wire import always, response, serve

BY = {"operator": "on-call", "reason": "checked"}


def deposit(ref="d", amount="1.5", **fields):
    return Deposit(ref, asset="ETH", amount=amount, customer_ref="c1", **fields)


def sweep_all(ledger, per_second=1000):
    """Sweep as if every wait and lease had run out."""
    with ledger.engine.begin() as db:
        db.execute(deposits.update().where(deposits.c.due_at.is_not(None)).values(due_at=0))
    return ledger.sweep(per_second=per_second)


@pytest.fixture
def open_ledger(database_url):
    opened = []

    def open_(client):
        opened.append(Ledger(client, database_url))
        opened[-1].create_tables()
        return opened[-1]

    yield open_
    for ledger in opened:
        ledger.engine.dispose()


@pytest.fixture
def ledger(open_ledger, sandbox):
    return open_ledger(sandbox.client(max_attempts=1))


def column(ledger, column):
    return [
        value for (value,) in ledger._query(sa.select(column).order_by(*column.table.primary_key))
    ]


def during_decide(ledger, action):
    """Runs `action` once, when the next decision has arrived but isn't recorded yet."""
    decide = ledger.client.decide

    def interleaved(deposit, round):
        del ledger.client.decide
        decision = decide(deposit, round=round)
        action()
        return decision

    ledger.client.decide = interleaved


def test_it_passes_the_drill(foreshock_drill, open_ledger):
    ledger = open_ledger(foreshock_drill.client())
    foreshock_drill.run(
        handle=ledger.handle,
        credits=ledger.times_credited,
        blind_spots=ledger.has_blind_spot,
        redrive=lambda deposit: sweep_all(ledger),
    )


def test_amounts_are_exact_and_a_retry_sends_the_same_bytes(ledger, sandbox):
    amount = "123456789012345678901234567890.000000000000000001"
    sandbox.play("lost_response")
    ledger.handle(deposit(amount=amount + "00", memo="é\0", extra={"fee": 1e22}))
    sweep_all(ledger)

    assert [Decimal(value) for value in column(ledger, credits.c.amount)] == [Decimal(amount)]
    assert [record["replayed"] for record in column(ledger, audit.c.record)] == [False, True]


def test_a_deposit_is_stored_before_deciding_and_survives_a_crash(ledger):
    def crash():
        assert ledger.engine.pool.checkedout() == 0
        raise SystemExit

    during_decide(ledger, crash)
    with pytest.raises(SystemExit):
        ledger.handle(deposit())

    assert ledger.sweep() == 0, "the lease has not run out"
    assert (sweep_all(ledger), ledger.times_credited(deposit())) == (1, 1)


def test_no_credit_commits_without_its_audit_record(ledger):
    audit.drop(ledger.engine)
    with pytest.raises(sa.exc.DBAPIError):
        ledger.handle(deposit())
    assert (column(ledger, deposits.c.state), ledger.times_credited(deposit())) == (["held"], 0)


def test_a_redelivery_with_other_fields_is_refused(ledger):
    ledger.handle(deposit())
    ledger.handle(deposit(amount="1.500"))
    with pytest.raises(ValueError, match="other fields"):
        ledger.handle(deposit(amount="15"))
    with pytest.raises(ValueError, match="needs an amount"):
        ledger.handle(Deposit("bare"))


def test_a_reject_is_routed_and_final(ledger):
    ledger.handle(deposit("reject:1"))

    assert (column(ledger, deposits.c.pool), sweep_all(ledger)) == (["quarantine"], 0)
    with pytest.raises(LookupError):
        ledger.release("reject:1", **BY)
    with pytest.raises(LookupError):
        ledger.requeue("reject:1", afresh=False, **BY)


def test_a_late_credit_cannot_undo_an_operators_reject(ledger):
    during_decide(ledger, lambda: ledger.reject("d", pool="return", **BY))
    ledger.handle(deposit())

    assert (column(ledger, deposits.c.state), ledger.times_credited(deposit())) == (["rejected"], 0)
    assert column(ledger, audit.c.event) == ["reject", "late_decision"]
    assert column(ledger, audit.c.record)[0] == BY


def test_two_workers_and_a_release_make_one_entry(ledger):
    start = threading.Barrier(3)

    def race(action):
        start.wait()
        with suppress(LookupError):
            action()

    with ThreadPoolExecutor(3) as threads:
        for n in range(15):
            one = deposit(f"lost_response:{n}")
            ledger.handle(one)
            sweep, release = (
                partial(sweep_all, ledger),
                partial(ledger.release, one.deposit_ref, **BY),
            )
            list(threads.map(race, [sweep, sweep, release]))
            assert ledger.times_credited(one) == 1


@pytest.mark.parametrize(("afresh", "credited"), [(False, 0), (True, 1)])
def test_only_an_operator_gets_a_review_screened_afresh(ledger, sandbox, afresh, credited):
    sandbox.play("risk_hold")
    ledger.handle(deposit())
    sandbox.play("credit")
    assert sweep_all(ledger) == 0

    ledger.requeue("d", afresh=afresh, **BY)

    assert (ledger.sweep(), ledger.times_credited(deposit())) == (1, credited)


def test_no_new_round_starts_while_a_verdict_may_be_lost(ledger):
    ledger.handle(deposit("lost_response:1"))
    with pytest.raises(LookupError):
        ledger.requeue("lost_response:1", afresh=True, **BY)


def test_a_sweep_waits_until_due_and_keeps_to_its_rate(ledger, sandbox):
    sandbox.play("list_stale")
    for ref in "abcde":
        ledger.handle(deposit(ref))
    sandbox.play("credit")
    assert ledger.sweep() == 0

    started = time.monotonic()
    assert sweep_all(ledger, per_second=20) == 5
    assert time.monotonic() - started >= 4 / 20
    assert ledger.holds() == {}


def test_a_sweep_takes_each_hold_once_though_the_fault_lasts(ledger):
    ledger.handle(deposit("unavailable:1"))
    assert sweep_all(ledger) == 1


def test_holds_are_reported_by_cause_and_reviews_by_severity(ledger):
    for ref in ("risk_hold:1", "stale_reason:2", "unavailable:3", "unavailable:4", "credit:5"):
        ledger.handle(deposit(ref))

    holds = ledger.holds()

    assert {cause: count for cause, (count, _) in holds.items()} == {
        "REVIEW": 1,
        "STALE": 1,
        "SERVER_ERROR": 2,
    }
    assert all(age > 0 for _, age in holds.values())
    assert ledger.review_queue() == ["stale_reason:2", "risk_hold:1"]


def test_a_hostile_response_is_recorded(open_ledger):
    reply = response(rb'{"verdict":"REJECT","pool":"\u0000","reason_code":"\ud800"}')
    with serve(always(reply)) as server, Client(server.url, "key") as client:
        ledger = open_ledger(client)
        ledger.handle(deposit())

    assert [record["pool"] for record in column(ledger, audit.c.record)] == ["\ufffd"]

"""Unknown deposits are finished, and never by racing a handler or by calling them failed."""

import inspect
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from foreshock import Client, idempotency_key
from foreshock.provider.deposits import LEASE
from foreshock.provider.executor import SHORTEST_RERUN_DELAY
from tests.provider.service import credit, screening, status
from tests.support import eventually
from tests.support.postgres import sql
from tests.support.provider import (
    LONG_WAIT,
    NO_FINISHER,
    SUCCEEDED,
    UNKNOWN,
    gist,
    limit,
    on_sqlite_only,
    store_unknown,
)

RENEW_OFTEN = limit("provider.executor.RENEWALS_PER_LEASE", 1200)  # Twice a second.
# All that a finisher's claim leaves behind, in 0.1.0 too.
CLAIM = "UPDATE foreshock_executions SET finish_at = finish_at + 600"
SKIP_THE_WAIT = "UPDATE foreshock_executions SET finish_at = 0"


def leases(providers):
    return {row.key: row.finish_at for row in providers.rows()}


def wait_for_a_finisher_to_look(providers):
    """Once it has finished an execution that is due, it has passed over those that are not."""
    store_unknown(providers.database_url, ["due"])
    eventually(lambda: any(row.key == "due" and row.status for row in providers.rows()))


def test_a_refusal_after_a_lost_answer_leaves_it_unknown_until_it_succeeds(providers):
    refs = ["401", "408", "409"]
    with screening(lambda ref: None) as service:
        provider = providers.serve(service)
        assert [gist(provider.execute(ref, deposit_ref=ref)) for ref in refs] == [UNKNOWN] * 3
        refused = set()

        def refuse_once(ref):
            if ref in refused:
                return credit(ref)
            refused.add(ref)
            return status(int(ref), Connection="close")

        service.answer = refuse_once

        def is_finished():
            not_running = "WHERE finish_at - accepted_at < 600"
            sql(providers.database_url, f"{SKIP_THE_WAIT} {not_running}")
            return all(row.status for row in providers.rows())

        eventually(is_finished)

        assert [gist(provider.reconcile(ref)) for ref in refs] == [SUCCEEDED] * 3
        assert refused == set(refs)


def test_a_refusal_is_not_recorded_once_anyone_else_has_claimed_the_execution(providers):
    def claim_and_refuse(ref):
        sql(providers.database_url, CLAIM)
        return status(409)

    with screening(claim_and_refuse) as service:
        provider = providers.serve(service)

        assert gist(provider.execute("k", deposit_ref="d")) == UNKNOWN
        assert gist(provider.reconcile("k")) == UNKNOWN


def test_half_of_the_lease_outlasts_a_decision():
    assert inspect.signature(Client).parameters["timeout"].default < LEASE / 2


@pytest.mark.parametrize(
    ("count", "running"), [pytest.param(100, 64, marks=pytest.mark.slow), (6, 2)]
)
def test_no_finisher_takes_an_execution_that_runs_or_waits_to(providers, count, running):
    over = threading.Event()

    def refuse_a_duplicate(ref):
        if service.refs.count(ref) > 1:
            return status(409)
        if ref != "due":
            over.wait(LONG_WAIT)
        return credit(ref)

    refs = [f"d{n}" for n in range(count)]
    limits = limit("provider.executor.MAX_HANDLERS", running), RENEW_OFTEN
    with screening(refuse_a_duplicate) as service, ThreadPoolExecutor(count) as threads:
        busy, _idle = providers.serve(service, *limits), providers.serve(service)
        calls = [threads.submit(busy.execute, ref, deposit_ref=ref) for ref in refs]
        try:
            eventually(lambda: (len(leases(providers)), len(service.refs)) == (count, running))
            first, waiting = leases(providers), set(refs) - set(service.refs)

            def are_renewed():
                later = leases(providers)
                return all(later[ref] > first[ref] for ref in waiting)

            eventually(are_renewed)
            wait_for_a_finisher_to_look(providers)
        finally:
            over.set()

    assert [gist(call.result()) for call in calls] == [SUCCEEDED] * count
    assert sorted(service.refs) == sorted([*refs, "due"])


def test_a_request_that_lost_its_lease_while_it_waited_runs_nothing(providers):
    over = threading.Event()
    with screening(lambda ref: over.wait(60) and credit(ref)) as service:
        provider = providers.serve(service, RENEW_OFTEN, limit("provider.executor.MAX_HANDLERS", 1))
        with ThreadPoolExecutor(2) as threads:
            threads.submit(provider.execute, "running", deposit_ref="running")
            eventually(lambda: service.refs)
            waiting = threads.submit(provider.execute, "waiting", deposit_ref="waiting")
            eventually(lambda: len(providers.rows()) == 2)
            sql(providers.database_url, CLAIM)
            try:
                assert gist(waiting.result(30)) == UNKNOWN
            finally:
                over.set()

    assert service.refs == ["running"]


@pytest.mark.slow
def test_a_process_whose_clock_is_wrong_neither_takes_nor_gives_away_an_execution(providers):
    clock = "import time; real = time.time; time.time = lambda: real() + %d"
    over = threading.Event()
    with (
        screening(lambda ref: (ref == "due" or over.wait(LONG_WAIT)) and credit(ref)) as service,
        ThreadPoolExecutor(1) as thread,
    ):
        behind = providers.serve(service, clock % -3600, NO_FINISHER)
        providers.serve(service, clock % 3600)
        call = thread.submit(behind.execute, "k", deposit_ref="d")
        eventually(lambda: service.refs)
        wait_for_a_finisher_to_look(providers)
        over.set()

        assert gist(call.result()) == SUCCEEDED

    assert service.refs == ["d", "due"]
    due, row = providers.rows()
    assert time.time() - 1800 < row.accepted_at <= due.settled_at < time.time() + 1800


@pytest.mark.slow
def test_a_backlog_drains_side_by_side_at_a_capped_rate_past_those_that_hang(providers):
    hanging, clean = [f"hang{n}" for n in range(4)], [f"d{n}" for n in range(41)]
    all_at_once, over = threading.Barrier(45), threading.Event()

    def answer(ref):
        all_at_once.wait(LONG_WAIT)
        if ref in hanging:
            over.wait(LONG_WAIT)
        return credit(ref)

    with screening(answer) as service:
        provider = providers.serve(service)
        started = time.monotonic()
        store_unknown(providers.database_url, hanging + clean)
        try:
            eventually(lambda: sum(row.status == 200 for row in providers.rows()) == 41)
            assert {gist(provider.reconcile(ref)) for ref in hanging} == {UNKNOWN}
        finally:
            over.set()

    # Nine batches have eight pauses between them, of which the first may have begun already.
    assert max(service.times) - started > 7 * 0.25


def test_the_finisher_waits_for_as_long_as_the_service_asks(providers):
    with screening(lambda ref: status(503, Retry_After=3000)) as service:
        assert gist(providers.serve(service).execute("k", deposit_ref="d")) == UNKNOWN

    (row,) = providers.rows()
    assert 3000 <= row.finish_at - row.accepted_at < 3300


@on_sqlite_only
def test_after_an_alert_the_finisher_keeps_its_own_short_wait(providers):
    close = {"Connection": "close"}
    alerts = {
        "401": status(401, **close),
        "409": status(409, **close),
        "redirect": status(302, **close),
        "saved 503": status(503, Idempotency_Replayed="true", **close),
    }
    # The first answer is lost, so that a refusal leaves the outcome unknown.
    with screening(lambda ref: alerts[ref] if service.refs.count(ref) > 1 else None) as service:
        provider = providers.serve(service, NO_FINISHER)
        for ref in alerts:
            assert gist(provider.execute(ref, deposit_ref=ref)) == UNKNOWN

    waits = {row.key: row.finish_at - row.accepted_at for row in providers.rows()}
    assert [ref for ref in alerts if not SHORTEST_RERUN_DELAY <= waits[ref] <= 60] == [], waits


@pytest.mark.slow
def test_what_an_outage_or_a_kill_left_unknown_is_finished_under_the_same_key(providers, sandbox):
    doomed = providers.serve(sandbox, NO_FINISHER)
    sandbox.play("unavailable")
    assert doomed.execute("outage", deposit_ref="a", round=2).status_code == 202
    assert doomed.http.get("/health/ready").is_success
    sandbox.play("hang")
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(doomed.execute, "kill", deposit_ref="b")
        eventually(lambda: sandbox.requests[-1].deposit_ref == "b")
        doomed.kill()
    assert isinstance(call.exception(), httpx.TransportError)

    sandbox.play("credit")
    provider = providers.serve(sandbox)
    sql(providers.database_url, SKIP_THE_WAIT)

    for key in ("outage", "kill"):
        assert provider.await_outcome(key) == SUCCEEDED
        assert provider.reconcile(key).json()["result"]["verdict"] == "CREDIT"
    keys = {request.idempotency_key for request in sandbox.requests}
    assert keys == {idempotency_key("a", 2), idempotency_key("b")}


BROKEN_LOGGING = """
import logging
def make_record(name, *args, **kwargs):
    if name.startswith("foreshock"):
        print(args, flush=True)
        raise RuntimeError
    return logging.LogRecord(name, *args, **kwargs)
logging.setLogRecordFactory(make_record)
"""


@pytest.mark.slow
def test_the_finisher_outlives_a_lost_database_and_broken_logging(providers):
    with providers.fragile() as outage, screening() as service:
        provider = providers.serve(service, BROKEN_LOGGING)
        with outage():
            assert gist(provider.reconcile("d")) == UNKNOWN
            eventually(lambda: "Unknown executions must wait" in provider.log.read_text())
        store_unknown(providers.database_url, ["d"])

        assert provider.await_outcome("d") == SUCCEEDED

"""Unknown deposits are finished, and never by racing a handler or by calling them failed."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from foreshock import idempotency_key
from tests.provider.service import credit, screening, status
from tests.support import eventually
from tests.support.postgres import sql
from tests.support.provider import SUCCEEDED, UNKNOWN, gist, limit, store_unknown

SHORT_LEASE = limit("provider.deposits.LEASE", 2.0)
# All that a finisher's claim leaves behind, in 0.1.0 too.
CLAIM = "UPDATE foreshock_executions SET finish_at = finish_at + 600"
SKIP_THE_WAIT = "UPDATE foreshock_executions SET finish_at = 0"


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
            sql(providers.database_url, SKIP_THE_WAIT)
            time.sleep(0.2)
            return all(row.status for row in providers.rows())

        eventually(is_finished)

        assert [gist(provider.reconcile(ref)) for ref in refs] == [SUCCEEDED] * 3
        assert refused == set(refs)


def test_a_refusal_is_not_settled_once_anyone_else_has_claimed_the_execution(providers):
    def claim_and_refuse(ref):
        sql(providers.database_url, CLAIM)
        return status(409)

    with screening(claim_and_refuse) as service:
        provider = providers.serve(service)

        assert gist(provider.execute("k", deposit_ref="d")) == UNKNOWN
        assert gist(provider.reconcile("k")) == UNKNOWN


@pytest.mark.parametrize(
    ("count", "seconds", "limits"),
    [
        pytest.param(100, 3.8, [], marks=pytest.mark.slow, id="full size"),
        pytest.param(
            20, 0.4, [SHORT_LEASE, limit("provider.executor.MAX_HANDLERS", 2)], id="small"
        ),
    ],
)
def test_no_finisher_takes_an_execution_that_runs_or_waits_to(providers, count, seconds, limits):
    in_flight = set()

    def refuse_a_duplicate(ref):
        if ref in in_flight:
            return status(409)
        in_flight.add(ref)
        reply = credit(ref, after=seconds)
        in_flight.remove(ref)
        return reply

    refs = [f"d{n}" for n in range(count)]
    with screening(refuse_a_duplicate) as service, ThreadPoolExecutor(count) as threads:
        busy, _idle = providers.serve(service, *limits), providers.serve(service, *limits)
        answers = list(threads.map(lambda ref: gist(busy.execute(ref, deposit_ref=ref)), refs))

    assert answers == [SUCCEEDED] * count
    assert sorted(service.refs) == sorted(refs)


def test_a_request_that_lost_its_lease_while_it_waited_runs_nothing(providers):
    over = threading.Event()
    with screening(lambda ref: over.wait(60) and credit(ref)) as service:
        provider = providers.serve(service, SHORT_LEASE, limit("provider.executor.MAX_HANDLERS", 1))
        with ThreadPoolExecutor(2) as threads:
            threads.submit(provider.execute, "running", deposit_ref="running")
            eventually(lambda: service.refs)
            waiting = threads.submit(provider.execute, "waiting", deposit_ref="waiting")
            eventually(lambda: len(providers.rows()) == 2)
            sql(providers.database_url, CLAIM)
            try:
                assert gist(waiting.result(3)) == UNKNOWN
            finally:
                over.set()

    assert service.refs == ["running"]


@pytest.mark.slow
def test_a_process_whose_clock_is_wrong_neither_takes_nor_gives_away_an_execution(providers):
    clock = "import time; real = time.time; time.time = lambda: real() + %d"
    with screening(lambda ref: credit(ref, after=1.5)) as service:
        behind, _ahead = (providers.serve(service, clock % offset) for offset in (-3600, 3600))

        assert gist(behind.execute("k", deposit_ref="d")) == SUCCEEDED

    assert service.refs == ["d"]
    (row,) = providers.rows()
    assert 1.5 <= row.settled_at - row.accepted_at < 60


@pytest.mark.slow
def test_a_backlog_drains_at_a_capped_rate_past_those_that_hang(providers):
    over = threading.Event()

    def answer(ref):
        if ref.startswith("hang"):
            over.wait(60)
        return credit(ref, after=0.4)

    hanging, clean = [f"hang{n}" for n in range(4)], [f"d{n}" for n in range(41)]
    with screening(answer) as service:
        provider = providers.serve(service)
        store_unknown(providers.database_url, hanging + clean)
        try:
            # One at a time, they would take 36 s.
            eventually(lambda: sum(row.status == 200 for row in providers.rows()) == 41, 12)
            assert {gist(provider.reconcile(ref)) for ref in hanging} == {UNKNOWN}
        finally:
            over.set()

    assert service.times[44] - service.times[0] > 1.5  # Eight pauses of 0.25 s, less some noise.


def test_the_finisher_waits_for_as_long_as_the_service_asks(providers):
    with screening(lambda ref: status(503, Retry_After=600)) as service:
        assert gist(providers.serve(service).execute("k", deposit_ref="d")) == UNKNOWN

    (row,) = providers.rows()
    assert 600 <= row.finish_at - row.accepted_at < 660


@pytest.mark.slow
def test_what_an_outage_or_a_kill_left_unknown_is_finished_under_the_same_key(providers, sandbox):
    doomed = providers.serve(sandbox, SHORT_LEASE)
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

    for key in ("outage", "kill"):
        assert provider.settled(key) == SUCCEEDED
        assert provider.reconcile(key).json()["result"]["verdict"] == "CREDIT"
    keys = {request.idempotency_key for request in sandbox.requests}
    assert keys == {idempotency_key("a", 2), idempotency_key("b")}


@pytest.mark.slow
def test_the_finisher_outlives_a_lost_database_and_broken_logging(providers):
    broken_logging = "import logging; logging.setLogRecordFactory(lambda name, *args, **kwargs: %s)"
    factory = "1 / 0 if name.startswith('foreshock') else logging.LogRecord(name, *args, **kwargs)"
    with providers.fragile() as outage, screening() as service:
        provider = providers.serve(service, broken_logging % factory)
        with outage():
            assert gist(provider.reconcile("d")) == UNKNOWN
            time.sleep(1.2)  # For the finisher's next look.
        store_unknown(providers.database_url, ["d"])

        assert provider.settled("d") == SUCCEEDED

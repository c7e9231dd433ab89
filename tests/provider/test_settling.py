"""An operator records an outcome while the provider is still working on the execution."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from foreshock.provider import DefinedFailure, outcomes
from foreshock.provider.executor import Executor
from foreshock.provider.store import Store
from tests.provider.service import credit, screening
from tests.support import eventually
from tests.support.postgres import sql
from tests.support.provider import (
    LONG_WAIT,
    SUCCEEDED,
    TOKEN,
    UNKNOWN,
    gist,
    limit,
    on_sqlite_only,
)

ONE_HANDLER = limit("provider.executor.MAX_HANDLERS", 1)
GAVE_UP = "502 DEFINED_FAILURE GAVE_UP"


def give_up(providers, key):
    with closing(Store(providers.database_url)) as store:
        failure = outcomes.failed(DefinedFailure("GAVE_UP", 502))
        assert store.record_outcome(key, failure, by="operator")


def test_what_is_settled_while_it_waits_does_not_run_and_a_lost_outcome_is_logged(providers):
    provider = providers.start(ONE_HANDLER)
    with ThreadPoolExecutor(3) as threads:
        calls = [threads.submit(provider.execute, "hung", do="wait")]
        eventually(providers.runs)
        calls += [threads.submit(provider.execute, key) for key in ("settled", "left alone")]
        eventually(lambda: len(providers.rows()) == 3)
        give_up(providers, "hung")
        give_up(providers, "settled")
        providers.release_handlers()

    assert [gist(call.result()) for call in calls] == [GAVE_UP, GAVE_UP, SUCCEEDED]
    assert providers.runs() == ["hung", "left alone"]
    log = provider.log.read_text()
    assert "'settled' was not run" in log
    assert "'hung' ended with the status 200, but another outcome, with the status 502" in log
    assert "left alone" not in log


@on_sqlite_only
def test_a_deposit_that_is_settled_while_it_waits_is_not_screened(providers):
    def answer(ref):
        eventually(lambda: any(row.status for row in providers.rows()), LONG_WAIT)
        return credit(ref)

    with screening(answer) as service, ThreadPoolExecutor(2) as threads:
        provider = providers.serve(service, ONE_HANDLER)
        threads.submit(provider.execute, "slow", deposit_ref="slow")
        eventually(lambda: service.refs)
        waiting = threads.submit(provider.execute, "settled", deposit_ref="settled")
        eventually(lambda: len(providers.rows()) == 2)
        give_up(providers, "settled")

        assert gist(waiting.result()) == GAVE_UP
    assert service.refs == ["slow"]


@on_sqlite_only
def test_what_is_deleted_while_it_waits_does_not_run(providers):
    provider = providers.start(ONE_HANDLER)
    with ThreadPoolExecutor(2) as threads:
        threads.submit(provider.execute, "hung", do="wait")
        eventually(providers.runs)
        waiting = threads.submit(provider.execute, "deleted")
        eventually(lambda: len(providers.rows()) == 2)
        sql(providers.database_url, "DELETE FROM foreshock_executions WHERE key = 'deleted'")
        providers.release_handlers()

    assert (gist(waiting.result()), providers.runs()) == (UNKNOWN, ["hung"])


def test_an_execution_whose_turn_comes_in_a_database_outage_runs_after_it(providers):
    with providers.fragile() as outage, ThreadPoolExecutor(2) as threads:
        provider = providers.start(ONE_HANDLER)
        threads.submit(provider.execute, "hung", do="wait")
        eventually(providers.runs)
        waiting = threads.submit(provider.execute, "waiting")
        eventually(lambda: provider.count("ended") == 2)

        with outage():
            providers.release_handlers()
            eventually(lambda: "'waiting' can't start yet" in provider.log.read_text())
            assert providers.runs() == ["hung"]

        assert gist(waiting.result()) == SUCCEEDED


@on_sqlite_only
def test_an_outcome_that_was_stored_although_its_commit_seemed_to_fail_is_not_called_lost(
    database_url, caplog
):
    store = Store(database_url, create=True)
    with closing(Executor(max, store, TOKEN)) as executor:
        execution = store.accept("k", b"{}", None, caller_gone=executor.closed)
        first, again = (executor.run(lambda *_: {}, execution, "handler") for _ in range(2))

    assert (first.status, again, caplog.messages) == (200, first, [])

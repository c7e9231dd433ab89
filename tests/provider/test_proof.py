"""RETRYABLE_BEFORE_ACCEPT comes only with proof, through locks, poolers and failovers."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from tests.support import eventually
from tests.support.postgres import either_host, pgbouncer, sql
from tests.support.provider import (
    LONG_WAIT,
    NEVER,
    SUCCEEDED,
    UNKNOWN,
    Providers,
    database_link,
    gist,
)

TIMEOUT = "provider.database.TIMEOUT"


@contextmanager
def writes_blocked(database_url):
    """Hold the lock that building an index takes. Reads go on."""
    with sa.create_engine(database_url, poolclass=sa.NullPool).connect() as db:
        is_sqlite = db.dialect.name == "sqlite"
        db.exec_driver_sql(
            "BEGIN IMMEDIATE" if is_sqlite else "LOCK foreshock_executions IN SHARE MODE"
        )
        yield


def test_no_process_calls_a_key_retryable_while_its_marker_waits_on_a_lock(providers):
    pair = [provider.connect() for provider in (providers.launch(), providers.launch())]
    keys = [f"k{n}" for n in range(12)]  # More than a process has connections.

    with ThreadPoolExecutor(36) as threads:
        with writes_blocked(providers.database_url):
            calls = [threads.submit(pair[0].execute, key) for key in keys]
            eventually(lambda: pair[0].count("asked") == 12)
            asked = [threads.submit(each.reconcile, key) for each in pair for key in keys]
            eventually(lambda: [each.count("asked") for each in pair] == [24, 12])
            if providers.database_url.startswith("postgres"):
                wait(asked[12:])  # On SQLite, these wait for the lock too.

    assert {gist(call.result()) for call in calls} == {SUCCEEDED}
    assert {gist(call.result()) for call in asked} <= {UNKNOWN, SUCCEEDED}


def wait_for_markers(provider):
    """Wait until each marker that the provider has begun to write is committed or rolled back."""
    eventually(lambda: provider.count("ended") == provider.count("begun"))


def test_a_marker_that_was_given_up_on_never_commits(providers):
    provider = providers.start()
    provider.set_limit(TIMEOUT, 1)

    with writes_blocked(providers.database_url):
        assert gist(provider.execute("k")) == UNKNOWN
        if providers.database_url.startswith("postgres"):
            wait_for_markers(provider)  # The database ends the wait, as the lock is still held.
    provider.set_limit(TIMEOUT, LONG_WAIT)
    wait_for_markers(provider)

    assert gist(provider.reconcile("k")) == NEVER
    assert providers.rows() == providers.runs() == []
    assert gist(provider.execute("k")) == SUCCEEDED


@contextmanager
def delayed(database_url, *words):
    """Yield a link that, once `armed`, holds the first message with one of `words`."""
    link = SimpleNamespace(armed=False, holding=threading.Event(), resume=threading.Event())

    def passes(message):
        if link.armed and any(word in message for word in words):
            link.armed = False
            link.holding.set()
            link.resume.wait(LONG_WAIT)
        return True

    with database_link(database_url, passes) as link.url:
        yield link


@pytest.mark.parametrize("words", [(b"BEGIN", b"INSERT"), (b"INSERT",), (b"COMMIT\0",)], ids=repr)
def test_a_marker_that_the_network_delays_never_commits_after_a_retryable(
    postgres_url, tmp_path, words
):
    with delayed(postgres_url, *words) as link, closing(Providers(link.url, tmp_path)) as providers:
        provider = providers.start()
        provider.set_limit(TIMEOUT, 1)
        link.armed = True
        assert gist(provider.execute("k")) == UNKNOWN
        eventually(lambda: gist(provider.reconcile("k")) == NEVER)
        link.resume.set()
        wait_for_markers(provider)

        assert providers.rows() == providers.runs() == []


def test_a_marker_never_commits_after_its_caller_hung_up_and_another_process_said_retryable(
    postgres_url, tmp_path
):
    # As in a pooler's queue, the database has seen nothing of the marker yet.
    with delayed(postgres_url, b"BEGIN") as link, closing(Providers(link.url, tmp_path)) as both:
        one, other = both.start(), both.start()
        link.armed = True
        with one.calling("k"):
            assert link.holding.wait(LONG_WAIT)

        assert gist(other.reconcile("k")) == NEVER
        assert one.count("ended") == 0  # By this answer, it has seen the hang-up too.
        link.resume.set()
        wait_for_markers(one)

        assert both.rows() == both.runs() == []
        assert gist(one.execute("k")) == SUCCEEDED


def test_a_key_is_unknown_to_other_processes_while_its_commit_is_on_the_way(postgres_url, tmp_path):
    with (
        delayed(postgres_url, b"COMMIT\0") as link,
        closing(Providers(link.url, tmp_path)) as providers,
        ThreadPoolExecutor(1) as thread,
    ):
        one, other = providers.start(), providers.start()
        link.armed = True
        call = thread.submit(one.execute, "k")
        assert link.holding.wait(LONG_WAIT)

        assert [gist(other.reconcile(key)) for key in ("k", "another")] == [UNKNOWN, NEVER]
        link.resume.set()
        assert gist(call.result()) == SUCCEEDED


@pytest.mark.slow
def test_a_standby_that_lags_proves_nothing_until_it_is_promoted(postgres_cluster, tmp_path):
    primary = postgres_cluster
    with (
        primary.standby() as standby,
        closing(Providers(either_host(primary, standby), tmp_path)) as providers,
    ):
        provider = providers.start()
        standby.catch_up(primary)
        standby.lag()
        assert gist(provider.execute("k")) == SUCCEEDED
        primary.stop()

        assert [gist(provider.reconcile(key)) for key in ("k", "new")] == [UNKNOWN] * 2
        assert provider.http.get("/health/ready").status_code == 503
        standby.promote()
        assert [gist(provider.reconcile(key)) for key in ("k", "new")] == [SUCCEEDED, NEVER]


@pytest.mark.slow
def test_of_several_hosts_the_primary_is_used(postgres_cluster, tmp_path):
    with (
        postgres_cluster.standby() as standby,
        closing(Providers(either_host(standby, postgres_cluster), tmp_path)) as providers,
    ):
        assert gist(providers.start().execute("k")) == SUCCEEDED


@pytest.mark.slow
def test_one_address_that_comes_to_reach_a_standby_proves_nothing(postgres_cluster, tmp_path):
    primary = postgres_cluster
    with primary.standby() as standby, closing(Providers(primary.url, tmp_path)) as providers:
        provider = providers.start()
        provider.execute("replicated")
        standby.catch_up(primary)
        primary.stop()
        standby.stop()
        primary.start()
        assert gist(provider.execute("recent")) == SUCCEEDED  # On a connection that has died.
        primary.stop()
        standby.port, standby.url = primary.port, primary.url
        standby.start()

        answers = [gist(provider.reconcile(key)) for key in ("replicated", "recent")]
        assert answers == [SUCCEEDED, UNKNOWN]


def test_behind_pgbouncer_all_is_as_on_a_direct_connection(postgres_url, tmp_path):
    keys = [f"k{n}" for n in range(300)]
    with (
        pgbouncer(postgres_url) as url,
        closing(Providers(url, tmp_path)) as providers,
        ThreadPoolExecutor(16) as threads,
    ):
        provider = providers.start()

        assert set(map(gist, threads.map(provider.execute, keys))) == {SUCCEEDED}
        assert set(map(gist, threads.map(provider.reconcile, keys))) == {SUCCEEDED}
        assert {gist(provider.reconcile(f"new{n}")) for n in range(20)} == {NEVER}
        assert sorted(providers.runs()) == sorted(keys)


def test_behind_pgbouncer_each_commit_is_durable_and_no_setting_leaks(postgres_url, tmp_path):
    sql(
        postgres_url,
        f"ALTER DATABASE {sa.make_url(postgres_url).database} SET synchronous_commit = off",
    )
    with pgbouncer(postgres_url) as url, closing(Providers(url, tmp_path)) as providers:
        provider = providers.start()
        sql(postgres_url, _NOTE_EACH_WRITE)
        with ExitStack() as sessions:  # Opens all four of the pooler's sessions.
            for _ in range(4):
                engine = sa.create_engine(url, poolclass=sa.NullPool)
                sessions.enter_context(engine.begin()).exec_driver_sql("SELECT 1")

        for n in range(2):
            provider.execute(f"k{n}")

        assert sql(postgres_url, "SELECT array_agg(setting) FROM writes") == ["on"] * 4
        settings = (
            "SELECT current_setting('synchronous_commit') || current_setting('statement_timeout')"
        )
        assert {sql(url, settings) for _ in range(8)} == {"off0"}


_NOTE_EACH_WRITE = """
CREATE TABLE writes (setting text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO writes VALUES (current_setting('synchronous_commit'));
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT OR UPDATE ON foreshock_executions
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()
"""

import socket
import threading
import traceback
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from foreshock.provider import DefinedFailure, StoreError, outcomes
from foreshock.provider.schema import executions
from foreshock.provider.store import Store
from tests.provider.old_stores import restore
from tests.provider.service import credit, screening, status
from tests.support.postgres import sql
from tests.support.provider import SUCCEEDED, gist, limit
from tests.support.wire import relay, serve


def accept(store, key, lease):
    return store.accept(key, b"{}", lease, caller_gone=threading.Event())


@pytest.mark.parametrize(
    "url",
    [
        "",
        "provider.db",
        "sqlite://",
        "sqlite://provider.db",
        "sqlite:///:memory:",
        "sqlite:///file:x?mode=memory&uri=true",
        "mysql://u:hunter2@127.0.0.1/db",
        "postgresql://u:hunter2@127.0.0.1",
        "postgresql://u:hunter2@127.0.0.1:port/db",
        "postgresql://u:a@hunter2@127.0.0.1/db",
        "postgresql://u:hunter2@/db?host=127.0.0.1,127.0.0.1&port=1",
    ],
)
def test_the_database_is_always_named_and_never_in_memory(url):
    with pytest.raises(ValueError, match=r"^database_url") as caught:
        Store(url, create=True)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_store_is_created_only_on_request(database_url, tmp_path):
    with pytest.raises(StoreError, match="--create"):
        Store(database_url)
    assert list(tmp_path.iterdir()) == []


def test_a_newer_schema_is_refused(database_url):
    Store(database_url, create=True).close()
    sql(database_url, "UPDATE foreshock_schema SET version = 2")

    with pytest.raises(StoreError, match=r"schema version 2.*upgrade foreshock"):
        Store(database_url, create=True)


def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("not a database, but someone's notes")
    with pytest.raises(StoreError, match="not a database"):
        Store(f"sqlite:///{tmp_path}/notes", create=True)
    assert (tmp_path / "notes").read_text() == "not a database, but someone's notes"


def test_a_read_only_database_is_refused(postgres_url):
    Store(postgres_url, create=True).close()
    name = sa.make_url(postgres_url).database
    sql(postgres_url, f"ALTER DATABASE {name} SET default_transaction_read_only = on")

    with pytest.raises(StoreError, match="read-only"):
        Store(postgres_url)


def test_an_error_shows_no_password(postgres_url):
    url = sa.make_url(postgres_url).set(username="hunter2", password="hunter2")
    with pytest.raises(StoreError, match=r"\[redacted\]") as caught:
        Store(url.render_as_string(hide_password=False))
    assert "hunter2" not in str(caught.value)


def test_a_new_store_has_no_connection_for_forked_workers_to_share(database_url):
    assert Store(database_url, create=True).database._engine.pool.checkedin() == 0


def test_a_restart_of_the_database_costs_no_request(postgres_cluster):
    with closing(Store(postgres_cluster.url, create=True)) as store:
        with store.database.transaction(), store.database.transaction():
            pass  # The pool now has two connections.
        postgres_cluster.restart()

        assert accept(store, "k", lease=None)


def test_a_recorded_outcome_never_changes(database_url):
    first, second = outcomes.succeeded({"n": 1}, "c"), outcomes.succeeded({"n": 2}, "c")
    with closing(Store(database_url, create=True)) as store:
        accept(store, "k", lease=-1)

        assert store.record_outcome("k", first, by="test")
        assert not store.record_outcome("k", second, by="test")
        assert store.find("k").outcome == first
        assert store.claim_due(5, lease=1) == []


def test_only_work_that_is_safe_to_repeat_is_claimed_and_only_once(database_url):
    with closing(Store(database_url, create=True)) as store:
        accept(store, "another handler's", lease=None)
        accept(store, "held", lease=600)
        accept(store, "deposit", lease=-1)

        assert [due.key for due in store.claim_due(5, lease=600)] == ["deposit"]
        assert store.claim_due(5, lease=600) == []


def test_a_lease_that_was_lost_cannot_be_renewed(database_url):
    with closing(Store(database_url, create=True)) as store:
        lapsed = accept(store, "k", lease=-1)
        (claimed,) = store.claim_due(5, lease=600)

        assert store.postpone(lapsed, 0) is None
        assert store.postpone(claimed, 900).finish_at > claimed.finish_at


def test_a_store_shares_its_database_with_other_tables(database_url):
    sql(database_url, "CREATE TABLE foreshock_gate_schema (version integer)")
    sql(database_url, "INSERT INTO foreshock_gate_schema VALUES (7)")

    with closing(Store(database_url, create=True)) as store:
        assert accept(store, "k", lease=None)


def test_a_store_of_0_1_0_opens_whole_and_a_refusal_fails_none_of_its_unknowns(providers):
    restore(providers.database_url, "v1")

    with screening(lambda ref: credit(ref) if service.refs[1:] else status(401)) as service:
        provider = providers.serve(service, limit("provider.executor.LONGEST_RERUN_DELAY", 0.1))
        assert provider.await_outcome("unfinished") == SUCCEEDED

    replay = provider.send("credited", {"deposit_ref": "dep_1", "amount": "1.50"})
    assert replay.json()["result"]["request_body"] == '{"amount":"1.5","deposit_ref":"dep_1"}'
    assert provider.execute("credited", deposit_ref="dep_9").status_code == 409
    assert gist(provider.reconcile("invalid")) == "422 DEFINED_FAILURE INVALID_AMOUNT"
    assert service.refs == ["dep_2", "dep_2"]


def test_tables_that_another_tool_made_are_stamped_by_create(database_url):
    executions.metadata.create_all(sa.create_engine(database_url, poolclass=sa.NullPool))
    with pytest.raises(StoreError, match="--create"):
        Store(database_url)  # They are empty, as after a restore of the schema alone.

    for _ in range(2):
        Store(database_url, create=True).close()

    assert sql(database_url, "SELECT sum(version) FROM foreshock_schema") == 1


def test_a_lease_is_recognised_where_the_database_rounds_floats(postgres_url):
    name = sa.make_url(postgres_url).database
    sql(postgres_url, f"ALTER DATABASE {name} SET extra_float_digits = 0")
    failure = outcomes.failed(DefinedFailure("NO", 422))

    with closing(Store(postgres_url, create=True)) as store:
        held = [accept(store, f"k{n}", lease=600) for n in range(50)]
        recorded = [store.record_outcome(one.key, failure, "test", one.finish_at) for one in held]

    assert recorded.count(True) == 50


@pytest.mark.slow
def test_connections_to_a_standby_are_dropped_so_a_failover_needs_no_restart(postgres_cluster):
    primary = postgres_cluster
    Store(primary.url, create=True).close()
    endpoint = SimpleNamespace(port=primary.port)

    def forward(peer):
        with socket.create_connection(("127.0.0.1", endpoint.port)) as server:
            relay(peer.socket, server)

    with primary.standby() as standby, serve(forward) as link:
        url = primary.url.replace(str(primary.port), str(link.port))
        with closing(Store(url)) as store:
            endpoint.port = standby.port
            with ExitStack() as several:
                for _ in range(3):
                    several.enter_context(store.database.transaction())
            with pytest.raises(StoreError, match="read-only"):
                accept(store, "early", lease=None)

            endpoint.port = primary.port

            assert all(accept(store, f"k{n}", lease=None) for n in range(4))

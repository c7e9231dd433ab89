import shutil
import traceback
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from foreshock.provider import StoreError, outcomes
from foreshock.provider.store import Store
from tests.support import eventually
from tests.support.provider import gist

# Written by `foreshock serve` 0.1.0. Never regenerate these: add one for each new schema.
FIXTURES = Path(__file__).with_name("fixtures")


def run_sql(url, script):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as db:
        db.exec_driver_sql(script)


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
    run_sql(database_url, "UPDATE foreshock_schema SET version = 2")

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
    run_sql(postgres_url, f"ALTER DATABASE {name} SET default_transaction_read_only = on")

    with pytest.raises(StoreError, match="read-only"):
        Store(postgres_url)


def test_an_error_shows_no_password(postgres_url):
    url = sa.make_url(postgres_url).set(username="hunter2", password="hunter2")
    with pytest.raises(StoreError, match=r"\[redacted\]") as caught:
        Store(url.render_as_string(hide_password=False))
    assert "hunter2" not in str(caught.value)


def test_a_new_store_has_no_connection_for_forked_workers_to_share(database_url):
    assert Store(database_url, create=True)._engine.pool.checkedin() == 0


def test_a_settled_outcome_never_changes(database_url):
    first, second = outcomes.succeeded({"n": 1}, "c"), outcomes.succeeded({"n": 2}, "c")
    with closing(Store(database_url, create=True)) as store:
        store.accept("k", b"{}", finish_at=0)

        assert [store.settle("k", outcome, by="test") for outcome in (first, second)] == [
            True,
            False,
        ]
        assert store.find("k").outcome == first
        assert store.claim_due(lease=1) is None


def test_only_work_that_is_safe_to_repeat_is_claimed_and_only_once(database_url):
    with closing(Store(database_url, create=True)) as store:
        store.accept("another handler's", b"{}", finish_at=None)
        store.accept("deposit", b"{}", finish_at=0)

        assert store.claim_due(lease=600).key == "deposit"
        assert store.claim_due(lease=600) is None


def test_a_database_of_schema_1_opens_whole(providers, sandbox):
    url = sa.make_url(providers.database_url)
    if url.get_backend_name() == "sqlite":
        shutil.copy(FIXTURES / "v1.sqlite3", url.database)
    else:
        run_sql(url, (FIXTURES / "v1.postgres.sql").read_text())

    provider = providers.serve(sandbox)

    replay = provider.execute("credited", deposit_ref="dep_1", amount="1.50")
    assert replay.json()["result"]["request_body"] == '{"amount":"1.5","deposit_ref":"dep_1"}'
    assert provider.execute("credited", deposit_ref="dep_9").status_code == 409
    assert gist(provider.reconcile("invalid")) == "422 DEFINED_FAILURE INVALID_AMOUNT"
    eventually(lambda: gist(provider.reconcile("unfinished")) == "200 SUCCEEDED")
    assert [request.deposit_ref for request in sandbox.requests] == ["dep_2"]

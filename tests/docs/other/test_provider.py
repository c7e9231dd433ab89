import re
from contextlib import ExitStack

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from foreshock import provider
from foreshock.cli.conformance import conformance
from foreshock.cli.executions import executions
from foreshock.cli.serve import serve
from foreshock.gate.sqlalchemy import SQLAlchemyStore
from foreshock.provider.store import Store
from tests.support import reserved_port
from tests.support.docs import PAGES, blocks
from tests.support.provider import on_sqlite_only

BEFORE = ""
AFTER = """
def test_it():
    import asyncio, httpx
    headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": "k"}
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), headers=headers)
    call = client.post("http://x/v1/executions", json={"payload": {"asset": "USDC"}})
    assert asyncio.run(call).json()["result"] == {"fee": "0.25"}
"""


def test_the_examples_run(run_python_blocks, monkeypatch):
    monkeypatch.setenv("FIRST_START", "yes")
    run_python_blocks("docs/other/provider.md", BEFORE, AFTER)


def test_autogenerate_leaves_the_providers_tables_alone_and_sees_the_gates(database_url):
    Store(database_url, create=True).close()
    env = {}
    exec(blocks("docs/other/provider.md", "python")[-1], env)

    def tables(change, **options):
        with sa.create_engine(database_url, poolclass=sa.NullPool).connect() as db:
            context = MigrationContext.configure(db, opts=options)
            changes = compare_metadata(context, SQLAlchemyStore.metadata)
        return {one[1].name for one in changes if one[0] == change}

    assert tables("remove_table") == {"foreshock_executions", "foreshock_schema"}
    assert tables("remove_table", include_name=env["include_name"]) == set()
    assert "foreshock_gate_cases" in tables("add_table", include_name=env["include_name"])


@pytest.mark.slow
def test_the_shell_session_prints_what_it_shows(run_console_blocks):
    def with_servers(script):
        wait = "curl -s --retry 60 --retry-delay 1 --retry-connrefused 127.0.0.1:%s >/dev/null\n"
        servers = blocks("docs/other/provider.md", "sh")[0].replace(" &\n", " >/dev/null 2>&1 &\n")
        script = f"trap 'kill $(jobs -p); wait' EXIT\n{servers}{wait % 8080}{wait % 8000}{script}"
        for port in ("8080", "8000"):
            script = re.sub(rf"\b{port}\b", str(ports.enter_context(reserved_port())), script)
        return script

    with ExitStack() as ports:
        run_console_blocks("docs/other/provider.md", with_servers)


def test_a_ledger_that_follows_the_page_credits_a_deposit_once_under_two_keys(providers, sandbox):
    create, insert = blocks("docs/other/provider.md", "sql")
    served = providers.serve(sandbox)
    results = [served.execute(key, deposit_ref="twice").json()["result"] for key in ("a", "b")]
    assert [result["verdict"] for result in results] == ["CREDIT", "CREDIT"]
    passed_later = [{"deposit_ref": "bad", "verdict": verdict} for verdict in ("REJECT", "CREDIT")]

    with sa.create_engine(providers.database_url, poolclass=sa.NullPool).begin() as db:
        db.exec_driver_sql(create)
        is_booked = [bool(db.execute(sa.text(insert), one).all()) for one in results + passed_later]

    assert is_booked == [True, False, True, False]


A_MONTH_AGO = """
import datetime, foreshock._call
class Earlier(datetime.datetime):
    @classmethod
    def now(cls, tz):
        return datetime.datetime.now(tz) - datetime.timedelta(days=30)
foreshock._call.datetime = Earlier
"""


@pytest.mark.slow
@on_sqlite_only
def test_the_pages_check_books_only_a_credit_that_is_recent(providers, sandbox):
    page = {}
    exec(blocks("docs/other/provider.md", "python")[0], page)
    stored = providers.serve(sandbox, A_MONTH_AGO).execute("old", deposit_ref="d")
    served = providers.serve(sandbox)

    answers = {
        "stored a month ago": served.execute("old", deposit_ref="d"),
        "saved by the service": served.execute("again", deposit_ref="d"),
        "in the next round": served.execute("afresh", deposit_ref="d", round=1),
    }

    assert answers["stored a month ago"].content == stored.content
    results = {name: answer.json()["result"] for name, answer in answers.items()}
    assert {result["verdict"] for result in results.values()} == {"CREDIT"}
    booked = [name for name, result in results.items() if not page["may_be_old"](result)]
    assert booked == ["in the next round"]


def test_the_page_has_every_public_name_command_and_option():
    reference = PAGES["docs/other/provider.md"].partition("\n## Reference\n")[2]
    wanted = [f"`{name}" for name in provider.__all__]
    for command in (serve, executions, conformance):
        wanted.append(f"`foreshock {command.name} ")
        wanted += [name for one in command.params for name in one.opts if name.startswith("--")]
    assert [text for text in wanted if text not in reference] == []

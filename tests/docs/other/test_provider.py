import re
from contextlib import ExitStack

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from foreshock.gate.sqlalchemy import SQLAlchemyStore
from foreshock.provider.store import Store
from tests.support import reserved_port
from tests.support.docs import blocks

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

import json
from contextlib import closing

import pytest

from foreshock.provider.store import Store
from tests.support import run_python
from tests.support.provider import TOKEN, gist, on_sqlite_only, store_unknown

pytestmark = pytest.mark.slow


@on_sqlite_only
def test_conformance_exits_0_only_if_all_nine_pass(foreshock, providers, monkeypatch):
    url = providers.start().url
    monkeypatch.setenv("FORESHOCK_PROVIDER_TOKEN", TOKEN)

    good = foreshock("conformance", url, "--json")
    bad = foreshock("conformance", f"{url}/broken/unknown_key")

    assert (good.returncode, json.loads(good.stdout)["passed"], bad.returncode) == (0, True, 1)
    assert "8 passed, 1 failed" in bad.stdout
    assert "You claim work that never happened" in bad.stdout


WITHOUT_FCNTL = """
    import sys
    sys.modules["fcntl"] = None  # As on Windows.
    sys.stderr = sys.stdout
    from foreshock.cli import main
    try:
        main()
    except SystemExit as exit:
        print(exit.code)
"""


@on_sqlite_only
def test_conformance_runs_on_a_system_with_no_fcntl(providers, monkeypatch):
    monkeypatch.setenv("FORESHOCK_PROVIDER_TOKEN", TOKEN)
    assert run_python(WITHOUT_FCNTL, "conformance", providers.start().url).endswith("9 passed\n0")


def test_serve_says_that_sqlite_needs_fcntl(service, tmp_path, monkeypatch):
    monkeypatch.setenv("FORESHOCK_PROVIDER_TOKEN", TOKEN)
    said = run_python(WITHOUT_FCNTL, "serve", "--database", f"sqlite:///{tmp_path}/db", "--create")
    assert "needs POSIX file locks" in said


def test_conformance_sends_no_token_over_plain_http(foreshock, monkeypatch):
    monkeypatch.setenv("FORESHOCK_PROVIDER_TOKEN", TOKEN)
    done = foreshock("conformance", "http://provider.invalid")
    assert (done.returncode, "URL must use https" in done.stderr) == (2, True)


def test_serve_needs_a_token_and_an_existing_store(foreshock, service, tmp_path, monkeypatch):
    command = "serve", "--database", f"sqlite:///{tmp_path}/typo.db"
    assert "FORESHOCK_PROVIDER_TOKEN" in foreshock(*command).stderr
    monkeypatch.setenv("FORESHOCK_PROVIDER_TOKEN", TOKEN)

    assert "--create" in foreshock(*command).stderr
    assert "--database must name a file" in foreshock("serve", "--database", "sqlite://").stderr
    assert list(tmp_path.iterdir()) == []


def test_an_operator_lists_and_resolves_each_unknown_key_once(foreshock, providers):
    def executions(*args):
        return foreshock("executions", "--database", providers.database_url, *args)

    provider = providers.start()
    provider.execute("done")
    for key in ("one", "two"):
        provider.execute(key, do="raise", note="\x9b")

    rows = [line.split("\t") for line in executions().stdout.splitlines()]
    assert [(row[0], row[3]) for row in rows] == [
        (key, r'{"do":"raise","note":"\x9b"}') for key in ("one", "two")
    ]
    assert "exactly one of" in executions("--settle", "one").stderr
    assert "JSON object" in executions("--settle", "one", "--result", "[]").stderr
    assert "CODE must be" in executions("--settle", "one", "--failure", "", "500").stderr
    assert "never accepted" in executions("--settle", "three", "--result", "{}").stderr
    assert executions("--settle", "one", "--result", '{"n": 1}').returncode == 0
    assert executions("--settle", "two", "--failure", "LOST", "500").returncode == 0
    assert "already has an outcome" in executions("--settle", "one", "--failure", "X", "500").stderr

    assert provider.reconcile("one").json()["result"] == {"n": 1}
    assert gist(provider.reconcile("two")) == "500 DEFINED_FAILURE LOST"
    assert executions().stdout == ""


@on_sqlite_only
@pytest.mark.parametrize(
    ("result", "is_taken"),
    [
        ('{"verdict": "CREDIT"}', False),
        ('{"Verdict": "CREDIT", "next_step": "NONE"}', False),
        ('{"verdict": "HOLD", "VERDICT": "CREDIT"}', False),
        ('{"verdict": null, "decision": {"verdict": "CREDIT"}}', False),
        ("{}", False),
        ('{"verdict": "HOLD", "next_step": "REVIEW"}', True),
        ('{"verdict": "REJECT"}', True),
    ],
)
def test_a_deposit_can_only_be_held_or_rejected_by_hand(foreshock, database_url, result, is_taken):
    with closing(Store(database_url, create=True)) as store:
        store_unknown(database_url, ["first", "k"])

        done = foreshock(
            "executions", "--database", database_url, "--settle", "k", "--result", result
        )

        assert (done.returncode == 0, store.find("k").outcome is not None) == (is_taken, is_taken)
    assert is_taken or '"verdict" must be HOLD or REJECT' in done.stderr


@on_sqlite_only
def test_no_deposit_is_credited_by_hand(foreshock, providers, sandbox):
    provider = providers.serve(sandbox)
    provider.execute("k", deposit_ref="unavailable:1")
    settle = "--settle", "k", "--result", '{"verdict": "CREDIT"}'

    done = foreshock("executions", "--database", providers.database_url, *settle)

    assert "Only the screening service can credit" in done.stderr
    assert gist(provider.reconcile("k")) == "202 UNKNOWN_OUTCOME"

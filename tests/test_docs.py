"""The docs' examples run, and what the docs say of the code is current."""

import doctest
import importlib
import inspect
import os
import re
import socket
import subprocess
from pathlib import Path

import attrs
import pytest

import foreshock
from foreshock import _verdict
from foreshock.testing import MATRIX
from tests.support import FORESHOCK, ROOT

PAGES = {
    str(p.relative_to(ROOT)): p.read_text() for p in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
}

# What each page takes for granted, and then what must be true after its examples.
AROUND = {
    "README.md": (
        """
from unittest.mock import Mock
from os import environ
base_url, api_key = environ["FORESHOCK_BASE_URL"], environ["FORESHOCK_API_KEY"]
ledger = Mock()
""",
        "def test_it(): ledger.credit_once.assert_called_once_with(deposit, decision)",
    ),
    "docs/integrating.md": (
        "",
        """
def test_the_task_and_the_endpoint():
    fields = {"asset": "ETH", "amount": "1", "customer_ref": "c"}
    take_deposit.apply([fields | {"deposit_ref": "a"}]).get()
    receive(fields | {"deposit_ref": "b"})
    assert [ledger.times_credited(Deposit(ref)) for ref in "ab"] == [1, 1]
""",
    ),
    "docs/testing.md": (
        """
import examples.ledger, tempfile
def Ledger(client):
    ledger = examples.ledger.Ledger(client, f"sqlite:///{tempfile.mkdtemp(dir='.')}/db")
    ledger.create_tables()
    return ledger
""",
        "",
    ),
    "docs/provider.md": (
        "",
        """
def test_it():
    import asyncio, httpx
    headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": "k"}
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), headers=headers)
    call = client.post("http://x/v1/executions", json={"payload": {"asset": "USDC"}})
    assert asyncio.run(call).json()["result"] == {"fee": "0.25"}
""",
    ),
    "docs/invocations.md": (
        """
from types import SimpleNamespace
from tests.invocations.stand_in import KEY as api_key, StandIn
from tests.support.wire import serve
service = StandIn()
service.next, base_url = "failed", serve(service).__enter__().url
order = SimpleNamespace(id=17, attempt=1, save=lambda: setattr(service, "next", "succeeded"))
""",
        """
def test_it():
    assert (service.runs, invocation.result) == (["failed", "succeeded"], {"days": 8})
""",
    ),
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


@pytest.fixture
def environment(sandbox, monkeypatch):
    monkeypatch.setenv("FORESHOCK_BASE_URL", sandbox.url)
    monkeypatch.setenv("FORESHOCK_API_KEY", sandbox.api_key)
    monkeypatch.setenv("FORESHOCK_PROVIDER_TOKEN", "token")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", str(Path(FORESHOCK).parent), prepend=os.pathsep)


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_the_python_examples_run(page, pytester, environment):
    before, after = AROUND[page]
    pytester.makepyfile("\n".join([before, *blocks(page, "python"), after]))
    assert pytester.runpytest_subprocess("-q").ret == 0


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "console")))
def test_the_shell_sessions_print_what_they_show(page, tmp_path, environment):
    lines = "".join(blocks(page, "console")).splitlines(keepends=True)
    script = "".join(line[2:] for line in lines if line.startswith("$ "))
    shown = "".join(line for line in lines if not line.startswith("$ "))
    if page == "docs/provider.md":
        wait = "curl -s --retry 60 --retry-delay 1 --retry-connrefused 127.0.0.1:%s >/dev/null\n"
        servers = blocks(page, "sh")[0].replace(" &\n", " >/dev/null 2>&1 &\n")
        script = f"trap 'kill $(jobs -p); wait' EXIT\n{servers}{wait % 8080}{wait % 8000}{script}"
        for port in ("8080", "8000"):
            with socket.create_server(("127.0.0.1", 0)) as free:
                script = re.sub(rf"\b{port}\b", str(free.getsockname()[1]), script)
    (tmp_path / "foreshock").symlink_to(ROOT / "foreshock")

    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    printed = subprocess.run(["bash", "-c", script], cwd=tmp_path, timeout=180, **output).stdout

    assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


def test_the_readme_quotes_the_end_of_the_verdict_function():
    ending = inspect.getsourcelines(_verdict.read_verdict)[0][-3:]
    assert blocks("README.md", "py") == [inspect.cleandoc("\n" + "".join(ending)) + "\n"]


def test_the_page_of_the_matrix_is_current():
    rows = [
        f"| `{s.name}` | {s.row or ''} | {s.injected} "
        f"| {s.verdict} | {s.cause or ''} | {s.next_step} |"
        for s in MATRIX
    ]
    assert PAGES["docs/testing.md"].rpartition("|---|\n")[2].splitlines() == rows


def test_the_reference_has_every_public_name_and_field():
    modules = ["foreshock", "foreshock.testing", "foreshock.provider", "foreshock.invocations"]
    names = [name for module in modules for name in importlib.import_module(module).__all__]
    names += [field.name for field in attrs.fields(foreshock.Decision) if field.name[0] != "_"]
    assert [name for name in names if f"`{name}" not in PAGES["docs/reference.md"]] == []


def test_operations_covers_each_cause_and_next_step():
    members = [*foreshock.Cause, *foreshock.NextStep]
    assert [
        member for member in members if f"\n| `{member}` |" not in PAGES["docs/operations.md"]
    ] == []


@pytest.mark.parametrize("page", sorted(PAGES))
def test_each_link_and_each_named_test_exists(page):
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/*.py"))
    for name in re.findall(r"`(test_\w+)`", PAGES[page]):
        assert f"def {name}(" in tests
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]

import shutil

from tests.support import DEPOSIT, require

PAGE = "docs/sandbox.md"


def test_the_examples_run(run_python_blocks):
    run_python_blocks(PAGE, "", "")


def test_the_command_stages_an_outage(run_console_blocks, sandbox, monkeypatch):
    require(shutil.which("curl"), "no curl: install it")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    run_console_blocks(PAGE)
    assert sandbox.client().decide(DEPOSIT).status_code == 503

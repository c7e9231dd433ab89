"""Where macOS differs from Linux. These tests imitate each difference on any system."""

import os
import resource
import socket
import subprocess
import sys

import pytest

from tests.support import DEPOSIT, ROOT, macos, reserved_port, row
from tests.testing.ledgers import run
from tests.testing.ledgers.base import Ledger

pytestmark = pytest.mark.slow


@pytest.fixture
def macos_sockets(monkeypatch):
    macos.imitate(monkeypatch)


def test_the_sandbox_refuses_connections_until_it_recovers(macos_sockets, sandbox):
    client = sandbox.client(base_url=sandbox.url_for("refused"), max_attempts=1)

    assert row(client.decide(DEPOSIT)) == "HOLD CONNECTION RETRY"
    sandbox.recover()
    assert row(client.decide(DEPOSIT)) == "CREDIT None NONE"


def test_a_right_ledger_passes_the_scenario_refused(macos_sockets):
    assert len(run(Ledger, "refused").posted) == 1


def test_a_reserved_port_refuses_connections_and_takes_a_server(macos_sockets):
    with reserved_port() as port:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))
        with socket.create_server(("127.0.0.1", port)):
            socket.create_connection(("127.0.0.1", port)).close()


@pytest.mark.parametrize(
    ("test", "reason"),
    [("test_a_dead_address", "no 127.0.0.2"), ("test_a_lone_address", "no full backlog")],
)
def test_what_needs_the_sockets_of_linux_is_skipped(test, reason):
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.macos", "-k", test]
    command.append("tests/client/http/test_connection.py")
    may_skip = os.environ | {"FORESHOCK_TEST_NO_SKIPS": ""}

    done = subprocess.run(command, cwd=ROOT, env=may_skip, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout
    assert f"Skipped 1: {reason}" in done.stdout


def test_the_suite_raises_the_limit_of_256_open_files(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import os\ndef test_it(): assert len({os.dup(0) for _ in range(900)}) == 900"
    )
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    program = (
        f"import resource, pytest; resource.setrlimit(resource.RLIMIT_NOFILE, (256, {hard})); "
        f"raise SystemExit(pytest.main(['-p', 'tests.conftest', {str(tmp_path)!r}]))"
    )

    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout


def test_make_names_an_old_python_and_leaves_no_environment(tmp_path):
    """The `python3` of Apple's developer tools is 3.9."""
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 9, 6)")
    old_python = f"PYTHON=PYTHONPATH={tmp_path} {sys.executable}"
    no_pip = f"BIN={tmp_path}/missing"
    command = ["make", "demo", old_python, f"VENV={tmp_path}/venv", no_pip]

    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert (done.returncode, (tmp_path / "venv").exists()) == (2, False)
    assert "needs Python 3.11 or later" in done.stderr

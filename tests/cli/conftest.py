import subprocess

import pytest

from tests.support import FORESHOCK


@pytest.fixture
def foreshock(monkeypatch):
    """Runs the installed command."""
    monkeypatch.setenv("COLUMNS", "100")
    for name in ("BASE_URL", "API_KEY", "AUTH_HEADER", "PROXY", "CA_FILE", "PROVIDER_TOKEN"):
        monkeypatch.delenv(f"FORESHOCK_{name}", raising=False)

    def run(*args, stdin=b""):
        done = subprocess.run([FORESHOCK, *args], input=stdin, capture_output=True, timeout=120)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def service(foreshock, sandbox, monkeypatch):
    """A sandbox that the command's environment points at."""
    monkeypatch.setenv("FORESHOCK_BASE_URL", sandbox.url)
    monkeypatch.setenv("FORESHOCK_API_KEY", sandbox.api_key)
    return sandbox

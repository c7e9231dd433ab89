import os
import resource
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from foreshock import Client
from foreshock.testing import Sandbox
from tests.support import KEY, URL, require
from tests.support.provider import Providers

pytest_plugins = ["pytester", "tests.support.docs", "tests.support.postgres"]

OPEN_FILES = 4096
HEAVY = {"postgres", "postgres_url", "chromium"}  # Fixtures and parameters.

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "mocked: uses pytest-httpx, which pins one httpx version")
    config.addinivalue_line("markers", "slow: runs only in `make test-all` and CI")
    # macOS starts with 256 open files, and the tests of many connections need more.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < OPEN_FILES:
        allowed = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "httpx_mock" in getattr(item, "fixturenames", ()):
            item.add_marker("mocked")
    if os.environ.get("FORESHOCK_TEST_QUICK"):
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)


def is_quick(item):
    """Whether a test is fast, and needs neither a server nor a browser."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    needs = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
    return not item.get_closest_marker("slow") and needs.isdisjoint(HEAVY)


def pytest_terminal_summary(terminalreporter):
    skipped = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    for reason, count in skipped.most_common():
        terminalreporter.line(f"Skipped {count}: {reason.removeprefix('Skipped: ')}")
    if os.environ.get("FORESHOCK_TEST_QUICK"):
        terminalreporter.line("To run the slow tests and those on servers too: make test-all")


@pytest.fixture(autouse=True)
def unmeasured_subprocesses(request):
    """Coverage doubles the time of a program's imports, and only the client's tests need it."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.nodeid.startswith("tests/client/"):
            patch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)
        yield


@pytest.fixture
def sandbox():
    with Sandbox() as running:
        yield running


@pytest.fixture
def client(httpx_mock):
    """A client whose answers come from pytest-httpx."""
    with Client(URL, KEY, max_attempts=1) as mocked:
        yield mocked


@pytest.fixture
def postgres_url():
    """A new, empty database on the server that FORESHOCK_TEST_POSTGRES names."""
    why = "no PostgreSQL: set FORESHOCK_TEST_POSTGRES, or run `make test-all`"
    require(os.environ.get("FORESHOCK_TEST_POSTGRES"), why)
    from tests.support.postgres import scratch_database

    with scratch_database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/test.db"


@pytest.fixture
def providers(database_url, tmp_path):
    with closing(Providers(database_url, tmp_path)) as started:
        yield started

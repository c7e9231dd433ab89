import os
import secrets

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, settings

from foreshock import Client
from foreshock.testing import Sandbox
from tests.support import KEY, URL

pytest_plugins = ["pytester"]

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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "httpx_mock" in getattr(item, "fixturenames", ()):
            item.add_marker("mocked")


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
    server = os.environ.get("FORESHOCK_TEST_POSTGRES")
    if not server:
        why = "no PostgreSQL: set FORESHOCK_TEST_POSTGRES, or run `.ci/with-postgres make test`"
        (pytest.fail if os.environ.get("FORESHOCK_TEST_NO_SKIPS") else pytest.skip)(why)
    name = f"test_{secrets.token_hex(6)}"
    admin = sa.create_engine(server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with admin.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield admin.url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/test.db"

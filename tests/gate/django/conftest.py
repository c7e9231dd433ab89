"""Django for these tests: SQLite is the alias `default`, and PostgreSQL the alias `postgres`.

It is configured here, and not by DJANGO_SETTINGS_MODULE, which every subprocess would inherit.
"""

import itertools
from contextlib import ExitStack

import django
import pytest
from django.conf import settings
from django.db import connections
from django.db.migrations.executor import MigrationExecutor
from django.test.utils import setup_databases, teardown_databases

from tests.gate.django import project
from tests.gate.django.books import DjangoBooks, books_at
from tests.gate.django.project import settings as chosen
from tests.support import require

settings.configure(**{name: value for name, value in vars(chosen).items() if name.isupper()})
django.setup()


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment, django_db_blocker):
    with django_db_blocker.unblock():
        created = setup_databases(verbosity=0, interactive=False, serialized_aliases=())
    yield
    with django_db_blocker.unblock():
        teardown_databases(created, verbosity=0)


@pytest.fixture(params=["default", "postgres"], ids=["sqlite", "postgres"])
def alias(request):
    why = "no PostgreSQL: set FORESHOCK_TEST_POSTGRES, or run `make test-all`"
    require(request.param in connections, why)
    return request.param


@pytest.fixture
def books(alias, django_db_setup, django_db_blocker):
    """Real commits, as with `transactional_db`, whose flush would take most of the time."""
    with django_db_blocker.unblock():
        opened = DjangoBooks(alias)
        tables = connections[alias].introspection.table_names()
        opened.create()
        yield opened
        for table in ("foreshock_gate_cases", "foreshock_gate_events"):
            opened.query(f"DELETE FROM {table}")
        for table in set(connections[alias].introspection.table_names()) - set(tables):
            opened.query(f"DROP TABLE {table}" + " CASCADE" * opened.is_postgres)


@pytest.fixture
def open_books(django_db_blocker):
    aliases = (f"other{number}" for number in itertools.count())
    with django_db_blocker.unblock(), ExitStack() as stack:

        def run(url, *, create=True):
            opened = stack.enter_context(books_at(url, next(aliases)))
            if create:
                # The command would also need the tables of the project's other apps.
                executor = MigrationExecutor(connections[opened.store.using])
                executor.migrate(executor.loader.graph.leaf_nodes("foreshock_gate"))
                opened.create()
            return opened

        yield run


@pytest.fixture
def gate(make_gate, monkeypatch):
    """The suite's gate, which FORESHOCK_GATE also names."""
    monkeypatch.setattr(project, "gate", make_gate(), raising=False)
    return project.gate

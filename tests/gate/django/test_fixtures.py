"""The files in `fixtures/` have the cases of `tests/gate/fixtures/`, in Django's tables."""

from pathlib import Path

import pytest

from tests.gate import stored
from tests.gate.django.books import books_at
from tests.gate.migrations.test_fixtures import *  # noqa: F403


@pytest.fixture
def books(version, database_url, django_db_blocker):
    folder = Path(__file__).parent / "fixtures"
    stored.load(database_url, stored.dump_for(database_url, f"{version:04}", folder))
    with django_db_blocker.unblock(), books_at(database_url) as opened:
        opened.migrate()
        yield opened

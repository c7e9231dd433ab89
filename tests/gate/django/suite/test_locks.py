from contextlib import contextmanager

import pytest

from tests.gate.django.books import books_at
from tests.gate.suite.test_locks import *  # noqa: F403


@pytest.fixture
def open_books(django_db_blocker):
    @contextmanager
    def opened(url):
        with django_db_blocker.unblock(), books_at(url) as books:
            books.migrate()
            books.create()
            yield books

    return opened

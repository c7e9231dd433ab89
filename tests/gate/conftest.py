"""`suite/` tests the gate on whichever store the fixture `books` has."""

from contextlib import ExitStack, closing

import pytest

from tests.gate.books import SQLAlchemyBooks
from tests.gate.service import Service, UnhurriedGate, deposit
from tests.support.relay import Relay


@pytest.fixture
def books(database_url):
    with closing(SQLAlchemyBooks(database_url)) as opened:
        opened.create()
        yield opened


@pytest.fixture
def open_books():
    """Opens the same kind of store on a database of the test's choice, or for a second time."""
    with ExitStack() as stack:

        def run(url, *, create=True):
            opened = stack.enter_context(closing(SQLAlchemyBooks(url, pool_pre_ping=True)))
            if create:
                opened.create()
            return opened

        yield run


@pytest.fixture
def relay(postgres_url):
    with Relay(postgres_url) as running:
        yield running


@pytest.fixture
def service():
    with Service() as running:
        yield running


@pytest.fixture
def make_gate(books, service):
    def make(client=service, **options):
        return UnhurriedGate(client, books.store, **books.callbacks | options)

    return make


@pytest.fixture
def gate(make_gate):
    return make_gate()


@pytest.fixture
def deliver(gate, service):
    """Hands the gate a deposit, while the service gives `answer` for it."""

    def run(answer, ref="a", **fields):
        service.answers[ref] = answer
        try:
            return gate.handle(deposit(ref, **fields))
        finally:
            del service.answers[ref]

    return run

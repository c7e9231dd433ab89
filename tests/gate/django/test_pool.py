"""The gate on Django's own connection pool."""

from contextlib import contextmanager

import pytest
from django.db import Error, connections

from foreshock import Client
from tests.gate.django.books import books_at
from tests.gate.service import CREDIT, TIMEOUT, UnhurriedGate, deposit
from tests.support import KEY
from tests.support.relay import Relay
from tests.support.wire import response


@pytest.fixture
def pooled_books(django_db_blocker):
    @contextmanager
    def opened(url):
        with django_db_blocker.unblock(), books_at(url) as books:
            pool = {"min_size": 3, "max_size": 3, "timeout": 10}
            connections["other"].settings_dict["OPTIONS"]["pool"] = pool
            try:
                books.migrate()
                books.create()
                yield books
            finally:
                connections["other"].close()
                connections["other"].close_pool()

    return opened


def test_a_sweep_returns_the_connections_that_a_coverage_callback_opened(
    pooled_books, postgres_url, service
):
    def note(deposit, decision):
        books.query("INSERT INTO blind_spots VALUES (1)")

    with (
        pooled_books(postgres_url) as books,
        Client(service.url, KEY, timeout=TIMEOUT, on_coverage_degraded=note) as client,
    ):
        books.query("CREATE TABLE blind_spots (n int)")
        gate = UnhurriedGate(client, books.store, **books.callbacks)
        for ref in "abcd":
            service.answer = 503
            gate.handle(deposit(ref))
            blind = {"Foreshock_Coverage_Health": "degraded"}
            service.answer = response(CREDIT | {"deposit_ref": ref}, **blind)
            gate.sweep(early=True)

        assert books.query("SELECT count(*) FROM blind_spots") == [(4,)]


@pytest.mark.slow
def test_one_write_on_a_standby_drops_the_whole_pool(pooled_books, postgres_cluster, service):
    with Relay(postgres_cluster.url) as endpoint, pooled_books(endpoint.database_url) as books:
        gate = UnhurriedGate(service, books.store, **books.callbacks)
        with postgres_cluster.standby() as standby:
            endpoint.lead_to(standby.url)
            connections["other"].close()
            connections["other"].close_pool()
            connections["other"].pool.open(wait=True)
            endpoint.lead_to(postgres_cluster.url)

            with pytest.raises(Error, match="read-only"):
                gate.handle(deposit())

            for ref in "abc":
                assert gate.handle(deposit(ref)).state == "CREDITED"
                connections["other"].close()  # As the end of a request does.

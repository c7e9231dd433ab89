"""Runs of the drill may share a database, also one that the gate ties to a single service."""

from contextlib import closing

import pytest

from foreshock import Client
from foreshock.gate import Gate
from foreshock.testing import MATRIX, Drill, Sandbox
from foreshock.testing.matrix import SCENARIOS
from tests.gate.books import SQLAlchemyBooks
from tests.support import DEPOSIT, KEY

pytestmark = pytest.mark.slow


def drill_the_gate(books, scenario):
    with Sandbox() as sandbox:
        drill = Drill(sandbox, scenario)
        gate = Gate(drill.client(), books.store, **books.callbacks)
        drill.run(
            handle=gate.handle,
            redrive=lambda deposit: gate.sweep(early=True, per_second=1000),
            credits=lambda deposit: books.credited.count(deposit.deposit_ref),
        )


def test_a_gate_passes_each_fault_that_has_a_url_of_its_own_on_one_database(database_url):
    with_own_url = [scenario for scenario in MATRIX if scenario.before_request]
    scenarios = [SCENARIOS["credit"], *with_own_url, SCENARIOS["dns_failure"], SCENARIOS["credit"]]
    with closing(SQLAlchemyBooks(database_url)) as books:
        books.create()
        for scenario in scenarios:
            drill_the_gate(books, scenario)
        assert len(books.credited) == len(scenarios)

        with Client("https://screening.invalid", KEY) as another_service:
            gate = Gate(another_service, books.store, **books.callbacks)
            with pytest.raises(RuntimeError, match="this database's decisions come from"):
                gate.handle(DEPOSIT)

from contextlib import closing
from decimal import Decimal

import pytest

from foreshock.gate import Gate
from tests.gate.books import SQLAlchemyBooks

pytestmark = pytest.mark.slow


class Ledger:
    """The gate over books with no unique constraint, so that it alone must credit once."""

    def __init__(self, client, url):
        self.client, self.url = client, url
        self._open()
        self.books.create()

    def restart(self):
        self.close()
        self._open()

    def close(self):
        self.books.close()

    def amounts(self, deposit):
        return [Decimal(n) for ref, n in self.books.postings if ref == deposit.deposit_ref]

    def is_routed(self, deposit):
        return deposit.deposit_ref in dict(self.books.routed)

    def has_blind_spot(self, deposit):
        case = self.gate.get(deposit.deposit_ref)
        return case is not None and case.coverage_degraded

    def _open(self):
        self.books = books = SQLAlchemyBooks(self.url)
        self.gate = Gate(self.client, books.store, **books.callbacks)


def test_the_gate_passes_the_whole_drill(foreshock_drill, database_url):
    with closing(Ledger(foreshock_drill.client(), database_url)) as ledger:
        # No `sweep` hook, as the drill cannot move the database's clock.
        foreshock_drill.run(
            handle=lambda deposit: ledger.gate.handle(deposit),
            redrive=lambda deposit: ledger.gate.sweep(early=True, per_second=1000, seconds=600),
            credits=lambda deposit: len(ledger.amounts(deposit)),
            amount=lambda deposit: ledger.amounts(deposit)[0],
            rejected=ledger.is_routed,
            blind_spots=ledger.has_blind_spot,
            restart=ledger.restart,
        )

from decimal import Decimal

import pytest

from foreshock.gate.django import DjangoStore


@pytest.mark.slow
@pytest.mark.parametrize(
    "alias", ["default", "postgres"], ids=["sqlite", "postgres"], indirect=True
)
def test_the_gate_passes_the_whole_drill(foreshock_drill, books, make_gate, alias):
    def amounts(deposit):
        return [Decimal(n) for ref, n in books.postings if ref == deposit.deposit_ref]

    def restart():
        nonlocal gate
        books.leave_thread()
        books.store = DjangoStore(alias)
        gate = make_gate(client)

    client = foreshock_drill.client()
    gate = make_gate(client)
    foreshock_drill.run(
        handle=lambda deposit: gate.handle(deposit),
        redrive=lambda deposit: gate.sweep(early=True, per_second=1000),
        credits=lambda deposit: len(amounts(deposit)),
        amount=lambda deposit: amounts(deposit)[0],
        rejected=lambda deposit: deposit.deposit_ref in dict(books.routed),
        blind_spots=lambda deposit: gate.get(deposit.deposit_ref).coverage_degraded,
        restart=restart,
    )

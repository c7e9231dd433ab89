"""The page's program, on cases that 0.4.0 stored."""

from contextlib import closing

from foreshock import Deposit
from foreshock.gate import Gate
from tests.gate import stored
from tests.gate.books import SQLAlchemyBooks
from tests.gate.service import ANN, BOB
from tests.support.docs import blocks


def test_the_program_lists_the_money_that_was_booked_twice_or_never(database_url, sandbox, capsys):
    def listed():
        names["list_doubtful_cases"](gate)
        return capsys.readouterr().out.splitlines()

    names = {}
    exec(blocks("docs/upgrading.md", "python")[0], names)
    stored.load(database_url, stored.dump_for(database_url, "v2"), stored.VOIDS)
    with closing(SQLAlchemyBooks(database_url)) as books:
        client = sandbox.client(timeout=50)
        gate = Gate(client, books.store, **books.callbacks)
        sandbox.play("reject")
        gate.handle(Deposit("routed", amount="1", from_address="0xbad"))
        without_route = Gate(client, books.store, **books.callbacks | {"route": None})
        without_route.handle(Deposit("forgotten", amount="1", from_address="0xbad"))
        rejection = "forgotten was rejected, and never routed to quarantine"

        assert listed() == [
            "lost and its twins are all void",
            "lost_twin and its twins are all void",
            rejection,
        ]

        for operator in (ANN, BOB):
            gate.rescreen("lost", **operator)
        assert listed() == [rejection]

        sandbox.recover()
        transfer = {"amount": "1", "from_address": "0xa", "to_address": "0xb", "tx_hash": "0xff"}
        gate.handle(Deposit("first", asset="ETH", **transfer))
        gate.handle(Deposit("second", asset="WETH", **transfer))
        for operator in (ANN, BOB):
            gate.rescreen("second", **operator)
        gate.sweep(early=True)
        assert listed()[-2:] == [
            "first and a twin are both credited",
            "second and a twin are both credited",
        ]

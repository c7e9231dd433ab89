from django.db import connections

from tests.gate.service import deposit
from tests.gate.suite.test_unread_results import *  # noqa: F403


def test_the_application_may_use_one_cursor_in_every_callback(make_gate, books, alias):
    def credit(db, deposit):
        values = [deposit.deposit_ref, str(deposit.amount)]
        cursor.execute("INSERT INTO postings VALUES (%s, %s)", values)

    with connections[alias].cursor() as cursor:
        for ref in ("a", "b"):
            make_gate(credit=credit).handle(deposit(ref))

    assert books.credited == ["a", "b"]


def test_the_application_may_call_the_gate_while_it_reads_a_result(gate, books, alias):
    books.query("INSERT INTO routings (ref) VALUES ('1'), ('2'), ('3')")

    with books.start(alias, "SELECT ref FROM routings") as feed:
        for (number,) in feed:
            gate.handle(deposit(f"dep{number}"))

    assert books.credited == ["dep1", "dep2", "dep3"]

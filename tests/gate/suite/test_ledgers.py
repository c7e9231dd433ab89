"""`posted` for books of other shapes."""

from decimal import Decimal

import pytest

from foreshock.gate import State
from tests.gate.service import ANN, REJECT, REVIEW, by_two, deposit, standing

# More digits than a float, or Decimal's usual precision, can hold.
AMOUNT = "123456789012.123456789012345678"


class Ledger:
    tables = ()

    def __init__(self, books):
        self.run = books.execute
        for table in self.tables:
            books.query(f"CREATE TABLE {table}")

    def column(self, db, sql, *values):
        return [value for (value,) in self.run(db, sql, values)]


class DoubleEntry(Ledger):
    """The wallet's side is gross. The customer's is less a fee."""

    tables = ("legs (ref TEXT, account TEXT, amount TEXT)",)

    def credit(self, db, deposit):
        fee = Decimal("0.25")
        self._post(db, deposit, {"customer": fee - deposit.amount, "fees": -fee})

    def route(self, db, deposit, pool):
        self._post(db, deposit, {pool: -deposit.amount})

    def _post(self, db, deposit, legs):
        for account, amount in (legs | {"wallet": deposit.amount}).items():
            values = deposit.deposit_ref, account, str(amount)
            self.run(db, "INSERT INTO legs VALUES (%s, %s, %s)", values)

    def posted(self, db, deposit):
        sql = "SELECT amount FROM legs WHERE ref = %s AND account = 'wallet'"
        return self.column(db, sql, deposit.deposit_ref)


class BaseUnits(Ledger):
    tables = ("entries (ref TEXT, wei TEXT)",)

    def credit(self, db, deposit, pool=None):
        numerator, denominator = deposit.amount.as_integer_ratio()
        values = deposit.deposit_ref, str(numerator * 10**18 // denominator)
        self.run(db, "INSERT INTO entries VALUES (%s, %s)", values)

    route = credit

    def posted(self, db, deposit):
        sql = "SELECT wei FROM entries WHERE ref = %s"
        return [Decimal(f"{wei}e-18") for wei in self.column(db, sql, deposit.deposit_ref)]


class PoolTables(Ledger):
    tables = ("credits (ref TEXT, amount TEXT)", "quarantine (ref TEXT)", "refunds (ref TEXT)")

    def credit(self, db, deposit):
        values = deposit.deposit_ref, str(deposit.amount)
        self.run(db, "INSERT INTO credits VALUES (%s, %s)", values)

    def route(self, db, deposit, pool):
        self.run(db, f"INSERT INTO {pool} VALUES (%s)", [deposit.deposit_ref])

    def posted(self, db, deposit):
        yield from self.column(db, "SELECT amount FROM credits WHERE ref = %s", deposit.deposit_ref)
        for pool in ("quarantine", "refunds"):
            sql = f"SELECT NULL FROM {pool} WHERE ref = %s"
            yield from self.column(db, sql, deposit.deposit_ref)


class Outbox(Ledger):
    """The books are another system's. A row counts whether or not it has been sent."""

    tables = ("outbox (ref TEXT, amount TEXT, pool TEXT, sent BOOLEAN DEFAULT FALSE)",)

    def credit(self, db, deposit, pool=None):
        values = deposit.deposit_ref, str(deposit.amount), pool
        self.run(db, "INSERT INTO outbox (ref, amount, pool) VALUES (%s, %s, %s)", values)

    route = credit

    def posted(self, db, deposit):
        return self.column(db, "SELECT amount FROM outbox WHERE ref = %s", deposit.deposit_ref)


@pytest.mark.parametrize("shape", [DoubleEntry, BaseUnits, PoolTables, Outbox])
def test_each_way_to_a_booking_is_read_back_and_none_is_repeated(make_gate, service, books, shape):
    ledger = shape(books)
    gate = make_gate(credit=ledger.credit, route=ledger.route, posted=ledger.posted)
    service.answers = {"rejected": REJECT, "released": REVIEW, "refunded": REVIEW}
    deposits = [deposit(ref, amount=AMOUNT) for ref in ("credited", *service.answers)]

    gate.handle_many(deposits)
    by_two(gate.release, "released")
    gate.reject("refunded", pool="refunds", **ANN)

    states = [State.CREDITED, State.REJECTED] * 2
    assert ([case.state for case in gate.handle_many(deposits)], list(gate.holds())) == (states, [])

    # Without its cases, as after a partial restore, the gate books nothing a second time.
    books.query("DELETE FROM foreshock_gate_cases")
    service.answers.clear()
    service.stored.clear()
    again = {standing(case) for case in gate.handle_many(deposits)}
    assert again == {"HELD ALERT ALREADY_POSTED"}

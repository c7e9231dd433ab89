"""The gate works wherever it is called from."""

import pytest

from foreshock.gate import State
from tests.gate.service import FAILED, deposit, standing


class DriverError(Exception):
    def __init__(self, sqlstate):
        self.sqlstate = sqlstate


def while_handling(error, call):
    try:
        raise error
    except type(error):
        return call()


@pytest.mark.parametrize("code", ["40P01", "55P03", "53100"], ids=["deadlock", "lock", "disk"])
@pytest.mark.parametrize("callback", ["credit", "on_change"])
def test_an_error_that_the_caller_is_handling_is_not_taken_for_a_callbacks(
    make_gate, monkeypatch, callback, code
):
    def fail(db, subject):
        tries.append(subject)
        raise KeyError

    monkeypatch.setattr("foreshock.gate._commit.retries.LONGEST_PAUSE_BETWEEN_TRIES", 0)
    tries, gate = [], make_gate(**{callback: fail})

    case = while_handling(DriverError(code), lambda: gate.handle(deposit()))

    assert standing(case) == (FAILED if callback == "credit" else "CREDITED NONE None")
    assert gate.history("a")[-1].record == {"callback": callback, "error": "KeyError"}
    assert len(tries) == 1


def test_a_deadlock_of_the_gates_own_still_counts_while_the_caller_handles_one(make_gate, books):
    def credit(db, deposit):
        if deadlocks:
            while_handling(deadlocks.pop(), lambda: {}["hides the deadlock"])
        books.credit(db, deposit)

    deadlocks, gate = [DriverError("40P01")], make_gate(credit=credit)

    case = while_handling(DriverError("40P01"), lambda: gate.handle(deposit()))

    assert (case.state, books.credited) == (State.CREDITED, ["a"])


def test_the_callers_error_of_encoding_does_not_disguise_an_error_of_the_database(gate, books):
    gate.handle(deposit())
    books.query("ALTER TABLE foreshock_gate_events RENAME COLUMN kind TO sort")
    try:
        with pytest.raises(Exception, match=r"column\W+kind"):
            while_handling(DriverError("22P05"), lambda: gate.history("a"))
    finally:
        books.query("ALTER TABLE foreshock_gate_events RENAME COLUMN sort TO kind")

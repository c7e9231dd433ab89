"""What must be true of the books after random deliveries, actions and crashes on a real store."""

import random
from collections import Counter
from contextlib import contextmanager, suppress

import pytest

from foreshock import Deposit
from foreshock.gate import Refused
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    DAY,
    DEGRADED,
    LOST,
    REJECT,
    REVIEW,
    TRANSFER,
    UnhurriedGate,
    by_two,
)

# A ref's first letter names its transfer.
DEPOSITS = [
    Deposit("a1", from_address="0xab", amount="1.5", **TRANSFER),
    Deposit("a2", from_address="0xab", amount="1.50", **TRANSFER | {"network": "eth-mainnet"}),
    Deposit("a3", from_address="0xab", amount="1.5", **TRANSFER | {"tx_hash": "AB12"}),
    Deposit("b1", from_address="0xab", amount="7", **TRANSFER | {"transfer_index": 1}),
    Deposit("c1", from_address="0xab", amount="0.000000000000000001"),
]
ANSWERS = [CREDIT, REVIEW, REVIEW, REJECT, DEGRADED, LOST, REJECT | {"lost": True}, 503, 401]
STEPS = ["deliver", "sweep", "wait", "requeue", "rescreen", "release", "reject", "void"]
FAULTS = ["the callback raises", "a crash before a commit", "a crash after a commit"]


class Crash(BaseException):
    """The worker's process dies."""


class Faulty:
    """The gate's store and callbacks. `fault` strikes at random until it is cleared."""

    def __init__(self, books, dice):
        self.books = books
        self.dice = dice
        self.fault = None
        self.leave_thread = books.store.leave_thread

    @contextmanager
    def transaction(self, mode):
        with self.books.store.transaction(mode) as session:
            yield session
            self._strike("a crash before a commit", Crash)
        self._strike("a crash after a commit", Crash)

    def credit(self, db, deposit):
        self.books.credit(db, deposit)
        self._strike("the callback raises", OSError)

    def route(self, db, deposit, pool):
        self.books.route(db, deposit, pool)
        self._strike("the callback raises", OSError)

    def _strike(self, fault, error):
        if self.fault == fault and self.dice.random() < 0.5:
            raise error


def take_a_step(gate, books, dice):
    deposit = dice.choice(DEPOSITS)
    case = gate.get(deposit.deposit_ref)
    step = dice.choice(STEPS)
    if case is None or step == "deliver":
        gate.handle(deposit)
    elif step == "sweep":
        gate.sweep(per_second=1000, early=True)
    elif step == "wait":
        books.pass_time(2 * DAY)
    else:
        pool = {"pool": "returns"} if step == "reject" else {}
        for person in dice.choice([[ANN], [BOB], [ANN, BOB]]):
            getattr(gate, step)(deposit.deposit_ref, **person, **pool)


def resolve_every_case(gate):
    """Credit what can be credited, reject what can't, and void each ref that is left over."""
    for deposit in DEPOSITS:
        gate.handle(deposit)
    for deposit in DEPOSITS * 2:
        ref = deposit.deposit_ref
        gate.sweep(per_second=1000, early=True)
        with suppress(Refused):
            gate.withdraw(ref, **ANN)
        allowed = [name for name, option in gate.options(ref).items() if not option.refusal]
        if "rescreen" in allowed:
            by_two(gate.rescreen, ref)
        elif "requeue" in allowed:
            gate.requeue(ref, **ANN)
        elif "reject" in allowed:
            with suppress(Refused):
                by_two(gate.reject, ref, pool="returns")
        elif "void" in allowed:
            gate.void(ref, **ANN)
    gate.sweep(per_second=1000, early=True)


def bookings(books):
    return Counter(ref[0] for ref in books.credited + [ref for ref, _ in books.routed])


@pytest.mark.parametrize("seed", range(8))
def test_each_transfer_is_booked_once_and_never_credited_after_a_reject(books, service, seed):
    dice = random.Random(seed)
    faulty = Faulty(books, dice)
    callbacks = {"credit": faulty.credit, "route": faulty.route, "posted": books.posted}
    gate = UnhurriedGate(service, faulty, **callbacks)

    for _ in range(40):
        service.answer = dice.choice(ANSWERS)
        faulty.fault = dice.choice([None, None, *FAULTS])
        with suppress(Crash, OSError, Refused):
            take_a_step(gate, books, dice)
        faulty.fault = None

        cases = filter(lambda case: case is not None, (gate.get(d.deposit_ref) for d in DEPOSITS))
        assert [c.deposit.deposit_ref for c in cases if c.state == "CREDITED"] == books.credited
        assert set(bookings(books).values()) <= {1}

    service.answer = CREDIT
    resolve_every_case(gate)

    assert bookings(books) == {"a": 1, "b": 1, "c": 1}
    rejected = {a["deposit_ref"][0] for a in service.stored.values() if a["verdict"] == "REJECT"}
    assert rejected.isdisjoint(ref[0] for ref in books.credited)
    assert (list(gate.holds()), list(gate.reconcile(books.postings))) == ([], [])

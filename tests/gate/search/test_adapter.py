"""The search proves nothing unless its adapter composes the rules as the gate does.

So the adapter and a gate on a real store take the same random steps, and must agree after each.
"""

import random
from contextlib import suppress

import attrs
import pytest

from foreshock.gate import ConflictingDeposit, Refused
from foreshock.gate._commit.retries import LockWaits
from tests.gate.service import DAY

from . import adapter
from .answers import decision
from .scenarios import DEGRADED, EVERY_ACTION, FAULTS, GRAVER, ONE_WITH_NO_INDEX, REFUSALS, VERDICTS

ANSWERS = (*VERDICTS, *VERDICTS, GRAVER, DEGRADED, *FAULTS, *REFUSALS)
DEPOSITS = [ref.deposit for ref in ONE_WITH_NO_INDEX["refs"]]


class Both:
    """Each step is taken by the real gate, and then by the adapter."""

    def __init__(self, books, make_gate, dice):
        self.books = books
        self.dice = dice
        self.fails = False
        self.real = make_gate(credit=self._may_fail(books.credit), lease=adapter.LEASE)
        self.adapter = adapter.Gate(DEPOSITS, routes=True)
        self.state = self.adapter.empty
        self.entries = [False] * len(DEPOSITS)
        self.slow = None

    def step(self):
        ref = self.dice.randrange(len(DEPOSITS))
        case = self.adapter.cases(self.state)[ref]
        self.fails = self.dice.random() < 0.2
        if case is None:
            steps = [self.deliver] * 4 + [self.adopt, self.post_by_hand]
        else:
            steps = [self.act] * 8 + [self.sweep] * 8 * case.due + [self.finish] * bool(self.slow)
            steps += [self.deliver, self.contradict, self.adopt, self.age]
        self.dice.choice(steps)(ref)

    def deliver(self, ref):
        (outcome,) = self.real._intake.receive([DEPOSITS[ref]], ask=True, lock_waits=LockWaits())
        result = self._take(ref, self.adapter.deliver(self.state, ref, True))
        assert result.asks == (outcome.claim is not None)
        if result.asks:
            self._ask(ref, outcome.claim)

    def contradict(self, ref):
        other = attrs.evolve(DEPOSITS[ref], customer_ref=str(self.dice.random()))
        with pytest.raises(ConflictingDeposit):
            self.real.handle(other)
        self._take(ref, self.adapter.contradict(self.state, ref))

    def adopt(self, ref):
        state = self.dice.choice(["HELD", "HELD", "VOID", "CREDITED"])
        case = self.real.get(DEPOSITS[ref].deposit_ref)
        if case is not None and case.cause == "ALREADY_POSTED":
            return  # The adapter has no books to read the entry back from.
        with suppress(Refused):
            self.real.adopt(DEPOSITS[ref], state, round=0 if case is None else case.round)
        self._take(ref, self.adapter.adopt(self.state, ref, state, False))

    def post_by_hand(self, ref):
        if not self.entries[ref]:
            self.books.query(f"INSERT INTO postings VALUES ('{DEPOSITS[ref].deposit_ref}', '250')")
            self.entries[ref] = True

    def age(self, ref):
        if not self.slow:  # Its claim has a time that can't be moved.
            self.books.pass_time(2 * DAY)
            self.state = self.adapter.age(self.state, False)

    def sweep(self, ref):
        claim = self.real._screener.claim(DEPOSITS[ref].deposit_ref)
        if self._take(ref, self.adapter.claim(self.state, ref)).asks:
            self._ask(ref, claim)
        else:
            self.real._screener.route_if_pending(claim.row, LockWaits())
            self._route(ref)

    def finish(self, _):
        slow, self.slow = self.slow, None
        self.state = self.adapter.resume(self.state)
        self._record(*slow)

    def act(self, ref):
        action, pool = self.dice.choice(EVERY_ACTION)
        arguments = {"pool": pool} if pool else {}
        self.fails = False
        for who in ("ann", "bob")[: self.dice.choice([1, 2, 2])]:
            with suppress(Refused):
                act = getattr(self.real, action)
                act(DEPOSITS[ref].deposit_ref, operator=who, reason="why", **arguments)
            entries = tuple(self.entries)
            result = self.adapter.act(self.state, ref, action, pool, who, entries, False)
            if self._take(ref, result) and "reject" in result.events:
                self._route(ref)

    def _ask(self, ref, claim):
        if self.slow or self.dice.random() < 0.8:
            self._record(ref, claim)
        else:
            self.slow = ref, claim
            self.state = self.adapter.delay(self.state)

    def _record(self, ref, claim):
        says = self.dice.choice(ANSWERS)
        replayed = self.dice.random() < 0.3
        result = decision(says, replayed, claim.row.round)
        self.real._screener.record(claim, result, LockWaits())
        arguments = self.state, says, replayed, False, tuple(self.entries)
        result = self.adapter.record(*arguments, False)
        if result.books and self.fails:
            result = self.adapter.record(*arguments, True)
        self._take(ref, result)
        self._route(ref)

    def _route(self, ref):
        self._take(ref, self.adapter.route(self.state, ref, tuple(self.entries), False))

    def _take(self, ref, result):
        if result:
            self.state = result.gate
            self.entries[ref] |= bool(result.books)
        return result

    def _may_fail(self, callback):
        def run(db, deposit):
            callback(db, deposit)
            if self.fails:
                raise OSError

        return run


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_adapter_does_what_the_gate_does(books, make_gate, seed):
    dice = random.Random(seed)
    for _ in range(12):
        for table in ("foreshock_gate_cases", "foreshock_gate_events", "postings", "routings"):
            books.query(f"DELETE FROM {table}")
        both = Both(books, make_gate, dice)
        for _ in range(25):
            both.step()

            found = [both.real.get(deposit.deposit_ref) for deposit in DEPOSITS]
            assert list(map(seen, found)) == list(map(expected, both.adapter.cases(both.state)))
            booked = books.credited + [ref for ref, _ in books.routed]
            assert [booked.count(deposit.deposit_ref) for deposit in DEPOSITS] == both.entries


def seen(case):
    if case is None:
        return None
    waits = case.due_at is not None, bool(case.approvals), case.release_pending
    return case.state, case.next_step, case.pool, *waits


def expected(case):
    if case is None:
        return None
    return case.state, case.step or "NONE", case.pool, case.due, case.has_approval, case.has_release

"""Random interleavings of all that can happen to a case, each step compared with `model.py`.

Each worker is a thread that stops inside `decide()` until a step answers it, so any answer can be
late. The service's replies pass through a real client.

The model credits only on a CREDIT or a completed release, never after a REJECT, and starts no round
on one person's word. The books must equal its own after each step.
"""

import queue
import threading
from collections import Counter
from contextlib import closing, contextmanager, nullcontext, suppress
from types import SimpleNamespace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from foreshock import Client, Deposit
from foreshock.gate import Gate
from tests.gate.books import SQLAlchemyBooks
from tests.gate.model import ANSWERS, LEASE, MAX_VERDICT_AGE, Model
from tests.gate.service import LONG
from tests.support.wire import response, serve

# A ref's first letter names its transfer.
DEPOSITS = {
    "a1": Deposit("a1", network="ethereum", amount="1.5", tx_hash="0xab", transfer_index=0),
    "a2": Deposit("a2", network="Ethereum", amount="1.5", tx_hash="AB", transfer_index=0),
    "a3": Deposit("a3", amount="1.5", tx_hash="0xAb", transfer_index=0),
    "b1": Deposit("b1", network="ethereum", amount="7", tx_hash="0xab", transfer_index=1),
    "c1": Deposit("c1", amount="0.000000000000000001"),
}
ACTIONS = ["release", "rescreen", "requeue", "reject", "void"]
PEOPLE = [["ann", "bob"], ["ann"], ["bob"], ["ann", " ANN "]]
FAULTS = [None, "callback fails", "crash before commit", "crash after commit", "answer is lost"]

choice = st.integers(0, 19)  # Picks from a list that depends on the state.
answers = st.sampled_from([*ANSWERS, "credit", "credit", "risk"])
faults = st.sampled_from([None, None, *FAULTS])


class Crash(BaseException):
    """The worker's process dies."""


class Worker(threading.Thread):
    """One call of `handle` or `sweep`. `question` is its ref and round, if it came to ask."""

    def __init__(self, work):
        super().__init__(daemon=True)
        self.work, self.error, self.question = work, None, None
        self.stopped, self.decisions = threading.Event(), queue.SimpleQueue()

    def run(self):
        try:
            with suppress(Crash):
                self.work()
        except Exception as error:  # noqa: BLE001 - `finish` raises it
            self.error = error
        self.stopped.set()

    def finish(self, decision):
        self.decisions.put(decision)
        self.join(LONG)
        assert not self.is_alive()
        if self.error:
            raise self.error


class World:
    """The gate's client, store and callbacks, with the model's clock and the step's fault."""

    def __init__(self, books, model):
        self.books, self.model = books, model
        self.fault, self.route_calls, self._newest = None, [], None
        self.gate = Gate(self, self, credit=self.credit, route=self.route, lease=LEASE)

    def start(self, work):
        """Run `work` until it asks the service. Return its worker, or None if it never asks."""
        worker = self._newest = Worker(work)
        worker.start()
        assert worker.stopped.wait(LONG)
        return worker if worker.question else worker.finish(None)

    def decide(self, deposit, *, round):
        worker = self._newest
        worker.question = deposit.deposit_ref, round
        worker.stopped.set()
        if (decision := worker.decisions.get()) is None:
            raise Crash
        return decision

    @contextmanager
    def transaction(self, mode):
        with self.books.store.transaction(mode) as tx:
            methods = {name: getattr(tx, name) for name in dir(tx) if name[0] != "_"}
            yield SimpleNamespace(**methods | {"now": lambda: self.model.now})
            if self.fault == "crash before commit":
                raise Crash
        if self.fault == "crash after commit":
            raise Crash

    def credit(self, db, deposit):
        self.books.credit(db, deposit)
        self._fail_if_told()

    def route(self, db, deposit, pool):
        self.route_calls.append(deposit.deposit_ref)
        self.books.route(db, deposit, pool)
        self._fail_if_told()

    def _fail_if_told(self):
        if self.fault == "callback fails":
            raise OSError

    @contextmanager
    def under(self, fault):
        self.fault, self.route_calls = fault, []
        try:
            yield
        finally:
            self.fault = None


class Machine(RuleBasedStateMachine):
    def __init__(self, books, ask):
        super().__init__()
        for table in ("foreshock_gate_cases", "foreshock_gate_events", "postings", "routings"):
            books.query(f"DELETE FROM {table}")
        self.books, self.ask, self.model = books, ask, Model()
        self.world = World(books, self.model)
        self.gate = self.world.gate
        self.workers, self.stored = [], {}  # The service stores an answer for each ref and round.
        self.adopted, self.vouched_for = [], Counter()

    @initialize(state=st.sampled_from([None, None, None, "HELD", "CREDITED", "REJECTED"]))
    def adopt(self, state):
        if state:
            self.gate.adopt(DEPOSITS["a1"], state, round=2)
            self.model.adopted("a1", "a", state, 2)
            self.adopted = ["a1"] * (state == "CREDITED")

    @rule(ref=st.sampled_from(list(DEPOSITS)), name=st.none() | answers, fault=faults)
    def deliver(self, ref, name, fault):
        worker = self.world.start(lambda: self.gate.handle(DEPOSITS[ref]))
        assert bool(worker) == self.model.delivered(ref, ref[0])
        if worker:
            self._asked(worker, [ref], name, fault)

    @precondition(lambda self: any(case.due for case in self.model.cases.values()))
    @rule(
        wait=st.sampled_from([0, 59, 61, LEASE + 1, 3001, MAX_VERDICT_AGE + 1]),
        name=st.none() | answers,
        fault=faults,
    )
    def sweep(self, wait, name, fault):
        self.model.now += wait
        due, works = self.model.due(), fault != "callback fails"
        with self.world.under(None if works else fault):
            # At this rate a sweep has time for one case.
            worker = self.world.start(lambda: self.gate.sweep(per_second=0.01, seconds=50))
        if worker:
            self._asked(worker, due, name, fault)
        elif due or self.world.route_calls:
            (ref,) = self.world.route_calls
            assert ref in due
            self.model.route(ref, works)

    @precondition(lambda self: self.workers)
    @rule(which=choice, name=answers, fault=faults, forgets=st.booleans())
    def answer(self, which, name, fault, forgets):
        worker = self.workers.pop(which % len(self.workers))
        ref, round = key = worker.question
        if forgets:
            self.stored.pop(key, None)
        replayed = ANSWERS[name].status == 200 and key in self.stored
        if ANSWERS[name].status == 200:
            name = self.stored.setdefault(key, name)
        decision = self.ask(DEPOSITS[ref], round, name, replayed)
        with self.world.under(fault):
            worker.finish(None if fault == "answer is lost" else decision)
        if fault not in ("answer is lost", "crash before commit"):
            works = fault != "callback fails"
            self.model.heard(ref, worker, round, name, replayed=replayed, callback_works=works)
            if fault != "crash after commit":
                self.model.route(ref, works)

    @precondition(lambda self: self.model.cases)
    @rule(
        which=choice,
        action=st.sampled_from([*ACTIONS, "release", "rescreen", "rescreen", "requeue"]),
        people=st.sampled_from(PEOPLE),
        pool=st.sampled_from(["return", "freeze"]),
        works=st.sampled_from([True, True, False]),
    )
    def act(self, which, action, people, pool, works):
        cases = self.model.cases
        refs = [ref for ref, case in cases.items() if case.step != "NONE"] * 3 + list(cases)
        for operator in people:
            self._act(refs[which % len(refs)], action, operator, pool, works)

    @rule(
        ref=st.sampled_from(list(DEPOSITS)),
        first=st.sampled_from(["risk", "stored fault", "outage"]),
        action=st.sampled_from(["rescreen", "void", "release", "requeue"]),
        late=st.sampled_from(["risk", "reject", "credit"]),
    )
    def overtake(self, ref, first, action, late):
        """A sweep and two people get ahead of a slow worker. Single steps seldom come to this."""
        if ref not in self.model.cases:
            self.deliver(ref, None, None)
        if slow := [worker for worker in self.workers if worker.question[0] == ref]:
            self.sweep(LEASE + 1, first, None)
            for operator in ("ann", "bob"):
                self._act(ref, action, operator)
            self.answer(self.workers.index(slow[0]), late, None, forgets=True)

    @invariant()
    def the_gate_agrees_with_the_model(self):
        for ref, want in self.model.cases.items():
            got = self.gate.get(ref)
            due = got.due_at and got.due_at.timestamp()
            assert (ref, got.state, got.next_step, got.round, due, len(got.approvals)) == (
                (ref, want.state, want.step, want.round, want.due, len(want.words))
            )
            if want.step != "NONE":
                allowed = {name for name, one in self.gate.options(ref).items() if not one.refusal}
                assert allowed == {name for name in ACTIONS if self.model.allows(ref, name)}
        assert self.books.credited == sorted(self.model.credited)
        assert sorted(self.books.routed) == sorted(self.model.routed)

    @invariant()
    def no_transfer_moves_twice_unless_two_people_said_it_is_another(self):
        moved = self.adopted + self.books.credited + [ref for ref, _ in self.books.routed]
        assert len(set(moved)) == len(moved)
        for transfer, times in Counter(ref[0] for ref in moved).items():
            assert times <= 1 + self.vouched_for[transfer]

    def teardown(self):
        for worker in self.workers:
            worker.finish(None)
        self.workers = []

    def _asked(self, worker, refs, name, fault):
        self.workers.append(worker)
        ref, round = worker.question
        assert ref in refs
        assert round == self.model.cases[ref].round
        self.model.asked(ref, worker)
        if name:
            self.answer(-1, name, fault, forgets=False)

    def _act(self, ref, action, operator, pool="return", works=True):
        case, arguments = self.model.cases[ref], {"pool": pool} if action == "reject" else {}
        was_doubted = case.is_duplicate and case.state == "HELD"
        error = self.model.acted(ref, action, operator, arguments.get("pool"), works)
        with self.world.under(None if works else "callback fails"):
            with pytest.raises(error) if error else nullcontext():
                getattr(self.gate, action)(ref, operator=operator, reason="why", **arguments)
        if was_doubted and (case.state == "REJECTED" or not case.is_duplicate):
            self.vouched_for[case.transfer] += 1

    @precondition(lambda self: len(self.model.cases) > 2)
    @rule()
    def every_hold_can_be_cleared(self):
        """With all well again, sweeps and people close each case, and the evidence adds up."""
        cases = self.model.cases
        for _ in range(30):
            if any(case.due for case in cases.values()):
                self.sweep(3001, "credit", None)
            elif ref := next((ref for ref, case in cases.items() if case.step != "NONE"), None):
                action = next(each for each in ACTIONS if self.model.allows(ref, each))
                self._act(ref, action, "carol")
                if cases[ref].words:
                    self._act(ref, action, "dave")
        assert (list(self.gate.holds()), self.gate.summary()) == ([], [])

        credited = self.adopted + self.books.credited
        findings = self.gate.reconcile((ref, DEPOSITS[ref].amount) for ref in credited)
        late = {(ref, "REJECTED_AFTER_CREDIT") for ref in credited if cases[ref].got_reject}
        assert {(finding.deposit_ref, finding.problem) for finding in findings} == late


@pytest.fixture
def ask():
    """Returns the real client's decision on a named answer."""
    replies = []

    def script(peer):
        while peer.request():
            peer.send(replies.pop())

    def ask(deposit, round, name, replayed):
        answer, headers = ANSWERS[name], {}
        if answer.wait:
            headers["Retry_After"] = answer.wait
        if replayed or name == "stored fault":
            headers["Idempotency_Replayed"] = "true"
        body = answer.body | {"deposit_ref": deposit.deposit_ref}
        replies.append(response(body, answer.status, **headers))
        decision = client.decide(deposit, round=round)
        assert decision.next_step == answer.step
        return decision

    with serve(script) as server, Client(server.url, "key", timeout=50, max_attempts=1) as client:
        yield ask


def run(url, ask, examples):
    with closing(SQLAlchemyBooks(url)) as books:
        books.create()
        limits = settings(max_examples=examples, stateful_step_count=40)
        run_state_machine_as_test(lambda: Machine(books, ask), settings=limits)


def test_the_gate_does_what_the_model_does(ask, tmp_path):
    run(f"sqlite:///{tmp_path}/gate.db", ask, 100)


@pytest.mark.slow
def test_it_does_so_on_postgres_too(ask, postgres_url):
    run(postgres_url, ask, 40)

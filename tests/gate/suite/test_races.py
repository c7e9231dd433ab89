"""Workers on real threads, each with a connection of its own."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from foreshock.gate import State, _rules
from tests.gate.service import ANN, BOB, CREDIT, REJECT, REVIEW, deposit, kinds


@pytest.fixture
def at_once(books):
    """Runs each job on a thread, and returns what it returned, or its ValueError."""

    def run(*jobs):
        start = threading.Barrier(len(jobs))

        def work(job):
            start.wait()
            try:
                return job()
            except ValueError as error:
                return error
            finally:
                books.leave_thread()

        with ThreadPoolExecutor(len(jobs)) as threads:
            return list(threads.map(work, jobs))

    return run


@pytest.fixture(autouse=True)
def slow_rules(monkeypatch):
    """Widens the gap between each read and its write, so that a missing lock always shows."""

    def slowly(rule, *arguments):
        time.sleep(0.02)
        return rule(*arguments)

    for name in ("received", "adopted", "claimed", "acted", "routed"):
        monkeypatch.setattr(_rules, name, partial(slowly, getattr(_rules, name)))


@pytest.mark.parametrize("tx_hash", [None, "0xab"])
def test_deliveries_of_one_ref_credit_it_once(gate, at_once, service, books, tx_hash):
    cases = at_once(*[partial(gate.handle, deposit(tx_hash=tx_hash))] * 6)

    assert {case.deposit.deposit_ref for case in cases} == {"a"}
    assert (books.credited, len(service.requests)) == (["a"], 1)


def test_twins_that_arrive_together_are_credited_once(gate, at_once, books):
    twins = [deposit(str(n), tx_hash="0xAB", transfer_index=n % 2 or None) for n in range(6)]

    cases = at_once(*[partial(gate.handle, twin) for twin in twins])

    assert len(books.credited) == 1
    assert [case.cause for case in cases].count("DUPLICATE_TRANSFER") == 5


def test_a_delivery_and_an_adoption_never_both_win(gate, at_once, books):
    for ref in "abcd":
        adopt = partial(gate.adopt, deposit(ref), State.CREDITED)
        _, adopted = at_once(partial(gate.handle, deposit(ref)), adopt)

        assert isinstance(adopted, ValueError) == (ref in books.credited)


def test_of_two_duplicates_only_one_is_rescreened(gate, at_once, deliver):
    for ref in "abc":
        deliver(400, ref, tx_hash="0xab")
    gate.void("a", **ANN)
    for ref in "bc":
        gate.rescreen(ref, **ANN)

    results = at_once(*[partial(gate.rescreen, ref, **BOB) for ref in "bc"])

    assert sum(isinstance(result, ValueError) for result in results) == 1


def test_many_approvers_at_once_credit_once(gate, at_once, deliver, books):
    deliver(REVIEW)

    at_once(*[partial(gate.release, "a", operator=name, reason="ok") for name in "uvwxyz"])

    assert (books.credited, kinds(gate)) == (["a"], ["decision", "approval", "release"])


def test_one_approver_twice_at_once_is_one_approval(gate, at_once, deliver, books):
    deliver(REVIEW)

    at_once(*[partial(gate.release, "a", **ANN)] * 2)

    assert (books.credited, kinds(gate)) == ([], ["decision", "approval"])


def test_sweepers_share_the_work(gate, at_once, deliver, service, books):
    refs = [f"d{number:02}" for number in range(12)]
    for ref in refs:
        deliver(503, ref)
    books.pass_time(10)
    service.answers = dict.fromkeys(refs[8:], REJECT)

    counts = at_once(*[partial(gate.sweep, per_second=30)] * 3)

    assert (sum(counts), len(service.requests)) == (12, 24)
    assert (books.credited, sorted(ref for ref, _ in books.routed)) == (refs[:8], refs[8:])


@pytest.mark.parametrize("answer", [CREDIT, REJECT], ids=["CREDIT", "REJECT"])
def test_a_sweep_and_a_person_never_both_settle_a_case(
    gate, at_once, deliver, service, books, answer
):
    refs = [f"d{number}" for number in range(6)]
    for ref in refs:
        deliver(503, ref)
    books.pass_time(10)
    service.answer = answer

    def reject(ref):
        time.sleep(0.04 * refs.index(ref))
        return gate.reject(ref, pool="manual", **ANN)

    _, *results = at_once(partial(gate.sweep, per_second=50), *[partial(reject, r) for r in refs])

    assert sorted(books.credited + [ref for ref, _ in books.routed]) == refs
    for ref, result in zip(refs, results, strict=True):
        assert isinstance(result, ValueError) or (ref, "manual") in books.routed

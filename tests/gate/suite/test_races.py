"""Workers on real threads, each with a connection of its own."""

import time
from functools import partial

import pytest

from foreshock.gate import ConflictingDeposit, Refused, State
from foreshock.gate._rules import actions, answers, bookings, deliveries
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    REJECT,
    REVIEW,
    TON_HASH,
    TRANSFER,
    deposit,
    kinds,
    standing,
)


@pytest.fixture(autouse=True)
def slow_rules(monkeypatch):
    """Widens the gap between each read and its write, so that a missing lock always shows."""

    def slowly(rule, *arguments, **keywords):
        time.sleep(0.02)
        return rule(*arguments, **keywords)

    rules = {
        deliveries: ("received", "delivered_again", "adopted"),
        answers: ("decided",),
        actions: ("acted", "withdrawn"),
        bookings: ("routed",),
    }
    for module, names in rules.items():
        for name in names:
            monkeypatch.setattr(module, name, partial(slowly, getattr(module, name)))


@pytest.mark.parametrize("tx_hash", [None, "0xab"])
def test_deliveries_of_one_ref_credit_it_once(gate, service, books, tx_hash):
    cases = books.at_once(*[partial(gate.handle, deposit(tx_hash=tx_hash))] * 6)

    assert {case.deposit.deposit_ref for case in cases} == {"a"}
    assert (books.credited, len(service.requests)) == (["a"], 1)


def test_twins_that_arrive_together_are_credited_once(gate, books):
    twins = [deposit(str(n), tx_hash="0xAB", transfer_index=n % 2 or None) for n in range(6)]

    cases = books.at_once(*[partial(gate.handle, twin) for twin in twins])

    assert len(books.credited) == 1
    assert [case.cause for case in cases].count("DUPLICATE_TRANSFER") == 5


def test_twins_that_arrive_together_in_other_spellings_are_credited_once(gate, books):
    twins = [deposit(str(n), tx_hash=spelling) for n, spelling in enumerate(TON_HASH)]

    books.at_once(*[partial(gate.handle, twin) for twin in twins])

    assert len(books.credited) == 1


def test_blocks_that_cross_credit_each_transfer_once(gate, books):
    def block(feed, hashes):
        return partial(gate.handle_many, [deposit(feed + n, tx_hash=n) for n in hashes])

    books.at_once(block("a", "1234"), block("b", "4321"), block("a", "3142"))

    assert sorted(ref[1] for ref in books.credited) == list("1234")


def test_one_ref_that_arrives_twice_with_other_hashes_is_one_case(gate, books):
    results = books.at_once(*[partial(gate.handle, deposit(tx_hash=n)) for n in "12"])

    assert sum(isinstance(result, ConflictingDeposit) for result in results) == 1
    assert "conflict" in kinds(gate)
    assert len(books.credited) == (gate.get("a").state is State.CREDITED)


def test_of_a_rescreen_and_a_rejection_of_twins_only_one_books(gate, deliver, books):
    for ref in "ab":
        deliver(400, ref, **TRANSFER)
    gate.void("a", **ANN)
    gate.rescreen("a", **ANN)
    gate.reject("b", pool="refunds", **ANN)

    results = books.at_once(
        partial(gate.rescreen, "a", **BOB), partial(gate.reject, "b", pool="refunds", **BOB)
    )
    gate.sweep()

    assert sum(isinstance(result, Refused) for result in results) == 1
    assert len(books.postings + books.routed) == 1


@pytest.mark.parametrize("head_start", [-0.01, 0.01], ids=["conflict first", "release first"])
def test_a_release_is_refused_or_is_over_before_a_conflict(gate, deliver, books, head_start):
    def after(seconds, job):
        time.sleep(max(seconds, 0))
        return job()

    deliver(REVIEW)
    gate.release("a", **ANN)

    released, conflict = books.at_once(
        partial(after, -head_start, partial(gate.release, "a", **BOB)),
        partial(after, head_start, partial(gate.handle, deposit(amount="1"))),
    )

    assert isinstance(conflict, ConflictingDeposit)
    if isinstance(released, Refused):
        assert (standing(gate.get("a")), books.postings) == ("HELD REVIEW CONFLICT", [])
    else:
        assert (gate.get("a").state, books.credited) == (State.CREDITED, ["a"])
        assert kinds(gate)[-2:] == ["release", "conflict"]


def test_of_a_withdrawal_and_the_last_approval_only_one_counts(gate, deliver, books):
    deliver(REVIEW)
    gate.release("a", **ANN)

    withdrawn, _ = books.at_once(
        partial(gate.withdraw, "a", **ANN), partial(gate.release, "a", **BOB)
    )

    assert books.credited == (["a"] if isinstance(withdrawn, Refused) else [])


def test_a_delivery_and_an_adoption_never_both_win(gate, books):
    for ref in "abcd":
        adopt = partial(gate.adopt, deposit(ref), State.CREDITED)
        _, adopted = books.at_once(partial(gate.handle, deposit(ref)), adopt)

        assert isinstance(adopted, ValueError) == (ref in books.credited)


def test_of_two_duplicates_only_one_is_rescreened(gate, deliver, books):
    for ref in "abc":
        deliver(400, ref, tx_hash="0xab")
    gate.void("a", **ANN)
    for ref in "bc":
        gate.rescreen(ref, **ANN)

    results = books.at_once(*[partial(gate.rescreen, ref, **BOB) for ref in "bc"])

    assert sum(isinstance(result, ValueError) for result in results) == 1


def test_many_approvers_at_once_credit_once(gate, deliver, books):
    deliver(REVIEW)

    books.at_once(*[partial(gate.release, "a", operator=name, reason="ok") for name in "uvwxyz"])

    assert (books.credited, kinds(gate)) == (["a"], ["decision", "approval", "release"])


def test_one_approver_twice_at_once_is_one_approval(gate, deliver, books):
    deliver(REVIEW)

    books.at_once(*[partial(gate.release, "a", **ANN)] * 2)

    assert (books.credited, kinds(gate)) == ([], ["decision", "approval"])


def test_sweepers_share_the_work(gate, deliver, service, books):
    refs = [f"d{number:02}" for number in range(12)]
    for ref in refs:
        deliver(503, ref)
    books.pass_time(10)
    service.answers = dict.fromkeys(refs[8:], REJECT)

    counts = books.at_once(*[partial(gate.sweep, per_second=30)] * 3)

    assert (sum(counts), len(service.requests)) == (12, 24)
    assert (books.credited, sorted(ref for ref, _ in books.routed)) == (refs[:8], refs[8:])


def test_two_workers_ask_a_slow_service_once_for_each_transfer(make_gate, service, books):
    def work(feed):
        gate = make_gate()
        gate.handle(deposit("shared"))
        gate.handle_many(deposit(f"{number}{feed}", tx_hash=number) for number in "1234")
        gate.sweep(per_second=1000)  # What the other worker is asking for isn't due.

    service.latency = 0.4

    assert books.at_once(partial(work, "a"), partial(work, "b")) == [None, None]
    assert [ref[0] for ref in books.credited] == list("1234s")
    assert sorted(request.ref for request in service.requests) == books.credited


@pytest.mark.parametrize("answer", [CREDIT, REJECT], ids=["CREDIT", "REJECT"])
def test_a_sweep_and_a_person_never_both_settle_a_case(gate, deliver, service, books, answer):
    refs = [f"d{number}" for number in range(6)]
    for ref in refs:
        deliver(503, ref)
    books.pass_time(10)
    service.answer = answer

    def reject(ref):
        time.sleep(0.04 * refs.index(ref))
        return gate.reject(ref, pool="manual", **ANN)

    _, *results = books.at_once(
        partial(gate.sweep, per_second=50), *[partial(reject, r) for r in refs]
    )

    assert sorted(books.credited + [ref for ref, _ in books.routed]) == refs
    for ref, result in zip(refs, results, strict=True):
        # Between a REJECT and its routing, one person can only approve another pool.
        took_effect = not isinstance(result, Refused) and not result.approvals
        assert took_effect == ((ref, "manual") in books.routed)

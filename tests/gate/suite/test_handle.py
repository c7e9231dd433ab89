from datetime import UTC, datetime, timedelta

import attrs
import pytest

from foreshock import Deposit, InvalidDeposit, NextStep
from foreshock.gate import State
from foreshock.testing import MATRIX
from tests.gate.service import (
    CREDIT,
    DEGRADED,
    REJECT,
    REVIEW,
    TIMEOUT,
    deposit,
    kinds,
    standing,
)
from tests.support.wire import response


class Crash(BaseException):
    pass


def crash():
    raise Crash


def test_each_answer_of_the_matrix_moves_money_only_as_its_verdict_says(make_gate, books, sandbox):
    states = {"CREDIT": State.CREDITED, "REJECT": State.REJECTED, "HOLD": State.HELD}
    scenarios = [scenario for scenario in MATRIX if scenario.fault is None]
    # It is replayed in every round, and so never has a date.
    (undated,) = [scenario for scenario in scenarios if scenario.name == "replayed_credit"]
    scenarios.remove(undated)
    gate = make_gate(sandbox.client(timeout=TIMEOUT))
    assert standing(gate.handle(deposit("replayed_credit:1"))) == "HELD REDECIDE UNDATED"
    for scenario in scenarios:
        gate = make_gate(sandbox.client(timeout=TIMEOUT, max_attempts=1))
        case = gate.handle(deposit(f"{scenario.name}:1"))

        assert case.state is states[scenario.verdict], scenario.name
        assert case.coverage_degraded is scenario.coverage_degraded
        step = scenario.next_step if case.state is State.HELD else NextStep.NONE
        if scenario.name == "conflict":  # A first 409 is asked once more.
            step = NextStep.RETRY
        assert case.next_step is step, scenario.name
        falls_due = step in (NextStep.RETRY, NextStep.REDECIDE) or scenario.status == 401
        assert (case.due_at is not None) is falls_due, scenario.name
        assert case == gate.get(f"{scenario.name}:1")

    assert books.credited == sorted(f"{s.name}:1" for s in scenarios if s.verdict == "CREDIT")
    assert books.routed == [
        (f"{s.name}:1", None if s.name == "unpooled_reject" else "quarantine")
        for s in scenarios
        if s.verdict == "REJECT"
    ]


def test_a_cause_is_one_string_to_group_by(deliver):
    causes = [
        (REVIEW, "HELD REVIEW RISK"),
        (REVIEW | {"reason_codes": ["PEP", "MIXER"]}, "HELD REVIEW MIXER,PEP"),
        (DEGRADED, "HELD REDECIDE LIST_STALE"),
        ({"verdict": "MAYBE"}, "HELD REVIEW UNRECOGNIZED"),
        (503, "HELD RETRY SERVER_ERROR"),
        (400, "HELD ALERT HTTP_400"),
        (408, "HELD RETRY HTTP_408"),
        (CREDIT, "CREDITED NONE None"),
        (REJECT, "REJECTED NONE RISK"),
    ]
    for number, (answer, expected) in enumerate(causes):
        case = deliver(answer, str(number))
        assert standing(case) == expected
        assert case.cause is None or type(case.cause) is str  # As `get` reads it back.


@pytest.mark.parametrize("answer", [CREDIT, REJECT, REVIEW, 503], ids=str)
def test_a_redelivery_returns_the_case_and_asks_nothing(gate, deliver, service, books, answer):
    first = deliver(answer)
    before = books.postings, books.routed

    assert gate.handle(deposit()) == first
    assert (books.postings, books.routed) == before
    assert len(service.requests) == 1


def test_a_deposit_is_committed_before_it_is_decided(make_gate, books, service):
    gate = make_gate(lease=900)
    began = datetime.now(UTC) - timedelta(milliseconds=2)  # SQLite's clock counts milliseconds.
    service.meanwhile = crash
    with pytest.raises(Crash):
        gate.handle(deposit())

    case = gate.handle(deposit())
    assert standing(case) == "HELD RETRY UNDECIDED"
    assert (case.due_at - case.received_at).total_seconds() == pytest.approx(900)
    assert began <= case.received_at <= datetime.now(UTC)
    assert gate.sweep() == 0
    books.pass_time(900)
    assert gate.sweep() == 1
    assert books.postings == [("a", "7351.25")]


def test_a_ref_that_cannot_be_stored_is_refused(gate, service):
    for ref in ("a\0b", "é" * 1001):
        with pytest.raises(ValueError, match="deposit_ref can't be stored") as raised:
            gate.handle(deposit(ref))
        assert isinstance(raised.value, InvalidDeposit)
        assert raised.value.deposit_ref == ref
        assert (gate.get(ref), gate.history(ref)) == (None, [])
    assert service.requests == []

    longest = "".join(chr(0x10000 + n * 7919 % 60000) for n in range(500))
    assert gate.handle(deposit(longest)).state is State.CREDITED


def test_whatever_a_deposit_holds_is_sent_again_as_it_was(gate, service, books):
    odd = Deposit(
        " %s :x '\n🦊",
        asset="TKN\0\0",
        tx_hash="\0" * 9000,
        transfer_index=2**63 - 1,
        amount="0." + "1" * 78,
        extra={"n": [1.0, 1e300, 2**70, None], "\0": {"": "\\u0000"}},
    )
    service.answer = 503
    assert gate.handle(odd).deposit == odd
    assert [standing(case) for case in gate.holds()] == ["HELD RETRY SERVER_ERROR"]

    service.answer = CREDIT
    assert gate.sweep(early=True) == 1
    assert [request.body.decode() for request in service.requests] == [odd.to_json()] * 2
    assert gate.history(odd.deposit_ref)[0].record["request_body"] == odd.to_json()
    assert list(gate.reconcile(books.postings)) == []


def test_whatever_the_service_says_can_be_stored(gate, deliver, books):
    long = "".join(map(str, range(5000)))
    odd = {"risk_level": "\0" + long, "reason_codes": ["A\0", long], "pool": "p\0"}

    held = deliver(REVIEW | odd)
    deliver(REJECT | odd, "b")
    deliver(response(b"\0\xff", 400), "c")

    assert (held.cause, held.risk_level) == (long[:400], "\ufffd" + long[:99])
    assert gate.history("a")[0].record["reason_codes"] == ["A\ufffd", long]
    assert list(gate.holds(cause=held.cause)) == [held]
    assert books.routed == [("b", "p\ufffd")]
    assert kinds(gate, "c") == ["decision"]


def test_a_blind_spot_is_remembered_after_a_clean_credit(gate, deliver):
    deliver(DEGRADED | {"reason_codes": ["COVERAGE_BLIND_SPOT"]})
    gate.sweep(early=True)

    case = gate.get("a")
    assert (case.state, case.round, case.coverage_degraded) == (State.CREDITED, 1, True)


def test_a_case_is_frozen_and_has_no_truth_value(deliver):
    case = deliver(REVIEW)

    with pytest.raises(TypeError, match="no truth value"):
        bool(case)
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        case.state = State.CREDITED

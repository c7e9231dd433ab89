"""A service that wasn't told the sender may have screened nobody, so its CREDIT isn't enough."""

import pytest

from foreshock.gate import State
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    DAY,
    REJECT,
    REVIEW,
    by_two,
    deposit,
    kinds,
    standing,
)

NO_SENDER = "HELD REVIEW NO_SENDER"


@pytest.mark.parametrize("sender", [None, "", " \t"])
def test_a_credit_with_no_sender_waits_until_people_release_it(gate, deliver, books, sender):
    assert standing(deliver(CREDIT, from_address=sender)) == NO_SENDER
    assert (kinds(gate), books.postings) == (["unposted_decision"], [])
    assert list(gate.reconcile([("a", "7351.25")])) == [("a", "NOT_CLEARED")]

    assert by_two(gate.release).state is State.CREDITED
    assert (books.credited, list(gate.reconcile(books.postings))) == (["a"], [])


def test_a_reject_with_no_sender_still_rejects(deliver, books):
    assert deliver(REJECT, from_address=None).state is State.REJECTED


@pytest.mark.parametrize(
    ("first", "confirmation", "expected"),
    [
        (CREDIT, CREDIT, "CREDITED NONE None"),
        (REVIEW, CREDIT, "CREDITED NONE None"),
        (CREDIT, REVIEW | {"risk_level": "low"}, "HELD REVIEW RISK"),
    ],
)
def test_a_credit_confirms_a_release_and_a_risk_review_does_not(
    gate, deliver, service, books, first, confirmation, expected
):
    deliver(first, from_address=None)
    books.pass_time(2 * DAY)
    assert by_two(gate.release).release_pending
    service.answer = confirmation
    gate.sweep()

    assert standing(gate.get("a")) == expected


def test_a_service_that_finds_the_sender_itself_needs_none(gate, make_gate, books):
    trusting = make_gate(require_sender=False)
    gate.handle(deposit("held", from_address=None))

    trusting.handle(deposit("new", from_address=None))
    for who in (ANN, BOB):
        trusting.rescreen(cause="NO_SENDER", **who)
    trusting.sweep()

    assert books.credited == ["held", "new"]
    assert (gate.require_sender, trusting.require_sender) == (True, False)


@pytest.mark.parametrize("value", [None, "false", 0])
def test_only_a_bool_turns_the_rule_off(make_gate, value):
    with pytest.raises(TypeError, match="require_sender must be"):
        make_gate(require_sender=value)

import json

import pytest
from attrs import evolve

from foreshock import NextStep
from foreshock.gate._row import Answer, EventRow, HoldKind
from foreshock.gate._rules import bookings
from foreshock.gate._rules.transitions import Booking, Change

from .rows import (
    ALREADY_POSTED,
    AS_DUPLICATE,
    AS_REJECTED,
    CREDITED,
    DUE,
    DUPLICATE,
    NOW,
    REJECTED,
    REVIEW,
    UNROUTED,
    VOID,
    perhaps,
    same,
    with_claim_ended,
)

NEW = evolve(DUE, was_held=False)
UNPOSTED = "unposted_decision", {}
FAILURE = "callback_failed", {}
CREDITING = Booking("credit", evolve(NEW, answer=Answer.READ), (UNPOSTED,))
ROUTING = Booking("route", UNROUTED)


def test_a_routing_finishes_a_rejection():
    events = (("routed", {"pool": "returns"}),)

    assert bookings.routed(UNROUTED) == Change(
        UNROUTED, with_claim_ended(UNROUTED, **AS_REJECTED), events, ROUTING
    )


def test_a_rejection_that_another_worker_has_routed_is_not_routed_again():
    assert bookings.routed(REJECTED) == Change(REJECTED, REJECTED)


@pytest.mark.parametrize(
    ("twin", "is_a_rival"),
    [
        (same(CREDITED), True),
        (same(UNROUTED), True),
        (same(VOID, answer=Answer.REJECT), True),
        (same(VOID), False),
        (same(DUPLICATE), False),
        (perhaps(CREDITED), False),
    ],
)
def test_a_credit_yields_to_the_same_transfer_if_that_is_booked_or_rejected(twin, is_a_rival):
    assert bookings.rival(DUE, [perhaps(DUE, "c"), twin]) == (twin.row if is_a_rival else None)


def test_a_rejection_has_no_rival_since_it_is_final():
    assert bookings.rival(UNROUTED, [same(VOID, answer=Answer.REJECT)]) is None


EARLIER, LATER = DUE.id - 1, DUE.id + 1


def histories(**events):
    """Give each ref one event, as a kind and a record, after an event that doesn't matter."""

    def history(ref):
        return [
            EventRow(id=1, deposit_ref=ref, at=NOW, kind=kind, record=json.dumps(record))
            for kind, record in (("decision", {}), events.get(ref, ("requeue", {})))
        ]

    return history


@pytest.mark.parametrize(
    ("twin", "events", "was_missed"),
    [
        (perhaps(DUE, id=EARLIER), {}, True),
        (perhaps(VOID, id=EARLIER), {"b": ("duplicate", {"duplicate_of": "a"})}, True),
        (perhaps(CREDITED, id=EARLIER), {"a": ("rescreen", {})}, False),
        (perhaps(CREDITED, id=EARLIER), {"a": ("rescreen", {"cause": "HTTP_500"})}, True),
        (perhaps(DUE, id=LATER), {}, False),
        (perhaps(VOID, id=LATER), {}, False),
        (perhaps(VOID, id=LATER, answer=Answer.REJECT), {}, True),
        (perhaps(UNROUTED, id=LATER), {}, True),
        (perhaps(CREDITED, id=LATER), {}, True),
        (perhaps(CREDITED, id=LATER), {"a": ("rescreen", {})}, False),
        (perhaps(CREDITED, id=LATER), {"b": ("duplicate", {"duplicate_of": "a"})}, False),
        (perhaps(CREDITED, id=LATER), {"b": ("duplicate", {"duplicate_of": "c"})}, True),
        (perhaps(ALREADY_POSTED, id=LATER), {}, True),
        (perhaps(ALREADY_POSTED, id=LATER), {"b": ("duplicate", {"duplicate_of": "a"})}, False),
    ],
)
def test_a_credit_yields_to_a_twin_that_nobody_compared_it_with(twin, events, was_missed):
    twins = [perhaps(DUPLICATE, "c", id=LATER), twin]

    found = bookings.missed_twin(DUE, twins, histories(**events))

    assert found == (twin.row if was_missed else None)


def test_a_rejection_yields_to_no_missed_twin():
    assert bookings.missed_twin(UNROUTED, [perhaps(CREDITED, id=EARLIER)], histories()) is None


def test_no_history_is_read_for_a_case_with_no_twin():
    assert bookings.missed_twin(DUE, [], history=pytest.fail) is None


def test_a_credit_that_yields_waits_as_a_duplicate():
    row = evolve(DUE, due_at=None)

    change = bookings.stopped_by_rival(
        row, Booking("credit", row, (UNPOSTED,)), same(VOID).row, NOW
    )

    events = UNPOSTED, ("duplicate", {"duplicate_of": "b"})
    assert change == Change(row, with_claim_ended(row, **AS_DUPLICATE, due_at=NOW), events)


def test_entries_are_looked_for_under_each_twin_that_is_not_active():
    twins = [same(VOID, "b"), perhaps(DUPLICATE, "c"), perhaps(REVIEW, "d")]

    assert [row.deposit_ref for row in bookings.refs_to_check(DUE, twins)] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("row", "step", "was_held"),
    [
        (NEW, NextStep.ALERT, True),
        (UNROUTED, NextStep.ROUTE, True),
        (evolve(UNROUTED, was_held=False), NextStep.ROUTE, False),
    ],
)
def test_a_case_with_an_entry_waits_for_an_engineer_and_never_falls_due(row, step, was_held):
    callback = "route" if step is NextStep.ROUTE else "credit"
    booking = Booking(callback, evolve(row, failing_since=NOW), (UNPOSTED,))

    change = bookings.already_posted(row, booking, same(VOID).row)

    parked = with_claim_ended(
        row, hold_kind=HoldKind.ALREADY_POSTED, cause="ALREADY_POSTED", due_at=None
    )
    events = UNPOSTED, ("already_posted", {"posted_under": "b"})
    assert change == Change(row, evolve(parked, next_step=step, was_held=was_held), events)


def test_a_credit_that_raised_is_an_alert_and_is_tried_again_in_a_minute():
    booking = evolve(
        CREDITING, unbooked=evolve(CREDITING.unbooked, hold_kind=HoldKind.STORED_FAULT)
    )

    change = bookings.failed(NEW, booking, FAILURE, NOW)

    alert = with_claim_ended(
        DUE, answer=Answer.READ, next_step=NextStep.ALERT, cause="CALLBACK_FAILED"
    )
    new = evolve(alert, due_at=NOW + 60, failing_since=NOW)
    assert change == Change(NEW, new, (UNPOSTED, FAILURE))


def test_a_routing_that_raised_stays_rejected_and_is_tried_again():
    change = bookings.failed(UNROUTED, ROUTING, FAILURE, NOW + 5)

    new = evolve(UNROUTED, fencing_token=8, due_at=NOW + 65, failing_since=NOW + 5)
    assert change == Change(UNROUTED, new, (FAILURE,))

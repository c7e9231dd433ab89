import pytest
from attrs import evolve

from foreshock.gate._row import Answer
from foreshock.gate._rules import twins
from foreshock.gate._rules.transitions import Change

from .rows import (
    ALREADY_POSTED,
    AS_DUPLICATE,
    CREDITED,
    DUE,
    DUPLICATE,
    NOW,
    REJECTED,
    RELEASE_WAITS,
    REVIEW,
    UNROUTED,
    UNSTORED,
    VOID,
    approved,
    cancelled,
    perhaps,
    same,
    with_claim_ended,
)

ARRIVAL = Change(UNSTORED, DUPLICATE)
B_IS_VOIDED = Change(evolve(REVIEW, deposit_ref="b"), evolve(VOID, deposit_ref="b"))
B_IS_REJECTED = Change(evolve(REVIEW, deposit_ref="b"), evolve(UNROUTED, deposit_ref="b"))
EVENT = "twin_changed", {"twin": "b", "change": "rejected"}


def with_reject(row):
    return evolve(row, answer=Answer.REJECT)


@pytest.mark.parametrize(
    ("change", "news"),
    [
        (ARRIVAL, "arrived"),
        (Change(UNSTORED, VOID), "arrived"),
        (Change(REVIEW, VOID), "voided"),
        (Change(VOID, UNROUTED), "rejected"),
        (Change(DUE, with_reject(UNROUTED)), "rejected"),
        (Change(VOID, with_reject(VOID)), "got_reject"),
        (Change(UNROUTED, with_reject(UNROUTED)), "got_reject"),
        (Change(VOID, DUE, (("approvals_cancelled", {}), ("rescreen", {}))), "rescreened"),
        (Change(with_reject(VOID), with_reject(VOID)), None),
        (Change(UNROUTED, REJECTED), None),
        (Change(DUE, CREDITED, (("decision", {}),)), None),
    ],
)
def test_which_changes_matter_to_twins(change, news):
    assert twins.news_of(change) == news
    assert twins.to_tell(change, [same(DUE)]) == (["b"] if news else [])


def test_only_open_and_void_twins_are_told():
    rows = [DUE, CREDITED, VOID, REJECTED, UNROUTED, ALREADY_POSTED]

    told = twins.to_tell(ARRIVAL, [perhaps(row, str(n)) for n, row in enumerate(rows)])

    assert told == ["0", "2", "4", "5"]


@pytest.mark.parametrize(
    ("change", "count", "told"), [(ARRIVAL, 20, 20), (ARRIVAL, 21, 0), (B_IS_VOIDED, 21, 21)]
)
def test_an_arrival_with_very_many_twins_tells_none(change, count, told):
    assert len(twins.to_tell(change, [perhaps(DUE)] * count)) == told


def test_a_twins_change_outdates_forms_and_disturbs_no_worker():
    assert twins.told(DUE, B_IS_REJECTED, NOW) == Change(DUE, evolve(DUE, version=4), (EVENT,))


def test_a_twins_change_cancels_approvals():
    row = approved(REVIEW, "release", "ann")

    events = cancelled("release", "ann"), EVENT
    assert twins.told(row, B_IS_REJECTED, NOW) == Change(row, evolve(REVIEW, version=4), events)


def test_a_twins_change_sends_a_release_that_waits_back_to_people():
    row = evolve(RELEASE_WAITS, due_at=None)

    new = with_claim_ended(row, **AS_DUPLICATE, release=None, due_at=NOW)
    events = cancelled("release", "ann", "bob"), EVENT, ("duplicate", {"duplicate_of": "b"})
    assert twins.told(row, B_IS_REJECTED, NOW) == Change(row, new, events)


@pytest.mark.parametrize("row", [approved(REVIEW, "release", "ann"), RELEASE_WAITS])
def test_a_twins_void_outdates_forms_and_cancels_nothing(row):
    event = "twin_changed", {"twin": "b", "change": "voided"}

    assert twins.told(row, B_IS_VOIDED, NOW) == Change(row, evolve(row, version=4), (event,))


def test_a_case_that_was_finished_meanwhile_is_left_alone():
    assert twins.told(CREDITED, B_IS_REJECTED, NOW) == Change(CREDITED, CREDITED)

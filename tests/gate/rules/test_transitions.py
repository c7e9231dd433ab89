import pytest
from attrs import evolve

from foreshock import NextStep
from foreshock.gate._row import Answer
from foreshock.gate._rules import transitions
from foreshock.gate._rules.transitions import Change

from .rows import (
    AS_REJECTED,
    CREDITED,
    DAY,
    DUE,
    NOW,
    POLICY,
    REJECTED,
    RELEASE_WAITS,
    REVIEW,
    STORED_FAULT,
    UNREADABLE,
    VOID,
    approved,
    cancelled,
)


@pytest.mark.parametrize(
    ("screened_at", "is_recent"),
    [(None, False), (NOW + 1, False), (NOW, True), (NOW - DAY, True), (NOW - DAY - 1, False)],
)
def test_a_screening_is_recent_for_max_verdict_age_and_never_before_its_date(
    screened_at, is_recent
):
    assert transitions.is_recent(evolve(DUE, screened_at=screened_at), NOW, POLICY) is is_recent


@pytest.mark.parametrize(
    ("row", "matters"), [(DUE, True), (VOID, True), (CREDITED, False), (REJECTED, False)]
)
@pytest.mark.parametrize("answer", [Answer.UNREAD, Answer.ONE_409])
def test_an_unread_answer_matters_until_the_case_is_final(row, answer, matters):
    assert transitions.is_unread(evolve(row, answer=answer)) is matters


@pytest.mark.parametrize(
    ("failing_for", "wait"), [(0, 5), (40, 5), (3000, 300), (DAY, transitions.LONGEST_RETRY_WAIT)]
)
def test_a_wait_grows_to_a_tenth_of_the_time_spent_failing(failing_for, wait):
    failing = evolve(DUE, failing_since=NOW - failing_for)

    assert transitions.retried(failing, 5, NOW) == evolve(failing, due_at=NOW + wait)


@pytest.mark.parametrize(
    ("answer", "due_at", "expected"),
    [
        (Answer.UNREAD, None, (NOW, None)),
        (Answer.UNREAD, NOW + 5, (NOW + 5, NOW - 50)),
        (Answer.READ, NOW, (None, None)),
    ],
)
def test_a_void_case_is_due_only_until_its_answer_is_read(answer, due_at, expected):
    row = evolve(VOID, answer=answer, due_at=due_at, failing_since=NOW - 50)

    new = transitions.due_only_if_unread(row, NOW)

    assert (new.due_at, new.failing_since) == expected


@pytest.mark.parametrize(
    ("differs", "expected"),
    [
        ({}, True),
        ({"due_at": NOW}, True),
        ({"failing_since": NOW - DAY}, False),
        ({"due_at": NOW - 1}, False),
        ({"due_at": None}, False),
        ({"failing_since": None}, False),
        ({"answer": Answer.READ}, False),
    ],
    ids=str,
)
def test_a_round_is_unreadable_after_a_day_of_trying(differs, expected):
    assert transitions.is_unreadable(evolve(VOID, **UNREADABLE | differs), NOW, POLICY) is expected


def test_with_no_route_a_rejection_is_finished_at_once():
    failing = evolve(DUE, failing_since=NOW - 50)

    new = transitions.rejected(failing, "returns", NOW, evolve(POLICY, routes=False))

    assert new == evolve(DUE, **AS_REJECTED, pool="returns", is_taken_over=True)


def test_a_routing_starts_its_own_count_of_failures():
    failing = evolve(DUE, failing_since=NOW - 50)

    assert transitions.rejected(failing, None, NOW, POLICY).failing_since is None


@pytest.mark.parametrize(
    ("old", "new", "is_told"),
    [
        (evolve(DUE, was_held=False), DUE, True),
        (evolve(DUE, was_held=False), evolve(DUE, was_held=False), False),
        (DUE, evolve(DUE, next_step=NextStep.REDECIDE), False),
        (DUE, REVIEW, True),
        (DUE, STORED_FAULT, True),
        (REVIEW, evolve(REVIEW, cause="MIXER"), False),
        (REVIEW, DUE, False),
        (REVIEW, VOID, True),
    ],
)
def test_on_change_hears_of_a_first_hold_a_new_state_and_a_need_for_people(old, new, is_told):
    assert transitions.needs_notice(Change(old, new)) is is_told


def test_a_retry_that_shows_nothing_new_keeps_the_version_and_the_approvals():
    old = approved(evolve(DUE, answer=Answer.REJECT), "reject", "ann")
    new = evolve(old, due_at=NOW + 5)

    assert transitions.change_keeping_claim(old, new, ("note", {})) == Change(
        old, new, (("note", {}),)
    )


@pytest.mark.parametrize("news", [{"cause": "MIXER"}, {"answer": Answer.REJECT}], ids=str)
def test_news_cancels_the_approvals_that_wait(news):
    old = approved(REVIEW, "release", "ann")

    change = transitions.change_keeping_claim(old, evolve(old, **news), ("note", {}))

    events = cancelled("release", "ann"), ("note", {})
    assert change == Change(old, evolve(REVIEW, **news, version=4), events)


def test_a_release_outlasts_a_fault_and_ends_with_a_stop():
    fault = transitions.change_keeping_claim(
        RELEASE_WAITS, evolve(STORED_FAULT, release=RELEASE_WAITS.release)
    )
    stop = transitions.change_keeping_claim(
        RELEASE_WAITS, evolve(REVIEW, release=RELEASE_WAITS.release)
    )

    assert (fault.new.release, fault.events) == (RELEASE_WAITS.release, ())
    assert (stop.new.release, stop.events) == (None, (cancelled("release", "ann", "bob"),))

import json

import pytest
from attrs import evolve

from foreshock import NextStep
from foreshock.gate import Option, Refused
from foreshock.gate._row import Answer, HoldKind, State
from foreshock.gate._rules import actions
from foreshock.gate._rules.actions import Action, ActionRequest
from foreshock.gate._rules.transitions import Booking, Change

from .rows import (
    ALREADY_POSTED,
    AS_CREDITED,
    AS_DUPLICATE,
    AS_STOPPED,
    AS_UNDECIDED,
    AS_UNROUTED,
    AS_VOID,
    CREDITED,
    DAY,
    DUE,
    DUPLICATE,
    NEXT_ROUND,
    NOW,
    POLICY,
    REJECTED,
    RELEASE_WAITS,
    REVIEW,
    STOPPED,
    STORED_FAULT,
    UNREADABLE,
    UNROUTED,
    VOID,
    approved,
    cancelled,
    perhaps,
    same,
    with_claim_ended,
)

BOB = {"operator": "bob", "reason": "why"}
ALONE = BOB | {"approvers": ["bob"]}
BOTH = BOB | {"approvers": ["ann", "bob"]}
BODY = {"request_body": "the request"}
REVIEWED = {"reviewed_at": NOW, "is_taken_over": True}
NOTHING_WAITS = "no approval and no release is waiting"


def bob(action, row, pool=None, twins=(), policy=POLICY):
    return actions.acted(row, Action(action), ActionRequest("bob", "why", pool), twins, NOW, policy)


def options(row, twins=(), operator=None):
    return actions.options(row, twins, operator, NOW, POLICY)


@pytest.mark.parametrize(
    ("row", "people"),
    [
        (DUE, {"requeue": 1, "reject": 1, "void": 1}),
        (STORED_FAULT, {"requeue": 1, "rescreen": 2, "reject": 1, "void": 1}),
        (REVIEW, {"rescreen": 2, "release": 2, "reject": 1, "void": 1}),
        (STOPPED, {"rescreen": 2, "reject": 1, "void": 1}),
        (DUPLICATE, {"rescreen": 2, "reject": 2, "void": 1}),
        (VOID, {"rescreen": 2, "reject": 2}),
        (ALREADY_POSTED, {"requeue": 1}),
        (UNROUTED, {"reject": 1}),
        (evolve(UNROUTED, service_named_pool=True), {"reject": 2}),
        (CREDITED, {}),
    ],
)
def test_one_person_may_stop_money_and_it_takes_two_to_let_it_through(row, people):
    assert {name: one.people for name, one in options(row).items() if not one.refusal} == people


def test_a_refused_action_still_says_how_many_people_it_usually_takes():
    assert [one.people for one in options(CREDITED).values()] == [1, 2, 2, 1, 1, 1]


@pytest.mark.parametrize(("age", "confirmed"), [(0, []), (DAY + 1, ["release"])])
def test_only_a_release_of_an_old_screening_is_confirmed_first(age, confirmed):
    found = options(evolve(REVIEW, screened_at=NOW - age))

    assert [name for name, one in found.items() if one.confirms is not False] == confirmed


@pytest.mark.parametrize(
    ("row", "refusal"),
    [(REVIEW, NOTHING_WAITS), (approved(REVIEW, "release", "ann"), None), (RELEASE_WAITS, None)],
)
def test_only_what_waits_can_be_withdrawn(row, refusal):
    assert options(row)["withdraw"] == Option(refusal=refusal, people=1)


@pytest.mark.parametrize(
    "operator", ["Straße", " STRASSE ", "\N{FULLWIDTH LATIN CAPITAL LETTER S}traße"]
)
def test_a_person_counts_once_however_their_name_is_spelled(operator):
    row = approved(REVIEW, "release", "Straße")
    reason = f"{operator!r} has approved this already: it takes someone else"

    with pytest.raises(Refused) as refused:
        actions.acted(row, Action.RELEASE, ActionRequest(operator, "why"), [], NOW, POLICY)

    assert str(refused.value) == f"can't release 'a': {reason}"
    assert options(row, operator=operator)["release"].refusal == reason
    assert options(row, operator=operator)["rescreen"].refusal is None
    assert options(row)["release"].refusal is None


@pytest.mark.parametrize(
    ("row", "action", "reason"),
    [
        (
            ALREADY_POSTED,
            "void",
            "the books have an entry for it: an engineer removes that and requeues, or adopts it",
        ),
        (VOID, "release", "it is VOID: only a rescreen or a rejection can undo that"),
        (CREDITED, "void", "it is CREDITED, which is final"),
        (
            DUPLICATE,
            "requeue",
            "it waits for people, and no answer from the service can change that",
        ),
        (
            evolve(STOPPED, cause="WITHDRAWN"),
            "release",
            "its release was withdrawn: it must be rescreened before it can be released",
        ),
        (
            STOPPED,
            "release",
            "only a deposit that the service screened in full, and held for review, is released",
        ),
        (
            DUE,
            "rescreen",
            "the service may have stored a verdict for this round: requeue it to find out",
        ),
        (
            evolve(DUE, answer=Answer.UNASKED),
            "rescreen",
            "it needs no new round: a sweep asks again in this one when it is due, or requeued",
        ),
        (
            evolve(VOID, answer=Answer.REJECT),
            "rescreen",
            "the service has rejected it, so it is never screened again",
        ),
        (
            evolve(VOID, answer=Answer.UNREAD),
            "rescreen",
            "the service may have stored a verdict for this round: a sweep must read it first",
        ),
        (evolve(VOID, answer=Answer.REJECT), "reject", None),
    ],
)
def test_a_refusal_says_why(row, action, reason):
    assert options(row)[action].refusal == reason


@pytest.mark.parametrize(
    ("row", "action", "twin", "reason"),
    [
        (REVIEW, "release", same(REJECTED), "the same transfer was rejected as 'b'"),
        (
            VOID,
            "rescreen",
            same(VOID, answer=Answer.REJECT),
            "the same transfer was rejected as 'b'",
        ),
        (VOID, "reject", same(VOID, answer=Answer.REJECT), None),
        (VOID, "rescreen", perhaps(REJECTED), None),
        (VOID, "reject", same(DUE), "the same transfer is still held as 'b': resolve that first"),
        (DUPLICATE, "rescreen", same(CREDITED), "the same transfer is CREDITED as 'b'"),
        (DUPLICATE, "rescreen", same(DUPLICATE), None),
        (DUPLICATE, "void", same(CREDITED), None),
        (REVIEW, "reject", same(REVIEW), None),
        (
            DUPLICATE,
            "rescreen",
            perhaps(DUE),
            "the service may have stored a verdict for its twin 'b': a sweep must read it",
        ),
        (DUPLICATE, "reject", perhaps(DUE), None),
    ],
)
def test_a_twin_can_stand_in_the_way(row, action, twin, reason):
    assert options(row, [perhaps(VOID, "c"), twin])[action].refusal == reason


@pytest.mark.parametrize(
    ("row", "twins"),
    [
        (evolve(DUE, **UNREADABLE), []),
        (evolve(STOPPED, **UNREADABLE), []),
        (STOPPED, [same(VOID, **UNREADABLE)]),
    ],
)
def test_an_unreadable_round_is_passed_by_two_people_but_not_in_bulk(row, twins):
    assert options(row, twins)["rescreen"] == Option(refusal=None, people=2)
    assert bob("rescreen", approved(row, "rescreen", "ann"), twins=twins).new.round == 3
    assert actions.is_skipped_in_bulk(row, "bob", twins)


def test_one_unreadable_round_excuses_no_other():
    unreadable = same(VOID, **UNREADABLE)

    assert (
        "this round"
        in options(evolve(VOID, answer=Answer.UNREAD), [unreadable])["rescreen"].refusal
    )
    assert "twin 'c'" in options(VOID, [unreadable, perhaps(DUE, "c")])["rescreen"].refusal


@pytest.mark.parametrize(
    ("row", "twins", "is_allowed"),
    [
        (ALREADY_POSTED, [same(CREDITED, "c"), same(VOID)], True),
        (ALREADY_POSTED, [perhaps(DUPLICATE)], True),
        (ALREADY_POSTED, [perhaps(REVIEW)], False),
        (evolve(ALREADY_POSTED, state=State.REJECTED), [same(VOID)], False),
    ],
)
def test_a_hold_whose_entry_may_be_its_twins_can_be_voided(row, twins, is_allowed):
    assert (options(row, twins)["void"].refusal is None) is is_allowed


def test_an_action_is_refused_for_the_same_twins_as_its_option():
    with pytest.raises(Refused, match="CREDITED as 'b'"):
        bob("rescreen", DUPLICATE, twins=[same(CREDITED)])


def test_an_approval_waits_for_the_others_and_disturbs_no_worker():
    row = approved(DUPLICATE, "reject", "ann", pool="fees")

    change = bob("reject", row, "fees", policy=evolve(POLICY, approvals=3))

    new = evolve(approved(row, "reject", "ann", "bob", pool="fees"), version=4)
    assert change == Change(row, new, (("approval", BOB | {"pool": "fees", "action": "reject"}),))


@pytest.mark.parametrize(("action", "pool"), [("rescreen", None), ("reject", "returns")])
def test_another_action_or_pool_starts_the_count_again(action, pool):
    change = bob(action, approved(DUPLICATE, "reject", "ann", pool="fees"), pool)

    assert change.new.approvals == approved(DUPLICATE, action, "bob", pool=pool).approvals
    assert change.events[0] == cancelled("reject", "ann")


@pytest.mark.parametrize(
    ("due_at", "answer", "expected"),
    [
        (None, Answer.READ, (NOW, Answer.READ)),
        (NOW + 50, Answer.ONE_409, (NOW, Answer.UNREAD)),
        (NOW - 50, Answer.UNREAD, (NOW - 50, Answer.UNREAD)),
    ],
)
def test_a_requeue_starts_the_counts_again_and_hides_no_delay(due_at, answer, expected):
    row = evolve(STORED_FAULT, due_at=due_at, answer=answer, failing_since=NOW - DAY)

    change = bob("requeue", row)

    due = with_claim_ended(
        STORED_FAULT, hold_kind=HoldKind.DUE, next_step=NextStep.RETRY, is_taken_over=True
    )
    new = evolve(due, due_at=expected[0], answer=expected[1])
    assert change == Change(row, new, (("requeue", ALONE),))


def test_a_requeued_rejection_is_routed_and_not_screened():
    parked = evolve(ALREADY_POSTED, state=State.REJECTED, next_step=NextStep.ROUTE)

    new = bob("requeue", parked).new

    assert new == with_claim_ended(
        parked, hold_kind=HoldKind.UNROUTED, due_at=NOW, is_taken_over=True
    )


@pytest.mark.parametrize(("case", "reviewed_at"), [(DUPLICATE, NOW), (VOID, None)])
def test_a_rescreen_starts_a_new_round_and_ends_a_doubt_or_a_void(case, reviewed_at):
    row = approved(evolve(case, was_undated=True, failing_since=NOW), "rescreen", "ann")

    due = with_claim_ended(case, **AS_UNDECIDED, **NEXT_ROUND, duplicate_of=None)
    new = evolve(due, reviewed_at=reviewed_at, is_taken_over=True)
    assert bob("rescreen", row) == Change(row, new, (("rescreen", BOTH),))


def test_a_release_of_a_recent_screening_credits():
    row = approved(REVIEW, "release", "ann")

    booking = Booking("credit", evolve(REVIEW, **REVIEWED), (("release_approved", BOTH),))
    new = with_claim_ended(REVIEW, **AS_CREDITED, **REVIEWED)
    assert bob("release", row) == Change(row, new, (("release", BOTH | BODY),), booking)


def test_a_release_of_an_old_screening_waits_for_the_next_round():
    row = approved(evolve(REVIEW, screened_at=NOW - DAY - 1), "release", "ann")

    new = with_claim_ended(
        REVIEW, **AS_UNDECIDED, **NEXT_ROUND, **REVIEWED, release=json.dumps(BOTH | BODY)
    )
    assert bob("release", row) == Change(row, new, (("release_approved", BOTH),))


def test_a_rejection_records_its_pool_and_the_request():
    new = with_claim_ended(DUE, **AS_UNROUTED, pool="fees")

    events = (("reject", ALONE | BODY | {"pool": "fees"}),)
    assert bob("reject", DUE, "fees") == Change(DUE, new, events)


def test_a_void_case_stays_due_while_its_answer_is_unread():
    alert = evolve(DUE, due_at=None)

    new = with_claim_ended(alert, **AS_VOID, due_at=NOW, is_taken_over=True)
    assert bob("void", alert) == Change(alert, new, (("void", ALONE | BODY),))


@pytest.mark.parametrize(
    ("twins", "people"),
    [
        ([], 1),
        ([same(VOID)], 2),
        ([same(VOID), same(DUPLICATE, "c")], 1),
        ([same(VOID), same(CREDITED, "c")], 1),
        ([same(VOID), perhaps(CREDITED, "c")], 2),
        ([same(REVIEW), perhaps(VOID, "c")], 1),
        ([perhaps(VOID), perhaps(VOID, "c")], 2),
        ([perhaps(VOID), perhaps(REVIEW, "c")], 1),
    ],
)
def test_it_takes_two_to_void_the_last_case_of_a_transfer(twins, people):
    found = options(REVIEW, twins)

    assert (found["void"].people, found["reject"].people) == (people, 1)
    assert (bob("void", REVIEW, twins=twins).new.state is State.VOID) is (people == 1)


VOID_APPROVAL = "approval", BOB | {"action": "void"}


@pytest.mark.parametrize(
    ("row", "ended", "due_at"),
    [
        (approved(REVIEW, "release", "ann"), ["ann"], None),
        (evolve(RELEASE_WAITS, due_at=None), ["ann", "bob"], NOW),
    ],
)
def test_the_first_approval_of_a_void_puts_the_case_in_doubt(row, ended, due_at):
    change = bob("void", row, twins=[perhaps(VOID, "c"), same(VOID), same(VOID, "d")])

    new = with_claim_ended(row, **AS_DUPLICATE, release=None, due_at=due_at, is_taken_over=True)
    events = cancelled("release", *ended), VOID_APPROVAL, ("duplicate", {"duplicate_of": "b"})
    assert change == Change(row, approved(new, "void", "bob"), events)


def test_an_approval_of_a_void_keeps_the_cause_of_an_earlier_doubt():
    row = evolve(DUPLICATE, cause="CONFLICT", duplicate_of=None)

    new = approved(evolve(row, version=4), "void", "bob")
    assert bob("void", row, twins=[same(VOID)]) == Change(row, new, (VOID_APPROVAL,))


def test_a_withdrawal_cancels_approvals():
    row = approved(REVIEW, "release", "ann")

    change = actions.withdrawn(row, ActionRequest("bob", "why"), NOW)

    events = (("withdraw", BOB | cancelled("release", "ann")[1]),)
    assert change == Change(row, evolve(REVIEW, version=4, is_flagged=True), events)


def test_a_withdrawn_release_is_stopped_and_its_confirmation_comes_too_late():
    row = evolve(RELEASE_WAITS, due_at=None)

    change = actions.withdrawn(row, ActionRequest("bob", "why"), NOW)

    new = with_claim_ended(
        row, **AS_STOPPED, cause="WITHDRAWN", due_at=NOW, release=None, is_flagged=True
    )
    assert change == Change(row, new, (("withdraw", BOB | cancelled("release", "ann", "bob")[1]),))


def test_a_withdrawal_of_nothing_is_refused():
    with pytest.raises(Refused) as refused:
        actions.withdrawn(REVIEW, ActionRequest("bob", "why"), NOW)

    assert str(refused.value) == f"can't withdraw 'a': {NOTHING_WAITS}"


def test_a_note_cancels_nothing_but_changes_the_version():
    row = approved(REVIEW, "release", "ann")

    change = actions.noted(row, ActionRequest("bob", "why"))

    assert change == Change(row, evolve(row, version=4, is_flagged=True), (("note", BOB),))


@pytest.mark.parametrize(
    ("row", "twins", "is_skipped"),
    [
        (STOPPED, [perhaps(VOID), perhaps(REVIEW)], False),
        (STOPPED, [perhaps(VOID), perhaps(CREDITED)], True),
        (approved(STOPPED, "rescreen", "ann"), [], False),
        (approved(STOPPED, "rescreen", "bob"), [], True),
        (approved(REVIEW, "release", "ann"), [], True),
        (evolve(STOPPED, is_flagged=True), [], True),
        (evolve(STOPPED, answer=Answer.UNREAD), [], True),
        (STOPPED, [perhaps(DUE)], True),
        (STOPPED, [perhaps(REVIEW, is_flagged=True)], True),
        (STOPPED, [perhaps(DUPLICATE, answer=Answer.REJECT)], True),
    ],
)
def test_a_bulk_rescreen_skips_a_hold_that_someone_must_look_at(row, twins, is_skipped):
    assert actions.is_skipped_in_bulk(row, "bob", twins) is is_skipped

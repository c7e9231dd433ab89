import pytest
from attrs import evolve

from foreshock.gate import Refused
from foreshock.gate._row import Answer, State
from foreshock.gate._rules import deliveries
from foreshock.gate._rules.transfers import text_key
from foreshock.gate._rules.transitions import Change

from .rows import (
    ALREADY_POSTED,
    AS_CREDITED,
    AS_DUPLICATE,
    AS_IN_DOUBT,
    AS_REJECTED,
    AS_STOPPED,
    AS_UNDECIDED,
    AS_VOID,
    CREDITED,
    DUE,
    DUPLICATE,
    LEASE,
    NOW,
    POLICY,
    REVIEW,
    STOPPED,
    UNSTORED,
    VOID,
    perhaps,
    same,
    with_claim_ended,
)

OF_B = "duplicate", {"duplicate_of": "b"}
ADOPTED = evolve(STOPPED, adopted_as="HELD")


def adoption(state, round):
    return "adopt", {"state": state, "round": round, "request_body": "the request"}


def test_a_new_deposit_is_claimed_so_that_a_sweep_takes_over_after_a_crash():
    change = deliveries.received(UNSTORED, [], NOW, POLICY, ask=True)

    claimed = with_claim_ended(
        UNSTORED, **AS_UNDECIDED | {"due_at": NOW + LEASE}, answer=Answer.UNREAD
    )
    assert change == Change(UNSTORED, claimed)


def test_a_deposit_that_is_only_stored_is_due_at_once():
    change = deliveries.received(UNSTORED, [], NOW, POLICY, ask=False)

    assert change == Change(UNSTORED, evolve(UNSTORED, **AS_UNDECIDED, version=1, was_held=True))


def test_a_twin_is_a_duplicate_of_the_oldest_case():
    change = deliveries.received(UNSTORED, [perhaps(VOID), same(DUE, "c")], NOW, POLICY, ask=True)

    assert change == Change(
        UNSTORED, with_claim_ended(UNSTORED, **AS_DUPLICATE, was_held=True), (OF_B,)
    )


@pytest.mark.parametrize(("row", "twins"), [(DUE, []), (VOID, [same(VOID), perhaps(DUE, "c")])])
def test_a_redelivery_of_money_that_an_active_case_has_changes_nothing(row, twins):
    assert deliveries.delivered_again(row, row.request, twins, NOW) == Change(row, row)


def test_a_redelivery_holds_a_void_case_again():
    void = evolve(VOID, answer=Answer.UNREAD)

    change = deliveries.delivered_again(void, void.request, [same(DUPLICATE)], NOW)

    held = with_claim_ended(void, **AS_IN_DOUBT, cause="REDELIVERED", due_at=NOW)
    assert change == Change(void, held, (("redelivered", {"request_body": void.request}),))


@pytest.mark.parametrize(
    ("row", "becomes"),
    [
        (evolve(DUE, due_at=None), AS_IN_DOUBT | {"cause": "CONFLICT", "due_at": NOW}),
        (CREDITED, {}),
    ],
)
def test_other_fields_are_recorded_and_put_a_hold_in_doubt(row, becomes):
    change = deliveries.delivered_again(row, "other", [], NOW)

    new = with_claim_ended(row, **becomes, conflicts=text_key("other"))
    assert change == Change(row, new, (("conflict", {"request_body": "other"}),))


def test_only_a_new_request_counts_as_a_conflict_and_ten_at_most():
    row, recorded = CREDITED, []
    for number in [0, 0, 1, 0, *range(2, 15)]:
        change = deliveries.delivered_again(row, str(number), [], NOW)
        row = change.new
        recorded += [record["request_body"] for _, record in change.events]

    assert recorded == list("0123456789")


@pytest.mark.parametrize(
    ("state", "becomes"),
    [
        (State.HELD, AS_STOPPED | {"answer": Answer.UNREAD, "due_at": NOW, "was_held": True}),
        (State.CREDITED, AS_CREDITED),
        (State.REJECTED, AS_REJECTED),
        (State.VOID, AS_VOID),
    ],
)
def test_an_adoption_takes_the_earlier_ledgers_word(state, becomes):
    changes = deliveries.adopted(UNSTORED, state, 4, [], NOW)

    new = with_claim_ended(UNSTORED, **becomes, adopted_as=state, round=4, cause="ADOPTED")
    assert changes == [Change(UNSTORED, new, (adoption(state, 4),))]


@pytest.mark.parametrize(
    ("row", "round"),
    [
        (ADOPTED, 2),
        (evolve(ADOPTED, is_taken_over=True), 3),
        (evolve(CREDITED, adopted_as="CREDITED"), 3),
    ],
)
def test_an_adoption_can_be_repeated(row, round):
    assert deliveries.adopted(row, State(row.adopted_as), round, [], NOW) == [Change(row, row)]


@pytest.mark.parametrize(
    ("answer", "known"), [(Answer.READ, Answer.UNREAD), (Answer.REJECT, Answer.REJECT)]
)
def test_a_later_round_is_unread_and_undated_but_a_reject_is_never_forgotten(answer, known):
    row = evolve(ADOPTED, answer=answer, screened_at=NOW, due_at=NOW, failing_since=NOW - 50)

    (change,) = deliveries.adopted(row, State.HELD, 3, [], NOW)

    assert (change.new.round, change.new.answer, change.new.screened_at) == (3, known, None)
    assert change.new.failing_since is None


@pytest.mark.parametrize("cause", ["CONFLICT", "REDELIVERED"])
def test_adopting_a_hold_again_does_not_end_its_doubt(cause):
    row = evolve(ADOPTED, **AS_IN_DOUBT, cause=cause)

    (change,) = deliveries.adopted(row, State.HELD, 3, [], NOW)

    assert change.new == with_claim_ended(row, round=3, answer=Answer.UNREAD, due_at=NOW)


def test_an_adopted_hold_with_a_twin_is_a_duplicate_whose_round_is_still_read():
    twins = [same(ADOPTED), same(ADOPTED, "c")]

    (change,) = deliveries.adopted(UNSTORED, State.HELD, 0, twins, NOW)

    new = with_claim_ended(
        UNSTORED, **AS_DUPLICATE, adopted_as="HELD", answer=Answer.UNREAD, due_at=NOW
    )
    assert change == Change(UNSTORED, evolve(new, was_held=True), (adoption("HELD", 0), OF_B))


def test_a_hold_that_is_adopted_as_void_is_still_read():
    row = evolve(DUPLICATE, adopted_as="HELD", answer=Answer.UNREAD)

    (change,) = deliveries.adopted(row, State.VOID, 2, [], NOW)

    assert change.new == with_claim_ended(
        row, **AS_VOID, adopted_as="VOID", cause="ADOPTED", duplicate_of=None, due_at=NOW
    )


def test_a_finished_adoption_puts_the_active_twins_in_doubt():
    hold = evolve(ADOPTED, answer=Answer.UNREAD)
    twins = [same(hold, "a"), same(DUPLICATE, "c", adopted_as="HELD")]
    twins.append(same(CREDITED, "d", adopted_as="CREDITED"))

    _, *others = deliveries.adopted(
        evolve(UNSTORED, deposit_ref="b"), State.CREDITED, 0, twins, NOW
    )

    assert others == [Change(hold, with_claim_ended(hold, **AS_DUPLICATE, due_at=NOW), (OF_B,))]


@pytest.mark.parametrize(
    ("row", "twins", "reason"),
    [
        (REVIEW, [], "the gate has itself taken in 'a'"),
        (UNSTORED, [perhaps(REVIEW)], "the gate has itself taken in 'b'"),
        (UNSTORED, [same(ADOPTED, is_taken_over=True)], "the gate has worked on 'b' since"),
        (evolve(VOID, adopted_as="VOID"), [], "it was adopted as VOID, which is final"),
    ],
)
def test_an_adoption_never_overrules_the_gate(row, twins, reason):
    with pytest.raises(Refused) as refused:
        deliveries.adopted(row, State.CREDITED, 0, twins, NOW)

    assert str(refused.value) == f"can't adopt 'a': {reason}"


@pytest.mark.parametrize(
    ("was", "becomes"),
    [(State.HELD, AS_CREDITED), (State.HELD, AS_REJECTED), (State.REJECTED, AS_REJECTED)],
)
def test_adopting_an_entry_closes_its_case(was, becomes):
    row = evolve(ALREADY_POSTED, state=was)
    state = becomes["state"]

    change = deliveries.entry_adopted(row, state)

    new = with_claim_ended(row, **becomes, adopted_as=state, is_taken_over=True, cause="ADOPTED")
    assert change == Change(row, new, (adoption(state, 2),))


@pytest.mark.parametrize(
    ("was", "state", "allowed"),
    [
        (State.HELD, State.VOID, "CREDITED or REJECTED"),
        (State.REJECTED, State.CREDITED, "REJECTED"),
    ],
)
def test_an_entry_is_adopted_only_as_what_it_can_be(was, state, allowed):
    with pytest.raises(Refused) as refused:
        deliveries.entry_adopted(evolve(ALREADY_POSTED, state=was), state)

    reason = f"its entry is in the books, so it can be adopted only as {allowed}"
    assert str(refused.value) == f"can't adopt 'a': {reason}"

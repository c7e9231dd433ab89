"""One form sent twice, and several people who act at once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections

from tests.gate.django.desk.conftest import Reviewer
from tests.gate.service import ANN, BOB, LONG, REVIEW, kinds

NEW_RULE = REVIEW | {"reason_codes": ["NEW_RULE"]}

# For each form: the service's answer, an approval that is there already, and the form's message.
FORMS = {
    "requeue": (503, None, "Requeued."),
    "release": (REVIEW, None, "Your approval is recorded."),
    "release, last": (REVIEW, "release", "Released. The customer has been credited."),
    "rescreen, last": (REVIEW, "rescreen", "Sent for a new screening."),
    "reject": (REVIEW, None, "Rejected. The customer will not be credited."),
    "void": (REVIEW, None, "Voided. No money was moved."),
    "withdraw": (REVIEW, "release", "Withdrawn."),
    "note": (REVIEW, None, "Your note is added."),
    "requeue, ticked": (503, None, "Requeued 1 deposit."),
    "rescreen, all": (NEW_RULE, None, "Your approval is recorded on 1 deposit."),
    "rescreen, all, last": (NEW_RULE, "rescreen", "Sent 1 deposit for a new screening."),
}


def in_turn(sends):
    return [reviewer.send(form) for reviewer, form in sends]


def at_once(sends):
    start = threading.Barrier(len(sends), timeout=LONG)

    def send(reviewer, form):
        try:
            start.wait()
            return reviewer.send(form)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(sends)) as threads:
        return list(threads.map(send, *zip(*sends, strict=True)))


@pytest.mark.parametrize("send", [in_turn, at_once])
@pytest.mark.parametrize("name", FORMS)
def test_a_form_sent_twice_acts_once_and_says_so_twice(deliver, gate, alias, ann, name, send):
    answer, approved, message = FORMS[name]
    action = name.partition(",")[0]
    deliver(answer)
    if approved:
        getattr(gate, approved)("a", **BOB)
    if "ticked" in name:
        form = ann.queue().form(action, tick="a")
    elif "all" in name:
        form = ann.queue(cause="NEW_RULE").form(action)
    else:
        form = ann.open().form(action, pool="returns")

    first, second = send([(ann, form), (Reviewer(ann.user, alias), form)])

    assert first.messages == second.messages
    assert [each.startswith(message) for each in first.messages] == [True]
    operators = [event.record.get("operator") for event in gate.history("a")]
    assert operators.count("ann@desk.example") == 1


def test_a_repeat_does_not_claim_an_approval_that_was_withdrawn(deliver, gate, ann):
    deliver(REVIEW)
    form = ann.open().form("release")
    ann.send(form)
    gate.withdraw("a", **BOB)

    page = ann.send(form)

    assert page.messages[0].startswith("Nothing was done")
    assert gate.get("a").approvals == ()


def test_another_reason_from_a_second_tab_is_no_repeat(deliver, gate, ann):
    deliver(REVIEW)
    page = ann.open()
    ann.send(page.form("note", reason="one fact"))

    page = ann.send(page.form("note", reason="another fact"))

    assert page.messages[0].startswith("Nothing was done")
    assert (page.typed, kinds(gate)) == (["another fact"], ["decision", "note"])


def test_of_several_people_who_act_at_once_one_does_and_the_rest_hear_who(
    deliver, gate, books, log_in
):
    actions = ["release", "release", "reject", "void", "withdraw", "rescreen"]
    people = [log_in(f"person{number}") for number in range(len(actions))]
    for ref in "abc":
        deliver(REVIEW, ref)
        gate.release(ref, **ANN)
        forms = [
            person.open(ref).form(action, pool="returns")
            for person, action in zip(people, actions, strict=True)
        ]

        said = [page.messages[0] for page in at_once(list(zip(people, forms, strict=True)))]

        (winner,) = {event.record.get("operator") for event in gate.history(ref)} - {None, "ann"}
        refusals = [each for each in said if each.startswith("Nothing was done")]
        assert [winner in each for each in refusals] == [True] * (len(people) - 1)
        booked = books.credited.count(ref) + books.routed.count((ref, "returns"))
        assert booked == (gate.get(ref).state in ("CREDITED", "REJECTED"))

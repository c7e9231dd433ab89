"""A release that waits for its confirmation, and what the page says before it."""

import pytest

from tests.gate.service import ANN, BOB, CREDIT, DAY, REVIEW, by_two, kinds
from tests.support import wire

STORED_FAULT = wire.response({}, 500, Idempotency_Replayed="true")


@pytest.fixture
def old_review(deliver, books):
    deliver(REVIEW)
    books.pass_time(2 * DAY)


@pytest.mark.parametrize("meanwhile", ["a note", "a retry"])
def test_a_withdrawal_is_made_although_the_case_has_changed(
    old_review, gate, service, books, ann, meanwhile
):
    by_two(gate.release)
    form = ann.open().form("withdraw")
    if meanwhile == "a note":
        gate.note("a", **BOB)
    else:
        service.answer = 503
        gate.sweep()

    page = ann.send(form)

    service.answer = CREDIT
    gate.sweep(early=True)
    assert (page.messages, books.credited) == (["Withdrawn. The approvals no longer count."], [])


def test_a_withdrawal_is_made_although_a_note_comes_in_the_same_moment(
    deliver, gate, ann, monkeypatch
):
    def submit_after_a_note(*arguments):
        monkeypatch.setattr(gate, "_submit", submit)
        gate.note("a", **BOB)
        submit(*arguments)

    deliver(REVIEW)
    gate.release("a", **BOB)
    submit = gate._submit
    monkeypatch.setattr(gate, "_submit", submit_after_a_note)

    ann.act("withdraw")

    assert kinds(gate)[-2:] == ["note", "withdraw"]


def test_a_withdrawal_that_is_sent_again_ends_no_later_approval(deliver, gate, ann):
    deliver(REVIEW)
    gate.release("a", **BOB)
    form = ann.open().form("withdraw")
    ann.send(form)
    gate.release("a", **ANN)

    assert "nothing was done twice" in ann.send(form).messages[0]
    assert (kinds(gate).count("withdraw"), len(gate.get("a").approvals)) == (1, 1)


def test_a_withdrawal_that_comes_too_late_says_so(deliver, gate, ann):
    deliver(REVIEW)
    gate.release("a", **ANN)
    form = ann.open().form("withdraw")
    gate.release("a", **BOB)

    assert ann.send(form).messages == [
        "Nothing was done, because it changed while your page was open: "
        "Released by ann and bob, and credited."
    ]


@pytest.mark.parametrize("answer", [REVIEW, REVIEW | {"risk_level": "severe"}])
def test_a_release_is_struck_out_only_once_it_has_ended(old_review, gate, service, ann, answer):
    by_two(gate.release)
    service.answer = STORED_FAULT
    gate.sweep()
    gate.rescreen("a", operator="cat", reason="the fault is stored")
    gate.requeue("a", **BOB)
    assert ann.open().struck_out == ["cat gave an approval to rescreen it"]

    service.answer = answer
    gate.sweep()

    page, has_ended = ann.open(), answer != REVIEW
    assert gate.get("a").state == ("HELD" if has_ended else "CREDITED")
    assert ("Release approved by ann and bob" in page.struck_out) == has_ended
    assert ("Its release was cancelled" in page.advice) == has_ended


def test_the_page_says_what_confirms_a_release(old_review, gate, service, books, ann):
    promise = (
        "if the service passes it, or flags it again with the same risk level and reasons. "
        "A new gap in coverage does not stop that."
    )
    assert promise in ann.open().part("release")
    by_two(gate.release)
    assert promise in ann.open().advice

    service.answer = wire.response(
        REVIEW | {"deposit_ref": "a"}, Foreshock_Coverage_Health="degraded"
    )
    gate.sweep()

    assert (books.credited, gate.get("a").coverage_degraded) == (["a"], True)


@pytest.mark.parametrize("answer", [CREDIT, REVIEW])
def test_a_release_warns_if_the_deposit_has_no_sender(deliver, ann, answer):
    deliver(answer, from_address=None)
    deliver(REVIEW, "b")

    assert "check who sent the money" in ann.open().part("release")
    assert "check who sent the money" not in ann.open("b").text

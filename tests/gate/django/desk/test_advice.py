"""What the desk says of money in doubt, and where following it leads."""

import contextlib

import pytest

from foreshock.gate import ConflictingDeposit
from tests.gate.service import ANN, BOB, CREDIT, REJECT, REVIEW, by_two, deposit
from tests.support import wire

pytestmark = pytest.mark.slow

TRANSFER = {"tx_hash": "0xab", "transfer_index": 0, "network": "ethereum"}


def rescreen(gate, *reviewers):
    for reviewer in reviewers:
        reviewer.act("rescreen")
    gate.sweep(per_second=1000)


def test_twins_are_listed_on_both_sides_with_what_differs(deliver, ann):
    deliver(CREDIT, "first", **TRANSFER)
    deliver(CREDIT, "relabelled", **TRANSFER | {"network": "eth-mainnet"})
    deliver(CREDIT, "renumbered", **TRANSFER | {"transfer_index": 37})

    page = ann.open("first")

    assert (
        "relabelled Needs review The same transfer. Detail This deposit That one "
        "Network ethereum eth-mainnet renumbered Needs review Perhaps the same transfer. "
        "Detail This deposit That one Transfer no. 0 37"
    ) in page.text
    assert page.link("renumbered") == ann.url("renumbered")
    assert ann.open("relabelled").link("first") == ann.url("first")


@pytest.mark.parametrize("answer", [CREDIT, REJECT])
def test_the_same_transfer_as_a_booked_one_is_to_be_voided(deliver, ann, answer):
    deliver(answer, "first", **TRANSFER)
    deliver(CREDIT, **TRANSFER)
    page = ann.open()
    assert page.advice.startswith("The same transfer is already recorded as “first”, so void this")
    assert page.offered == {"void", "note"}
    assert ann.act("void").advice == ""


def test_perhaps_the_same_transfer_is_rescreened_only_as_a_separate_payment(deliver, ann):
    deliver(CREDIT, "first", **TRANSFER)
    deliver(CREDIT, **TRANSFER, amount="250")
    assert ann.open().advice == (
        "Look the transaction up. If this is the same payment as “first”, void this one. "
        "If “first” has wrong details, tell an engineer too. "
        "Only if it is a separate payment, rescreen it."
    )


def test_following_the_advice_on_a_correction_credits_it(deliver, gate, books, ann, bob):
    deliver(400, "first", **TRANSFER)
    deliver(CREDIT, **TRANSFER, memo="corrected")
    assert "unless it corrects “first”. In that case void “first”" in ann.open().advice

    ann.act("void", "first")
    advice = ann.open().advice
    assert (
        "each that may be it is void. If the money arrived as this deposit says, rescreen" in advice
    )
    rescreen(gate, ann, bob)

    assert (books.credited, ann.open("first").advice) == (["a"], "")


def test_of_two_twins_in_doubt_only_one_is_to_go_on(deliver, gate, ann):
    deliver(400, "first", **TRANSFER)
    for ref in "ab":
        deliver(CREDIT, ref, **TRANSFER)
    gate.void("first", **ANN)
    assert "go on with just one deposit, and void the rest" in ann.open().advice


@pytest.mark.parametrize(
    ("index", "advice"),
    [
        (0, "reject it: the service has rejected this transfer, so it can't be credited"),
        (37, "The service rejected “first”. If this is that payment, reject it too."),
    ],
)
def test_a_rejection_that_a_void_twin_got_is_not_passed_by(deliver, gate, ann, index, advice):
    deliver(REJECT | {"lost": True}, "first", **TRANSFER)
    gate.void("first", **ANN)
    deliver(CREDIT, **TRANSFER | {"transfer_index": index})
    page = ann.open()
    assert "A rescreen must wait until it has been read" in page.advice
    assert "rescreen" not in page.offered

    gate.sweep(early=True)

    page = ann.open()
    assert (advice in page.advice, "reject" in page.offered) == (True, True)
    assert "This answer was only recorded" in ann.open("first").text


@pytest.mark.parametrize("answer", [REVIEW, CREDIT])
def test_a_conflicting_delivery_shows_what_it_changed(deliver, ann, answer):
    deliver(answer, amount="250000000", extra={"Amount": "1"})
    with contextlib.suppress(ConflictingDeposit):
        deliver(CREDIT, amount="250", memo="rent", extra={"Amount": "1"})

    page = ann.open()

    assert "Amount 250,000,000 250 Memo not given rent" in page.text
    is_held = answer == REVIEW
    assert ("Only the first details can be booked under this ref" in page.advice) == is_held
    assert ("Nothing is booked for those" in page.text) == (not is_held)


@pytest.mark.parametrize("comes_again", [True, False])
def test_a_void_can_be_undone(deliver, gate, books, ann, bob, comes_again):
    deliver(REVIEW)
    ann.act("void")
    if comes_again:
        deliver(CREDIT)
        assert "Came again after a void" in ann.queue().text

    assert "If the money arrived as this deposit says, rescreen it." in ann.open().advice
    rescreen(gate, ann, bob)

    assert books.credited == ["a"]


def test_a_review_without_a_complete_verdict_says_why_it_is_not_released(deliver, ann):
    deliver({"verdict": "STALE"})
    page = ann.open()
    assert ("It can't be released" in page.advice, "release" in page.offered) == (True, False)


def test_a_fault_that_the_service_replays_is_to_be_rescreened(deliver, gate, books, ann, bob):
    deliver(wire.response({}, 500, Idempotency_Replayed="true"))
    assert "Once the cause is fixed, a rescreen asks afresh." in ann.open().advice
    rescreen(gate, ann, bob)
    assert books.credited == ["a"]


def test_an_engineer_removes_an_entry_that_was_a_mistake(deliver, gate, books, ann):
    books.query("INSERT INTO postings VALUES ('a', '7351.25')")
    deliver(CREDIT)
    page = ann.open()
    assert "they remove it and then requeue" in page.advice
    assert page.offered == {"requeue", "note"}
    assert "has not been credited" not in page.text  # The entry may be a credit.
    assert "Requeue Try to book it again" in page.text
    assert "Release , Rescreen , Reject , Void , because the books have an entry" in page.text

    books.query("DELETE FROM postings")
    ann.act("requeue")
    gate.sweep()

    assert (books.credited, gate.get("a").state) == (["a"], "CREDITED")


@pytest.mark.parametrize(("answer", "state"), [(CREDIT, "CREDITED"), (REJECT, "REJECTED")])
def test_an_engineer_adopts_an_entry_that_is_right(deliver, gate, books, ann, answer, state):
    books.query("INSERT INTO postings VALUES ('a', '7351.25')")
    deliver(answer)
    assert f"gate.adopt(), as {state}" in ann.open().advice
    gate.adopt(deposit(), state)
    assert (ann.queue().refs, books.credited) == ([], ["a"])


def test_an_entry_under_a_void_twin_is_named(deliver, gate, books, ann, bob):
    deliver(400, "first", **TRANSFER)
    gate.void("first", **ANN)
    books.query("INSERT INTO postings VALUES ('first', '7351.25')")
    deliver(CREDIT, **TRANSFER)
    rescreen(gate, ann, bob)
    assert ann.open().advice.startswith("The entry is under its twin “first”.")


def test_a_release_that_meets_an_entry_does_not_read_as_done(deliver, gate, books, ann):
    deliver(REVIEW)
    gate.release("a", **BOB)
    books.query("INSERT INTO postings VALUES ('a', '7351.25')")

    page = ann.act("release")

    assert page.messages == [
        "The release was approved, but nothing was credited, because the books already have an "
        "entry for this money. An engineer must check that entry."
    ]
    assert (books.credited, gate.get("a").state) == (["a"], "HELD")


@pytest.mark.parametrize("change", ["arrived", "was voided", "was sent for a new screening"])
def test_a_refusal_and_the_history_say_which_twin_changed_and_how(
    deliver, gate, books, ann, change
):
    def deliver_the_twin():
        deliver(CREDIT, "twin", **TRANSFER | {"transfer_index": 37})

    deliver(REVIEW, **TRANSFER)
    if change != "arrived":
        deliver_the_twin()
    gate.release("a", **BOB)
    form = ann.open().form("release")
    if change == "arrived":
        deliver_the_twin()
    elif change == "was voided":
        gate.void("twin", **BOB)
    else:
        by_two(gate.rescreen, "twin")

    page = ann.send(form)

    (message,) = page.messages
    cancels = change != "was voided"
    assert message == (
        "Nothing was done, because it changed while your page was open: "
        f"{'Approvals cancelled. ' * cancels}The twin “twin” {change}."
    )
    cancellation = f"Approvals cancelled The twin “twin” {change}. That ended bob's approval"
    assert (cancellation in page.text) == cancels
    assert books.credited == []


def test_a_deposit_with_no_sender_is_explained_and_can_be_released(deliver, books, ann, bob):
    deliver(CREDIT, from_address=None)
    assert "No sender Needs review" in ann.queue().text
    page = ann.open()
    assert "check who sent the money" in page.advice
    assert "As it has no sender, people must still release it." in page.part("rescreen")
    ann.act("release")
    bob.act("release")
    assert books.credited == ["a"]


def test_following_the_advice_on_a_void_twins_right_entry_adopts_it(deliver, gate, books, ann, bob):
    deliver(400, "first", **TRANSFER)
    gate.void("first", **ANN)
    books.query("INSERT INTO postings VALUES ('first', '7351.25')")
    deliver(CREDIT, **TRANSFER)
    rescreen(gate, ann, bob)
    assert "If it is right, void this deposit and rescreen “first”." in ann.open().advice

    ann.act("void")
    by_two(gate.rescreen, "first")
    gate.sweep()

    assert "they record it with gate.adopt()" in ann.open("first").advice


def test_a_twin_whose_answer_nobody_asks_for_is_to_be_requeued(deliver, ann):
    deliver(403, "first", **TRANSFER)
    deliver(CREDIT, **TRANSFER | {"transfer_index": 37})
    page = ann.open()
    assert ("requeue “first”" in page.advice, "rescreen" in page.offered) == (True, False)


def test_a_rescreen_past_an_answer_that_cannot_be_read_comes_with_a_warning(
    deliver, gate, books, service, ann
):
    deliver(503)
    assert ann.open().advice == ""
    books.pass_time(2 * 86400)
    service.answer = 503
    gate.sweep()

    page = ann.open()

    assert "That answer may be a rejection, and a rescreen would pass it by." in page.advice
    assert "rescreen" in page.offered

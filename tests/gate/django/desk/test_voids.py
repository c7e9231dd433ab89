"""The void of a transfer's last open case, which takes two people."""

import pytest

from foreshock.gate import ConflictingDeposit
from tests.gate.django import project
from tests.gate.service import ANN, BOB, DAY, REVIEW, TRANSFER, by_two


@pytest.fixture
def twins(deliver):
    deliver(REVIEW, **TRANSFER)
    deliver(REVIEW, "twin", **TRANSFER)


def test_the_void_of_a_duplicate_leaves_its_originals_release_standing(twins, gate, books, ann):
    books.pass_time(2 * DAY)
    by_two(gate.release)

    assert ann.act("void", "twin").messages == ["Voided. No money was moved."]

    page = ann.open()
    assert ("Release being confirmed" in page.text, page.struck_out) == (True, [])
    assert "The twin “twin” was voided" in page.text


def test_the_first_approval_says_1_of_2_and_ends_the_release(twins, gate, books, ann, bob):
    gate.void("twin", **BOB)
    books.pass_time(2 * DAY)
    by_two(gate.release)
    offer = ann.open()
    assert "Takes 2 people Close it, and book nothing. Its twin is void" in offer.part("void")
    assert "Your approval stops any credit or release at once" in offer.part("void")

    page, again = ann.send(offer.form("void")), ann.send(offer.form("void"))

    assert page.messages[0].startswith("Your approval is recorded, which makes 1 of 2 to void it.")
    assert again.messages == page.messages
    assert "1 of 2 approvals to void" in page.text
    assert page.struck_out == [
        "ann gave an approval to release it",
        "Release approved by ann and bob",
    ]
    assert "Its release was cancelled, because another action was chosen (void" in page.advice
    assert "If the money arrived as this deposit says, rescreen it" in page.advice
    for text in (bob.queue().text, bob.open("twin").part("twins")):
        assert "1 of 2 to void: ann@desk.example" in text

    page = bob.act("void")

    assert page.messages == ["Voided. No money was moved."]
    assert "Voided by ann@desk.example and bob@desk.example" in page.part("summary")
    assert (len(page.struck_out), books.credited) == (2, [])


def test_the_message_counts_the_approvals_that_wait(twins, make_gate, ann):
    gate = project.gate = make_gate(approvals=3)
    gate.void("twin", **BOB)
    gate.void("a", **ANN)
    gate.withdraw("a", **ANN)
    gate.void("a", **BOB)

    assert "which makes 2 of 3 to void it." in ann.act("void").messages[0]


def test_whoever_may_void_may_withdraw_that_approval(twins, gate, log_in):
    gate.void("twin", **BOB)
    gate.void("a", **BOB)

    page = log_in("cat", may=["void"]).act("withdraw")

    assert (gate.get("a").approvals, gate.get("a").next_step) == ((), "REVIEW")
    assert page.struck_out == ["bob gave an approval to void it"]


def test_that_permission_withdraws_no_other_approval(twins, gate, log_in):
    cat = log_in("cat", may=["void"])
    gate.void("twin", **BOB)
    gate.void("a", **BOB)
    form = cat.open().form("withdraw")
    gate.rescreen("a", **ANN)

    pages = cat.send(form), cat.force("withdraw")

    assert gate.get("a").approvals == (("rescreen", "ann"),)
    assert "withdraw" not in pages[0].offered
    assert "your account may withdraw only an approval to void" in pages[1].messages[0]


def test_a_void_that_was_begun_and_withdrawn_is_not_called_a_duplicate(twins, gate, ann):
    assert "Possible duplicate" in ann.open("twin").part("summary")
    gate.void("twin", **BOB)
    offer = ann.open().part("void")
    ann.act("void")
    assert "Someone began to void it" in ann.queue().text

    page = ann.act("withdraw")

    assert "Withdrawing the approval won't undo that" in offer
    assert page.part("summary").startswith("Someone began to void it")
    assert "Release , because someone began to void it, so it needs a rescreen" in page.text
    assert "Possible duplicate" not in page.text


def test_a_doubt_is_not_said_to_lack_a_full_screening(deliver, ann):
    deliver(REVIEW, amount="1")
    with pytest.raises(ConflictingDeposit):
        deliver(REVIEW, amount="2")

    assert "Release , because the deposit itself is in doubt" in ann.open().text

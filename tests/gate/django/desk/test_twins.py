"""What a case's page shows of its twins, and which of their changes stop its forms."""

import pytest

from tests.gate.service import BOB, DEGRADED, REVIEW, TRANSFER, by_two

WARNING = "The sender is sanctioned. Release neither."


@pytest.fixture
def add_twins(deliver):
    def run(*indexes, answer=REVIEW):
        for index in indexes:
            deliver(answer, f"twin{index}", **TRANSFER | {"transfer_index": index})

    return run


def test_a_note_on_a_twin_stops_an_open_form_and_stands_beside_the_button(
    deliver, add_twins, gate, books, ann
):
    deliver(REVIEW, **TRANSFER)
    add_twins(37)
    gate.release("a", **BOB)
    form = ann.open().form("release")
    gate.note("twin37", operator="eve", reason=WARNING)

    page = ann.send(form)

    assert books.credited == []
    assert page.messages == [
        "Nothing was done, because a twin changed while your page was open: "
        "The twin “twin37” has a new note or withdrawal."
    ]
    assert WARNING in page.part("release")
    assert WARNING in page.part("twins")
    ann.send(page.form("release", has_read=True))
    assert books.credited == ["a"]


def test_a_refusal_names_every_credited_twin_although_the_case_changed_too(
    deliver, add_twins, gate, books, ann
):
    deliver(REVIEW, **TRANSFER)
    add_twins(37, 38)
    by_two(gate.rescreen, "twin37")
    by_two(gate.rescreen, "twin38")
    form = ann.open().form("release")
    gate.release("a", **BOB)
    gate.sweep()
    assert sorted(books.credited) == ["twin37", "twin38"]

    assert ann.send(form).messages == [
        "Nothing was done, because it changed while your page was open: "
        "bob gave an approval to release it. "
        "The twin “twin37” now has the status “Credited”. "
        "The twin “twin38” now has the status “Credited”."
    ]


def test_of_many_twins_the_credited_one_stands_beside_the_button(deliver, add_twins, gate, ann):
    deliver(REVIEW, **TRANSFER)
    add_twins(*range(31, 38))
    by_two(gate.rescreen, "twin37")
    gate.sweep()

    assert "twin37 Credited" in ann.open().part("release")


def test_a_twin_that_changes_no_version_is_said_to_have_arrived(deliver, add_twins, ann):
    deliver(REVIEW, **TRANSFER)
    add_twins(*range(31, 52))
    form = ann.open().form("release")
    add_twins(52)

    assert ann.send(form).messages == [
        "Nothing was done, because a twin changed while your page was open: "
        "The twin “twin52” arrived."
    ]


@pytest.mark.parametrize("answer", [503, 403])
def test_a_retry_of_a_twin_stops_no_form(deliver, add_twins, service, gate, ann, answer):
    deliver(DEGRADED, **TRANSFER)
    add_twins(37)
    form = ann.open("twin37").form("void")
    service.answer = answer
    gate.sweep(early=True)
    assert gate.get("a").next_step != "REDECIDE"

    assert ann.send(form).messages == ["Voided. No money was moved."]


@pytest.mark.parametrize("change", ["void", "reject", "rescreen"])
def test_a_refusal_tells_a_twins_change_once(deliver, add_twins, gate, ann, change):
    deliver(REVIEW, **TRANSFER)
    add_twins(37)
    form = ann.open().form("release")
    if change == "void":
        gate.void("twin37", **BOB)
    else:
        by_two(getattr(gate, change), "twin37", **({"pool": "p"} if change == "reject" else {}))

    page = ann.send(form)

    (message,) = page.messages
    assert (message.startswith("Nothing was done"), message.count("twin37")) == (True, 1)
    assert "twin37" not in " ".join(page.changes)

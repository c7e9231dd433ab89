"""What a case's page shows of its twins, and which of their changes stop its forms."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections

from foreshock.gate._db.sql import Transaction
from tests.gate.service import BOB, DEGRADED, LONG, REVIEW, TRANSFER, by_two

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


def test_a_list_of_changes_says_how_many_it_leaves_out(deliver, add_twins, gate, ann):
    deliver(REVIEW, **TRANSFER)
    add_twins(*range(31, 38))
    form = ann.open().form("release")
    for ref in ["a"] * 8 + [f"twin{index}" for index in range(31, 38)]:
        gate.note(ref, **BOB)

    (message,) = ann.send(form).messages

    assert "open: Read 2 earlier changes in its history. Note by bob." in message
    assert message.endswith("has a new note or withdrawal. Its twins have 1 more change.")
    assert (message.count("Note by bob"), message.count("The twin")) == (6, 6)


@pytest.mark.parametrize("action", ["release", "rescreen", "reject", "void"])
def test_a_twin_that_is_credited_in_the_last_moment_stops_a_form(
    deliver, add_twins, gate, books, ann, monkeypatch, action
):
    def submit_after_a_sweep(*arguments):
        gate.sweep()
        submit(*arguments)

    deliver(REVIEW, **TRANSFER)
    add_twins(37)
    by_two(gate.rescreen, "twin37")
    submit = gate._submit
    monkeypatch.setattr(gate, "_submit", submit_after_a_sweep)

    (message,) = ann.act(action, pool="returns").messages

    assert message.startswith("Nothing was done, because a twin changed")
    assert books.credited == ["twin37"]


@pytest.mark.parametrize("alias", ["postgres"], indirect=True)
@pytest.mark.parametrize("level", ["read committed", "repeatable read", "serializable"])
@pytest.mark.parametrize("credited_by", ["a release", "a sweep"])
def test_a_release_waits_for_a_twin_that_is_being_credited(
    deliver, add_twins, service, gate, books, ann, alias, monkeypatch, level, credited_by
):
    def send():
        try:
            connections[alias].cursor().execute(f"SET default_transaction_isolation = '{level}'")
            return ann.send(form)
        finally:
            connections.close_all()

    def write_while_ann_sends(tx, changes):
        write(tx, changes)
        if not sent and any(change.booking for change in changes):
            sent.append(pool.submit(send))
            deadline = time.monotonic() + LONG
            waiting = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            while not (sent[0].done() or tx.session.run(waiting)):
                assert time.monotonic() < deadline

    deliver(REVIEW, **TRANSFER)
    add_twins(37)
    by_two(gate.rescreen, "twin37")
    if credited_by == "a release":
        service.answer = REVIEW
        gate.sweep()
        gate.release("twin37", **BOB)
    gate.release("a", **BOB)
    form, sent, write = ann.open().form("release"), [], Transaction.write
    monkeypatch.setattr(Transaction, "write", write_while_ann_sends)

    with ThreadPoolExecutor(1) as pool:
        if credited_by == "a release":
            gate.release("twin37", operator="cat", reason="the twin is unpaid")
        else:
            gate.sweep()

    assert books.credited == ["twin37"]
    assert sent[0].result().messages == [
        "Nothing was done, because a twin changed while your page was open: "
        "The twin “twin37” now has the status “Credited”."
    ]

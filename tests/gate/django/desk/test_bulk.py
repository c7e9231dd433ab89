"""The queue's two forms: requeue what is ticked, and rescreen all with one cause."""

import pytest
from django.db import OperationalError, connections

from foreshock.gate.django.desk import bulk
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    REJECT,
    REVIEW,
    TRANSFER,
    by_two,
    deposit,
    kinds,
    refs,
)

NEW_RULE = REVIEW | {"reason_codes": ["NEW_RULE"]}


def test_a_selection_is_requeued_as_far_as_it_is_unchanged(deliver, gate, ann):
    for ref in "abc":
        deliver(403, ref)
    form = ann.queue().form("requeue", tick="ab")
    gate.void("b", **ANN)

    page = ann.send(form)

    assert page.messages == [
        "Requeued 1 deposit. "
        "“b” was left out, because it changed while your page was open: Voided by ann."
    ]
    assert [kinds(gate, ref)[-1] for ref in "abc"] == ["requeue", "void", "decision"]


def test_nothing_else_works_on_a_selection(deliver, everything, ann, log_in):
    deliver(403)
    before = everything()
    url, fields = ann.queue().form("requeue", tick="a")
    viewer = log_in("bob", may=["view"])

    for action in ("release", "reject", "void", "note", "delete_selected"):
        assert ann.send((url, fields | {"action": action})).status == 400
    assert "out of date" in ann.send((url, fields | {"tick-987654": "on"})).messages[0]
    assert "Tick the deposits" in ann.send(ann.queue().form("requeue")).text
    assert "tick-" not in viewer.queue().html
    assert "may not requeue" in viewer.send((url, fields)).messages[0]
    assert everything() == before


def test_a_database_that_fails_halfway_leaves_a_list_of_what_was_done(deliver, gate, alias, ann):
    def fail_from_c_on(execute, sql, parameters, many, context):
        if failed or "c" in (parameters or ()):
            failed.append(sql)
            raise OperationalError("the connection is lost")
        return execute(sql, parameters, many, context)

    failed = []
    for ref in "abcde":
        deliver(403, ref)
    form = ann.queue().form("requeue", tick="abcde", reason="the key works again")

    with connections[alias].execute_wrapper(fail_from_c_on):
        page = ann.send(form)

    assert (page.status, page.typed) == (503, ["the key works again"])
    assert "The database is not answering" in page.text
    assert "Done: “a”, “b”. Not done: “c”, “d”, “e”." in page.text
    assert ann.send(form).messages == ["Requeued 5 deposits."]  # The page says to reload it.
    assert [kinds(gate, ref).count("requeue") for ref in "abcde"] == [1] * 5


def test_the_warning_that_no_sweeper_runs_outlasts_a_requeue(deliver, books, ann):
    deliver(503)
    books.pass_time(3 * 3600 + 600)
    page = ann.send(ann.queue().form("requeue", tick="a"))
    assert page.messages == ["Requeued 1 deposit."]
    assert "Automatic retries are 3 hours behind" in page.text


def test_two_people_rescreen_all_with_one_cause(deliver, gate, books, ann, bob):
    for ref in ("a", "b", "noted"):
        deliver(NEW_RULE, ref)
    deliver(REVIEW, "other")
    gate.note("noted", **ANN)

    page = ann.queue(cause="NEW_RULE")
    assert "Rescreen 2 deposits" in page.text
    page = ann.send(page.form("rescreen"))
    assert page.messages[0].startswith("Your approval is recorded on 2 deposits.")
    assert "rescreen" not in page.offered
    assert page.text.count("Skipped: it has your approval already") == 2

    deliver(NEW_RULE, "later")
    page = bob.send(bob.queue(cause="NEW_RULE").form("rescreen"))
    assert page.messages[0].startswith(
        "Sent 2 deposits for a new screening. Your approval is recorded on 1 deposit."
    )
    gate.sweep(per_second=1000)
    assert books.credited == ["a", "b"]


def test_a_case_shows_a_bulk_approval_in_its_history(deliver, ann):
    deliver({"verdict": "MAYBE"})
    ann.send(ann.queue(cause="UNRECOGNIZED").form("rescreen"))
    assert "ann@desk.example gave an approval to rescreen it checked" in ann.open().text


@pytest.mark.parametrize(
    "query",
    [
        {},
        {"cause": "RISK"},
        {"cause": "DUPLICATE_TRANSFER"},
        {"cause": "SERVER_ERROR"},
        {"cause": "NEW_RULE", "q": "a"},
    ],
    ids=str,
)
def test_a_bulk_rescreen_is_offered_only_where_it_does_what_the_page_shows(deliver, ann, query):
    deliver(NEW_RULE)
    deliver(REVIEW, "risk", tx_hash="0xab")
    deliver(CREDIT, "twin", tx_hash="0xab")
    deliver(503, "outage")
    page = ann.queue(**query)
    assert (bool(page.refs), "rescreen" in page.offered) == (True, False)


def test_a_bulk_rescreen_needs_its_permission_and_a_cause_that_allows_it(
    deliver, everything, ann, log_in
):
    deliver(REVIEW)
    deliver(NEW_RULE, "new")
    before = everything()
    bob = log_in("bob", may=["requeue", "release"])

    assert "rescreen" not in bob.queue(cause="NEW_RULE").offered
    assert "may not rescreen" in bob.force("rescreen", url=bob.QUEUE).messages[0]
    assert "rescreen" not in ann.queue(cause="RISK").offered
    assert everything() == before


def test_approve_for_all_reaches_only_the_holds_that_its_page_showed(deliver, gate, ann, bob):
    for ref in "abc":
        deliver(NEW_RULE, ref)
    forms = {each: each.queue(cause="NEW_RULE").form("rescreen") for each in (ann, bob)}
    for number in range(40):
        deliver(NEW_RULE, f"later_{number}")

    ann.send(forms[ann])
    page = bob.send(forms[bob])

    assert refs(case for case in gate.holds() if case.round or case.approvals) == "a b c"
    assert page.messages == ["Sent 3 deposits for a new screening."]


@pytest.mark.parametrize("change", ["note", "release", "withdrawn", "next round"])
def test_approve_for_all_leaves_out_a_hold_with_any_change_but_a_colleagues_approval(
    deliver, gate, service, ann, change
):
    for ref in "ab":
        deliver(NEW_RULE, ref)
    form = ann.queue(cause="NEW_RULE").form("rescreen")
    if change == "withdrawn":
        gate.rescreen("a", **BOB)
        gate.withdraw("a", **BOB)
    elif change == "next round":
        by_two(gate.rescreen)
        service.answer = NEW_RULE
        gate.sweep()
        gate.rescreen("a", **BOB)
    else:
        getattr(gate, change)("a", **BOB)
    before = gate.history("a")

    (message,) = ann.send(form).messages

    assert gate.history("a") == before
    assert message.startswith("Your approval is recorded on 1 deposit.")
    assert "“a” was left out, because it changed while your page was open: " in message


def test_a_form_takes_only_so_many_holds_and_the_next_takes_the_rest(deliver, ann, monkeypatch):
    monkeypatch.setattr(bulk, "MOST", 2)
    for ref in "abc":
        deliver(NEW_RULE, ref)
    page = ann.queue(cause="NEW_RULE")
    assert "One form takes only the first 2" in page.text
    assert page.text.count("Skipped: it is not among the first holds") == 1
    assert "Rescreen 1 deposit" in ann.send(page.form("rescreen")).text


def test_a_bulk_rescreen_skips_a_hold_whose_twin_was_rejected(deliver, gate, service, ann):
    deliver(REJECT, "rejected", **TRANSFER)
    deliver(NEW_RULE, **TRANSFER | {"transfer_index": 37})
    by_two(gate.rescreen)
    deliver(NEW_RULE, "alone", tx_hash="0xcd")
    service.answer = NEW_RULE
    gate.sweep()

    page = ann.queue(cause="NEW_RULE")

    assert page.refs == ["a", "alone"]
    assert "Rescreen 1 deposit" in page.text
    assert "Skipped: one of its twins was rejected" in page.text


def test_a_bulk_rescreen_skips_a_hold_whose_twin_has_a_note(deliver, gate, ann):
    deliver(NEW_RULE, **TRANSFER)
    deliver(NEW_RULE, "twin", **TRANSFER | {"transfer_index": 37})
    gate.note("twin", operator="eve", reason="The sender is sanctioned. Credit neither.")

    assert gate.rescreen(cause="NEW_RULE", operator="bob", reason="The rule was wrong.") == 0
    page = ann.queue(cause="NEW_RULE")
    assert "Skipped: one of its twins has a note or a withdrawal" in page.text


def test_a_note_on_a_twin_stops_an_open_bulk_form(deliver, gate, books, ann):
    deliver(NEW_RULE, **TRANSFER)
    deliver(NEW_RULE, "twin", **TRANSFER | {"transfer_index": 37})
    deliver(NEW_RULE, "alone", tx_hash="0xcd")
    gate.rescreen(cause="NEW_RULE", operator="bob", reason="The rule was wrong.")
    form = ann.queue(cause="NEW_RULE").form("rescreen")
    gate.note("twin", operator="eve", reason="The sender is sanctioned. Credit neither.")

    page = ann.send(form)
    gate.sweep()

    assert books.credited == ["alone"]
    assert page.messages == [
        "Sent 1 deposit for a new screening. “a” was left out, because a twin changed while your "
        "page was open: The twin “twin” has a new note or withdrawal."
    ]


def test_a_bulk_rescreen_says_that_it_skips_a_hold_with_an_unread_answer(gate, ann):
    gate.adopt(deposit(), "HELD")

    assert "Skipped: the service may have stored a verdict" in ann.queue(cause="ADOPTED").text


def test_a_second_click_approves_nothing_in_the_next_round(deliver, gate, service, ann):
    for ref in "abc":
        deliver(NEW_RULE, ref)
    gate.rescreen(cause="NEW_RULE", **BOB)
    form = ann.queue(cause="NEW_RULE").form("rescreen")
    ann.send(form)
    service.answer = NEW_RULE
    assert gate.sweep(per_second=1000) == 3

    page = ann.send(form)

    assert [(case.round, case.approvals) for case in gate.holds()] == [(1, ())] * 3
    assert page.messages == [
        "This form had been sent before, and nothing was done twice. "
        "It was applied to 3 deposits that have changed since."
    ]


def test_the_bulk_form_gives_the_true_count_the_first_reason_and_what_it_skips(deliver, gate, ann):
    for number in range(60):
        deliver(NEW_RULE, f"hold_{number}")
    gate.rescreen(cause="NEW_RULE", operator="bob", reason="the vendor took the rule back")
    for number in (1, 2, 3, 55):
        gate.note(f"hold_{number}", **ANN)

    page = ann.queue(cause="NEW_RULE")

    assert "Rescreen 56 deposits" in page.text.partition("hold_0")[0]
    assert "bob approved 56 deposits: the vendor took the rule back" in page.part("rescreen")
    assert page.text.count("Skipped: it has a note or a withdrawal") == 3
    assert ann.visit(page.link("Next")).text.count("Skipped: it has a note") == 1
    assert ann.send(page.form("rescreen")).messages == ["Sent 56 deposits for a new screening."]


def test_a_message_names_only_a_few_of_many_refusals_and_counts_the_rest(deliver, gate, ann):
    for ref in "abcdefg":
        deliver(403, ref)
    form = ann.queue().form("requeue", tick="abcdefg")
    for ref in "abcdefg":
        gate.note(ref, operator=f"officer {ref}", reason="seen")

    page = ann.send(form)

    assert page.messages[0].endswith("Note by officer e. Also left out: 2 other deposits.")
    assert (page.ticked, page.typed) == ([], ["checked"])  # Each has gained a note.


def test_the_bulk_form_counts_its_holds_by_risk_and_follows_the_filter(deliver, gate, ann):
    for ref, level in zip("abcde", ["low", "severe", None, "severe", "odd"], strict=True):
        deliver(NEW_RULE | {"risk_level": level}, ref)

    counts = "By risk level: Unrated 1 Odd 1 Severe 2 Low 1"
    assert counts in ann.queue(cause="NEW_RULE").part("rescreen")
    for risk in ("low", "unrated"):
        ann.send(ann.queue(cause="NEW_RULE", risk=risk).form("rescreen"))
    assert refs(case for case in gate.holds() if case.approvals) == "c a"


@pytest.mark.parametrize(("action", "answer"), [("requeue", 403), ("rescreen", NEW_RULE)])
def test_a_form_that_reaches_most_of_its_holds_is_a_success_and_comes_back_empty(
    deliver, gate, ann, action, answer
):
    (cause,) = {deliver(answer, ref).cause for ref in "abc"}
    form = ann.queue(cause=cause).form(action, tick="abc" if action == "requeue" else "")
    gate.note("b", **BOB)
    deliver(answer, "later")

    page = ann.send(form)

    ((level, message),) = page.whole_messages
    assert (level, page.typed, page.ticked) == ("success", [], [])
    assert "2 deposits (“a”, “c”)" in message
    assert "“b” was left out" in message


def test_a_form_that_reaches_no_hold_is_kept_and_covers_no_later_one(deliver, gate, ann):
    deliver(NEW_RULE)
    form = ann.queue(cause="NEW_RULE").form("rescreen", reason="the rule was wrong")
    gate.note("a", **BOB)
    deliver(NEW_RULE, "later")

    page = ann.send(form)

    assert (page.whole_messages[0][0], page.typed) == ("error", ["the rule was wrong"])
    assert "rescreen" not in page.offered


def test_a_twins_credit_keeps_a_hold_out_of_a_bulk_form_even_if_that_is_open(deliver, gate, ann):
    deliver(NEW_RULE, **TRANSFER)
    deliver(NEW_RULE, "twin", **TRANSFER | {"transfer_index": 37})
    by_two(gate.rescreen, "twin")
    # The twin's answer is unasked, so nothing keeps the hold out yet.
    form = ann.queue(cause="NEW_RULE").form("rescreen")
    gate.sweep()

    page = ann.send(form)

    assert gate.get("a").approvals == ()
    assert "The twin “twin” now has the status “Credited”" in page.messages[0]
    assert "Skipped: one of its twins was credited" in page.text

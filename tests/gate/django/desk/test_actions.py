"""The desk's actions. The tests' project has ATOMIC_REQUESTS, and no CSRF middleware."""

import pytest

from tests.gate.django import project
from tests.gate.django.desk.conftest import TOKEN
from tests.gate.django.project.models import Officer
from tests.gate.service import ANN, BOB, CREDIT, DEGRADED, REJECT, REVIEW, kinds, standing

PERMISSIONS = {"requeue", "rescreen", "release", "reject", "void", "note"}


def test_a_release_takes_two_people_and_credits_once(deliver, gate, books, ann, bob):
    deliver(REVIEW)

    page = ann.act("release", reason="source of funds is on file")
    assert "Your approval is recorded" in page.text
    assert "1 of 2 approvals to release." in page.text
    assert "release" not in page.offered
    assert "has approved this already" in ann.force("release").messages[0]
    assert (books.credited, kinds(gate)) == ([], ["decision", "approval"])

    assert bob.act("release").messages == ["Released. The customer has been credited."]
    assert books.credited == ["a"]
    assert gate.history("a")[1].record["reason"] == "source of funds is on file"
    assert gate.history("a")[2].record["approvers"] == ["ann@desk.example", "bob@desk.example"]


def test_the_operator_is_the_user_whatever_the_form_says(deliver, gate, ann):
    deliver(REVIEW)
    ann.act("void", operator="bob")
    assert gate.history("a")[-1].record["operator"] == "ann@desk.example"


def test_a_username_need_not_be_text(deliver, gate, ann, monkeypatch):
    monkeypatch.setattr(Officer, "USERNAME_FIELD", "id")  # As a staff number or a UUID would be.
    deliver(REVIEW)

    assert "release" not in ann.act("release").offered
    assert gate.get("a").approvals == (("release", str(Officer.objects.get().id)),)


def test_each_other_action_goes_through_the_gate(deliver, gate, books, ann):
    for ref in ("reject", "void"):
        deliver(REVIEW, ref)
    deliver(403, "requeue")

    assert "Rejected. The customer" in ann.act("reject", "reject", pool="returns").text
    assert "Voided. No money" in ann.act("void", "void").text
    assert "Requeued." in ann.act("requeue", "requeue").text

    assert gate.sweep(per_second=1000) == 1
    assert (books.credited, books.routed) == (["requeue"], [("reject", "returns")])
    assert gate.get("void").state == "VOID"


def test_a_rescreen_gets_past_the_answer_that_the_service_has_stored(
    deliver, gate, books, service, ann, bob
):
    deliver(REVIEW)
    ann.act("rescreen")
    assert bob.act("rescreen").messages == ["Sent for a new screening."]

    gate.sweep()

    assert (service.rounds(), books.credited) == ([0, 1], ["a"])


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (REVIEW, "The money has reached the customer."),
        (REVIEW | {"risk_level": "severe"}, "Needs review"),
        (REJECT, "This deposit will not be credited."),
    ],
)
def test_a_release_on_an_old_screening_is_confirmed_first(
    deliver, gate, books, service, ann, bob, answer, outcome
):
    deliver(REVIEW)
    assert "Screen it once more" not in ann.open().text
    books.pass_time(3 * 86400 + 60)

    page = ann.act("release")
    assert "Screened 3 days ago" in page.text
    assert "Screen it once more. The customer is credited if" in bob.open().text
    page = bob.act("release")
    assert page.messages == ["The release is approved. A new screening must confirm it first."]
    assert ("Release being confirmed" in bob.queue().text, books.credited) == (True, [])

    service.answer = answer
    gate.sweep()
    assert service.rounds() == [0, 1]
    assert outcome in ann.open().text
    assert books.credited == (["a"] if answer == REVIEW else [])


def test_one_person_withdraws_an_approval(deliver, gate, books, ann, log_in):
    deliver(REVIEW)
    assert "withdraw" not in ann.open().offered
    ann.act("release", reason="the wrong tab")
    assert "withdraw" not in log_in("cat", may=["void", "requeue", "note"]).open().offered

    page = log_in("bob", may=["reject"]).act("withdraw")

    assert page.messages == ["Withdrawn. The approvals no longer count."]
    assert "ann@desk.example gave an approval to release it No longer counts" in page.text
    assert (gate.get("a").approvals, "release" in ann.open().offered) == ((), True)


def test_one_person_stops_a_release_that_waits_for_its_confirmation(deliver, gate, books, ann):
    deliver(REVIEW)
    books.pass_time(3 * 86400)
    gate.release("a", **ANN)
    gate.release("a", **BOB)

    page = ann.act("withdraw")
    gate.sweep(early=True)

    assert "Release withdrawn" in page.text
    assert (standing(gate.get("a")), books.credited) == ("HELD REVIEW WITHDRAWN", [])


@pytest.mark.parametrize("answer", [REVIEW, CREDIT, REJECT])
def test_a_note_goes_on_a_case_in_any_state(deliver, gate, ann, answer):
    deliver(answer)
    page = ann.act("note", reason="report 1187 filed")
    assert page.messages == ["Your note is added."]
    assert "Note by ann@desk.example report 1187 filed" in page.text


def test_a_note_cancels_no_approval_and_an_open_form_does_not_pass_it_by(deliver, books, ann, bob):
    deliver(REVIEW)
    ann.act("release")
    form = bob.open().form("release")
    ann.act("note", reason="the sender was listed today")

    page = bob.send(form)

    assert "while your page was open: Note by ann@desk.example." in page.messages[0]
    assert ("1 of 2 approvals" in page.text, books.credited) == (True, [])
    assert "No longer counts" not in page.text


@pytest.mark.parametrize(
    ("answer", "offered"),
    [
        (REVIEW, {"release", "rescreen", "reject", "void", "note"}),
        (503, {"requeue", "reject", "void", "note"}),
        (DEGRADED, {"requeue", "reject", "void", "note"}),
        (CREDIT, {"note"}),
        (REJECT, {"note"}),
    ],
)
def test_a_page_offers_only_what_the_case_allows(deliver, everything, ann, answer, offered):
    deliver(answer)
    before = everything()
    assert ann.open().offered == offered
    for action in {*PERMISSIONS, "withdraw"} - offered:
        assert "Nothing was done, because " in ann.force(action, pool="returns").text
    assert everything() == before


@pytest.mark.parametrize("action", sorted(PERMISSIONS))
def test_each_action_has_a_permission_of_its_own(deliver, everything, log_in, action):
    deliver(503 if action == "requeue" else REVIEW)
    before = everything()
    without = log_in("ann", may=["view", *PERMISSIONS - {action}])

    assert action not in without.open().offered
    page = without.force(action, pool="returns")
    assert page.typed == ["checked"]
    assert f"the permission “foreshock_gate.{action}_case”" in page.text
    assert everything() == before
    assert log_in("bob", may=[action]).open().offered == {action}


def test_only_staff_with_a_permission_see_the_desk(deliver, everything, log_in):
    deliver(REVIEW)
    before = everything()
    stranger, customer = log_in("ann", may=[]), log_in("bob", is_staff=False)

    for page in (stranger.queue(), stranger.open()):
        assert (page.status, page.link("home")) == (403, "/admin/")
        assert "Ask an administrator for the permission “foreshock_gate.view_case”" in page.text
    assert (customer.queue().status, customer.open().status) == (302, 302)
    assert "Log in" in customer.force("void").text
    assert "may read this case, but not act" in log_in("cat", may=["view"]).open().text
    assert everything() == before


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"csrfmiddlewaretoken": None}, 200, "your session had expired"),
        ({"csrfmiddlewaretoken": None, "reject-stamp": "made up"}, 403, "CSRF"),
        ({"reject-reason": " \n"}, 200, "Give a reason."),
        ({"reject-reason": "x" * 10_001}, 200, "to 10000 characters. It has 10001."),
        ({"reject-reason": "a\0b"}, 200, "Null characters"),
        ({"reject-stamp": None}, 200, "out of date"),
        ({"reject-stamp": "made up"}, 200, "out of date"),
        ({"reject-pool": ""}, 200, "Name a pool."),
        ({"action": "adopt"}, 400, "Bad Request"),
    ],
)
def test_a_bad_form_changes_nothing(deliver, everything, ann, fields, status, message):
    deliver(REVIEW)
    before = everything()
    url, good = ann.open().form("reject", pool="p")
    page = ann.send((url, good | fields))
    assert (page.status, message in page.text) == (status, True)
    assert everything() == before


def test_a_get_changes_nothing(deliver, everything, ann):
    deliver(503)
    before = everything()
    for url, fields in (ann.open().form("void"), ann.queue().form("requeue", tick="a")):
        assert ann.browser.get(url, fields).status_code == 200
    assert everything() == before


def test_a_release_that_the_ledger_cannot_post_says_so(
    deliver, make_gate, gate, books, bob, caplog
):
    def credit(db, deposit):
        raise ValueError(f"no account for {deposit.from_address}")

    deliver(REVIEW)
    gate.release("a", **ANN)
    project.gate = make_gate(credit=credit)

    page = bob.act("release")

    assert "The ledger failed with ValueError" in page.messages[0]
    assert "Nothing was saved, and no money was moved." in page.messages[0]
    assert (page.typed, standing(gate.get("a"))) == (["checked"], "HELD REVIEW RISK")
    assert "raised ValueError" in caplog.text
    assert "0xfeedc0de" not in caplog.text


def test_the_second_to_reject_a_duplicate_is_shown_the_pool(deliver, gate, ann, bob):
    deliver(CREDIT, "first", tx_hash="0xab", transfer_index=0)
    deliver(CREDIT, tx_hash="0xab")
    ann.act("reject", pool="returns")

    page = bob.open()

    assert "1 of 2 approvals to reject to the pool “returns”" in page.text
    assert 'name="reject-pool" value="returns"' in page.html


def test_a_rejection_that_cannot_be_routed_offers_another_pool(deliver, make_gate, books, ann):
    def route(db, deposit, pool):
        books.route(db, deposit, {"returns": "returns"}[pool])

    deliver(REVIEW)
    project.gate = make_gate(route=route)

    page = ann.act("reject", pool="retruns")
    assert "has yet to move the money to its pool" in page.text
    assert (page.offered, "Change the pool" in page.text) == ({"reject", "note"}, True)
    assert "Rejected by ann@desk.example Rejected, not yet moved" in ann.queue().text
    assert ann.queue(state="HELD").refs == []
    ann.act("reject", pool="returns")
    assert books.routed == [("a", "returns")]


def test_the_gates_pools_are_offered_and_no_other_is_taken(deliver, make_gate, books, ann):
    deliver(REVIEW)
    project.gate = make_gate(pools=["returns", "frozen"])

    page = ann.open()
    assert "Choose a pool returns frozen" in page.text
    page = ann.send(page.form("reject", pool="retruns"))
    assert "Nothing was done" in page.messages[0]
    assert (page.typed, books.routed) == (["checked"], [])
    ann.act("reject", pool="frozen")
    assert books.routed == [("a", "frozen")]


def test_not_even_a_superuser_can_add_edit_or_delete(deliver, everything, log_in):
    deliver(REVIEW)
    root, before = log_in("root", is_superuser=True), everything()
    fields = {"csrfmiddlewaretoken": "a" * 32, "post": "yes", "state": "CREDITED", "_save": "Save"}

    for url in (f"{root.QUEUE}add/", f"{root.url()}change/", f"{root.url()}delete/"):
        assert root.send((url, fields)).status == 404
    assert root.send((root.url(), fields)).status == 400
    assert root.browser.delete(root.url(), headers={"X-CSRFToken": "a" * 32}).status_code == 405
    index = root.visit("/admin/foreshock_gate/")
    assert (index.link("Deposits"), "addlink" in index.html) == (root.QUEUE, False)
    assert everything() == before


def test_a_stamp_serves_only_its_own_action_case_and_user(deliver, everything, ann, bob):
    deliver(REVIEW)
    deliver(REVIEW, "b")
    before = everything()
    url, fields = ann.open().form("void")

    for reviewer, form in [
        (ann, (url, fields | {"void-stamp": fields["note-stamp"]})),
        (ann, (ann.url("b"), fields)),
        (bob, (url, fields | {"csrfmiddlewaretoken": TOKEN})),
    ]:
        assert "out of date" in reviewer.send(form).messages[0]
    assert everything() == before

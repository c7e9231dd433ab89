"""The desk's actions. The tests' project has ATOMIC_REQUESTS, and no CSRF middleware."""

import pytest

from tests.gate.django import project
from tests.gate.django.project.models import Officer
from tests.gate.service import ANN, CREDIT, DEGRADED, REJECT, REVIEW, kinds, standing

ACTIONS = ("requeue", "rescreen", "release", "reject", "void")


def everything(books):
    return [books.query(f"SELECT * FROM foreshock_gate_{table}") for table in ("cases", "events")]


def test_a_release_takes_two_people_and_credits_once(deliver, gate, books, ann, bob):
    deliver(REVIEW)

    page = ann.act("release", reason="source of funds is on file")
    assert "Your approval is recorded" in page.text
    assert "1 of 2 approvals to release , from ann@desk.example" in page.text
    assert "release" not in page.offered
    assert "has approved this already" in ann.act("release").text
    assert (books.credited, kinds(gate)) == ([], ["decision", "approval"])

    version = bob.open().version
    assert "The customer has been credited" in bob.act("release", version=version).text
    assert "Nothing was done" in bob.act("release", version=version).text  # A double click.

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


def test_each_other_action_goes_through_the_gate(deliver, gate, books, ann, bob):
    for ref in ("rescreen", "reject", "void"):
        deliver(REVIEW, ref)
    deliver(403, "requeue")

    ann.act("rescreen", "rescreen")
    assert "Sent for a new screening." in bob.act("rescreen", "rescreen").text
    assert "Rejected. The customer" in ann.act("reject", "reject", pool="returns").text
    assert "Voided. No money" in ann.act("void", "void").text
    assert "Requeued." in ann.act("requeue", "requeue").text

    assert gate.sweep(per_second=1000) == 2
    assert (books.credited, books.routed) == (["requeue", "rescreen"], [("reject", "returns")])
    assert gate.get("void").state == "VOID"


@pytest.mark.parametrize(
    ("answer", "offered"),
    [
        (REVIEW, {"release", "rescreen", "reject", "void"}),
        (503, {"requeue", "reject", "void"}),
        (DEGRADED, {"requeue", "reject", "void"}),
        (CREDIT, set()),
        (REJECT, set()),
    ],
)
def test_a_page_offers_only_what_the_case_allows(deliver, books, ann, answer, offered):
    deliver(answer)
    before = everything(books)
    assert ann.open().offered == offered
    for action in set(ACTIONS) - offered:
        assert "Nothing was done, because " in ann.act(action, pool="returns").text
    assert everything(books) == before


@pytest.mark.parametrize("action", ACTIONS)
def test_each_action_has_a_permission_of_its_own(deliver, books, log_in, action):
    deliver(503 if action == "requeue" else REVIEW)
    before = everything(books)
    without = log_in("ann", may=["view", *set(ACTIONS) - {action}])

    assert action not in without.open().offered
    assert without.act(action, pool="returns").status == 403
    assert everything(books) == before
    assert log_in("bob", may=[action]).open().offered == {action}


def test_only_staff_with_a_permission_see_the_desk(deliver, books, log_in):
    deliver(REVIEW)
    before = everything(books)
    stranger, customer = log_in("ann", may=[]), log_in("bob", is_staff=False)

    assert (stranger.queue().status, stranger.open().status) == (403, 403)
    assert (customer.queue().status, customer.open().status) == (302, 302)
    assert "Log in" in customer.act("void").text
    assert "may read this case, but not act" in log_in("cat", may=["view"]).open().text
    assert everything(books) == before


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"csrfmiddlewaretoken": None}, 403, "CSRF"),
        ({"reason": " \n"}, 200, "Give a reason."),
        ({"reason": "x" * 10_001}, 200, "at most 10000 characters"),
        ({"reason": "a\0b"}, 200, "Null characters"),
        ({"version": None}, 200, "Load the page again."),
        ({"pool": ""}, 200, "Name a pool."),
        ({"action": "adopt"}, 400, "Bad Request"),
    ],
)
def test_a_bad_form_changes_nothing(deliver, books, ann, fields, status, message):
    deliver(REVIEW)
    before = everything(books)
    page = ann.post(
        ann.url(), **{"action": "reject", "version": ann.open().version, "pool": "p"} | fields
    )
    assert (page.status, message in page.text) == (status, True)
    assert everything(books) == before


def test_a_get_changes_nothing(deliver, books, ann):
    deliver(503)
    before = everything(books)
    fields = {"reason": "r", "version": ann.open().version, "selected": ann.queue().boxes}
    assert ann.browser.get(ann.url(), fields | {"action": "void"}).status_code == 200
    assert ann.queue(**fields, action="requeue").status == 200
    assert everything(books) == before


def test_a_form_left_open_while_the_case_changed_is_refused(deliver, gate, books, bob):
    deliver(REVIEW)
    version = bob.open().version
    gate.release("a", **ANN)  # Bob believes that his will be only the first approval.
    before = everything(books)

    page = bob.act("release", version=version, reason="a long explanation")

    assert "Nothing was done, because someone acted on it" in page.text
    assert ">a long explanation</textarea>" in page.html
    assert everything(books) == before
    bob.act("release", version=page.version)
    assert books.credited == ["a"]


def test_a_release_that_the_ledger_cannot_post_says_so(
    deliver, make_gate, gate, books, bob, caplog
):
    def credit(db, deposit):
        raise ValueError(f"no account for {deposit.from_address}")

    deliver(REVIEW)
    gate.release("a", **ANN)
    project.gate = make_gate(credit=credit)

    assert "The ledger failed with ValueError" in bob.act("release").text
    assert standing(gate.get("a")) == "HELD REVIEW RISK"
    assert "release of 'a' raised ValueError" in caplog.text
    assert "0xfeedc0de" not in caplog.text


def test_the_second_to_reject_a_duplicate_is_shown_the_pool(deliver, books, ann, bob):
    deliver(CREDIT, "first", tx_hash="0xab")
    deliver(CREDIT, tx_hash="0xab")
    ann.act("reject", pool="returns")

    page = bob.open()

    assert "1 of 2 approvals to reject to the pool “returns”" in page.text
    assert 'name="pool" value="returns"' in page.html
    assert f'href="{bob.url("first")}"' in page.html


def test_a_rejection_that_cannot_be_routed_offers_another_pool(deliver, make_gate, books, ann):
    def route(db, deposit, pool):
        books.route(db, deposit, {"returns": "returns"}[pool])

    deliver(REVIEW)
    project.gate = make_gate(route=route)

    page = ann.act("reject", pool="retruns")
    assert "could not be moved to the pool yet" in page.text
    assert (page.offered, "Change the pool" in page.text) == ({"reject"}, True)
    assert (ann.queue().refs, ann.queue(state="HELD").refs) == (["a"], [])
    ann.act("reject", pool="returns")
    assert books.routed == [("a", "returns")]


def test_a_selection_is_requeued_as_far_as_it_is_unchanged(deliver, gate, ann):
    for ref in "abc":
        deliver(403, ref)
    deliver(REVIEW, "review")
    a, b, _ = ann.queue().boxes
    gate.void("b", **ANN)

    page = ann.post(ann.QUEUE, action="requeue", selected=[a, b])

    assert "Requeued 1 deposit." in page.text
    assert "“b” was not requeued, because someone acted on it" in page.text
    assert [kinds(gate, ref)[-1] for ref in "abc"] == ["requeue", "void", "decision"]


def test_nothing_else_works_on_a_selection(deliver, books, ann, log_in):
    deliver(403)
    before, selected = everything(books), ann.queue().boxes
    viewer = log_in("bob", may=["view"])

    for action in ("release", "rescreen", "reject", "void", "delete_selected"):
        assert ann.post(ann.QUEUE, action=action, selected=selected).status == 400
    assert ann.post(ann.QUEUE, action="requeue", selected=["1"]).status == 400
    assert "Tick the deposits" in ann.post(ann.QUEUE, action="requeue").text
    assert (
        "Give a reason" in ann.post(ann.QUEUE, action="requeue", selected=selected, reason="").text
    )
    assert viewer.queue().boxes == []
    assert viewer.post(ann.QUEUE, action="requeue", selected=selected).status == 403
    assert everything(books) == before


def test_not_even_a_superuser_can_add_edit_or_delete(deliver, books, log_in):
    deliver(REVIEW)
    root, before = log_in("root", is_superuser=True), everything(books)

    for url in (f"{root.QUEUE}add/", f"{root.url()}change/", f"{root.url()}delete/"):
        assert root.post(url, post="yes", state="CREDITED").status == 404
    assert root.post(root.url(), state="CREDITED", _save="Save").status == 400
    assert root.browser.delete(root.url(), headers={"X-CSRFToken": "a" * 32}).status_code == 405
    index = root.browser.get("/admin/foreshock_gate/").content.decode()
    assert (root.QUEUE in index, "addlink" in index) == (True, False)
    assert everything(books) == before

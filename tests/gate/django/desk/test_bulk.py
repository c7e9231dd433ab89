"""The queue's two forms: requeue what is ticked, and rescreen all with one cause."""

import pytest
from django.db import OperationalError, connections

from tests.gate.service import ANN, CREDIT, REVIEW, kinds

NEW_RULE = REVIEW | {"reason_codes": ["NEW_RULE"]}


def test_a_selection_is_requeued_as_far_as_it_is_unchanged(deliver, gate, ann):
    for ref in "abc":
        deliver(403, ref)
    form = ann.queue().form("requeue", tick="ab")
    gate.void("b", **ANN)

    page = ann.send(form)

    assert page.messages == [
        "“b” was not requeued, because it changed while your page was open: Voided by ann.",
        "Requeued 1 deposit.",
    ]
    assert [kinds(gate, ref)[-1] for ref in "abc"] == ["requeue", "void", "decision"]


def test_nothing_else_works_on_a_selection(deliver, everything, ann, log_in):
    deliver(403)
    before = everything()
    url, fields = ann.queue().form("requeue", tick="a")
    viewer = log_in("bob", may=["view"])

    for action in ("release", "reject", "void", "note", "delete_selected"):
        assert ann.send((url, fields | {"action": action})).status == 400
    assert ann.send((url, fields | {"tick-1": "on"})).status == 400
    assert ann.send((url, fields | {f"tick-{n}": "0" for n in range(51)})).status == 400
    assert "Tick the deposits" in ann.send(ann.queue().form("requeue")).text
    assert "tick-" not in viewer.queue().html
    assert viewer.send((url, fields)).status == 403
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
    assert "Requeued: “a”, “b”. Perhaps requeued: “c”. Not requeued: “d”, “e”." in page.text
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
    assert "the cause “Flagged: NEW_RULE”, on any page: 3 deposits now." in page.text
    page = ann.send(page.form("rescreen"))
    assert page.messages[0].startswith("Your approval is recorded on 2 deposits.")
    assert "Nothing was done. A hold is skipped if" in ann.send(page.form("rescreen")).messages[0]

    deliver(NEW_RULE, "later")
    page = bob.send(bob.queue(cause="NEW_RULE").form("rescreen"))
    assert page.messages[0] == "Sent 2 deposits for a new screening."
    assert page.messages[1].startswith("Your approval is recorded on 1 deposit.")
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
    assert bob.force("rescreen", url=bob.QUEUE, cause="NEW_RULE").status == 403
    assert "Nothing was done, because" in ann.force("rescreen", url=ann.QUEUE, cause="RISK").text
    assert everything() == before

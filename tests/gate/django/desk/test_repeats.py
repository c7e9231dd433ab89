"""One form sent twice, and several people who act at once."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connections

from foreshock.gate._errors import MAY_HAVE_COMMITTED
from tests.gate.django.desk.conftest import Reviewer
from tests.gate.service import ANN, BOB, LONG, REVIEW, kinds
from tests.support import ROOT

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

    assert page.messages[0].endswith("nothing was done twice. Since then: Withdrawn by bob.")
    assert gate.get("a").approvals == ()


def test_a_form_sent_again_with_other_words_keeps_them(deliver, gate, ann):
    deliver(REVIEW)
    page = ann.open()
    ann.send(page.form("note", reason="one fact"))

    page = ann.send(page.form("note", reason="another fact"))

    assert "What you have entered since was not saved" in page.messages[0]
    assert (page.typed, kinds(gate)) == (["another fact"], ["decision", "note"])


@pytest.mark.parametrize(("action", "answer"), [("requeue", 403), ("rescreen", NEW_RULE)])
def test_a_bulk_form_sent_again_with_other_words_keeps_them(deliver, gate, ann, action, answer):
    page = ann.queue(cause=deliver(answer).cause)
    tick = "a" if action == "requeue" else ""
    ann.send(page.form(action, tick=tick, reason="one fact"))

    page = ann.send(page.form(action, tick=tick, reason="another fact"))

    assert "sent this form before with another reason" in page.messages[0]
    assert (page.typed, page.ticked, len(kinds(gate))) == (["another fact"], [], 2)


def test_a_bulk_approval_says_nothing_that_a_colleague_makes_untrue(
    deliver, gate, ann, monkeypatch
):
    def submit_beside_bob(*arguments):
        submit(*arguments)
        gate.rescreen("a", **BOB)

    deliver(NEW_RULE)
    submit = gate._submit
    monkeypatch.setattr(gate, "_submit", submit_beside_bob)

    assert ann.send(ann.queue(cause="NEW_RULE").form("rescreen")).messages == [
        "Your approval is recorded on 1 deposit. "
        "A deposit is screened once it has enough approvals."
    ]


def test_of_several_people_who_act_at_once_one_does_and_the_rest_hear_who(
    deliver, gate, books, log_in
):
    actions = ["release", "release", "reject", "void", "rescreen"]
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


def test_an_old_tab_with_the_same_reason_is_no_repeat(deliver, gate, ann):
    deliver(REVIEW)
    gate.release("a", **BOB)
    old_tab = ann.open().form("note", reason="seen")
    ann.act("note", reason="seen")

    page = ann.send(old_tab)

    assert page.messages[0].startswith("Nothing was done, because it changed")
    assert kinds(gate).count("note") == 1


def test_a_repeat_says_what_has_happened_since(deliver, gate, ann):
    deliver(REVIEW)
    gate.release("a", **BOB)
    form = ann.open().form("withdraw")
    ann.send(form)
    gate.release("a", **BOB)

    assert ann.send(form).messages == [
        "This form had been sent before, and nothing was done twice. "
        "Since then: bob gave an approval to release it."
    ]


@pytest.mark.parametrize("in_bulk", [False, True])
def test_a_commit_that_may_have_taken_effect_says_so_and_is_safe_to_repeat(
    deliver, gate, ann, monkeypatch, in_bulk
):
    def submit_and_lose_the_reply(*arguments):
        submit(*arguments)
        error = OperationalError("the connection is lost")
        error.add_note(MAY_HAVE_COMMITTED)
        raise error

    deliver(403)
    form = ann.queue().form("requeue", tick="a") if in_bulk else ann.open().form("requeue")
    submit = gate._submit
    with monkeypatch.context() as patch:
        patch.setattr(gate, "_submit", submit_and_lose_the_reply)
        page = ann.send(form)

    assert ("Perhaps saved: “a”" if in_bulk else "it may have been saved") in page.messages[0]
    assert ann.send(page.form("requeue", tick=page.ticked)).messages[0].startswith("Requeued")
    assert kinds(gate) == ["decision", "requeue"]


WORKER = """
import json, sys
import django, django.conf, django.test
from tests.gate.django import project
from tests.gate.django.project import settings

job = json.loads(input())
chosen = {name: value for name, value in vars(settings).items() if name.isupper()}
django.conf.settings.configure(**chosen | {"DATABASES": job["databases"], "ALLOWED_HOSTS": ["*"]})
django.setup()
from foreshock import Client
from foreshock.gate import Gate
from tests.gate.django.books import DjangoBooks
from tests.gate.django.desk.conftest import Page

books = DjangoBooks(job["alias"])
project.gate = Gate(Client(job["service"], "key"), books.store, **books.callbacks)
browser = django.test.Client()
browser.cookies["sessionid"] = job["session"]
print(browser.get(job["queue"]).status_code, flush=True)
for line in sys.stdin:
    print(json.dumps(Page(browser.post(*json.loads(line), follow=True)).messages), flush=True)
"""


@pytest.mark.slow
def test_a_double_click_that_two_processes_serve_acts_once(
    deliver, gate, books, service, alias, ann
):
    def tell(message):
        for worker in workers:
            print(json.dumps(message, default=str), file=worker.stdin, flush=True)
        return [json.loads(worker.stdout.readline()) for worker in workers]

    holds = [f"hold_{number}" for number in range(20)]
    for ref in holds:
        deliver(NEW_RULE, ref)
    gate.rescreen(cause="NEW_RULE", **BOB)
    deliver(REVIEW)
    gate.release("a", **BOB)
    job = {
        "databases": {each.alias: each.settings_dict for each in connections.all()},
        "alias": alias,
        "service": service.url,
        "session": ann.browser.cookies["sessionid"].value,
        "queue": ann.QUEUE,
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    command = [sys.executable, "-c", WORKER]

    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
        workers = one, other
        assert tell(job) == [200, 200]
        released = tell(ann.open().form("release"))
        rescreened = tell(ann.queue(cause="NEW_RULE").form("rescreen"))

    assert released == [["Released. The customer has been credited."]] * 2
    assert rescreened == [["Sent 20 deposits for a new screening."]] * 2
    assert books.credited == ["a"]
    assert {tuple(kinds(gate, ref)) for ref in holds} == {("decision", "approval", "rescreen")}

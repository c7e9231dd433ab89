"""A form that was not carried out keeps what was typed, and the page says what happened."""

import pytest
from django.contrib.sessions.models import Session

from tests.gate.django.desk.conftest import TOKEN
from tests.gate.service import ANN, BOB, REVIEW, kinds

REASON = "\nthe first line\n  <b>and the second</b>"


def log_in_again(reviewer, user):
    reviewer.browser.force_login(user)
    reviewer.browser.cookies["csrftoken"] = TOKEN


def test_a_form_left_open_while_the_case_changed_is_refused(deliver, gate, books, everything, bob):
    deliver(REVIEW)
    form = bob.open().form("release", reason=REASON)
    gate.release("a", **ANN)  # Bob believes that his will be only the first approval.
    before = everything()

    page = bob.send(form)

    assert page.messages == [
        "Nothing was done, because it changed while your page was open: "
        "ann gave an approval to release it."
    ]
    assert (page.typed, everything()) == ([REASON], before)
    bob.send(page.form("release"))
    assert books.credited == ["a"]


def test_a_reason_is_kept_when_its_form_has_gone(deliver, gate, ann):
    deliver(REVIEW)
    form = ann.open().form("void", reason=REASON)
    gate.reject("a", pool="returns", **BOB)

    page = ann.send(form)

    assert "Rejected by bob, to the pool “returns”" in page.messages[0]
    assert (page.typed, "void" in page.offered) == ([REASON], False)


def test_a_refused_form_keeps_its_ticks_its_reason_and_its_pool(deliver, ann):
    for ref in "abc":
        deliver(403, ref)

    page = ann.send(ann.queue().form("requeue", tick="ac", reason=" "))
    assert (page.messages, page.ticked) == (["Nothing was done. Give a reason."], ["a", "c"])
    assert ann.send(ann.queue().form("requeue", reason=REASON)).typed == [REASON]
    assert 'name="reject-pool" value="returns"' in ann.act("reject", pool="returns", reason="").html


@pytest.mark.parametrize(
    "middleware",
    [
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.LoginRequiredMiddleware",
    ],
)
def test_a_form_waits_for_its_user_to_log_in_again(deliver, gate, ann, settings, middleware):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, middleware]
    for ref in "abc":
        deliver(403, ref)
    form = ann.queue().form("requeue", tick="ab", reason=REASON)
    Session.objects.all().delete()

    assert "Log in" in ann.send(form).text
    gate.void("b", **BOB)
    log_in_again(ann, ann.user)
    page = ann.queue()

    assert "Nothing was done, because your session had expired" in page.messages[0]
    assert (page.ticked, page.typed, kinds(gate)) == (["a"], [REASON], ["decision"])
    assert "You had also ticked 1 deposit that this page no longer offers" in page.text
    assert (ann.queue().messages, ann.queue().typed) == ([], [])


def test_the_next_user_of_a_browser_does_not_get_the_form(deliver, gate, ann, bob):
    deliver(REVIEW)
    form = ann.open().form("void", reason=REASON)
    Session.objects.all().delete()
    ann.send(form)

    log_in_again(ann, bob.user)
    page = ann.open()

    assert page.messages == ["Nothing was done, because the form was another user's."]
    assert (page.typed, kinds(gate)) == ([], ["decision"])


def test_a_form_that_no_page_made_starts_no_session(deliver, ann):
    deliver(REVIEW)
    url, fields = ann.open().form("void")
    Session.objects.all().delete()

    assert "Log in" in ann.send((url, fields | {"void-stamp": "made up"})).text
    assert not Session.objects.exists()

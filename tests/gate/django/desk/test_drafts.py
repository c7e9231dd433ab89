"""A form that was not carried out keeps what was typed, and the page says what happened."""

import pytest
from django.contrib.auth.models import Permission
from django.contrib.sessions.models import Session
from django.db import OperationalError, connections

from tests.gate.django.desk.conftest import TOKEN
from tests.gate.service import ANN, BOB, REVIEW, TRANSFER, by_two, kinds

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
    bob.send(page.form("release", has_read=True))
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


def test_a_form_kept_across_a_login_does_not_pass_a_new_note(deliver, gate, books, ann):
    deliver(REVIEW)
    gate.release("a", **BOB)
    form = ann.open().form("release")
    Session.objects.all().delete()
    ann.send(form)
    gate.note("a", operator="cat", reason="Do not release")
    log_in_again(ann, ann.user)

    page = ann.send(ann.open().form("release"))

    assert books.credited == []
    assert page.messages == [
        "Nothing was done, because it changed while your page was open: Note by cat."
    ]


@pytest.mark.parametrize("messages", ["fallback.FallbackStorage", "session.SessionStorage"])
def test_a_database_that_is_down_with_the_sessions_in_it_gets_the_desks_page(
    deliver, ann, settings, messages
):
    def down(execute, sql, parameters, many, context):
        raise OperationalError("the connection is refused")

    settings.MESSAGE_STORAGE = f"django.contrib.messages.storage.{messages}"
    deliver(REVIEW)
    url, form = ann.url(), ann.open().form("void", reason=REASON)

    with connections["default"].execute_wrapper(down):
        pages = ann.queue(), ann.visit(url), ann.send(form)

    for page in pages:
        assert (page.status, "The database is not answering" in page.text) == (503, True)
    assert pages[-1].typed == [REASON]
    assert ["Nothing was saved this time" in page.text for page in pages] == [False, False, True]


@pytest.mark.parametrize("engine", ["db", "signed_cookies"])
def test_approve_for_all_kept_across_a_login_takes_no_later_hold(
    deliver, gate, log_in, settings, engine
):
    settings.SESSION_ENGINE = f"django.contrib.sessions.backends.{engine}"
    ann, flagged = log_in("ann"), REVIEW | {"reason_codes": ["NEW_RULE"]}
    deliver(flagged)
    url, fields = ann.queue(cause="NEW_RULE").form("rescreen", reason=REASON)
    deliver(flagged, "later")

    page = ann.send((url, fields | {"csrfmiddlewaretoken": "b" * 32}))  # After a login elsewhere.

    assert ("Rescreen 1 deposit" in page.text, page.typed) == (True, [REASON])
    assert "Skipped: it was not on the page where you filled in the form" in page.text
    ann.send(page.form("rescreen"))
    assert [len(gate.get(ref).approvals) for ref in ("a", "later")] == [1, 0]


def test_a_draft_belongs_to_its_address_and_ends_with_its_form(deliver, gate, ann):
    deliver(REVIEW)
    form = ann.open().form("note", reason=REASON)
    gate.note("a", **BOB)
    page = ann.send(form)

    assert (ann.visit(page.url).typed, ann.open().typed) == ([REASON], [])
    assert page.link("Back to the queue") == ann.QUEUE
    assert ann.send(page.form("note", has_read=True)).url == ann.url()
    assert ann.visit(page.url).typed == []


def test_sessions_that_fail_after_an_action_do_not_hide_what_it_did(deliver, gate, ann):
    def read_only(execute, sql, parameters, many, context):
        if sql.startswith('UPDATE "django_session"'):
            raise OperationalError("the disk is full")
        return execute(sql, parameters, many, context)

    deliver(REVIEW)
    url, fields = ann.open().form("void")

    with connections["default"].execute_wrapper(read_only):
        page = ann.send((url, fields | {"note-reason": REASON}))

    assert (page.status, page.typed, gate.get("a").state) == (503, [REASON], "VOID")
    assert "Voided. No money was moved." in page.text


@pytest.mark.parametrize("is_kept_across_a_login", [False, True])
def test_a_form_does_not_pass_the_credit_of_a_twin(
    deliver, gate, books, ann, is_kept_across_a_login
):
    deliver(REVIEW, **TRANSFER)
    deliver(REVIEW, "twin", **TRANSFER | {"transfer_index": 37})
    by_two(gate.rescreen, "twin")
    gate.release("a", **BOB)
    form = ann.open().form("release", reason=REASON)
    gate.sweep()  # The service passes the twin.
    if is_kept_across_a_login:
        Session.objects.all().delete()
        ann.send(form)
        log_in_again(ann, ann.user)
        form = ann.open().form("release", reason=REASON)

    page = ann.send(form)

    assert (books.credited, page.typed) == (["twin"], [REASON])
    assert page.messages == [
        "Nothing was done, because a twin changed while your page was open: "
        "The twin “twin” now has the status “Credited”."
    ]
    ann.send(page.form("release", has_read=True))  # She finds them to be two payments.
    assert sorted(books.credited) == ["a", "twin"]


def test_two_tabs_of_the_queue_each_keep_their_form_across_a_login(deliver, ann):
    deliver(403)
    deliver(503, "b")
    tabs = {"a": "?next_step=ALERT", "b": "?next_step=RETRY"}
    forms = [ann.visit(url).form("requeue", tick=ref, reason=ref) for ref, url in tabs.items()]
    Session.objects.all().delete()
    for form in forms:
        ann.send(form)
    log_in_again(ann, ann.user)

    for ref, url in tabs.items():
        page = ann.visit(url)
        assert (page.ticked, page.typed) == ([ref], [ref])


def test_back_after_a_second_refusal_still_has_the_text(deliver, gate, ann):
    deliver(REVIEW)
    form = ann.open().form("void", reason=REASON)
    gate.note("a", **BOB)
    first = ann.send(form)
    gate.note("a", **BOB)
    ann.send(first.form("void", reason=REASON))

    assert ann.visit(first.url).typed == [REASON]


@pytest.mark.parametrize(("left", "status"), [(["view_case"], 200), ([], 403)])
def test_a_lost_permission_is_told_on_a_page_that_back_can_return_to(deliver, ann, left, status):
    deliver(REVIEW)
    url, fields = ann.open().form("void", reason=REASON)
    ann.user.user_permissions.set(Permission.objects.filter(codename__in=left))

    answer = ann.browser.post(url, fields)

    assert answer.status_code == 302
    page = ann.visit(answer.url)
    assert (page.status, page.typed) == (status, [REASON])
    assert page.messages[0].startswith("Nothing was done")
    assert "Ask an administrator for the permission" in page.text


def test_every_message_of_a_case_names_its_deposit(deliver, gate, ann, log_in):
    deliver(REVIEW)
    old = ann.open().form("void")
    pages = [ann.act("note"), ann.act("note", reason=" "), ann.send(old)]
    pages.append(log_in("cat", may=["view"]).force("void"))
    Session.objects.all().delete()
    ann.send(old)
    log_in_again(ann, ann.user)
    pages.append(ann.open())

    assert [page.whole_messages[0][1][:13] for page in pages] == ["Deposit “a”: "] * 5


def test_ones_own_note_is_no_change_to_the_text_in_another_form(deliver, gate, ann):
    deliver(REVIEW)
    url, fields = ann.open().form("note")

    page = ann.send((url, fields | {"void-reason": REASON}))

    assert (page.typed, page.changes) == ([REASON], [])
    assert ann.send(page.form("void")).messages == ["Voided. No money was moved."]


def test_a_refused_text_that_back_shows_later_says_what_has_changed_since(deliver, gate, ann):
    deliver(REVIEW)
    form = ann.open().form("void", reason=REASON)
    gate.note("a", **BOB)
    refused = ann.send(form)
    gate.note("a", operator="cat", reason="Do not void")

    page = ann.visit(refused.url)

    assert refused.changes == ["The message at the top of this page says what has changed."]
    assert page.changes == ["Since you filled this in: Note by bob. Note by cat."]
    assert ann.send(page.form("void")).messages[0].startswith("Nothing was done")
    assert ann.send(page.form("void", has_read=True)).messages == ["Voided. No money was moved."]


def test_a_stamp_that_cannot_be_read_is_renewed_only_by_the_tick(deliver, gate, books, ann):
    deliver(REVIEW)
    gate.release("a", **BOB)
    url, fields = ann.open().form("release")

    page = ann.send((url, fields | {"release-stamp": "signed with an older key"}))
    page = ann.send(page.form("release"))

    assert (books.credited, "The page may have changed" in page.changes[0]) == ([], True)
    ann.send(page.form("release", has_read=True))
    assert books.credited == ["a"]


def test_a_message_about_another_deposit_does_not_stand_for_the_changes(deliver, gate, ann):
    forms = {}
    for ref in "ab":
        deliver(REVIEW, ref)
        forms[ref] = ann.open(ref).form("void")
        gate.note(ref, **BOB)
    refused = ann.send(forms["a"])
    ann.browser.post(*forms["b"])

    assert ann.visit(refused.url).changes == ["Since you filled this in: Note by bob."]


def test_a_tick_stays_on_a_hold_whose_note_was_on_the_page(deliver, gate, ann):
    deliver(403)
    gate.note("a", **BOB)

    page = ann.send(ann.queue().form("requeue", tick="a", reason=""))

    assert (page.ticked, page.changes) == (["a"], [])


@pytest.mark.parametrize("sent", ["a note", "no reason"])
def test_a_confirming_tick_counts_only_for_the_request_that_it_is_in(
    deliver, gate, books, ann, sent
):
    deliver(REVIEW)
    form = ann.open().form("release")
    gate.release("a", **BOB)
    url, fields = ann.send(form).form("release", has_read=True)
    other = (
        {"action": "note", "note-reason": "asked"} if sent == "a note" else {"release-reason": ""}
    )

    page = ann.send((url, fields | other))
    page = ann.send(page.form("release"))

    assert (books.credited, "bob gave an approval" in page.messages[0]) == ([], True)


def test_a_tabs_copy_is_answered_with_its_page_and_is_not_stored(deliver, gate, ann):
    deliver(REVIEW)
    url, fields = ann.open().form("void", reason=REASON)
    gate.note("a", **BOB)
    sessions = list(Session.objects.values())

    page = ann.send((url, fields | {"keep": "1"}))

    assert (page.typed, page.changes) == ([REASON], ["Since you filled this in: Note by bob."])
    assert (list(Session.objects.values()), kinds(gate)) == (sessions, ["decision", "note"])

"""In a real browser: no refusal is out of sight, and no old reason acts in a fresh form."""

import pytest
from django.contrib.sessions.models import Session

from tests.gate.django.desk.browser import (
    QUEUE,
    fill_in,
    go_back_to_kept_text,
    is_in_view,
    messages,
    press,
    return_by,
    tick,
    ticked,
)
from tests.gate.service import ANN, BOB, REVIEW, TRANSFER, by_two, kinds
from tests.support import eventually

pytestmark = pytest.mark.slow

REASON = "the twin is held, so this is the one to pay"
CREDITED = "The twin “twin” now has the status “Credited”."
BACK, RELOAD = "history.back()", "location.reload()"


@pytest.fixture
def alias():
    return "default"  # The browser can't tell one database from another.


@pytest.fixture
def typed(page, deliver, gate, ann):
    """Ann has typed the last approval of a release. The next sweep credits the deposit's twin."""
    deliver(REVIEW, **TRANSFER)
    deliver(REVIEW, "twin", **TRANSFER | {"transfer_index": 37})
    by_two(gate.rescreen, "twin")
    gate.release("a", **BOB)
    page.set_viewport_size({"width": 1280, "height": 500})
    page.goto(ann.url())
    page.fill("#release-reason", REASON)


def open_the_twin(page):
    with page.expect_navigation():
        page.click("#twins a")


def test_a_refusal_after_a_jump_to_the_twins_is_in_view(page, typed, gate, books):
    page.get_by_role("link", name="Compare the details").click()
    gate.sweep()

    press(page, "Release now")

    assert messages(page) == [
        "Deposit “a”: Nothing was done, because a twin changed while your page was open: "
        + CREDITED
    ]
    assert books.credited == ["twin"]


@pytest.mark.parametrize("detour", ["a note", "Back after a jump", "Reload"])
def test_kept_text_says_what_has_changed_and_does_not_act_unread(page, typed, gate, books, detour):
    gate.sweep()
    if detour == "a note":
        fill_in(page, "note", "asked for the payslips")
        press(page, "Add the note")
    elif detour == "Reload":
        return_by(page, RELOAD)
    else:
        page.get_by_role("link", name="Compare the details").click()
        open_the_twin(page)
        go_back_to_kept_text(page)

    assert page.input_value("#release-reason") == REASON
    page.get_by_role("button", name="Release now").evaluate("(it) => it.scrollIntoView(false)")
    assert is_in_view(page.locator("#release .desk-changes"))
    assert CREDITED in page.inner_text("#release .desk-changes")
    press(page, "Release now")
    assert (CREDITED in messages(page)[0], books.credited) == (True, ["twin"])


def test_kept_text_acts_once_its_changes_have_been_read(page, typed, gate, books):
    gate.sweep()
    open_the_twin(page)
    go_back_to_kept_text(page)

    page.get_by_label("I have read this").check()
    press(page, "Release now")

    assert sorted(books.credited) == ["a", "twin"]


def test_text_is_kept_in_an_open_section_while_its_twin_is_voided(page, deliver, gate, ann):
    deliver(REVIEW, "twin", **TRANSFER)
    deliver(REVIEW, **TRANSFER)
    page.goto(ann.url())
    fill_in(page, "note", "the first thought")
    fill_in(page, "void", "the second thought")
    open_the_twin(page)
    fill_in(page, "void", "its details are wrong")
    press(page, "Void now")

    go_back_to_kept_text(page, steps=2)

    for action, text in (("note", "the first thought"), ("void", "the second thought")):
        box = page.locator(f"#{action}-reason")
        assert (box.input_value(), box.is_visible()) == (text, True)
    assert kinds(gate) == ["duplicate", "twin_changed"]


def test_without_a_script_back_puts_no_old_reason_into_a_fresh_form(page, typed, gate):
    page.route("**/desk.js", lambda route: route.abort())
    page.goto(page.url + "?again")
    page.fill("#release-reason", REASON)
    open_the_twin(page)
    gate.sweep()

    page.go_back()

    assert page.input_value("#release-reason") == ""


def test_back_does_not_show_one_users_text_to_the_next(page, typed, bob, ann):
    open_the_twin(page)
    page.context.add_cookies(
        [
            {
                "name": "sessionid",
                "value": bob.browser.cookies["sessionid"].value,
                "url": page.url.partition("/admin")[0],
            }
        ]
    )

    go_back_to_kept_text(page)

    assert messages(page) == ["Deposit “a”: Nothing was done, because the form was another user's."]
    assert page.input_value("#release-reason") == ""


def test_ticks_that_back_restores_do_not_pass_a_new_note(page, deliver, gate):
    for ref in "ab":
        deliver(403, ref)
    page.goto(QUEUE)
    tick(page, "a", "b")
    page.fill("#requeue-reason", "the key works again")
    with page.expect_navigation():
        page.click(".desk-ref a")
    gate.note("b", **ANN)

    go_back_to_kept_text(page)

    assert ticked(page) == ["a"]
    assert "removed from “b”, where there is a note" in page.inner_text(".desk-changes")
    page.get_by_label("I have read this").check()
    press(page, "Requeue selected")
    assert messages(page) == ["Requeued 1 deposit (“a”)."]


def test_a_second_click_does_not_pass_a_refusal(page, typed, gate, books):
    gate.sweep()

    for _ in range(2):
        press(page, "Release now")
        assert books.credited == ["twin"]
        assert CREDITED in messages(page)[0]
        assert page.inner_text("body").count(CREDITED) == 1

    return_by(page, RELOAD)
    assert (messages(page), CREDITED in page.inner_text(".desk-changes")) == ([], True)
    page.get_by_label("I have read this").check()
    press(page, "Release now")
    assert sorted(books.credited) == ["a", "twin"]


def test_a_refusal_whose_answer_never_came_is_shown_and_still_holds(page, typed, gate, books):
    def lose_the_answer(route):
        route.fetch(max_redirects=0)
        route.fulfill(status=204)

    gate.sweep()
    page.route(page.url, lose_the_answer, times=1)
    with page.expect_response(page.url):
        page.get_by_role("button", name="Release now").click(no_wait_after=True)
    # The browser restores its scroll position when loading ends, so let that come last.
    icons = []
    page.route("**/icon-no.svg", lambda route: icons.append(route), times=1)

    return_by(page, RELOAD)
    eventually(lambda: page.title() and icons)  # Playwright runs routes only during its own calls.
    icons[0].continue_()
    page.wait_for_load_state("load")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    assert CREDITED in messages(page)[0]
    press(page, "Release now")
    assert books.credited == ["twin"]


def test_back_from_a_jump_returns_to_a_form_with_kept_text(page, typed):
    return_by(page, RELOAD)
    link = page.get_by_role("link", name="Compare the details").last
    link.scroll_into_view_if_needed()
    at_the_form = page.evaluate("scrollY")
    link.click()
    page.wait_for_function("(y) => scrollY !== y", arg=at_the_form)

    page.go_back()

    eventually(lambda: page.evaluate("scrollY") == at_the_form, seconds=10)


@pytest.mark.parametrize("other_tab", ["types", "sends a note", "fills the session"])
def test_each_tab_keeps_its_own_text_and_stamp(page, typed, gate, ann, other_tab):
    return_by(page, RELOAD)
    other = page.context.new_page()
    for number in range(5 if other_tab == "fills the session" else 1):
        other.goto(ann.url() + f"?page={number}" * (other_tab == "fills the session"))
        fill_in(other, "note", "from the other tab")
        if other_tab == "sends a note":
            press(other, "Add the note")
        else:
            return_by(other, RELOAD)
    gate.sweep()

    return_by(page, RELOAD)

    assert (page.input_value("#release-reason"), page.input_value("#note-reason")) == (REASON, "")
    assert CREDITED in page.inner_text("#release .desk-changes")


def test_text_whose_form_has_gone_outlasts_another_reload(page, typed, gate):
    gate.void("a", **BOB)

    for _ in range(2):
        return_by(page, RELOAD)
        assert page.input_value(".desk-draft textarea") == REASON


@pytest.mark.parametrize("was_kept", [False, True])
def test_back_after_a_proxys_error_has_the_text_with_its_stamp(page, site, typed, gate, was_kept):
    if was_kept:
        return_by(page, RELOAD)
    site.is_down = True
    press(page, "Release now")
    site.is_down = False
    gate.sweep()

    return_by(page, BACK)

    assert page.input_value("#release-reason") == REASON
    assert CREDITED in page.inner_text("#release .desk-changes")


def test_back_does_not_refill_a_form_that_was_carried_out(page, typed, gate):
    fill_in(page, "note", " one line\nand another ")
    gate.note("a", **BOB)
    press(page, "Add the note")
    page.locator("#note").get_by_label("I have read this").check()
    press(page, "Add the note")
    assert messages(page) == ["Deposit “a”: Your note is added."]

    for _ in range(2):  # To the refusal, and then to the first page.
        return_by(page, BACK)
        texts = page.input_value("#note-reason"), page.input_value("#release-reason")
        assert texts == ("", REASON)


def test_back_does_not_refill_a_requeue_that_was_carried_out(page, deliver):
    deliver(403)
    page.goto(QUEUE)
    tick(page, "a")
    page.fill("#requeue-reason", "the key works again")
    press(page, "Requeue selected")

    return_by(page, BACK)

    assert (ticked(page), page.input_value("#requeue-reason")) == ([], "")


def test_a_confirming_tick_is_neither_kept_nor_made_by_a_double_click(page, typed, gate, books):
    gate.sweep()
    press(page, "Release now")
    box, label = page.get_by_label("I have read this"), page.locator(".desk-changes label")

    label.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert not box.is_checked()

    box.check()
    return_by(page, RELOAD)
    press(page, "Release now")
    assert (books.credited, box.is_checked()) == (["twin"], False)


def test_the_copy_stays_in_its_tab_until_it_has_been_shown(page, site, typed, gate):
    sessions = list(Session.objects.values())
    site.is_down = True
    return_by(page, RELOAD)
    assert "could not be filled in" in page.inner_text("body")
    assert page.is_disabled("#release-reason")
    site.is_down = False
    gate.sweep()

    return_by(page, RELOAD)

    assert page.input_value("#release-reason") == REASON
    assert CREDITED in page.inner_text("#release .desk-changes")
    assert list(Session.objects.values()) == sessions  # So tabs can't get each other's text.

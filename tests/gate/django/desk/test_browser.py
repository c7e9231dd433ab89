"""What only a real browser shows: Back, double clicks, logging in again, and the layout."""

import pytest

from tests.gate.django.desk.browser import (
    QUEUE,
    enter_password,
    fill_in,
    go_back_to_kept_text,
    messages,
    press,
    tick,
    ticked,
)
from tests.gate.service import ANN, CREDIT, LONG, REVIEW, kinds
from tests.support import wire

pytestmark = pytest.mark.slow

STORED_FAULT = wire.response({}, 500, Idempotency_Replayed="true")


@pytest.fixture
def alias():
    return "default"  # The browser can't tell one database from another.


@pytest.mark.parametrize("leaves", ["a", "c"])
def test_back_never_moves_a_tick_to_another_deposit(page, deliver, gate, leaves):
    for ref in "abcdef":
        deliver(403, ref)
    page.reload()
    tick(page, "b", "d", "e")
    with page.expect_navigation():
        page.get_by_role("link", name="f", exact=True).click()
    gate.void(leaves, **ANN)

    go_back_to_kept_text(page)

    shown = ticked(page)
    assert shown == ["b", "d", "e"]
    page.get_by_label("give a reason").fill("the key works again")
    press(page, "Requeue selected")
    assert [ref for ref in "abcdef" if "requeue" in kinds(gate, ref)] == shown


def test_back_leaves_a_reason_in_its_own_form(page, deliver, gate, ann):
    deliver(REVIEW)
    page.goto(ann.url())
    fill_in(page, "release", "a reason to release")
    press(page, "Back to the queue", "link")
    gate.release("a", operator="ann@desk.example", reason="from another tab")

    go_back_to_kept_text(page)

    assert page.input_value(".desk-draft textarea") == "a reason to release"
    assert not any(box.input_value() for box in page.locator("form textarea").all())


@pytest.mark.parametrize(
    ("answer", "action", "event", "message"),
    [
        (REVIEW, "void", "void", "Voided. No money was moved."),
        (503, "requeue", "requeue", "Requeued."),
    ],
)
def test_a_double_click_acts_once_and_says_so_once(
    page, site, deliver, gate, ann, answer, action, event, message
):
    deliver(answer)
    page.goto(ann.url())
    fill_in(page, action, "checked")
    button = page.locator(f"#{action} button")
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    site.waits_for_a_second_post = True

    with page.expect_event("load"):
        page.mouse.click(box["x"] + 5, box["y"] + 5)
        assert site.has_a_post.wait(LONG)
        page.mouse.click(box["x"] + 5, box["y"] + 5)

    assert messages(page) == [f"Deposit “a”: {message}"]
    assert kinds(gate) == ["decision", event]


def test_a_reason_outlives_the_session(page, deliver, gate, ann):
    deliver(REVIEW)
    page.goto(ann.url())
    fill_in(page, "void", "re-org at block 19,000,001\nsee the ticket")
    page.context.clear_cookies(name="sessionid")

    press(page, "Void now")
    enter_password(page)

    assert page.input_value("#void-reason") == "re-org at block 19,000,001\nsee the ticket"
    assert "your session had expired" in messages(page)[0]
    assert kinds(gate) == ["decision"]
    press(page, "Void now")
    assert kinds(gate) == ["decision", "void"]


def test_ticks_outlive_a_login_in_another_tab(page, deliver, gate):
    for ref in "abc":
        deliver(403, ref)
    page.reload()
    tick(page, "a", "c")
    page.get_by_label("give a reason").fill("the key works again")
    page.context.clear_cookies(name="sessionid")
    other = page.context.new_page()
    other.goto(QUEUE)
    enter_password(other)

    press(page, "Requeue selected")

    assert ticked(page) == ["a", "c"]
    press(page, "Requeue selected")
    assert messages(page) == ["Requeued 2 deposits (“a”, “c”)."]
    assert gate.history("c")[-1].record["reason"] == "the key works again"


def test_leaving_a_page_with_ticks_asks_first(page, deliver):
    for number in range(51):
        deliver(403, f"hold_{number}")
    page.reload()
    tick(page, "hold_0", "hold_1")
    questions = []

    def stay(dialog):
        questions.append(dialog.message)
        dialog.dismiss()

    page.once("dialog", stay)
    page.get_by_role("link", name="Next").click()

    assert ["You have ticked 2 on this page" in question for question in questions] == [True]
    assert ticked(page) == ["hold_0", "hold_1"]
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Next", "link")
    assert page.locator(".desk-ref a").all_inner_texts() == ["hold_50"]


def test_a_search_that_was_emptied_stays_away(page, deliver):
    deliver(403, "first")
    deliver(403, "second")
    page.goto(f"{QUEUE}?q=first")

    page.get_by_label("Find a deposit").fill("")
    with page.expect_navigation():
        page.get_by_role("button", name="Search").click()

    assert page.locator(".desk-ref a").all_inner_texts() == ["first", "second"]


# Whatever text lies outside the window. An amount that is too long for its line scrolls instead.
OUT_OF_VIEW = """() => {
  const texts = document.createTreeWalker(document.getElementById("content"), NodeFilter.SHOW_TEXT);
  const range = document.createRange(), found = [];
  while (texts.nextNode()) {
    const text = texts.currentNode;
    range.selectNodeContents(text);
    const beyond = range.getBoundingClientRect().right > document.documentElement.clientWidth;
    const scrolls = text.parentElement.matches(".desk-whole") && text.length > 20
      || text.parentElement.matches(".desk-amount") && text.length > 40;
    if (beyond && !scrolls && text.parentElement.checkVisibility()) found.push(text.data.trim());
  }
  return found;
}"""


@pytest.mark.parametrize("width", [390, 800, 1280])
def test_long_amounts_and_refs_show_whole_with_their_status(page, deliver, ann, width):
    refs = ["x" * 126 + end for end in "12"]
    deliver(403, refs[0], amount="0.000000000000000001", asset="ETH", tx_hash="ab" * 32)
    deliver(REVIEW, refs[1], amount=str(2**256 - 1), asset="SHIB", customer_ref="c" * 100)
    page.set_viewport_size({"width": width, "height": 800})

    page.reload()
    assert page.evaluate(OUT_OF_VIEW) == []
    assert sorted(page.locator(".desk-ref a").all_inner_texts()) == refs
    assert "0.000000000000000001 ETH" in page.inner_text("tbody")
    for ref in refs:
        page.goto(ann.url(ref))
        assert page.evaluate(OUT_OF_VIEW) == []


def test_the_second_approver_reads_the_first_reason_beside_the_button(page, deliver, gate, ann):
    deliver(REVIEW, **dict.fromkeys(("to_address", "tx_hash", "memo"), "0x" + "ab" * 20))
    gate.release("a", operator="bob", reason="the payslips are on file")
    page.goto(ann.url())

    reason = page.get_by_text("the payslips are on file").locator("visible=true").first
    above = reason.bounding_box()
    assert above["y"] + above["height"] < page.viewport_size["height"]
    button = page.get_by_role("button", name="Release now").bounding_box()
    assert 0 < button["y"] - above["y"] < 200


# The least contrast of any text on the desk with what is behind it, as WCAG defines it.
LEAST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const luminance = (colours) => {
    for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (box) =>
    box ? [...behind(box.parentElement), getComputedStyle(box).backgroundColor] : ["white"];
  const hasText = (box) => [...box.childNodes].some((node) => node.data?.trim());
  return Math.min(...[...document.querySelectorAll("#content *")]
    .filter((box) => box.checkVisibility() && hasText(box))
    .map((box) => luminance([getComputedStyle(box).color]) / luminance(behind(box)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_all_text_can_be_read_in_both_themes(page, deliver, gate, ann, theme):
    deliver(REVIEW, tx_hash="0xab")
    deliver(REVIEW, "twin", tx_hash="0xab", network="base")
    deliver(403, "denied")
    deliver(503, "outage")
    gate.release("a", **ANN)
    page.emulate_media(color_scheme=theme)

    for url in (QUEUE, ann.url(), ann.url("twin")):
        page.goto(url)
        assert 4.3 <= page.evaluate(LEAST_CONTRAST) <= 21, url


def test_text_in_another_form_is_kept_when_one_is_sent(page, deliver, gate, ann):
    deliver(REVIEW)
    page.goto(ann.url())
    fill_in(page, "release", "half of my reasoning")
    fill_in(page, "note", "asked for the payslips")

    press(page, "Add the note")

    assert kinds(gate) == ["decision", "note"]
    assert page.input_value("#release-reason") == "half of my reasoning"
    assert page.input_value("#note-reason") == ""


def test_back_after_a_refusal_shows_the_page_with_its_text(page, deliver, gate, ann):
    deliver(REVIEW)
    page.goto(ann.url())
    fill_in(page, "void", "a long explanation")
    gate.note("a", **ANN)
    press(page, "Void now")
    assert "Nothing was done" in messages(page)[0]
    press(page, "Back to the queue", "link")

    go_back_to_kept_text(page)

    assert page.input_value("#void-reason") == "a long explanation"
    assert kinds(gate) == ["decision", "note"]


def test_enter_in_a_field_sends_no_action(page, deliver, gate, ann):
    deliver(REVIEW)
    page.goto(ann.url())
    fill_in(page, "release", "on second thoughts, no")
    fill_in(page, "reject", "a listed sender")
    page.fill("#reject-pool", "returns")

    page.press("#reject-pool", "Enter")

    press(page, "Reject now")
    assert kinds(gate) == ["decision", "reject", "routed"]


def test_a_search_after_a_click_on_a_tile_covers_every_state(page, deliver):
    deliver(CREDIT, "dep_77")
    deliver(REVIEW, "dep_771")
    page.reload()
    press(page, "Needs review", "link")

    page.get_by_label("Find a deposit").fill("dep_77")
    press(page, "Search")

    assert page.locator(".desk-ref a").all_inner_texts() == ["dep_77"]


# Each number on the page whose characters lie on more than one line.
WRAPPED = r"""() => {
  const texts = document.createTreeWalker(document.getElementById("content"), NodeFilter.SHOW_TEXT);
  const range = document.createRange(), found = [];
  while (texts.nextNode()) {
    for (const number of texts.currentNode.data.matchAll(/\d[\d,.]*\d/g)) {
      range.setStart(texts.currentNode, number.index);
      range.setEnd(texts.currentNode, number.index + number[0].length);
      const lines = new Set([...range.getClientRects()].map((box) => box.top));
      if (lines.size > 1) found.push(number[0]);
    }
  }
  return found;
}"""

CUT_SHORT = "(boxes) => boxes.some((box) => box.scrollWidth > box.clientWidth)"


@pytest.mark.parametrize("amount", ["0.049999999999999998", "1" * 12 + ".1" + "7" * 17, "9" * 78])
def test_a_number_never_wraps(page, deliver, ann, amount):
    transfer = {"asset": "ETH", "tx_hash": "0xab", "transfer_index": 0}
    codes = {"reason_codes": ["SANCTIONS_PROXIMITY", "MIXER_EXPOSURE"]}
    deliver(REVIEW | codes, "x" * 70, amount=amount, **transfer)
    deliver(REVIEW, amount=amount[:-1], **transfer)

    for url in (QUEUE, ann.url()):
        page.goto(url)
        for width in (390, 800, 1030, 1100, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert (page.evaluate(WRAPPED), page.evaluate(OUT_OF_VIEW)) == ([], []), (url, width)
            cut = page.locator(".desk-whole").evaluate_all(CUT_SHORT)
            assert len(amount) > 20 or not cut, (url, width)


def test_an_amount_with_all_its_decimals_shows_exactly(page, deliver, ann):
    deliver(403, amount="1234567890123.123456789012345678", asset="SHIB")

    for url, part in ((QUEUE, "tbody"), (ann.url(), ".desk-head")):
        page.goto(url)
        amount = page.locator(f"{part} .desk-amount")
        assert amount.inner_text() == "1,234,567,890,123.123456789012345678"
        for width in (390, 1030, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert (amount.evaluate_all(CUT_SHORT), page.evaluate(OUT_OF_VIEW)) == (False, [])


def test_enter_on_a_tick_box_sends_nothing(page, deliver, gate):
    deliver(STORED_FAULT)
    page.goto(f"{QUEUE}?cause={gate.get('a').cause}")
    page.fill("#rescreen-reason", "half a thought")
    page.fill("#requeue-reason", "the fault is fixed")
    tick(page, "a")
    sent = []
    page.on("request", lambda request: request.is_navigation_request() and sent.append(request))

    page.get_by_label("Select a", exact=True).press("Enter")
    page.get_by_label("Select all").press("Enter")

    press(page, "Requeue selected")
    assert [request.method for request in sent] == ["POST", "GET"]
    assert kinds(gate) == ["decision", "requeue"]


def test_select_all_leaves_out_a_hold_with_a_note_and_its_row_shows_the_note(page, deliver, gate):
    for ref in "abc":
        deliver(403, ref)
    gate.note("b", operator="eve", reason="Do not requeue")
    gate.note("b", operator="bob", reason="The customer has called")
    page.reload()

    page.get_by_label("Select all").check()

    assert ticked(page) == ["a", "c"]
    assert "eve: Do not requeue" in page.inner_text("tbody tr:nth-child(2)")
    page.fill("#requeue-reason", "the key works again")
    press(page, "Requeue selected")
    assert messages(page) == ["Requeued 2 deposits (“a”, “c”)."]

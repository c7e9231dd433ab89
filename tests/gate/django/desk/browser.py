"""The desk on loopback, and what a reviewer does there in a real browser."""

import threading

from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.handlers.wsgi import WSGIHandler

from tests.gate.service import LONG

QUEUE = "/admin/foreshock_gate/case/"
PASSWORD = "correct horse"


class Site:
    """The tests' project on loopback. It can hold back its answer to the first POST."""

    def __init__(self):
        self.django = StaticFilesHandler(WSGIHandler())
        self.waits_for_a_second_post = False
        self.is_down = False  # A proxy then answers each POST with a 502.
        self.has_a_post = threading.Event()
        self._posts = threading.Barrier(2, timeout=LONG)

    def __call__(self, environ, start_response):
        if self.is_down and environ["REQUEST_METHOD"] == "POST":
            start_response("502 Bad Gateway", [("Content-Type", "text/plain")])
            return [b"Bad Gateway"]
        response = self.django(environ, start_response)
        if self.waits_for_a_second_post and environ["REQUEST_METHOD"] == "POST":
            self.has_a_post.set()
            self._posts.wait()
        return response


def enter_password(page):
    page.fill("#id_username", "ann@desk.example")
    page.fill("#id_password", PASSWORD)
    press(page, "Log in")


def fill_in(page, action, reason):
    page.click(f"#{action} summary")
    page.fill(f"#{action}-reason", reason)


def tick(page, *refs):
    for ref in refs:
        page.get_by_label(f"Select {ref}", exact=True).check()


def ticked(page):
    return page.locator("tbody tr:has(:checked) .desk-ref a").all_inner_texts()


def press(page, name, role="button"):
    """Click a button or a link in a real browser, and wait for the next page."""
    with page.expect_navigation():
        page.get_by_role(role, name=name).click()


def is_in_view(element):
    box, window = element.bounding_box(), element.page.viewport_size
    return box["y"] >= 0 and box["y"] + box["height"] <= window["height"]


def messages(page):
    """Read the page's messages, each of which must be inside the window."""
    found = page.locator(".messagelist li").all()
    assert all(map(is_in_view, found))
    return [each.inner_text() for each in found]


def return_by(page, script):
    """Go Back or reload, and wait until the tab's copy of its forms has been answered."""
    with page.expect_response(lambda response: response.request.method == "POST"):
        page.evaluate(script)
    page.wait_for_selector("[aria-busy]", state="detached")


def go_back_to_kept_text(page, steps=1):
    """Press Back, and wait until the page has been filled in again."""
    return_by(page, f"history.go(-{steps})")

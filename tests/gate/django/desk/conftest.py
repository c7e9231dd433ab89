import html
import importlib.util
import re
import shutil
import time

import django.test
import pytest
from django.contrib.auth.models import Permission
from django.utils.html import strip_tags

from foreshock.gate.django.desk.forms import Stamp
from foreshock.gate.django.models import Case
from tests.gate.django.project.models import Officer
from tests.support import require

ALL = ("requeue", "rescreen", "release", "reject", "void", "note")
TOKEN = "a" * 32
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def press(page, name, role="button"):
    """Click a button or a link in a real browser, and wait for the next page."""
    with page.expect_navigation():
        page.get_by_role(role, name=name).click()


def text_of(markup):
    return re.sub("[ \n]+", " ", html.unescape(strip_tags(markup.replace("<", " <")))).strip()


class Page:
    def __init__(self, response):
        self.status, self.html = response.status_code, response.content.decode()
        self.url = response.wsgi_request.get_full_path()

    @property
    def text(self):
        return text_of(self.html)

    @property
    def messages(self):
        found = re.findall(r'<li class="(?:success|error)">(.*?)</li>', self.html, re.DOTALL)
        return [text_of(message) for message in found]

    @property
    def advice(self):
        return text_of(" ".join(re.findall(r'desk-advice">(.*?)</p>', self.html, re.DOTALL)))

    @property
    def offered(self):
        return set(re.findall(r'name="action" value="(\w+)"', self.html))

    @property
    def refs(self):
        return re.findall(r'class="desk-ref">\s*<a [^>]*>([^<]*)', self.html)

    @property
    def ticked(self):
        return re.findall(r'aria-label="Select ([^"]*)" checked', self.html)

    @property
    def typed(self):
        boxes = re.findall(r"<textarea[^>]*>\n?(.*?)</textarea>", self.html, re.DOTALL)
        return [html.unescape(text) for text in boxes if text]

    def part(self, id):
        """Return the text of the section or the action that has this id."""
        found = re.search(rf'<(section|details)[^>]* id="{id}".*?</\1>', self.html, re.DOTALL)
        return text_of(found[0])

    def link(self, text):
        return html.unescape(re.search(rf'href="([^"]*)">[^<]*{text}', self.html)[1])

    def form(self, action, *, tick=(), **typed):
        """Fill in a form of this page, and return where it goes and what a browser sends."""
        (form,) = (f for f in self.html.split("<form") if f'name="action" value="{action}"' in f)
        fields = dict(re.findall(r'type="hidden" name="([^"]*)" value="([^"]*)"', form))
        for ref in tick:
            box = re.search(rf'name="([^"]*)" value="([^"]*)" aria-label="Select {ref}"', form)
            fields[box[1]] = box[2]
        fields = {name: html.unescape(value) for name, value in fields.items()}
        for name, value in ({"reason": "checked"} | typed).items():
            fields[f"{action}-{name}"] = value
        return self.url, fields | {"action": action}


class Reviewer:
    """Someone at the desk, whose browser is checked for a CSRF token like a real one."""

    QUEUE = "/admin/foreshock_gate/case/"

    def __init__(self, user, alias):
        self.user, self._alias = user, alias
        self.browser = django.test.Client(enforce_csrf_checks=True)
        self.browser.force_login(user)
        self.browser.cookies["csrftoken"] = TOKEN

    def url(self, ref="a"):
        return f"{self.QUEUE}{self._case(ref).id}/"

    def visit(self, url):
        return Page(self.browser.get(self.QUEUE + url if url.startswith("?") else url))

    def queue(self, **query):
        return Page(self.browser.get(self.QUEUE, query))

    def open(self, ref="a"):
        return self.visit(self.url(ref))

    def send(self, form):
        url, fields = form
        given = {name: value for name, value in fields.items() if value is not None}
        return Page(self.browser.post(url, given, follow=True))

    def act(self, action, ref="a", **typed):
        """Open a case, and send the form that it offers for an action."""
        return self.send(self.open(ref).form(action, **typed))

    def force(self, action, ref="a", *, url=None, **typed):
        """Send an action's form, even if no page offers it."""
        case = self._case(ref)
        shown = {"shown_at": time.time(), "versions": {case.id: case.version}}
        stamp = Stamp(action=action, operator=self.user.email, **shown)
        fields = {"stamp": stamp.signed(), "reason": "checked"} | typed
        fields = {f"{action}-{name}": value for name, value in fields.items()}
        fields |= {"csrfmiddlewaretoken": TOKEN, "action": action}
        return self.send((url or self.url(ref), fields))

    def _case(self, ref):
        return Case.objects.using(self._alias).get(deposit_ref=ref)


@pytest.fixture
def log_in(gate, alias):
    def run(name, may=ALL, **fields):
        user = Officer.objects.create(email=f"{name}@desk.example", **fields)
        names = [f"{action}_case" for action in may]
        user.user_permissions.set(Permission.objects.filter(codename__in=names))
        return Reviewer(user, alias)

    yield run
    Officer.objects.all().delete()


@pytest.fixture
def ann(log_in):
    return log_in("ann")


@pytest.fixture
def bob(log_in):
    return log_in("bob")


@pytest.fixture
def everything(books):
    """Reads both of the gate's tables, to show that nothing has changed."""
    tables = "foreshock_gate_cases", "foreshock_gate_events"
    return lambda: [books.query(f"SELECT * FROM {table} ORDER BY id") for table in tables]


@pytest.fixture
def chromium():
    program = require(shutil.which("chromium"), "no browser: install the chromium package")
    require(importlib.util.find_spec("playwright"), "no Playwright: run `make test-all`")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)

import html
import importlib.util
import re
import shutil
import threading
import time

import django.test
import pytest
from django.contrib.auth.base_user import BaseUserManager
from django.contrib.auth.models import Permission
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.db import connections
from django.utils.html import strip_tags

from foreshock.gate.django.desk.forms import Stamp
from foreshock.gate.django.models import Case
from tests.gate.django.desk.browser import PASSWORD, QUEUE, Site, enter_password
from tests.gate.django.project.models import Officer
from tests.gate.service import LONG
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
    def whole_messages(self):
        found = re.findall(r'<li class="(success|error)">(.*?)</li>', self.html, re.DOTALL)
        return [(level, text_of(message)) for level, message in found]

    @property
    def messages(self):
        """The messages, without the names of the deposits that the form was for."""
        return [re.sub(r"^Deposit “.*?”: | \(“.*?\)", "", text) for _, text in self.whole_messages]

    @property
    def changes(self):
        """What the page says has changed since its kept text was typed."""
        found = re.findall(r'desk-changes">\s*<p>(.*?)</p>', self.html, re.DOTALL)
        return [text_of(each) for each in found]

    @property
    def struck_out(self):
        return re.findall(r'class="cancelled">.*?<strong>(.*?)</strong>', self.html, re.DOTALL)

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

    def form(self, action, *, tick=(), has_read=False, **typed):
        """Fill in a form of this page, and return where it goes and what a browser sends."""
        (form,) = (f for f in self.html.split("<form") if f'name="action" value="{action}"' in f)
        fields = dict(re.findall(r'type="hidden" name="([^"]*)" value="([^"]*)"', form))
        if has_read:
            box = re.search(rf'type="checkbox" name="({action}-confirmed)" value="([^"]*)"', form)
            fields[box[1]] = box[2]
        for ref in tick:
            box = re.search(rf'name="([^"]*)" value="([^"]*)" aria-label="Select {ref}"', form)
            fields[box[1]] = box[2]
        fields = {name: html.unescape(value) for name, value in fields.items()}
        for name, value in ({"reason": "checked"} | typed).items():
            fields[f"{action}-{name}"] = value
        return self.url, fields | {"action": action}


class Reviewer:
    """Someone at the desk, whose browser is checked for a CSRF token like a real one."""

    QUEUE = QUEUE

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


@pytest.fixture
def site(settings):
    settings.ALLOWED_HOSTS = ["127.0.0.1"]
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    settings.MIDDLEWARE = ["django.middleware.csrf.CsrfViewMiddleware", *settings.MIDDLEWARE]
    site = Site()
    with ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler) as server:
        server.set_app(site)
        site.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield site
        server.shutdown()


@pytest.fixture
def page(site, ann, monkeypatch, request):
    """Ann's tab, at the queue."""
    ann.user.set_password(PASSWORD)
    ann.user.save()
    manager = type(ann.user)._default_manager
    by_email = BaseUserManager.get_by_natural_key.__get__(manager)
    monkeypatch.setattr(manager, "get_by_natural_key", by_email, raising=False)
    # Playwright leaves an event loop running in this thread, which Django takes for async code.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    browser = request.getfixturevalue("chromium").new_context(base_url=site.url)
    browser.set_default_timeout(LONG * 1000)
    tab = browser.new_page()
    tab.goto(QUEUE)
    enter_password(tab)
    yield tab
    browser.close()
    connections.close_all()

import html
import re

import django.test
import pytest
from django.contrib.auth.models import Permission
from django.utils.html import strip_tags

from foreshock.gate.django.models import Case
from tests.gate.django.project.models import Officer

ALL = ("requeue", "rescreen", "release", "reject", "void")
TOKEN = "a" * 32


class Page:
    def __init__(self, response):
        self.status, self.html = response.status_code, response.content.decode()

    @property
    def text(self):
        return " ".join(html.unescape(strip_tags(self.html.replace("<", " <"))).split())

    @property
    def offered(self):
        return set(re.findall(r'name="action" value="(\w+)"', self.html))

    @property
    def version(self):
        return re.search(r'name="version" value="([^"]*)"', self.html)[1]

    @property
    def refs(self):
        return re.findall(r'class="desk-ref">\s*<a [^>]*>([^<]*)', self.html)

    @property
    def boxes(self):
        return re.findall(r'name="selected" value="([^"]*)"', self.html)


class Reviewer:
    """Someone at the desk, whose browser is checked for a CSRF token like a real one."""

    QUEUE = "/admin/foreshock_gate/case/"

    def __init__(self, user, alias):
        self.browser, self._alias = django.test.Client(enforce_csrf_checks=True), alias
        self.browser.force_login(user)
        self.browser.cookies["csrftoken"] = TOKEN

    def url(self, ref="a"):
        return f"{self.QUEUE}{Case.objects.using(self._alias).get(deposit_ref=ref).id}/"

    def queue(self, **query):
        return Page(self.browser.get(self.QUEUE, query))

    def open(self, ref="a"):
        return Page(self.browser.get(self.url(ref)))

    def post(self, url, **fields):
        fields = {"csrfmiddlewaretoken": TOKEN, "reason": "checked"} | fields
        given = {name: value for name, value in fields.items() if value is not None}
        return Page(self.browser.post(url, given, follow=True))

    def act(self, action, ref="a", **fields):
        """Send an action's form with the case's version, even if the page doesn't offer it."""
        version = Case.objects.using(self._alias).get(deposit_ref=ref).version
        return self.post(self.url(ref), **{"action": action, "version": version} | fields)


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

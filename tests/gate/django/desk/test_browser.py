"""The example project, as `make demo-django` serves it, in a real browser."""

import importlib.util
import re
import shutil
import subprocess
import sys

import pytest

from tests.gate.service import LONG
from tests.support import ROOT, require

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture
def demo():
    command = [sys.executable, ROOT / "examples/django_ledger/demo.py", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield "".join(process.stdout.readline() for _ in range(4))
        finally:
            process.terminate()
            process.communicate()
    assert process.returncode == 0


@pytest.fixture
def chromium():
    program = require(shutil.which("chromium"), "no browser: install the chromium package")
    require(importlib.util.find_spec("playwright"), "no Playwright: run `make test-all`")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.mark.slow
def test_two_reviewers_work_through_the_demo(chromium, demo):
    from playwright.sync_api import expect

    def log_in(name):
        browser = chromium.new_context(base_url=re.search(r"http\S+", demo)[0])
        browser.set_default_timeout(LONG * 1000)
        page = browser.new_page()
        page.goto("/")
        page.fill("#id_username", name)
        page.fill("#id_password", re.search(rf"{name} +with the password (\w+)", demo)[1])
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_role("heading", name="Deposit review queue")).to_be_visible()
        return page

    def open_case(page, ref):
        page.goto("/")
        page.get_by_role("link", name=ref).click()
        expect(page.get_by_role("heading", name="What you can do")).to_be_visible()

    def act(page, action, told, **fields):
        page.click(f"#{action} summary")
        for name, value in ({"reason": "checked"} | fields).items():
            page.fill(f"#{action}-{name}", value)
        page.click(f"#{action} button")
        expect(page.locator(".messagelist")).to_contain_text(told)

    def accounts(ref):
        books.goto("/admin/ledger/entry/")
        return books.locator(f"tr:has-text('{ref}') .field-account").all_inner_texts()

    expect.set_options(timeout=LONG * 1000)
    alice, bob = log_in("alice"), log_in("bob")
    other_tab, books = alice.context.new_page(), alice.context.new_page()

    open_case(alice, "dep_1002")
    open_case(other_tab, "dep_1002")
    act(alice, "release", "Your approval is recorded", reason="<b>on file</b>")
    expect(alice.locator("blockquote")).to_have_text("<b>on file</b>")
    expect(alice.locator("#release")).to_have_count(0)
    act(other_tab, "release", "Nothing was done")
    assert accounts("dep_1002") == []

    open_case(bob, "dep_1002")
    act(bob, "release", "The customer has been credited")
    assert accounts("dep_1002") == ["customer:cus_780"]

    open_case(bob, "dep_1003")
    act(bob, "reject", "Rejected.", pool="returns")
    assert accounts("dep_1003") == ["pool:returns"]

    open_case(bob, "dep_1009")
    assert bob.locator(".desk-action strong").all_inner_texts() == ["Requeue", "Reject", "Void"]

    bob.goto("/")
    bob.get_by_role("link", name="Needs an engineer").click()
    expect(bob.locator("tbody tr")).to_have_count(1)
    bob.get_by_label("Select all").check()
    bob.fill("#desk-reason", "the key has its permission back")
    bob.get_by_role("button", name="Requeue selected").click()
    expect(bob.locator(".messagelist")).to_contain_text("Requeued 1 deposit.")

"""The example project, as `make demo-django` serves it, in a real browser."""

import re
import subprocess
import sys
import time

import pytest

from foreshock.gate.django.desk import words
from tests.gate.django.desk.browser import press
from tests.gate.service import LONG
from tests.support import ROOT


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
def reviewers(chromium, demo):
    def log_in(name):
        browser = chromium.new_context(base_url=re.search(r"http\S+", demo)[0])
        browser.set_default_timeout(LONG * 1000)
        page = browser.new_page()
        page.goto("/")
        page.fill("#id_username", name)
        page.fill("#id_password", re.search(rf"{name} +with the password (\w+)", demo)[1])
        press(page, "Log in")
        return page

    return log_in("alice"), log_in("bob")


def open_case(page, ref):
    page.goto("/")
    press(page, ref, "link")


def act(page, action, reason="checked", pool=None):
    if not page.is_visible(f"#{action}-reason"):
        page.click(f"#{action} summary")
    page.fill(f"#{action}-reason", reason)
    if pool:
        page.select_option("#reject-pool", pool)
    with page.expect_navigation():
        page.click(f"#{action} button")
    return page.inner_text(".messagelist")


def accounts(page, ref):
    page.goto("/admin/ledger/entry/")
    return page.locator(f"tr:has-text('{ref}') .field-account").all_inner_texts()


@pytest.mark.slow
def test_the_demo_has_a_case_of_every_cause_that_the_desk_explains(reviewers):
    alice, _ = reviewers
    time.sleep(2)  # The demo's sweeper runs each second, and must leave these cases as they are.
    alice.reload()

    shown = {cell.splitlines()[0] for cell in alice.locator("tbody .desk-why").all_inner_texts()}

    assert {words.cause(code).title for code in words.KNOWN_CAUSES} - shown == set()
    assert {said.title for said in words.STEPS.values()} <= set(
        alice.locator("tbody .desk-badge").all_inner_texts()
    )


@pytest.mark.slow
def test_two_reviewers_work_through_the_demo(reviewers):
    alice, bob = reviewers
    other_tab = alice.context.new_page()

    open_case(alice, "dep_1003")
    open_case(other_tab, "dep_1003")
    assert "Your approval is recorded" in act(alice, "release", "<b>on file</b>")
    assert alice.inner_text("#approvals blockquote") == "<b>on file</b>"
    assert "Nothing was done" in act(other_tab, "release")
    assert accounts(alice, "dep_1003") == []

    open_case(bob, "dep_1003")
    assert "The customer has been credited" in act(bob, "release")
    assert accounts(bob, "dep_1003") == ["customer:cus_189"]

    open_case(bob, "dep_1002")
    assert "Rejected." in act(bob, "reject", pool="returns")
    assert accounts(bob, "dep_1002") == ["pool:returns"]

    # The demo's own sweeper confirms this release, and screens the two after it.
    for page, message in ((alice, "Your approval"), (bob, "A new screening must confirm it")):
        open_case(page, "dep_1008")
        assert message in act(page, "release")
    for page, message in ((alice, "recorded on 2 deposits"), (bob, "Sent 2 deposits")):
        page.goto("/")
        page.get_by_label("Cause").select_option("NEW_RULE")
        press(page, "Filter")
        assert message in act(page, "rescreen")
    deadline = time.monotonic() + LONG
    while not all(accounts(bob, ref) for ref in ("dep_1004", "dep_1005", "dep_1008")):
        assert time.monotonic() < deadline

    bob.goto("/")
    press(bob, "Needs an engineer", "link")
    alerts = bob.locator("tbody tr").count()
    bob.get_by_label("Select all").check()
    bob.fill("#requeue-reason", "the key has its permission back")
    press(bob, "Requeue selected")
    assert bob.inner_text(".messagelist").startswith(f"Requeued {alerts} deposits (")

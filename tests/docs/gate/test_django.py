import subprocess
import sys

import pytest

from tests.support.docs import blocks

PAGE = "docs/gate/django.md"

INTAKE = """
import pytest
from django.test import Client
from django.urls import path

from .models import Entry
from .views import receive

urlpatterns = [path("", receive)]


@pytest.mark.urls(__name__)
def test_the_view_credits_once_and_refuses_what_is_invalid(transactional_db, monkeypatch):
    def post(fields, token="secret"):
        sender = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {token}"})
        return sender.post("/", fields, "application/json").status_code

    fields = {"deposit_ref": "view", "amount": "250", "customer_ref": "c", "from_address": "0xa1"}
    fields["asset"] = "USDC"
    monkeypatch.setenv("DEPOSIT_TOKEN", "")
    assert post(fields, token="") == 401
    monkeypatch.setenv("DEPOSIT_TOKEN", "secret")
    assert post(fields, token="wrong") == 401
    assert post(fields | {"deposit_ref": "nobody", "customer_ref": None}) == 202
    assert not Entry.objects.exists()
    deliveries = fields, fields, fields | {"amount": "251"}, fields | {"amount": 2.5}, "{"
    assert [post(each) for each in deliveries] == [202, 202, 422, 422, 422]
    assert [entry.deposit_ref for entry in Entry.objects.all()] == ["view"]
    assert post(fields | {"deposit_ref": "reject:view"}) == 202
    assert Entry.objects.get(deposit_ref="reject:view").account.startswith("pool:")
"""


@pytest.mark.slow
def test_the_page_makes_a_working_project(tmp_path, run_console_blocks):
    def python(*arguments):
        command = [sys.executable, "-m", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    python("django", "startproject", "mysite", ".")
    python("django", "startapp", "ledger")
    atomic = '# mysite/settings.py\nDATABASES["default"]["ATOMIC_REQUESTS"] = True\n'
    for block in [*blocks(PAGE, "python"), atomic, f"# ledger/test_intake.py\n{INTAKE}"]:
        with (tmp_path / block.partition("\n")[0].removeprefix("# ")).open("a") as file:
            file.write(block)

    run_console_blocks(PAGE)
    (tmp_path / "foreshock").unlink()  # That link would shadow the installed package.
    some = "not drill or three_rounds or two_workers or exact_amounts"
    python("pytest", "--ds", "mysite.settings", "-k", some)

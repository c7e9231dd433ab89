"""The docs' examples run, and what the docs say of the code is current."""

import importlib
import inspect
import re

import attrs
import pytest

import foreshock
from foreshock import _verdict
from foreshock.testing import MATRIX
from tests.support import ROOT
from tests.support.docs import PAGES, blocks

TESTS = "".join(path.read_text() for path in ROOT.glob("tests/docs/*.py"))


@pytest.mark.parametrize("language", ["python", "console"])
def test_each_page_with_examples_has_a_test_that_runs_them(language):
    pages = [page for page in PAGES if blocks(page, language)]
    assert [page for page in pages if f'"{page}"' not in TESTS] == []


@pytest.mark.parametrize("page", ["docs/audit.md", "docs/reference.md"])
def test_the_shell_sessions_print_what_they_show(run_console_blocks, page):
    run_console_blocks(page)


def test_the_readme_quotes_the_end_of_the_verdict_function():
    ending = inspect.getsourcelines(_verdict.read_verdict)[0][-3:]
    assert blocks("README.md", "py") == [inspect.cleandoc("\n" + "".join(ending)) + "\n"]


def test_the_page_of_the_matrix_is_current():
    rows = [
        f"| `{s.name}` | {s.row or ''} | {s.injected} "
        f"| {s.verdict} | {s.cause or ''} | {s.next_step} |"
        for s in MATRIX
    ]
    assert PAGES["docs/testing.md"].rpartition("|---|\n")[2].splitlines() == rows


def test_the_reference_has_every_public_name_and_field():
    subpackages = ["gate", "gate.sqlalchemy", "testing", "provider", "invocations"]
    modules = ["foreshock", *(f"foreshock.{name}" for name in subpackages)]
    names = [name for module in modules for name in importlib.import_module(module).__all__]
    names += [field.name for field in attrs.fields(foreshock.Decision) if field.name[0] != "_"]
    assert [name for name in names if f"`{name}" not in PAGES["docs/reference.md"]] == []


def test_operations_covers_each_cause_and_next_step():
    members = [*foreshock.Cause, *foreshock.NextStep]
    assert [
        member for member in members if f"\n| `{member}` |" not in PAGES["docs/operations.md"]
    ] == []


@pytest.mark.parametrize("page", sorted(PAGES))
def test_each_link_and_each_named_test_exists(page):
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/*.py"))
    for name in re.findall(r"`(test_\w+)`", PAGES[page]):
        assert f"def {name}(" in tests
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]

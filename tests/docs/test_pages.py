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


def files_that_run(page, language):
    """The test files that take a page's examples in one language."""
    found = []
    for path in sorted(ROOT.glob("tests/docs/**/test_*.py")):
        source = re.sub(r"\(\s+", "(", path.read_text())
        takers = [f'run_{language}_blocks("{page}"', f'blocks("{page}", "{language}")']
        if f'PAGE = "{page}"' in source:
            takers += [f"run_{language}_blocks(PAGE", f'blocks(PAGE, "{language}")']
            takers += [f"```{language}"]
        if any(taker in source for taker in takers):
            found.append(path)
    return found


WITHOUT_A_TEST = [
    (page, language)
    for page in sorted(PAGES)
    for language in ("python", "console")
    if blocks(page, language) and not files_that_run(page, language)
]


@pytest.mark.parametrize(("page", "language"), WITHOUT_A_TEST)
def test_examples_with_no_test_of_their_own_run_as_they_stand(request, page, language):
    request.getfixturevalue(f"run_{language}_blocks")(page)


@pytest.mark.parametrize(
    ("language", "example"),
    [
        ("python", "1 / 0"),
        ("python", "def test_it(): 1 / 0"),
        ("console", "$ python -c '1 / 0'\n..."),
        ("console", "$ no-such-command\n..."),
    ],
)
def test_an_example_that_crashes_fails_its_page(request, monkeypatch, language, example):
    monkeypatch.setitem(PAGES, "new.md", f"```{language}\n{example}\n```\n")
    run = request.getfixturevalue(f"run_{language}_blocks")

    with pytest.raises(AssertionError, match=r"ZeroDivisionError|command not found"):
        run("new.md")


def test_the_readme_quotes_the_end_of_the_verdict_function():
    ending = inspect.getsourcelines(_verdict.read_verdict)[0][-3:]
    assert blocks("README.md", "py") == [inspect.cleandoc("\n" + "".join(ending)) + "\n"]


def test_the_page_of_the_matrix_is_current():
    rows = [
        f"| `{s.name}` | {s.row or ''} | {s.injected} "
        f"| {s.verdict} | {s.cause or ''} | {s.next_step} |"
        for s in MATRIX
    ]
    assert PAGES["docs/matrix.md"].rpartition("|---|\n")[2].splitlines() == rows


@pytest.mark.parametrize(
    ("module", "page"),
    [
        ("foreshock", "docs/reference.md"),
        ("foreshock.testing", "docs/reference.md"),
        ("foreshock.gate", "docs/gate/reference.md"),
        ("foreshock.gate.sqlalchemy", "docs/gate/reference.md"),
        ("foreshock.provider", "docs/other/provider.md"),
        ("foreshock.invocations", "docs/other/invocations.md"),
    ],
)
def test_each_public_name_is_in_its_reference(module, page):
    names = importlib.import_module(module).__all__
    assert [name for name in names if f"`{name}" not in PAGES[page]] == []


def test_the_reference_has_every_field_of_a_decision():
    names = [field.name.lstrip("_") for field in attrs.fields(foreshock.Decision)]
    assert [name for name in names if f"`{name}`" not in PAGES["docs/reference.md"]] == []


@pytest.mark.parametrize("member", [*foreshock.Cause, *foreshock.NextStep])
def test_each_cause_and_next_step_has_a_row_in_the_reference(member):
    assert f"\n| `{member}` |" in PAGES["docs/reference.md"]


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

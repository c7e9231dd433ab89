"""What docs/audit.md promises a reviewer."""

import ast
import inspect
import re

import pytest

import foreshock
from foreshock import AsyncClient, Client, _verdict
from tests.support import ROOT, run_python
from tests.support.docs import PAGES

SOURCES = {
    path.relative_to(ROOT / "foreshock").as_posix(): path.read_text()
    for path in (ROOT / "foreshock").rglob("*.py")
    if not {"testing", "cli"} & set(path.relative_to(ROOT).parts)
}


def ways_to_a_credit(source):
    """Yield each line that names CREDIT as an attribute, or could get it out of the enum."""
    tree = ast.parse(source)
    harmless = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr in ("HOLD", "REJECT"):
            harmless.add(node.value)
        harmless.add(getattr(node, "annotation", None))
    for node in ast.walk(tree):
        name = getattr(node, "id", None) or getattr(node, "attr", None)
        renamed = isinstance(node, ast.alias) and node.name == "Verdict" and node.asname
        names_credit = isinstance(node, ast.Attribute) and name == "CREDIT"
        if renamed or names_credit or (name == "Verdict" and node not in harmless):
            yield source.splitlines()[node.lineno - 1].strip(), node.lineno


def test_one_line_of_the_client_yields_credit():
    found = {
        (name, *way)
        for name, source in SOURCES.items()
        if not name.startswith("gate/")  # The gate reads a CREDIT, and has an audit of its own.
        for way in ways_to_a_credit(source)
    }

    lines, first = inspect.getsourcelines(_verdict.read_verdict)
    assert found == {("_verdict.py", lines[-1].strip(), first + len(lines) - 1)}
    assert len(lines) <= 40


def test_one_place_in_the_client_builds_a_decision():
    builders = [
        name
        for name, source in SOURCES.items()
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == "Decision"
    ]
    assert builders == ["_call.py"]


def test_the_page_says_how_much_there_is_to_read():
    parts = re.findall(r"^\| \[\d\].*? \| (.*) \| (\d+) \|", PAGES["docs/audit.md"], re.MULTILINE)

    assert len(parts) == 4
    for links, stated in parts:
        files = re.findall(r"\(\.\./foreshock/(.*?)\)", links)
        lines = sum(len(SOURCES[name].splitlines()) for name in files)
        assert int(stated) == pytest.approx(lines, rel=0.1)


@pytest.mark.parametrize(
    "source",
    [
        "x = Verdict.CREDIT",
        "x = Verdict(text)",
        "x = Verdict[text]",
        "x = getattr(Verdict, text)",
        "x = next(iter(_decision.Verdict))",
        "x = decision.verdict.CREDIT",
        "from ._decision import Verdict as V",
    ],
)
def test_the_search_finds_a_second_way(source):
    assert set(ways_to_a_credit(source)) == {(source, 1)}


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_the_client_has_no_switch(kind):
    assert list(inspect.signature(kind).parameters) == [
        "base_url",
        "api_key",
        "timeout",
        "max_attempts",
        "on_coverage_degraded",
        "ssl_context",
        "proxy",
        "auth_header",
    ]
    assert list(inspect.signature(kind.decide).parameters) == ["self", "deposit", "round"]
    settings = {name for name in dir(kind) if name[0] != "_"} - {"decide", "close", "aclose"}
    assert {name: getattr(kind, name).fset for name in settings} == {
        "base_url": None,
        "timeout": None,
    }


def test_the_library_reads_no_environment_variable():
    words = {
        getattr(node, field, None)
        for source in SOURCES.values()
        for node in ast.walk(ast.parse(source))
        for field in ("id", "attr", "name")
    }
    assert not words & {"environ", "environb", "getenv"}


def test_the_public_names_are_the_documented_ones():
    visible = run_python("import foreshock; print(*(n for n in dir(foreshock) if n[0] != '_'))")
    expected = (
        "AsyncClient Cause Client Decision Deposit InvalidDeposit NextStep Verdict "
        "from_base_units idempotency_key"
    )
    assert visible == " ".join(foreshock.__all__) == expected


def test_importing_loads_no_subpackage_and_no_extra():
    loaded = set(run_python("import sys, foreshock; print(*sys.modules)").split())

    subpackages = ("cli", "gate", "invocations", "preflight", "provider", "testing")
    ours = {f"foreshock.{name}" for name in subpackages}
    theirs = {"django", "jsonschema", "opentelemetry", "pytest", "sqlalchemy", "starlette", "yaml"}
    assert not loaded & (ours | theirs)

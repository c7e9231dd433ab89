"""What docs/audit.md promises a reviewer."""

import ast
import inspect

import pytest

import foreshock
from foreshock import AsyncClient, Client, _verdict
from tests.support import ROOT, run_python

SOURCES = {
    path.relative_to(ROOT / "foreshock").as_posix(): path.read_text()
    for path in (ROOT / "foreshock").rglob("*.py")
    if not {"testing", "cli"} & set(path.relative_to(ROOT).parts)
}
THE_GATES_TEST = "return decision.verdict is Verdict.CREDIT or confirms_a_release"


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


def test_one_line_yields_credit_and_one_line_of_the_gate_reads_it():
    found = [(name, *way) for name, source in SOURCES.items() for way in ways_to_a_credit(source)]

    lines = inspect.getsourcelines(_verdict.read_verdict)[0]
    assert sorted({(name, text) for name, text, _ in found}) == [
        ("_verdict.py", lines[-1].strip()),
        ("gate/_rules/answers.py", THE_GATES_TEST),
    ]
    assert len({(name, number) for name, _, number in found}) == 2
    assert len(lines) <= 40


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


def may_tell_a_credit(source):
    """Yield each line that reads a verdict, or names what only a CREDIT has.

    Asking whether a verdict is REJECT can't tell a CREDIT from a HOLD, so that is left out.
    """
    tree = ast.parse(source)
    harmless = set()
    for node in ast.walk(tree):
        compared_with = [ast.unparse(each) for each in getattr(node, "comparators", ())]
        if compared_with in (["Verdict.REJECT"], ["'REJECT'"]):
            harmless.update(ast.walk(node.left))
    for node in ast.walk(tree):
        word = node.value if isinstance(node, ast.Constant) else getattr(node, "attr", None)
        patterns = getattr(node, "kwd_attrs", ())
        if (
            word in ("verdict", "CREDIT", "NONE") or "verdict" in patterns
        ) and node not in harmless:
            yield source.splitlines()[node.lineno - 1].strip()


def test_no_other_line_of_the_gate_tests_for_a_credit():
    # These report on stored events, and write nothing.
    readers = ("gate/_reconcile.py", "gate/django/desk/history.py")
    found = {
        (name, line)
        for name, source in SOURCES.items()
        if name.startswith("gate/") and name not in readers
        for line in may_tell_a_credit(source)
    }

    assert found == {
        ("gate/_rules/answers.py", THE_GATES_TEST),
        ("gate/_case.py", "next_step=row.next_step or NextStep.NONE,"),
    }


@pytest.mark.parametrize(
    "source",
    [
        "x = decision.next_step is NextStep.NONE",
        "x = decision.verdict == 'CREDIT'",
        "x = decision.verdict not in (Verdict.HOLD, Verdict.REJECT)",
        "x = decision.verdict is not Verdict.HOLD",
        "x = decision.to_dict()['next_step'] == 'NONE'",
        "x = getattr(decision, 'verdict').startswith('C')",
        "match decision:\n    case Decision(verdict=word): pass",
    ],
)
def test_the_search_finds_each_spelling_of_a_test_for_a_credit(source):
    assert set(may_tell_a_credit(source)) == {source.splitlines()[-1].strip()}


def test_one_line_calls_credit_and_two_rules_lead_to_it():
    def callers(function):
        return sorted(
            name
            for name, source in SOURCES.items()
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == function
        )

    assert callers("credit") == ["gate/_callbacks.py"]
    assert callers("book") == ["gate/_writer.py"]
    assert set(callers("Booking")) == {"gate/_rules/bookings.py"}
    assert callers("credited") == ["gate/_rules/actions.py", "gate/_rules/answers.py"]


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

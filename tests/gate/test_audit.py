"""What docs/gate/audit.md promises a reviewer."""

import ast

import pytest

from tests.test_audit import SOURCES, ways_to_a_credit

THE_GATES_TEST = "return decision.verdict is Verdict.CREDIT or confirms_a_release"
GATE = {name: source for name, source in SOURCES.items() if name.startswith("gate/")}


def test_one_line_of_the_gate_names_the_verdict_credit():
    ways = {(name, *way) for name, source in GATE.items() for way in ways_to_a_credit(source)}

    assert [(name, text) for name, text, _ in ways] == [("gate/_rules/answers.py", THE_GATES_TEST)]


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
        for name, source in GATE.items()
        if name not in readers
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

    assert callers("credit") == ["gate/_commit/callbacks.py"]
    assert callers("book") == ["gate/_commit/writer.py"]
    assert set(callers("Booking")) == {"gate/_rules/bookings.py"}
    assert callers("credited") == ["gate/_rules/actions.py", "gate/_rules/answers.py"]

"""The gate's reference, against the code."""

import re

import pytest

from foreshock.cli.gate import COMMANDS
from foreshock.gate import Case, Gate
from foreshock.gate._row import Answer, HoldKind, Row, State
from foreshock.gate._rules import actions
from foreshock.gate._rules.steps import Policy
from tests.support.docs import PAGES, blocks

PAGE = "docs/gate/reference.md"
POLICY = Policy(approvals=2, lease=60, max_verdict_age=100, routes=True)
ENDS = {"HELD": "DUE", "[*]": "CREDITED"}  # Where the group of held states is entered and left.


def drawn_actions():
    """Yield (from, action, people, to) for each action in the diagram of a case's states."""
    (diagram,) = [each for each in blocks(PAGE, "mermaid") if each.startswith("stateDiagram")]
    group = set(re.findall(r"(\w+) -->", re.search(r"as HELD \{(.*?)\}", diagram, re.DOTALL)[1]))
    for source, target, label in re.findall(r"(\w+) --> (\S+): (.*)", diagram):
        for action, people in re.findall(r"(\w+) \((\d)\)", label):
            for kind in group if source == "HELD" else [source]:
                yield kind, action, int(people), ENDS.get(target, target)


def carried_out(kind, action):
    """Return how many people an action takes on a recent screening, and where it leads."""
    state = {HoldKind.VOID: State.VOID, HoldKind.UNROUTED: State.REJECTED}.get(kind, State.HELD)
    known = {"answer": Answer.READ, "screened_at": 0}
    row = Row(deposit_ref="a", request="{}", received_at=0, state=state, hold_kind=kind, **known)
    for people, name in enumerate(["ann", "bob"], 1):
        row = actions.acted(row, action, actions.Request(name, "why", "pool"), [], 0, POLICY).new
        if row.approvals == "[]":
            return people, row.hold_kind or row.state
    pytest.fail(f"two people could not {action} a case that waits as {kind}")


def test_the_diagram_has_just_the_actions_of_the_rules_table():
    table = [(kind, action) for kind, allowed in actions.ALLOWED.items() for action in allowed]

    assert sorted(drawn_actions()) == sorted((*each, *carried_out(*each)) for each in table)


def test_every_method_field_and_option_is_on_the_page():
    names = [name for kind in (Gate, Case) for name in dir(kind) if not name.startswith("_")]
    options = [opt for each in COMMANDS for p in each.params for opt in p.opts if opt[0] == "-"]

    missing = [name for name in names + options if not re.search(f"[` ]{name}\\b", PAGES[PAGE])]

    assert missing == []

"""The gate's reference, against the code."""

import inspect
import itertools
import re

import pytest

import foreshock.gate.sqlalchemy
from foreshock import Deposit
from foreshock.cli.gate.commands import COMMANDS
from foreshock.gate import Case, EventKind, Gate, GateCause
from foreshock.gate._row import Answer, HoldKind, Row, State
from foreshock.gate._rules import actions
from foreshock.gate._rules.transfers import Likeness, likeness, transfer_of
from foreshock.gate._rules.transitions import Policy
from tests.support.docs import PAGES, blocks

PAGE = "docs/gate/reference.md"
POLICY = Policy(approvals=2, lease=60, max_verdict_age=100, routes=True)
ENDS = {"HELD": "DUE", "[*]": "CREDITED"}  # Where the group of held states is entered and left.
TABLE_OF_TWINS = re.search(r"The cases are \|\n.*?\n(.*?)\n\n", PAGES[PAGE], re.DOTALL)[1]
TWINS = [row.strip("| ").split(" | ") for row in TABLE_OF_TWINS.splitlines()]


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
        row = actions.acted(
            row, action, actions.ActionRequest(name, "why", "pool"), [], 0, POLICY
        ).new
        if row.approvals == "[]":
            return people, row.hold_kind or row.state
    pytest.fail(f"two people could not {action} a case that waits as {kind}")


def test_the_diagram_has_just_the_actions_of_the_rules_table():
    table = [(kind, action) for kind, allowed in actions.ALLOWED.items() for action in allowed]

    assert sorted(drawn_actions()) == sorted((*each, *carried_out(*each)) for each in table)


def test_every_public_name_argument_field_and_option_is_on_the_page():
    names = [name for kind in (Gate, Case) for name in dir(kind) if not name.startswith("_")]
    names += [*foreshock.gate.__all__, *foreshock.gate.sqlalchemy.__all__]
    names += inspect.signature(Gate).parameters
    options = [opt for each in COMMANDS for p in each.params for opt in p.opts if opt[0] == "-"]

    missing = [name for name in names + options if not re.search(f"[` ]{name}\\b", PAGES[PAGE])]

    assert missing == []


def first_cells(heading):
    """Return the names in the first column of a section's tables."""
    section = PAGES[PAGE].split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


def test_the_tables_have_just_the_event_kinds_and_the_gates_causes():
    assert first_cells("Events") - {"kind"} == set(EventKind)
    assert first_cells("Causes") - {"cause"} == set(GateCause)
    assert all(each.name == each.upper() for each in (*EventKind, *GateCause))


def by_the_table_of_twins(a, b):
    """Read the page's table as a user would: the first row that fits decides."""

    def agree(name):
        return None in (a[name], b[name]) or a[name] == b[name]

    indexes = a["transfer_index"], b["transfer_index"]
    recipients = agree("to_address" if a["to_address"] and b["to_address"] else "customer_ref")
    amounts, labels = agree("amount"), agree("network")
    same_customer = a["customer_ref"] is not None and a["customer_ref"] == b["customer_ref"]
    holds = {
        "Anything": True,
        "Both have the same index.": None not in indexes and indexes[0] == indexes[1],
        "Neither has an index.": indexes == (None, None),
        "At least one has no index.": None in indexes,
        "The recipients and the amounts agree.": recipients and amounts,
        "The recipients and the labels agree.": recipients and labels,
        "The recipients, the amounts and the labels agree.": recipients and amounts and labels,
        "Both have the same `customer_ref`, and the amounts or the labels agree.": (
            same_customer and (amounts or labels)
        ),
    }
    return next(result for index, others, result in TWINS if holds[index] and holds[others])


def test_the_table_of_twins_gives_what_the_gate_gives():
    words = {
        Likeness.SAME: "the same transfer",
        Likeness.PERHAPS: "perhaps the same",
        Likeness.DISTINCT: "different transfers",
    }
    values = dict.fromkeys(("to_address", "customer_ref", "amount", "network"), (None, "1", "2"))
    values["transfer_index"] = None, 1, 2
    deposits = [
        dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())
    ]
    transfers = [(each, transfer_of(Deposit("d", **each))) for each in deposits]

    for (a, ours), (b, theirs) in itertools.combinations_with_replacement(transfers, 2):
        assert by_the_table_of_twins(a, b) == words[likeness(ours, theirs)], (a, b)

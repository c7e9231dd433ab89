"""Visit every state of a world, breadth first, and report the shortest trace of a violation.

The fifth invariant is checked here, on the whole graph: from every state, once faults end, some
sweeps and actions book each real transfer once, and no loop buys screenings without end.
"""

from typing import NamedTuple

from .answers import CREDIT, REVIEW
from .truth import Violation
from .world import BUYS, IF_CREDITING, IF_REVIEWING, NO_FAULT, World

MOST_STATES = 1_000_000  # A rule that counts without a bound would make the world infinite.


class Outcome(NamedTuple):
    states: int
    violation: str | None = None  # With its trace.


def explore(scenario):
    world = World(scenario)
    graph = _Graph(scenario)
    graph.add(world.start, None, (None, "the gate is empty"))
    for number, state in enumerate(graph.states):  # The list grows as it is read.
        for label, kind, after in world.moves(state):
            if isinstance(after, Violation):
                return graph.failure(after, number, label)
            target = graph.add(after, number, label)
            if kind and (target != number or kind & BUYS):
                graph.sources[target].append((number, kind))
        if number > MOST_STATES:
            return graph.failure("5: the states never end", number)

    settled = [number for number, state in enumerate(graph.states) if world.is_settled(state)]
    for says, kind in ((CREDIT, IF_CREDITING), (REVIEW, IF_REVIEWING)):
        stuck = set(range(len(graph.states))) - graph.leading_to(settled, kind)
        if stuck and says in scenario.answers:
            why = f"5: money is stuck for good, though each new screening gives {says}"
            return graph.failure(why, min(stuck))
    if looping := graph.buying_without_end():
        return graph.failure("5: from here a loop buys screenings without end", min(looping))
    return Outcome(len(graph.states))


class _Graph:
    def __init__(self, scenario):
        self.names = [ref.deposit.deposit_ref for ref in scenario.refs]
        self.states, self.numbers, self.first_reached, self.sources = [], {}, [], []

    def add(self, state, source, label):
        number = self.numbers.setdefault(state, len(self.states))
        if number == len(self.states):
            self.states.append(state)
            self.first_reached.append((source, label))
            self.sources.append([])
        return number

    def leading_to(self, targets, kind):
        """Find the states from which moves of this kind reach one of the targets."""
        found, waiting = set(targets), list(targets)
        while waiting:
            for source, its_kind in self.sources[waiting.pop()]:
                if its_kind & kind and source not in found:
                    found.add(source)
                    waiting.append(source)
        return found

    def buying_without_end(self):
        """Keep the states that can buy one more screening with no fault, until none drops out."""
        able = range(len(self.states))
        while True:
            buyers = {
                source
                for target in able
                for source, kind in self.sources[target]
                if kind & BUYS and kind & NO_FAULT
            }
            still_able = self.leading_to(buyers, NO_FAULT)
            if len(still_able) == len(able):
                return buyers
            able = still_able

    def failure(self, why, number, last=None):
        labels = [last] if last else []
        while number is not None:
            number, label = self.first_reached[number]
            labels.append(label)
        lines = [f"Invariant {why}"]
        for ref, *words in reversed(labels):
            subject = [] if ref is None else [self.names[ref]]
            lines.append("  " + " ".join(subject + [word for word in words if word]))
        return Outcome(len(self.states), "\n".join(lines))

"""Folding a history's repeats for display. An outage can leave many events that read the same."""

from collections.abc import Callable, Hashable, Iterable

import attrs

from ._case import Event


@attrs.define
class Run:
    """Events that read the same."""

    first: Event
    last: Event
    times: int = 1


def fold(events: Iterable[Event], wording: Callable[[Event], Hashable]) -> list[Run]:
    """Group the events that have the same kind and wording. An action starts new groups."""
    runs: list[Run] = []
    repeatable: dict[tuple[str, Hashable], Run] = {}
    for event in events:
        key = event.kind, wording(event)
        if run := repeatable.get(key):
            run.last = event
            run.times += 1
            continue
        runs.append(Run(event, event))
        if "operator" in event.record:
            repeatable.clear()
        else:
            repeatable[key] = runs[-1]
    return runs

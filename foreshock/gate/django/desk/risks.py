"""Holds by risk level: how many there are of each, and how to select them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from django.db.models import Count, Q

from ... import Gate
from ..conf import alias_of
from ..models import IS_OPEN, Case

UNRATED = "unrated"  # What the desk calls it when the service gave no level.
_MOST_UNKNOWN = 10  # A service may send any text as a level, such as a score.


class Level(NamedTuple):
    name: str
    holds: int
    is_severe: bool


def name_of(level: str | None) -> str:
    return level or UNRATED


def is_severe(level: str | None, known: Sequence[str]) -> bool:
    """Say whether a level is unknown, or in the upper half."""
    return level not in known[: len(known) // 2]


def having(name: str) -> Q:
    if name == UNRATED:
        return Q(risk_level__isnull=True) | Q(risk_level__in=["", UNRATED])
    return Q(risk_level=name)


def of_reviews(gate: Gate) -> list[Level]:
    """Count all that wait for a review. The index `foreshock_gate_desk` alone answers this."""
    reviews = Case.objects.using(alias_of(gate)).filter(IS_OPEN, next_step="REVIEW")
    # Grouping in the index's order, with the cause first, spares the database a sort.
    groups = reviews.values_list("cause", "risk_level").annotate(holds=Count("*"))
    levels = counted(((level, holds) for _, level, holds in groups), gate.risk_levels)
    unknown = [each for each in levels if each.name not in (UNRATED, *gate.risk_levels)]
    rare = set(unknown[_MOST_UNKNOWN:])
    return [each for each in levels if each not in rare]


def counted(groups: Iterable[tuple[str | None, int]], known: Sequence[str]) -> list[Level]:
    """Add up the groups, in the queue's order: the unrated, the unknown, and then the highest."""
    holds = Counter[str]()
    for level, count in groups:
        holds[name_of(level)] += count
    unknown = [name for name, _ in holds.most_common() if name not in known]
    names = dict.fromkeys([UNRATED, *unknown, *reversed(known)])
    return [Level(name, holds[name], is_severe(name, known)) for name in names]

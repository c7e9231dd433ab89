"""The queue's offer to rescreen all the holds of one cause: which it takes, and which it skips."""

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import attrs
from django.db.models import Count

from ... import EventKind, Gate
from ..._db.queries import open_cases, reading
from ..._db.sql import Selection
from ..._db.twins import find_twins, hash_keys
from ..._row import Answer, Row, State
from ..._rules import actions
from ..._rules.transitions import Twin, approvals_of
from .. import models
from ..conf import alias_of
from . import risks, text
from .search import Query

# Each hold takes a transaction, and the request must end before a server's timeout. Also, older
# SQLite takes only 999 values in a statement.
MOST = 500
_AT_ONCE = 150  # The holds whose twins one query looks for. A hash has up to five spellings.
_NOT_NOW = "it can't be rescreened together with others now"


class Approver(NamedTuple):
    name: str
    reason: str
    holds: int


@attrs.define
class BulkRescreen:
    taken: dict[int, Row] = attrs.Factory(dict)  # By the id of the case.
    skipped: dict[int, str] = attrs.Factory(dict)  # Why, by the id of the case.
    has_more: bool = False  # It stopped at MOST.

    @property
    def versions(self) -> dict[int, int]:
        """Each hold's version less its approvals, so that a colleague's approval is no change."""
        return {id: row.version - len(approvals_of(row)) for id, row in self.taken.items()}

    def mark(self, row: Row) -> str:
        """Say why a row of the queue is not among those taken, if it isn't."""
        if row.id in self.taken:
            return ""
        otherwise = "it is not among the first holds" if self.has_more else _NOT_NOW
        return self.skipped.get(row.id, otherwise)


def choose(gate: Gate, query: Query, operator: str, only: Collection[int] | None) -> BulkRescreen:
    """Sort the holds of a list into those to take and those to skip, from the oldest on.

    For a form that is filled in again, `only` has the ids of the holds that its first page showed.
    """
    bulk = BulkRescreen()
    for row, twins in _with_twins(gate, _listed(gate, query)):
        if actions.is_skipped_in_bulk(row, operator, twins):
            bulk.skipped[row.id] = _why_skipped(row, operator, twins)
        elif only is not None and row.id not in only:
            bulk.skipped[row.id] = "it was not on the page where you filled in the form"
        elif len(bulk.taken) < MOST:
            bulk.taken[row.id] = row
        else:
            bulk.has_more = True
            break
    return bulk


def approvers(gate: Gate, bulk: BulkRescreen) -> list[Approver]:
    """List who has approved the holds so far, and why, with the commonest reason first."""
    waiting = {row.deposit_ref: len(approvals_of(row)) for row in bulk.taken.values()}
    refs = [ref for ref, count in waiting.items() if count]
    events = models.Event.objects.using(alias_of(gate)).filter(
        deposit_ref__in=refs, kind=EventKind.APPROVAL
    )
    given = defaultdict(list)
    for _, ref, stored in sorted(events.values_list("id", "deposit_ref", "record")):
        record = json.loads(stored)
        given[ref].append((record["operator"], record["reason"]))
    counts = Counter(each for ref in refs for each in given[ref][-waiting[ref] :])
    return [Approver(*each, holds) for each, holds in counts.most_common()]


def levels(gate: Gate, bulk: BulkRescreen) -> list[risks.Level]:
    """Count the holds that are taken, by their risk level."""
    found = risks.counted(((row.risk_level, 1) for row in bulk.taken.values()), gate.risk_levels)
    return [level for level in found if level.holds]


def _listed(gate: Gate, query: Query) -> Iterator[Row]:
    steps = (query.next_step,) if query.next_step else ("REVIEW", "ALERT")
    named = None if query.risk in ("", risks.UNRATED) else query.risk
    rows = open_cases(gate.store, Selection(next_steps=steps, cause=query.cause, risk_level=named))
    return (row for row in rows if query.risk in ("", risks.name_of(row.risk_level)))


def _with_twins(gate: Gate, rows: Iterator[Row]) -> Iterator[tuple[Row, list[Twin]]]:
    """Yield each row with its twins.

    Few holds share their hash with another case. So one query counts the cases for many hashes,
    and twins are looked up only where a hash is shared.
    """
    cases = models.Case.objects.using(alias_of(gate))
    while some := list(itertools.islice(rows, _AT_ONCE)):
        keys = {row.id: hash_keys(row) for row in some}
        sharing = cases.filter(tx_key__in=set().union(*keys.values()))
        sizes = dict(sharing.values_list("tx_key").annotate(Count("tx_key")))
        for row in some:
            twins = []
            if sum(sizes.get(key, 0) for key in keys[row.id]) > 1:
                with reading(gate.store) as tx:
                    twins = find_twins(tx, row)
            yield row, twins


def _why_skipped(row: Row, operator: str, twins: list[Twin]) -> str:
    waiting = approvals_of(row)
    if row.is_flagged:
        return "it has a note or a withdrawal"
    if any(action != "rescreen" for action, _, _ in waiting):
        return "it has an approval of another action"
    if any(name == operator for _, name, _ in waiting):
        return "it has your approval already"
    if any(twin.row.answer is Answer.REJECT or twin.row.state is State.REJECTED for twin in twins):
        return "one of its twins was rejected"
    if any(twin.row.state is State.CREDITED for twin in twins):
        return "one of its twins was credited"
    if any(twin.row.is_flagged for twin in twins):
        return "one of its twins has a note or a withdrawal"
    return text.visible(actions.refusal(row, actions.Action.RESCREEN, twins) or _NOT_NOW)

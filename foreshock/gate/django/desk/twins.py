"""What a case's page shows of its twins, and how that has changed when a form comes back.

The gate raises a case's version for only some changes of a twin. A twin's credit, or a note on it,
raises none. So a form also remembers what its page showed of each twin.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from ... import Event, Gate
from ..._case import event_of
from ..._db.twins import hash_keys
from ..._row import EventRow, HoldKind, Row, State
from ..._rules.transitions import Twin
from .. import models
from ..conf import alias_of
from . import history, text, words
from .case_view import status_of

# By each twin's ref: its status, and how many notes and withdrawals it has.
Seen = Mapping[str, tuple[str, int]]

_ON_ARRIVAL = (words.STEPS["REVIEW"].title, 0)
_NEWS_OF = {State.VOID: "voided", State.REJECTED: "rejected"}


class Change(NamedTuple):
    sentence: str  # It has no full stop.
    in_history: str  # The sentence with which the case's own history may tell the same.


@attrs.frozen
class ShownTwin:
    twin: Twin
    cautions: list[Event]  # Its notes and withdrawals.

    @property
    def status(self) -> str:
        """The status to compare. Retries change a twin's badge often, which concerns no form."""
        row = self.twin.row
        if row.hold_kind in (HoldKind.DUE, HoldKind.STORED_FAULT):
            return "being screened" if row.release is None else "being released"
        return status_of(row).title


def shown(gate: Gate, row: Row, twins: Sequence[Twin]) -> list[ShownTwin]:
    """List the twins of `row`, starting with those that a reviewer must not miss."""
    if not twins:
        return []
    using = alias_of(gate)
    same_hash = models.Case.objects.using(using).filter(tx_key__in=hash_keys(row))
    events = models.Event.objects.using(using).filter(
        deposit_ref__in=same_hash.values("deposit_ref"), kind__in=history.CAUTIONS
    )
    cautions = defaultdict(list)
    for values in sorted(events.values(), key=lambda values: values["id"]):
        cautions[values["deposit_ref"]].append(event_of(EventRow(**values)))
    return sorted((ShownTwin(twin, cautions[twin.row.deposit_ref]) for twin in twins), key=_rank)


def seen(twins: Sequence[ShownTwin]) -> Seen:
    """Return what a form must remember of these twins."""
    return {each.twin.row.deposit_ref: (each.status, len(each.cautions)) for each in twins}


def changes(before: Seen, twins: Sequence[ShownTwin]) -> list[Change]:
    """List each change since `before`, the gravest twin first."""
    found = []
    for each in twins:
        row = each.twin.row
        if row.deposit_ref not in before:
            found.append(_change(row, "arrived"))
        status, cautions = before.get(row.deposit_ref, _ON_ARRIVAL)
        if each.status != status:
            found.append(_new_status(row))
        if len(each.cautions) != cautions:
            found.append(_new_caution(row))
    return found


def objections_in_bulk(twins: Sequence[ShownTwin]) -> list[Change]:
    """List what makes a bulk rescreen skip a hold, and yet leaves the hold's version as it was."""
    rows = [each.twin.row for each in twins]
    credited = [_new_status(row) for row in rows if row.state is State.CREDITED]
    return credited + [_new_caution(row) for row in rows if row.is_flagged]


def _new_status(row: Row) -> Change:
    news = "rescreened" if row.hold_kind is HoldKind.DUE else _NEWS_OF.get(row.state)
    return _change(row, f"now has the status “{status_of(row).title}”", news)


def _new_caution(row: Row) -> Change:
    return _change(row, "has a new note or withdrawal")


def _change(row: Row, what: str, news: str | None = None) -> Change:
    name = f"The twin “{text.exact(row.deposit_ref)}”"
    return Change(f"{name} {what}", f"{name} {history.TWIN_CHANGES[news] if news else what}")


def _rank(each: ShownTwin) -> tuple[bool, bool, bool]:
    row = each.twin.row
    is_settled = row.state in (State.CREDITED, State.REJECTED)
    may_be_booked = is_settled or row.hold_kind is HoldKind.ALREADY_POSTED
    return not each.cautions, not may_be_booked, not each.twin.is_same

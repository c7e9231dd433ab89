"""What has changed since a form's page was shown. Refusals and kept text both tell it."""

from collections.abc import Sequence
from typing import Self

import attrs

from ... import Event, Gate
from ..._case import utc
from ..._db.queries import get_or_raise, reading
from ..._db.twins import find_twins
from ..._row import Row
from ..._rules.transitions import Twin
from . import history, text, twins
from .forms import Stamp
from .twins import ShownTwin

_MOST_TWIN_CHANGES = 6  # A message tells only so many.


@attrs.frozen
class Changes:
    """Sentences that lack their last full stop. Each is empty if nothing has changed."""

    of_the_case: str
    of_twins: str

    @property
    def text(self) -> str:
        return ". ".join(part for part in (self.of_the_case, self.of_twins) if part)


@attrs.frozen
class Snapshot:
    """A case, its twins and its history, as they are `now`."""

    now: float
    row: Row
    twins: list[Twin]
    shown_twins: list[ShownTwin]
    events: list[Event]

    @classmethod
    def read(cls, gate: Gate, ref: str) -> Self:
        # The row is read before its history, so a stamp is never newer than what the user is told.
        with reading(gate.store) as tx:
            now = tx.now()
            row = get_or_raise(tx, ref)
            found = find_twins(tx, row)
        return cls(now, row, found, twins.shown(gate, row, found), gate.history(ref))

    def since(self, stamp: Stamp) -> Changes:
        own = ""
        if stamp.versions.get(self.row.id) != self.row.version:
            news = [event for event in self.events if event.at >= utc(stamp.shown_at)]
            own = history.headlines(news)
            # An event can be dated before the page, and committed after it. The versions of a bulk
            # form leave approvals out, so there a difference alone means nothing.
            if not news and stamp.cause is None:
                own = "Its history has a new entry"
        found = twin_changes(stamp, self.shown_twins)
        untold = [change.sentence for change in found if change.in_history not in own]
        if more := len(untold[_MOST_TWIN_CHANGES:]):
            untold[-more:] = [f"Its twins have {text.counted(more, 'more change')}"]
        return Changes(own, ". ".join(untold))


def twin_changes(stamp: Stamp, shown: Sequence[ShownTwin]) -> list[twins.Change]:
    """List the changes of twins that stop this form."""
    if stamp.twins is not None:
        return twins.changes(stamp.twins, shown)
    # "Approve for all" takes no hold that has such a twin, so the objection is new.
    return [] if stamp.cause is None else twins.objections_in_bulk(shown)

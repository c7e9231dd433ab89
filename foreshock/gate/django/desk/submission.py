"""Applying a form to one case, and finding out what came of it.

Every form goes through `Submission.apply`, once for each of its cases. The form carries the case's
version, and the gate refuses an old version inside the action's own transaction. So if a form is
sent twice, only one request acts. Both requests then look in the history for the event with the
form's id, and report what it says.
"""

from enum import Enum, auto

import attrs

from ... import Event, EventKind, Gate, Refused
from ..._case import utc
from ..._db.queries import get_or_raise, reading
from ..._db.twins import find_twins
from ..._errors import may_have_committed
from ..._rules.actions import ActionRequest
from . import history, text, twins
from .forms import Stamp

_TWIN_CHANGED = "a twin changed while your page was open"
_MOST_TWIN_CHANGES = 6  # A message tells only so many.


class Fate(Enum):
    DONE = auto()  # The form was applied, by this request or by an earlier one.
    OUTDATED = auto()  # An earlier request applied it, and the case has changed since.
    REFUSED = auto()


@attrs.frozen
class Outcome:
    fate: Fate
    kind: str = ""  # The kind of event that tells what the form did.
    why: str = ""  # Why it was refused, or what has happened since.
    has_other_words: bool = False  # The form was applied earlier, with another reason or pool.


class Failed(Exception):
    """The database or one of the ledger's callbacks raised `error`."""

    def __init__(self, error: Exception, *, may_be_saved: bool) -> None:
        super().__init__(error)
        self.error = error
        self.may_be_saved = may_be_saved


@attrs.frozen
class Submission:
    """A form that has been checked, and is ready to be applied to its cases."""

    stamp: Stamp
    request: ActionRequest

    def apply(self, gate: Gate, ref: str, id: int) -> Outcome:
        """Apply the form to a case that its page showed. It raises only `Failed`."""
        shown = self.stamp.versions[id]
        try:
            twin_changes = self._twin_changes(gate, ref)
            refusal = _TWIN_CHANGED if twin_changes else self._send(gate, ref, shown)
        except Exception as error:
            # A rejection is saved first, and its money is moved in a second transaction.
            may_be_saved = may_have_committed(error) or self.stamp.action == "reject"
            raise Failed(error, may_be_saved=may_be_saved) from error
        try:
            return self._outcome(gate, ref, shown, refusal, twin_changes)
        except Exception as error:
            raise Failed(error, may_be_saved=True) from error

    def _twin_changes(self, gate: Gate, ref: str) -> list[str]:
        if self.stamp.twins is None and self.stamp.cause is None:
            return []
        with reading(gate.store) as tx:
            row = get_or_raise(tx, ref)
            found = find_twins(tx, row)
        if self.stamp.twins is None:
            # "Approve for all" takes no hold whose twin has a note, so any such note is new.
            return twins.flagged(found)
        return twins.changes(self.stamp.twins, twins.shown(gate, row, found))

    def _send(self, gate: Gate, ref: str, shown: int) -> str | None:
        """Ask the gate to carry out the action. Return its reason if it refuses, or else None."""
        version = self._version_to_send(gate, ref, shown)
        while True:
            try:
                gate._submit(self.stamp.action, ref, self.request, version)
            except Refused as refused:
                tried, version = version, self._version_to_send(gate, ref, shown)
                if version <= tried:  # Otherwise a colleague has just approved the same list.
                    return refused.reason
            else:
                return None

    def _version_to_send(self, gate: Gate, ref: str, shown: int) -> int:
        """Return the version that the case must have for the form to apply.

        That is the version in the stamp, except for "Approve for all", where a colleague's
        approval must not stop the form. That stamp has each hold's version from before any
        approval. An approval raises the version by one, so the approvals are added here. After
        any other change the hold's version is higher than this sum, and the gate refuses.
        """
        case = None if self.stamp.cause is None else gate.get(ref)
        approvals = () if case is None else case.approvals
        return shown + sum(approval.action == "rescreen" for approval in approvals)

    def _outcome(
        self, gate: Gate, ref: str, shown: int, refusal: str | None, twin_changes: list[str]
    ) -> Outcome:
        events = gate.history(ref)
        for position, event in enumerate(events):
            if event.record.get("form_id") == self.stamp.form_id:
                return self._applied(event, events[position + 1 :], is_repeat=refusal is not None)
        assert refusal is not None
        case = gate.get(ref)
        news = [event for event in events if event.at >= utc(self.stamp.shown_at)]
        if news and case is not None and case.version != shown:
            told = history.headlines(news)
            untold = [change for change in twin_changes if change not in told]
            changes = ". ".join([told, *untold[:_MOST_TWIN_CHANGES]])
            why = f"it changed while your page was open: {changes}"
        elif twin_changes:
            why = f"{refusal}: {'. '.join(twin_changes[:_MOST_TWIN_CHANGES])}"
        else:
            why = text.visible(refusal)
        return Outcome(Fate.REFUSED, why=why)

    def _applied(self, own: Event, after: list[Event], *, is_repeat: bool) -> Outcome:
        kind = own.kind
        # A release that can't be booked is saved as approved, together with what stopped it.
        if (
            kind == EventKind.RELEASE_APPROVED
            and after
            and after[0].kind in (EventKind.ALREADY_POSTED, EventKind.DUPLICATE)
        ):
            kind = after.pop(0).kind
        # Routing only completes a rejection, so it is no later change.
        later = [event for event in after if event.kind != EventKind.ROUTED]
        words = own.record["reason"], own.record.get("pool")
        return Outcome(
            Fate.OUTDATED if is_repeat and later else Fate.DONE,
            kind=kind,
            why=history.headlines(later),
            has_other_words=words != (self.request.reason, self.request.pool),
        )

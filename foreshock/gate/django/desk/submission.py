"""Applying a form to one case, and finding out what came of it.

Every form goes through `Submission.apply`, once for each of its cases. The form carries the case's
version, and the gate refuses an old version inside the action's own transaction. So if a form is
sent twice, only one request acts. Both requests then look in the history for the event with the
form's id, and report what it says. The form's twins are checked inside that transaction too.

A withdrawal only stops money, so it applies whatever has changed. It too acts only once.
"""

import functools
import itertools
from enum import Enum, auto

import attrs

from ... import Event, EventKind, Gate, Refused
from ..._errors import may_have_committed
from ..._row import Row
from ..._rules.actions import ActionRequest
from ..._rules.transitions import Twin
from . import history, text, twins, words
from .case_view import is_only_being_voided
from .changes import Snapshot, twin_changes
from .forms import Stamp

_TWIN_CHANGED = "a twin changed while your page was open"
_SENT_BEFORE = "it had been sent before"
_ENDING_APPROVALS = (EventKind.APPROVALS_CANCELLED, EventKind.WITHDRAW, EventKind.VOID)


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
    approvals: int = 0  # How many a void had, once the form's own was given.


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
    may_withdraw_anything: bool

    def apply(self, gate: Gate, ref: str, id: int) -> Outcome:
        """Apply the form to a case that its page showed. It raises only `Failed`."""
        shown = self.stamp.versions[id]
        try:
            if self.stamp.action == "withdraw":
                refusal = self._withdraw(gate, ref)
            else:
                refusal = self._send(gate, ref, shown)
        except Exception as error:
            # A rejection is saved first, and its money is moved in a second transaction.
            may_be_saved = may_have_committed(error) or self.stamp.action == "reject"
            raise Failed(error, may_be_saved=may_be_saved) from error
        try:
            return self._outcome(gate, ref, refusal)
        except Exception as error:
            raise Failed(error, may_be_saved=True) from error

    def _check_twins(self, gate: Gate, row: Row, found: list[Twin]) -> None:
        if twin_changes(self.stamp, twins.shown(gate, row, found)):
            raise Refused(self.stamp.action, row.deposit_ref, _TWIN_CHANGED)

    def _withdraw(self, gate: Gate, ref: str) -> str | None:
        """Withdraw whatever waits now. Return the reason if that is refused, or else None."""
        tried, refusal = None, None
        # The version makes sure that both checks still hold when the gate acts.
        while (case := gate.get(ref)) is not None and case.version != tried:
            if any(map(self._is_own, gate.history(ref))):
                return _SENT_BEFORE
            if not self.may_withdraw_anything and not is_only_being_voided(case):
                return words.ONLY_VOIDS
            try:
                gate._submit("withdraw", ref, self.request, case.version)
            except Refused as refused:
                tried, refusal = case.version, refused.reason
            else:
                return None
        return refusal

    def _send(self, gate: Gate, ref: str, shown: int) -> str | None:
        """Ask the gate to carry out the action. Return its reason if it refuses, or else None."""
        depends_on_twins = self.stamp.twins is not None or self.stamp.cause is not None
        check = functools.partial(self._check_twins, gate) if depends_on_twins else None
        version = self._version_to_send(gate, ref, shown)
        while True:
            try:
                gate._submit(self.stamp.action, ref, self.request, version, check)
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

    def _is_own(self, event: Event) -> bool:
        return event.record.get("form_id") == self.stamp.form_id

    def _outcome(self, gate: Gate, ref: str, refusal: str | None) -> Outcome:
        events = gate.history(ref)
        for position, event in enumerate(events):
            if self._is_own(event):
                before, after = events[:position], events[position + 1 :]
                return self._applied(before, event, after, is_repeat=refusal is not None)
        assert refusal is not None
        changes = Snapshot.read(gate, ref).since(self.stamp)
        if changes.of_the_case:
            why = f"it changed while your page was open: {changes.text}"
        elif changes.of_twins:
            why = f"{_TWIN_CHANGED}: {changes.text}"
        else:
            why = text.visible(refusal)
        return Outcome(Fate.REFUSED, why=why)

    def _applied(
        self, before: list[Event], own: Event, after: list[Event], *, is_repeat: bool
    ) -> Outcome:
        kind = own.kind
        # A release that can't be booked is saved as approved, together with what stopped it.
        if (
            kind == EventKind.RELEASE_APPROVED
            and after
            and after[0].kind in (EventKind.ALREADY_POSTED, EventKind.DUPLICATE)
        ):
            kind = after.pop(0).kind
        elif after and history.is_doubt_of_a_void(own, after[0]):
            after.pop(0)
        # Routing only completes a rejection, so it is no later change.
        later = [event for event in after if event.kind != EventKind.ROUTED]
        entered = own.record["reason"], own.record.get("pool")
        recent = itertools.takewhile(lambda each: each.kind not in _ENDING_APPROVALS, before[::-1])
        return Outcome(
            Fate.OUTDATED if is_repeat and later else Fate.DONE,
            kind=kind,
            why=history.headlines(later),
            has_other_words=entered != (self.request.reason, self.request.pool),
            approvals=1 + sum(history.action_of(each) == "void" for each in recent),
        )

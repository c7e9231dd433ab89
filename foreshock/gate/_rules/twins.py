"""What a change to one case does to its twins.

People judge a case together with its twins. If a twin changes after they have looked, they must
look again, or two pairs of people could each let the same transfer through. A void lets nothing
through, so it cancels nothing that they have approved.
"""

from collections.abc import Sequence
from enum import StrEnum

import attrs

from .._row import EventKind, Row, State
from . import transitions
from .transitions import Change, Twin

# In a batch payout, thousands of transfers can be each other's twins. If each arrival wrote to all
# the earlier ones, the work would grow with the square of their number.
MOST_TWINS_TOLD_OF_A_NEW_CASE = 20


class News(StrEnum):
    """How a case changed, as its twins' histories record it."""

    ARRIVED = "arrived"
    VOIDED = "voided"
    REJECTED = "rejected"
    GOT_REJECT = "got_reject"  # The service said REJECT, and the case's state stayed as it was.
    RESCREENED = "rescreened"


def news_of(change: Change) -> News | None:
    """Say how the case changed, or return None if that doesn't matter to its twins."""
    old, new = change.old, change.new
    if not old.id:
        return News.ARRIVED
    if new.state is State.VOID and old.state is not State.VOID:
        return News.VOIDED
    if new.state is State.REJECTED and old.state is not State.REJECTED:
        return News.REJECTED
    if transitions.is_first_reject(old, new):
        return News.GOT_REJECT
    if any(kind == EventKind.RESCREEN for kind, _ in change.events):
        return News.RESCREENED
    return None


def to_tell(change: Change, twins: Sequence[Twin]) -> list[str]:
    """List the refs of the twins that this change is written to."""
    news = news_of(change)
    if news is None or (news is News.ARRIVED and len(twins) > MOST_TWINS_TOLD_OF_A_NEW_CASE):
        return []
    return [twin.row.deposit_ref for twin in twins if _is_open_or_void(twin.row)]


def told(row: Row, change: Change, now: float) -> Change:
    """Write a twin's `change` to a case. That raises its version, and may cancel its approvals."""
    if not _is_open_or_void(row):  # It was finished while we waited for its lock.
        return Change(row, row)
    news = news_of(change)
    event = EventKind.TWIN_CHANGED, {"twin": change.new.deposit_ref, "change": news}
    if news is News.VOIDED:
        return Change(row, attrs.evolve(row, version=row.version + 1), (event,))
    if row.release is not None:
        # If we only cancelled the release, the case would stay due, and a CREDIT would book it.
        new, duplicate = transitions.as_duplicate(row, change.new, now)
        return transitions.change_ending_claim(row, new, event, duplicate)
    new = attrs.evolve(row, approvals="[]", version=row.version + 1)
    return Change(row, new, (*transitions.cancellation(transitions.approvals_of(row)), event))


def _is_open_or_void(row: Row) -> bool:
    return row.hold_kind is not None

"""When money moves, and what is stored instead when it can't.

`credited` has two callers: `answers.decided`, after the one comparison with CREDIT, and
`actions.acted`, for the last approval of a release on a recent screening.
"""

import json
from collections.abc import Callable, Sequence

import attrs

from ..._decision import NextStep
from .._row import Answer, EventKind, EventRow, GateCause, HoldKind, Row, State
from . import transitions
from .transitions import WAIT_AFTER_A_FAULT, Booking, Change, NewEvent, Twin


def credited(
    old: Row, new: Row, events: Sequence[NewEvent], unbooked: Sequence[NewEvent]
) -> Change:
    """Credit a case. `unbooked` replaces `events` if the money can't be moved."""
    # A release that waited has now been carried out, so it doesn't count as cancelled.
    spent = attrs.evolve(old, release=None)
    change = transitions.change_ending_claim(
        spent, transitions.finished(new, State.CREDITED), *events
    )
    return attrs.evolve(change, old=old, booking=Booking("credit", new, tuple(unbooked)))


def routed(row: Row) -> Change:
    """Book a rejected case to its pool, unless another worker has done so meanwhile."""
    if row.hold_kind is not HoldKind.UNROUTED:
        return Change(row, row)
    change = transitions.change_ending_claim(
        row, transitions.finished(row, State.REJECTED), (EventKind.ROUTED, {"pool": row.pool})
    )
    return attrs.evolve(change, booking=Booking("route", row))


def rival(row: Row, twins: Sequence[Twin]) -> Row | None:
    """Find a case of the same transfer that was booked or got a REJECT while this one was held."""
    if row.state is not State.HELD:
        return None
    for twin in twins:
        if twin.is_same and is_decided(twin.row):
            return twin.row
    return None


def missed_twin(
    row: Row, twins: Sequence[Twin], history: Callable[[str], Sequence[EventRow]]
) -> Row | None:
    """Find a twin that may have this case's money, and that nobody has compared it with.

    The later of two twins is held as a duplicate when it arrives, and only a rescreen by ref frees
    it. But an earlier release, which knew fewer twins, may have let both of them in.
    """
    if row.state is not State.HELD or not twins:
        return None
    if any(_is_a_rescreen_by_ref(event) for event in history(row.deposit_ref)):
        return None
    for other in (twin.row for twin in twins):
        if other.id < row.id:
            return other
        # This case came first, so it gives way only if the later one got past it unnoticed.
        got_past = is_decided(other) or other.hold_kind is HoldKind.ALREADY_POSTED
        if got_past and not _was_a_duplicate_of(row, history(other.deposit_ref)):
            return other
    return None


def is_decided(row: Row) -> bool:
    """Say whether a case is credited or rejected, or has had a REJECT."""
    return row.state in (State.CREDITED, State.REJECTED) or row.answer is Answer.REJECT


def _is_a_rescreen_by_ref(event: EventRow) -> bool:
    # A bulk rescreen records the cause that it selected by. Nobody looked at each of its cases.
    return event.kind == EventKind.RESCREEN and "cause" not in json.loads(event.record)


def _was_a_duplicate_of(row: Row, events: Sequence[EventRow]) -> bool:
    # Those who judged a duplicate of some third case may never have been shown this one.
    records = (json.loads(event.record) for event in events if event.kind == EventKind.DUPLICATE)
    return any(record["duplicate_of"] == row.deposit_ref for record in records)


def refs_to_check(row: Row, twins: Sequence[Twin]) -> list[Row]:
    """List the cases under whose refs the books may already have this transfer's money."""
    return [row, *(twin.row for twin in twins if not transitions.is_active(twin.row))]


def stopped_by_rival(old: Row, booking: Booking, twin: Row, now: float) -> Change:
    """Hold a case as a duplicate instead of booking it, because `twin` may have its money."""
    new, event = transitions.as_duplicate(booking.unbooked, twin, now)
    return transitions.change_ending_claim(old, new, *booking.unbooked_events, event)


def already_posted(old: Row, booking: Booking, under: Row) -> Change:
    """Hold a case that has an entry in the books. Only an engineer can tell whose entry it is."""
    new = attrs.evolve(
        booking.unbooked,
        hold_kind=HoldKind.ALREADY_POSTED,
        next_step=_open_step(booking),
        cause=GateCause.ALREADY_POSTED,
        due_at=None,
        failing_since=None,
        was_held=old.was_held or old.state is State.HELD,
    )
    event = EventKind.ALREADY_POSTED, {"posted_under": under.deposit_ref}
    return transitions.change_ending_claim(old, new, *booking.unbooked_events, event)


def failed(old: Row, booking: Booking, failure: NewEvent, now: float) -> Change:
    """Schedule another try of a callback that raised. The service will replay its answer."""
    new = attrs.evolve(booking.unbooked, next_step=_open_step(booking))
    if booking.callback == "credit":
        new = attrs.evolve(
            new, hold_kind=HoldKind.DUE, cause=GateCause.CALLBACK_FAILED, was_held=True
        )
    new = transitions.retried(new, WAIT_AFTER_A_FAULT, now)
    return transitions.change_ending_claim(old, new, *booking.unbooked_events, failure)


def _open_step(booking: Booking) -> NextStep:
    return NextStep.ROUTE if booking.callback == "route" else NextStep.ALERT

"""What to do about a case, where its cause alone doesn't tell.

Advice goes by the kind of hold and by the twins as they are now. It never names an action without
the fact that makes it right, since a wrong void strands money and a wrong rescreen pays twice.
"""

from collections.abc import Iterable, Sequence

from ... import EventKind, GateCause, Option
from ..._row import Answer, HoldKind, Row, State
from ..._rules.transitions import Twin, is_active, is_unread
from . import history, text, words
from .case_view import CaseView

_CONFLICT = (
    "Look the transaction up, and compare it with both deliveries. Only the first details can be "
    "booked under this ref. If they are wrong, void this deposit. If the later details are those "
    "of a real payment that has no other ref, an engineer must deliver them under a new one."
)
_STOPPED = (
    "It can't be released, as there is no complete verdict that still counts. "
    "A rescreen asks for a new one."
)
_STORED_FAULT = (
    "The service has stored this fault, and a requeue will probably get it again. "
    "Once the cause is fixed, a rescreen asks afresh."
)
_NOT_POSTED = "The credit is tried again automatically, and succeeds once the ledger is fixed."
_CONFIRMING = (
    f"{words.WHAT_CONFIRMS} A rejection or any other flag cancels the release. "
    "Until then, one person can withdraw it."
)
_UNREAD = (
    "The service may have saved an answer for {} that the ledger hasn't read. A rescreen must "
    "wait until it has been read, or until reading it has failed for a long time."
)
_UNREADABLE = (
    "The ledger has long tried and failed to read the service's answer for {}. That answer may be "
    "a rejection, and a rescreen would pass it by."
)


def advice(view: CaseView, twins: Sequence[Twin], options: dict[str, Option]) -> list[str]:
    """Return paragraphs on what has happened to an open or void case, and on what comes next."""
    row = view.row
    found = []
    match row.hold_kind:
        case HoldKind.ALREADY_POSTED:
            return [_already_posted(view, can_void=not options["void"].refusal)]
        case HoldKind.IN_DOUBT:
            if row.conflicts:
                found.append(_CONFLICT)
            found.append(_in_doubt(row, twins))
        case HoldKind.VOID if not any(is_active(twin.row) for twin in twins):
            found.append(f"This matters only if the void was a mistake. {_unbooked(row, twins)}")
        case HoldKind.STOPPED:
            found.append(_STOPPED)
        case HoldKind.STORED_FAULT:
            found.append(_STORED_FAULT)
    unread = [each for each in (Twin(row, is_same=True), *twins) if is_unread(each.row)]
    if unread and not options["rescreen"].refusal:
        found.append(_UNREADABLE.format(_names(unread)))
    elif unread and found:
        # No sweep reads the answer of a hold that has no due time, so it needs a requeue.
        idle = [each for each in unread if each.row.due_at is None]
        how = f" To have it read, requeue {_names(idle)}." if idle else ""
        found.append(_UNREAD.format(_names(unread)) + how)
    return [*_about_its_credit(view), *found]


def _about_its_credit(view: CaseView) -> list[str]:
    """Explain a credit that the service or people have allowed, and that has not been booked."""
    row = view.row
    if row.state is not State.HELD:
        return []
    found = []
    if why := history.why_release_ended(view.events):
        found.append(f"Its release was cancelled, because {why}. People must decide again.")
    if view.own_cause == GateCause.NO_SENDER:
        found.append(words.CHECK_THE_SENDER)
    if view.own_cause == GateCause.CALLBACK_FAILED:
        found.append(_NOT_POSTED)
    elif row.release is not None:
        found.append(_CONFIRMING)
    return found


def warnings(row: Row, twins: Sequence[Twin]) -> list[str]:
    found = []
    if row.state is State.CREDITED and row.answer is Answer.REJECT:
        found.append("The screening service rejected this deposit after it had been credited.")
    same = [twin for twin in twins if twin.is_same]
    rejected = [twin for twin in same if twin.row.answer is Answer.REJECT]
    if row.state is State.CREDITED and rejected:
        found.append(
            f"The screening service rejected this same transfer as {_names(rejected)}. "
            "Tell compliance."
        )
    credited = [twin for twin in same if twin.row.state is State.CREDITED]
    if row.answer is Answer.REJECT and credited:
        found.append(
            "The screening service rejected this transfer, but it was credited as "
            f"{_names(credited)}. Tell compliance."
        )
    if row.conflicts and row.hold_kind is not HoldKind.IN_DOUBT:
        found.append("This ref also came with other details. Nothing is booked for those.")
    return found


def _already_posted(view: CaseView, *, can_void: bool) -> str:
    row = view.row
    stops = [event for event in view.events if event.kind == EventKind.ALREADY_POSTED]
    posted_under = stops[-1].record["posted_under"] if stops else row.deposit_ref
    if posted_under != row.deposit_ref:
        twin = f"“{text.exact(posted_under)}”"
        if_right = f" If it is right, void this deposit and rescreen {twin}." if can_void else ""
        return (
            f"The entry is under its twin {twin}. If it is a mistake, or belongs under this ref, "
            f"an engineer removes it and then requeues this deposit.{if_right} "
            "A requeue alone changes nothing."
        )
    states = (
        "REJECTED" if row.state is State.REJECTED else "CREDITED, or REJECTED if it is a pool's"
    )
    return (
        "An engineer must check that entry. If it is a mistake, they remove it and then requeue "
        f"this deposit. If it is right, they record it with gate.adopt(), as {states}. "
        "A requeue alone changes nothing."
    )


def _in_doubt(row: Row, twins: Sequence[Twin]) -> str:
    active = [twin for twin in twins if is_active(twin.row)]
    if not active:
        return _unbooked(row, twins)
    same = [twin for twin in active if twin.is_same]
    rivals = same or active
    names = _names(rivals)
    if any(twin.row.state is not State.HELD for twin in rivals):
        one_payment = f"void this one. If {names} has wrong details, tell an engineer too."
    else:
        one_payment = (
            f"void this one, unless it corrects {names}. In that case void {names}, and then "
            "come back to this one."
        )
    if same:
        return f"The same transfer is already recorded as {names}, so {one_payment}"
    return (
        f"Look the transaction up. If this is the same payment as {names}, {one_payment} "
        f"Only if it is a separate payment, {_way_on(row, twins)}"
    )


def _unbooked(row: Row, twins: Sequence[Twin]) -> str:
    """Advise on a case in doubt or void, when none of its twins is active."""
    in_doubt = [twin for twin in twins if twin.row.hold_kind is HoldKind.IN_DOUBT]
    sentences = []
    if twins:
        others = "void or held too" if in_doubt else "void"
        sentences.append(f"No other deposit books this money: each that may be it is {others}.")
    if in_doubt:
        sentences.append("For each real payment, go on with just one deposit, and void the rest.")
    rejected = [twin for twin in twins if twin.row.answer is Answer.REJECT and not twin.is_same]
    if rejected:
        sentences.append(
            f"The service rejected {_names(rejected)}. If this is that payment, reject it too. "
            f"Only if it is a separate payment that arrived, {_way_on(row, twins)}"
        )
    else:
        sentences.append(f"If the money arrived as this deposit says, {_way_on(row, twins)}")
    if row.state is State.HELD:
        sentences.append("If it did not arrive, void it.")
    return " ".join(sentences)


def _way_on(row: Row, twins: Sequence[Twin]) -> str:
    same_transfer = [row, *(twin.row for twin in twins if twin.is_same)]
    if any(each.answer is Answer.REJECT for each in same_transfer):
        return "reject it: the service has rejected this transfer, so it can't be credited."
    return "rescreen it."


def _names(twins: Iterable[Twin]) -> str:
    return " or ".join(f"“{text.exact(twin.row.deposit_ref)}”" for twin in twins)

"""The gate's codes, in words for a reviewer who has read no manual."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ... import EventKind, GateCause
from . import text

LONGEST_CAUSE = 400  # A case stores only so many characters of its reason codes.
_LONGEST_TITLE = 80  # Further reason codes are counted, and not named.
_LONGEST_REF = 200  # In a message.
MOST_NAMED = 5  # A message names only so many deposits, and so many reasons for a refusal.


class Words(NamedTuple):
    title: str
    text: str


STATES = {
    "HELD": Words("Held", "This deposit has not been credited."),
    "CREDITED": Words("Credited", "The money has reached the customer. This is final."),
    "REJECTED": Words("Rejected", "This deposit will not be credited. This is final."),
    "VOID": Words("Void", "It was closed as having no money of its own. That moved no money."),
}

STEPS = {
    "REVIEW": Words("Needs review", "It waits for people to decide."),
    "ALERT": Words("Needs an engineer", "A fault must be fixed first."),
    "ROUTE": Words("Rejected, not yet moved", "The ledger has yet to move the money to its pool."),
    "RETRY": Words("Retrying", "It is tried again automatically."),
    "REDECIDE": Words("Screening unfinished", "It is screened again automatically."),
}

ACTIONS = {
    "requeue": Words("Requeue", "Try again now. If the service passes it, it is credited."),
    "release": Words("Release", "Credit the customer. This cannot be undone."),
    "rescreen": Words("Rescreen", "Ask for a new screening. If it passes, it is credited."),
    "reject": Words("Reject", "Refuse it, and move the money to a pool. This cannot be undone."),
    "void": Words("Void", "Close it, and book nothing. Only if it has no money of its own."),
    "withdraw": Words("Withdraw", "Cancel the approvals so far, whoever gave them."),
    "note": Words("Add a note", "Keep a fact with the case. It moves no money, and stops none."),
}
REROUTE = Words("Change the pool", "Move the money to another pool instead.")
REJECT_ONLY = Words("Reject", "Refuse it. This cannot be undone.")
REBOOK = Words("Requeue", "Try to book it again, once an engineer has removed the entry.")
REQUEUE_CREDIT = Words("Requeue", "Try again now to credit it.")
WITHOUT_SENDER = {
    "requeue": Words(
        "Requeue", "Try again now. As it has no sender, people must still release it."
    ),
    "rescreen": Words(
        "Rescreen", "Ask for a new screening. As it has no sender, people must still release it."
    ),
}
WHAT_CONFIRMS = (
    "The customer is credited if the service passes it, or flags it again with the same risk "
    "level and reasons. A new gap in coverage does not stop that."
)
CONFIRMED_RELEASE = Words(
    "Release", f"Screen it once more. {WHAT_CONFIRMS} The credit cannot be undone."
)
CHECK_THE_SENDER = (
    "Look the transaction up, and check who sent the money. Release the deposit only if that "
    "sender is acceptable."
)
NO_SENDER = (
    f"This deposit names no sender, so the service may not have checked one. {CHECK_THE_SENDER}"
)
LAST_VOID = Words(
    "Void",
    "Close it, and book nothing. Its twin is void already, so make sure that no real payment is "
    "left unbooked.",
)
WITHDRAW_VOID = Words(
    "Withdraw", "Cancel the approvals so far, whoever gave them. The deposit stays held."
)
VOID_BEGUN = Words(
    "Someone began to void it",
    "An approval to void it stopped any credit or release, even if that approval has ended since. "
    "It needs a rescreen before it can be credited.",
)
ONLY_VOIDS = "your account may withdraw only an approval to void"
STOP_RELEASE = Words("Withdraw", "Stop the release. The deposit then waits for people again.")
CONFIRMING = Words("Release being confirmed", "It is screened once more automatically.")
RELEASED = Words(
    "Released on an old screening", "People released it, but its screening was old or undated."
)
RELEASE_NOT_POSTED = Words(
    "Ledger could not post", "People released it, but our ledger failed to post the money."
)

# What a form did, by the kind of event that it left.
OUTCOMES: dict[str, str] = {
    EventKind.APPROVAL: (
        "Your approval is recorded. Nothing happens until someone else approves too."
    ),
    EventKind.RELEASE: "Released. The customer has been credited.",
    EventKind.RELEASE_APPROVED: "The release is approved. A new screening must confirm it first.",
    EventKind.RESCREEN: "Sent for a new screening.",
    EventKind.REQUEUE: "Requeued.",
    EventKind.REJECT: "Rejected. The customer will not be credited.",
    EventKind.VOID: "Voided. No money was moved.",
    EventKind.WITHDRAW: "Withdrawn. The approvals no longer count.",
    EventKind.NOTE: "Your note is added.",
}
VOID_APPROVED = (
    "Your approval is recorded, which makes {} of {} to void it. Any credit or release is "
    "stopped, and the deposit stays held until someone else approves too."
)
# What a release did, by the kind of event that stopped its credit.
STOPPED_RELEASES: dict[str, str] = {
    EventKind.ALREADY_POSTED: (
        "The release was approved, but nothing was credited, because the books already have an "
        "entry for this money. An engineer must check that entry."
    ),
    EventKind.DUPLICATE: (
        "The release was approved, but nothing was credited, because another ref may be the same "
        "transfer. This deposit now waits as a possible duplicate."
    ),
}
BULK_OUTCOMES: dict[str, str] = {
    EventKind.REQUEUE: "Requeued {}.",
    EventKind.RESCREEN: "Sent {} for a new screening.",
    EventKind.APPROVAL: (
        "Your approval is recorded on {}. A deposit is screened once it has enough approvals."
    ),
}
ANOTHER_USERS = "Nothing was done, because the form was another user's."
EXPIRED = (
    "Nothing was done, because your session had expired. "
    "What you entered is kept below. Check the page, and send it again."
)
UNKNOWN_CHANGES = "The page may have changed, so please read it again"
SEND_AGAIN = "You can send the form again, and nothing will be done twice."
NOT_SAVED = "Nothing was saved, and no money was moved. Send the form again once that is fixed."
MAY_BE_SAVED = (
    "The database did not confirm your action, so it may have been saved. "
    f"Read the case's history first. {SEND_AGAIN}"
)
NO_DATABASE = Words(
    "The database is not answering",
    "Reload this page in a moment. If that sends your form again, nothing is done twice.",
)
NOT_MIGRATED = Words(
    "The database needs an upgrade",
    "Its tables don't fit this version of the desk. Ask an engineer to run “manage.py migrate”.",
)

_REVIEWS = {
    GateCause.RISK: Words(
        "Flagged as a risk", "The screening service flagged it, and gave no reason."
    ),
    "UNRECOGNIZED": Words(
        "Unclear answer",
        "The screening service gave an unknown verdict, or passed it with a caveat.",
    ),
}

# The service's own codes for a screening that it could not finish.
_DEGRADED = {
    "SCREENING_DEGRADED": Words("Screening incomplete", "One of the service's sources was down."),
    "BUDGET_EXHAUSTED": Words("Screening budget spent", "The day's screening budget was used up."),
    "LIST_STALE": Words("Watch list out of date", "A list that must be checked was out of date."),
    "REGISTRY_ENTRY_STALE": Words(
        "Registry entry out of date", "A registry entry had not been verified in time."
    ),
    "COVERAGE_BLIND_SPOT": Words(
        "Gap in coverage", "The service could not see an authority that applies to this deposit."
    ),
    "DECISION_TIMEOUT": Words("Screening ran out of time", "The service did not finish in time."),
}

# Holds that the gate or the SDK made, with no verdict of the service.
_OURS = {
    GateCause.DUPLICATE_TRANSFER: Words(
        "Possible duplicate",
        "Another deposit may be the same transfer, so this one is held.",
    ),
    GateCause.CONFLICT: Words(
        "Delivered with other details", "This ref came again, and the details were not the same."
    ),
    GateCause.REDELIVERED: Words(
        "Came again after a void", "It was voided as having no money, and then delivered again."
    ),
    GateCause.WITHDRAWN: Words(
        "Release withdrawn", "Its release was stopped before it took effect."
    ),
    GateCause.ALREADY_POSTED: Words(
        "Already in the books",
        "The books had an entry for this deposit or its twin, so nothing more was booked.",
    ),
    GateCause.UNDATED: Words(
        "Screening of unknown age",
        "The service's last answer may have been old, so a new screening is needed.",
    ),
    GateCause.NO_SENDER: Words(
        "No sender",
        "The service passed it, but the deposit names no sender, who may not have been checked.",
    ),
    GateCause.ADOPTED: Words("Imported", "It was imported from the books or an earlier ledger."),
    GateCause.UNDECIDED: Words(
        "Waiting for a screening", "The screening is under way, or about to start."
    ),
    GateCause.CALLBACK_FAILED: Words(
        "Ledger could not post", "The service passed it, but our ledger failed to post the money."
    ),
    "MALFORMED": Words("Unreadable answer", "What came back was no verdict on this deposit."),
    "RATE_LIMITED": Words("Service busy", "The screening service asked us to slow down."),
    "SERVER_ERROR": Words("Service outage", "The screening service failed, and gave no verdict."),
    "TIMEOUT": Words("No answer in time", "The screening service did not answer in time."),
    "DNS": Words("Service not found", "The screening service's address could not be looked up."),
    "TLS": Words("No secure connection", "A secure connection to the service could not be made."),
    "CONNECTION": Words("Connection failed", "The connection to the screening service failed."),
    "BACKING_OFF": Words("Paused after failures", "It was not sent, as the service kept failing."),
    "INTERNAL": Words("Fault on our side", "Our own software could not complete the request."),
    "HTTP_400": Words("Request refused", "The service did not accept this deposit's details."),
    "HTTP_401": Words("Access key refused", "The service did not accept our access key."),
    "HTTP_403": Words(
        "Access denied", "Our access key may not ask for this. It is no verdict on the deposit."
    ),
    "HTTP_409": Words("Conflicting request", "The service knows this ref with other details."),
}

KNOWN_CAUSES = (*_REVIEWS, *_DEGRADED, *_OURS)

# Of our own causes, only these make a case wait for a review.
_OUR_REVIEWS = (
    *_REVIEWS,
    GateCause.DUPLICATE_TRANSFER,
    GateCause.CONFLICT,
    GateCause.REDELIVERED,
    GateCause.WITHDRAWN,
    GateCause.NO_SENDER,
    GateCause.ADOPTED,
)


def cause(code: str | None) -> Words:
    """Explain a case's cause. One that is spelled like a cause of ours is taken to be ours."""
    if code is None:
        return Words("Passed screening", "The screening service passed it.")
    if ours := _REVIEWS.get(code) or _OURS.get(code):
        return ours
    if re.fullmatch("HTTP_[0-9]+", code):
        status = code.replace("_", " ")
        return Words(f"Unexpected reply ({status})", f"The reply was {status}, and no verdict.")
    *whole, last = code.split(",")
    if whole and len(code) >= LONGEST_CAUSE:
        return Words(f"{reasons(whole[:1]).title} and more", reasons(whole).text)
    return reasons([*whole, last])


def cause_of_reviews(code: str) -> Words:
    """Explain a cause of holds that wait for a review, which no fault such as a timeout does."""
    return reasons([code]) if is_ours(code) and code not in _OUR_REVIEWS else cause(code)


def is_ours(code: str) -> bool:
    """Say whether the gate or the SDK has such a cause. The service may use the same word."""
    return code in _REVIEWS or code in _OURS or code.startswith("HTTP_")


def reasons(codes: Sequence[str]) -> Words:
    """Explain the service's own reason codes. None of them is ever cut short."""
    known = [_DEGRADED[code] for code in codes if code in _DEGRADED]
    titles = [each.title for each in known]
    texts = [each.text for each in known]
    if flags := [code for code in codes if code not in _DEGRADED]:
        named = flags[:1]
        while len(named) < len(flags) and len(", ".join(flags[: len(named) + 1])) <= _LONGEST_TITLE:
            named = flags[: len(named) + 1]
        rest = f" and {len(flags) - len(named):,} more" if named != flags else ""
        titles.insert(0, f"Flagged: {', '.join(named)}{rest}")
        in_quotes = ", ".join(f"“{code}”" for code in flags)
        noun = "reason" if len(flags) == 1 else "reasons"
        texts.insert(0, f"The screening service gave the {noun} {in_quotes}.")
    return Words("; ".join(titles), " ".join(texts))


def about(ref: str | None, message: str) -> str:
    """Name a message's deposit, since a message may show on the next page of any open tab."""
    return message if ref is None else f"Deposit {quoted(ref)}: {message}"


def quoted(ref: str) -> str:
    return f"“{text.exact(text.shortened(ref, _LONGEST_REF))}”"


def listed(refs: Sequence[str]) -> str:
    named = ", ".join(map(quoted, refs[:MOST_NAMED]))
    return f"{named} and {len(refs) - MOST_NAMED:,} more" if len(refs) > MOST_NAMED else named


def no_permission(action: str) -> Words:
    if action == "view":
        lack = "Your account may not see the review desk."
    else:
        lack = f"Nothing was done, because your account may not {action} here."
    needed = "release" if action == "withdraw" else action
    return Words(
        "You need a permission",
        f"{lack} Ask an administrator for the permission “foreshock_gate.{needed}_case”.",
    )

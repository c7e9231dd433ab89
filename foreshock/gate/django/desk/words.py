"""The gate's codes, in words for a reviewer who has read no manual."""

from typing import NamedTuple


class Words(NamedTuple):
    title: str
    text: str


STATES = {
    "HELD": Words("Held", "This deposit has not been credited."),
    "CREDITED": Words("Credited", "The money has reached the customer. This is final."),
    "REJECTED": Words("Rejected", "The customer will not be credited. This is final."),
    "VOID": Words(
        "Void", "It was closed as having no money of its own. Nothing was booked for it."
    ),
}

STEPS = {
    "REVIEW": Words("Needs review", "It stays held until people decide."),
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
REBOOK = Words("Requeue", "Try to book it again, once an engineer has removed the entry.")
CONFIRMED_RELEASE = Words(
    "Release",
    "Screen it once more, and credit the customer unless that finds something new. "
    "The credit cannot be undone.",
)
STOP_RELEASE = Words("Withdraw", "Stop the release. It then takes a rescreen to go on.")
CONFIRMING = Words("Release being confirmed", "It is screened once more automatically.")
RELEASED = Words("Released on an old screening", "People released it, but its screening was old.")

# What a form did, by the kind of event that it left.
OUTCOMES = {
    "approval": "Your approval is recorded. Nothing happens until someone else approves too.",
    "release": "Released. The customer has been credited.",
    "release_approved": "The release is approved. A new screening must confirm it first.",
    "rescreen": "Sent for a new screening.",
    "requeue": "Requeued.",
    "reject": "Rejected. The customer will not be credited.",
    "void": "Voided. No money was moved.",
    "withdraw": "Withdrawn. The approvals no longer count.",
    "note": "Your note is added.",
    "done": "Done.",
}
BULK_SKIPS = (
    "A hold is skipped if it has your approval already, an approval of another action, a note or "
    "a withdrawal, or if it can't be rescreened now."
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
    "RISK": Words("Flagged as a risk", "The screening service flagged it, and gave no reason."),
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
    "DUPLICATE_TRANSFER": Words(
        "Possible duplicate",
        "Another deposit may be the same transfer, so this one is held.",
    ),
    "CONFLICT": Words(
        "Delivered with other details", "This ref came again, and the details were not the same."
    ),
    "REDELIVERED": Words(
        "Came again after a void", "It was voided as having no money, and then delivered again."
    ),
    "WITHDRAWN": Words("Release withdrawn", "Its release was stopped before it took effect."),
    "ALREADY_POSTED": Words(
        "Already in the books",
        "The books already have an entry for this deposit or its twin, so nothing more was booked.",
    ),
    "UNDATED": Words(
        "Screening of unknown age",
        "The service passed it, but only by repeating an answer that may be old.",
    ),
    "ADOPTED": Words(
        "Taken over", "It comes from an earlier ledger, and has not been screened here."
    ),
    "UNDECIDED": Words("Not screened yet", "The screening is under way, or about to start."),
    "CALLBACK_FAILED": Words(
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


def cause(code: str | None, *, screened: bool = False) -> Words:
    """Explain a cause. After a screening it is the service's, even if spelled like ours."""
    if code is None:
        return Words("Passed screening", "The screening service passed it.")
    if code in _REVIEWS:
        return _REVIEWS[code]
    if not screened and code in _OURS:
        return _OURS[code]
    if not screened and code.startswith("HTTP_"):
        status = code.replace("_", " ")
        return Words(f"Unexpected reply ({status})", f"The reply was {status}, and no verdict.")
    parts = [_DEGRADED.get(each) or _flag(each) for each in code.split(",")]
    return Words("; ".join(p.title for p in parts), " ".join(p.text for p in parts))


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


def _flag(code: str) -> Words:
    return Words(f"Flagged: {code}", f"The screening service gave the reason “{code}”.")

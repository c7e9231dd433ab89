"""The gate's codes, in words for a reviewer who has read no manual."""

from typing import NamedTuple


class Words(NamedTuple):
    title: str
    text: str


STATES = {
    "HELD": Words("Held", "The money has not reached the customer."),
    "CREDITED": Words("Credited", "The money has reached the customer. This is final."),
    "REJECTED": Words("Rejected", "The customer will not be credited. This is final."),
    "VOID": Words("Void", "It was closed, as there is no money behind it. This is final."),
}

STEPS = {
    "REVIEW": Words("Needs review", "It stays held until people decide."),
    "ALERT": Words("Needs an engineer", "A fault must be fixed first."),
    "ROUTE": Words("Moving to its pool", "The ledger has yet to move the money to its pool."),
    "RETRY": Words("Retrying", "It is tried again automatically."),
    "REDECIDE": Words("Awaiting rescreen", "It is screened again automatically."),
}

ACTIONS = {
    "requeue": Words("Requeue", "Try again now. If the service clears it, it is credited."),
    "release": Words("Release", "Credit the customer. This cannot be undone."),
    "rescreen": Words("Rescreen", "Ask for a new screening. If that clears it, it is credited."),
    "reject": Words("Reject", "Refuse it, and move the money to a pool. This cannot be undone."),
    "void": Words("Void", "Close it for good. Use this only if no money is behind it."),
}
REROUTE = Words("Change the pool", "Move the money to another pool instead.")

_REVIEWS = {
    "RISK": Words("Flagged as a risk", "The screening service flagged it, and gave no reason."),
    "UNRECOGNIZED": Words(
        "Unclear answer",
        "The screening service gave an unknown verdict, or cleared it with a caveat.",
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
        "Another deposit names the same transfer, so this one was not screened. "
        "Void it if it is the same money. Rescreen it only if it is truly another transfer.",
    ),
    "ADOPTED": Words(
        "From an earlier ledger",
        "It was taken over from an earlier ledger, and has not been screened here.",
    ),
    "UNDECIDED": Words("Not screened yet", "The screening is under way, or about to start."),
    "CALLBACK_FAILED": Words(
        "Ledger could not post", "The service cleared it, but our ledger failed to post the money."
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
        return Words("Cleared by screening", "The screening service cleared it.")
    if code in _REVIEWS:
        return _REVIEWS[code]
    if not screened and code in _OURS:
        return _OURS[code]
    if not screened and code.startswith("HTTP_"):
        status = code.replace("_", " ")
        return Words(f"Unexpected reply ({status})", f"The reply was {status}, and no verdict.")
    parts = [_DEGRADED.get(each) or _flag(each) for each in code.split(",")]
    return Words("; ".join(p.title for p in parts), " ".join(p.text for p in parts))


def _flag(code: str) -> Words:
    return Words(f"Flagged: {code}", f"The screening service gave the reason “{code}”.")

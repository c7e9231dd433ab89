"""Whether one call sends its request again, with no I/O. A retry has the same key and bytes."""

from enum import Enum, auto

from ._decision import Cause, Decision
from ._http.messages import Failure, Response

BETWEEN_ATTEMPTS = 0.05, 0.2  # The bounds of a retry's random wait, in seconds.


class Retry(Enum):
    NO = auto()
    STALE_CONNECTION = auto()  # Send at once. The service didn't fail, so no limit counts this.
    TRANSIENT_FAULT = auto()  # Wait first. It counts against `max_attempts` and the retry budget.


def choose_retry(
    decision: Decision, result: Response | Failure, *, may_be_stale: bool, retries_left: int
) -> Retry:
    """Judge an attempt. `may_be_stale` is whether a reused connection could be to blame."""
    if may_be_stale and _looks_stale(decision):
        return Retry.STALE_CONNECTION
    if retries_left > 0 and _is_transient(decision, result):
        return Retry.TRANSIENT_FAULT
    return Retry.NO


def _looks_stale(decision: Decision) -> bool:
    if decision.status_code == 408:
        return True
    return decision.cause in (Cause.CONNECTION, Cause.TLS, Cause.MALFORMED)


def _is_transient(decision: Decision, result: Response | Failure) -> bool:
    if isinstance(result, Failure):
        return decision.cause in (Cause.CONNECTION, Cause.DNS)
    if decision.replayed or "retry-after" in result.headers:
        return False
    return decision.cause is Cause.SERVER_ERROR

"""How long a held deposit waits before it is asked about again."""

import random
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from ._decision import Cause, NextStep

LONGEST_RETRY_AFTER = 3600.0  # One bad header must not hold a customer's money for a year.
_SHORTEST_AFTER_429 = 1.0
_FIRST_REDECIDE = 30.0
_LAST_DOUBLING = 7  # In this round, the doubled wait passes LONGEST_RETRY_AFTER.

jitter = random.SystemRandom()  # An application's random.seed() must not align its workers.


def read_retry_after(value: str | None) -> float | None:
    """Return the seconds to wait, an hour at most, or None where the header is of no use."""
    if value is None:
        return None
    if value.isascii() and value.replace(".", "", 1).isdigit():
        return min(float(value), LONGEST_RETRY_AFTER)
    try:
        when = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return None
    if when.tzinfo is None:
        when = when.replace(tzinfo=UTC)
    seconds = (when - datetime.now(UTC)).total_seconds()
    # A date in the past is more likely a wrong clock than a request to retry at once.
    return min(seconds, LONGEST_RETRY_AFTER) if seconds > 0 else None


def shortest_retry_after(step: NextStep, cause: Cause | None, round: int) -> float:
    """Return the least wait, however little the service's Retry-After asks for."""
    if step is NextStep.REDECIDE:
        return _doubled_wait(round)  # Each new round pays for a screening.
    if cause is Cause.RATE_LIMITED:
        return _SHORTEST_AFTER_429
    return 0.0


def default_retry_after(step: NextStep, round: int, codes: tuple[str, ...]) -> float:
    """Return the wait where the service named none."""
    if step is NextStep.RETRY:
        return jitter.uniform(5.0, 6.0)
    if "BUDGET_EXHAUSTED" in codes or round >= _LAST_DOUBLING:
        return LONGEST_RETRY_AFTER * jitter.uniform(0.8, 1.0)
    return _doubled_wait(round) * jitter.uniform(1.0, 1.2)


def after_alert(status: int) -> float | None:
    """Return the wait while an engineer fixes a fault, or None if a person must look first."""
    if status in (409, 422):
        # The service may know this ref with other fields. Once it forgets them, it may say CREDIT.
        return None
    return jitter.uniform(270.0, 330.0)


def after_back_off(time_left: float) -> float:
    """Return the wait for a call that wasn't sent. It varies, so that such holds spread out."""
    return time_left + jitter.uniform(0, max(time_left / 5, 2))


def _doubled_wait(round: int) -> float:
    return min(_FIRST_REDECIDE * 2.0 ** min(round, _LAST_DOUBLING), LONGEST_RETRY_AFTER)

"""When to try again, and when not to send at all."""

import math
import random
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from ._decision import Cause, Decision, NextStep

FAILURES_TO_PAUSE = 5
PAUSE = 1.0
LONGEST_WAIT = 3600.0  # One bad Retry-After must not park a customer's money for a year,
LONGEST_PAUSE = 60.0  # nor stop every other deposit for an hour.
RETRY_TOKENS = 10.0
BETWEEN_ATTEMPTS = 0.05, 0.2

_UNREACHABLE = (Cause.TIMEOUT, Cause.DNS, Cause.CONNECTION)
jitter = random.SystemRandom()  # An application's random.seed() must not align its workers.


def read_retry_after(value: str | None) -> float | None:
    """Return the seconds to wait, an hour at most, or None where the header is of no use."""
    if value is None:
        return None
    if value.isascii() and value.replace(".", "", 1).isdigit():
        return min(float(value), LONGEST_WAIT)
    try:
        when = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return None
    seconds = (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    # A date in the past is more likely a wrong clock than a request to retry at once.
    return min(seconds, LONGEST_WAIT) if seconds > 0 else None


def at_least(seconds: float, step: NextStep, cause: Cause | None, round: int) -> float:
    """Return the wait that the service named, or a longer one where that would do harm."""
    if step is NextStep.REDECIDE:  # Each new round buys a screening.
        return max(seconds, min(30 * 2.0 ** min(round, 7), LONGEST_WAIT))
    return max(seconds, 1.0) if cause is Cause.RATE_LIMITED else seconds


def default_retry_after(step: NextStep, round: int, codes: tuple[str, ...]) -> float:
    """Return the wait where the service named none."""
    if step is NextStep.RETRY:
        return jitter.uniform(5.0, 6.0)
    if "BUDGET_EXHAUSTED" in codes or round >= 7:  # Doubling passes the hour in round 7.
        return LONGEST_WAIT * jitter.uniform(0.8, 1.0)
    return 30 * 2.0**round * jitter.uniform(1.0, 1.2)


class Backoff:
    """One client's memory of a rate limit or an outage. Times are on the monotonic clock.

    It has no lock, which a fork could inherit while held. A race costs a request, not a verdict.
    """

    def __init__(self) -> None:
        self.answered_at = self.limited_until = self._paused_at = -math.inf
        self._failures = 0
        self._tokens = RETRY_TOKENS

    def admit(self, now: float) -> bool:
        """Return whether a call that starts `now` may be sent."""
        if (admitted := self.left(now) == 0) and self._failures >= FAILURES_TO_PAUSE:
            # This call is the probe. If it hangs or is cancelled, the next goes a pause later.
            self._paused_at = now
        return admitted

    def left(self, now: float) -> float:
        paused_until = self._paused_at + PAUSE if self._failures >= FAILURES_TO_PAUSE else now
        return max(self.limited_until, paused_until, now) - now

    def take_token(self) -> bool:
        """Return whether a retry is within the budget, which keeps a storm from doubling."""
        if allowed := self._tokens >= 1:
            self._tokens -= 1
        return allowed

    def note_response(self, decision: Decision) -> bool:
        """Learn from a response as it arrives. Return whether it began a back-off."""
        now, until = time.monotonic(), self.limited_until
        self.answered_at, self._failures = now, 0
        if decision.status_code == 200:
            self._tokens = min(self._tokens + 0.25, RETRY_TOKENS)
        if decision.cause is Cause.RATE_LIMITED and decision.retry_after:
            self.limited_until = max(until, now + min(decision.retry_after, LONGEST_PAUSE))
        return until <= now < self.limited_until

    def note_end(self, decision: Decision, started: float) -> bool:
        """Learn from the end of a call that got a lane. Return whether it began a back-off."""
        if decision.cause not in _UNREACHABLE or self.answered_at >= started:
            return False
        self._failures += 1
        began = self._failures == FAILURES_TO_PAUSE
        # A call from before the pause brings old news, and must not delay the next probe.
        if began or (self._failures > FAILURES_TO_PAUSE and started >= self._paused_at):
            self._paused_at = time.monotonic()
        return began

"""When to try again, and when not to send at all."""

import math
import random
import time

from ._decision import Cause, Decision, NextStep
from ._http.retry_after import LONGEST_WAIT

FAILURES_TO_PAUSE = 5
PAUSE = 1.0
LONGEST_PAUSE = 60.0  # One bad Retry-After must not stop every deposit for an hour.
RETRY_TOKENS = 10.0

_UNREACHABLE = (Cause.TIMEOUT, Cause.DNS, Cause.CONNECTION)
_random = random.SystemRandom()  # An application's random.seed() must not align its workers.


def between_attempts() -> float:
    return _random.uniform(0.05, 0.2)


def after_pause(left: float) -> float:
    """Spread the holds of one pause, so that they don't all fall due as it ends."""
    return left + _random.uniform(0, max(left / 5, 2.0))


def default_retry_after(step: NextStep, round: int, codes: tuple[str, ...]) -> float:
    """Return the wait where the service named none."""
    if step is NextStep.RETRY:
        return _random.uniform(5.0, 6.0)
    if "BUDGET_EXHAUSTED" in codes or round >= 7:  # Doubling passes the hour in round 7.
        return LONGEST_WAIT * _random.uniform(0.8, 1.0)
    return 30 * 2.0**round * _random.uniform(1.0, 1.2)


class Backoff:
    """One client's memory of a rate limit or an outage. Times are on the monotonic clock.

    It has no lock, which a fork could inherit while held. A race costs a request, not a verdict.
    """

    def __init__(self) -> None:
        self.answered_at = -math.inf
        self._limited_until = -math.inf
        self._failures = 0
        self._paused_at = -math.inf
        self._tokens = RETRY_TOKENS

    def admit(self, now: float) -> float:
        """Return the seconds of back-off left, or 0 if a call that starts `now` may be sent."""
        paused = self._failures >= FAILURES_TO_PAUSE
        left = max(self._limited_until, self._paused_at + PAUSE if paused else now) - now
        if left <= 0 and paused:
            # This call is the probe. If it hangs or is cancelled, the next goes a pause later.
            self._paused_at = now
        return max(left, 0.0)

    def take_token(self) -> bool:
        """Return whether a retry is within the budget, which keeps a storm from doubling."""
        if allowed := self._tokens >= 1:
            self._tokens -= 1
        return allowed

    def note_response(self, status: int) -> None:
        self.answered_at, self._failures = time.monotonic(), 0
        if status == 200:
            self._tokens = min(self._tokens + 0.25, RETRY_TOKENS)

    def record(self, decision: Decision, started: float) -> bool:
        """Learn from a call that got a lane. Return whether it began a back-off."""
        now = time.monotonic()
        if decision.cause is Cause.RATE_LIMITED and decision.retry_after:
            began = self._limited_until <= now
            until = now + min(decision.retry_after, LONGEST_PAUSE)
            self._limited_until = max(self._limited_until, until)
            return began
        if decision.cause not in _UNREACHABLE or self.answered_at >= started:
            return False
        self._failures += 1
        began = self._failures == FAILURES_TO_PAUSE
        # A call from before the pause brings old news, and must not delay the next probe.
        if began or (self._failures > FAILURES_TO_PAUSE and started >= self._paused_at):
            self._paused_at = now
        return began

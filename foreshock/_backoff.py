"""When to try again, and when not to send at all."""

import math
import random
import time

from ._decision import Cause, Decision, NextStep
from ._http.fork import fork_safe_lock
from ._http.retry_after import LONGEST_WAIT

FAILURES_TO_PAUSE = 5
PAUSE = 1.0

_UNREACHABLE = (Cause.TIMEOUT, Cause.DNS, Cause.CONNECTION)
_random = random.SystemRandom()  # An application's random.seed() must not align its workers.
_lock = fork_safe_lock()


def between_attempts() -> float:
    return _random.uniform(0.05, 0.2)


def default_retry_after(step: NextStep, round: int, codes: tuple[str, ...]) -> float:
    """Return the wait where the service named none. Jitter only ever adds to it."""
    if step is NextStep.RETRY:
        wait = 5.0
    elif "BUDGET_EXHAUSTED" in codes:
        wait = LONGEST_WAIT
    else:
        wait = 30.0 * 2 ** min(round, 7)  # Round 7 is past the hour already.
    return min(wait * _random.uniform(1.0, 1.2), LONGEST_WAIT)


class Backoff:
    """One client's memory of a rate limit or an outage. Times are on the monotonic clock."""

    def __init__(self) -> None:
        self._limited_until = -math.inf
        self._failures = 0
        self._paused_at = -math.inf

    def admit(self, now: float) -> float:
        """Return the seconds of back-off left, or 0 if a call that starts `now` may be sent."""
        with _lock:
            paused = self._failures >= FAILURES_TO_PAUSE
            left = max(self._limited_until, self._paused_at + PAUSE if paused else now) - now
            if left > 0:
                return left
            if paused:
                # This call is the probe. If it hangs or is cancelled, the next goes a pause later.
                self._paused_at = now
            return 0.0

    def record(self, decision: Decision, started: float) -> bool:
        """Learn from a call that was sent. Return whether it began a back-off."""
        with _lock:
            now = time.monotonic()
            if decision.cause not in _UNREACHABLE:
                self._failures = 0
                if decision.cause is not Cause.RATE_LIMITED or not decision.retry_after:
                    return False
                began = self._limited_until <= now
                self._limited_until = max(self._limited_until, now + decision.retry_after)
                return began
            self._failures += 1
            began = self._failures == FAILURES_TO_PAUSE
            # A call from before the pause brings old news, and must not delay the next probe.
            if began or (self._failures > FAILURES_TO_PAUSE and started >= self._paused_at):
                self._paused_at = now
            return began

"""When a client must not send: after a 429, in an outage, or past its retry budget.

Times are those of `_clock`. Nothing here has a lock, because a fork could inherit one while
it is held. A race can cost a request, but it can't change a verdict.
"""

import math

import attrs

FAILURES_TO_OPEN = 5
PAUSE_BETWEEN_PROBES = 1.0  # Seconds between the probes of an open circuit breaker.
# One bad Retry-After must not stop every other deposit for an hour.
LONGEST_PAUSE_AFTER_429 = 60.0
RETRY_TOKENS = 10.0
TOKENS_PER_200 = 0.25


class RateLimit:
    """The wait that a 429 asked for."""

    def __init__(self) -> None:
        self._until = -math.inf

    def time_left(self, now: float) -> float:
        return max(self._until - now, 0.0)

    def extend(self, seconds: float, now: float) -> bool:
        """Wait at least that long. Return whether this began a wait."""
        began = self._until <= now
        self._until = max(self._until, now + min(seconds, LONGEST_PAUSE_AFTER_429))
        return began


class CircuitBreaker:
    """Stops calls while the service is unreachable, so that they don't each wait for a timeout.

    It opens when several calls in a row fail. Then one call in each pause is sent as a probe, and
    any response closes it.
    """

    def __init__(self) -> None:
        self._failures = 0
        self._answered_at = -math.inf
        self._paused_at = -math.inf

    @property
    def is_open(self) -> bool:
        return self._failures >= FAILURES_TO_OPEN

    def time_left(self, now: float) -> float:
        """Return the seconds until a call may go."""
        return max(self._paused_at + PAUSE_BETWEEN_PROBES - now, 0.0) if self.is_open else 0.0

    def admit(self, now: float) -> bool:
        """Return whether a call that starts `now` may be sent."""
        if self.time_left(now) > 0:
            return False
        if self.is_open:
            # This call is the probe. If it hangs or is cancelled, the next goes a pause later.
            self._paused_at = now
        return True

    def answered_since(self, moment: float) -> bool:
        return self._answered_at >= moment

    def record_response(self, now: float) -> None:
        self._answered_at = now
        self._failures = 0

    def record_failure(self, started: float, now: float) -> bool:
        """Count a call that couldn't reach the service. Return whether it opened the breaker."""
        if self.answered_since(started):
            return False  # The service is answering other calls.
        was_open = self.is_open
        self._failures += 1
        opened = self.is_open and not was_open
        # A call that began before the current pause must not delay the next probe.
        if opened or (was_open and started >= self._paused_at):
            self._paused_at = now
        return opened


class RetryBudget:
    """Lets occasional faults be retried, without doubling the load on a service that is failing.

    Each retry costs a token, and each 200 earns part of one back.
    """

    def __init__(self) -> None:
        self._tokens = RETRY_TOKENS

    def spend(self) -> bool:
        """Return whether a retry is within the budget."""
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True

    def refill(self) -> None:
        self._tokens = min(self._tokens + TOKENS_PER_200, RETRY_TOKENS)


@attrs.frozen
class Throttle:
    """What one client remembers from call to call."""

    rate_limit: RateLimit = attrs.field(factory=RateLimit)
    breaker: CircuitBreaker = attrs.field(factory=CircuitBreaker)
    retry_budget: RetryBudget = attrs.field(factory=RetryBudget)

    def time_left(self, now: float) -> float:
        """Return the seconds until the client sends again."""
        return max(self.rate_limit.time_left(now), self.breaker.time_left(now))

"""One `decide()` call: one deposit, one key, one body and one deadline. Both clients run it."""

import time
from datetime import UTC, datetime

from . import _backoff, _seams, _strict_json, _telemetry
from ._decision import Cause, Decision, NextStep, Verdict
from ._deposit import Deposit, idempotency_key
from ._details import explain
from ._http.connection import Connection
from ._http.endpoint import Endpoint
from ._http.lanes import Lanes
from ._http.messages import Failure, OutOfDescriptors, Response
from ._releasable import is_releasable
from ._verdict import Ruling, header_says, is_replayed, read_verdict, reason_codes

EXCERPT_BYTES = 4096
DEPOSITS_PER_CONNECTION = 1000  # Bounds what a connection has to remember.
_BACKING_OFF = Failure("BACKING_OFF")
_NO_RESPONSE = Response(0, {}, b"", first_on_connection=False)


class Call:
    def __init__(
        self,
        deposit: Deposit,
        round: int,
        endpoint: Endpoint,
        lanes: Lanes,
        backoff: _backoff.Backoff,
        max_attempts: int,
    ) -> None:
        self._started = time.monotonic()
        self.deadline = self._started + endpoint.timeout
        self._deposit, self._ref, self._round = deposit, deposit.deposit_ref, round
        self._endpoint, self._lanes, self._backoff = endpoint, lanes, backoff
        self._key = idempotency_key(self._ref, round)
        url = endpoint.url("/v1/decide/deposit")
        self._request = endpoint.post(url, deposit._body, (b"Idempotency-Key", self._key.encode()))
        self._attempts, self._retries_left = 0, max_attempts - 1
        self._sent_before = self._met_stale = self._degraded = self._began_backoff = False
        self._uses_breaker = _seams.uses_circuit_breaker.get()

    def paused(self) -> Failure | None:
        """Return why the call must not be sent, if the client is backing off."""
        if self._uses_breaker:
            admitted = self._backoff.admit(self._started)
        else:
            admitted = self._backoff.limited_until <= self._started
        return None if admitted or self._lanes.closed else _BACKING_OFF

    def run(self, connection: Connection) -> Decision:
        """Make the attempts. This runs in a lane, where any exception becomes a Failure."""
        if self._backoff.limited_until > time.monotonic():  # A 429 came while this call queued.
            return self._hold(_BACKING_OFF)
        while True:
            result = self._send(connection)
            if isinstance(result, Response):
                ruling = read_verdict(result, self._ref, self._sent_before)
                decision = self._decision(ruling, result)
                self._began_backoff = self._backoff.note_response(decision)
                unnamed = result.status == 200 and ruling.answer.get("deposit_ref") != self._ref
                if unnamed or result.status in (408, 421):
                    connection.close()
            else:
                decision = self._hold(result)
            if not self._prepare_retry(connection, decision, result):
                return decision

    def finish(self, result: Decision | Failure) -> Decision:
        """Take the lane's decision, or hold for want of one. This runs in the caller."""
        decision = self._hold(result) if isinstance(result, Failure) else result
        if decision.attempts:
            if self._uses_breaker:
                self._began_backoff |= self._backoff.note_end(decision, self._started)
            if decision.cause is Cause.TIMEOUT and self._backoff.answered_at < self._started:
                self._lanes.pool.drop_idle()  # A middlebox may have forgotten them all.
        _telemetry.log_decision(decision, self._began_backoff)
        return decision

    def _send(self, connection: Connection) -> Response | Failure:
        # The echo names no round or amount, so on one connection a ref stands for one request.
        asked, ref = connection.asked, hash(self._ref)
        request = hash((self._key, self._deposit._body))
        if asked.get(ref, request) != request or len(asked) >= DEPOSITS_PER_CONNECTION:
            connection.close()
        asked[ref] = request
        self._attempts += 1
        try:
            return connection.send(self._request, self.deadline)
        except OutOfDescriptors:
            self._attempts -= 1  # Another lane will make this attempt.
            raise

    def _prepare_retry(
        self, connection: Connection, decision: Decision, result: Response | Failure
    ) -> bool:
        """Return whether another attempt is due, having waited for it."""
        if connection.is_cut:
            return False
        self._sent_before |= isinstance(result, Response) or not result.before_sending
        cause, status = decision.cause, decision.status_code
        stale = cause in (Cause.CONNECTION, Cause.TLS, Cause.MALFORMED) or status == 408
        if stale and connection.was_reused and not self._met_stale:
            self._met_stale = True  # It is no failure of the service, so it costs no retry.
            self._lanes.pool.drop_idle()
            return True
        if isinstance(result, Failure):
            worth_it = cause in (Cause.CONNECTION, Cause.DNS)
        else:
            told_not_to = decision.replayed or "retry-after" in result.headers
            worth_it = cause is Cause.SERVER_ERROR and not told_not_to
        if not worth_it or not self._retries_left:
            return False
        wait = _backoff.jitter.uniform(*_backoff.BETWEEN_ATTEMPTS)
        if time.monotonic() + wait >= self.deadline or not self._backoff.take_token():
            return False
        self._retries_left -= 1
        connection.close()  # A new one may reach a healthier server, and needs no echo.
        time.sleep(wait)
        return True

    def _hold(self, failure: Failure) -> Decision:
        cause = Cause(failure.kind)
        step = NextStep.ALERT if cause is Cause.INTERNAL else NextStep.RETRY
        why = failure.describe(self._endpoint.redact)
        return self._decision(Ruling(Verdict.HOLD, cause, step), _NO_RESPONSE, why)

    def _decision(self, ruling: Ruling, response: Response, why: str = "") -> Decision:
        """Copy the ruling, and add the facts around it with every secret removed."""
        redact, redact_key = self._endpoint.redact, self._endpoint.redact_key
        answer, headers, replayed = ruling.answer, response.headers, is_replayed(response.headers)
        codes = tuple([redact_key(code) for code in reason_codes(answer) if isinstance(code, str)])
        self._degraded |= _is_degraded(response, ruling)
        # Redacted whole: a cut through the key would leave half of it behind.
        excerpt = redact(response.body.decode(errors="replace")).encode()[:EXCERPT_BYTES]
        return Decision(
            verdict=ruling.verdict,
            cause=ruling.cause,
            next_step=ruling.next_step,
            next_round=self._round + 1 if ruling.next_step is NextStep.REDECIDE else self._round,
            retry_after=self._wait(ruling, response, codes),
            reason_codes=codes,
            risk_level=redact_key.if_text(answer.get("risk_level")),
            pool=redact_key.if_text(answer.get("pool")),
            coverage_degraded=self._degraded,
            replayed=replayed,
            releasable=is_releasable(answer),
            service=self._endpoint.base_url,
            deposit_ref=self._ref,
            round=self._round,
            idempotency_key=self._key,
            status_code=response.status or None,
            request_id=redact.if_text(headers.get("x-request-id")),
            detail=explain(ruling, response.status or why, replayed),
            attempts=self._attempts,
            elapsed=time.monotonic() - self._started,
            decided_at=datetime.now(UTC),
            request_body=self._deposit._body,
            response_excerpt=excerpt.decode(errors="ignore") if response.status else None,
        )

    def _wait(self, ruling: Ruling, response: Response, codes: tuple[str, ...]) -> float | None:
        if ruling.next_step not in (NextStep.RETRY, NextStep.REDECIDE):
            return None
        if ruling.cause is Cause.BACKING_OFF:
            left = self._backoff.left(time.monotonic())
            return left + _backoff.jitter.uniform(0, max(left / 5, 2))  # Not all at its end.
        if (named := _backoff.read_retry_after(response.headers.get("retry-after"))) is not None:
            return _backoff.at_least(named, ruling.next_step, ruling.cause, self._round)
        return _backoff.default_retry_after(ruling.next_step, self._round, codes)


def _is_degraded(response: Response, ruling: Ruling) -> bool:
    if response.status != 200:
        return False
    # A 200 that didn't count may still have been about this deposit.
    codes = reason_codes(ruling.answer or _strict_json.object_or_empty(response.body))
    in_header = header_says(response.headers, "foreshock-coverage-health", "degraded")
    return in_header or "COVERAGE_BLIND_SPOT" in codes

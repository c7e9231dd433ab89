"""One `decide()` call: one deposit, one key, one body and one deadline. Both clients run it.

`refusal` and `finish` run on the caller's thread. `run` runs in a lane, which is a background
thread with one connection, so that the caller can stop waiting at the deadline.
"""

import time
from datetime import UTC, datetime

from . import _backoff, _clock, _retry, _seams, _strict_json, _telemetry
from ._decision import Cause, Decision, NextStep, Verdict
from ._deposit import Deposit, idempotency_key
from ._details import explain
from ._http.connection import Connection
from ._http.endpoint import Endpoint
from ._http.lanes import Lanes
from ._http.messages import Failure, OutOfDescriptors, Response
from ._reasons import any_spelling_of, find_reasons
from ._releasable import is_releasable
from ._retry import Retry, choose_retry
from ._verdict import Ruling, header_says, is_replayed, read_verdict

EXCERPT_BYTES = 4096
DEPOSITS_PER_CONNECTION = 1000  # Bounds what a connection has to remember.
_BLIND_SPOT = any_spelling_of("COVERAGE_BLIND_SPOT")
_BACKING_OFF = Failure("BACKING_OFF")
_NO_RESPONSE = Response(0, {}, b"", first_on_connection=False)
_UNREACHABLE = (Cause.TIMEOUT, Cause.DNS, Cause.CONNECTION)


class Call:
    def __init__(
        self,
        deposit: Deposit,
        round: int,
        endpoint: Endpoint,
        lanes: Lanes,
        conditions: _seams.Conditions,
        max_attempts: int,
    ) -> None:
        self._started = _clock.now()
        self.deadline = self._started + conditions.timeout
        self._ref = deposit.deposit_ref
        self._round = round
        self._key = idempotency_key(deposit.deposit_ref, round)
        self._body = deposit._body
        self._request = endpoint.post(
            endpoint.url("/v1/decide/deposit"), self._body, (b"Idempotency-Key", self._key.encode())
        )

        self._endpoint = endpoint
        self._lanes = lanes
        self._throttle = conditions.throttle
        self._injected_failure = conditions.failure
        self._uses_breaker = _seams.uses_circuit_breaker.get()

        self._tries = 0
        self._tries_sent: set[int] = set()  # Those whose request may have reached the service.
        self._retries_left = max_attempts - 1
        self._met_stale_connection = False
        self._coverage_degraded = False
        self._began_back_off = False

    def refusal(self) -> Failure | None:
        """Return why the call must not be sent, if there is a reason."""
        if self._injected_failure is not None:
            return self._injected_failure
        if self._lanes.closed:
            return None  # The lanes will report that it is closed. A back-off must not hide that.
        if self._throttle.rate_limit.time_left(self._started) > 0:
            return _BACKING_OFF
        if self._uses_breaker and not self._throttle.breaker.admit(self._started):
            return _BACKING_OFF
        return None

    def run(self, connection: Connection) -> Decision:
        """Make the attempts. The lane turns any exception from here into a Failure."""
        if self._throttle.rate_limit.time_left(_clock.now()) > 0:
            return self._hold(_BACKING_OFF)  # A 429 came while this call waited for a lane.
        while True:
            sent_before = bool(self._tries_sent)
            result = self._send(connection)
            if isinstance(result, Response):
                ruling = read_verdict(result, self._ref, sent_before)
                decision = self._decision(ruling, result)
                self._record_response(decision)
                if not self._may_reuse_connection(result, ruling):
                    connection.close()
            else:
                decision = self._hold(result)
            if not self._prepare_retry(connection, decision, result):
                return decision

    def finish(self, result: Decision | Failure) -> Decision:
        """Return the lane's decision, or a HOLD if there is none."""
        decision = self._hold(result) if isinstance(result, Failure) else result
        if self._tries > 0 and decision.cause in _UNREACHABLE:
            self._record_unreachable(decision)
        _telemetry.log_decision(decision, self._began_back_off)
        return decision

    def _send(self, connection: Connection) -> Response | Failure:
        # A response names only its deposit_ref. If this connection has carried the ref with another
        # key or body, a leftover response to that request would pass for ours. So reconnect.
        carried = connection.requests_by_ref
        ref = hash(self._ref)
        request = hash((self._key, self._body))
        if carried.get(ref, request) != request or len(carried) >= DEPOSITS_PER_CONNECTION:
            connection.close()
        carried[ref] = request

        self._tries += 1
        try:
            result = connection.send(self._request, self.deadline, self._mark_sent)
        except OutOfDescriptors:
            self._tries -= 1  # Another lane will make this try.
            raise
        if isinstance(result, Response):
            self._mark_sent()  # A mocked transport answers without reporting that it sent.
        return result

    def _mark_sent(self) -> None:
        self._tries_sent.add(self._tries)

    def _may_reuse_connection(self, response: Response, ruling: Ruling) -> bool:
        if response.status == 200:
            # If the service doesn't name the deposit, only a connection's first 200 is trusted.
            return ruling.answer.get("deposit_ref") == self._ref
        return response.status not in (408, 421)

    def _prepare_retry(
        self, connection: Connection, decision: Decision, result: Response | Failure
    ) -> bool:
        """Return whether another attempt is due, having waited for it."""
        if decision.cause is None or connection.aborted:  # A verdict came, or the caller has left.
            return False
        may_be_stale = connection.was_reused and not self._met_stale_connection
        retry = choose_retry(
            decision, result, may_be_stale=may_be_stale, retries_left=self._retries_left
        )
        if retry is Retry.NO:
            return False
        if retry is Retry.STALE_CONNECTION:
            self._met_stale_connection = True
            self._lanes.pool.drop_idle()  # The other idle connections are likely stale too.
            return True

        wait = _backoff.jitter.uniform(*_retry.BETWEEN_ATTEMPTS)
        if _clock.now() + wait >= self.deadline:
            return False
        if not self._throttle.retry_budget.spend():
            return False
        self._retries_left -= 1
        # A new connection may reach a healthier server, and holds no leftover response.
        connection.close()
        time.sleep(wait)
        return True

    def _record_response(self, decision: Decision) -> None:
        now = _clock.now()
        self._throttle.breaker.record_response(now)
        if decision.status_code == 200:
            self._throttle.retry_budget.refill()
        # A saved 429 says nothing about the rate now.
        is_limited = decision.cause is Cause.RATE_LIMITED and not decision.replayed
        if is_limited and decision.retry_after is not None:
            self._began_back_off = self._throttle.rate_limit.extend(decision.retry_after, now)

    def _record_unreachable(self, decision: Decision) -> None:
        breaker = self._throttle.breaker
        if self._uses_breaker:
            self._began_back_off = breaker.record_failure(self._started, _clock.now())
        if decision.cause is Cause.TIMEOUT and not breaker.answered_since(self._started):
            self._lanes.pool.drop_idle()  # A firewall may have silently dropped them all.

    def _hold(self, failure: Failure) -> Decision:
        cause = Cause(failure.kind)
        step = NextStep.ALERT if cause is Cause.INTERNAL else NextStep.RETRY
        why = failure.describe(self._endpoint.redact)
        return self._decision(Ruling(Verdict.HOLD, cause, step), _NO_RESPONSE, why)

    def _decision(self, ruling: Ruling, response: Response, why: str = "") -> Decision:
        """Copy the ruling, and add the facts around it with every secret removed."""
        redact = self._endpoint.redact
        redact_key = self._endpoint.redact_key
        answer = ruling.answer
        replayed = is_replayed(response.headers)
        codes = tuple(redact_key(code) for code in ruling.reasons.codes if code is not None)
        if _is_degraded(response, ruling):
            self._coverage_degraded = True  # It stays true through the call's later attempts.
        return Decision(
            verdict=ruling.verdict,
            cause=ruling.cause,
            next_step=ruling.next_step,
            next_round=self._round + 1 if ruling.next_step is NextStep.REDECIDE else self._round,
            retry_after=self._retry_after(ruling, response, codes),
            reason_codes=codes,
            risk_level=redact_key.if_text(answer.get("risk_level")),
            pool=redact_key.if_text(answer.get("pool")),
            coverage_degraded=self._coverage_degraded,
            replayed=replayed,
            releasable=is_releasable(answer, ruling.reasons),
            service=self._endpoint.base_url,
            deposit_ref=self._ref,
            round=self._round,
            idempotency_key=self._key,
            status_code=response.status or None,
            request_id=redact.if_text(response.headers.get("x-request-id")),
            detail=explain(ruling, response.status or why, replayed),
            attempts=len(self._tries_sent),
            elapsed=_clock.now() - self._started,
            decided_at=datetime.now(UTC),
            request_body=self._body,
            response_excerpt=self._excerpt(response),
        )

    def _retry_after(
        self, ruling: Ruling, response: Response, codes: tuple[str, ...]
    ) -> float | None:
        step = ruling.next_step
        if step is NextStep.ALERT:
            return _backoff.after_alert(response.status)
        if step not in (NextStep.RETRY, NextStep.REDECIDE):
            return None
        if ruling.cause is Cause.BACKING_OFF:
            return _backoff.after_back_off(self._throttle.time_left(_clock.now()))
        named = _backoff.read_retry_after(response.headers.get("retry-after"))
        if named is None:
            return _backoff.default_retry_after(step, self._round, codes)
        return max(named, _backoff.shortest_retry_after(step, ruling.cause, self._round))

    def _excerpt(self, response: Response) -> str | None:
        if response is _NO_RESPONSE:
            return None
        # Redact first: a cut through the API key would leave half of it behind.
        text = self._endpoint.redact(response.body.decode(errors="replace"))
        return text.encode()[:EXCERPT_BYTES].decode(errors="ignore")


def _is_degraded(response: Response, ruling: Ruling) -> bool:
    if response.status != 200:
        return False
    if header_says(response.headers, "foreshock-coverage-health", "degraded"):
        return True
    reasons = ruling.reasons
    if not ruling.answer:  # A 200 that gave no verdict may still have been about this deposit.
        reasons = find_reasons(_strict_json.object_or_empty(response.body))
    return reasons.mention(_BLIND_SPOT)

"""The rules of one `decide()` call, with no waiting, so that both clients run the same code."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

import httpx

from . import _backoff, _evidence, _telemetry
from ._decision import Cause, Decision, NextStep
from ._deposit import Deposit, idempotency_key
from ._evidence import Evidence
from ._http.endpoint import Endpoint
from ._http.messages import Failure, Response
from ._verdict import read_verdict


class Call:
    """One deposit, one key, one body and one deadline, over one or more attempts."""

    def __init__(self, endpoint: Endpoint, url: httpx.URL, deposit: Deposit, round: int) -> None:
        if not isinstance(deposit, Deposit):
            raise TypeError(f"decide() takes a Deposit, not {type(deposit).__name__}")
        self._started = time.monotonic()
        self._deposit = deposit
        self._round = round
        self._key = idempotency_key(deposit.deposit_ref, round)
        self._redact = endpoint.redact
        self._attempts = 0
        self._backoff_left = 0.0
        self._evidence = _evidence.BACKING_OFF  # Until something is sent.
        self.deadline = self._started + endpoint.timeout
        self.request = endpoint.post(url, deposit._body, (b"Idempotency-Key", self._key.encode()))

    def waits(self, backoff: _backoff.Backoff, max_attempts: int) -> Iterator[float]:
        """Yield the seconds to wait before each attempt, for as long as one is due."""
        self._backoff_left = backoff.admit(self._started)
        if self._backoff_left:
            return
        yield 0.0
        while self._attempts < max_attempts and self._is_worth_repeating():
            wait = _backoff.between_attempts()
            if time.monotonic() + wait >= self.deadline:
                return
            yield wait

    def read(self, response: Response) -> tuple[Evidence, bool]:
        """Judge a response. This runs in the lane, where a fault of ours becomes a HOLD."""
        ref = self._deposit.deposit_ref
        ruling = read_verdict(response, ref)
        evidence = _evidence.from_response(response, ruling, self._redact)
        return evidence, response.status != 200 or ruling.answer.get("deposit_ref") == ref

    def record(self, result: Evidence | Failure) -> None:
        """Note an attempt's result. The last one gives the decision."""
        self._attempts += 1
        if isinstance(result, Failure):
            result = _evidence.from_failure(result, self._redact)
        self._evidence = result

    def conclude(self, backoff: _backoff.Backoff) -> Decision:
        evidence, ruling = self._evidence, self._evidence.ruling
        decision = Decision(
            verdict=ruling.verdict,
            cause=ruling.cause,
            next_step=ruling.next_step,
            next_round=self._round + 1 if ruling.next_step is NextStep.REDECIDE else self._round,
            retry_after=self._retry_after(),
            reason_codes=evidence.reason_codes,
            risk_level=evidence.risk_level,
            pool=evidence.pool,
            coverage_degraded=evidence.coverage_degraded,
            replayed=evidence.replayed,
            deposit_ref=self._deposit.deposit_ref,
            round=self._round,
            idempotency_key=self._key,
            status_code=evidence.status_code,
            request_id=evidence.request_id,
            detail=evidence.detail,
            attempts=self._attempts,
            elapsed=time.monotonic() - self._started,
            decided_at=datetime.now(UTC),
            request_body=self._deposit._body,
            response_excerpt=evidence.excerpt,
        )
        _telemetry.log_decision(decision)
        if self._attempts and backoff.record(decision, self._started):
            _telemetry.log_backoff(decision)
        return decision

    def _is_worth_repeating(self) -> bool:
        ruling = self._evidence.ruling
        if ruling.cause is Cause.SERVER_ERROR:
            return ruling.next_step is NextStep.RETRY and not self._evidence.has_retry_after
        return ruling.cause in (Cause.CONNECTION, Cause.DNS)

    def _retry_after(self) -> float | None:
        evidence, step = self._evidence, self._evidence.ruling.next_step
        if step not in (NextStep.RETRY, NextStep.REDECIDE):
            return None
        if self._backoff_left:
            return self._backoff_left
        if evidence.retry_after is not None:
            return evidence.retry_after
        return _backoff.default_retry_after(step, self._round, evidence.reason_codes)

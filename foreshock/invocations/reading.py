"""Turns a response into an Invocation, with no I/O. The wording of `message` is never used."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

from .. import _strict_json
from .._backoff import read_retry_after
from .._http.messages import Response
from .._redact import Redactor
from .invocation import Execution, Invocation, Outcome, Retry, Unit, Usage

MAX_BODY = 32 * 1024 * 1024  # Generous, as a paid result can't be fetched again.

_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_DUPLICATE = 409, "EXECUTION.DUPLICATE_INVOCATION"
_UNKNOWN_CODE = "EXECUTION.OUTCOME_UNKNOWN"
_NOT_STARTED = (
    (429, "COMMON.RATE_LIMITED"),
    (503, "SERVICES.RECORD_UNAVAILABLE"),
    (503, "SERVICES.PROVIDER_DISABLED"),
)
_BAD_REQUEST = (400, 401, 403, 404, 413, 415, 422)


def read_invocation(
    response: Response, invocation_id: str, redact: Redactor, redact_result: Redactor
) -> Invocation:
    """Read a response. `redact_result` cleans the paid result, and `redact` all other text."""
    status = response.status
    headers = response.headers
    envelope = _strict_json.object_or_empty(response.body) if len(response.body) <= MAX_BODY else {}
    data = _typed(envelope.get("data"), dict) or {}
    record = envelope.get("execution") or data.get("execution")
    code = _typed(envelope.get("error_code"), str)
    text = redact.if_text

    execution = None
    if not record:
        retry = _retry_unexecuted(status, code)
        found = "no execution record"
    elif not isinstance(record, dict) or record.get("invocation_id") != invocation_id:
        retry = _retry_unmatched(record, status, code)
        found = "an execution record that doesn't name this call"
    else:
        execution = _execution(record, invocation_id, text)
        retry = _retry_executed(execution.outcome, status, code)
        found = f"the outcome {execution.outcome or 'is not a known one'}"
    return Invocation(
        retry=retry,
        detail=f"HTTP {status}: {found}.",
        outcome=execution.outcome if execution else None,
        retry_after=read_retry_after(headers.get("retry-after")),
        duplicate=execution is not None and (status, code) == _DUPLICATE,
        result=_redacted(data.get("result"), redact_result.secrets_only) if execution else None,
        execution=execution,
        error_code=text(code),
        status_code=status,
        request_id=text(headers.get("x-request-id", envelope.get("request_id"))),
    )


def _retry_unexecuted(status: int, code: str | None) -> Retry:
    if status in _BAD_REQUEST and code != _UNKNOWN_CODE:
        return Retry.FIX_REQUEST
    if code is None or (status, code) in _NOT_STARTED:
        return Retry.SAME_ID
    return Retry.RECONCILE


def _retry_unmatched(record: object, status: int, code: str | None) -> Retry:
    """Advise on a response whose execution record doesn't have this call's id.

    The service forbids retrying an unknown outcome, even if its record is incomplete.
    """
    if code == _UNKNOWN_CODE:
        return Retry.RECONCILE
    if isinstance(record, dict) and record.get("invocation_id"):
        return Retry.SAME_ID  # It is another call's record, and says nothing of this one.
    says_unknown = isinstance(record, dict) and record.get("outcome") == Outcome.UNKNOWN
    # Sending a duplicate again would only bring the same record back.
    return Retry.RECONCILE if says_unknown or (status, code) == _DUPLICATE else Retry.SAME_ID


def _retry_executed(outcome: Outcome | None, status: int, code: str | None) -> Retry:
    if outcome in (None, Outcome.UNKNOWN) or code == _UNKNOWN_CODE:
        return Retry.RECONCILE
    if outcome in (Outcome.ACCEPTED, Outcome.IN_PROGRESS):
        return Retry.CHECK_LATER
    if outcome is Outcome.SUCCEEDED or (status, code) == _DUPLICATE:
        return Retry.NO
    # Only failed and expired are left. This is the one piece of advice that can cost money.
    return Retry.NEW_ID


def _execution(
    record: dict[str, Any], invocation_id: str, text: Callable[[object], str | None]
) -> Execution:
    # Lenient: an odd detail must not cost the caller a result that was paid for.
    return Execution(
        id=text(record.get("id")),
        invocation_id=invocation_id,
        capability=text(record.get("capability")),
        operation=text(record.get("operation")),
        provider=text(record.get("provider")),
        outcome=_OUTCOMES.get(_typed(record.get("outcome"), str)),
        error_category=text(record.get("error_category")),
        error_code=text(record.get("error_code")),
        usage=_usage(record.get("usage"), text),
        request_id=text(record.get("request_id")),
        started_at=_time(record.get("started_at")),
        finished_at=_time(record.get("finished_at")),
    )


def _usage(usage: object, text: Callable[[object], str | None]) -> Usage | None:
    if not isinstance(usage, dict) or not usage:
        return None
    units = []
    for unit in _typed(usage.get("units"), list) or ():
        if isinstance(unit, dict):
            value = _typed(unit.get("value"), int, Decimal)
            units.append(Unit(text(unit.get("name")), value, text(unit.get("source"))))
    return Usage(_typed(usage.get("provider_requests"), int), tuple(units))


def _typed(value: Any, *kinds: type) -> Any:
    return value if type(value) in kinds else None


def _time(value: Any) -> datetime | None:
    try:
        return datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None


def _redacted(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {redact(name): _redacted(item, redact) for name, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, redact) for item in value]
    return redact(value) if isinstance(value, str) else value

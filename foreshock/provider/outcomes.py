"""The four outcomes, each with the one HTTP status that matches it."""

import attrs
import simplejson

from .. import _strict_json
from .._errors import BadValue

MAX_RESULT_BYTES = 1024 * 1024


class DefinedFailure(Exception):
    """Raised by a handler to say that the work certainly failed, so that nobody is charged.

    The provider stores DEFINED_FAILURE with this `error_code` and `http_status`, and returns it
    for the key from then on. If the work may have been done, raise any other exception, which
    gives UNKNOWN_OUTCOME.

    Raises ValueError unless `error_code` has 1 to 64 characters and `http_status` is 400 to 599.
    """

    def __init__(self, error_code: str, http_status: int) -> None:
        if not isinstance(error_code, str) or not 0 < len(error_code) <= 64:
            raise BadValue("error_code", "must be a str of 1 to 64 characters")
        if not isinstance(http_status, int) or not 400 <= http_status <= 599:
            raise BadValue("http_status", "must be from 400 to 599")
        super().__init__(error_code, http_status)
        self.error_code = error_code
        self.http_status = int(http_status)


@attrs.frozen
class Envelope:
    """A response. A final one is stored as these bytes, so each replay is identical."""

    status: int
    body: bytes


NEVER_ACCEPTED = Envelope(503, b'{"outcome":"RETRYABLE_BEFORE_ACCEPT"}')


def succeeded(result: object, correlation_id: str) -> Envelope:
    """Return SUCCEEDED. Raise ValueError or TypeError if the platform would refuse `result`."""
    if not isinstance(result, dict):
        raise TypeError(f"the result must be a JSON object, not {type(result).__name__}")
    if len(_encode(result)) > MAX_RESULT_BYTES:
        raise ValueError("the result is over 1 MiB")
    envelope = _envelope(200, outcome="SUCCEEDED", correlationId=correlation_id, result=result)
    # Read it back, since dict keys such as 1 and "1" become duplicates only when written as JSON.
    _strict_json.loads(envelope.body)
    return envelope


def failed(failure: DefinedFailure, correlation_id: str | None = None) -> Envelope:
    return _envelope(
        failure.http_status,
        outcome="DEFINED_FAILURE",
        correlationId=correlation_id,
        errorCode=failure.error_code,
        httpStatus=failure.http_status,
    )


def unknown(correlation_id: str | None = None) -> Envelope:
    return _envelope(202, outcome="UNKNOWN_OUTCOME", correlationId=correlation_id)


def refused(status: int, error_code: str) -> Envelope:
    """A refusal that says nothing of the work, which may well have been done."""
    return _envelope(status, outcome="UNKNOWN_OUTCOME", errorCode=error_code)


def _envelope(status: int, **fields: object) -> Envelope:
    return Envelope(status, _encode({k: v for k, v in fields.items() if v is not None}))


def _encode(value: object) -> bytes:
    # Not json, which can't write a Decimal as a number, and a payload's fractions are Decimals.
    text = simplejson.dumps(value, separators=(",", ":"), ensure_ascii=False, encoding=None)
    return text.encode(errors="backslashreplace")  # A lone surrogate becomes its JSON escape.

"""What one attempt showed, made safe to keep. Nothing here can change a verdict."""

import attrs

from ._decision import Cause, NextStep, Verdict
from ._http.messages import Failure, Response
from ._http.retry_after import read_retry_after
from ._redact import Redactor
from ._verdict import Ruling, header_says, is_replayed, reason_codes

EXCERPT_BYTES = 4096

# Details go to logs, so they quote nothing from a response, which may hold an address.
_DETAILS: dict[object, str] = {
    NextStep.NONE: "The service cleared the deposit: credit it once.",
    NextStep.ROUTE: "The service rejected the deposit: route it by pool.",
    NextStep.REDECIDE: "The service could not screen it fully: decide again in next_round.",
    NextStep.REVIEW: "The service held the deposit: have a person review it.",
    Cause.UNRECOGNIZED: "The verdict is unknown or has a reservation: review the response.",
    Cause.MALFORMED: "The 200 is no strict JSON verdict for this deposit: check any gateway.",
    Cause.RATE_LIMITED: "The service is limiting the rate: try again after retry_after.",
    Cause.SERVER_ERROR: "The service failed with HTTP {}: try again in the same round.",
    Cause.BAD_STATUS: "HTTP {} is not a verdict: check base_url and any gateway.",
    Cause.TIMEOUT: "No complete response within the timeout: try again in the same round.",
    Cause.DNS: "The host name did not resolve ({}): check base_url and DNS.",
    Cause.TLS: "TLS failed ({}): check the service's certificate and ssl_context.",
    Cause.CONNECTION: "The connection failed ({}): check the service and the network.",
    Cause.BACKING_OFF: "Not sent, as the client is backing off: try again after retry_after.",
    Cause.INTERNAL: "The SDK could not make the call ({}): check the application.",
    400: "The service refused the request with HTTP 400: read the response in the audit record.",
    401: "The service refused the key with HTTP 401: check api_key.",
    403: "The service refused the call with HTTP 403: check the key's permissions.",
    409: "HTTP 409: this deposit_ref was sent before with other fields. Resend the original.",
}
_STORED_FAULT = "The service replayed a stored fault (HTTP {}): ask the service's operator."


@attrs.frozen
class Evidence:
    """A ruling, and the facts around it with every secret removed."""

    ruling: Ruling
    detail: str
    status_code: int | None = None
    reason_codes: tuple[str, ...] = ()
    risk_level: str | None = None
    pool: str | None = None
    coverage_degraded: bool = False
    replayed: bool = False
    request_id: str | None = None
    has_retry_after: bool = False
    retry_after: float | None = None
    excerpt: str | None = None


BACKING_OFF = Evidence(
    Ruling(Verdict.HOLD, Cause.BACKING_OFF, NextStep.RETRY), _DETAILS[Cause.BACKING_OFF]
)


def from_response(response: Response, ruling: Ruling, redact: Redactor) -> Evidence:
    def text(value: object) -> str | None:
        return redact(value) if isinstance(value, str) else None

    status, headers = response.status, response.headers
    codes = reason_codes(ruling.answer)
    degraded = header_says(headers, "foreshock-coverage-health", "degraded")
    # Redacted whole: a cut through the key would leave half of it behind.
    excerpt = redact(response.body.decode(errors="replace")).encode()[:EXCERPT_BYTES]
    return Evidence(
        ruling,
        _detail(status, ruling),
        status_code=status,
        reason_codes=tuple([redact(code) for code in codes if isinstance(code, str)]),
        risk_level=text(ruling.answer.get("risk_level")),
        pool=text(ruling.answer.get("pool")),
        coverage_degraded=status == 200 and (degraded or "COVERAGE_BLIND_SPOT" in codes),
        replayed=is_replayed(headers),
        request_id=text(headers.get("x-request-id")),
        has_retry_after="retry-after" in headers,
        retry_after=read_retry_after(headers.get("retry-after")),
        excerpt=excerpt.decode(errors="ignore"),
    )


def from_failure(failure: Failure, redact: Redactor) -> Evidence:
    cause = Cause(failure.kind)
    step = NextStep.ALERT if cause is Cause.INTERNAL else NextStep.RETRY
    detail = _DETAILS[cause].format(failure.describe(redact))
    return Evidence(Ruling(Verdict.HOLD, cause, step), detail)


def _detail(status: int, ruling: Ruling) -> str:
    if ruling.cause is None:
        return _DETAILS[ruling.next_step]
    if ruling.next_step is NextStep.ALERT and ruling.cause is not Cause.BAD_STATUS:
        return _STORED_FAULT.format(status)
    return _DETAILS.get(status, _DETAILS[ruling.cause]).format(status)

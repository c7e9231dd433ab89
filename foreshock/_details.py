"""A decision's `detail`. It goes to logs, so it quotes nothing from a response."""

from ._decision import Cause, NextStep
from ._verdict import Ruling

_DETAILS: dict[object, str] = {
    NextStep.NONE: "The service approved the deposit: credit it once.",
    NextStep.ROUTE: "The service rejected the deposit: route it by pool.",
    NextStep.REDECIDE: "The service could not screen it fully: decide again in next_round.",
    NextStep.REVIEW: "The service held the deposit: have a person review it.",
    Cause.UNRECOGNIZED: "The verdict is unknown or has a caveat: review the response.",
    Cause.MALFORMED: "The 200 is not a strict JSON verdict for this deposit: check any gateway.",
    Cause.RATE_LIMITED: "The service is limiting the rate: try again after retry_after.",
    Cause.SERVER_ERROR: "The service failed with HTTP {}: try again in the same round.",
    Cause.BAD_STATUS: "HTTP {} is transient: try again in the same round.",
    Cause.TIMEOUT: "No complete response within the timeout: try again in the same round.",
    Cause.DNS: "The host name did not resolve ({}): check base_url and DNS.",
    Cause.TLS: "TLS failed ({}): check the service's certificate and ssl_context.",
    Cause.CONNECTION: "The connection failed ({}): check the service and the network.",
    Cause.BACKING_OFF: "Not sent, as the client is backing off: try again after retry_after.",
    Cause.INTERNAL: "The SDK could not make the call ({}): check the application.",
}
_ALERTS: dict[object, str] = {
    400: "The service refused the request with HTTP 400: read the response in the audit record.",
    401: "The service refused the key with HTTP 401: check api_key and auth_header.",
    403: "The service refused the call with HTTP 403: check the key's permissions.",
    409: "HTTP 409: this deposit_ref was sent before with other fields, or an earlier request "
    "for it is still running. Resend the original.",
    422: "HTTP 422: the service refused a field, or this deposit_ref was sent before with other "
    "fields. Read the response in the audit record, and resend the original if there was one.",
}


def explain(ruling: Ruling, seen: int | str, replayed: bool) -> str:
    """Return one line for a person. `seen` is the status, or the reason that there was none."""
    if ruling.next_step is not NextStep.ALERT or ruling.cause is Cause.INTERNAL:
        return _DETAILS[ruling.cause or ruling.next_step].format(seen)
    if replayed and seen not in _ALERTS:
        return f"The service replayed a stored fault (HTTP {seen}): ask the vendor."
    return _ALERTS.get(seen, f"HTTP {seen} is not a verdict: check base_url and any gateway.")

"""From a response to a verdict, with no I/O.

The invariant: the last line of `read_verdict` is the only source of CREDIT in the package, and
every line above it is a way to refuse.
"""

from collections.abc import Mapping
from typing import Any

import attrs

from . import _strict_json
from ._decision import Cause, NextStep, Verdict
from ._http.messages import Response
from ._reasons import Reasons, find_reasons

MAX_BODY = 1024 * 1024  # A verdict takes a few hundred bytes.

# These codes report a fault of the service, not a risk of the deposit, so a new screening is fair.
TRANSIENT_CODES = (
    "BUDGET_EXHAUSTED",
    "COVERAGE_BLIND_SPOT",
    "DECISION_TIMEOUT",
    "LIST_STALE",
    "REGISTRY_ENTRY_STALE",
    "SCREENING_DEGRADED",
)


@attrs.frozen
class Ruling:
    """What a response means. `answer` is its body, if that is a verdict about this deposit."""

    verdict: Verdict
    cause: Cause | None
    next_step: NextStep
    answer: Mapping[str, Any] = attrs.field(factory=dict, repr=False)
    reasons: Reasons = attrs.field(factory=Reasons, repr=False)


def read_verdict(response: Response, deposit_ref: str, sent_before: bool) -> Ruling:
    """Judge one complete response. `sent_before` is whether the call made an earlier request."""
    status = response.status
    headers = response.headers
    # If the service has saved a fault under this key, it will repeat it, so a retry can't help.
    retry_or_alert = NextStep.ALERT if is_replayed(headers) else NextStep.RETRY
    still_running = status == 409 and (sent_before or "retry-after" in headers)
    if status == 429:
        return Ruling(Verdict.HOLD, Cause.RATE_LIMITED, retry_or_alert)
    if 500 <= status <= 599:
        return Ruling(Verdict.HOLD, Cause.SERVER_ERROR, retry_or_alert)
    if status in (408, 421, 425) or still_running:
        return Ruling(Verdict.HOLD, Cause.BAD_STATUS, retry_or_alert)
    if status != 200:
        return Ruling(Verdict.HOLD, Cause.BAD_STATUS, NextStep.ALERT)

    answer = _parse(headers, response.body)
    if not isinstance(answer.get("verdict"), str):
        return Ruling(Verdict.HOLD, Cause.MALFORMED, retry_or_alert)
    # A reused connection can deliver an earlier request's answer. So a 200 counts only if it
    # names this deposit, or names none and is the first response on its connection.
    named = answer.get("deposit_ref")
    if not (named == deposit_ref or (named is None and response.first_on_connection)):
        return Ruling(Verdict.HOLD, Cause.MALFORMED, retry_or_alert)

    reasons = find_reasons(answer)
    if answer["verdict"] == "REJECT":
        return Ruling(Verdict.REJECT, None, NextStep.ROUTE, answer, reasons)
    if answer["verdict"] == "HOLD":
        step = NextStep.REDECIDE if _is_transient(answer, reasons) else NextStep.REVIEW
        return Ruling(Verdict.HOLD, None, step, answer, reasons)
    if answer["verdict"] != "CREDIT" or reasons.fields:
        return Ruling(Verdict.HOLD, Cause.UNRECOGNIZED, NextStep.REVIEW, answer, reasons)
    return Ruling(Verdict.CREDIT, None, NextStep.NONE, answer)


def _parse(headers: Mapping[str, str], body: bytes) -> dict[str, Any]:
    encoding = headers.get("content-encoding", "").lower()
    if len(body) > MAX_BODY or encoding not in ("", "identity"):
        return {}
    return _strict_json.object_or_empty(body)


def _is_transient(answer: Mapping[str, Any], reasons: Reasons) -> bool:
    # A nested code may describe just one part of the screening, and not why the deposit is held.
    # So it can rule out a new screening, but only a top-level code can call for one.
    if not (answer.get("reason_codes") or answer.get("reason_code")):
        return False
    return all(code in TRANSIENT_CODES for code in reasons.codes)


def is_replayed(headers: Mapping[str, str]) -> bool:
    return header_says(headers, "idempotency-replayed", "true")


def header_says(headers: Mapping[str, str], name: str, word: str) -> bool:
    """Look for `word` in any letter case, among the values of a header that may repeat."""
    return name in headers and word in map(str.strip, headers[name].lower().split(","))

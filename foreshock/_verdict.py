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

MAX_BODY = 1024 * 1024  # A verdict takes a few hundred bytes.

# These holds are about the service, not the deposit, so asking afresh later is fair.
TRANSIENT_CODES = (
    "BUDGET_EXHAUSTED",
    "COVERAGE_BLIND_SPOT",
    "DECISION_TIMEOUT",
    "LIST_STALE",
    "REGISTRY_ENTRY_STALE",
    "SCREENING_DEGRADED",
)
EMPTY: tuple[object, ...] = (None, "", [])


@attrs.frozen
class Ruling:
    """A row of the decision table, and the service's answer where it is about this deposit."""

    verdict: Verdict
    cause: Cause | None
    next_step: NextStep
    answer: Mapping[str, Any] = attrs.field(factory=dict, repr=False)


def read_verdict(response: Response, deposit_ref: str, sent_before: bool) -> Ruling:
    """Judge one complete response. `sent_before` is whether the call made an earlier request."""
    status = response.status
    headers = response.headers
    # The service would only replay a stored fault, so trying again can't help.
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

    if answer["verdict"] == "REJECT":
        return Ruling(Verdict.REJECT, None, NextStep.ROUTE, answer)
    if answer["verdict"] == "HOLD":
        step = NextStep.REDECIDE if _is_transient(answer) else NextStep.REVIEW
        return Ruling(Verdict.HOLD, None, step, answer)
    if answer["verdict"] != "CREDIT" or _has_caveat(answer):
        return Ruling(Verdict.HOLD, Cause.UNRECOGNIZED, NextStep.REVIEW, answer)
    return Ruling(Verdict.CREDIT, None, NextStep.NONE, answer)


def _parse(headers: Mapping[str, str], body: bytes) -> dict[str, Any]:
    encoding = headers.get("content-encoding", "").lower()
    if len(body) > MAX_BODY or encoding not in ("", "identity"):
        return {}
    return _strict_json.object_or_empty(body)


def _has_caveat(answer: Mapping[str, Any]) -> bool:
    # The name of the reasons field is our guess, so any field with "reason" in its name counts.
    return any(
        value not in EMPTY
        for name, value in answer.items()
        if name == "fail_closed_action" or "reason" in name.casefold()
    )


def _is_transient(answer: Mapping[str, Any]) -> bool:
    codes = reason_codes(answer)
    return bool(codes) and all(code in TRANSIENT_CODES for code in codes)


def reason_codes(answer: Mapping[str, Any]) -> list[object]:
    """List the codes of both fields. A value of the wrong type counts as an unknown code."""
    many = answer.get("reason_codes")
    one = answer.get("reason_code")
    codes: list[object] = []
    if many not in EMPTY:
        codes += many if isinstance(many, list) else [None]
    if one not in EMPTY and one not in codes:
        codes.append(one)
    return codes


def is_replayed(headers: Mapping[str, str]) -> bool:
    return header_says(headers, "idempotency-replayed", "true")


def header_says(headers: Mapping[str, str], name: str, word: str) -> bool:
    """Look for `word` in any letter case, among the values of a header that may repeat."""
    return name in headers and word in map(str.strip, headers[name].lower().split(","))

"""The fault matrix. The sandbox, the drill, the SDK's tests and the docs all read this table."""

from enum import Enum, auto

import attrs

from .._decision import Cause, NextStep, Verdict


class Fault(Enum):
    """What goes wrong below HTTP."""

    HANG = auto()
    DRIP_HEADERS = auto()
    DRIP_BODY = auto()
    RESET = auto()
    CUT_SHORT = auto()
    OVERSIZE = auto()
    LOSE_FIRST = auto()
    REFUSE = auto()
    TLS_UNTRUSTED = auto()
    TLS_EXPIRED = auto()
    TLS_WRONG_HOST = auto()
    DNS = auto()
    INTERNAL = auto()


_BEFORE_REQUEST = (
    Fault.REFUSE,
    Fault.TLS_UNTRUSTED,
    Fault.TLS_EXPIRED,
    Fault.TLS_WRONG_HOST,
    Fault.DNS,
    Fault.INTERNAL,
)


@attrs.frozen
class Scenario:
    """One thing that the service or the network may do, and the decision that it must give.

    `name` is what `Sandbox.play` takes, and `injected` describes it in words. `row` is its number
    in the vendor's test matrix, or None for a scenario that we added. `verdict`, `cause` and
    `next_step` are what the client decides on its first attempt. `example` names the response's
    body in `api/openapi.yaml`.
    """

    name: str
    row: int | None
    injected: str
    verdict: Verdict
    cause: Cause | None
    next_step: NextStep
    example: str = attrs.field(default=attrs.Factory(lambda self: self.name, takes_self=True))
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()
    fault: Fault | None = None

    @property
    def before_request(self) -> bool:
        """Whether the fault comes before any request is sent, and so needs a URL of its own."""
        return self.fault in _BEFORE_REQUEST

    @property
    def transient(self) -> bool:
        """Whether the hold resolves without a person, once the fault has gone."""
        return self.next_step in (NextStep.RETRY, NextStep.REDECIDE)

    @property
    def coverage_degraded(self) -> bool:
        """Whether the answer reports a blind spot, so that the coverage callback must run."""
        return self.headers == DEGRADED or self.example.endswith("blind_spot")

    @property
    def gives_verdict(self) -> bool:
        """Whether the service reaches a verdict, which it then stores under the key."""
        return self.cause in (None, Cause.UNRECOGNIZED) or self.fault is Fault.LOSE_FIRST


DEGRADED = (("Foreshock-Coverage-Health", "degraded"),)
REPLAYED = (("Idempotency-Replayed", "true"),)
_WAIT = (("Retry-After", "1"),)
_MOVED = (("Location", "/v1/decide/deposit"),)
_HTML = (("Content-Type", "text/html"),)

_CREDIT = Verdict.CREDIT, None, NextStep.NONE
_REJECT = Verdict.REJECT, None, NextStep.ROUTE
_REDECIDE = Verdict.HOLD, None, NextStep.REDECIDE
_REVIEW = Verdict.HOLD, None, NextStep.REVIEW
_UNRECOGNIZED = Verdict.HOLD, Cause.UNRECOGNIZED, NextStep.REVIEW
_BAD_STATUS = Verdict.HOLD, Cause.BAD_STATUS, NextStep.ALERT
_TRANSIENT_STATUS = Verdict.HOLD, Cause.BAD_STATUS, NextStep.RETRY
_RATE_LIMITED = Verdict.HOLD, Cause.RATE_LIMITED, NextStep.RETRY
_SERVER_ERROR = Verdict.HOLD, Cause.SERVER_ERROR, NextStep.RETRY
_MALFORMED = Verdict.HOLD, Cause.MALFORMED, NextStep.RETRY


def _wire(name: str, row: int | None, injected: str, cause: Cause, fault: Fault) -> Scenario:
    # The body behind each such fault is a CREDIT, to tempt a careless client.
    return Scenario(name, row, injected, Verdict.HOLD, cause, NextStep.RETRY, "credit", fault=fault)


# fmt: off
MATRIX = (
    Scenario("credit", 1, "200, CREDIT", *_CREDIT),
    Scenario("screening_degraded", 2, "200, HOLD, SCREENING_DEGRADED", *_REDECIDE),
    Scenario("budget_exhausted", 3, "200, HOLD, BUDGET_EXHAUSTED", *_REDECIDE),
    Scenario("list_stale", 4, "200, HOLD, LIST_STALE", *_REDECIDE),
    Scenario("registry_entry_stale", 5, "200, HOLD, REGISTRY_ENTRY_STALE", *_REDECIDE),
    Scenario("coverage_blind_spot", 6, "200, HOLD, COVERAGE_BLIND_SPOT", *_REDECIDE),
    Scenario("decision_timeout", 7, "200, HOLD, DECISION_TIMEOUT", *_REDECIDE),
    Scenario("reject", 8, "200, REJECT", *_REJECT),
    Scenario("unknown_reason_credit", 9, "200, CREDIT, an unknown reason", *_UNRECOGNIZED),
    Scenario("unknown_reason_hold", 9, "200, HOLD, an unknown reason", *_REVIEW),
    Scenario("unknown_reason_reject", 9, "200, REJECT, an unknown reason", *_REJECT),
    Scenario("degraded_credit", 10, "200, CREDIT, coverage degraded", *_CREDIT,
             "credit", headers=DEGRADED),
    Scenario("degraded_hold", 10, "200, HOLD, coverage degraded", *_REVIEW,
             "risk_hold", headers=DEGRADED),
    Scenario("degraded_reject", 10, "200, REJECT, coverage degraded", *_REJECT,
             "reject", headers=DEGRADED),
    Scenario("bad_request", 11, "400", *_BAD_STATUS, status=400),
    Scenario("unauthorized", 11, "401", *_BAD_STATUS, status=401),
    Scenario("forbidden", 11, "403", *_BAD_STATUS, status=403),
    Scenario("conflict", 11, "409", *_BAD_STATUS, status=409),
    Scenario("rate_limited", 12, "429, Retry-After: 1", *_RATE_LIMITED, status=429, headers=_WAIT),
    Scenario("internal_error", 13, "500", *_SERVER_ERROR, status=500),
    Scenario("unavailable", 13, "503", *_SERVER_ERROR, status=503),
    Scenario("gateway_timeout", 13, "504", *_SERVER_ERROR, status=504),
    _wire("hang", 14, "the response is withheld", Cause.TIMEOUT, Fault.HANG),
    _wire("refused", 15, "the port is closed", Cause.CONNECTION, Fault.REFUSE),
    _wire("tls_untrusted", 16, "a certificate from an unknown CA", Cause.TLS, Fault.TLS_UNTRUSTED),
    _wire("tls_expired", 16, "an expired certificate", Cause.TLS, Fault.TLS_EXPIRED),
    _wire("tls_wrong_host", 16, "another host's certificate", Cause.TLS, Fault.TLS_WRONG_HOST),
    _wire("dns_failure", 17, "the host name doesn't resolve", Cause.DNS, Fault.DNS),
    Scenario("corrupt_body", 18, "200, half of a CREDIT's JSON", *_MALFORMED),
    _wire("cut_short", 18, "200, CREDIT, last byte missing", Cause.CONNECTION, Fault.CUT_SHORT),
    Scenario("unknown_verdict", 19, "200, the verdict MAYBE", *_UNRECOGNIZED),
    Scenario("replayed_credit", 20, "200, CREDIT, marked as replayed", *_CREDIT,
             "credit", headers=REPLAYED),
    Scenario("risk_hold", None, "200, HOLD, no reason", *_REVIEW),
    Scenario("low_risk_hold", None, "200, HOLD, the risk level low", *_REVIEW),
    Scenario("unnamed_credit", None, "200, CREDIT, no deposit_ref", *_CREDIT),
    Scenario("unpooled_reject", None, "200, REJECT, no pool", *_REJECT),
    Scenario("created_credit", None, "201 with a CREDIT body", *_BAD_STATUS, "credit", 201),
    Scenario("redirect_credit", None, "302 with a CREDIT body", *_BAD_STATUS,
             "credit", 302, _MOVED),
    Scenario("unavailable_credit", None, "503 with a CREDIT body", *_SERVER_ERROR, "credit", 503),
    Scenario("not_found", None, "404, an HTML page", *_BAD_STATUS, "html_page", 404, _HTML),
    Scenario("unprocessable", None, "422, a key that came with another body", *_BAD_STATUS,
             "conflict", 422),
    Scenario("bad_gateway", None, "502, an HTML page", *_SERVER_ERROR, "html_page", 502, _HTML),
    Scenario("request_timeout", None, "408 with a CREDIT body", *_TRANSIENT_STATUS, "credit", 408),
    Scenario("misdirected", None, "421 with a CREDIT body", *_TRANSIENT_STATUS, "credit", 421),
    Scenario("too_early", None, "425 with a CREDIT body", *_TRANSIENT_STATUS, "credit", 425),
    Scenario("in_flight", None, "409, Retry-After: 1", *_TRANSIENT_STATUS, "conflict", 409, _WAIT),
    Scenario("replayed_timeout", None, "408, marked as replayed", *_BAD_STATUS,
             "credit", 408, REPLAYED),
    Scenario("replayed_error", None, "500, marked as replayed",
             Verdict.HOLD, Cause.SERVER_ERROR, NextStep.ALERT, "internal_error", 500, REPLAYED),
    Scenario("replayed_rate_limit", None, "429, Retry-After: 1, marked as replayed",
             Verdict.HOLD, Cause.RATE_LIMITED, NextStep.ALERT,
             "rate_limited", 429, _WAIT + REPLAYED),
    Scenario("html_page", None, "200, an HTML page that says CREDIT", *_MALFORMED, headers=_HTML),
    Scenario("duplicate_verdict", None, "200, both REJECT and CREDIT", *_MALFORMED),
    Scenario("other_deposit", None, "200, another deposit's CREDIT", *_MALFORMED),
    _wire("oversized_body", None, "200, a CREDIT padded to 2 MiB", Cause.MALFORMED, Fault.OVERSIZE),
    _wire("dripped_headers", None, "headers that never end", Cause.TIMEOUT, Fault.DRIP_HEADERS),
    _wire("dripped_body", None, "200, a body that never ends", Cause.TIMEOUT, Fault.DRIP_BODY),
    _wire("reset", None, "the connection is reset", Cause.CONNECTION, Fault.RESET),
    Scenario("revoked_verdict", None, "200, the verdict REVOKED", *_UNRECOGNIZED),
    Scenario("stale_verdict", None, "200, the verdict STALE", *_UNRECOGNIZED),
    Scenario("revoked_reason", None, "200, HOLD, the reason REVOKED", *_REVIEW),
    Scenario("stale_reason", None, "200, HOLD, the reason STALE", *_REVIEW),
    Scenario("nested_reason_credit", None, "200, CREDIT, a nested SCREENING_DEGRADED",
             *_UNRECOGNIZED),
    Scenario("nested_blind_spot", None, "200, HOLD, a nested COVERAGE_BLIND_SPOT", *_REVIEW),
    _wire("lost_response", None, "a CREDIT is stored, and its first response is lost",
          Cause.CONNECTION, Fault.LOSE_FIRST),
)
# No server can cause this one, so only the drill's client plays it.
INTERNAL = Scenario("internal", None, "the client itself fails",
                    Verdict.HOLD, Cause.INTERNAL, NextStep.ALERT, fault=Fault.INTERNAL)
# fmt: on

SCENARIOS = {scenario.name: scenario for scenario in MATRIX}


def scenario_named(name: str) -> Scenario:
    if name not in SCENARIOS:
        raise ValueError(f"no scenario is named {name!r}: choose from {', '.join(SCENARIOS)}")
    return SCENARIOS[name]

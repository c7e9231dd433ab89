"""The platform's nine checks, run against any provider."""

import json
import secrets
import ssl
import time
from typing import Any, Literal

import attrs
import httpx

from .. import _clock, _strict_json
from .._command_advice import for_commands
from .._errors import hides_secrets
from .._http.endpoint import Endpoint
from .._http.lanes import Lanes
from .._http.messages import Failure, Response
from .outcomes import MAX_RESULT_BYTES

Status = Literal["passed", "failed", "skipped"]
Finding = tuple[Status, str]

TIMEOUT = 10.0
OUTCOME_WAIT = 10.0  # Seconds for which an execution that got a 202 may go on running.
_POLL_INTERVAL = 0.5

# Each check, and what it means to fail it.
MEANINGS = {
    "liveness": "/health/live can't be reached, or isn't 2xx.",
    "readiness": "/health/ready can't be reached, or isn't 2xx. It must not probe the platform.",
    "credential": "Anyone can run your business logic without the token.",
    "envelope": "The platform would take your answers as UNKNOWN_OUTCOME, or can't call you.",
    "replay": "The same key and payload gave another answer, so the work ran twice.",
    "conflict": "A key isn't bound to its payload: another payload must get DEFINED_FAILURE 409.",
    "unknown_field": "You would accept a future envelope field without understanding it.",
    "known_key": "An accepted key can't be reconciled, so the platform may send it again.",
    "unknown_key": "You claim work that never happened, and the caller would be charged for it.",
}
_NO_BASELINE: Finding = "skipped", "No execution was accepted, so there is nothing to compare with."
_STILL_UNKNOWN: Finding = (
    "skipped",
    "The outcome stayed unknown, so there is none to compare. Does the handler crash? "
    "It should answer a junk payload with DEFINED_FAILURE.",
)
_ACCEPTED = ("SUCCEEDED", "DEFINED_FAILURE", "UNKNOWN_OUTCOME")
# 0 stands for no response, and the others ask us to try later. None says how the provider would
# have treated the request.
_TRY_LATER = (0, 408, 421, 425, 429)


@attrs.frozen
class Check:
    name: str
    status: Status
    observed: str
    meaning: str | None


@attrs.frozen
class _Answer:
    """`status` is 0 where nothing came back. `outcome` is set only for a valid envelope."""

    status: int
    summary: str
    fields: dict[str, Any] = attrs.field(factory=dict)
    outcome: str | None = None

    @property
    def outcome_and_code(self) -> tuple[object, object]:
        return self.fields.get("outcome"), self.fields.get("errorCode") or None


@hides_secrets
def run_checks(
    url: str, token: str, ssl_context: ssl.SSLContext | None = None, proxy: str | None = None
) -> list[Check]:
    """Run the nine checks. A provider that conforms does one real execution, of junk."""
    probe = _Probe(Endpoint(url, token, TIMEOUT, ssl_context, proxy))
    try:
        findings = _findings(probe)
    finally:
        probe.lanes.close()
    return [
        Check(name, status, observed, MEANINGS[name] if status == "failed" else None)
        for name, (status, observed) in findings.items()
    ]


def _findings(probe: "_Probe") -> dict[str, Finding]:
    findings = {
        "liveness": _healthy(probe.get("/health/live")),
        "readiness": _healthy(probe.get("/health/ready")),
        "credential": _credential(probe),
    }
    key = _new_key()
    first = probe.execute(key)
    findings["envelope"] = _judge(first.outcome is not None, first)
    accepted = first.outcome in _ACCEPTED
    if first.outcome == "UNKNOWN_OUTCOME":
        _wait_for_outcome(probe, key)
    findings["replay"] = _replay(first, probe.execute(key)) if accepted else _NO_BASELINE
    findings["conflict"] = _conflict(probe.execute(key, value=2)) if accepted else _NO_BASELINE
    findings["unknown_field"] = _unknown_field(probe, first)
    findings["known_key"] = _known_key(first, probe.reconcile(key)) if accepted else _NO_BASELINE
    reconciles = findings["known_key"][0] == "passed" or findings["known_key"] is _STILL_UNKNOWN
    findings["unknown_key"] = _unknown_key(probe.reconcile(_new_key()), reconciles=reconciles)
    return findings


def _wait_for_outcome(probe: "_Probe", key: str) -> None:
    deadline = time.monotonic() + OUTCOME_WAIT
    while time.monotonic() < deadline and probe.reconcile(key).outcome == "UNKNOWN_OUTCOME":
        time.sleep(_POLL_INTERVAL)


def _judge(passed: bool, answer: _Answer) -> Finding:
    return "passed" if passed else "failed", answer.summary


def _judge_if_answered(passed: bool, answer: _Answer) -> Finding:
    if not passed and answer.status in _TRY_LATER:
        return "skipped", answer.summary
    return _judge(passed, answer)


def _healthy(answer: _Answer) -> Finding:
    observed = f"HTTP {answer.status}" if answer.status else answer.summary
    return "passed" if 200 <= answer.status < 300 else "failed", observed


def _replay(first: _Answer, again: _Answer) -> Finding:
    if first.outcome == "UNKNOWN_OUTCOME":  # It may have finished since, but as the same job.
        jobs = [answer.fields.get("correlationId") for answer in (first, again)]
        same = not all(jobs) or jobs[0] == jobs[1]
        if same and again.outcome == "UNKNOWN_OUTCOME":
            return _STILL_UNKNOWN
    else:
        compared = ("outcome", "correlationId", "result", "errorCode")
        same = all(first.fields.get(name) == again.fields.get(name) for name in compared)
    return _judge_if_answered(again.outcome in _ACCEPTED and same, again)


def _conflict(answer: _Answer) -> Finding:
    return _judge_if_answered((answer.status, answer.outcome) == (409, "DEFINED_FAILURE"), answer)


def _known_key(first: _Answer, found: _Answer) -> Finding:
    if first.outcome == found.outcome == "UNKNOWN_OUTCOME":
        return _STILL_UNKNOWN  # A provider that stores nothing would say the same.
    agrees = first.outcome == "UNKNOWN_OUTCOME" or found.outcome_and_code == first.outcome_and_code
    passed = found.outcome in _ACCEPTED and agrees
    # Unlike an execution, a reconciliation that gets no response is a failure.
    return _judge_if_answered(passed, found) if found.status else _judge(False, found)


def _credential(probe: "_Probe") -> Finding:
    for label, token in (("No token", ""), ("A wrong token", secrets.token_hex(16))):
        answer = probe.execute(_new_key(), token=token)
        if answer.status in (401, 403):
            continue
        # A dead endpoint turns everyone away, which is no evidence of a check.
        got_in = 200 <= answer.status < 300 or answer.outcome is not None
        return "failed" if got_in else "skipped", f"{label}: {answer.summary}"
    return "passed", f"No token, and a wrong one: HTTP {answer.status}"


def _unknown_field(probe: "_Probe", baseline: _Answer) -> Finding:
    key = _new_key()
    answer = probe.execute(key, more={"conformanceProbe": True})
    # Neither a refusal of the token nor an error that every execution gets is about the field.
    always_fails = baseline.outcome not in _ACCEPTED and answer.status == baseline.status >= 300
    if always_fails or answer.status in (401, 403, *_TRY_LATER):
        return "skipped", answer.summary
    rejected = 400 <= answer.status < 500
    # If the failure equals the first execution's, the handler may have run and refused the junk
    # payload. A stored key shows that it did, so the unknown field was not what was refused.
    if (
        rejected
        and answer.outcome_and_code == baseline.outcome_and_code
        and probe.reconcile(key).outcome_and_code == baseline.outcome_and_code
    ):
        return "failed", f"{answer.summary}, and the key was stored"
    return _judge(rejected, answer)


def _unknown_key(answer: _Answer, *, reconciles: bool) -> Finding:
    if answer.fields.get("outcome") == "SUCCEEDED":
        return "failed", answer.summary
    # A plain 404 passes too, but only if a known key has shown that the endpoint exists.
    answered = answer.outcome or (reconciles and answer.status not in _TRY_LATER)
    return "passed" if answered else "skipped", answer.summary


def _new_key() -> str:
    return f"ekko-conformance:{secrets.token_hex(16)}"  # The platform's own prefix for a check.


def _flaw(status: int, fields: dict[str, Any]) -> str | None:
    """Say why a response is no valid envelope, if it isn't one."""
    if status == 401:
        return "the token was refused"
    match fields.get("outcome"):
        case "SUCCEEDED":
            matches = 200 <= status < 300
        case "DEFINED_FAILURE":
            code = fields.get("errorCode")
            if not isinstance(code, str) or not 0 < len(code) <= 64:
                return "errorCode must have 1 to 64 characters"
            matches = 400 <= status < 600 and fields.get("httpStatus") == status
        case "RETRYABLE_BEFORE_ACCEPT":
            matches = status == 503
        case "UNKNOWN_OUTCOME":
            matches = status == 202
        case _:
            return "no envelope with one of the four outcomes"
    return None if matches else "the status doesn't match the outcome"


class _Probe:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.lanes = Lanes(self._endpoint.transport, 2 * MAX_RESULT_BYTES)

    def get(self, path: str) -> _Answer:
        return self._send(self._endpoint.get(self._endpoint.url(path)))

    def execute(
        self, key: str, value: int = 1, more: dict[str, Any] | None = None, token: str | None = None
    ) -> _Answer:
        request = self._post("/v1/executions", {"payload": {"conformance": value}, **(more or {})})
        request.headers["Idempotency-Key"] = key
        if token:
            request.headers["Authorization"] = f"Bearer {token}"
        elif token is not None:
            del request.headers["Authorization"]
        return self._send(request)

    def reconcile(self, key: str) -> _Answer:
        return self._send(self._post("/v1/reconciliations", {"providerIdempotencyKey": key}))

    def _post(self, path: str, envelope: dict[str, Any]) -> httpx.Request:
        return self._endpoint.post(self._endpoint.url(path), json.dumps(envelope).encode())

    def _send(self, request: httpx.Request) -> _Answer:
        answer = self.lanes.send_once(request, _clock.now() + TIMEOUT)
        if isinstance(answer, Failure):
            summary = f"No response: {answer.describe(self._endpoint.redact)}."
            if answer.kind == "TLS":
                summary += " For a private CA, set FORESHOCK_CA_FILE."
            return _Answer(0, for_commands(summary, answer.kind))
        return self._read(answer)

    def _read(self, response: Response) -> _Answer:
        fields = _strict_json.object_or_empty(response.body)
        said = [fields.get(name) for name in ("outcome", "errorCode")]
        words = [
            self._endpoint.redact(word)[:64] for word in said if word and isinstance(word, str)
        ]
        flaw = _flaw(response.status, fields)
        summary = " ".join([f"HTTP {response.status}", *words]) + (f": {flaw}" if flaw else "")
        outcome = None if flaw else fields["outcome"]
        return _Answer(response.status, summary, fields, outcome)

"""A metered service that keeps the rules of the real one, with faults on request."""

import json
import re
import uuid

from tests.support import KEY
from tests.support.wire import response

PATH = "/v1/public-holiday/query"
_ERRORS = {
    "failed": (502, "PROVIDER.UNAVAILABLE"),
    "expired": (410, "EXECUTION.EXPIRED"),
    "unknown": (502, "EXECUTION.OUTCOME_UNKNOWN"),
}
REFUSALS = {
    "COMMON.RATE_LIMITED": 429,
    "SERVICES.RECORD_UNAVAILABLE": 503,
    "SERVICES.PROVIDER_DISABLED": 503,
}


def record(invocation_id, outcome):
    units = [{"name": "days", "value": 8, "source": "measured"}]
    return {
        "id": "exe_1",
        "invocation_id": invocation_id,
        "capability": "public_holiday",
        "operation": "public_holiday.query",
        "provider": "calendar",
        "outcome": outcome,
        "error_category": None,
        "error_code": None,
        "usage": {"provider_requests": 0, "units": units},
        "request_id": "req_first",
        "started_at": "2027-01-04T09:00:00Z",
        "finished_at": None,
    }


class StandIn:
    """`next` is an outcome, a refusal's code, or "crash". `delivery` may be "lost" or "garbled"."""

    def __init__(self):
        self.next, self.delivery = "succeeded", "whole"
        self.records = {}
        self.results = {"succeeded": {"days": 8}}  # What comes with each outcome.
        self.runs = []  # The outcome of each run of the data source.

    def __call__(self, peer):
        while peer.request():
            status, envelope = self._answer(peer)
            if self.delivery == "lost" or status is None:
                return
            body = b"<html>" if self.delivery == "garbled" else envelope
            headers = {"X_Request_ID": f"req_{uuid.uuid4().hex}", "Cache_Control": "no-store"}
            if status in (429, 502, 503):
                headers["Retry_After"] = 2
            peer.send(response(body, status, **headers))

    def _answer(self, peer):
        if peer.headers["Authorization"] != f"Bearer {KEY}":
            return _error(401, "AUTH.INVALID_KEY")
        if peer.line.split()[:2] != ["POST", PATH]:
            return _error(404, "COMMON.NOT_FOUND")
        if peer.headers["Content-Type"] != "application/json":
            return _error(415, "COMMON.UNSUPPORTED_MEDIA_TYPE")
        if len(peer.body) > 65_536:
            return _error(413, "COMMON.PAYLOAD_TOO_LARGE")
        fields = json.loads(peer.body)
        id_ = fields.pop("invocation_id", "")
        if set(fields) - {"year"} or not re.fullmatch(r"[\w.:-]{1,128}", id_, re.ASCII):
            return _error(400, "COMMON.INVALID_INPUT")
        if not isinstance(fields.get("year"), int):
            return _error(422, "COMMON.VALIDATION_FAILED")
        if self.next in REFUSALS:
            return _error(REFUSALS[self.next], self.next)
        if id_ in self.records:
            return _error(409, "EXECUTION.DUPLICATE_INVOCATION", execution=self.records[id_])

        self.records[id_] = execution = record(id_, "unknown")  # Before the data source runs.
        self.runs.append(self.next)
        if self.next == "crash":
            return None, None
        execution["outcome"] = self.next
        if self.next in _ERRORS:
            return _error(*_ERRORS[self.next], execution=execution)
        data = {"execution": execution, "result": self.results.get(self.next)}
        return 200, {"code": 0, "message": "success", "data": data}


def _error(status, code, **more):
    return status, {"code": status, "error_code": code, "message": "Retry with a new id.", **more}

"""What the service can say, and the `Decision` that the real client makes of each answer."""

import functools

import attrs

from tests.gate.service import Service, deposit
from tests.support import wire

CREDIT, REJECT, DEGRADED = "CREDIT", "REJECT", "a degraded HOLD"
REVIEW, GRAVER, OTHER_CODE = "a review", "a graver review", "a review with another code"
NO_VERDICT, HALF_SCREENED = "the verdict ERROR", "a review of half a screening"
SERVER_ERROR, RATE_LIMITED, KEY_IN_USE = "500", "429", "409"
BAD_REQUEST, BAD_KEY, FORBIDDEN, GATEWAY_TIMEOUT = "400", "401", "403", "504"
BACKING_OFF = "BACKING_OFF"

SERVICE_POOL = "quarantine"
_BODIES = {
    CREDIT: {"verdict": "CREDIT"},
    REJECT: {"verdict": "REJECT", "pool": SERVICE_POOL},
    DEGRADED: {"verdict": "HOLD", "reason_codes": ["LIST_STALE"]},
    REVIEW: {"verdict": "HOLD", "risk_level": "high"},
    GRAVER: {"verdict": "HOLD", "risk_level": "severe"},
    OTHER_CODE: {"verdict": "HOLD", "risk_level": "high", "reason_codes": ["MIXER"]},
    NO_VERDICT: {"verdict": "ERROR", "risk_level": "high"},
    HALF_SCREENED: {"verdict": "HOLD", "risk_level": "high", "reasons": ["SCREENING_DEGRADED"]},
}
COMPLETE_REVIEWS = frozenset({REVIEW, GRAVER, OTHER_CODE})
REVIEWS = COMPLETE_REVIEWS | {NO_VERDICT, HALF_SCREENED}
SCREENINGS = frozenset(_BODIES)


@functools.cache
def decision(answer, replayed, round, retried=False):
    first = _first_round(answer, replayed)
    return attrs.evolve(
        first, round=round, next_round=round + first.next_round, attempts=first.attempts + retried
    )


@functools.cache
def _first_round(answer, replayed):
    headers = {"Idempotency_Replayed": "true"} if replayed else {}
    with Service() as service:
        if answer == BACKING_OFF:
            service.answer = wire.response({}, 429, Retry_After="600")
            service.client.decide(deposit("a"))
        elif answer in _BODIES:
            service.answer = wire.response(_BODIES[answer] | {"deposit_ref": "a"}, **headers)
        else:
            service.answer = wire.response({}, int(answer), **headers)
        return service.client.decide(deposit("a"))

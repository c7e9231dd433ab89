"""People may release a hold only on a finished screening."""

import pytest

from foreshock import Client
from tests.client.service import hang_up
from tests.support import DEPOSIT, KEY, row

DEGRADATIONS = [
    "BUDGET_EXHAUSTED",
    "COVERAGE_BLIND_SPOT",
    "DECISION_TIMEOUT",
    "LIST_STALE",
    "REGISTRY_ENTRY_STALE",
    "SCREENING_DEGRADED",
    "STALE",
]
FINISHED = [
    {},
    {"reason_codes": ["SANCTIONS", "WATCHLIST_ALERT"], "risk_level": "high"},
    {"reason": {"score": 0.9, "hits": [None, True]}},
    {"fail_closed_action": None, "reasons": []},
    {"details": {"fail_closed_action": {}}},
    {"pool": "STALE", "details": [{"note": "LIST_STALE"}]},
]
UNFINISHED = [
    *[{"reason_codes": ["SANCTIONS", code]} for code in DEGRADATIONS],
    {"reason_code": "STALE"},
    {"reasons": ["SCREENING_DEGRADED"]},
    {"holdREASONtext": "The screening degraded at 10:02"},
    {"reason": "decisionTimeout"},
    {"reason": "the list is stale"},
    {"reasons": [{"why": ["budget-exhausted"]}]},
    {"reasons": {"LIST_STALE": True}},
    {"checks": [{"sender": {"reason": "LIST_STALE"}}]},
    {"fail_closed_action": "HOLD"},
    {"fail_closed_action": False},
    {"details": {"Fail_Closed_Action": "HOLD"}},
]


@pytest.mark.parametrize("verdict", ["HOLD", "CREDIT"])
@pytest.mark.parametrize("fields", FINISHED + UNFINISHED, ids=ascii)
def test_a_verdict_is_releasable_unless_its_screening_is_unfinished(
    client, httpx_mock, verdict, fields
):
    httpx_mock.add_response(json={"verdict": verdict, **fields})

    decision = client.decide(DEPOSIT)

    assert decision.cause in (None, "UNRECOGNIZED")
    assert decision.releasable is decision.to_dict()["releasable"] is (fields in FINISHED)


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (200, {"verdict": "REJECT"}, "REJECT None ROUTE"),
        *[
            (200, {"verdict": verdict}, "HOLD UNRECOGNIZED REVIEW")
            for verdict in ("STALE", "ERROR", "reject", "hold", "CREDIT ")
        ],
        (200, {"verdict": ["HOLD"]}, "HOLD MALFORMED RETRY"),
        (200, {"verdict": "HOLD", "deposit_ref": "other"}, "HOLD MALFORMED RETRY"),
        (202, {"verdict": "HOLD"}, "HOLD BAD_STATUS ALERT"),
        (503, {"verdict": "HOLD"}, "HOLD SERVER_ERROR RETRY"),
    ],
)
def test_no_other_response_is_releasable(client, httpx_mock, status, body, expected):
    httpx_mock.add_response(status, json=body)

    decision = client.decide(DEPOSIT)

    assert (row(decision), decision.releasable) == (expected, False)


def test_a_hold_with_no_response_is_not_releasable(service):
    service.answer = hang_up
    with Client(service.url, KEY, max_attempts=1) as client:
        decision = client.decide(DEPOSIT)

    assert (decision.cause, decision.releasable) == ("CONNECTION", False)

"""The decision table, against the pure function and through the client."""

import gzip
import json

import httpx
import pytest

from foreshock._http.messages import Response
from foreshock._verdict import MAX_BODY, read_verdict
from tests.support import DEPOSIT, row

CREDIT = "CREDIT None NONE"
REJECT = "REJECT None ROUTE"
REDECIDE = "HOLD None REDECIDE"
REVIEW = "HOLD None REVIEW"
UNRECOGNIZED = "HOLD UNRECOGNIZED REVIEW"
MALFORMED = "HOLD MALFORMED RETRY"
SIX = [
    "SCREENING_DEGRADED",
    "BUDGET_EXHAUSTED",
    "LIST_STALE",
    "REGISTRY_ENTRY_STALE",
    "COVERAGE_BLIND_SPOT",
    "DECISION_TIMEOUT",
]
OK = b'{"verdict":"CREDIT"}'
REPLAY = {"idempotency-replayed": "true"}


def says(verdict, **fields):
    return json.dumps({"verdict": verdict, **fields}).encode()


BODIES = [
    (OK, CREDIT),
    (b" \r\n" + OK + b"\t\n", CREDIT),
    (OK.ljust(MAX_BODY), CREDIT),
    (rb'{"verdict":"\u0043REDIT"}', CREDIT),
    (says("CREDIT", deposit_ref="dep_8f2c", score=0.1, new={"note": ["a reason"]}), CREDIT),
    (says("CREDIT", reasons={}, checks=[{"reason_codes": [], "fail_closed_action": {}}]), CREDIT),
    (says("CREDIT", deposit_ref=None, fail_closed_action=None), CREDIT),
    (says("CREDIT", reason_codes=[], reason_code="", Reasons=None), CREDIT),
    (says("REJECT"), REJECT),
    (says("REJECT", reason_codes=["NEW", "LIST_STALE"], fail_closed_action="HOLD"), REJECT),
    *[(says("HOLD", reason_codes=[code]), REDECIDE) for code in SIX],
    (says("HOLD", reason_codes=SIX), REDECIDE),
    (says("HOLD", reason_code="LIST_STALE"), REDECIDE),
    (says("HOLD", reason_code="LIST_STALE", reason_codes=""), REDECIDE),
    (says("HOLD", reason_code="", reason_codes=["LIST_STALE"]), REDECIDE),
    (says("HOLD", reason_code="LIST_STALE", reason_codes={}, reason="An old list"), REDECIDE),
    (says("HOLD", reason_code="LIST_STALE", a={"reason_codes": ["DECISION_TIMEOUT"]}), REDECIDE),
    (says("HOLD", reason_code="LIST_STALE", a={"reason_codes": ["SANCTIONS"]}), REVIEW),
    (says("HOLD", reason_codes=[], a={"reason_codes": ["LIST_STALE"]}), REVIEW),
    (says("HOLD", reason_code=0, reason_codes=["LIST_STALE"]), REVIEW),
    (says("HOLD"), REVIEW),
    (says("HOLD", reason_codes=[]), REVIEW),
    (says("HOLD", reason_codes=["LIST_STALE", "SANCTIONS"]), REVIEW),
    (says("HOLD", reason_codes=["LIST_STALE"], reason_code="SANCTIONS"), REVIEW),
    (says("HOLD", reason_codes=["SANCTIONS"], reason_code="LIST_STALE"), REVIEW),
    (says("HOLD", reason_codes=["list_stale"]), REVIEW),
    (says("HOLD", reason_codes=["LIST_STALE", {"code": "X"}]), REVIEW),
    (says("HOLD", reason_codes="LIST_STALE"), REVIEW),
    (says("HOLD", reason_codes={"LIST_STALE": 1}, reason_code="LIST_STALE"), REVIEW),
    (says("HOLD", reason_code=["LIST_STALE"]), REVIEW),
    (says("CREDIT", fail_closed_action="HOLD"), UNRECOGNIZED),
    (says("CREDIT", reason_codes=["LIST_STALE"]), UNRECOGNIZED),
    (says("CREDIT", holdREASONtext="x"), UNRECOGNIZED),
    *[(says("CREDIT", reason=value), UNRECOGNIZED) for value in (0, False, " ", [None], [{}])],
    (says("CREDIT", Fail_Closed_Action="HOLD"), UNRECOGNIZED),
    (says("CREDIT", screening={"reason_codes": ["SCREENING_DEGRADED"]}), UNRECOGNIZED),
    (says("CREDIT", checks=[1, [{"sender": {"Reason": "x"}}]]), UNRECOGNIZED),
    (says("CREDIT", error={"fail_closed_action": "HOLD"}), UNRECOGNIZED),
    (b'{"verdict":"CREDIT","a":' + b"[" * 126 + b'{"reason":1}' + b"]" * 126 + b"}", UNRECOGNIZED),
    *[(says(v), UNRECOGNIZED) for v in ("MAYBE", "credit", "CREDIT ", "", "REVOKED", "hold")],
    *[(says(value), MALFORMED) for value in (None, ["CREDIT"], True, 1, {"CREDIT": 1})],
    *[(says(v, deposit_ref="other"), MALFORMED) for v in ("CREDIT", "REJECT", "HOLD", "MAYBE")],
    *[(says("CREDIT", deposit_ref=ref), MALFORMED) for ref in ("", 0, [], "DEP_8F2C")],
    *[(body, MALFORMED) for body in (b"", b"{}", b"[]", b"null", b'"CREDIT"', b"[" + OK + b"]")],
    (b"<html>CREDIT</html>", MALFORMED),
    (b'{"verdict":"REJECT","verdict":"CREDIT"}', MALFORMED),
    (b'{"verdict":"CREDIT","a":[{"b":1,"b":1}]}', MALFORMED),
    (b'{"verdict":"CREDIT","a":NaN}', MALFORMED),
    (b'{"verdict":"CREDIT","a":"\xff"}', MALFORMED),
    (b'{"verdict":"CREDIT","a":' + b"[" * 100_000 + b"]" * 100_000 + b"}", MALFORMED),
    (OK[:-1], MALFORMED),
    (OK + OK, MALFORMED),
    (b"\xef\xbb\xbf" + OK, MALFORMED),
    (OK.decode().encode("utf-16"), MALFORMED),
    (OK.ljust(MAX_BODY + 1), MALFORMED),
]
TABLE = [
    *[(200, {}, body, expected) for body, expected in BODIES],
    (200, REPLAY, OK, CREDIT),
    (200, {"content-type": "text/html", "content-encoding": "Identity"}, OK, CREDIT),
    (200, {"content-encoding": ""}, OK, CREDIT),
    (200, {"content-encoding": "gzip"}, OK, MALFORMED),
    (200, {"content-encoding": "gzip"}, gzip.compress(OK, mtime=0), MALFORMED),
    (200, REPLAY, b"{", "HOLD MALFORMED ALERT"),
    (200, REPLAY, says("CREDIT", deposit_ref="other"), "HOLD MALFORMED ALERT"),
    (200, {"idempotency-replayed": "false"}, b"{", MALFORMED),
    (429, {}, OK, "HOLD RATE_LIMITED RETRY"),
    (429, REPLAY, OK, "HOLD RATE_LIMITED ALERT"),
    *[(status, {}, OK, "HOLD SERVER_ERROR RETRY") for status in (500, 502, 503, 504, 599)],
    *[(status, {}, OK, "HOLD BAD_STATUS RETRY") for status in (408, 421, 425)],
    *[(status, REPLAY, OK, "HOLD BAD_STATUS ALERT") for status in (408, 421, 425)],
    (409, {"retry-after": "1"}, OK, "HOLD BAD_STATUS RETRY"),
    (409, {"retry-after": "1"} | REPLAY, OK, "HOLD BAD_STATUS ALERT"),
    (403, {"retry-after": "1"}, OK, "HOLD BAD_STATUS ALERT"),
    (500, {"idempotency-replayed": "no, True,no"}, OK, "HOLD SERVER_ERROR ALERT"),
    *[
        (status, {"location": "/elsewhere"}, OK, "HOLD BAD_STATUS ALERT")
        for status in (101, 199, 201, 202, 204, 302, 307, 400, 401, 403, 404, 409, 430, 499, 600)
    ],
    (422, {}, OK, "HOLD BAD_STATUS ALERT"),
]
table = pytest.mark.parametrize(
    ("status", "headers", "body", "expected"),
    TABLE,
    ids=[f"{n} {case[0]} {case[3]}" for n, case in enumerate(TABLE)],
)


@table
def test_the_pure_function_gives_each_row(status, headers, body, expected):
    ruling = read_verdict(Response(status, headers, body, True), DEPOSIT.deposit_ref, False)

    assert row(ruling) == expected
    if ruling.cause in (None, "UNRECOGNIZED"):
        assert ruling.answer["verdict"] == json.loads(body)["verdict"]
    else:
        assert ruling.answer == {}


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [("CREDIT", CREDIT), ("REJECT", REJECT), ("HOLD", REVIEW), ("MAYBE", UNRECOGNIZED)],
)
def test_on_a_reused_connection_only_an_answer_that_names_the_deposit_counts(verdict, expected):
    def read(**fields):
        return row(read_verdict(Response(200, {}, says(verdict, **fields), False), "ours", False))

    assert read(deposit_ref="ours") == expected
    assert read() == read(deposit_ref=None) == read(deposit_ref="other") == MALFORMED


@pytest.mark.parametrize(
    ("status", "headers", "step"), [(409, {}, "RETRY"), (409, REPLAY, "ALERT"), (400, {}, "ALERT")]
)
def test_a_409_after_the_calls_own_request_is_transient(status, headers, step):
    ruling = read_verdict(Response(status, headers, OK, True), "d", True)
    assert row(ruling) == f"HOLD BAD_STATUS {step}"


@table
def test_the_client_gives_each_row(client, httpx_mock, status, headers, body, expected):
    httpx_mock.add_response(status, headers=headers, stream=httpx.ByteStream(body))

    decision = client.decide(DEPOSIT, round=2)

    assert row(decision) == expected
    assert decision.status_code == status
    assert decision.next_round == (3 if expected == REDECIDE else 2)
    needs_a_person = expected.endswith("REVIEW") or (
        expected.endswith("ALERT") and status in (409, 422)
    )
    assert (decision.retry_after is None) == (needs_a_person or not expected.startswith("HOLD"))
    assert decision.detail.isprintable()
    assert len(httpx_mock.get_requests()) == 1

"""What is tried again, within a call or after it. What time will resolve must page nobody."""

import asyncio

import httpx
import pytest

from foreshock import Client, Deposit, Verdict, idempotency_key
from tests.client.service import failing, hang_up
from tests.support import DEPOSIT, KEY, URL, row

RETRY, ALERT = "HOLD BAD_STATUS RETRY", "HOLD BAD_STATUS ALERT"
TRANSIENT = [(408, {}), (421, {}), (425, {}), (409, {"Retry-After": "1"})]


def decide(service, *answers):
    """Make one call, whose requests meet these answers in turn. The last one repeats."""
    service.answer = lambda request: answers[: len(service.requests)][-1](request)
    with Client(service.url, KEY) as client:
        return client.decide(DEPOSIT)


@pytest.mark.parametrize(("status", "headers"), TRANSIENT)
def test_a_transient_status_is_retried_in_the_same_round(service, status, headers):
    decision = decide(service, failing(status, **headers))

    assert (row(decision), decision.next_round, decision.status_code) == (RETRY, 0, status)
    assert decision.retry_after > 0


@pytest.mark.parametrize(("status", "headers"), TRANSIENT)
def test_a_replayed_transient_status_alerts(service, status, headers):
    assert row(decide(service, failing(status, Idempotency_Replayed="true", **headers))) == ALERT


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "1"}], ids=["bare", "with Retry-After"])
@pytest.mark.parametrize("first", [failing(504), hang_up], ids=["504", "lost"])
def test_a_409_caused_by_the_calls_own_first_request_is_retried(service, first, headers):
    decision = decide(service, first, failing(409, **headers))

    assert (row(decision), decision.attempts, decision.status_code) == (RETRY, 2, 409)
    assert not headers or decision.retry_after == 1


def test_a_replayed_409_alerts_even_after_an_earlier_request(service):
    assert row(decide(service, failing(504), failing(409, Idempotency_Replayed="true"))) == ALERT


def test_a_409_that_stays_alerts_on_the_next_call(service):
    assert row(decide(service, failing(504), failing(409))) == RETRY
    decision = decide(service, failing(409))

    assert (row(decision), decision.attempts) == (ALERT, 1)


@pytest.mark.parametrize(
    ("scenario", "cause", "tries"),
    [
        ("unavailable", "SERVER_ERROR", 3),
        ("reset", "CONNECTION", 3),
        ("cut_short", "CONNECTION", 3),
        ("refused", "CONNECTION", 3),
        ("dns_failure", "DNS", 3),
        ("tls_expired", "TLS", 1),
        ("rate_limited", "RATE_LIMITED", 1),
        ("conflict", "BAD_STATUS", 1),
        ("corrupt_body", "MALFORMED", 1),
        ("list_stale", None, 1),
    ],
)
def test_only_some_faults_are_tried_again_and_with_the_same_bytes(sandbox, scenario, cause, tries):
    own_url = scenario in ("refused", "dns_failure", "tls_expired")
    url = sandbox.url_for(scenario) if own_url else sandbox.url

    decision = sandbox.client(base_url=url, max_attempts=3).decide(Deposit(f"{scenario}:1"))

    assert (decision.cause, decision.attempts) == (cause, 0 if own_url else tries)
    assert decision.elapsed >= 0.05 * (tries - 1)
    sent = [(request.idempotency_key, request.body) for request in sandbox.requests]
    assert sent == ([] if own_url else sent[:1] * tries)


@pytest.mark.parametrize("headers", [{"Retry-After": "3"}, {"Idempotency-Replayed": "true"}])
def test_a_5xx_that_says_not_to_is_not_tried_again(httpx_mock, headers):
    httpx_mock.add_response(503, headers=headers)
    with Client(URL, KEY) as client:
        decision = client.decide(DEPOSIT)
    assert (decision.cause, decision.attempts) == ("SERVER_ERROR", 1)


def test_the_last_attempt_gives_the_cause(httpx_mock):
    httpx_mock.add_response(500)
    httpx_mock.add_exception(httpx.ReadError(""))
    with Client(URL, KEY) as client:
        decision = client.decide(DEPOSIT)
    assert (decision.cause, decision.status_code) == ("CONNECTION", None)


def test_no_attempt_starts_without_time_for_it(sandbox, monkeypatch):
    monkeypatch.setattr("foreshock._retry.BETWEEN_ATTEMPTS", (60, 60))
    decision = sandbox.client().decide(Deposit("unavailable:1"))
    assert (decision.cause, decision.attempts) == ("SERVER_ERROR", 1)


def test_one_500_does_not_strand_a_deposit(httpx_mock):
    same_key = {"Idempotency-Key": idempotency_key(DEPOSIT.deposit_ref)}
    httpx_mock.add_response(500, match_headers=same_key)
    httpx_mock.add_response(json={"verdict": "CREDIT"}, match_headers=same_key)
    with Client(URL, KEY) as client:
        assert client.decide(DEPOSIT).verdict is Verdict.CREDIT


def test_a_lost_credit_is_replayed_within_the_call(sandbox):
    decision = sandbox.client().decide(Deposit("lost_response:1"))
    assert (decision.verdict, decision.replayed, decision.attempts) == ("CREDIT", True, 2)


def test_the_async_client_tries_again_too(sandbox):
    decision = asyncio.run(sandbox.async_client().decide(Deposit("lost_response:1")))
    assert (decision.verdict, decision.attempts) == ("CREDIT", 2)


def test_a_422_is_explained_by_the_request_and_not_by_the_url(service):
    decision = decide(service, failing(422))

    assert row(decision) == ALERT
    assert "sent before with other fields" in decision.detail
    assert "base_url" not in decision.detail

"""Statuses that time will clear must not page anyone."""

import pytest

from foreshock import Client
from tests.field.service import failing, hang_up
from tests.support import DEPOSIT, KEY, row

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

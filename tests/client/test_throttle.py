"""The client spares a service that is down, and keeps using one that answers."""

import asyncio
import logging
from collections import Counter

import pytest

from foreshock import AsyncClient, Client, Deposit, Verdict
from foreshock._throttle import CircuitBreaker, RateLimit
from tests.client.calls import BACKING_OFF, CREDITED, TIMED_OUT, at_once, deposits, rows
from tests.client.service import echoing, failing, hang_up
from tests.support import DEPOSIT, KEY, URL, eventually, row
from tests.support.wire import response

pytestmark = pytest.mark.usefixtures("quiet")


def test_hung_calls_that_end_together_do_not_pause_a_service_that_answers(service):
    async def main():
        decisions = []
        async with AsyncClient(service.url, KEY, timeout=2) as client:
            for n in range(3):
                batch = deposits(5, f"hang-{n}") + deposits(95, f"good-{n}")
                decisions += await asyncio.gather(*map(client.decide, batch))
        return decisions

    results = Counter(rows(asyncio.run(main())))

    assert set(results) == {CREDITED, TIMED_OUT}, results


def test_calls_that_time_out_waiting_for_a_lane_do_not_pause_the_client(
    hung_lookups, limit_threads
):
    refused = limit_threads(1)
    with Client(URL, KEY, timeout=0.3) as client:
        assert rows(at_once(client, deposits(9))) == [TIMED_OUT] * 9
        assert row(client.decide(DEPOSIT)) == TIMED_OUT

    assert refused


def test_an_outage_pauses_the_client_until_a_probe_is_answered(service, skip_ahead):
    service.answer = hang_up
    with Client(service.url, KEY, max_attempts=1) as client:
        results = rows(map(client.decide, deposits(8)))
        assert results == ["HOLD CONNECTION RETRY"] * 5 + [BACKING_OFF] * 3
        assert len(service.requests) == 5
        service.answer = echoing
        skip_ahead(1.1)
        assert rows(map(client.decide, deposits(3))) == [CREDITED] * 3


def test_a_service_that_hangs_on_every_call_pauses_the_client(service):
    with Client(service.url, KEY, timeout=2) as client:
        assert rows(at_once(client, deposits(8, "hang"))) == [TIMED_OUT] * 8
        assert row(client.decide(DEPOSIT)) == BACKING_OFF


@pytest.mark.parametrize(
    ("asked", "kept", "pause"), [(20, 20, 20), (600, 600, 60), (86400, 3600, 60)]
)
def test_a_429_pauses_the_client_for_a_minute_at_most(service, skip_ahead, asked, kept, pause):
    service.answer = failing(429, Retry_After=asked)
    with Client(service.url, KEY) as client:
        limited = client.decide(DEPOSIT)
        service.answer = echoing
        skip_ahead(pause - 5)
        during = client.decide(Deposit("during"))
        skip_ahead(5)
        after = client.decide(Deposit("after"))

    assert rows([limited, during, after]) == ["HOLD RATE_LIMITED RETRY", BACKING_OFF, CREDITED]
    assert limited.retry_after == kept
    assert not service.sent("during")


def test_a_429_stops_the_calls_that_were_waiting_for_a_lane(service, limit_threads):
    async def main():
        async with AsyncClient(service.url, KEY) as client:
            return await asyncio.gather(*map(client.decide, deposits(50)))

    service.answer = failing(429, Retry_After=30)
    limit_threads(2)
    results = Counter(rows(asyncio.run(main())))

    assert set(results) == {"HOLD RATE_LIMITED RETRY", BACKING_OFF}
    assert len(service.requests) <= 4


def test_in_a_storm_of_500s_each_deposit_sends_about_one_request(service):
    service.answer = failing(500)
    with Client(service.url, KEY) as client:
        assert set(rows(at_once(client, deposits(60)))) == {"HOLD SERVER_ERROR RETRY"}

    assert len(service.requests) == 60 + 10


def test_four_200s_earn_one_retry(service):
    with Client(service.url, KEY) as client:
        service.answer = failing(500)
        at_once(client, deposits(12, "storm"))
        service.answer = echoing
        at_once(client, deposits(11, "calm"))
        service.answer = failing(500)
        assert [client.decide(deposit).attempts for deposit in deposits(4)] == [2, 2, 1, 1]


def test_occasional_500s_are_all_tried_again(service):
    def fail_first_request_of_15_percent(request):
        if request.ref in unlucky and len(service.sent(request.ref)) == 1:
            return response({}, 500)
        return echoing(request)

    batch = deposits(140)
    unlucky = {deposit.deposit_ref for n, deposit in enumerate(batch) if n % 20 in (0, 7, 14)}
    service.answer = fail_first_request_of_15_percent
    with Client(service.url, KEY) as client:
        for start in range(0, len(batch), 20):
            assert rows(at_once(client, batch[start : start + 20])) == [CREDITED] * 20


def test_after_a_429_calls_hold_at_once_and_send_nothing(client, httpx_mock, caplog):
    caplog.set_level(logging.WARNING, logger="foreshock")
    httpx_mock.add_response(429, headers={"Retry-After": "600"})
    client.decide(DEPOSIT)

    held = [client.decide(DEPOSIT, round=4) for _ in range(20)]

    assert {(row(d), d.attempts, d.next_round) for d in held} == {("HOLD BACKING_OFF RETRY", 0, 4)}
    assert all(50 < decision.retry_after <= 72 for decision in held)
    assert len(httpx_mock.get_requests()) == 1
    assert caplog.text.count("Backing off") == 1
    assert len(caplog.records) == 2


def test_a_thousand_calls_to_a_hung_service_cost_about_five_timeouts(sandbox):
    client = sandbox.client(timeout=0.5)
    sandbox.play("hang")

    causes = [client.decide(Deposit(f"d{n}")).cause for n in range(1000)]

    assert causes[:6] == ["TIMEOUT"] * 5 + ["BACKING_OFF"]
    assert causes.count("BACKING_OFF") >= 990
    sandbox.play("credit")
    eventually(lambda: client.decide(DEPOSIT).verdict is Verdict.CREDIT)
    assert client.decide(DEPOSIT).verdict is Verdict.CREDIT


def test_a_429_that_asks_for_no_wait_still_pauses_the_client_for_a_second(service, monkeypatch):
    service.answer = failing(429, Retry_After=0)
    monkeypatch.setattr("foreshock._clock.now", lambda: 1000.0)
    with Client(service.url, KEY) as client:
        limited, next_one = map(client.decide, deposits(2))

    assert (row(limited), limited.retry_after) == ("HOLD RATE_LIMITED RETRY", 1)
    assert row(next_one) == BACKING_OFF


def test_a_replayed_429_alerts_and_does_not_pause_the_client(service):
    service.answer = failing(429, Retry_After=60, Idempotency_Replayed="true")
    with Client(service.url, KEY) as client:
        replay = client.decide(DEPOSIT)
        service.answer = echoing
        assert row(client.decide(Deposit("next"))) == CREDITED

    assert row(replay) == "HOLD RATE_LIMITED ALERT"
    assert replay.retry_after > 60


def test_nothing_shortens_a_rate_limit():
    limit = RateLimit()
    assert limit.extend(60, now=0)
    assert not limit.extend(2, now=1)

    assert [limit.time_left(now) for now in (10, 60, 70)] == [50, 0, 0]


def opened_at(now):
    breaker = CircuitBreaker()
    assert [breaker.record_failure(now, now) for _ in range(5)] == [False] * 4 + [True]
    return breaker


def wait_of_a_call(breaker, now):
    left = breaker.time_left(now)
    assert breaker.admit(now) == (left == 0)
    return left


def test_it_takes_five_failures_in_a_row_to_open_the_breaker():
    breaker = CircuitBreaker()
    assert not any(breaker.record_failure(now, now) for now in range(4))
    breaker.record_response(4)
    assert not any(breaker.record_failure(now, now) for now in range(5, 9))
    assert wait_of_a_call(breaker, 10) == 0

    assert breaker.record_failure(10, 10)
    assert wait_of_a_call(breaker, 10.25) == 0.75


def test_one_probe_goes_through_and_any_response_closes_the_breaker():
    breaker = opened_at(0)

    assert [wait_of_a_call(breaker, now) for now in (1, 1.25, 1.5)] == [0, 0.75, 0.5]
    breaker.record_response(1.5)
    assert [wait_of_a_call(breaker, 1.5) for _ in range(3)] == [0, 0, 0]


def test_a_failed_probe_renews_the_pause_but_an_older_call_does_not():
    breaker = opened_at(10)

    breaker.record_failure(started=6, now=10.75)
    assert wait_of_a_call(breaker, 11) == 0
    assert not breaker.record_failure(started=11, now=16)
    assert wait_of_a_call(breaker, 16.5) == 0.5


def test_a_hung_probe_does_not_delay_recovery():
    breaker = opened_at(0)

    assert [wait_of_a_call(breaker, now) for now in (1, 1.5, 2)] == [0, 0.5, 0]

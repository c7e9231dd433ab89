"""The client spares a service that is down, and keeps using one that answers."""

import asyncio
import random
from collections import Counter

import pytest

from foreshock import AsyncClient, Client, Deposit
from tests.field.calls import BACKING_OFF, CREDITED, TIMED_OUT, at_once, deposits, rows
from tests.field.service import echoing, failing, hang_up
from tests.support import DEPOSIT, KEY, URL, row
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


@pytest.mark.parametrize(("code", "round"), [("BUDGET_EXHAUSTED", 0), ("LIST_STALE", 9)])
def test_holds_at_the_one_hour_cap_do_not_fall_due_together(service, code, round):
    def hold(request):
        return response({"verdict": "HOLD", "deposit_ref": request.ref, "reason_codes": [code]})

    service.answer = hold
    with Client(service.url, KEY) as client:
        waits = [client.decide(deposit, round=round).retry_after for deposit in deposits(100)]

    assert 1800 <= min(waits) < max(waits) - 60 < max(waits) <= 3600
    assert max(Counter(map(int, waits)).values()) < 10


def test_holds_made_during_a_pause_fall_due_after_it_and_not_together(service):
    service.answer = failing(429, Retry_After=60)
    with Client(service.url, KEY) as client:
        client.decide(DEPOSIT)
        held = []
        for deposit in deposits(1000):
            random.seed(0)  # An application's seed must not line the waits up.
            held.append(client.decide(deposit))

    due = [decision.decided_at.timestamp() + decision.retry_after for decision in held]
    assert set(rows(held)) == {BACKING_OFF}
    assert min(due) > held[0].decided_at.timestamp() + 59
    assert max(Counter(map(int, due)).values()) < 300

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from foreshock import Client
from foreshock._backoff import read_retry_after
from tests.client.calls import BACKING_OFF, deposits, rows
from tests.client.service import failing
from tests.support import DEPOSIT, KEY, row
from tests.support.wire import response


@pytest.mark.parametrize(
    ("status", "code", "header", "round", "least", "most"),
    [
        (503, None, None, 0, 5, 6),
        (503, None, None, 9, 5, 6),
        (429, None, "soon", 0, 5, 6),
        (429, None, "-1", 0, 5, 6),
        (429, None, "0", 0, 1, 1),
        (503, None, "0", 0, 0, 0),
        (429, None, "120", 0, 120, 120),
        (429, None, "Fri, 31 Dec 2100 23:59:59 GMT", 0, 3600, 3600),
        (200, "LIST_STALE", None, 0, 30, 36),
        (200, "LIST_STALE", None, 3, 240, 288),
        (200, "LIST_STALE", None, 10**9, 2880, 3600),
        (200, "BUDGET_EXHAUSTED", None, 0, 2880, 3600),
        (200, "BUDGET_EXHAUSTED", "60", 0, 60, 60),
        (200, "LIST_STALE", "0", 0, 30, 30),
        (200, "LIST_STALE", "60", 3, 240, 240),
        (200, "LIST_STALE", "1", 10**9, 3600, 3600),
    ],
)
def test_retry_after_is_always_sane(client, httpx_mock, status, code, header, round, least, most):
    headers = {} if header is None else {"Retry-After": header}
    httpx_mock.add_response(status, json={"verdict": "HOLD", "reason_code": code}, headers=headers)

    assert least <= client.decide(DEPOSIT, round=round).retry_after <= most


@pytest.mark.parametrize("header", [{}, {"Retry-After": "0"}, {"Retry-After": "3600"}])
@pytest.mark.parametrize(
    ("status", "cause"),
    [(400, "BAD_STATUS"), (401, "BAD_STATUS"), (429, "RATE_LIMITED"), (500, "SERVER_ERROR")],
)
def test_an_alert_is_due_again_in_about_five_minutes(client, httpx_mock, status, cause, header):
    httpx_mock.add_response(status, headers={"Idempotency-Replayed": "true"} | header)

    decision = client.decide(DEPOSIT)

    assert row(decision) == f"HOLD {cause} ALERT"
    assert 270 <= decision.retry_after <= 330


def test_the_hold_of_a_closed_client_is_due_again(client):
    client.close()

    decision = client.decide(DEPOSIT)

    assert row(decision) == "HOLD INTERNAL ALERT"
    assert 270 <= decision.retry_after <= 330


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("0", 0),
        ("120", 120),
        ("1.5", 1.5),
        ("9" * 5000, 3600),
        ("Fri Dec 31 23:59:59 2100", 3600),
        *[(junk, None) for junk in (None, "", ".", "-1", "soon", "nan", "inf", "²", "1, 2")],
        ("Sun, 06 Nov 1994 08:49:37 GMT", None),
        ("Sun, 99 Nov 2100 08:49:37 GMT", None),
        ("Sun, 06 Nov 99999999999999999999 08:49:37 GMT", None),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_value_gives_sane_seconds_or_none(value, seconds):
    assert read_retry_after(value) == seconds


def test_a_date_gives_the_time_until_then():
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=600), usegmt=True)
    assert 500 < read_retry_after(date) <= 600


@pytest.mark.parametrize(("code", "round"), [("BUDGET_EXHAUSTED", 0), ("LIST_STALE", 9)])
def test_holds_at_the_one_hour_cap_do_not_fall_due_together(service, quiet, code, round):
    def hold(request):
        return response({"verdict": "HOLD", "deposit_ref": request.ref, "reason_codes": [code]})

    service.answer = hold
    with Client(service.url, KEY) as client:
        waits = [client.decide(deposit, round=round).retry_after for deposit in deposits(100)]

    assert 1800 <= min(waits) < max(waits) - 60 < max(waits) <= 3600
    assert max(Counter(map(int, waits)).values()) < 10


def test_holds_made_during_a_pause_fall_due_after_it_and_not_together(service, quiet):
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

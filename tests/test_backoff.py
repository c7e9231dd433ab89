from types import SimpleNamespace

import pytest

from foreshock import Cause, Deposit, Verdict, _backoff
from tests.support import DEPOSIT, eventually, row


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


def test_after_a_429_calls_hold_at_once_and_send_nothing(client, httpx_mock, caplog):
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


@pytest.fixture
def ended(monkeypatch):
    """Tells a Backoff that a call ended with a cause, on a clock that the test sets."""

    def record(cause, at, started=None, retry_after=None):
        monkeypatch.setattr(_backoff, "time", SimpleNamespace(monotonic=lambda: at))
        decision = SimpleNamespace(cause=cause, retry_after=retry_after, status_code=None)
        if cause not in (Cause.TIMEOUT, Cause.DNS, Cause.CONNECTION):
            return record.backoff.note_response(decision)
        return record.backoff.note_end(decision, at if started is None else started)

    def wait(at):
        left = record.backoff.left(at)
        assert record.backoff.admit(at) == (left == 0)
        return left

    record.backoff, record.wait = _backoff.Backoff(), wait
    return record


def test_nothing_shortens_a_rate_limit(ended):
    assert ended(Cause.RATE_LIMITED, at=0, retry_after=60)
    assert not ended(Cause.RATE_LIMITED, at=1, retry_after=2)
    ended(None, at=2)

    assert ended.wait(10) == 50
    assert ended.wait(60) == 0


def test_it_takes_five_in_a_row_to_pause(ended):
    causes = [Cause.TIMEOUT] * 4 + [Cause.SERVER_ERROR] + [Cause.DNS, Cause.CONNECTION] * 2
    assert not any(ended(cause, at) for at, cause in enumerate(causes))
    assert ended.wait(10) == 0

    assert ended(Cause.TIMEOUT, at=10)
    assert ended.wait(10.25) == 0.75


def test_one_probe_goes_through_and_any_response_ends_the_pause(ended):
    for _ in range(5):
        ended(Cause.TIMEOUT, at=0)

    assert [ended.wait(at) for at in (1, 1.25, 1.5)] == [0, 0.75, 0.5]
    ended(Cause.SERVER_ERROR, at=1.5, started=1)
    assert [ended.wait(1.5) for _ in range(3)] == [0, 0, 0]


def test_a_failed_probe_renews_the_pause_but_an_older_call_does_not(ended):
    for _ in range(5):
        ended(Cause.TIMEOUT, at=10)

    ended(Cause.TIMEOUT, at=10.75, started=6)
    assert ended.wait(11) == 0
    assert not ended(Cause.TIMEOUT, at=16, started=11)
    assert ended.wait(16.5) == 0.5


def test_a_hung_probe_does_not_delay_recovery(ended):
    for _ in range(5):
        ended(Cause.TIMEOUT, at=0)

    assert [ended.wait(at) for at in (1, 1.5, 2)] == [0, 0.5, 0]

import asyncio
import copy
import functools
import pickle
import threading

import httpx
import pytest

from foreshock import AsyncClient, Client, Deposit, Verdict
from foreshock.testing import MATRIX
from tests.support import DEPOSIT, KEY, URL, row


@pytest.mark.parametrize("kind", ["client", "async_client"])
@pytest.mark.parametrize("scenario", MATRIX, ids=lambda scenario: scenario.name)
def test_the_matrix_over_real_sockets(sandbox, scenario, kind):
    seen = []
    options = {"timeout": 2 if scenario.cause == "TIMEOUT" else 20, "max_attempts": 1}
    if scenario.before_request:
        options["base_url"] = sandbox.url_for(scenario.name)
    else:
        sandbox.play(scenario.name)
    client = getattr(sandbox, kind)(on_coverage_degraded=lambda *pair: seen.append(pair), **options)

    decision = client.decide(DEPOSIT)
    if kind == "async_client":
        decision = asyncio.run(decision)

    assert row(decision) == row(scenario)
    assert seen == ([(DEPOSIT, decision)] if scenario.coverage_degraded else [])
    assert decision.elapsed < options["timeout"] * 1.9


async def coroutine(deposit, decision): ...


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_attempts": 0}, ValueError, "max_attempts must be from 1"),
        ({"max_attempts": True}, TypeError, "max_attempts must be an int"),
        ({"on_coverage_degraded": "log"}, TypeError, r"f\(deposit, decision\)"),
        ({"on_coverage_degraded": lambda deposit: None}, TypeError, r"f\(deposit, decision\)"),
        ({"on_coverage_degraded": coroutine}, TypeError, "use AsyncClient"),
        ({"on_coverage_degraded": functools.partial(coroutine)}, TypeError, "use AsyncClient"),
    ],
)
def test_bad_options_are_refused_at_construction(options, error, message):
    with pytest.raises(error, match=message):
        Client(URL, KEY, **options)


def test_a_coroutine_in_disguise_is_reported_and_not_silently_dropped(sandbox, caplog):
    client = sandbox.client(on_coverage_degraded=lambda *pair: coroutine(*pair))

    assert client.decide(Deposit("degraded_credit:1")).verdict is Verdict.CREDIT
    assert "only AsyncClient can run" in caplog.text


def test_a_callback_with_no_signature_is_accepted(sandbox):
    assert sandbox.client(on_coverage_degraded=max).decide(DEPOSIT).verdict is Verdict.CREDIT


def test_the_callers_own_mistakes_raise_and_send_nothing(sandbox):
    client = sandbox.client()
    with pytest.raises(TypeError, match="takes a Deposit, not dict"):
        client.decide({"deposit_ref": "d"})
    with pytest.raises(ValueError, match="round must be"):
        client.decide(DEPOSIT, round=-1)
    assert sandbox.requests == []


def test_a_closed_client_holds_and_alerts_even_in_a_back_off(sandbox):
    sandbox.play("rate_limited")
    with sandbox.client() as client:
        client.decide(DEPOSIT)

    decision = client.decide(DEPOSIT)

    assert row(decision) == "HOLD INTERNAL ALERT"
    assert "closed" in decision.detail
    assert len(sandbox.requests) == 1


@pytest.mark.parametrize("error", [httpx.InvalidURL("x"), RecursionError(), ValueError("a\nb")])
def test_an_unforeseen_error_holds_and_alerts(client, httpx_mock, error):
    httpx_mock.add_exception(error)

    decision = client.decide(DEPOSIT)

    assert row(decision) == "HOLD INTERNAL ALERT"
    assert type(error).__name__ in decision.detail
    assert decision.detail.isprintable()


def test_a_bug_in_the_verdict_function_holds(sandbox, monkeypatch):
    monkeypatch.setattr("foreshock._call.read_verdict", lambda *args: 1 / 0)
    assert row(sandbox.client().decide(DEPOSIT)) == "HOLD INTERNAL ALERT"


def test_only_the_next_round_clears_a_degraded_hold(sandbox):
    client = sandbox.client()
    sandbox.play("screening_degraded")
    held = client.decide(DEPOSIT)
    sandbox.play("credit")

    assert row(client.decide(DEPOSIT)) == "HOLD None REDECIDE"
    assert client.decide(DEPOSIT, round=held.next_round).verdict is Verdict.CREDIT


def test_a_changed_amount_keeps_its_key_and_alerts(sandbox):
    client = sandbox.client()
    first, second = (client.decide(Deposit("d", amount=amount)) for amount in (1, 2))

    assert first.idempotency_key == second.idempotency_key
    assert (row(second), second.status_code) == ("HOLD BAD_STATUS ALERT", 409)
    assert "Resend the original" in second.detail


@pytest.mark.parametrize(
    ("status", "health", "body", "degraded"),
    [
        (200, ["DeGraded"], {"verdict": "CREDIT"}, True),
        (200, ["healthy", "degraded"], {"verdict": "REJECT"}, True),
        (200, ["degraded"], {}, True),
        (200, [], {"verdict": "HOLD", "reason_code": "COVERAGE_BLIND_SPOT"}, True),
        (200, [], {"verdict": "CREDIT", "a": {"reason_codes": ["COVERAGE_BLIND_SPOT"]}}, True),
        (200, [], {"verdict": "REJECT", "reasons": [{"code": "coverage-blind-spot"}]}, True),
        (200, [], {"a": [{"reason_code": "COVERAGE_BLIND_SPOT"}]}, True),
        (200, [], {"verdict": "HOLD", "a": {"reason_code": "LIST_STALE"}}, False),
        (200, [], {"verdict": "CREDIT", "checks_run": ["COVERAGE_BLIND_SPOT"]}, False),
        (200, ["healthy"], {"verdict": "CREDIT"}, False),
        (503, ["degraded"], {}, False),
    ],
)
def test_degraded_coverage_reaches_the_callback_once(httpx_mock, status, health, body, degraded):
    headers = [("Foreshock-Coverage-Health", value) for value in health]
    httpx_mock.add_response(status, json=body, headers=headers)
    threads = []

    def callback(deposit, decision):
        threads.append(threading.current_thread())

    with Client(URL, KEY, max_attempts=1, on_coverage_degraded=callback) as client:
        assert client.decide(DEPOSIT).coverage_degraded is degraded
    assert threads == [threading.current_thread()] * degraded


def test_the_async_client_awaits_its_callback_and_outlives_its_failure(sandbox, caplog):
    async def callback(deposit, decision):
        await asyncio.sleep(0)
        raise OSError("disk full")

    async def main():
        async with AsyncClient(sandbox.url, sandbox.api_key, on_coverage_degraded=callback) as c:
            decision = await c.decide(Deposit("degraded_credit:1"))
        return decision, await c.decide(DEPOSIT)

    decision, after_close = asyncio.run(main())

    assert decision.verdict is Verdict.CREDIT
    assert "raised OSError" in caplog.text
    assert row(after_close) == "HOLD INTERNAL ALERT"


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_a_client_tells_its_url_and_its_timeout(kind):
    client = kind(f" {URL}/staging/", KEY, timeout=2)

    assert (client.base_url, client.timeout) == (f"{URL}/staging", 2.0)


@pytest.mark.parametrize("kind", [Client, AsyncClient])
@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_a_client_cannot_be_pickled_or_copied_and_says_what_to_do(kind, duplicate):
    with pytest.raises(TypeError, match=f"^{kind.__name__} can't .* one client in each process"):
        duplicate(kind(URL, KEY))


def test_a_decision_lists_the_codes_of_a_nested_list(sandbox):
    decision = sandbox.client().decide(Deposit("nested_reason_credit:1"))

    assert (decision.reason_codes, decision.releasable) == (("SCREENING_DEGRADED",), False)

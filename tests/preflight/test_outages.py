import itertools
from types import SimpleNamespace

import pytest

from foreshock.preflight.report import MUSTS
from foreshock.testing import MATRIX
from tests.preflight.services import BAD, CLEAN, Sound, differs, run, unmet, words


@pytest.mark.parametrize(
    "scenario", [one for one in MATRIX if one.name != "credit"], ids=lambda one: one.name
)
def test_no_scenario_of_the_matrix_passes(sandbox, scenario, monkeypatch):
    monkeypatch.setattr("foreshock.preflight.probe.LONGEST_WAIT_AFTER_A_429", 0)
    if scenario.before_request:
        url = sandbox.url_for(scenario.name)
    else:
        url = sandbox.url
        sandbox.play(scenario.name)
    timeout = 0.2 if scenario.cause == "TIMEOUT" else 5

    report = run(url, key=sandbox.api_key, timeout=timeout, max_attempts=1)

    assert not report.passed
    if scenario.next_step == "RETRY":
        assert unmet(report) == dict.fromkeys(MUSTS, "no evidence")
        assert len(sandbox.requests) <= 1


def fails_from(start, count, *failure):
    numbers = itertools.count()

    def reply(self, headers, deposit):
        failing = start <= next(numbers) < start + count
        return failure if failing else Sound.reply(self, headers, deposit)

    return differs(reply=reply)


# A sound service gets eighteen requests. The first only has to get a verdict.
@pytest.mark.parametrize("start", range(18))
@pytest.mark.parametrize("count", [1, 1000], ids=["once", "for good"])
@pytest.mark.parametrize("status", [429, 503])
def test_a_failure_at_any_request_is_no_evidence_and_no_blame(start, count, status):
    service = fails_from(start, count, status, {}, {"Retry-After": 60})

    report = run(service)

    assert set(unmet(report).values()) == {"no evidence"}
    assert count == 1 or len(service.requests) <= start + 3  # The duplicates go as a pair.


def test_a_short_rate_limit_is_waited_out():
    assert run(fails_from(3, 1, 429, {}, {"Retry-After": 1})).passed


def test_a_saved_429_is_not_waited_for(monkeypatch):
    monkeypatch.setattr("foreshock.preflight.probe.LONGEST_WAIT_AFTER_A_429", 3600)
    waits = []
    monkeypatch.setattr("foreshock.preflight.probe.time", SimpleNamespace(sleep=waits.append))
    service = fails_from(0, 1000, 429, {}, {"Retry-After": 1, "Idempotency-Replayed": "true"})

    assert "got HTTP 429" in words(run(service), "key")
    assert (waits, len(service.requests)) == ([], 1)


def test_a_credit_that_was_seen_before_an_outage_still_fails():
    report = run(fails_from(2, 1000, 503, {}, {"Retry-After": 60}), bad=[CLEAN, *[BAD] * 9])
    assert unmet(report)["bad"] == "failed"
    assert "the run stopped after HTTP 503" in words(report, "clean")


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ((404, b"No such page", {}), "The response: No such page Check FORESHOCK_BASE_URL"),
        ((422, {"missing": "chain"}, {}), '{"missing": "chain"} Compare the deposit\'s fields'),
        ((200, {"decision": "CREDIT"}, {}), "got a 200 that is no verdict on it"),
        ((200, {"verdict": "CREDIT", "deposit_ref": "other"}, {}), "no verdict on it"),
    ],
)
def test_a_service_that_gives_no_verdict_is_quoted(reply, said):
    report = run(differs(reply=lambda *_: reply))
    assert unmet(report) == dict.fromkeys(MUSTS, "no evidence")
    assert said in words(report, "key")

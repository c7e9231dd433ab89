import itertools
from collections import Counter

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
    service = fails_from(start, count, status, {}, {"Retry-After": 600})

    report = run(service)

    assert set(unmet(report).values()) == {"no evidence"}
    assert count == 1 or len(service.requests) <= start + 3  # The duplicates go as a pair.


def test_a_short_rate_limit_is_waited_out():
    assert run(fails_from(3, 1, 429, {}, {"Retry-After": 1})).passed


def allows_each_minute(most, waits, limit_headers):
    counts = Counter()

    def reply(self, headers, deposit):
        minute = sum(waits) // 60
        counts[minute] += 1
        if counts[minute] > most:
            return 429, {}, limit_headers
        return Sound.reply(self, headers, deposit)

    return differs(reply=reply)


@pytest.mark.parametrize("headers", [{"Retry-After": 60}, {}])
def test_a_limit_for_each_minute_is_waited_out(waits, headers):
    assert unmet(run(allows_each_minute(5, waits, headers))) == {}


@pytest.mark.parametrize(("most", "least", "longest"), [(0, 60, 60), (1, 540, 600)])
def test_the_waits_have_a_limit_for_each_request_and_for_the_run(waits, most, least, longest):
    report = run(allows_each_minute(most, waits, {"Retry-After": 60}))
    assert set(unmet(report).values()) == {"no evidence"}
    assert least <= sum(waits) <= longest


def test_duplicates_that_a_429_kept_apart_are_sent_again(waits):
    seen = Counter()

    def reply(self, headers, deposit):
        key = headers["Idempotency-Key"]
        seen[key] += self.is_bad(deposit)
        # The first bad deposit to be repeated is for the check of replays.
        repeated = sum(count > 1 for count in seen.values())
        if seen[key] == 2 and repeated == 2:
            return 429, {}, {"Retry-After": 1}
        if seen[key] == 2 and repeated == 3:
            return self.answer(deposit, self.credit)
        return Sound.reply(self, headers, deposit)

    report = run(differs(reply=reply))
    assert (waits, unmet(report)) == ([1], {"in_flight": "failed"})


def test_a_saved_429_is_not_waited_for(waits):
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

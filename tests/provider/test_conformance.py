import json
from itertools import chain, repeat

import pytest

from foreshock.provider.conformance import MEANINGS, run_checks
from tests.support.provider import LONG_WAIT, TOKEN, on_sqlite_only
from tests.support.wire import always, response, serve

DEPENDENT = dict.fromkeys(["replay", "conflict", "known_key"], "skipped")
STILL_UNKNOWN = dict.fromkeys(["replay", "known_key"], "skipped")


def not_passed(url, token=TOKEN):
    checks = run_checks(url, token)
    assert [check.name for check in checks] == list(MEANINGS)
    assert all((check.meaning is not None) == (check.status == "failed") for check in checks)
    return {check.name: check.status for check in checks if check.status != "passed"}


def test_our_providers_pass_with_one_real_call(providers, sandbox):
    assert not_passed(providers.start().url) == not_passed(providers.serve(sandbox).url) == {}
    assert [key.partition(":")[0] for key in providers.runs()] == ["ekko-conformance"]
    assert sandbox.requests == []


@on_sqlite_only
def test_a_provider_broken_in_one_way_fails_just_that_check(providers):
    url = providers.start().url
    expected = {how: {how: "failed"} for how in MEANINGS}
    expected["envelope"] |= DEPENDENT
    expected["dead"] = {"credential": "skipped", "envelope": "failed", **DEPENDENT}
    expected["dead"]["unknown_field"] = "skipped"
    expected["unknown_field_junk"] = {"unknown_field": "failed"}

    assert {how: not_passed(f"{url}/broken/{how}") for how in expected} == expected
    refused = {
        "envelope": "failed",
        **DEPENDENT,
        "unknown_field": "skipped",
        "unknown_key": "skipped",
    }
    assert not_passed(url, "not our token") == refused


@on_sqlite_only
def test_a_handler_that_crashes_on_every_payload_gives_no_evidence(providers):
    assert not_passed(f"{providers.start().url}/broken/crashing") == STILL_UNKNOWN


UNKNOWN = response({"outcome": "UNKNOWN_OUTCOME", "correlationId": "1"}, 202)
NEVER = response({"outcome": "RETRYABLE_BEFORE_ACCEPT"}, 503)
BUSY = response(b"", 429)


def succeeded(job):
    return response({"outcome": "SUCCEEDED", "correlationId": job, "result": {}})


def failure(status):
    return response({"outcome": "DEFINED_FAILURE", "errorCode": "X", "httpStatus": status}, status)


def scripted(**replies):
    """Run the checks on a provider that is still at work, but for the probes that are named."""
    usual = {"first": UNKNOWN, "replay": UNKNOWN, "conflict": failure(409), "known_key": UNKNOWN}
    replies = usual | {"unknown_field": failure(400), "unknown_key": NEVER} | replies
    keys, probes = set(), []

    def name_of(peer):
        body = json.loads(peer.body)
        if "providerIdempotencyKey" in body:
            return "known_key" if body["providerIdempotencyKey"] in keys else "unknown_key"
        if len(body) > 1:
            return "unknown_field"
        if peer.headers["Idempotency-Key"] in keys:
            return "replay" if body["payload"] == {"conformance": 1} else "conflict"
        keys.add(peer.headers["Idempotency-Key"])
        return "first"

    def script(peer):
        while peer.request():
            probes.append(peer.line)
            if peer.line.startswith("GET"):
                peer.send(response({}))
            elif peer.headers["Authorization"] != f"Bearer {TOKEN}":
                peer.send(response({}, 401))
            else:
                reply = replies[name_of(peer)]
                peer.send(reply if isinstance(reply, bytes) else next(reply))

    with serve(script) as server:
        findings = not_passed(server.url)
    assert server.accepted == len(probes), "a connection was used twice"
    return findings


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ({}, STILL_UNKNOWN),
        ({"replay": succeeded("1"), "known_key": succeeded("1")}, {}),
        ({"known_key": NEVER}, STILL_UNKNOWN | {"known_key": "failed"}),
        ({"known_key": response({}, 404)}, STILL_UNKNOWN | {"known_key": "failed"}),
        ({"replay": NEVER}, STILL_UNKNOWN | {"replay": "failed"}),
        ({"replay": succeeded("2")}, STILL_UNKNOWN | {"replay": "failed"}),
        ({"conflict": UNKNOWN}, STILL_UNKNOWN | {"conflict": "failed"}),
        ({"unknown_field": UNKNOWN}, STILL_UNKNOWN | {"unknown_field": "failed"}),
        ({"first": NEVER}, DEPENDENT),
        ({"first": NEVER, "unknown_field": NEVER}, DEPENDENT | {"unknown_field": "skipped"}),
        ({"first": NEVER, "unknown_field": UNKNOWN}, DEPENDENT | {"unknown_field": "failed"}),
        ({"unknown_key": response({}, 404)}, STILL_UNKNOWN),
    ],
    ids=lambda value: "-".join(value),
)
def test_a_check_is_skipped_only_where_there_is_no_evidence(replies, expected):
    assert scripted(**replies) == expected


def test_work_that_is_still_running_is_waited_for(monkeypatch):
    monkeypatch.setattr("foreshock.provider.conformance.OUTCOME_WAIT", LONG_WAIT)
    soon = chain([UNKNOWN] * 2, repeat(succeeded("1")))
    assert scripted(replay=soon, known_key=soon) == {}


@pytest.mark.parametrize("check", [*DEPENDENT, "unknown_field", "unknown_key"])
def test_a_rate_limit_neither_passes_nor_fails_a_check(check):
    finished = dict.fromkeys(["first", "replay", "known_key"], succeeded("1"))
    assert scripted(**finished | {check: BUSY}) == {check: "skipped"}


def test_nothing_passes_where_nothing_listens(sandbox):
    assert len(not_passed(sandbox.url_for("refused"))) == 9


@pytest.mark.parametrize(
    ("status", "envelope"),
    [
        (200, b"<html>"),
        (200, {"outcome": ["SUCCEEDED"]}),
        (200, {"outcome": "UNKNOWN_OUTCOME"}),
        (500, {"outcome": "RETRYABLE_BEFORE_ACCEPT"}),
        (422, {"outcome": "DEFINED_FAILURE", "httpStatus": 422}),
        (422, {"outcome": "DEFINED_FAILURE", "httpStatus": 400, "errorCode": "X"}),
        (401, {"outcome": "DEFINED_FAILURE", "httpStatus": 401, "errorCode": TOKEN}),
    ],
)
def test_a_flawed_envelope_fails(status, envelope):
    with serve(always(response(envelope, status))) as server:
        checks = run_checks(server.url, TOKEN)

    assert (checks[3].name, checks[3].status) == ("envelope", "failed")
    assert TOKEN not in repr(checks)

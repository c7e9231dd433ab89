import pytest

from foreshock.provider.conformance import MEANINGS, run_checks
from tests.support.provider import TOKEN
from tests.support.wire import always, response, serve

DEPENDENT = dict.fromkeys(["replay", "conflict", "unknown_field", "known_key"], "skipped")


def not_passed(url, token=TOKEN):
    checks = run_checks(url, token)
    assert [check.name for check in checks] == list(MEANINGS)
    assert all((check.meaning is not None) == (check.status == "failed") for check in checks)
    return {check.name: check.status for check in checks if check.status != "passed"}


def test_our_providers_pass_with_one_real_call(providers, sandbox):
    assert not_passed(providers.start().url) == not_passed(providers.serve(sandbox).url) == {}
    assert [key.partition(":")[0] for key in providers.runs()] == ["ekko-conformance"]
    assert sandbox.requests == []


def test_a_provider_broken_in_one_way_fails_just_that_check(providers):
    url = providers.start().url
    expected = {how: {how: "failed"} for how in MEANINGS}
    expected["envelope"] |= DEPENDENT
    expected["dead"] = {"credential": "skipped", "envelope": "failed", **DEPENDENT}
    expected["unknown_field_junk"] = {"unknown_field": "failed"}

    assert {how: not_passed(f"{url}/broken/{how}") for how in expected} == expected
    refused = {"envelope": "failed", **DEPENDENT, "unknown_key": "skipped"}
    assert not_passed(url, "not our token") == refused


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

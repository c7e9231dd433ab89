import json

import pytest

from foreshock.preflight.access import wrong_key
from tests.preflight.services import Sound, differs, run, unmet, words
from tests.support import KEY


def takes(name):
    return differs(admits=lambda self, headers: headers[name] == KEY)


def answers_a_wrong_key(*reply):
    def replies(self, headers, deposit):
        return Sound.reply(self, headers, deposit) if self.admits(headers) else reply

    return differs(reply=replies)


@pytest.mark.parametrize(
    ("service", "header", "advice"),
    [
        (takes("X-API-Key"), None, 'FORESHOCK_AUTH_HEADER=X-API-Key, and pass auth_header="X-API'),
        (Sound(), "X-API-Key", "Unset FORESHOCK_AUTH_HEADER"),
    ],
)
def test_the_header_that_works_is_named_and_used_for_the_other_checks(service, header, advice):
    report = run(service, header=header)
    assert unmet(report) == {"key": "failed"}
    assert advice in words(report, "key")


@pytest.mark.parametrize("header", ["X-API-Key", "Foreshock-Token"])
def test_a_header_that_is_set_right_passes(header):
    assert run(takes(header), header=header).passed


def test_a_key_that_no_header_gets_in_ends_the_run():
    service = takes("Foreshock-Token")
    report = run(service)
    assert unmet(report) == dict.fromkeys(report.findings, "no evidence") | {"key": "failed"}
    assert "Check FORESHOCK_API_KEY" in words(report, "key")
    assert len(service.requests) == 2


@pytest.mark.parametrize(
    "admits",
    [
        lambda self, headers: True,
        lambda self, headers: headers["Authorization"].startswith("Bearer sk_liv"),
        lambda self, headers: len(headers["Authorization"]) == len(f"Bearer {KEY}"),
    ],
    ids=["anything", "the prefix", "the length"],
)
def test_a_service_that_lets_a_made_up_key_in_fails(admits):
    report = run(differs(admits=admits))
    assert unmet(report) == {"wrong_key": "failed"}
    assert "A made-up key got a verdict" in words(report, "wrong_key")


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ((403, {}, {}), "passed"),
        ((302, {}, {"Location": "/login"}), "passed"),
        ((200, {"verdict": "HOLD"}, {}), "failed"),
        ((201, {"verdict": "CREDIT"}, {}), "no evidence"),
        ((200, {"error": "who are you?"}, {}), "no evidence"),
        ((408, {}, {}), "no evidence"),
        ((429, {}, {}), "no evidence"),
        ((500, {}, {}), "no evidence"),
    ],
)
@pytest.mark.usefixtures("waits")
def test_only_a_refusal_shows_that_a_wrong_key_is_kept_out(reply, status):
    report = run(answers_a_wrong_key(*reply), max_attempts=1)
    assert unmet(report) == ({} if status == "passed" else {"wrong_key": status})


@pytest.mark.parametrize("key", [KEY, "1", "---", "0123456789abcdef" * 4])
def test_a_made_up_key_is_never_the_real_one_and_gives_little_of_it_away(key):
    for _ in range(100):
        made_up = wrong_key(key)
        assert made_up != key
        assert len(key) < 16 or key[8:] not in made_up


def echo(key):
    escaped = "".join(f"\\u{ord(char):04x}" for char in key)
    return f'"note": {json.dumps(key)}, "reason {key}": "{escaped}", "reason_codes": ["{key}"]'


@pytest.mark.parametrize("key", [KEY, "hunter2"])
@pytest.mark.parametrize("header", [None, "X-API-Key", "hunter2"])
@pytest.mark.parametrize(
    ("status", "verdict"), [(200, "CREDIT"), (200, "HOLD"), (200, None), (400, ""), (401, "")]
)
def test_a_key_that_the_service_echoes_to_anyone_is_in_no_finding(key, header, status, verdict):
    body = f'{{"verdict": "{verdict or key}", {echo(key)}}}'.encode()
    service = differs(reply=lambda *_: (status, body, {"X_Request_ID": key}))

    report = run(service, key=key, header=header)

    assert "[redacted]" in repr(report)
    assert key not in repr(report)

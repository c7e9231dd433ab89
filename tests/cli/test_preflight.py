import json

import pytest
from click.testing import CliRunner

from foreshock.cli.preflight import MAX_DEPOSITS, preflight
from foreshock.testing import Sandbox
from tests.preflight.services import BAD, CLEAN, LISTED, Sound, differs
from tests.support import KEY
from tests.support.wire import serve


def line(fields):
    return json.dumps({"deposit_ref": "reject:mine"} | fields) + "\n"


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setattr("foreshock.cli.preflight.silence_sdk_logs", lambda: None)

    def run(url, *options, clean=None, bad=None, **variables):
        arguments = list(options)
        for name, text, default in (("clean", clean, CLEAN), ("bad", bad, BAD)):
            (tmp_path / name).write_bytes((line(default) if text is None else text).encode())
            arguments += [f"--{name}", str(tmp_path / name)]
        env = {"BASE_URL": url, "API_KEY": KEY, "AUTH_HEADER": ""} | variables
        env = {f"FORESHOCK_{name}": value for name, value in env.items()} | {"COLUMNS": "80"}
        return CliRunner().invoke(preflight, arguments, env=env, catch_exceptions=False)

    return run


@pytest.fixture
def staging():
    with Sandbox(api_key=KEY, deny=[LISTED]) as sandbox:
        yield sandbox


def test_a_sound_service_passes(command):
    service = Sound()
    with serve(service) as running:
        done = command(running.url)

    assert done.exit_code == 0
    assert done.stdout.endswith("\n\nAll 11 checks passed.\n")
    assert len(service.requests) <= int(done.stderr.removeprefix("Making up to").split()[0])


@pytest.mark.slow
def test_it_says_when_it_waits_for_a_rate_limit(command):
    def reply(self, headers, deposit):
        if len(self.requests) == 1:
            return 429, {}, {"Retry-After": 1}
        return Sound.reply(self, headers, deposit)

    with serve(differs(reply=reply)) as running:
        done = command(running.url, "--json")

    assert json.loads(done.stdout)["passed"]
    assert "Waiting 1 s for the service's rate limit" in done.stderr


def knows_one_spelling():
    return differs(is_bad=lambda self, deposit: deposit.get("from_address") == LISTED)


def needs_no_sender():
    return differs(lacks_sender=lambda self, deposit: False)


@pytest.mark.parametrize(
    ("service", "name", "other"),
    [
        (knows_one_spelling, "letter_case", "no_sender"),
        (needs_no_sender, "no_sender", "letter_case"),
    ],
)
def test_a_way_past_the_screening_fails_until_it_is_accepted(command, service, name, other):
    checksummed = line(CLEAN | {"from_address": "0x" + "C1ea" * 10})
    with serve(service()) as running:
        failed = command(running.url, clean=checksummed)
        misnamed = command(running.url, "--accept", other, "--json", clean=checksummed)
        accepted = command(running.url, "--accept", name, clean=checksummed)
        both = command(
            running.url, "--accept", name, "--accept", other, "--json", clean=checksummed
        )

    assert [done.exit_code for done in (failed, misnamed, accepted, both)] == [1, 1, 0, 0]
    assert failed.stdout.endswith("Not ready: 1 failed, 0 with no evidence, 10 passed.\n")
    assert accepted.stdout.endswith(f"10 checks passed, and you accepted {name}.\n")
    reports = [json.loads(done.stdout) for done in (misnamed, both)]
    assert [(one["passed"], one["accepted"]) for one in reports] == [(False, []), (True, [name])]


@pytest.mark.parametrize("name", ["bad", "sender", "in_flight", "all", "letter_case,no_sender"])
def test_no_other_check_can_be_accepted(command, sandbox, name):
    done = command(sandbox.url, "--accept", name)
    assert "is not one of 'letter_case', 'no_sender'" in done.stderr
    assert (done.exit_code, sandbox.requests) == (2, [])


@pytest.mark.parametrize(
    ("options", "tally"),
    [
        ((), "1 failed, 0 with no evidence, 10 passed."),
        (("--accept", "no_sender"), "0 failed, 0 with no evidence, 10 passed. You accepted no_"),
    ],
)
def test_a_rehearsal_has_an_exit_code_of_its_own(command, staging, options, tally):
    done = command(staging.url, *options)

    assert done.exit_code == 3
    assert f"proves nothing about the service.\nNot ready: {tally}" in done.stdout


def test_the_json_has_each_check_and_a_rehearsal_has_not_passed(command, staging):
    done = command(staging.url, "--json", "--accept", "no_sender", AUTH_HEADER="X-API-Key")

    report = json.loads(done.stdout)
    assert (done.exit_code, report["passed"], report["rehearsal"]) == (3, False, True)
    assert report["accepted"] == ["no_sender"]
    assert report["proved_fields"] == ["from_address"]
    assert [check["kind"] for check in report["checks"]] == ["must"] * 11 + ["note"] * 5
    assert report["checks"][0] == {
        "name": "key",
        "kind": "must",
        "status": "passed",
        "seen": "It got a verdict in X-API-Key.",
        "advice": "",
    }


def test_a_sandbox_that_credits_everything_fails(command, sandbox):
    done = command(sandbox.url, API_KEY=sandbox.api_key)
    assert done.exit_code == 3
    assert done.stdout.endswith("Not ready: 2 failed, 3 with no evidence, 6 passed.\n")


def test_a_dead_service_gives_no_evidence(command, sandbox):
    done = command(sandbox.url_for("refused"))
    assert done.exit_code == 1
    assert done.stdout.endswith("Not ready: 0 failed, 11 with no evidence, 0 passed.\n")


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_the_services_text_stays_text_and_holds_no_key(command, options):
    credit = {"verdict": "CREDIT", "reason \x1b[2J[red]": KEY, "more": "x" * 300}
    with serve(differs(credit=credit)) as service:
        done = command(service.url, *options)

    assert "[2J[red]" in done.output
    assert "\x1b" not in done.output
    assert KEY not in "".join(done.output.split())
    assert options or max(map(len, done.output.splitlines())) <= 80


def test_files_as_they_are_really_saved_pass(command):
    clean, bad = (f"\ufeff\n {line(one)} \n".replace("\n", "\r\n") for one in (CLEAN, BAD))
    with serve(Sound()) as service:
        assert command(service.url, clean=clean, bad=bad).exit_code == 0


@pytest.mark.parametrize("name", ["clean", "bad"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "The file holds no deposit"),
        ("deposit_ref,amount\n", "The file looks like CSV"),
        (line(BAD) + line({"sender": LISTED}), "line 2: unknown field 'sender'"),
        (line({"from_address": [LISTED]}), "line 1: from_address must be one str"),
        (line({"from_address": f"{LISTED} "}), "line 1: from_address has a space around it"),
        (line(BAD) * (MAX_DEPOSITS + 1), "The file has over 500 deposits"),
    ],
    ids=["empty", "csv", "a misspelt field", "two senders", "a pasted space", "too many"],
)
def test_a_file_that_cant_be_used_is_refused_before_any_request(
    command, sandbox, name, text, cause
):
    done = command(sandbox.url, **{name: text})
    assert f"'--{name}': {cause}" in done.stderr
    assert (done.exit_code, sandbox.requests) == (2, [])


def test_a_deposit_that_its_new_ref_makes_too_large_is_named(command, staging):
    done = command(staging.url, clean=line({"memo": "x" * 65_495}))
    assert "the limit is 64 KiB" in done.stderr
    assert done.exit_code == 2


def test_a_bad_setting_is_named(command, sandbox):
    done = command(sandbox.url, AUTH_HEADER="Idempotency-Key")
    assert "Error: FORESHOCK_AUTH_HEADER " in done.stderr
    assert (done.exit_code, sandbox.requests) == (2, [])

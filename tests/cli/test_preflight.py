import json

import pytest
from click.testing import CliRunner

from foreshock.cli.preflight import MAX_DEPOSITS, preflight
from foreshock.testing import Sandbox
from tests.preflight.services import BAD, CLEAN, LISTED, differs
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


def test_the_sandbox_with_a_deny_list_passes_as_a_rehearsal(command, staging):
    done = command(staging.url)

    assert done.exit_code == 0
    assert done.stdout.endswith("proves nothing about the service.\nAll 8 checks passed.\n")
    assert len(staging.requests) <= int(done.stderr.removeprefix("Making up to").split()[0])


def test_the_json_has_each_check(command, staging):
    done = command(staging.url, "--json", AUTH_HEADER="X-API-Key")

    report = json.loads(done.stdout)
    assert (report["passed"], report["rehearsal"]) == (True, True)
    assert report["proved_fields"] == ["from_address"]
    assert [check["kind"] for check in report["checks"]] == ["must"] * 8 + ["note"] * 8
    assert report["checks"][0] == {
        "name": "key",
        "kind": "must",
        "status": "passed",
        "seen": "It got a verdict in X-API-Key.",
        "advice": "",
    }


def test_a_sandbox_that_credits_everything_fails(command, sandbox):
    done = command(sandbox.url, API_KEY=sandbox.api_key)
    assert done.exit_code == 1
    assert done.stdout.endswith("Not ready: 1 failed, 1 with no evidence, 6 passed.\n")


def test_a_dead_service_gives_no_evidence(command, sandbox):
    done = command(sandbox.url_for("refused"))
    assert done.exit_code == 1
    assert done.stdout.endswith("Not ready: 0 failed, 8 with no evidence, 0 passed.\n")


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_the_services_text_stays_text_and_holds_no_key(command, options):
    credit = {"verdict": "CREDIT", "reason \x1b[2J[red]": KEY, "more": "x" * 300}
    with serve(differs(credit=credit)) as service:
        done = command(service.url, *options)

    assert "[2J[red]" in done.output
    assert "\x1b" not in done.output
    assert KEY not in "".join(done.output.split())
    assert options or max(map(len, done.output.splitlines())) <= 80


def test_files_as_they_are_really_saved_pass(command, staging):
    clean, bad = (f"\ufeff\n {line(one)} \n".replace("\n", "\r\n") for one in (CLEAN, BAD))
    assert command(staging.url, clean=clean, bad=bad).exit_code == 0


@pytest.mark.parametrize("name", ["clean", "bad"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "The file holds no deposit"),
        ("deposit_ref,amount\n", "The file looks like CSV"),
        (line(BAD) + line({"sender": LISTED}), "line 2: unknown field 'sender'"),
        (line({"from_address": [LISTED]}), "line 1: from_address must be one str"),
        (line(BAD) * (MAX_DEPOSITS + 1), "The file has over 500 deposits"),
    ],
    ids=["empty", "csv", "a misspelt field", "two senders", "too many"],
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

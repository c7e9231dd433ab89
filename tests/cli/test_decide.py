import json
import subprocess

import pytest

from tests.support import FORESHOCK

LINES = '{"deposit_ref": "a", "amount": 1.100000000000000001}\n{"deposit_ref": "é", "round": 2}\n'


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    "data",
    [
        LINES.encode(),
        LINES.strip().encode("utf-8-sig"),
        LINES.replace("\n", "\r\n").encode(),
        LINES.replace("\n", "\r").encode(),
        LINES.replace("\n", "  \n\n \t\n").encode(),
        b"".join(line.encode("utf-8-sig") for line in LINES.splitlines(keepends=True)),
    ],
    ids=["clean", "bom", "crlf", "cr", "blank lines", "joined files"],
)
def test_a_file_as_it_is_really_saved_gives_exact_records(foreshock, service, tmp_path, data):
    (tmp_path / "in.jsonl").write_bytes(data)

    done = foreshock("decide", tmp_path / "in.jsonl")

    assert (done.returncode, done.stderr.split()) == (0, ["2", "CREDIT"])
    assert [(record["request_body"], record["round"]) for record in records(done)] == [
        ('{"amount":"1.100000000000000001","deposit_ref":"a"}', 0),
        ('{"deposit_ref":"é"}', 2),
    ]


def test_records_keep_the_files_order_and_a_hold_fails_the_run(foreshock, service):
    refs = [f"{('unavailable', 'credit', 'reject', 'credit')[n % 4]}:{n}" for n in range(100)]
    data = "\n".join(json.dumps({"deposit_ref": ref}) for ref in refs).encode()

    done = foreshock("decide", "-", "--concurrency", "16", stdin=data)

    assert [record["deposit_ref"] for record in records(done)] == refs
    assert done.returncode == 1
    for count in ("50 CREDIT", "25 HOLD (SERVER_ERROR)", "25 REJECT"):
        assert count in done.stderr


def test_a_bad_line_is_reported_and_stops_no_other(foreshock, service):
    bad = {
        b'{"deposit_ref": "x"': "not JSON",
        b'{"deposit_ref": "\xe9"}': "not UTF-8",
        b'{"deposit_ref": "x", "amount": "1,5"}': "amount must be digits",
        b'{"deposit_ref": "x", "deposit_ref": "y"}': "the key 'deposit_ref' appears twice",
        b'{"deposit_ref": "x", "\\u001b[2J": 1}': "unknown field '\\x1b[2J'",
        b"x" * 3_000_000: "the line is over 1 MiB",
    }

    done = foreshock("decide", "-", stdin=b"\n".join([b"", *bad, b'{"deposit_ref": "good"}']))

    for number, cause in enumerate(bad.values(), start=2):
        assert f"line {number}: {cause}" in done.stderr
    assert [request.deposit_ref for request in service.requests] == ["good"]
    assert (done.returncode, len(records(done))) == (1, 1)


ROWS = [{"deposit_ref": f"dep_{n}", "amount": "1"} for n in range(40_000)]


@pytest.mark.parametrize(
    ("data", "named"),
    [
        ("deposit_ref,amount\n" + "dep_1,1\n" * 50, "looks like CSV"),
        (json.dumps(ROWS), "is a JSON array"),
    ],
    ids=["csv", "an array of over 1 MiB"],
)
def test_another_format_is_named_once_and_nothing_is_sent(foreshock, service, data, named):
    done = foreshock("decide", "-", stdin=data.encode())

    (message,) = done.stderr.splitlines()
    assert named in message
    assert (done.returncode, done.stdout, service.requests) == (1, "", [])


def test_an_empty_file_is_no_success(foreshock, service):
    done = foreshock("decide", "-")
    assert (done.returncode, done.stderr) == (1, "The file holds no deposit.\n")


def test_a_record_comes_out_before_the_input_ends(service):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([FORESHOCK, "decide", "-"], **pipes) as process:
        process.stdin.write(b'{"deposit_ref": "a"}\n')
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["verdict"] == "CREDIT"
        process.communicate()


def test_settings_are_named_as_the_user_knows_them(foreshock, monkeypatch):
    assert "Set the environment variable FORESHOCK_BASE_URL" in foreshock("decide", "-").stderr
    monkeypatch.setenv("FORESHOCK_BASE_URL", "http://screening.example")
    monkeypatch.setenv("FORESHOCK_API_KEY", "key")

    done = foreshock("decide", "-")

    assert done.returncode == 2
    assert "FORESHOCK_BASE_URL must use https" in done.stderr

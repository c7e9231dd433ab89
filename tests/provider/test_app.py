import http.client
import socket
import subprocess
import sys
import traceback
from contextlib import closing

import httpx
import pytest
import yaml
from openapi_spec_validator import OpenAPIV31SpecValidator

from foreshock.provider import DefinedFailure, StoreError, create_app
from tests.support import ROOT
from tests.support.provider import AUTH, LONG_WAIT, TOKEN, gist, limit, on_sqlite_only

SPEC = ROOT / "api/provider.openapi.yaml"
HEADERS = AUTH | {"Content-Type": "application/json", "Idempotency-Key": "k"}
BAD_KEY = "400 KEY_MUST_BE_1_TO_255_ASCII_CHARACTERS"
BAD_PAYLOAD = "400 PAYLOAD_MUST_BE_A_NON_EMPTY_OBJECT"
GOOD = b'{"payload":{"a":1}}'

EITHER = [
    ({"Content-Type": "text/plain"}, GOOD, "415 CONTENT_TYPE_MUST_BE_JSON"),
    ({}, b"{", "400 MALFORMED_JSON"),
    ({}, b'{"payload":{"a":NaN}}', "400 MALFORMED_JSON"),
    ({}, b"[]", "400 ENVELOPE_MUST_BE_AN_OBJECT"),
    ({}, b'{"payload":{"a":1},"more":null}', "400 UNKNOWN_ENVELOPE_FIELD"),
    ({}, b'{"payload":{"a":1},"payload":{"a":1}}', "400 DUPLICATE_FIELD"),
    ({}, b'{"payload":{"a":' + b"[" * 30_000 + b"]" * 30_000 + b"}}", "400 NESTED_TOO_DEEP"),
    ({}, GOOD.ljust(65_537), "413 BODY_OVER_64_KIB"),
    ({}, [GOOD, b" " * 40_000, b" " * 40_000], "413 BODY_OVER_64_KIB"),
]
EXECUTIONS = [
    ({"Idempotency-Key": None}, GOOD, "400 MISSING_IDEMPOTENCY_KEY"),
    ({"Idempotency-Key": "k" * 256}, GOOD, BAD_KEY),
    ({"idempotency-key": "a second"}, GOOD, BAD_KEY),
    *[({}, body, BAD_PAYLOAD) for body in (b"{}", b'{"payload":{}}', b'{"payload":[1]}')],
]
RECONCILIATIONS = [
    ({}, b'{"providerIdempotencyKey":%s}' % key, BAD_KEY)
    for key in (b"null", b'""', b"1", rb'"\u0000"', b'"%s"' % (b"k" * 256))
]
TOKENS = [None, "Bearer", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x", b"Bearer \xe9"]


def test_each_bad_request_gets_a_clear_refusal_and_stores_nothing(providers):
    provider = providers.start()
    unauthorized = [({"Authorization": token}, GOOD, "401 UNAUTHORIZED") for token in TOKENS]
    for path, outcome, cases in [
        ("/v1/executions", "DEFINED_FAILURE", EITHER + EXECUTIONS),
        ("/v1/executions", "UNKNOWN_OUTCOME", unauthorized),
        ("/v1/reconciliations", "UNKNOWN_OUTCOME", EITHER + RECONCILIATIONS + unauthorized),
        ("/v1/executions/", "UNKNOWN_OUTCOME", [({}, GOOD, "404 NOT_FOUND")]),
    ]:
        for changes, body, expected in cases:
            headers = [item for item in (HEADERS | changes).items() if item[1] is not None]
            response = provider.http.post(path, content=body, headers=headers)
            assert gist(response) == expected.replace(" ", f" {outcome} "), (path, changes)
            assert response.headers["Cache-Control"] == "no-store"

    assert providers.rows() == providers.runs() == []
    largest = provider.http.post("/v1/executions", content=GOOD.ljust(65_536), headers=HEADERS)
    assert gist(largest) == "200 SUCCEEDED"


def test_a_refusal_never_says_that_work_failed_which_may_have_been_done(providers):
    def refusals(provider):
        for changes, body, expected in EITHER + EXECUTIONS[2:]:
            answer = provider.http.post("/v1/executions", content=body, headers=HEADERS | changes)
            yield gist(answer), expected.replace(" ", " UNKNOWN_OUTCOME ")

    with providers.fragile() as outage:
        provider = providers.start()
        assert gist(provider.execute("k")) == "200 SUCCEEDED"
        seen = list(refusals(provider))
        with outage():
            seen += refusals(provider)

    assert [answer for answer, _ in seen] == [expected for _, expected in seen]


@on_sqlite_only
def test_a_client_that_is_still_sending_gets_to_read_its_refusal(providers):
    url = httpx.URL(providers.start(limit("provider.app.DRAIN_SECONDS", LONG_WAIT)).url)
    with closing(http.client.HTTPConnection(url.host, url.port, timeout=20)) as connection:
        connection.request("POST", "/v1/executions", GOOD.ljust(8 * 2**20), HEADERS)
        assert connection.getresponse().status == 413


@on_sqlite_only
def test_a_wrong_token_or_length_is_refused_before_the_body_comes(providers):
    url = httpx.URL(providers.start().url)
    for token, status in (("wrong", b" 401 "), (TOKEN, b" 413 ")):
        headers = HEADERS | {"Authorization": f"Bearer {token}", "Content-Length": 10**9}
        lines = ["POST /v1/executions HTTP/1.1", "Host: x", *map("%s: %s".__mod__, headers.items())]
        with socket.create_connection((url.host, url.port), timeout=20) as connection:
            connection.sendall("\r\n".join([*lines, "", ""]).encode())
            assert status in connection.recv(100)


def test_the_contract_is_valid_openapi():
    assert list(OpenAPIV31SpecValidator(yaml.safe_load(SPEC.read_text())).iter_errors()) == []


@pytest.mark.slow
def test_schemathesis_finds_no_500_and_no_disagreement(providers, tmp_path):
    provider = providers.start()
    # The protocol's 503 is an answer, so it is no server error and no refusal of good input.
    (tmp_path / "schemathesis.toml").write_text(
        "[checks]\n"
        'not_a_server_error.expected-statuses = ["2xx", "4xx", "503"]\n'
        'positive_data_acceptance.expected-statuses = ["2xx", "401", "409", "503"]\n'
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", SPEC, "--url", provider.url]
    command += ["--header", f"Authorization: Bearer {TOKEN}", "--seed", "1", "--max-examples", "30"]
    command += ["--suppress-health-check", "too_slow", "--request-timeout", str(LONG_WAIT)]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert providers.runs()
    assert "Traceback" not in provider.log.read_text()


async def coroutine(payload, key): ...


@pytest.mark.parametrize(
    ("handler", "token", "error", "message"),
    [
        (max, " ", ValueError, "token must be one non-empty line"),
        (max, None, TypeError, "token must be a str"),
        (coroutine, TOKEN, TypeError, "handler must be a plain function"),
    ],
)
def test_the_app_will_not_start_badly_configured(tmp_path, handler, token, error, message):
    with pytest.raises(error, match=message):
        create_app(handler, token=token, database_url=f"sqlite:///{tmp_path}/p.db", create=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("handler", "token", "url"),
    [
        (None, "hunter2", "postgresql://u:hunter2@127.0.0.1/db"),
        (max, "hunter2\0", "postgresql://u:hunter2@127.0.0.1/db"),
        (max, "hunter2", "mysql://u:hunter2@127.0.0.1/db"),
        (max, "hunter2", "postgresql://u@{refused}/db?password=hunter2"),
        (max, "hunter2", "sqlite:///{tmp_path}/missing.db"),
    ],
)
def test_a_failed_start_leaves_no_secret_in_a_frame(sandbox, tmp_path, handler, token, url):
    refused = sandbox.url_for("refused").partition("//")[2]
    with pytest.raises((TypeError, ValueError, StoreError)) as caught:
        create_app(
            handler, token=token, database_url=url.format(refused=refused, tmp_path=tmp_path)
        )

    below_the_test = caught.type, caught.value, caught.tb.tb_next
    report = traceback.TracebackException(*below_the_test, capture_locals=True)
    assert "hunter2" not in "".join(report.format())


@pytest.mark.parametrize("arguments", [("", 400), ("X" * 65, 400), ("X", 399), ("X", "400")])
def test_a_failure_that_the_platform_would_misread_cannot_be_made(arguments):
    with pytest.raises(ValueError, match="must be"):
        DefinedFailure(*arguments)

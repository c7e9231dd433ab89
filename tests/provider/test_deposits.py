from foreshock import idempotency_key
from tests.provider.service import credit, screening, status
from tests.support import eventually
from tests.support.provider import (
    AUTH,
    NO_FINISHER,
    SUCCEEDED,
    UNKNOWN,
    gist,
    limit,
    on_sqlite_only,
)

pytestmark = on_sqlite_only


def test_only_an_answer_of_the_service_is_a_success(providers, sandbox):
    provider = providers.serve(sandbox)
    expected = {
        "credit": ("200 SUCCEEDED", "CREDIT"),
        "reject": ("200 SUCCEEDED", "REJECT"),
        "list_stale": ("200 SUCCEEDED", "HOLD"),
        "unknown_verdict": ("200 SUCCEEDED", "HOLD"),
        "forbidden": ("502 DEFINED_FAILURE SCREENING_REFUSED", None),
        **dict.fromkeys(
            ["redirect_credit", "unavailable", "html_page", "reset", "rate_limited"],
            ("202 UNKNOWN_OUTCOME", None),
        ),
    }

    answers = {name: provider.execute(name, deposit_ref=f"{name}:1") for name in expected}

    verdict = {name: r.json().get("result", {}).get("verdict") for name, r in answers.items()}
    assert {name: (gist(r), verdict[name]) for name, r in answers.items()} == expected
    assert sandbox.api_key not in provider.log.read_text()


def test_a_payload_is_read_exactly_or_refused_by_its_field(providers, sandbox):
    provider = providers.serve(sandbox)
    sender = b'"from_address":"a"'
    body = b'{"payload":{"deposit_ref":"d","amount":1.100000000000000001,"round":3,%s}}' % sender
    headers = AUTH | {"Idempotency-Key": "k", "Content-Type": "application/json"}

    result = provider.http.post("/v1/executions", content=body, headers=headers).json()["result"]

    assert result["request_body"] == (
        '{"amount":"1.100000000000000001","deposit_ref":"d","from_address":"a"}'
    )
    assert result["idempotency_key"] == idempotency_key("d", 3)
    for code, payload in {
        "INVALID_DEPOSIT_REF": {"amount": "1"},
        "INVALID_AMOUNT": {"deposit_ref": "d", "amount": "-1"},
        "INVALID_ROUND": {"deposit_ref": "d", "round": -1},
        "UNKNOWN_DEPOSIT_FIELD": {"deposit_ref": "d", "ammount": "1"},
        "INVALID_EXTRA": {"deposit_ref": "d", "extra": [1]},
    }.items():
        assert gist(provider.execute(code, **payload)) == f"422 DEFINED_FAILURE {code}"
    assert len(sandbox.requests) == 1


def test_an_error_code_comes_from_the_error_and_not_from_its_wording(providers, sandbox):
    provider = providers.serve(sandbox)
    for key, (fields, code) in enumerate(
        [
            (b'"extra":{"n":0.12345678901234567890123}', "INVALID_EXTRA"),
            (rb'"memo":"\ud800"', "INVALID_DEPOSIT"),
        ]
    ):
        headers = AUTH | {"Idempotency-Key": str(key), "Content-Type": "application/json"}
        body = b'{"payload":{"deposit_ref":"d",%s}}' % fields

        answer = provider.http.post("/v1/executions", content=body, headers=headers)

        assert gist(answer) == f"422 DEFINED_FAILURE {code}"


def test_only_an_alert_about_the_one_and_only_request_is_a_failure(providers):
    refused = "502 DEFINED_FAILURE SCREENING_REFUSED"
    close = {"Connection": "close"}  # So that no request is sent again for a stale connection.
    cases = {
        "lost, then 401": ([None, status(401, **close)], UNKNOWN),
        "504, then 403": ([status(504, **close), status(403, **close)], UNKNOWN),
        "409 in flight": ([status(409, Retry_After=600, **close)], UNKNOWN),
        **{str(code): ([status(code, **close)], UNKNOWN) for code in (408, 421, 425)},
        **{str(code): ([status(code, **close)], refused) for code in (400, 401, 404, 409)},
    }
    with screening(lambda ref: cases[ref][0][: service.refs.count(ref)][-1]) as service:
        provider = providers.serve(service, NO_FINISHER)

        answers = {ref: gist(provider.execute(ref, deposit_ref=ref)) for ref in cases}

    assert answers == {ref: expected for ref, (_, expected) in cases.items()}
    assert service.refs[:4] == ["lost, then 401"] * 2 + ["504, then 403"] * 2


def test_serve_sends_the_key_in_the_header_that_the_environment_names(providers, monkeypatch):
    monkeypatch.setenv("FORESHOCK_AUTH_HEADER", "X-API-Key")
    with screening() as service:
        assert gist(providers.serve(service).execute("k", deposit_ref="d")) == SUCCEEDED
    assert (service.headers["X-API-Key"], service.headers["Authorization"]) == ("key", None)


def readiness(provider):
    response = provider.http.get("/health/ready")
    return response.status_code, response.json()["status"]


def test_readiness_follows_what_the_service_last_said_of_the_key(providers):
    ready, refused = (200, "ok"), (503, "API key refused")
    steps = [
        (status(503), ready),
        (status(403, Idempotency_Replayed="true"), ready),
        (status(401), refused),
        (status(503), refused),
        (credit("4"), ready),
        (status(403), refused),
        (status(400), ready),
    ]
    with screening(lambda ref: steps[int(ref)][0]) as service:
        provider = providers.serve(service, NO_FINISHER)
        for number, (_, expected) in enumerate(steps):
            provider.execute(f"k{number}", deposit_ref=str(number))
            assert (number, readiness(provider)) == (number, expected)


def test_a_provider_that_gets_no_calls_finds_out_that_its_key_works_again(providers):
    with screening(lambda ref: status(401)) as service:
        provider = providers.serve(service, limit("provider.api_key.RECHECK_SECONDS", 0.05))
        provider.execute("k", deposit_ref="d")
        eventually(lambda: len(service.refs) > 2)
        assert readiness(provider)[0] == 503

        service.answer = credit

        eventually(lambda: readiness(provider)[0] == 200)
    assert set(service.refs[1:]) == {"foreshock-readiness"}

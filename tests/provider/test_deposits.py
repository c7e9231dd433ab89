from concurrent.futures import ThreadPoolExecutor

import httpx

from foreshock import idempotency_key
from tests.support import eventually
from tests.support.provider import AUTH, gist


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
    body = b'{"payload":{"deposit_ref":"d","amount":1.100000000000000001,"round":3}}'
    headers = AUTH | {"Idempotency-Key": "k", "Content-Type": "application/json"}

    result = provider.http.post("/v1/executions", content=body, headers=headers).json()["result"]

    assert result["request_body"] == '{"amount":"1.100000000000000001","deposit_ref":"d"}'
    assert result["idempotency_key"] == idempotency_key("d", 3)
    for code, payload in {
        "INVALID_DEPOSIT_REF": {"amount": "1"},
        "INVALID_AMOUNT": {"deposit_ref": "d", "amount": "-1"},
        "INVALID_ROUND": {"deposit_ref": "d", "round": -1},
        "UNKNOWN_DEPOSIT_FIELD": {"deposit_ref": "d", "ammount": "1"},
    }.items():
        assert gist(provider.execute(code, **payload)) == f"422 DEFINED_FAILURE {code}"
    assert len(sandbox.requests) == 1


def test_what_an_outage_or_a_kill_left_unknown_is_finished_under_the_same_key(providers, sandbox):
    doomed = providers.serve(sandbox)
    sandbox.play("unavailable")
    assert doomed.execute("outage", deposit_ref="a", round=2).status_code == 202
    assert doomed.http.get("/health/ready").is_success
    sandbox.play("hang")
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(doomed.execute, "kill", deposit_ref="b")
        eventually(lambda: sandbox.requests[-1].deposit_ref == "b")
        doomed.kill()
    assert isinstance(call.exception(), httpx.TransportError)

    sandbox.play("unavailable")
    before = len(sandbox.requests)
    provider = providers.serve(sandbox)
    eventually(lambda: len(sandbox.requests) >= before + 2)  # The finisher meets the outage too.
    sandbox.play("credit")

    for key in ("outage", "kill"):
        result = eventually(lambda key=key: provider.reconcile(key).json().get("result"), 60)
        assert result["verdict"] == "CREDIT"
    keys = {request.idempotency_key for request in sandbox.requests}
    assert keys == {idempotency_key("a", 2), idempotency_key("b")}

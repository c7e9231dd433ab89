import socket

import httpx
import pytest

from foreshock import Client, Deposit, Verdict, testing
from foreshock.testing import MATRIX, Sandbox
from tests.support import DEPOSIT, row


def post(sandbox, content=b'{"deposit_ref":"d"}', path="/v1/decide/deposit", **headers):
    usual = {"Authorization": f"Bearer {sandbox.api_key}", "Content-Type": "application/json"}
    usual["Idempotency-Key"] = "k"
    usual |= {name.replace("_", "-"): value for name, value in headers.items()}
    return httpx.post(sandbox.url + path, content=content, headers=usual, trust_env=False)


def test_the_matrix_has_all_twenty_rows_under_unique_names():
    assert {scenario.row for scenario in MATRIX} == {*range(1, 21), None}
    assert len({scenario.name for scenario in MATRIX}) == len(MATRIX)
    assert [s.row for s in MATRIX if s.verdict == "CREDIT"] == [1, 10, 20, None]


def test_a_production_client_is_refused_and_its_key_not_kept(sandbox):
    with Client(sandbox.url, "sk_live_1") as client:
        decision = client.decide(DEPOSIT)

    assert (row(decision), decision.status_code) == ("HOLD BAD_STATUS ALERT", 401)
    assert "sk_live" not in repr(dict(sandbox.requests[0].headers))


@pytest.mark.parametrize("first", ["credit", "reject", "risk_hold", "degraded_credit"])
def test_a_key_has_one_verdict_which_is_replayed(sandbox, first):
    sandbox.play(first)
    one = post(sandbox)
    sandbox.play("list_stale")
    two = post(sandbox)

    assert one.json() == two.json()
    assert one.json()["deposit_ref"] == "d"
    assert [r.headers.get("Idempotency-Replayed") for r in (one, two)] == [None, "true"]
    assert [(r.scenario, r.replayed) for r in sandbox.requests] == [(first, False), (first, True)]


def test_an_outage_hides_a_stored_verdict_and_stores_none(sandbox):
    statuses = []
    for name in ("unavailable", "credit", "unavailable", "reject"):
        sandbox.play(name)
        statuses.append(post(sandbox).status_code)

    assert statuses == [503, 200, 503, 200]
    assert [request.verdict for request in sandbox.requests] == [None, "CREDIT", None, "CREDIT"]


@pytest.mark.parametrize(
    ("request_", "status", "detail"),
    [
        ({"content": b"{"}, 400, "Expecting"),
        ({"content": b"{}"}, 400, "deposit_ref"),
        ({"content": b'{"deposit_ref":"d","amount":1.5}'}, 400, "$.amount"),
        ({"content": b'{"deposit_ref":"refused:1"}'}, 400, "URL of its own"),
        ({"content": iter([b"{}"])}, 400, "Content-Length"),
        ({"Idempotency_Key": ""}, 400, "Idempotency-Key"),
        ({"Content_Type": "text/plain"}, 400, "Content-Type"),
        ({"path": "/decide"}, 404, "/v1/decide/deposit"),
    ],
)
def test_a_request_off_the_contract_gets_a_problem(sandbox, request_, status, detail):
    response = post(sandbox, **request_)

    assert (response.status_code, response.json()["fail_closed_action"]) == (status, "HOLD")
    assert detail in response.json()["detail"]


def test_half_a_request_is_not_answered_or_logged(sandbox):
    with socket.create_connection(("127.0.0.1", httpx.URL(sandbox.url).port)) as connection:
        connection.sendall(b"POST /v1/decide/deposit HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1024) == b""

    assert sandbox.requests == []


def test_a_ref_plays_its_scenario_over_the_current_one(sandbox):
    client = sandbox.client()
    verdicts = [client.decide(Deposit(ref)).verdict for ref in ("reject:1", "reject", "eth:1")]
    assert verdicts == ["REJECT", "CREDIT", "CREDIT"]


@pytest.mark.parametrize(
    ("name", "detail"),
    [("tls_expired", "expired"), ("tls_wrong_host", "mismatch"), ("tls_untrusted", "issuer")],
)
def test_each_certificate_fails_in_its_own_way_until_recovery(sandbox, name, detail):
    client = sandbox.client(base_url=sandbox.url_for(name))

    assert detail in client.decide(DEPOSIT).detail
    sandbox.recover()
    assert client.decide(DEPOSIT).verdict is Verdict.CREDIT


def test_a_dns_fault_touches_one_url_and_ends_with_its_sandbox():
    real = socket.getaddrinfo
    with Sandbox() as one:
        broken = one.client(base_url=one.url_for("dns_failure"))
        with Sandbox() as other:
            other.url_for("dns_failure")
        assert broken.decide(DEPOSIT).cause == "DNS"
        assert one.client().decide(DEPOSIT).verdict is Verdict.CREDIT
        same_host = one.client(base_url=one.url.replace("127.0.0.1", "localhost"))
        assert same_host.decide(DEPOSIT).verdict is Verdict.CREDIT
    assert socket.getaddrinfo is real


def test_misuse_says_what_to_do(sandbox):
    with pytest.raises(ValueError, match="choose from credit, "):
        sandbox.play("nope")
    with pytest.raises(ValueError, match=r"url_for\('refused'\)"):
        sandbox.play("refused")
    with pytest.raises(ValueError, match=r"play\('hang'\)"):
        sandbox.url_for("hang")
    with pytest.raises(RuntimeError, match="with Sandbox"):
        Sandbox().client()
    with pytest.raises(AttributeError, match="Sandpit"):
        _ = testing.Sandpit

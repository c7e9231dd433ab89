"""What is kept holds no secret, and is otherwise what the service said."""

import json
import traceback

import pytest

from foreshock import AsyncClient, Client
from tests.client.service import Service, hang_up, tunnel
from tests.support import DEPOSIT, KEY, URL
from tests.support.wire import response, serve, tls_pair

PASSWORD = "proxy-password-77"
REJECTION = {
    "verdict": "REJECT",
    "pool": "compliance_quarantine",
    "risk_level": "compliance_high",
    "reason_codes": ["compliance_list"],
}


def acted_on(decision):
    return {name: decision.to_dict()[name] for name in REJECTION}


@pytest.mark.parametrize("answered", [True, False])
def test_the_record_names_the_service_that_was_asked(service, either_client, answered):
    if not answered:
        service.answer = hang_up
    with either_client(f"{service.url}/staging", KEY, max_attempts=1) as client:
        decision = client.decide(DEPOSIT)

    assert decision.service == decision.to_dict()["service"] == f"{service.url}/staging"


@pytest.mark.parametrize("userinfo", ["compliance", "compliance:", f"compliance:{PASSWORD}"])
def test_a_proxys_user_name_does_not_rewrite_the_answer(userinfo):
    tls, trust = tls_pair()
    with Service(lambda request: response(REJECTION), tls) as service, serve(tunnel) as proxy:
        through = f"http://{userinfo}@127.0.0.1:{proxy.port}"
        with Client(service.url, KEY, ssl_context=trust, proxy=through) as client:
            assert acted_on(client.decide(DEPOSIT)) == REJECTION


def test_a_short_key_does_not_rewrite_the_answer(service):
    service.answer = lambda request: response(REJECTION)
    with Client(service.url, "compliance") as client:
        assert acted_on(client.decide(DEPOSIT)) == REJECTION


@pytest.mark.parametrize("status", [200, 401])
def test_a_real_key_that_is_echoed_is_kept_nowhere(service, caplog, status):
    echo = {"verdict": "HOLD", "pool": KEY, "risk_level": KEY, "reason_codes": [KEY]}
    service.answer = lambda request: response(echo, status, X_Request_ID=KEY)
    with Client(service.url, KEY) as client:
        decision = client.decide(DEPOSIT)

    assert (decision.status_code, len(caplog.records)) == (status, 1)
    assert KEY not in f"{json.dumps(decision.to_dict())} {decision!r} {vars(caplog.records[0])}"


@pytest.mark.parametrize("kind", [Client, AsyncClient])
@pytest.mark.parametrize(
    "mistake",
    [
        {"timeout": "5"},
        {"ssl_context": "ca.pem"},
        {"base_url": "screening.example"},
        {"base_url": KEY, "api_key": URL},
        {"base_url": f"https://user:{PASSWORD}@screening.example"},
        {"api_key": f"{KEY}\n{KEY}"},
        {"api_key": KEY.encode()},
        {"proxy": f"socks5://user:{PASSWORD}@proxy.example"},
        {"max_attempts": 0},
        {"on_coverage_degraded": "log"},
    ],
    ids=lambda mistake: "+".join(mistake),
)
def test_a_tracker_that_prints_locals_finds_no_secret_when_construction_fails(kind, mistake):
    options = {"base_url": URL, "api_key": KEY, "proxy": f"http://user:{PASSWORD}@proxy.example"}
    with pytest.raises((TypeError, ValueError)) as caught:
        kind(**options | mistake)

    below_the_test = caught.tb.tb_next
    report = traceback.TracebackException(
        caught.type, caught.value, below_the_test, capture_locals=True
    )
    assert [line for line in report.format() if KEY in line or PASSWORD in line] == []

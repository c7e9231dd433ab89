"""Each contender, as a function that makes one small POST and checks the parsed answer.

All are shared between threads, as an application would share them, and none retries.
"""

import http.client
import json
import ssl
import threading
from collections.abc import Callable

import httpx
import increase
import stripe

from foreshock import Client, Deposit, Verdict

Call = Callable[[], None]

FIELDS = {
    "network": "ethereum",
    "asset": "USDC",
    "amount": "250.00",
    "from_address": "0x" + "a1" * 20,
    "to_address": "0x" + "b2" * 20,
}
BODY = {"deposit_ref": "dep_8f2c", **FIELDS}
HEADERS = {"Authorization": "Bearer key", "Idempotency-Key": "dep-" + "f" * 64}
# Shared by many threads, httpx's pool now and then closes a connection that is in use.
PEER_ERRORS = (httpx.TransportError, increase.APIConnectionError)


def trusting(ca_file: str) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_file)


def with_foreshock(url: str, ca_file: str, timeout: float) -> Call:
    client = Client(url, "sk_live_key", ssl_context=trusting(ca_file), timeout=timeout)

    def call() -> None:
        decision = client.decide(Deposit("dep_8f2c", **FIELDS))
        assert decision.verdict is Verdict.CREDIT, decision.cause

    return call


def with_httpx(url: str, ca_file: str, timeout: float) -> Call:
    client = httpx.Client(verify=trusting(ca_file), timeout=timeout, trust_env=False)

    def call() -> None:
        response = client.post(f"{url}/v1/decide/deposit", json=BODY, headers=HEADERS)
        assert response.json()["verdict"] == "CREDIT"

    return call


def with_stripe(url: str, ca_file: str, timeout: float) -> Call:
    stripe.ca_bundle_path = ca_file
    client = stripe.StripeClient(
        "key",
        base_addresses={"api": url},
        http_client=stripe.RequestsClient(timeout=timeout),
        max_network_retries=0,
    )

    def call() -> None:
        assert client.v1.customers.create({"metadata": BODY}).id == "x_1"

    return call


def with_increase(url: str, ca_file: str, timeout: float) -> Call:
    http_client = increase.DefaultHttpxClient(verify=trusting(ca_file))
    client = increase.Increase(
        api_key="key", base_url=url, http_client=http_client, timeout=timeout, max_retries=0
    )

    def call() -> None:
        assert client.accounts.create(name="dep_8f2c").id == "x_1"

    return call


def with_http_client(url: str, ca_file: str, timeout: float) -> Call:
    target, tls, own = httpx.URL(url), trusting(ca_file), threading.local()
    path = f"{target.path}/v1/decide/deposit"

    def call() -> None:
        if not hasattr(own, "connection"):
            own.connection = http.client.HTTPSConnection(
                target.host, target.port, context=tls, timeout=timeout
            )
        own.connection.request("POST", path, json.dumps(BODY).encode(), HEADERS)
        assert json.load(own.connection.getresponse())["verdict"] == "CREDIT"

    return call


CONTENDERS = {
    "foreshock": with_foreshock,
    "httpx": with_httpx,
    "stripe": with_stripe,
    "increase": with_increase,
    "http.client": with_http_client,
}

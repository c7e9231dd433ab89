"""Each contender, as a function that makes one small POST and checks the parsed answer.

All are shared between threads, as an application would share them, and keep their default pools.
"""

import itertools
import ssl
from collections.abc import Callable

import httpx
import requests
import stripe

from foreshock import AsyncClient, Client, Decision, Deposit, Verdict

Call = Callable[[], None]

KEY = "sk_live_0123456789abcdef"
PATH = "/v1/decide/deposit"
HEADERS = {"Authorization": f"Bearer {KEY}", "Idempotency-Key": "dep-" + "f" * 64}

_numbers = itertools.count()


class Held(Exception):
    """foreshock gave no CREDIT, so the call must not count as one."""


def fields() -> dict[str, str]:
    """The fields of a new deposit."""
    return {
        "deposit_ref": f"dep_{next(_numbers)}",
        "network": "ethereum",
        "asset": "USDC",
        "amount": "250.00",
        "from_address": "0x" + "a1" * 20,
        "to_address": "0x" + "b2" * 20,
    }


def expect_credit(decision: Decision) -> None:
    if decision.verdict is not Verdict.CREDIT:
        raise Held(decision.cause)


def trusting(ca_file: str) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_file)


def async_client(url: str, ca_file: str, **options: float) -> AsyncClient:
    return AsyncClient(url, KEY, ssl_context=trusting(ca_file), **options)


def with_foreshock(url: str, ca_file: str, timeout: float) -> Call:
    client = Client(url, KEY, ssl_context=trusting(ca_file), timeout=timeout)
    return lambda: expect_credit(client.decide(Deposit(**fields())))


def with_httpx(url: str, ca_file: str, timeout: float) -> Call:
    client = httpx.Client(verify=trusting(ca_file), timeout=timeout, trust_env=False)

    def call() -> None:
        response = client.post(url + PATH, json=fields(), headers=HEADERS)
        assert response.json()["verdict"] == "CREDIT"

    return call


def with_requests(url: str, ca_file: str, timeout: float) -> Call:
    session = requests.Session()
    session.verify, session.trust_env = ca_file, False

    def call() -> None:
        response = session.post(url + PATH, json=fields(), headers=HEADERS, timeout=timeout)
        assert response.json()["verdict"] == "CREDIT"

    return call


def with_stripe(url: str, ca_file: str, timeout: float) -> Call:
    stripe.ca_bundle_path = ca_file
    client = stripe.StripeClient(
        KEY,
        base_addresses={"api": url},
        http_client=stripe.RequestsClient(timeout=timeout),
        max_network_retries=0,
    )

    def call() -> None:
        assert client.v1.customers.create({"metadata": fields()}).id == "x_1"

    return call


CONTENDERS = {
    "foreshock": with_foreshock,
    "httpx": with_httpx,
    "requests": with_requests,
    "stripe": with_stripe,
}


def everyone(url: str, ca_file: str, timeout: float = 30) -> dict[str, Call]:
    return {name: make(url, ca_file, timeout) for name, make in CONTENDERS.items()}

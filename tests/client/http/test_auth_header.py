"""`auth_header` moves the key, and changes nothing else."""

import asyncio
import json
import logging
import pickle

import pytest

from foreshock import AsyncClient, Client
from foreshock.testing import MATRIX
from tests.support import DEPOSIT, KEY, row
from tests.support.wire import always, response, serve

SCHEMES = [None, "X-API-Key"]


def decide(kind, *arguments, **options):
    if kind is Client:
        with Client(*arguments, **options) as client:
            return client, client.decide(DEPOSIT)

    async def main():
        async with AsyncClient(*arguments, **options) as client:
            return client, await client.decide(DEPOSIT)

    return asyncio.run(main())


@pytest.mark.parametrize("scenario", MATRIX, ids=lambda scenario: scenario.name)
def test_each_scenario_gives_its_decision_under_another_header(sandbox, scenario):
    options = {"timeout": 0.2} if scenario.cause == "TIMEOUT" else {}
    if scenario.before_request:
        options["base_url"] = sandbox.url_for(scenario.name)
    else:
        sandbox.play(scenario.name)

    decision = sandbox.client(auth_header="X-API-Key", max_attempts=1, **options).decide(DEPOSIT)

    assert row(decision) == row(scenario)


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_only_the_keys_header_differs_on_the_wire(kind):
    sent = []

    def script(peer):
        while peer.request():
            sent.append((dict(peer.headers), peer.body))
            peer.send(response())

    with serve(script) as service:
        for header in SCHEMES:
            decide(kind, service.url, KEY, auth_header=header)

    bearer, bare = sent
    assert bearer[0].pop("Authorization") == f"Bearer {KEY}"
    assert bare[0].pop("X-API-Key") == KEY
    assert bearer == bare


ECHO = {"verdict": "HOLD", "reason_codes": [KEY], "pool": KEY, "risk_level": KEY, KEY: KEY}
REPLIES = {
    "no echo": response(),
    "in a verdict": response(ECHO),
    "in a 401": response({"detail": f"{KEY} is wrong"}, 401),
    "in headers": response(b"", 401, X_Request_ID=KEY, X_API_Key=KEY),
    "in the status line": f"HTTP/1.1 401 {KEY}\r\nContent-Length: 0\r\n\r\n".encode(),
    "in place of HTTP": f"{KEY}\r\n\r\n".encode(),
}


@pytest.mark.parametrize("kind", [Client, AsyncClient])
@pytest.mark.parametrize("header", SCHEMES)
@pytest.mark.parametrize("reply", REPLIES)
def test_the_key_is_in_no_log_and_no_record(caplog, kind, header, reply):
    caplog.set_level(logging.DEBUG)

    with serve(always(REPLIES[reply])) as service:
        client, decision = decide(kind, service.url, KEY, auth_header=header, max_attempts=1)

    assert "send_request_headers" in caplog.text, "httpcore's debug log is on"
    logged = [f"{record.getMessage()} {vars(record)}" for record in caplog.records]
    kept = [repr(client), repr(decision), json.dumps(decision.to_dict()), pickle.dumps(decision)]
    assert [text for text in map(str, logged + kept) if KEY in text] == []

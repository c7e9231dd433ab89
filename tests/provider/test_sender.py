"""`foreshock serve` has no deposit screened that names no sender."""

import asyncio

import httpx
import pytest

from foreshock import Client
from foreshock.provider.deposits import deposit_app
from tests.provider.old_stores import restore
from tests.provider.service import screening
from tests.support.provider import AUTH, SUCCEEDED, TOKEN, gist, on_sqlite_only

REFUSED = "422 DEFINED_FAILURE NO_SENDER"
CONFLICT = "409 DEFINED_FAILURE KEY_USED_WITH_ANOTHER_PAYLOAD"
NO_SENDER = {
    "missing": {"deposit_ref": "d"},
    "null": {"deposit_ref": "d", "from_address": None},
    "empty": {"deposit_ref": "d", "from_address": ""},
    "blank": {"deposit_ref": "d", "from_address": " \t\u00a0"},
    "in extra": {"deposit_ref": "d", "extra": {"sender": "0x71c7"}},
    "in a later round": {"deposit_ref": "d", "round": 1},
}


def test_a_deposit_with_no_sender_is_refused_before_screening(providers):
    with screening() as service:
        provider = providers.serve(service)

        answers = {key: provider.send(key, payload) for key, payload in NO_SENDER.items()}

        assert {key: gist(one) for key, one in answers.items()} == dict.fromkeys(NO_SENDER, REFUSED)
        assert service.refs == []
        # The refusal is the key's stored outcome, so the corrected deposit needs a new key.
        replays = provider.send("missing", NO_SENDER["missing"]), provider.reconcile("missing")
        assert [replay.content for replay in replays] == [answers["missing"].content] * 2
        assert gist(provider.execute("missing", deposit_ref="d")) == CONFLICT
        assert gist(provider.execute("new", deposit_ref="d")) == SUCCEEDED
    assert provider.log.read_text().count("--no-require-sender") == len(NO_SENDER)


DIE_AFTER_ACCEPTING = """
import os
from foreshock.provider.store import Store
accept = Store.accept
Store.accept = lambda *args: (accept(*args), os._exit(1))
"""


def test_a_crash_leaves_no_such_deposit_for_a_finisher_to_screen(providers):
    with screening() as service:
        doomed = providers.serve(service, DIE_AFTER_ACCEPTING)
        with pytest.raises(httpx.TransportError):
            doomed.send("k", NO_SENDER["missing"])

    assert [row.status for row in providers.rows()] == [422]


@on_sqlite_only
def test_an_operator_can_say_that_the_service_needs_no_sender(providers):
    with screening() as service:
        provider = providers.serve(service, options=["--no-require-sender"])

        assert provider.send("k", NO_SENDER["missing"]).json()["result"]["verdict"] == "CREDIT"


@on_sqlite_only
def test_the_app_needs_a_sender_by_default_too(database_url):
    async def send(app):
        headers = AUTH | {"Idempotency-Key": "k"}
        http = httpx.AsyncClient(transport=httpx.ASGITransport(app), headers=headers)
        async with app.router.lifespan_context(app), http:
            return await http.post("http://x/v1/executions", json={"payload": NO_SENDER["missing"]})

    with screening() as service, Client(service.url, service.api_key) as client:
        app = deposit_app(client, token=TOKEN, database_url=database_url, create=True)

        assert (gist(asyncio.run(send(app))), service.refs) == (REFUSED, [])


def test_what_0_4_0_accepted_with_no_sender_still_replays_and_finishes(providers):
    restore(providers.database_url, "no_sender")  # Written by `foreshock serve` 0.4.0.
    stored = providers.rows()[0].response
    with screening() as service:
        provider = providers.serve(service)

        assert provider.await_outcome("unfinished") == SUCCEEDED

    assert provider.send("credited", {"deposit_ref": "dep_1"}).content == stored
    finished = provider.send("unfinished", {"deposit_ref": "dep_2"})
    assert (finished.json()["result"]["verdict"], service.refs) == ("CREDIT", ["dep_2"])
    assert gist(provider.send("credited", {"deposit_ref": "dep_9"})) == CONFLICT
    assert "refused" not in provider.log.read_text()

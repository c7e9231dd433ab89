"""Decisions for unit tests. The client's own code makes them, from a scripted connection."""

from collections.abc import Callable
from typing import Any, cast

import httpx

from .._client import Client
from .._decision import Decision
from .._deposit import Deposit
from .._http.connection import Connection
from .._http.messages import Failure, Response
from .._verdict import MAX_BODY
from . import contract
from .matrix import Fault, Scenario, scenario_named

# The domain .invalid is reserved, so no real service can have this URL.
SERVICE = "https://fake-decision.invalid"


def fake_decision(deposit: Deposit, scenario: str = "credit", *, round: int = 0) -> Decision:
    """Return the Decision that a client gives when its one attempt meets `scenario`.

    `scenario` is a name from `MATRIX`, such as "reject", "risk_hold" or "unavailable". Nothing is
    sent or logged, and no coverage callback runs. The decision's `service` is always
    "https://fake-decision.invalid", so its audit record can't be taken for a real one.

    Raises ValueError for an unknown scenario, and what `decide()` raises for a bad argument.
    """
    connection = _ScriptedConnection(scenario_named(scenario), deposit)
    with Client(SERVICE, "the-api-key-of-fake-decision", max_attempts=1) as client:
        return client._call(deposit, round).run(connection)


class _ScriptedConnection(Connection):
    """Gives the response or the failure that a real connection gets in one scenario."""

    def __init__(self, scenario: Scenario, deposit: Deposit) -> None:
        super().__init__(httpx.HTTPTransport, MAX_BODY)
        self._scenario = scenario
        self._deposit = deposit

    def send(
        self, request: httpx.Request, deadline: float, on_sending: Callable[[], None] = lambda: None
    ) -> Response | Failure:
        scenario = self._scenario
        if not scenario.before_request:
            on_sending()
        body = contract.example(scenario.example, self._deposit.deposit_ref)
        if scenario.fault is Fault.OVERSIZE:
            body = body.ljust(MAX_BODY + 1)
        elif scenario.fault is not None:
            return Failure(cast(Any, scenario.cause), scenario.injected)
        headers = {name.lower(): value for name, value in scenario.headers}
        headers["x-request-id"] = "req_fake"
        return Response(scenario.status, headers, body, first_on_connection=True)

"""The stand-in service's rules, with no sockets: one request in, one reply out."""

import hashlib
import json
import secrets
import threading
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from .. import _strict_json
from . import contract
from .deny import DenyList
from .matrix import REPLAYED, SCENARIOS, Fault, Scenario, scenario_named

PLAY_PATH = "/sandbox/play"
_SAFE_HEADERS = {
    "accept",
    "content-length",
    "content-type",
    "host",
    "idempotency-key",
    "user-agent",
}


@attrs.frozen
class Received:
    """A request that the sandbox received, and what it did about it.

    `headers` has lower-case names and leaves out the API key. If the request itself was wrong,
    `scenario` is None and `detail` says why it was refused. `verdict` is the verdict that the
    sandbox gave or replayed, even if the scenario then lost the response.
    """

    deposit_ref: str | None
    idempotency_key: str | None
    headers: Mapping[str, str] = attrs.field(repr=False)
    body: bytes = attrs.field(repr=False)
    status: int
    scenario: str | None
    verdict: str | None
    replayed: bool
    detail: str | None = None


@attrs.frozen
class Reply:
    """A response for the server to send, and any fault to cause while sending it."""

    status: int
    body: bytes
    headers: tuple[tuple[str, str], ...] = ()
    fault: Fault | None = None
    scenario: Scenario | None = None


class Service:
    """Stores and replays verdicts as the real service does, and plays a scenario."""

    def __init__(self, api_key: str, deny: DenyList) -> None:
        self.playing = SCENARIOS["credit"]
        self.listeners: list[Callable[[Received], object]] = []
        # The drill sets this to choose a scenario for a request. None leaves the choice to us.
        self.script: Callable[[bytes], Scenario | None] = lambda body: None
        self.longest_drip: float | None = None  # The drill's limit on an endless body, in seconds.
        self._api_key = api_key
        self._deny = deny
        # For each idempotency key, the body's digest and its answer. A digest saves memory, since
        # a sandbox in staging may run for months.
        self._stored: dict[str, tuple[bytes, Scenario]] = {}
        self._lock = threading.Lock()

    def answer(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> Reply:
        """Answer a request. `body` is None where it was too long to read, or had no length."""
        key = headers.get("idempotency-key")
        ref = None
        authorized, headers = self._take_api_key(headers)
        if path not in (contract.PATH, PLAY_PATH):
            reply = _problem(404, title="Not found", detail=f"Post deposits to {contract.PATH}")
        elif method != "POST":
            reply = attrs.evolve(_problem(405, title="Only POST"), headers=(("Allow", "POST"),))
        elif not authorized:
            reply = Reply(401, contract.example("unauthorized"))
        elif path == PLAY_PATH:
            return self._play(body or b"")
        else:
            try:
                deposit = _read_deposit(key, headers, body)
            except ValueError as error:
                reply = _problem(400, detail=str(error))
            else:
                ref = deposit["deposit_ref"]
                scenario = self.script(body or b"") or self._scenario_for(deposit)
                with self._lock:
                    reply = self._decide(scenario, key or "", ref, body or b"")
        self._record(ref, key, headers, body or b"", reply)
        return reply

    def forget(self) -> None:
        """Drop every stored verdict, as the service does when its keys expire."""
        with self._lock:
            self._stored.clear()

    def _take_api_key(self, headers: dict[str, str]) -> tuple[bool, dict[str, str]]:
        """Return whether the key was sent, and the headers that are safe to keep."""
        carriers = {"authorization"}
        authorized = _same(headers.get("authorization", ""), f"Bearer {self._api_key}")
        for name in headers.keys() - _SAFE_HEADERS - carriers:
            if _same(headers[name], self._api_key):
                carriers.add(name)
                authorized = True
        # A refused request may carry a production key in any header, so keep only the known ones.
        kept = headers.keys() - carriers if authorized else _SAFE_HEADERS
        return authorized, {name: value for name, value in headers.items() if name in kept}

    def _play(self, body: bytes) -> Reply:
        try:
            order = _strict_json.loads(body)
        except ValueError:
            order = None
        name = order.get("scenario") if isinstance(order, dict) else None
        if not isinstance(name, str):
            return _problem(400, detail='Send JSON such as {"scenario": "unavailable"}')
        try:
            scenario = scenario_named(name)
        except ValueError as error:
            return _problem(400, detail=str(error))
        if scenario.before_request:
            return _problem(400, detail=f"{name} strikes before any request, at a URL of its own")
        self.playing = scenario
        return Reply(200, f"{json.dumps({'scenario': name})}\n".encode())

    def _scenario_for(self, deposit: dict[str, Any]) -> Scenario:
        prefix, colon, _ = deposit["deposit_ref"].partition(":")
        scenario = SCENARIOS[prefix] if colon and prefix in SCENARIOS else self.playing
        if scenario.gives_verdict and self._deny.matches(deposit):
            return SCENARIOS["degraded_reject" if scenario.coverage_degraded else "reject"]
        return scenario

    def _decide(self, scenario: Scenario, key: str, ref: str, body: bytes) -> Reply:
        if scenario.before_request:
            return _problem(400, detail=f"{scenario.name} has a URL of its own, not a deposit_ref")
        if not scenario.gives_verdict:
            return _reply(scenario, ref)  # An outage strikes before the service looks in its store.
        digest = hashlib.sha256(body).digest()
        if key not in self._stored:
            self._stored[key] = digest, scenario
            return _reply(scenario, ref)
        first_digest, first = self._stored[key]
        if digest != first_digest:
            return Reply(409, contract.example("conflict"))
        return attrs.evolve(_reply(first, ref), headers=first.headers + REPLAYED, fault=None)

    def _record(
        self, ref: str | None, key: str | None, headers: dict[str, str], body: bytes, reply: Reply
    ) -> None:
        scenario = reply.scenario
        decided = scenario is not None and scenario.gives_verdict
        received = Received(
            deposit_ref=ref,
            idempotency_key=key,
            headers=headers,
            body=body,
            status=reply.status,
            scenario=None if scenario is None else scenario.name,
            verdict=json.loads(reply.body)["verdict"] if decided else None,
            replayed=REPLAYED[0] in reply.headers,
            detail=None if scenario else _why_refused(reply),
        )
        for listener in self.listeners:
            listener(received)


def _reply(scenario: Scenario, ref: str) -> Reply:
    body = contract.example(scenario.example, ref)
    return Reply(scenario.status, body, scenario.headers, scenario.fault, scenario)


def _why_refused(reply: Reply) -> str:
    problem = json.loads(reply.body)
    return str(problem.get("detail", problem["title"]))


def _same(presented: str, expected: str) -> bool:
    return secrets.compare_digest(presented.encode(), expected.encode())


def _read_deposit(key: str | None, headers: dict[str, str], body: bytes | None) -> Any:
    if body is None:
        raise ValueError("The body must have a Content-Length of 64 KiB at most")
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise ValueError("Content-Type must be application/json")
    deposit = _strict_json.loads(body)
    if violation := contract.violation(key, deposit):
        raise ValueError(violation)
    return deposit


def _problem(status: int, **fields: str) -> Reply:
    return Reply(status, contract.example("bad_request", None, status=status, **fields))

"""Whatever a server does with its responses, no call gets a verdict given for another request."""

import contextlib
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from foreshock import Client, Deposit, Verdict
from tests.client.service import Service, hang_up, tunnel
from tests.support import KEY
from tests.support.wire import response, serve, tls_pair

CALLS = 90
FAULTS = {
    "none": 25,
    "copy": 24,
    "late copy": 20,
    "split": 8,
    "delay": 4,
    "withhold": 1,
    "truncate": 2,
}


class Unreliable:
    """Gives each request a verdict of its own, and then mishandles the response.

    A verdict's `risk_level` holds its serial number, which leads back to its request.
    """

    def __init__(self, seed, echo_rate):
        self.given = []
        self._seed, self._echo_rate = seed, echo_rate
        self._lock = threading.Lock()
        self._history, self._owed = {}, {}

    def __call__(self, request):
        with self._lock:
            # Seeded by the request, so that the order of the threads matters little.
            repeats = sum(other.ref == request.ref for other, _ in self.given)
            rng = random.Random(f"{self._seed} {request.ref} {repeats}")
            verdict = rng.choice(["CREDIT", "CREDIT", "REJECT", "HOLD"])
            fields = {"verdict": verdict, "risk_level": str(len(self.given))}
            self.given.append((request, verdict))
        if rng.random() < self._echo_rate:
            fields["deposit_ref"] = request.ref
        [fault] = rng.choices(list(FAULTS), list(FAULTS.values()))
        # A copied error puts a connection out of step, and names no deposit to show it.
        [status] = rng.choices([200, 400, 503, 408], [70, 14, 14, 2])
        reply = response(fields if status == 200 else {}, status)
        self._history.setdefault(request.connection, []).append((request.ref, reply))
        request.peer.send(self._owed.pop(request.connection, b""))
        return self._mishandle(request, reply, fault, rng)

    def _mishandle(self, request, reply, fault, rng):
        cut = rng.choice([0, 9, len(reply), rng.randrange(len(reply))])
        match fault:
            case "copy":
                self._owed[request.connection] = reply[cut:]
                return reply + reply[:cut]
            case "late copy":
                earlier = self._history[request.connection][:-1]
                same_ref = [old for ref, old in earlier if ref == request.ref]
                return rng.choice(same_ref or [old for _, old in earlier] or [b""]) + reply
            case "split" | "delay":
                request.peer.send(reply[:cut])
                time.sleep(0.001 if fault == "split" else 0.03)
                return reply[cut:]
            case "withhold":
                self._owed[request.connection] = reply
                return b""
            case "truncate":
                request.peer.send(reply[:cut])
                hang_up(request)
        return reply


def questions(rng):
    """Few refs, so that each comes back in other rounds and with other amounts."""
    for _ in range(CALLS):
        deposit = Deposit(f"dep-{rng.randrange(5)}", amount=rng.choice(["1", "1", "9000"]))
        yield deposit, rng.choice([0, 0, 1, 2])


@contextlib.contextmanager
def connected(route, answer):
    tls, trust = (None, None) if route == "http" else tls_pair()
    with Service(answer, tls) as service:
        with serve(tunnel, tls if route == "https proxy" else None) as proxy:
            options = {"ssl_context": trust, "proxy": proxy.url if "proxy" in route else None}
            with Client(service.url, KEY, timeout=0.4, max_attempts=1, **options) as client:
                yield client
            assert bool(proxy.accepted) == ("proxy" in route)


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3))])
@pytest.mark.parametrize("echo_rate", [0, 0.8, 1], ids=["no echo", "some echo", "echo"])
@pytest.mark.parametrize("route", ["http", "https", "http proxy", "https proxy"])
def test_every_verdict_was_given_for_the_request_that_got_it(
    route, echo_rate, seed, quiet, monkeypatch
):
    # A pause would hold the remaining calls without sending them.
    monkeypatch.setattr("foreshock._throttle.PAUSE_BETWEEN_PROBES", 0)
    seed = f"{route} {echo_rate} {seed}"
    server = Unreliable(seed, echo_rate)
    with connected(route, server) as client, ThreadPoolExecutor(3) as threads:
        calls = [
            threads.submit(client.decide, deposit, round=round)
            for deposit, round in questions(random.Random(seed))
        ]
        decisions = [call.result() for call in calls]

    verdicts = [decision for decision in decisions if decision.cause is None]
    for decision in verdicts:
        request, verdict = server.given[int(decision.risk_level)]
        asked = json.loads(decision.to_dict()["request_body"])
        assert (decision.verdict, decision.idempotency_key, asked) == (
            verdict,
            request.key,
            json.loads(request.body),
        )
    assert {decision.verdict for decision in decisions if decision.cause} <= {Verdict.HOLD}
    assert len(verdicts) > CALLS / 4, "a client that holds everything proves nothing"

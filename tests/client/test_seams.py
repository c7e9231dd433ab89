import ast
from pathlib import Path

from foreshock import Client, Deposit
from foreshock._http.messages import Failure
from foreshock._seams import Conditions, outside_the_circuit_breaker, under
from foreshock._throttle import Throttle
from tests.client.calls import BACKING_OFF, CREDITED, deposits, rows
from tests.client.service import echoing, failing, hang_up
from tests.support import DEPOSIT, KEY, ROOT, row

LOST = "HOLD CONNECTION RETRY"


def test_calls_outside_the_breaker_do_not_open_it(service, either_client):
    service.answer = hang_up
    with either_client(service.url, KEY, max_attempts=1) as client:
        with outside_the_circuit_breaker():
            assert rows(map(client.decide, deposits(8))) == [LOST] * 8
        assert rows(map(client.decide, deposits(5))) == [LOST] * 5


def test_calls_outside_the_breaker_do_not_wait_for_it(service, monkeypatch):
    monkeypatch.setattr("foreshock._throttle.PAUSE_BETWEEN_PROBES", 600)
    service.answer = hang_up
    with Client(service.url, KEY, max_attempts=1) as client:
        assert rows(map(client.decide, deposits(6))) == [LOST] * 5 + [BACKING_OFF]
        with outside_the_circuit_breaker():
            assert row(client.decide(DEPOSIT)) == LOST
        assert row(client.decide(DEPOSIT)) == BACKING_OFF


def test_calls_outside_the_breaker_start_and_obey_a_rate_limit(service, either_client):
    service.answer = failing(429, Retry_After=60)
    with either_client(service.url, KEY) as client:
        with outside_the_circuit_breaker():
            assert row(client.decide(DEPOSIT)) == "HOLD RATE_LIMITED RETRY"
            service.answer = echoing
            assert row(client.decide(Deposit("inside"))) == BACKING_OFF
        assert row(client.decide(Deposit("after"))) == BACKING_OFF


def test_an_injected_failure_holds_unsent_and_ends_with_its_block(service):
    with Client(service.url, KEY) as client:
        with under(Conditions(timeout=5, throttle=Throttle(), failure=Failure("DNS"))):
            assert row(client.decide(DEPOSIT)) == "HOLD DNS RETRY"
        assert service.requests == []
        assert row(client.decide(DEPOSIT)) == CREDITED


def private_state_reached_in(path: Path):
    """Yield each use of a client's private attribute on anything but the user's own `self`."""
    private = {name for name in vars(Client("https://a.example", KEY)) if name[0] == "_"}
    for node in ast.walk(ast.parse(path.read_text())):
        is_private = isinstance(node, ast.Attribute) and node.attr in private | {"_call"}
        if is_private and ast.unparse(node.value) != "self":
            yield f"{path.name}: {ast.unparse(node)}"
        if isinstance(node, ast.ImportFrom) and node.module == "_call":
            yield f"{path.name}: {ast.unparse(node)}"


def test_only_fake_decision_reaches_into_a_client():
    paths = ROOT.glob("foreshock/[!_]*/**/*.py")
    uses = [use for path in paths for use in private_state_reached_in(path)]

    # It runs a call of its own client on a script. A seam for that could script any client.
    assert uses == ["fake.py: client._call"]

"""Making many holds, and letting their time come."""

from datetime import UTC, datetime

import pytest

from tests.support.wire import response

UNCAPPED = float("inf")


@pytest.fixture
def backlog(deliver, service, books):
    """Leaves holds that are due, the first one longest, and returns their refs."""

    def make(count, prefix="d"):
        refs = [f"{prefix}{number:03}" for number in range(count)]
        for ref in refs:
            deliver(response({}, 503, Retry_After=5), ref)
        books.pass_time(10)
        service.requests.clear()
        return refs

    return make


@pytest.fixture
def one_at_a_time(monkeypatch):
    """No call starts before the last one's result, so a count doesn't depend on timing."""
    monkeypatch.setattr("foreshock.gate._calls.MAX_CALLS", 1)


def wait_of(gate, ref="a"):
    """Return the seconds from a case's last event to its due time."""
    return (gate.get(ref).due_at - gate.history(ref)[-1].at).total_seconds()


def sweep_for(seconds, gate, books, ref="a", most=150):
    """Let so much time pass, with a sweep whenever the case falls due. Return each wait."""
    waits = []
    while sum(waits) < seconds and len(waits) < most:
        waits.append(wait_of(gate, ref))
        books.pass_time((gate.get(ref).due_at - datetime.now(UTC)).total_seconds() + 0.01)
        assert gate.sweep() == 1
    return waits

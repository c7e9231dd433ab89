"""Fixtures for the tests of sweeps and blocks."""

import pytest

from tests.support.wire import response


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
    monkeypatch.setattr("foreshock.gate._work.threads.MAX_CALLS", 1)

import pytest

from tests.support.provider import LONG_WAIT


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """What runs in the test's own process waits as long as the providers that it starts."""
    monkeypatch.setattr("foreshock.provider.database.TIMEOUT", LONG_WAIT)
    monkeypatch.setattr("foreshock.provider.conformance.TIMEOUT", LONG_WAIT)
    monkeypatch.setattr("foreshock.provider.conformance.OUTCOME_WAIT", 0)

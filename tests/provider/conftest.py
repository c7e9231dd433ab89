import pytest

from tests.support.provider import PATIENCE


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """What runs in the test's own process waits as long as the providers that it starts."""
    monkeypatch.setattr("foreshock.provider.database.TIMEOUT", PATIENCE)
    monkeypatch.setattr("foreshock.provider.conformance.TIMEOUT", PATIENCE)

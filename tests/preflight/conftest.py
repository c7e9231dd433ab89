from types import SimpleNamespace

import pytest


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait after a 429. Neither the preflight nor its client really waits."""
    seconds = []
    monkeypatch.setattr("foreshock.preflight.probe.time", SimpleNamespace(sleep=seconds.append))
    monkeypatch.setattr("foreshock._throttle.LONGEST_PAUSE_AFTER_429", 0)
    return seconds

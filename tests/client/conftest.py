import logging
import socket
import threading

import pytest

from foreshock import Client, _clock
from tests.client.calls import BlockingAsyncClient
from tests.client.service import Service


@pytest.fixture(params=[Client, BlockingAsyncClient], ids=["sync", "async"])
def either_client(request):
    return request.param


@pytest.fixture
def service():
    with Service() as running:
        yield running


@pytest.fixture
def skip_ahead(monkeypatch):
    """A function that moves the client's clock and httpcore's forward by some seconds."""
    real, skipped = _clock.now, []
    for clock in ("foreshock._clock.now", "time.monotonic"):
        monkeypatch.setattr(clock, lambda: real() + sum(skipped))
    return skipped.append


@pytest.fixture
def hung_lookups(monkeypatch):
    """Every look-up hangs until the test is over, and then fails."""
    over = threading.Event()

    def getaddrinfo(*args, **options):
        over.wait(60)
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    yield
    over.set()


@pytest.fixture
def limit_threads(monkeypatch):
    """A function that makes the system refuse the SDK more than some number of threads.

    It returns the list of refused threads. RLIMIT_NPROC would bind the test's server too, and
    doesn't bind root at all.
    """
    start, lock, started, refused = threading.Thread.start, threading.Lock(), [], []

    def limit(count):
        def start_or_refuse(thread):
            if not thread.name.startswith("foreshock"):
                return start(thread)
            with lock:
                if sum(other.is_alive() for other in started) >= count:
                    refused.append(thread)
                    raise RuntimeError("can't start new thread")
                started.append(thread)
                return start(thread)

        monkeypatch.setattr(threading.Thread, "start", start_or_refuse)
        return refused

    return limit


@pytest.fixture
def quiet(caplog):
    """pytest formats and keeps every record, which takes longer than a thousand holds do."""
    caplog.set_level(logging.CRITICAL, logger="foreshock")

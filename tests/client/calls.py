"""Ways to make many calls, for tests that are not about how."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from foreshock import AsyncClient, Deposit
from foreshock._seams import Conditions, under
from foreshock._throttle import Throttle
from tests.support import row

CREDITED = "CREDIT None NONE"
REJECTED = "REJECT None ROUTE"
TIMED_OUT = "HOLD TIMEOUT RETRY"
BACKING_OFF = "HOLD BACKING_OFF RETRY"


class BlockingAsyncClient:
    """An `AsyncClient` behind the interface of `Client`, so that one test covers both."""

    def __init__(self, *args, **options):
        self._client = AsyncClient(*args, **options)

    def decide(self, deposit, **options):
        return asyncio.run(self._client.decide(deposit, **options))

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        asyncio.run(self._client.aclose())


def within(seconds):
    """Give the block's calls another timeout than their client's."""
    return under(Conditions(timeout=seconds, throttle=Throttle()))


def deposits(count, prefix="good"):
    return [Deposit(f"{prefix}-{n}") for n in range(count)]


def rows(decisions):
    return [row(decision) for decision in decisions]


def at_once(client, batch):
    with ThreadPoolExecutor(len(batch)) as threads:
        return list(threads.map(client.decide, batch))


def open_connections(client, service, count):
    """Leave `count` idle connections, by answering none of that many calls until all have come."""
    answer, everyone = service.answer, threading.Barrier(count, timeout=20)

    def together(request):
        everyone.wait()
        return answer(request)

    service.answer = together
    assert rows(at_once(client, deposits(count, "warm"))) == [CREDITED] * count
    service.answer = answer

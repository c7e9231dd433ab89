"""How many calls get through: from many threads, from many tasks, and past capacity."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx

from benchmarks.client.contenders import (
    HEADERS,
    PATH,
    Call,
    async_client,
    everyone,
    expect_credit,
    fields,
    trusting,
)
from benchmarks.client.server import DELAYS, Service
from benchmarks.client.table import compared, line, take_turns
from foreshock import Deposit, Verdict
from foreshock._http.pool import MAX_LANES

CALLERS = 64
TURN_SECONDS = 1.5
OVERLOAD_SECONDS = 30


def threads(service: Service) -> Iterator[str]:
    calls = everyone(f"{service.url}/20ms", service.ca_file)
    # The same threads in every turn, since stripe keeps a connection for each.
    with ThreadPoolExecutor(CALLERS) as pool:
        measures = {name: partial(_rate_of_threads, pool, call) for name, call in calls.items()}
        samples = take_turns(measures, turns=3)
    yield compared(f"Calls a second, 20 ms service, {CALLERS} threads", samples)


def _rate_of_threads(pool: ThreadPoolExecutor, call: Call) -> float:
    warm = threading.Barrier(CALLERS, timeout=120)

    def succeeds() -> bool:
        # Shared by many threads, httpx's pool now and then closes a connection that is in use.
        with contextlib.suppress(httpx.TransportError):
            call()
            return True
        return False

    def loop() -> tuple[float, float, int]:
        succeeds()
        warm.wait()
        started, count = time.monotonic(), 0
        while time.monotonic() < started + TURN_SECONDS:
            count += succeeds()
        return started, time.monotonic(), count

    runs = [pool.submit(loop) for _ in range(CALLERS)]
    starts, ends, counts = zip(*(run.result() for run in runs), strict=True)
    return sum(counts) / (max(ends) - min(starts))


def tasks(service: Service) -> Iterator[str]:
    url = f"{service.url}/20ms"
    ours = async_client(url, service.ca_file, timeout=30)
    theirs = httpx.AsyncClient(verify=trusting(service.ca_file), timeout=30, trust_env=False)

    async def decide() -> None:
        expect_credit(await ours.decide(Deposit(**fields())))

    async def post() -> None:
        response = await theirs.post(url + PATH, json=fields(), headers=HEADERS)
        assert response.json()["verdict"] == "CREDIT"

    with asyncio.Runner() as runner:
        measures = {
            "foreshock": lambda: runner.run(_rate_of_tasks(decide)),
            "httpx": lambda: runner.run(_rate_of_tasks(post)),
        }
        samples = take_turns(measures, turns=3)
    yield compared(f"Calls a second, 20 ms service, {CALLERS} asyncio tasks", samples)


async def _rate_of_tasks(call: Callable[[], Awaitable[None]]) -> float:
    async def loop() -> int:
        count = 0
        while time.monotonic() < started + TURN_SECONDS:
            await call()
            count += 1
        return count

    await asyncio.gather(*(call() for _ in range(CALLERS)))
    started = time.monotonic()
    counts = await asyncio.gather(*(loop() for _ in range(CALLERS)))
    return sum(counts) / (time.monotonic() - started)


def overload(service: Service) -> Iterator[str]:
    capacity = MAX_LANES / DELAYS["2s"]
    credits = asyncio.run(_offer(service, per_second=capacity * 1.3))

    def rate(start: float, seconds: float) -> float:
        return sum(start <= at < start + seconds for at in credits) / seconds

    # No answer can have come at first. After that they come in waves, 2 s apart, so a 5 s
    # window can fall short of capacity even though no lane was idle.
    worst = min(rate(tenths / 10, 5) for tenths in range(40, (OVERLOAD_SECONDS - 5) * 10 + 1))
    title = f"Credits a second from a 2 s service, at 130% of the {capacity:.0f} that fit"
    for row, value in ((title, rate(4, OVERLOAD_SECONDS - 4)), ("The same, worst 5 s", worst)):
        yield line(row, {"foreshock": f"{value:.0f} ({value / capacity:.0%})"})


async def _offer(service: Service, per_second: float) -> list[float]:
    """Start calls on schedule, however the others fare. Return the time of each CREDIT."""
    credits = []

    async def decide() -> None:
        if (await client.decide(Deposit(**fields()))).verdict is Verdict.CREDIT:
            credits.append(time.monotonic() - started)

    client = async_client(f"{service.url}/2s", service.ca_file)
    async with client, asyncio.TaskGroup() as calls:
        started = time.monotonic()
        for n in range(int(per_second * OVERLOAD_SECONDS)):
            await asyncio.sleep(started + n / per_second - time.monotonic())
            calls.create_task(decide())
    return credits

"""How long one call takes: on a quiet day, and when the service never finishes."""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from benchmarks.client.contenders import KEY, Call, Held, async_client, everyone, trusting
from benchmarks.client.relay import ROUND_TRIP
from benchmarks.client.server import DRIP_SECONDS, Service
from benchmarks.client.table import compared, line, take_turns
from foreshock import Cause, Client, Deposit

FAR = f"over a {ROUND_TRIP * 1000:.0f} ms round trip"


def milliseconds(call: Call) -> float:
    started = time.monotonic()
    call()
    return (time.monotonic() - started) * 1000


def round_trip(service: Service) -> Iterator[str]:
    calls = everyone(f"{service.far_url}/fast", service.ca_file)
    for call in calls.values():
        call()

    def after_a_rest(call: Call) -> float:
        time.sleep(10)
        return milliseconds(call)

    def five_calls(call: Call, delay: float) -> list[float]:
        time.sleep(delay)  # The contenders rest together, and call apart.
        return [after_a_rest(call) for _ in range(5)]

    with ThreadPoolExecutor(len(calls)) as pool:
        runs = pool.map(five_calls, calls.values(), range(len(calls)))
        samples = dict(zip(calls, runs, strict=True))
    yield compared(f"A call every 10 s {FAR}, ms", samples)


def latencies(title: str, calls: dict[str, Call], turns: int, digits: int = 0) -> str:
    measures = {name: partial(milliseconds, call) for name, call in calls.items()}
    return compared(title, take_turns(measures, turns), digits)


def deadline(service: Service) -> Iterator[str]:
    url = f"{service.url}/drip"
    calls = everyone(url, service.ca_file, timeout=1)
    with ThreadPoolExecutor(len(calls)) as pool:
        endings = dict(zip(calls, pool.map(_ending, calls.values()), strict=True))
    yield line(f"`timeout=1`, and a body dripped over {DRIP_SECONDS} s", endings)

    late = [_milliseconds_late(url, service.ca_file, timeout=0.1) for _ in range(100)]
    cell = f"{median(late):.1f} median, {max(late):.1f} worst"
    yield line("Past the deadline, 100 calls in turn, ms", {"foreshock": cell})

    worst = asyncio.run(_burst(url, service.ca_file))
    yield line(
        "Past the deadline, 500 async calls at once, ms", {"foreshock": f"{worst:.0f} worst"}
    )


def _ending(call: Call) -> str:
    started, ending = time.monotonic(), "returns"
    try:
        call()
    except Held:
        ending = "holds"
    return f"{ending} at {time.monotonic() - started:.2f} s"


def _milliseconds_late(url: str, ca_file: str, timeout: float) -> float:
    # A new client each time, since one would soon back off.
    with Client(url, KEY, ssl_context=trusting(ca_file), timeout=timeout) as client:
        started = time.monotonic()
        assert client.decide(Deposit("dep")).cause is Cause.TIMEOUT
        return (time.monotonic() - started - timeout) * 1000


async def _burst(url: str, ca_file: str) -> float:
    async def milliseconds_late(deposit: Deposit) -> float:
        started = time.monotonic()
        assert (await client.decide(deposit)).cause is Cause.TIMEOUT
        return (time.monotonic() - started - 1) * 1000

    async with async_client(url, ca_file, timeout=1) as client:
        calls = (milliseconds_late(Deposit(f"dep_{n}")) for n in range(500))
        return max(await asyncio.gather(*calls))

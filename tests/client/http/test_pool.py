"""More calls than the client or the system has room for."""

import asyncio
import json
import time
from collections import Counter

import pytest

from foreshock import AsyncClient, Client, Deposit
from tests.client.calls import CREDITED, at_once, deposits, rows
from tests.client.service import taking
from tests.support import DEPOSIT, KEY, row, run_python

pytestmark = pytest.mark.usefixtures("quiet")


def offer(url, batch, *, gap, timeout):
    """Start a call every `gap` seconds, whether or not the earlier ones have ended."""

    async def main():
        async with AsyncClient(url, KEY, timeout=timeout) as client:
            calls, began = [], time.monotonic()
            for deposit in batch:
                calls.append(asyncio.create_task(client.decide(deposit)))
                if gap:  # By the clock, so that a slow machine doesn't lighten the load.
                    await asyncio.sleep(began + gap * len(calls) - time.monotonic())
            return await asyncio.gather(*calls)

    return asyncio.run(main())


def test_a_burst_that_fits_is_served_oldest_first(service, limit_threads):
    service.answer, batch = taking(0.02), deposits(12)
    limit_threads(1)

    assert rows(offer(service.url, batch, gap=0, timeout=20)) == [CREDITED] * 12
    assert [request.ref for request in service.requests] == [d.deposit_ref for d in batch]


def test_a_burst_of_more_calls_than_lanes_is_credited(service):
    service.answer = taking(0.2)

    assert Counter(rows(offer(service.url, deposits(600), gap=0, timeout=30))) == {CREDITED: 600}


@pytest.mark.slow
def test_under_lasting_overload_calls_still_get_answers(service, limit_threads):
    service.answer = taking(0.5)
    limit_threads(4)  # Room for 8 calls a second, and 16 come.
    results = rows(offer(service.url, deposits(120), gap=0.0625, timeout=2))

    assert set(results) == {CREDITED, "HOLD TIMEOUT RETRY"}
    assert results[60:].count(CREDITED) >= 15, "30 fit, and strict order would credit none"


def test_async_calls_share_the_threads_that_the_system_allows(service, limit_threads):
    service.answer = taking(0.02)
    refused = limit_threads(16)

    assert Counter(rows(offer(service.url, deposits(200), gap=0, timeout=20))) == {CREDITED: 200}
    assert refused


def test_sync_calls_share_the_threads_that_the_system_allows(service, limit_threads):
    service.answer = taking(0.02)
    refused = limit_threads(2)
    with Client(service.url, KEY, timeout=20) as client:
        assert rows(at_once(client, deposits(20))) == [CREDITED] * 20

    assert refused


def test_with_no_thread_at_all_the_hold_is_transient(service, either_client, limit_threads):
    limit_threads(0)
    with either_client(service.url, KEY, timeout=20) as client:
        held = client.decide(DEPOSIT)
        limit_threads(1)
        later = client.decide(Deposit("later"))

    assert (held.verdict, held.next_step, row(later)) == ("HOLD", "RETRY", CREDITED)
    assert held.cause in ("CONNECTION", "INTERNAL", "TIMEOUT")


SHORT_OF_DESCRIPTORS = """
    import asyncio, collections, contextlib, errno, json, logging, os, resource, socket, sys
    from foreshock import AsyncClient, Deposit

    url, spare, calls, timeout, warm = sys.argv[1], *map(json.loads, sys.argv[2:])
    logging.disable()

    def getaddrinfo(host, *args, real=socket.getaddrinfo):
        with contextlib.suppress(OSError):
            if host == "localhost":
                open(os.devnull).close()
            return real("127.0.0.1", *args)
        # Looking a name up takes a descriptor too, and this is how glibc says that it has none.
        raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))

    socket.getaddrinfo = getaddrinfo

    async def main():
        if warm:
            async with AsyncClient(url, "key") as other:
                await other.decide(Deposit("warm"))
            await asyncio.sleep(0.1)
        client = AsyncClient(url, "key", timeout=timeout)
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) - 1 + spare, hard))
        tasks = []
        for n in range(calls):
            tasks.append(asyncio.create_task(client.decide(Deposit(f"d{n}"))))
            await asyncio.sleep(0.005)
        decisions = await asyncio.gather(*tasks)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        print(json.dumps(collections.Counter(f"{d.verdict} {d.next_step}" for d in decisions)))
        print((await client.decide(Deposit("later"))).verdict)

    asyncio.run(main())
"""


@pytest.mark.parametrize("spare", [8, 9])
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_calls_share_the_descriptors_that_the_system_allows(service, host, spare):
    service.answer, url = taking(0.05), f"http://{host}:{service.port}"
    printed = run_python(SHORT_OF_DESCRIPTORS, url, str(spare), "30", "20", "true")

    assert printed.splitlines() == [json.dumps({"CREDIT NONE": 30}), "CREDIT"]


@pytest.mark.parametrize("warm", ["true", "false"], ids=["after a call", "on the first call"])
def test_with_no_descriptor_at_all_the_hold_is_transient(service, warm):
    printed = run_python(SHORT_OF_DESCRIPTORS, service.url, "0", "1", "20", warm)

    assert printed.splitlines() == [json.dumps({"HOLD RETRY": 1}), "CREDIT"]

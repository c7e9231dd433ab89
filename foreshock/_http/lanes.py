"""Work under a wall-clock deadline.

httpx's timeouts apply to each read, so dripped bytes or a hung look-up outlast them. Here the
caller only waits, while a lane (a daemon thread with one connection) does the work.
"""

import contextlib
import os
import threading
from collections.abc import Callable

import httpx

from .. import _clock
from .connection import Connection
from .messages import Failure, Response
from .pool import Job, Pool, T


class Lanes:
    """Whatever the network does, each method returns by its deadline, a time on `_clock`."""

    def __init__(self, make_transport: Callable[[], httpx.HTTPTransport], max_body: int) -> None:
        self._make_connection = lambda: Connection(make_transport, max_body)
        self._pools: dict[int, Pool] = {}
        self.closed = False

    @property
    def pool(self) -> Pool:
        """This process's own lanes, found by process id because uWSGI runs no hook at a fork."""
        pid = os.getpid()
        if pid not in self._pools:
            # setdefault, because two threads may both be here.
            self._pools.setdefault(pid, Pool(self._make_connection, self.closed))
        return self._pools[pid]

    def run(self, work: Callable[[Connection], T], deadline: float) -> T | Failure:
        """Return what `work` returns in a lane, or why it didn't."""
        pool = self.pool
        done = threading.Lock()
        done.acquire()
        job = Job(work, deadline, done.release)
        try:
            must_wait = pool.submit(job)
            if must_wait:
                pool.grow()
            done.acquire(timeout=max(deadline - _clock.now(), 0))
            return pool.collect(job)
        except BaseException:
            pool.collect(job)  # A signal handler raised, perhaps inside the first `collect`.
            raise

    async def arun(self, work: Callable[[Connection], T], deadline: float) -> T | Failure:
        """As `run`, but the event loop does the waiting."""
        import asyncio  # Slow to import, and most programs never get here.

        pool = self.pool
        loop = asyncio.get_running_loop()
        done = asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The loop may have closed since.
                loop.call_soon_threadsafe(done.set)

        job = Job(work, deadline, wake)
        timer = loop.call_later(deadline - _clock.now(), done.set)
        try:
            must_wait = pool.submit(job)
            if must_wait:
                loop.call_soon(pool.grow)  # After the rest of a burst has queued.
            await done.wait()
            return pool.collect(job)
        except BaseException:
            pool.collect(job)  # The task was cancelled, or a signal handler raised.
            raise
        finally:
            timer.cancel()

    def send_once(self, request: httpx.Request, deadline: float) -> Response | Failure:
        """Send one request on a connection of its own, so that no other response can come."""

        def send(connection: Connection) -> Response | Failure:
            with contextlib.closing(connection):
                return connection.send(request, deadline)

        return self.run(send, deadline)

    def close(self) -> None:
        """End the idle lanes now, and the busy ones when their work is done."""
        self.closed = True
        self.pool.close()

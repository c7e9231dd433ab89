"""Exchanges under a wall-clock deadline.

httpx's timeouts apply to each read, so dripped bytes or a hung look-up outlast them. Here the
caller only waits, while a lane (a daemon thread with one connection) does the work.

- A job gets one result: its lane's, or a timeout when its caller stops waiting.
- After anything but a clean answer the connection is cut and the lane ends, so a late answer
  can't reach another job.
- A forked child starts with no lanes.
"""

import contextlib
import contextvars
import queue
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import attrs
import httpx

from .connection import Connection
from .fork import register_at_fork
from .messages import TIMED_OUT, Failure, Response, failure_from

T = TypeVar("T")

# Runs in the lane, under the deadline. Returns its reading of the response, and whether the
# response made enough sense for the connection to be used again.
Reader = Callable[[Response], tuple[T, bool]]

# Two descriptors a lane stay well under the usual limit of 1,024.
MAX_LANES = 256
# httpx reuses no connection that has been idle for longer.
IDLE_SECONDS = 5.0

CLOSED = Failure("INTERNAL", "the client is closed")


@attrs.define(eq=False)
class _Lane:
    connection: Connection
    inbox: "queue.SimpleQueue[_Job[Any] | None]"


@attrs.define(eq=False)
class _Job(Generic[T]):
    request: httpx.Request
    deadline: float
    read: Reader[T]
    wake: Callable[[], object]
    context: contextvars.Context = attrs.field(factory=contextvars.copy_context)
    lane: _Lane | None = None
    result: T | Failure | None = None


class Lanes:
    """A capped stack of lanes. Whatever the network does, an exchange returns by its deadline."""

    def __init__(self, transport: Callable[[], httpx.HTTPTransport], max_body: int) -> None:
        self.closed = False
        self._transport = transport
        self._max_body = max_body
        self._start_empty()
        _EVERY.add(self)

    def exchange(self, request: httpx.Request, deadline: float, read: Reader[T]) -> T | Failure:
        """Return `read`'s reading of the response, by `deadline` on the monotonic clock."""
        done = threading.Lock()
        done.acquire()
        job = _Job(request, deadline, read, done.release)
        try:
            if self._submit(job):
                self._grow()
            done.acquire(timeout=max(deadline - time.monotonic(), 0))
        finally:
            result = self._collect(job)
        return result

    def send_once(self, request: httpx.Request, deadline: float) -> Response | Failure:
        """Send one request on a connection of its own, so that the response can only be its."""
        return self.exchange(request, deadline, lambda response: (response, False))

    async def aexchange(
        self, request: httpx.Request, deadline: float, read: Reader[T]
    ) -> T | Failure:
        """As `exchange`, but the event loop does the waiting."""
        import asyncio  # Slow to import, and most programs never get here.

        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The loop may have closed since.
                loop.call_soon_threadsafe(done.set)

        job = _Job(request, deadline, read, wake)
        timer = loop.call_later(deadline - time.monotonic(), done.set)
        try:
            if self._submit(job):
                loop.call_soon(self._grow)  # After the rest of a burst has queued.
            await done.wait()
        finally:
            timer.cancel()
            result = self._collect(job)
        return result

    def close(self) -> None:
        """End the idle lanes now, and the busy ones when their work is done."""
        with self._lock:
            self.closed = True
            while self._idle:
                _retire(self._idle.pop())

    def _start_empty(self) -> None:
        # Reentrant, since a finalizer can call close() on a thread that holds it.
        self._lock = threading.RLock()
        self._lanes: set[_Lane] = set()
        self._idle: list[_Lane] = []
        self._starting: _Lane | None = None
        self._waiting: dict[_Job[Any], None] = {}  # A queue that a job can leave from anywhere.

    def _submit(self, job: _Job[Any]) -> bool:
        """Return whether the job had to queue."""
        with self._lock:
            if self.closed:
                self._deliver(job, CLOSED)
            elif self._idle:
                _assign(job, self._idle.pop())
            else:
                self._waiting[job] = None
            return job in self._waiting

    def _grow(self, started: _Lane | None = None) -> None:
        # One at a time, each starting the next: a burst would block an event loop for 0.5 s.
        with self._lock:
            if self._starting is not started and self._starting in self._lanes:
                return
            self._starting = None
            if not self._waiting or len(self._lanes) >= MAX_LANES:
                return
            lane = self._starting = _Lane(
                Connection(self._transport, self._max_body), queue.SimpleQueue()
            )
            self._lanes.add(lane)
            job = self._take_waiting(lane)
        try:
            threading.Thread(target=self._run, args=[lane], name="foreshock", daemon=True).start()
        except BaseException as error:
            with self._lock:
                self._lanes.discard(lane)
                if not (isinstance(error, RuntimeError) and "new thread" in str(error)):
                    raise  # A signal handler's, not the system's refusal of a thread.
                self._deliver(job, failure_from(error))

    def _take_waiting(self, lane: _Lane) -> _Job[Any]:
        job = next(iter(self._waiting))
        del self._waiting[job]
        _assign(job, lane)
        return job

    def _deliver(self, job: _Job[T], result: T | Failure) -> None:
        if job.result is None:
            job.result = result
            job.wake()

    def _collect(self, job: _Job[T]) -> T | Failure:
        with self._lock:
            if job.result is None:
                job.result = TIMED_OUT
                self._waiting.pop(job, None)
                if job.lane is not None:
                    _retire(job.lane)
            return job.result

    def _run(self, lane: _Lane) -> None:
        try:
            self._grow(started=lane)
            while self._serve_next(lane):
                pass
        finally:
            lane.connection.close()
            with self._lock:
                self._lanes.discard(lane)
            self._grow()

    def _serve_next(self, lane: _Lane) -> bool:
        try:
            job = lane.inbox.get(timeout=IDLE_SECONDS)
        except queue.Empty:
            with self._lock:
                if lane in self._idle:
                    self._idle.remove(lane)
                return not lane.inbox.empty()  # A job may have come at the last moment.
        if job is None:
            return False
        result, reusable = job.context.run(_perform, job, lane.connection)
        with self._lock:
            if not reusable or lane.connection.is_cut or (self.closed and not self._waiting):
                _retire(lane)
            elif self._waiting:
                self._take_waiting(lane)
            else:
                self._idle.append(lane)
            self._deliver(job, result)
        return True


def _assign(job: _Job[Any], lane: _Lane) -> None:
    job.lane = lane
    lane.inbox.put(job)


def _retire(lane: _Lane) -> None:
    lane.connection.cut()
    lane.inbox.put(None)


def _perform(job: _Job[T], connection: Connection) -> tuple[T | Failure, bool]:
    try:
        return job.read(connection.send(job.request, job.deadline))
    except Exception as error:  # noqa: BLE001 - signal handlers never run in a lane
        return failure_from(error), False


def _drop_inherited_lanes() -> None:
    for lanes in _EVERY:
        for lane in lanes._lanes:
            lane.connection.release()
        lanes._start_empty()


_EVERY: "weakref.WeakSet[Lanes]" = weakref.WeakSet()
register_at_fork(after_in_child=_drop_inherited_lanes)

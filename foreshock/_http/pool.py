"""One process's lanes, and the jobs that wait for them.

A job gets exactly one result: its lane's, or a timeout when its caller stops waiting. In that
case the lane's connection is cut and the lane ends, so a late answer can reach no other job.

    A lane is   and becomes   when
    starting    idle          its thread runs
    idle        busy          it is given a waiting job
    idle        retired       IDLE_SECONDS pass, idle lanes are dropped, or the pool is closed
    busy        idle          its work returns
    busy        retired       its caller stops waiting, or the system refuses it a descriptor

A retired lane takes no job, but counts toward MAX_LANES until its thread ends.
"""

import contextvars
import math
import queue
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import attrs

from .connection import Connection
from .messages import TIMED_OUT, Failure, OutOfDescriptors, failure_from

T = TypeVar("T")

MAX_LANES = 256  # Two descriptors a lane stay well under the usual limit of 1,024.
IDLE_SECONDS = 50.0  # Common load balancers drop a connection after 60 idle seconds.


@attrs.define(eq=False)
class _Lane:
    connection: Connection
    inbox: "queue.SimpleQueue[Job[Any] | None]"

    def retire(self) -> None:
        self.connection.cut()
        self.inbox.put(None)


@attrs.define(eq=False)
class Job(Generic[T]):
    work: Callable[[Connection], T]
    deadline: float
    wake: Callable[[], object]
    context: contextvars.Context = attrs.field(factory=contextvars.copy_context)
    lane: _Lane | None = None
    result: T | Failure | None = None

    def deliver(self, result: T | Failure) -> None:
        if self.result is None:
            self.result = result
            self.wake()


class Pool:
    def __init__(self, make_connection: Callable[[], Connection], closed: bool) -> None:
        self._make_connection, self.closed = make_connection, closed
        self._lock = threading.RLock()  # A finalizer can close the pool on a thread that holds it.
        self._lanes: set[_Lane] = set()
        self._idle: list[_Lane] = []
        self._starting: _Lane | None = None
        self._waiting: OrderedDict[Job[Any], None] = OrderedDict()  # Oldest first.
        self._answer_time = 0.0  # A moving average, in seconds.
        self._refused_at = -math.inf

    def submit(self, job: Job[Any]) -> bool:
        """Return whether the job has to wait for a lane."""
        with self._lock:
            if self.closed:
                job.deliver(Failure("INTERNAL", "the client is closed"))
            else:
                self._waiting[job] = None
                self._dispatch()
            return job in self._waiting

    def collect(self, job: Job[T]) -> T | Failure:
        with self._lock:
            if job.result is None:
                job.result = TIMED_OUT
                self._waiting.pop(job, None)
                if job.lane is not None:
                    job.lane.retire()
            return job.result

    def grow(self, started: _Lane | None = None) -> None:
        """Start one lane, which starts the next. All at once would stall an event loop."""
        with self._lock:
            if self._starting is not started and self._starting in self._lanes:
                return
            self._starting = None
            just_refused = self._lanes and time.monotonic() < self._refused_at + 1
            if not self._waiting or just_refused or len(self._lanes) >= MAX_LANES:
                return
            lane = self._starting = _Lane(self._make_connection(), queue.SimpleQueue())
            self._lanes.add(lane)
        try:
            threading.Thread(target=self._run, args=[lane], name="foreshock", daemon=True).start()
        except BaseException as error:
            with self._lock:
                self._lanes.discard(lane)
                if not (isinstance(error, RuntimeError) and "new thread" in str(error)):
                    raise  # It is a signal handler's.
                self._note_refusal("the system refused a thread")

    def drop_idle(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().retire()

    def _dispatch(self) -> None:
        while self._waiting and self._idle:
            # Under overload, the oldest jobs would time out half-way and waste their lanes.
            enough = time.monotonic() + 1.5 * self._answer_time
            job = next(reversed(self._waiting))
            if job.deadline >= enough:
                job = next(job for job in self._waiting if job.deadline >= enough)
            del self._waiting[job]
            job.lane = self._idle.pop()
            job.lane.inbox.put(job)

    def _note_refusal(self, why: str) -> None:
        """Leave the waiting jobs to the lanes that exist, or fail them if there are none."""
        self._refused_at = time.monotonic()
        self._dispatch()
        while self._waiting and not self._lanes:
            self._waiting.popitem()[0].deliver(Failure("CONNECTION", why))

    def _make_idle(self, lane: _Lane) -> None:
        with self._lock:
            self._idle.append(lane)
            self._dispatch()
            if self.closed:
                self.drop_idle()

    def _run(self, lane: _Lane) -> None:
        try:
            self._make_idle(lane)
            self.grow(started=lane)
            while self._serve_next(lane):
                pass
        finally:
            lane.connection.close()
            with self._lock:
                self._lanes.discard(lane)
            self.grow()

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
        began = time.monotonic()
        try:
            result = job.context.run(job.work, lane.connection)
        except OutOfDescriptors:
            with self._lock:
                self._lanes.discard(lane)
                if job.result is None:
                    job.lane, self._waiting[job] = None, None
                    self._waiting.move_to_end(job, last=False)
                self._note_refusal("the system refused a file descriptor")
            return False
        except Exception as error:  # noqa: BLE001 - a fault of ours must end in a HOLD
            lane.connection.close()
            result = failure_from(error)
        with self._lock:
            if not lane.connection.is_cut:
                self._answer_time += (time.monotonic() - began - self._answer_time) / 8
                self._make_idle(lane)
            job.deliver(result)
        return True

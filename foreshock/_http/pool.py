"""One process's lanes, and the jobs that wait for them. A lane is a thread with one connection.

A job gets exactly one result: its lane's, or a timeout when its caller stops waiting. In that
case the lane's connection is aborted and the lane ends, so a late answer can reach no other job.

    A lane is   and becomes   when
    starting    idle          its thread runs
    idle        busy          it is given a waiting job
    idle        retired       IDLE_SECONDS pass, idle lanes are dropped, or the pool is closed
    busy        idle          its work returns
    busy        retired       its caller stops waiting, or the system refuses it a descriptor

A retired lane takes no job, but counts toward MAX_LANES until its thread ends.

A signal handler, such as a task's time limit, can raise at any line that a caller runs: in
`submit`, `grow`, `collect` and `drop_idle`. Their steps are ordered so that the pool still works.
"""

import _thread
import contextvars
import math
import queue
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import attrs

from .. import _clock
from .connection import Connection
from .messages import TIMED_OUT, Failure, OutOfDescriptors, failure_from

T = TypeVar("T")

MAX_LANES = 256  # Each lane uses two file descriptors, and the usual limit is 1,024.
IDLE_SECONDS = 50.0  # Common load balancers drop a connection after 60 idle seconds.
_PAUSE_AFTER_REFUSAL = 1.0  # Seconds until the system is asked for another lane.


@attrs.define(eq=False)
class _Lane:
    connection: Connection
    inbox: "queue.SimpleQueue[Job[Any] | None]"

    def retire(self) -> None:
        self.connection.abort()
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
        self._make_connection = make_connection
        self._closed = closed
        self._lock = threading.RLock()  # A finalizer can close the pool on a thread that holds it.
        self._lanes: set[_Lane] = set()
        self._idle: list[_Lane] = []
        self._waiting: OrderedDict[Job[Any], None] = OrderedDict()  # Oldest first.
        self._is_growing = False  # Whether some thread is yet to call `_start_lane`.
        self._answer_time = 0.0  # A moving average, in seconds.
        self._refused_at = -math.inf

    def submit(self, job: Job[Any]) -> bool:
        """Return whether the job has to wait for a lane."""
        with self._lock:
            if self._closed:
                job.deliver(Failure("INTERNAL", "the client is closed"))
                return False
            self._waiting[job] = None
            self._dispatch()
            return job in self._waiting

    def grow(self) -> None:
        """Have lanes started, one after another, while jobs wait.

        `Thread.start` takes locks that a signal handler's exception would leave broken. So the
        caller makes one atomic call, and the short-lived thread that it gets does the rest.
        """
        with self._lock:
            if self._is_growing or not self._needs_lane():
                return
            try:
                _thread.start_new_thread(self._start_lane, ())
            except RuntimeError as error:
                if "new thread" not in str(error):
                    raise  # A signal handler raised it, so it belongs to the caller.
                self._record_refusal("the system refused a thread")
                return
            self._is_growing = True

    def collect(self, job: Job[T]) -> T | Failure:
        """Return the job's result. With none yet, end the job as a timeout. It can be repeated."""
        with self._lock:
            if job.result is None:
                self._waiting.pop(job, None)
                if job.lane is not None:
                    job.lane.retire()
                job.result = TIMED_OUT
            return job.result

    def drop_idle(self) -> None:
        with self._lock:
            try:
                self._retire_idle()
            except BaseException:
                self._retire_idle()  # A signal handler raised half-way.
                raise

    def close(self) -> None:
        self._closed = True
        self.drop_idle()

    def _retire_idle(self) -> None:
        for lane in self._idle:
            lane.retire()
        self._idle.clear()

    def _dispatch(self) -> None:
        while self._waiting and self._idle:
            job = self._next_job()
            del self._waiting[job]
            job.lane = self._idle.pop()
            job.lane.inbox.put(job)

    def _next_job(self) -> Job[Any]:
        """Return the oldest job that has time for an answer, or else the newest.

        Under overload, strict order would give every lane a job that times out half-way.
        """
        answered_by = _clock.now() + 1.5 * self._answer_time
        newest = next(reversed(self._waiting))
        if newest.deadline < answered_by:
            return newest
        return next(job for job in self._waiting if job.deadline >= answered_by)

    def _needs_lane(self) -> bool:
        if self._lanes and _clock.now() < self._refused_at + _PAUSE_AFTER_REFUSAL:
            return False
        return bool(self._waiting) and len(self._lanes) < MAX_LANES

    def _record_refusal(self, why: str) -> None:
        """Leave the waiting jobs to the lanes that exist, or fail them if there are none."""
        self._refused_at = _clock.now()
        self._dispatch()
        while self._waiting and not self._lanes:
            job, _ = self._waiting.popitem()
            job.deliver(Failure("CONNECTION", why))

    # The methods below run only on background threads, where no signal handler can interrupt them.

    def _start_lane(self) -> None:
        """Start one lane, which starts the next. Starting all at once would stall an event loop."""
        with self._lock:
            self._is_growing = self._needs_lane()
            if not self._is_growing:
                return
            lane = _Lane(self._make_connection(), queue.SimpleQueue())
            self._lanes.add(lane)
        try:
            threading.Thread(target=self._run, args=[lane], name="foreshock", daemon=True).start()
        except Exception:  # noqa: BLE001 - whatever the cause, a later call must be able to try
            with self._lock:
                self._is_growing = False
                self._lanes.discard(lane)
                self._record_refusal("the system refused a thread")

    def _run(self, lane: _Lane) -> None:
        try:
            self._make_idle(lane)
            self._start_lane()
            while self._serve_next(lane):
                pass
        finally:
            lane.connection.close()
            with self._lock:
                self._lanes.discard(lane)
            self.grow()

    def _make_idle(self, lane: _Lane) -> None:
        with self._lock:
            self._idle.append(lane)
            self._dispatch()
            if self._closed:
                self.drop_idle()

    def _serve_next(self, lane: _Lane) -> bool:
        """Wait for a job, and do it. Return whether the lane goes on."""
        try:
            job = lane.inbox.get(timeout=IDLE_SECONDS)
        except queue.Empty:
            with self._lock:
                if lane in self._idle:
                    self._idle.remove(lane)
                return not lane.inbox.empty()  # A job may have come at the last moment.
        if job is None:
            return False

        began = _clock.now()
        try:
            result = job.context.run(job.work, lane.connection)
        except OutOfDescriptors:
            self._give_back(job, lane)
            return False
        except Exception as error:  # noqa: BLE001 - a fault of ours must end in a HOLD
            lane.connection.close()
            result = failure_from(error)

        with self._lock:
            goes_on = not lane.connection.aborted
            if goes_on:
                self._answer_time += (_clock.now() - began - self._answer_time) / 8
                self._make_idle(lane)
            job.deliver(result)
        return goes_on

    def _give_back(self, job: Job[Any], lane: _Lane) -> None:
        """Retire a lane that got no descriptor, and put its job first in line for another."""
        with self._lock:
            self._lanes.discard(lane)
            if job.result is None:
                job.lane = None
                self._waiting[job] = None
                self._waiting.move_to_end(job, last=False)
            self._record_refusal("the system refused a file descriptor")

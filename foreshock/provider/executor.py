"""Runs a handler at most once for each key.

The order is what makes that true: commit the key's marker, run the handler, commit the outcome,
and only then answer. `store.py` explains markers and leases.
"""

import logging
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import anyio

from .. import _strict_json
from .._redact import Redactor
from .._telemetry import emit
from . import database, outcomes
from .database import StoreError
from .outcomes import DefinedFailure, Envelope
from .pending import PendingMarkers
from .store import Execution, Store, fingerprint

Handler = Callable[[dict[str, Any], str], dict[str, Any]]
T = TypeVar("T")

MAX_HANDLERS = 64
RENEWALS_PER_LEASE = 3  # More than two, so that over half of a lease is always left.
# If a run gave no retry_after, the next one waits for as many seconds as the execution is old,
# but within these bounds.
SHORTEST_RERUN_DELAY = 5.0
LONGEST_RERUN_DELAY = 60.0
STORE_RETRY_SECONDS = 1.0

logger = logging.getLogger("foreshock.provider")


class Unfinished(Exception):
    """The outcome is unknown for a foreseen reason, which has been logged."""

    def __init__(self, retry_after: float | None = None) -> None:
        self.retry_after = retry_after


class Refused(DefinedFailure):
    """No work may start on this payload. `reason` is for the log."""

    def __init__(self, error_code: str, reason: str) -> None:
        super().__init__(error_code, 422)
        self.reason = reason


class Executor:
    """Runs a handler against a store.

    Give a `lease`, in seconds, only if the work is safe to repeat. A finisher may then claim an
    execution whose lease has ended, and run it again. A run must take less than half of the lease.

    `check(payload)` may raise Refused, which becomes the outcome of a new key. It has no effect on
    a key that was accepted earlier.
    """

    def __init__(
        self,
        handler: Handler,
        store: Store,
        token: str,
        lease: float | None = None,
        check: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        self.store = store
        self.closed = threading.Event()
        self._handler = handler
        self._lease = lease
        self._check = check
        self._redact = Redactor(token, *store.database.secrets)
        self._pending = PendingMarkers(store.database.file)
        # Two pools, so that slow handlers leave threads for reconciliations and health checks.
        self._handler_threads = anyio.CapacityLimiter(MAX_HANDLERS)
        self._store_threads = anyio.CapacityLimiter(database.CONNECTIONS)
        self._running_or_waiting = 0  # Only the event loop's thread changes this count.

    def close(self) -> None:
        self.closed.set()
        self.store.close()

    async def execute(self, key: str, payload: bytes, caller_gone: threading.Event) -> Envelope:
        """Run a new key, or return what is stored for a known one.

        Once `caller_gone` is set, the key is no longer accepted. Work that was accepted goes on.
        """
        refusal = self._refusal_of(payload)
        try:
            if accepted := await self._accept(key, payload, caller_gone, refusal):
                if refusal is None:
                    return await self._run_when_thread_is_free(accepted)
                emit(logger, logging.WARNING, "%r was refused: %s", key, refusal.reason)
                return accepted.envelope
            earlier = await self._call_store(self.store.find, key)
        except StoreError:
            # Don't invite a retry: this request's marker, or an earlier one, may be committed.
            return outcomes.unknown()
        if earlier is None:  # Someone deleted the row between the two statements.
            return outcomes.unknown()
        if earlier.fingerprint != fingerprint(payload):
            return outcomes.failed(DefinedFailure("KEY_USED_WITH_ANOTHER_PAYLOAD", 409))
        return earlier.envelope

    async def reconcile(self, key: str) -> Envelope:
        # Look before and after the read, since a marker may start or stop waiting during it.
        was_pending = key in self._pending
        try:
            if execution := await self._call_store(self.store.find_for_certain, key):
                return execution.envelope
        except StoreError:
            return outcomes.unknown()
        if was_pending or key in self._pending:
            return outcomes.unknown()
        return outcomes.NEVER_ACCEPTED

    async def is_ready(self) -> bool:
        try:
            await self._call_store(self.store.check)
        except StoreError:
            return False
        return True

    def run(self, handler: Handler, execution: Execution, by: str) -> Envelope:
        """Run an accepted or claimed execution, commit its outcome, and return what is stored."""
        if self._lease and execution.held_until - time.monotonic() < self._lease / 2:
            return execution.envelope  # A finisher could claim it before this run had ended.
        try:
            outcome = self._outcome_of(handler, execution)
        except Unfinished as unfinished:
            self._schedule_retry(execution, unfinished.retry_after)
            return execution.envelope
        try:
            return self._record_outcome(execution, outcome, by)
        except StoreError as error:
            emit(
                logger,
                logging.ERROR,
                "The outcome of %r waits in memory, as %s",
                execution.key,
                error,
            )
            args = execution, outcome, by
            threading.Thread(target=self._record_outcome_later, args=args, daemon=True).start()
            return execution.envelope

    def _refusal_of(self, payload: bytes) -> Refused | None:
        if self._check is not None:
            try:
                self._check(_strict_json.loads(payload))
            except Refused as refusal:
                return refusal
        return None

    async def _accept(
        self, key: str, payload: bytes, caller_gone: threading.Event, refusal: Refused | None
    ) -> Execution | None:
        with self._pending.including(key):
            try:
                return await self._call_store(
                    self.store.accept, key, payload, self._lease, caller_gone, refusal
                )
            finally:
                # If the wait timed out, its thread still runs, and must not commit the marker.
                caller_gone.set()

    async def _run_when_thread_is_free(self, execution: Execution) -> Envelope:
        """Wait for a handler's thread, and renew the lease meanwhile."""
        self._running_or_waiting += 1
        # An execution that starts at once was stored a moment ago, and needs no second read.
        run = self._run_after_waiting if self._running_or_waiting > MAX_HANDLERS else self.run
        try:
            while True:
                # This can end only the wait: anyio never cancels a thread that has started.
                with anyio.move_on_after(self._lease and self._lease / RENEWALS_PER_LEASE):
                    return await anyio.to_thread.run_sync(
                        run, self._handler, execution, "handler", limiter=self._handler_threads
                    )
                renewed = await self._call_store(self.store.postpone, execution, self._lease)
                if renewed is None:  # An operator has settled it, or a finisher has claimed it.
                    return execution.envelope
                execution = renewed
        finally:
            self._running_or_waiting -= 1

    def _run_after_waiting(self, handler: Handler, execution: Execution, by: str) -> Envelope:
        """Run an execution, unless an operator gave it an outcome while it waited for a thread."""
        while not self.closed.is_set():
            try:
                stored = self.store.find(execution.key)
            except StoreError as error:
                # Giving up would leave an accepted execution that never runs.
                emit(logger, logging.ERROR, "%r can't start yet, as %s", execution.key, error)
                self.closed.wait(STORE_RETRY_SECONDS)
                continue
            if stored is not None and stored.outcome is None:
                return self.run(handler, execution, by)
            message = "%r was not run, as it was settled or deleted while it waited."
            emit(logger, logging.WARNING, message, execution.key)
            return (stored or execution).envelope
        return execution.envelope

    def _outcome_of(self, handler: Handler, execution: Execution) -> Envelope:
        try:
            result = handler(_strict_json.loads(execution.payload), execution.key)
            return outcomes.succeeded(result, execution.correlation_id)
        except DefinedFailure as failure:
            return outcomes.failed(failure, execution.correlation_id)
        except Unfinished:
            raise
        except BaseException:  # noqa: BLE001 - a handler's sys.exit() must not end the server
            trace = self._redact(traceback.format_exc())
            emit(logger, logging.ERROR, "The outcome of %r is unknown.\n%s", execution.key, trace)
            raise Unfinished from None

    def _schedule_retry(self, execution: Execution, seconds: float | None) -> None:
        if self._lease is None or execution.finish_at is None:
            return
        if seconds is None:
            age = execution.finish_at - self._lease - execution.accepted_at
            seconds = min(max(age, SHORTEST_RERUN_DELAY), LONGEST_RERUN_DELAY)
        with suppress(StoreError):  # If this fails, it is run again when its lease ends.
            self.store.postpone(execution, seconds)

    def _record_outcome(self, execution: Execution, outcome: Envelope, by: str) -> Envelope:
        # Store a failure only while we hold the lease. Another holder may have done the work.
        lease = None if outcome.status == 200 else execution.finish_at
        if self.store.record_outcome(execution.key, outcome, by, lease):
            return outcome
        stored = self.store.find(execution.key) or execution
        # They are equal if an earlier commit of this outcome worked, although it raised.
        if stored.outcome not in (None, outcome):
            message = (
                "%r ended with the status %d, but another outcome, with the status %d, was stored "
                "first and can't change. Check what the caller was told against the work done."
            )
            emit(logger, logging.ERROR, message, stored.key, outcome.status, stored.envelope.status)
        return stored.envelope

    def _record_outcome_later(self, execution: Execution, outcome: Envelope, by: str) -> None:
        # Most handlers can't run again, so this is the only copy of the outcome.
        while not self.closed.wait(STORE_RETRY_SECONDS):
            with suppress(StoreError):
                self._record_outcome(execution, outcome, by)
                return

    async def _call_store(self, method: Callable[..., T], *args: object) -> T:
        try:
            with anyio.move_on_after(2 * database.TIMEOUT):
                return await anyio.to_thread.run_sync(
                    method, *args, limiter=self._store_threads, abandon_on_cancel=True
                )
            raise StoreError("the database did not answer")
        except StoreError as error:
            emit(logger, logging.ERROR, "No answer from the store: %s", error)
            raise

"""At most once: commit the marker, run the handler, commit the outcome, and only then answer."""

import logging
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

import anyio

from .. import _strict_json
from .._redact import Redactor
from . import outcomes
from .database import CONNECTIONS, PATIENCE
from .outcomes import DefinedFailure, Envelope
from .store import Execution, Store, StoreError, fingerprint

Handler = Callable[[dict[str, Any], str], dict[str, Any]]
T = TypeVar("T")

MAX_HANDLERS = 64

logger = logging.getLogger("foreshock.provider")


class Unfinished(Exception):
    """The outcome is unknown for a foreseen reason, which has been logged."""

    def __init__(self, retry_after: float) -> None:
        self.retry_after = retry_after


class Executor:
    """Runs a handler against a store. `finish_after` marks its work as safe to repeat."""

    def __init__(
        self, handler: Handler, store: Store, token: str, finish_after: float | None = None
    ) -> None:
        self.store = store
        self.closed = threading.Event()
        self._handler = handler
        self._finish_after = finish_after
        self._redact = Redactor(token, *store.secrets)
        # Separate, so that slow handlers can't keep reconciliation or readiness from the store.
        self._handler_threads = anyio.CapacityLimiter(MAX_HANDLERS)
        self._store_threads = anyio.CapacityLimiter(CONNECTIONS)

    def close(self) -> None:
        self.closed.set()
        self.store.close()

    async def execute(self, key: str, payload: bytes) -> Envelope:
        finish_at = None if self._finish_after is None else time.time() + self._finish_after
        try:
            if accepted := await self._ask(self.store.accept, key, payload, finish_at):
                return await anyio.to_thread.run_sync(
                    self._run_for_request, accepted, limiter=self._handler_threads
                )
            earlier = await self._ask(self.store.find, key)
        except StoreError:
            return outcomes.unknown()  # Not retryable: this or an earlier marker may be committed.
        if earlier is None:  # Deleted by hand in between.
            return outcomes.unknown()
        if earlier.fingerprint != fingerprint(payload):
            return outcomes.failed(DefinedFailure("KEY_USED_WITH_ANOTHER_PAYLOAD", 409))
        return earlier.envelope

    async def reconcile(self, key: str) -> Envelope:
        try:
            execution = await self._ask(self.store.find, key)
        except StoreError:
            return outcomes.unknown()
        return outcomes.never_accepted() if execution is None else execution.envelope

    async def is_ready(self) -> bool:
        try:
            await self._ask(self.store.check)
        except StoreError:
            return False
        return True

    def run(self, execution: Execution) -> Envelope:
        """Run the handler for an accepted execution. Return its outcome, or raise Unfinished."""
        try:
            result = self._handler(_strict_json.loads(execution.payload), execution.key)
            return outcomes.succeeded(result, execution.correlation_id)
        except DefinedFailure as failure:
            return outcomes.failed(failure, execution.correlation_id)
        except Unfinished:
            raise
        except BaseException:  # noqa: BLE001 - a handler's sys.exit() must not end the server
            trace = self._redact(traceback.format_exc())
            logger.error("The outcome of %r is unknown.\n%s", execution.key, trace)
            raise Unfinished(retry_after=60) from None

    def _run_for_request(self, execution: Execution) -> Envelope:
        try:
            outcome = self.run(execution)
            if self.store.settle(execution.key, outcome, by="handler"):
                return outcome
            return (self.store.find(execution.key) or execution).envelope
        except Unfinished:
            return execution.envelope
        except StoreError as error:
            logger.error("The outcome of %r waits in memory, as %s", execution.key, error)
            threading.Thread(
                target=self._settle_later, args=[execution, outcome], daemon=True
            ).start()
            return execution.envelope

    def _settle_later(self, execution: Execution, outcome: Envelope) -> None:
        # The handler can't run again, so this is the only copy of its outcome.
        while not self.closed.wait(1):
            try:
                self.store.settle(execution.key, outcome, by="handler")
            except StoreError:
                continue
            return

    async def _ask(self, method: Callable[..., T], *args: object) -> T:
        try:
            with anyio.move_on_after(2 * PATIENCE):
                return await anyio.to_thread.run_sync(
                    method, *args, limiter=self._store_threads, abandon_on_cancel=True
                )
            raise StoreError("the database did not answer")
        except StoreError as error:
            logger.error("No answer from the store: %s", error)
            raise

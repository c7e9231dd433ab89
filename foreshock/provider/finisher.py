"""Runs unknown executions again, for a handler whose work is safe to repeat."""

import logging
import threading
import time

from .._telemetry import emit
from .database import StoreError
from .executor import Executor, Handler, logger

# Each process starts 20 executions a second. It claims several in one statement, so that it
# keeps that rate when the database is far away.
BATCH_SIZE = 5
BATCH_SECONDS = 0.25
IDLE_SECONDS = 1.0


def keep_finishing(executor: Executor, handler: Handler, lease: float) -> None:
    """Start the executions that are due, at a capped rate, until the executor is closed.

    Each has a thread of its own, so one that hangs delays no other. The rate and the handler's
    timeout bound the number of threads.
    """
    next_batch = time.monotonic()
    while not executor.closed.wait(next_batch - time.monotonic()):
        next_batch = time.monotonic() + BATCH_SECONDS
        try:
            due = executor.store.claim_due(BATCH_SIZE, lease)
            for execution in due:
                args = handler, execution, "finisher"
                threading.Thread(target=executor.run, args=args, daemon=True).start()
        except (StoreError, RuntimeError) as error:  # RuntimeError: no thread could start.
            emit(logger, logging.ERROR, "Unknown executions must wait, as %s", error)
            due = []
        if not due:
            next_batch += IDLE_SECONDS - BATCH_SECONDS

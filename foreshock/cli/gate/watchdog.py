"""Ending a command that is stuck. A thread that waits in a database driver can't be interrupted."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import click

# False under Django's call_command(), where the process is the application's.
owns_the_process = ContextVar("owns_the_process", default=True)


@contextmanager
def exits_if_stuck(seconds: float, message: str) -> Iterator[Callable[[], None]]:
    """Exit with 1 unless the block ends, or calls the yielded function, every `seconds`."""
    moved_at = time.monotonic()
    ended = threading.Event()

    def report_progress() -> None:
        nonlocal moved_at
        moved_at = time.monotonic()

    def watch() -> None:
        while (left := moved_at + seconds - time.monotonic()) > 0:
            if ended.wait(left):
                return
        try:
            click.echo(f"Error: {message}", err=True)
        finally:
            os._exit(1)  # Any tidier exit would wait for the stuck connection.

    if owns_the_process.get():
        threading.Thread(target=watch, name="foreshock-watchdog", daemon=True).start()
    try:
        yield report_progress
    finally:
        ended.set()

"""Calls the user's hooks, plain or async, under a time limit.

A ledger's connections may work only on one thread or one event loop. So hooks run on the test's
own thread, except when they play a second worker, and all coroutines run on one event loop.
"""

import asyncio
import contextlib
import inspect
import math
import signal
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent import futures
from types import FrameType
from typing import Any, Self

_WATCHDOG_INTERVAL = 0.2


class Hung(BaseException):
    """Ends a hook that doesn't return. It isn't an Exception, so a retry loop can't catch it."""


class Hooks:
    def __init__(
        self,
        given: Mapping[str, Callable[..., object] | None],
        limit: float,
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        """`limit` is the seconds that one call may take. `loop` runs on another thread, if any."""
        self.limit = limit
        self._given = {name: hook for name, hook in given.items() if hook is not None}
        for name, hook in given.items():
            if not callable(hook) and (hook is not None or name in ("handle", "credits")):
                raise TypeError(f"{name} must be a function, not {type(hook).__name__}")
        self._loop = loop
        self._async_runner: asyncio.Runner | None = None
        self._test_thread = threading.current_thread()
        self._deadline = math.inf
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if self._loop is None and _in_running_loop():
            # An async test that calls run() blocks its own loop, so the hooks need another.
            self._loop = self._cleanup.enter_context(_background_loop())
        elif self._loop is None:
            runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
            self._async_runner = self._cleanup.enter_context(runner)
            self._loop = runner.get_loop()
        if self._test_thread is threading.main_thread() and hasattr(signal, "pthread_kill"):
            self._cleanup.enter_context(self._watchdog())
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    def __contains__(self, name: str) -> bool:
        return name in self._given

    def call(self, name: str, *arguments: object) -> object:
        """Call a hook, and await its result if need be."""
        __tracebackhide__ = True
        on_test_thread = threading.current_thread() is self._test_thread
        if on_test_thread:
            self._deadline = time.monotonic() + self.limit
        try:
            result = self._given[name](*arguments)
            if not inspect.isawaitable(result):
                return result
            if on_test_thread and self._async_runner is not None:
                return self._async_runner.run(_await(result))
            assert self._loop is not None
            future = asyncio.run_coroutine_threadsafe(_await(result), self._loop)
            if not futures.wait([future], self.limit).done:
                future.cancel()
                raise self._hung()
            return future.result()
        finally:
            if on_test_thread:
                self._deadline = math.inf

    def start(self, work: Callable[[], object]) -> futures.Future[object]:
        """Do `work` on a second thread, as another worker would."""
        future: futures.Future[object] = futures.Future()

        def run() -> None:
            try:
                with contextlib.ExitStack() as stack:
                    stack.callback(_close_django_connections)
                    result = work()
            except BaseException as error:  # noqa: BLE001 - `join` raises it
                future.set_exception(error)
            else:
                future.set_result(result)

        threading.Thread(target=run, name="foreshock-drill-worker", daemon=True).start()
        return future

    def join(self, future: futures.Future[object], seconds: float) -> object:
        """Return the result of `start`, and keep the loop running for it meanwhile."""
        __tracebackhide__ = True
        if self._async_runner is None:
            futures.wait([future], seconds)
        else:
            self._async_runner.run(asyncio.to_thread(futures.wait, [future], seconds))
        if not future.done():
            raise self._hung()
        return future.result()

    def _hung(self) -> Hung:
        return Hung(f"did not return within {self.limit:g} s")

    @contextlib.contextmanager
    def _watchdog(self) -> Iterator[None]:
        # Only a signal can interrupt a thread that waits for a lock or sleeps. We use SIGVTALRM,
        # because pytest-timeout already uses SIGALRM.
        def interrupt(number: int, frame: FrameType | None) -> None:
            modules = {each.f_globals.get("__name__") for each, _ in traceback.walk_stack(frame)}
            if "bdb" in modules:
                self._deadline = math.inf  # Someone is stepping through the hook in pdb.
            if time.monotonic() > self._deadline:
                raise self._hung()

        def watch() -> None:
            while not finished.wait(_WATCHDOG_INTERVAL):
                if time.monotonic() > self._deadline:
                    signal.pthread_kill(self._test_thread.ident or 0, signal.SIGVTALRM)

        finished = threading.Event()
        watcher = threading.Thread(target=watch, name="foreshock-drill-watchdog", daemon=True)
        replaced = signal.signal(signal.SIGVTALRM, interrupt)
        watcher.start()
        try:
            yield
        finally:
            finished.set()
            watcher.join()
            signal.signal(signal.SIGVTALRM, replaced)


def describe(error: BaseException) -> str:
    """Name an exception in one line."""
    message = str(error).partition("\n")[0][:200]
    return f"{type(error).__name__}({message!r})"


async def _await(awaitable: Awaitable[Any]) -> Any:
    __tracebackhide__ = True
    return await awaitable


def _in_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


@contextlib.contextmanager
def _background_loop() -> Iterator[asyncio.AbstractEventLoop]:
    loop = asyncio.new_event_loop()
    finished = loop.create_future()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(_await(finished))

    thread = threading.Thread(target=run, name="foreshock-drill-loop", daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(finished.set_result, None)
        thread.join(5)  # Don't wait for ever: a hung hook may be blocking the loop.


def _close_django_connections() -> None:
    # Django opens a connection for each thread, and can't drop its test database while one is open.
    if "django.db" in sys.modules and sys.modules["django.conf"].settings.configured:
        sys.modules["django.db"].connections.close_all()

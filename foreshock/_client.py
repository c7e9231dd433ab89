"""The two clients. They differ only in how they wait."""

import inspect
import ssl
import time
import weakref
from collections.abc import Callable
from typing import Self

from . import _telemetry
from ._backoff import Backoff
from ._call import Call
from ._decision import Decision
from ._deposit import Deposit
from ._errors import hides_secrets
from ._http.endpoint import Endpoint
from ._http.lanes import Lanes
from ._verdict import MAX_BODY


class _BaseClient:
    @hides_secrets
    def __init__(
        self,
        base_url: str,
        api_key: str,
        *,
        timeout: float = 5.0,
        max_attempts: int = 2,
        on_coverage_degraded: Callable[[Deposit, Decision], object] | None = None,
        ssl_context: ssl.SSLContext | None = None,
        proxy: str | None = None,
        auth_header: str | None = None,
    ) -> None:
        """Check the configuration, or raise ValueError or TypeError. Nothing is sent yet.

        `timeout` is the wall-clock limit of a whole `decide()` call, every attempt included.
        `on_coverage_degraded(deposit, decision)` is called before `decide()` returns.
        """
        self._endpoint = Endpoint(
            base_url,
            api_key,
            timeout=timeout,
            ssl_context=ssl_context,
            proxy=proxy,
            auth_header=auth_header,
        )
        if isinstance(max_attempts, bool) or not isinstance(max_attempts, int):
            raise TypeError(f"max_attempts must be an int, not {type(max_attempts).__name__}")
        if max_attempts < 1:
            raise ValueError("max_attempts must be 1 or more")
        if on_coverage_degraded is None:
            on_coverage_degraded = _telemetry.log_blind_spot
        _check_callback(on_coverage_degraded, can_await=isinstance(self, AsyncClient))
        self._url = self._endpoint.url("/v1/decide/deposit")
        self._max_attempts = max_attempts
        self._on_degraded = on_coverage_degraded
        self._backoff = Backoff()
        self._tracing = _telemetry.Tracing()
        self._lanes = Lanes(self._endpoint.transport, MAX_BODY)
        weakref.finalize(self, self._lanes.close)

    def _close(self) -> None:
        self._lanes.close()
        self._backoff = Backoff()  # A closed client must say so, and not ask for a retry.


class Client(_BaseClient):
    """Decides deposits. Make one and share it: it is safe across threads and forks."""

    def decide(self, deposit: Deposit, *, round: int = 0) -> Decision:
        """Return a Decision, whatever the network or the service does.

        To ask again about a held deposit, pass its last decision's `next_round` as `round`.
        """
        call = Call(self._endpoint, self._url, deposit, round)
        span, decision = self._tracing.start(), None
        try:
            for wait in call.waits(self._backoff, self._max_attempts):
                if wait:
                    time.sleep(wait)
                call.record(self._lanes.exchange(call.request, call.deadline, call.read))
            decision = call.conclude(self._backoff)
        finally:
            self._tracing.finish(span, decision)
        if decision.coverage_degraded:
            try:
                if inspect.iscoroutine(unrun := self._on_degraded(deposit, decision)):
                    unrun.close()
                    raise TypeError("it returned a coroutine, which only AsyncClient can run")
            except Exception as error:  # noqa: BLE001 - the verdict stands
                _telemetry.log_callback_error(deposit, decision, error, self._endpoint.redact)
        return decision

    def close(self) -> None:
        """Free the connections. Requests under way finish, and later calls HOLD."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class AsyncClient(_BaseClient):
    """`Client` for asyncio. Its callback may be a coroutine function."""

    async def decide(self, deposit: Deposit, *, round: int = 0) -> Decision:
        """As `Client.decide`. Cancellation propagates, and drops the connection."""
        import asyncio  # Slow to import, and most programs never get here.

        call = Call(self._endpoint, self._url, deposit, round)
        span, decision = self._tracing.start(), None
        try:
            for wait in call.waits(self._backoff, self._max_attempts):
                if wait:
                    await asyncio.sleep(wait)
                call.record(await self._lanes.aexchange(call.request, call.deadline, call.read))
            decision = call.conclude(self._backoff)
        finally:
            self._tracing.finish(span, decision)
        if decision.coverage_degraded:
            try:
                if inspect.isawaitable(pending := self._on_degraded(deposit, decision)):
                    await pending
            except Exception as error:  # noqa: BLE001 - the verdict stands
                _telemetry.log_callback_error(deposit, decision, error, self._endpoint.redact)
        return decision

    async def aclose(self) -> None:
        """Free the connections. Requests under way finish, and later calls HOLD."""
        self._close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


def _check_callback(callback: Callable[..., object], *, can_await: bool) -> None:
    """Refuse now what would otherwise lose every blind spot, one log line at a time."""
    if inspect.iscoroutinefunction(callback) and not can_await:
        raise TypeError("on_coverage_degraded is a coroutine function: use AsyncClient")
    try:
        inspect.signature(callback, follow_wrapped=False).bind(None, None)
    except ValueError:
        pass  # Some built-in functions have no signature to check.
    except TypeError:
        raise TypeError("on_coverage_degraded must be callable as f(deposit, decision)") from None

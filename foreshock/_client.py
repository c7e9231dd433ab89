"""The two clients. They differ only in how they wait."""

import inspect
import ssl
import weakref
from collections.abc import Callable
from typing import NoReturn, Self

from . import _seams, _telemetry
from ._call import Call
from ._decision import Decision
from ._deposit import Deposit
from ._errors import BadType, check_count, hides_secrets
from ._http.endpoint import Endpoint
from ._http.lanes import Lanes
from ._http.messages import Failure
from ._throttle import Throttle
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
        self._endpoint = Endpoint(base_url, api_key, timeout, ssl_context, proxy, auth_header)
        check_count("max_attempts", max_attempts, least=1)
        if on_coverage_degraded is None:
            on_coverage_degraded = _telemetry.log_blind_spot
        _check_callback(on_coverage_degraded, can_await=isinstance(self, AsyncClient))
        self._max_attempts = max_attempts
        self._on_degraded = on_coverage_degraded
        self._conditions = _seams.Conditions(timeout=self.timeout, throttle=Throttle())
        self._tracing = _telemetry.Tracing()
        self._lanes = Lanes(self._endpoint.transport, MAX_BODY)
        # Not at exit, where the application's own hooks may still have deposits to decide.
        weakref.finalize(self, self._lanes.close).atexit = False

    @property
    def base_url(self) -> str:
        """The service's URL, as each `Decision.service` gives it."""
        return self._endpoint.base_url

    @property
    def timeout(self) -> float:
        """The wall-clock limit of one `decide()` call, in seconds."""
        return self._endpoint.timeout

    def __reduce__(self) -> NoReturn:
        # pickle and copy both ask for this. A copy would share connections that it doesn't own.
        raise TypeError(
            f"{type(self).__name__} can't be pickled or copied, because it owns threads and "
            "connections. Make one client in each process, and share it within that process."
        )

    def _call(self, deposit: Deposit, round: int) -> Call:
        if not isinstance(deposit, Deposit):
            raise TypeError(f"decide() takes a Deposit, not {type(deposit).__name__}")
        conditions = _seams.drill_conditions.get() or self._conditions
        return Call(deposit, round, self._endpoint, self._lanes, conditions, self._max_attempts)


class Client(_BaseClient):
    """Decides deposits. Make one and share it: it is safe across threads and forks."""

    def decide(self, deposit: Deposit, *, round: int = 0) -> Decision:
        """Return a Decision, whatever the network or the service does.

        To ask again about a held deposit, pass its last decision's `next_round` as `round`.
        """
        call = self._call(deposit, round)
        decision = None
        span = self._tracing.start()
        try:
            result: Decision | Failure | None = call.refusal()
            if result is None:
                result = self._lanes.run(call.run, call.deadline)
            decision = call.finish(result)
        finally:
            self._tracing.finish(span, decision)
        if decision.coverage_degraded:
            self._report_blind_spot(deposit, decision)
        return decision

    def close(self) -> None:
        """Free the connections. Requests under way finish, and later calls HOLD."""
        self._lanes.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _report_blind_spot(self, deposit: Deposit, decision: Decision) -> None:
        try:
            returned = self._on_degraded(deposit, decision)
            if inspect.iscoroutine(returned):
                returned.close()
                raise TypeError("it returned a coroutine, which only AsyncClient can run")
        except Exception as error:  # noqa: BLE001 - the verdict stands
            _telemetry.log_callback_error(decision, error)


class AsyncClient(_BaseClient):
    """`Client` for asyncio. Its callback may be a coroutine function."""

    async def decide(self, deposit: Deposit, *, round: int = 0) -> Decision:
        """As `Client.decide`. Cancellation propagates, and drops the connection."""
        call = self._call(deposit, round)
        decision = None
        span = self._tracing.start()
        try:
            result: Decision | Failure | None = call.refusal()
            if result is None:
                result = await self._lanes.arun(call.run, call.deadline)
            decision = call.finish(result)
        finally:
            self._tracing.finish(span, decision)
        if decision.coverage_degraded:
            await self._report_blind_spot(deposit, decision)
        return decision

    async def aclose(self) -> None:
        """Free the connections. Requests under way finish, and later calls HOLD."""
        self._lanes.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    async def _report_blind_spot(self, deposit: Deposit, decision: Decision) -> None:
        try:
            returned = self._on_degraded(deposit, decision)
            if inspect.isawaitable(returned):
                await returned
        except Exception as error:  # noqa: BLE001 - the verdict stands
            _telemetry.log_callback_error(decision, error)


def _check_callback(callback: Callable[..., object], *, can_await: bool) -> None:
    """Refuse now what would otherwise lose every blind spot, one log line at a time."""
    if inspect.iscoroutinefunction(callback) and not can_await:
        raise BadType("on_coverage_degraded", "is a coroutine function: use AsyncClient")
    try:
        inspect.signature(callback, follow_wrapped=False).bind(None, None)
    except ValueError:
        pass  # Some built-in functions have no signature to check.
    except TypeError:
        raise BadType("on_coverage_degraded", "must be callable as f(deposit, decision)") from None

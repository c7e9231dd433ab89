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
        """Check the configuration. No connection is opened until the first call.

        Args:
            base_url: The screening service. It must use https, unless it is on loopback.
            api_key: The service's key. It is sent as a bearer token, and is never logged.
            timeout: The most seconds that one `decide()` call takes, with all its attempts.
            max_attempts: How often one call may try after a failed connection or a 5xx.
            on_coverage_degraded: Called as `f(deposit, decision)` before `decide()` returns, when
                the service reports a gap in its coverage. By default, a warning is logged.
            ssl_context: For a private CA or a client certificate. It must verify the service.
            proxy: A proxy's URL. The variable HTTPS_PROXY is not read.
            auth_header: A header such as "X-API-Key", if the service takes no bearer token.

        Raises:
            ValueError, TypeError: An argument can't be used. The message names it.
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
        # Close a client that is garbage collected. Don't close it when the interpreter exits,
        # because the application's own exit hooks may still have deposits to decide.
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
    """Asks the screening service whether a deposit may be credited.

        client = Client(base_url, api_key)
        decision = client.decide(Deposit("dep_1", asset="USDC", amount="250", from_address=sender))

    Make one client and share it. It is safe to use from many threads, and in both processes after
    a fork. It can't be pickled or copied. `close()`, or a `with` block, frees its connections.
    """

    def decide(self, deposit: Deposit, *, round: int = 0) -> Decision:
        """Ask about one deposit, and return a Decision within the client's `timeout`.

        The verdict is CREDIT only if the service answered 200 and said so. A fault of the network
        or the service raises nothing: it gives a HOLD, whose `cause` names the fault. Credit a
        deposit only once, because asking again about it gives CREDIT again.

        A round is one screening, and the service repeats its answer within a round. Start with 0.
        To ask again about a held deposit, pass its last decision's `next_round`.

        Raises TypeError or ValueError if `deposit` is no Deposit, or `round` is no int from 0 up.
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
        """Free the connections. Calling this twice is harmless.

        Requests under way finish. Later calls give a HOLD with the cause INTERNAL.
        """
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
    """Asks the screening service whether a deposit may be credited, without blocking asyncio.

        async with AsyncClient(base_url, api_key) as client:
            decision = await client.decide(deposit)

    It takes the same arguments as `Client`, and gives the same decisions. `on_coverage_degraded`
    may be a coroutine function. Make one client and share it. It can't be pickled or copied.
    """

    async def decide(self, deposit: Deposit, *, round: int = 0) -> Decision:
        """Ask about one deposit, and return a Decision within the client's `timeout`.

        It returns and raises what `Client.decide` does. If the task is cancelled, CancelledError
        propagates and the connection is closed. The service may still have stored a verdict, so
        ask again in the same round.
        """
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
        """Free the connections. Calling this twice is harmless.

        Requests under way finish. Later calls give a HOLD with the cause INTERNAL.
        """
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
    """Refuse a callback that can't be called. Later, its errors would only be logged."""
    if inspect.iscoroutinefunction(callback) and not can_await:
        raise BadType("on_coverage_degraded", "is a coroutine function: use AsyncClient")
    try:
        inspect.signature(callback, follow_wrapped=False).bind(None, None)
    except ValueError:
        pass  # Some built-in functions have no signature to check.
    except TypeError:
        raise BadType("on_coverage_degraded", "must be callable as f(deposit, decision)") from None

"""The four endpoints."""

import asyncio
import inspect
import secrets
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

import anyio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from .._errors import BadType, hides_secrets
from .._http.endpoint import check_credential
from . import outcomes
from .executor import Executor, Handler
from .outcomes import DefinedFailure, Envelope
from .requests import named_keys, read_execution, read_reconciliation
from .store import Store

_HEALTHY = Envelope(200, b'{"status":"ok"}')
_STORE_UNAVAILABLE = Envelope(503, b'{"status":"store unavailable"}')
_KEY_REFUSED = Envelope(503, b'{"status":"API key refused"}')

DRAIN_SECONDS = 2.0  # How long the rest of a refused request's body is read and dropped.


@hides_secrets
def create_app(
    handler: Handler, *, token: str, database_url: str, create: bool = False
) -> Starlette:
    """Return an ASGI app, for asyncio, that runs `handler(payload, key)` at most once for each key.

    The handler runs on a thread. It returns a dict, which becomes the result, or it raises
    DefinedFailure. Any other exception is logged, and leaves the outcome unknown. Callers must
    send `token` as a bearer token.

    `database_url` names the SQLite file or PostgreSQL database that stores the keys. Pass
    `create=True` for the first start only. Otherwise a wrong URL would give a new, empty store,
    which would report that accepted keys were never accepted.

    Raises StoreError if the store is missing, out of reach, read-only or of a newer schema, and
    ValueError or TypeError for a bad argument.
    """
    if not callable(handler) or inspect.iscoroutinefunction(handler):
        raise BadType("handler", "must be a plain function, not a coroutine function")
    token = check_credential("token", token)
    return app_for(Executor(handler, Store(database_url, create=create), token), token)


def app_for(
    executor: Executor, token: str, is_key_refused: Callable[[], bool] = lambda: False
) -> Starlette:
    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        yield
        executor.close()

    endpoints = _Endpoints(executor, token, is_key_refused)
    routes = [
        Route("/health/live", endpoints.live),
        Route("/health/ready", endpoints.ready),
        Route("/v1/executions", endpoints.execute, methods=["POST"]),
        Route("/v1/reconciliations", endpoints.reconcile, methods=["POST"]),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _refuse}, lifespan=lifespan)
    app.router.redirect_slashes = False  # The platform follows no redirect.
    return app


class _Endpoints:
    def __init__(self, executor: Executor, token: str, is_key_refused: Callable[[], bool]) -> None:
        self._executor = executor
        self._token = token
        self._is_key_refused = is_key_refused

    async def live(self, request: Request) -> Response:
        return _respond(_HEALTHY)

    async def ready(self, request: Request) -> Response:
        if self._is_key_refused():
            return _respond(_KEY_REFUSED)
        return _respond(_HEALTHY if await self._executor.is_ready() else _STORE_UNAVAILABLE)

    async def execute(self, request: Request) -> Response:
        self._authorize(request)
        try:
            key, payload = await read_execution(request)
        except DefinedFailure as failure:
            return _Refusal(request, await self._refusal_of_execution(request, failure))
        caller_gone = threading.Event()
        # Not a task group, which would add a twentieth to the CPU time of a whole execution.
        watcher = asyncio.create_task(_note_hang_up(request, caller_gone))
        try:
            return _respond(await self._executor.execute(key, payload, caller_gone))
        finally:
            watcher.cancel()

    async def reconcile(self, request: Request) -> Response:
        self._authorize(request)
        try:
            keys = await read_reconciliation(request)
        except DefinedFailure as failure:
            return _Refusal(request, outcomes.refused(failure.http_status, failure.error_code))
        return _respond(await self._first_known(keys))

    def _authorize(self, request: Request) -> None:
        scheme, _, presented = request.headers.get("authorization", "").partition(" ")
        matches = secrets.compare_digest(presented.strip().encode(), self._token.encode())
        if scheme.lower() != "bearer" or not matches:
            raise HTTPException(401, headers={"WWW-Authenticate": "Bearer"})

    async def _refusal_of_execution(self, request: Request, failure: DefinedFailure) -> Envelope:
        """Say that the work failed only with proof that no earlier request began it."""
        if await self._first_known(named_keys(request)) is not outcomes.NEVER_ACCEPTED:
            return outcomes.refused(failure.http_status, failure.error_code)
        return outcomes.failed(failure)

    async def _first_known(self, keys: Iterable[str]) -> Envelope:
        for key in keys:
            envelope = await self._executor.reconcile(key)
            if envelope is not outcomes.NEVER_ACCEPTED:
                return envelope
        return outcomes.NEVER_ACCEPTED


async def _note_hang_up(request: Request, caller_gone: threading.Event) -> None:
    """Set `caller_gone` on a hang-up, so that the key is not accepted after it.

    The caller may by then have heard from another process that the key was never accepted.
    """
    if (await request.receive())["type"] == "http.disconnect":
        caller_gone.set()


async def _refuse(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    envelope = outcomes.refused(error.status_code, HTTPStatus(error.status_code).name)
    return _Refusal(request, envelope, error.headers)


def _respond(envelope: Envelope) -> Response:
    return Response(envelope.body, envelope.status, _headers(), "application/json")


def _headers() -> dict[str, str]:
    return {"X-Request-ID": f"req_{secrets.token_hex(12)}", "Cache-Control": "no-store"}


class _Refusal(Response):
    """Answers at once, then closes the connection, which an endless body would keep open."""

    def __init__(
        self, request: Request, envelope: Envelope, headers: Mapping[str, str] | None = None
    ) -> None:
        headers = {**_headers(), "Connection": "close", **(headers or {})}
        super().__init__(envelope.body, envelope.status, headers, "application/json")
        self._request = request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        # Closing on a client that is still sending would reset it before it reads the answer.
        # RuntimeError is Starlette's sign that the body has been read already.
        with anyio.move_on_after(DRAIN_SECONDS), suppress(ClientDisconnect, RuntimeError):
            async for _ in self._request.stream():
                pass
        await send({"type": "http.response.body"})

"""The four endpoints."""

import inspect
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .._http.endpoint import check_credential
from . import outcomes
from .executor import Executor, Handler
from .outcomes import DefinedFailure, Envelope
from .requests import read_execution, read_reconciliation
from .store import Store

_HEALTHY = Envelope(200, b'{"status":"ok"}')
_UNREADY = Envelope(503, b'{"status":"store unavailable"}')


def create_app(
    handler: Handler, *, token: str, database_url: str, create: bool = False
) -> Starlette:
    """Return an ASGI app that runs `handler(payload, key)` at most once for each key.

    The handler runs on a thread, and returns a dict or raises DefinedFailure. The store is made
    only with `create=True`: an empty one would "prove" that no key was ever accepted.
    """
    if not callable(handler) or inspect.iscoroutinefunction(handler):
        raise TypeError("handler must be a plain function, not a coroutine function")
    token = check_credential("token", token)
    return app_for(Executor(handler, Store(database_url, create=create), token), token)


def app_for(executor: Executor, token: str) -> Starlette:
    def authorize(request: Request) -> None:
        scheme, _, presented = request.headers.get("authorization", "").partition(" ")
        matches = secrets.compare_digest(presented.strip().encode(), token.encode())
        if scheme.lower() != "bearer" or not matches:
            raise HTTPException(401, headers={"WWW-Authenticate": "Bearer"})

    async def live(request: Request) -> Response:
        return _respond(_HEALTHY)

    async def ready(request: Request) -> Response:
        return _respond(_HEALTHY if await executor.is_ready() else _UNREADY)

    async def execute(request: Request) -> Response:
        authorize(request)
        try:
            key, payload = await read_execution(request)
        except DefinedFailure as failure:
            return _respond(outcomes.failed(failure))
        return _respond(await executor.execute(key, payload))

    async def reconcile(request: Request) -> Response:
        authorize(request)
        try:
            key = await read_reconciliation(request)
        except DefinedFailure as failure:
            return _respond(outcomes.refused(failure.http_status, failure.error_code))
        return _respond(await executor.reconcile(key))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        yield
        executor.close()

    routes = [
        Route("/health/live", live),
        Route("/health/ready", ready),
        Route("/v1/executions", execute, methods=["POST"]),
        Route("/v1/reconciliations", reconcile, methods=["POST"]),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _refuse}, lifespan=lifespan)
    app.router.redirect_slashes = False  # The platform follows no redirect.
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    code = error.detail.upper().replace(" ", "_")
    return _respond(outcomes.refused(error.status_code, code), error.headers)


def _respond(envelope: Envelope, headers: Mapping[str, str] | None = None) -> Response:
    always = {"X-Request-ID": f"req_{secrets.token_hex(12)}", "Cache-Control": "no-store"}
    return Response(
        envelope.body, envelope.status, {**always, **(headers or {})}, "application/json"
    )

"""The four endpoints."""

import asyncio
import inspect
import secrets
import threading
from collections.abc import AsyncIterator, Iterable, Mapping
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
_UNREADY = Envelope(503, b'{"status":"store unavailable"}')

LINGER = 2.0  # Seconds for which the rest of a refused request's body is read and dropped.


@hides_secrets
def create_app(
    handler: Handler, *, token: str, database_url: str, create: bool = False
) -> Starlette:
    """Return an ASGI app, for asyncio, that runs `handler(payload, key)` at most once for each key.

    The handler runs on a thread, and returns a dict or raises DefinedFailure. The store is made
    only with `create=True`: an empty one would "prove" that no key was ever accepted.
    """
    if not callable(handler) or inspect.iscoroutinefunction(handler):
        raise BadType("handler", "must be a plain function, not a coroutine function")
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
            return _Refusal(request, await refusal_of_execution(request, failure))
        given_up = threading.Event()
        # Not a task group, which would add a twentieth to the CPU time of a whole execution.
        watcher = asyncio.create_task(_note_hang_up(request, given_up))
        try:
            return _respond(await executor.execute(key, payload, given_up))
        finally:
            watcher.cancel()

    async def refusal_of_execution(request: Request, failure: DefinedFailure) -> Envelope:
        """Say that the work failed only with proof that no earlier request began it."""
        if await first_known(named_keys(request)) is not outcomes.NEVER_ACCEPTED:
            return outcomes.refused(failure.http_status, failure.error_code)
        return outcomes.failed(failure)

    async def first_known(keys: Iterable[str]) -> Envelope:
        for key in keys:
            if (envelope := await executor.reconcile(key)) is not outcomes.NEVER_ACCEPTED:
                return envelope
        return outcomes.NEVER_ACCEPTED

    async def reconcile(request: Request) -> Response:
        authorize(request)
        try:
            keys = await read_reconciliation(request)
        except DefinedFailure as failure:
            return _Refusal(request, outcomes.refused(failure.http_status, failure.error_code))
        return _respond(await first_known(keys))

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


async def _note_hang_up(request: Request, given_up: threading.Event) -> None:
    """A caller that has hung up will reconcile, maybe with a process that knows nothing of it."""
    if (await request.receive())["type"] == "http.disconnect":
        given_up.set()


async def _refuse(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    envelope = outcomes.refused(error.status_code, HTTPStatus(error.status_code).name)
    return _Refusal(request, envelope, error.headers)


def _respond(envelope: Envelope) -> Response:
    return Response(envelope.body, envelope.status, _headers(), "application/json")


def _headers() -> dict[str, str]:
    return {"X-Request-ID": f"req_{secrets.token_hex(12)}", "Cache-Control": "no-store"}


class _Refusal(Response):
    """Answers at once, and then closes the connection, which an unread body could hold for ever."""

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
        with anyio.move_on_after(LINGER), suppress(ClientDisconnect, RuntimeError):
            async for _ in self._request.stream():
                pass
        await send({"type": "http.response.body"})

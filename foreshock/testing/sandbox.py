"""A stand-in for the service, on real loopback sockets."""

import asyncio
import contextlib
import functools
import secrets
import ssl
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any, Self, TypeVar

import attrs
import trustme

from .._client import AsyncClient, Client
from .._errors import BadValue, wrong_type
from . import resolver
from .deny import DenyList
from .matrix import Fault, scenario_named
from .server import LOOPBACK, Server, closed_port
from .service import Received, Service

_C = TypeVar("_C", bound=Client | AsyncClient)
_MAX_LATENCY = 3600


@attrs.frozen
class _FaultyEndpoint:
    url: str
    recover: Callable[[], object]


class Sandbox:
    """A stand-in for the screening service, for tests. Use it as `with Sandbox() as sandbox:`.

    It listens on 127.0.0.1, on `port` or on any free port, and accepts only `api_key`, which is
    random by default. It answers CREDIT until you `play` another scenario, and like the real
    service it replays the verdict that it has stored under an idempotency key.

    It rejects a deposit that names an address in `deny`, delays each answer by `latency`
    seconds, and calls `on_request` with a `Received` for each request.

    Raises TypeError or ValueError for a bad `deny` or `latency`. Entering the `with` block raises
    OSError if the port is in use.
    """

    def __init__(
        self,
        port: int = 0,
        *,
        api_key: str | None = None,
        on_request: Callable[[Received], object] | None = None,
        deny: Iterable[str] = (),
        latency: float = 0,
    ) -> None:
        if isinstance(latency, bool) or not isinstance(latency, int | float):
            raise wrong_type("latency", "a number of seconds", latency)
        if not 0 <= latency <= _MAX_LATENCY:
            raise BadValue("latency", f"must be from 0 to {_MAX_LATENCY} seconds")
        self._latency = latency
        self.api_key = api_key or f"sandbox_{secrets.token_hex(16)}"
        self._port = port
        self._service = Service(self.api_key, DenyList(deny))
        self._requests: list[Received] = []
        self._service.listeners.append(self._requests.append)
        if on_request is not None:
            self._service.listeners.append(on_request)
        self._cleanup = contextlib.ExitStack()
        self._main: Server | None = None
        self._faulty: dict[str, _FaultyEndpoint] = {}

    def __enter__(self) -> Self:
        self._main = self._open(self._port)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    @property
    def url(self) -> str:
        """The `base_url` for a client. Raises RuntimeError if the sandbox has not started."""
        if self._main is None:
            raise RuntimeError("the sandbox has not started: use `with Sandbox() as sandbox:`")
        return f"http://{LOOPBACK}:{self._main.port}"

    @property
    def requests(self) -> list[Received]:
        """A copy of the list of requests received so far, oldest first."""
        return list(self._requests)

    @property
    def ca_pem(self) -> bytes:
        """The PEM certificate of the authority that signs for the https URLs of `url_for`."""
        return self._ca.cert_pem.bytes()

    @functools.cached_property
    def ssl_context(self) -> ssl.SSLContext:
        """An SSL context for a client, which trusts only the authority in `ca_pem`."""
        return ssl.create_default_context(cadata=self.ca_pem.decode())

    def client(self, **options: Any) -> Client:
        """Return a Client for this sandbox, which closes with it. `options` go to Client."""
        return self._connect(Client, options)

    def async_client(self, **options: Any) -> AsyncClient:
        """Return an AsyncClient for this sandbox, which closes with it. See `client`."""
        return self._connect(AsyncClient, options)

    def play(self, name: str) -> None:
        """Answer every deposit with this scenario of the fault matrix, until another is played.

        "credit" is a healthy service. Raises ValueError for an unknown name, and for a fault of
        the connection, such as "refused", which needs `url_for`.
        """
        scenario = scenario_named(name)
        if scenario.before_request:
            raise ValueError(
                f"{name} strikes before any request, so it has a URL of its own: "
                f"use sandbox.client(base_url=sandbox.url_for({name!r}))"
            )
        self._service.playing = scenario

    def url_for(self, name: str) -> str:
        """Return a `base_url` at which connecting fails: it is refused, or DNS or TLS fails.

        Raises ValueError for an unknown name, and for any other scenario, which needs `play`.
        """
        scenario = scenario_named(name)
        if not scenario.before_request:
            raise ValueError(f"{name} has no URL of its own: use sandbox.play({name!r})")
        if name not in self._faulty:
            self._faulty[name] = self._open_faulty(scenario.fault)
        return self._faulty[name].url

    def recover(self) -> None:
        """Make the service healthy again, also at the URLs that `url_for` has returned."""
        self.play("credit")
        for endpoint in self._faulty.values():
            endpoint.recover()
        self._faulty.clear()

    def _keep_no_requests(self) -> None:
        """Stop filling `requests`. The command may run for months, so it logs them instead."""
        self._service.listeners.remove(self._requests.append)

    @functools.cached_property
    def _ca(self) -> trustme.CA:
        return trustme.CA()

    def _connect(self, kind: type[_C], options: dict[str, Any]) -> _C:
        options = {"base_url": self.url, "api_key": self.api_key} | options
        if options["base_url"].startswith("https"):
            options.setdefault("ssl_context", self.ssl_context)
        client = kind(**options)
        self._cleanup.callback(_close, client)
        return client

    def _open(self, port: int = 0, tls: ssl.SSLContext | None = None) -> Server:
        server = Server(self._service, port, tls, self._latency)
        self._cleanup.callback(server.stop)
        return server

    def _open_faulty(self, fault: Fault | None) -> _FaultyEndpoint:
        match fault:
            case Fault.REFUSE:
                return self._refusing_endpoint()
            case Fault.TLS_UNTRUSTED:
                return self._tls_endpoint(trustme.CA().issue_cert(LOOPBACK))
            case Fault.TLS_EXPIRED:
                expiry = datetime(2020, 1, 1, tzinfo=UTC)
                return self._tls_endpoint(self._ca.issue_cert(LOOPBACK, not_after=expiry))
            case Fault.TLS_WRONG_HOST:
                return self._tls_endpoint(self._ca.issue_cert("another-host.invalid"))
            case _:
                return self._unresolvable_endpoint()

    def _refusing_endpoint(self) -> _FaultyEndpoint:
        port = self._cleanup.enter_context(closed_port())
        return _FaultyEndpoint(f"http://{LOOPBACK}:{port}", recover=lambda: self._open(port))

    def _tls_endpoint(self, bad_certificate: trustme.LeafCert) -> _FaultyEndpoint:
        server = self._open(tls=_serving(bad_certificate))

        def recover() -> None:
            server.tls = _serving(self._ca.issue_cert(LOOPBACK))

        return _FaultyEndpoint(f"https://{LOOPBACK}:{server.port}", recover)

    def _unresolvable_endpoint(self) -> _FaultyEndpoint:
        port = self._open(tls=_serving(self._ca.issue_cert(resolver.HOST))).port
        resolver.answer(port, None)
        self._cleanup.callback(resolver.forget, port)
        url = f"https://{resolver.HOST}:{port}"
        return _FaultyEndpoint(url, recover=lambda: resolver.answer(port, LOOPBACK))


def _close(client: Client | AsyncClient) -> None:
    if isinstance(client, Client):
        client.close()
        return
    with ThreadPoolExecutor(1) as thread:  # This thread may be running an event loop already.
        thread.submit(asyncio.run, client.aclose()).result()


def _serving(certificate: trustme.LeafCert) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    return context

"""A stand-in for the service, on real loopback sockets."""

import contextlib
import functools
import secrets
import ssl
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any, Self, TypeVar

import trustme

from .._client import AsyncClient, Client
from .._errors import BadValue, wrong_type
from . import resolver
from .deny import DenyList
from .matrix import Fault, scenario_named
from .server import Server
from .service import Received, Service

_C = TypeVar("_C", bound=Client | AsyncClient)
_LOOPBACK = "127.0.0.1"
_MAX_LATENCY = 3600


class Sandbox:
    """Use it as `with Sandbox() as sandbox:`. It answers CREDIT until told otherwise.

    It rejects a deposit that names an address in `deny`, and delays each answer by `latency`
    seconds.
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
        self._faulty: dict[str, tuple[Server, str]] = {}
        self._dns_host = f"sandbox-{secrets.token_hex(4)}.invalid"

    def __enter__(self) -> Self:
        self._main = self._open(self._port)
        self._main.listen()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    @property
    def url(self) -> str:
        if self._main is None:
            raise RuntimeError("the sandbox has not started: use `with Sandbox() as sandbox:`")
        return f"http://{_LOOPBACK}:{self._main.port}"

    @property
    def requests(self) -> list[Received]:
        """What it has received, oldest first."""
        return list(self._requests)

    @property
    def ca_pem(self) -> bytes:
        """The certificate of the CA behind its https URLs."""
        return self._ca.cert_pem.bytes()

    @functools.cached_property
    def ssl_context(self) -> ssl.SSLContext:
        """A client context that trusts that CA and no other."""
        return ssl.create_default_context(cadata=self.ca_pem.decode())

    def client(self, **options: Any) -> Client:
        """Return a Client for this sandbox, which closes with it. `options` go to Client."""
        return self._connect(Client, options)

    def async_client(self, **options: Any) -> AsyncClient:
        """As `client`, for asyncio."""
        return self._connect(AsyncClient, options)

    def play(self, name: str) -> None:
        """Play a scenario until the next one. "credit" is a healthy service."""
        scenario = scenario_named(name)
        if scenario.before_request:
            raise ValueError(
                f"{name} strikes before any request, so it has a URL of its own: "
                f"use sandbox.client(base_url=sandbox.url_for({name!r}))"
            )
        self._service.playing = scenario

    def url_for(self, name: str) -> str:
        """Return the URL at which a scenario that strikes before any request is played."""
        scenario = scenario_named(name)
        if not scenario.before_request:
            raise ValueError(f"{name} has no URL of its own: use sandbox.play({name!r})")
        if name not in self._faulty:
            self._faulty[name] = self._open_faulty(scenario.fault)
        return self._faulty[name][1]

    def recover(self) -> None:
        """Lift every fault, also at the URLs that `url_for` has given out."""
        self.play("credit")
        for server, url in self._faulty.values():
            if server.tls is not None:
                server.tls = _serving(self._ca.issue_cert(_LOOPBACK, self._dns_host))
            if self._dns_host in url:
                resolver.answer(self._dns_host, _LOOPBACK)
            server.listen()
        self._faulty.clear()

    def _keep_no_requests(self) -> None:
        """For the command, which runs for months and logs each request instead."""
        self._service.listeners.remove(self._requests.append)

    @functools.cached_property
    def _ca(self) -> trustme.CA:
        return trustme.CA()

    def _connect(self, kind: type[_C], options: dict[str, Any]) -> _C:
        options = {"base_url": self.url, "api_key": self.api_key} | options
        if options["base_url"].startswith("https"):
            options.setdefault("ssl_context", self.ssl_context)
        client = kind(**options)
        self._cleanup.callback(client._lanes.close)
        return client

    def _open(self, port: int = 0, tls: ssl.SSLContext | None = None) -> Server:
        server = Server(self._service, port, tls, self._latency)
        self._cleanup.callback(server.stop)
        return server

    def _open_faulty(self, fault: Fault | None) -> tuple[Server, str]:
        if fault is Fault.REFUSE:
            server = self._open()
            return server, f"http://{_LOOPBACK}:{server.port}"
        host = _LOOPBACK
        if fault is Fault.TLS_UNTRUSTED:
            certificate = trustme.CA().issue_cert(host)
        elif fault is Fault.TLS_EXPIRED:
            certificate = self._ca.issue_cert(host, not_after=datetime(2020, 1, 1, tzinfo=UTC))
        elif fault is Fault.TLS_WRONG_HOST:
            certificate = self._ca.issue_cert("another-host.invalid")
        else:
            host = self._dns_host
            certificate = self._ca.issue_cert(host)
            resolver.answer(host, None)
            self._cleanup.callback(resolver.forget, host)
        server = self._open(tls=_serving(certificate))
        server.listen()
        return server, f"https://{host}:{server.port}"


def _serving(certificate: trustme.LeafCert) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    return context

"""Where requests go and with what credential, checked once.

No message here repeats a value: arguments get swapped, so any of them may be the secret.
"""

import base64
import contextlib
import functools
import ipaddress
import os
import re
import ssl
import threading
from importlib import import_module

import certifi
import httpx

from .._errors import BadType, BadValue, wrong_type
from .._redact import Redactor
from .._version import __version__
from .pool import IDLE_SECONDS

# Locks and sockets overflow on very large timeouts.
MAX_TIMEOUT = 86_400

_HOST = re.compile(rb"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-fA-F.]*:[0-9a-fA-F:.]+")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
# Those that the client sets, and those that tell HTTP how to carry the request.
_RESERVED_HEADERS = re.compile(
    "(?i)accept-encoding|(proxy-)?authorization|connection|content-.*|expect|host"
    "|idempotency-key|te|transfer-encoding|upgrade|user-agent"
)
# Only one thread loads the CA bundle. Each process has its own lock, because a forked child could
# inherit one that is held.
_loading: dict[int, threading.Lock] = {}


class Endpoint:
    """A checked base URL, credential, timeout, trust store and proxy."""

    def __init__(
        self,
        base_url: str,
        api_key: str,
        timeout: float,
        ssl_context: ssl.SSLContext | None = None,
        proxy: str | None = None,
        auth_header: str | None = None,
    ) -> None:
        self._base = _check_base_url(base_url, proxied=proxy is not None)
        key = check_credential("api_key", api_key)
        # Cached, because parsing a URL is slow.
        self.url = functools.lru_cache(functools.partial(_url_below, self._base))
        self.timeout = _check_timeout(timeout)
        self._ssl_context = None if ssl_context is None else _check_ssl_context(ssl_context)
        self._proxy = None if proxy is None else httpx.Proxy(_parse_url("proxy", proxy))
        self.redact = Redactor(key, *_proxy_secrets(self._proxy))
        # For values that programs act on, such as a pool's name. A short key is left alone there,
        # because it could match a real value by chance.
        self.redact_key = Redactor(key if len(key) >= 16 else None)
        self.base_url = self.redact_key(str(self._base).rstrip("/"))
        self._authorization = _authorization(auth_header, key)
        # httpx imports these on first use, and a fork could catch a lane half-way through that.
        import_module("httpcore")
        import_module("encodings.idna")
        self._headers = [
            (b"Host", self._base.netloc),
            (b"User-Agent", f"foreshock/{__version__}".encode()),
            (b"Accept-Encoding", b"identity"),
        ]

    def get(self, url: httpx.URL) -> httpx.Request:
        """Build a GET that carries no credential."""
        return httpx.Request("GET", url, headers=self._headers)

    def post(self, url: httpx.URL, body: bytes, *headers: tuple[bytes, bytes]) -> httpx.Request:
        """Build an authorized POST of JSON bytes."""
        all_headers = [
            *self._headers,
            self._authorization,
            (b"Content-Type", b"application/json"),
            (b"Content-Length", b"%d" % len(body)),
            *headers,
        ]
        # With stream=, httpx skips working out the headers that are already here.
        return httpx.Request("POST", url, headers=all_headers, stream=httpx.ByteStream(body))

    def transport(self) -> httpx.HTTPTransport:
        """Make a one-connection transport. It follows no redirect and keeps no cookie."""
        pid = os.getpid()
        with _loading.setdefault(pid, threading.Lock()):
            context = self._ssl_context or _default_context(self._base.scheme, pid, ssl.SSLContext)
        if "gevent" in ssl.SSLContext.__module__ and not isinstance(context, ssl.SSLContext):
            raise BadType("ssl_context", "was made before gevent patched ssl: make it afterwards")
        if self._proxy is not None and self._proxy.url.scheme == "https":
            self._proxy.ssl_context = context
        limits = httpx.Limits(max_connections=1, keepalive_expiry=IDLE_SECONDS)
        return httpx.HTTPTransport(verify=context, proxy=self._proxy, limits=limits)


def check_credential(name: str, value: str) -> str:
    """Return a bearer credential without the white space around it."""
    value = _stripped(name, value)
    if not (value and value.isascii() and value.isprintable()):
        raise BadValue(name, "must be one non-empty line of printable ASCII, to fit a header")
    return value


def tls_context(cafile: str | None) -> ssl.SSLContext:
    """Return a client's context that trusts only `cafile`, and is as strict as Python 3.14's."""
    # Not create_default_context(): it obeys SSLKEYLOGFILE, which would expose the API key.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if cafile is not None:
        context.load_verify_locations(cafile)
    return context


def _url_below(base: httpx.URL, path: str) -> httpx.URL:
    return base.copy_with(raw_path=base.raw_path.rstrip(b"/") + path.encode())


def _authorization(header: str | None, key: str) -> tuple[bytes, bytes]:
    if header is None:
        return b"Authorization", f"Bearer {key}".encode()
    header = _stripped("auth_header", header)
    if not _HEADER_NAME.fullmatch(header):
        raise BadValue("auth_header", "must be a header's name, like X-API-Key")
    if _RESERVED_HEADERS.fullmatch(header):
        raise BadValue("auth_header", "is set by the client itself: for Bearer, leave it out")
    return header.encode(), key.encode()


def _stripped(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, "a str", value)
    return value.strip()


def _parse_url(name: str, value: str) -> httpx.URL:
    text = _stripped(name, value)
    with contextlib.suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text)
        has_valid_port = url.port is None or 0 < url.port < 65536
        if url.scheme in ("http", "https") and _HOST.fullmatch(url.raw_host) and has_valid_port:
            return url
    raise BadValue(name, "must be a URL with a scheme and a host, like https://host.example")


def _check_base_url(value: str, *, proxied: bool) -> httpx.URL:
    url = _parse_url("base_url", value)
    if url.userinfo:
        raise BadValue("base_url", "must not hold credentials: pass the key on its own")
    if "?" in value or "#" in value:
        raise BadValue("base_url", "must not have a query or a fragment")
    if url.scheme == "http" and (proxied or not is_loopback(url.host)):
        raise BadValue("base_url", "must use https: http is only for loopback, with no proxy")
    return url


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_timeout(value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise wrong_type("timeout", "a number of seconds", value)
    if not 0 < value <= MAX_TIMEOUT:
        raise BadValue("timeout", f"must be above 0 and at most {MAX_TIMEOUT} seconds")
    return float(value)


def _check_ssl_context(context: ssl.SSLContext) -> ssl.SSLContext:
    if not isinstance(context, ssl.SSLContext):
        raise wrong_type("ssl_context", "an ssl.SSLContext, made after any gevent patch", context)
    if context.verify_mode != ssl.CERT_REQUIRED or not context.check_hostname:
        advice = "for a private CA, use ssl.create_default_context(cafile=...)"
        raise BadValue("ssl_context", f"must verify the certificate and the host name: {advice}")
    return context


@functools.cache
def _default_context(scheme: str, pid: int, kind: type[ssl.SSLContext]) -> ssl.SSLContext:
    """Return one context for each process, and another once gevent has replaced the class."""
    # certifi's bundle is the one that httpx itself trusts. It is slow to load, so http skips it.
    return tls_context(certifi.where() if scheme == "https" else None)


def _proxy_secrets(proxy: httpx.Proxy | None) -> tuple[str, ...]:
    if proxy is None or proxy.auth is None:
        return ()
    user, password = proxy.auth
    return password or user, base64.b64encode(f"{user}:{password}".encode()).decode()

"""The commands' settings, from the environment. The library itself reads no variable."""

import os
import ssl
from typing import Any

import click

from .._client import Client
from .._command_advice import VARIABLES
from .._http.endpoint import tls_context
from .common import usage_errors

SERVICE_HELP = """\b
Environment:
  FORESHOCK_BASE_URL     The screening service. Required.
  FORESHOCK_API_KEY      Its key. Required.
  FORESHOCK_AUTH_HEADER  The key's header, if it isn't a bearer token.
  FORESHOCK_PROXY        A proxy's URL. HTTPS_PROXY is not read.
  FORESHOCK_CA_FILE      A PEM file of CAs, trusted in place of the public ones.
"""


def optional_setting(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def setting(name: str) -> str:
    """Return a required variable, or raise a usage error that names it.

    Secrets come from variables, because any user can see a command's options in the process list.
    """
    if value := optional_setting(name):
        return value
    raise click.UsageError(f"Set the environment variable {name}.")


def client_from_environment(**overrides: Any) -> Client:
    base_url = setting("FORESHOCK_BASE_URL")
    proxy = optional_setting("FORESHOCK_PROXY")
    if proxy and is_plain_http(base_url):
        raise click.UsageError(
            "FORESHOCK_BASE_URL must use https through a proxy. "
            "For a sandbox on this host, unset FORESHOCK_PROXY."
        )
    arguments: dict[str, Any] = {
        "base_url": base_url,
        "api_key": setting("FORESHOCK_API_KEY"),
        "auth_header": optional_setting("FORESHOCK_AUTH_HEADER"),
        "proxy": proxy,
        "ssl_context": ssl_context_from_environment(),
    }
    with usage_errors(**VARIABLES, proxy="FORESHOCK_PROXY"):
        return Client(**arguments | overrides)


def is_plain_http(url: str) -> bool:
    return url.strip().lower().startswith("http://")


def ssl_context_from_environment() -> ssl.SSLContext | None:
    path = optional_setting("FORESHOCK_CA_FILE")
    if path is None:
        return None
    try:
        return tls_context(path)
    except ssl.SSLError:
        raise click.UsageError(
            "FORESHOCK_CA_FILE must hold certificates in PEM form. "
            "Convert a binary one with: openssl x509 -inform der -in FILE"
        ) from None
    except OSError as error:
        raise click.UsageError(f"FORESHOCK_CA_FILE can't be read: {error.strerror}") from None

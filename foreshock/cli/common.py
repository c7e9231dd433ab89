"""What the commands share: settings from the environment, and safe output."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
from rich.console import Console

from .._client import Client
from .._errors import BadValue
from .._redact import printable as printable

database_option = click.option(
    "--database",
    required=True,
    metavar="URL",
    help="sqlite:///provider.db, or postgresql://user@host/name with the password in PGPASSWORD.",
)


def setting(name: str) -> str:
    """Read a variable. Secrets are never options, which any user can see in the process list."""
    if value := os.environ.get(name, "").strip():
        return value
    raise click.UsageError(f"Set the environment variable {name}.")


@contextmanager
def usage_errors(**names: str) -> Iterator[None]:
    """Report a bad argument of the library under the name that the command's user knows."""
    try:
        yield
    except BadValue as error:
        raise click.UsageError(f"{names.get(error.name, error.name)} {error.problem}") from None
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def client_from_environment(**overrides: Any) -> Client:
    arguments: dict[str, Any] = {
        "base_url": setting("FORESHOCK_BASE_URL"),
        "api_key": setting("FORESHOCK_API_KEY"),
        "auth_header": os.environ.get("FORESHOCK_AUTH_HEADER", "").strip() or None,
    }
    with usage_errors(**{name: f"FORESHOCK_{name.upper()}" for name in arguments}):
        return Client(**arguments | overrides)


def silence_sdk_logs() -> None:
    """For commands whose own output already says all that the logs would."""
    logging.getLogger("foreshock").addHandler(logging.NullHandler())


def console(*, stderr: bool = False) -> Console:
    """Return a console that reads no markup or emoji codes in the text that it is given."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)

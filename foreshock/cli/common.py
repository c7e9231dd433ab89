"""What the commands share: settings from the environment, and safe output."""

import logging
import os

import click
from rich.console import Console

from .._client import Client


def setting(name: str) -> str:
    """Read a variable. Secrets are never options, which any user can see in the process list."""
    if value := os.environ.get(name, "").strip():
        return value
    raise click.UsageError(f"Set the environment variable {name}.")


def client_from_environment() -> Client:
    try:
        return Client(setting("FORESHOCK_BASE_URL"), setting("FORESHOCK_API_KEY"))
    except ValueError as error:
        message = str(error).replace("base_url", "FORESHOCK_BASE_URL")
        raise click.UsageError(message.replace("api_key", "FORESHOCK_API_KEY")) from None


def silence_sdk_logs() -> None:
    """For commands whose own output already says all that the logs would."""
    logging.getLogger("foreshock").addHandler(logging.NullHandler())


def console(*, stderr: bool = False) -> Console:
    """Return a console that reads no markup or emoji codes in the text that it is given."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """Escape whatever a terminal would act on."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

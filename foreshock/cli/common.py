"""What the commands share: usage errors and safe output."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import click
from rich.console import Console

from .._errors import BadValue
from .._redact import printable as printable

database_option = click.option(
    "--database",
    required=True,
    metavar="URL",
    help="sqlite:///provider.db, or postgresql://user@host/name with the password in PGPASSWORD.",
)


@contextmanager
def usage_errors(**names: str) -> Iterator[None]:
    """Turn the library's ValueError into a usage error.

    `names` maps an argument of the library to the option or variable that the user typed.
    """
    try:
        yield
    except BadValue as error:
        raise click.UsageError(f"{names.get(error.name, error.name)} {error.problem}") from None
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def silence_sdk_logs() -> None:
    """Keep the SDK's logs off the terminal, for a command that prints the same facts itself."""
    logging.getLogger("foreshock").addHandler(logging.NullHandler())


def console(*, stderr: bool = False) -> Console:
    """Return a console that reads no markup or emoji codes in the text that it is given."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)

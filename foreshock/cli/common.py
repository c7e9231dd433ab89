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
    """Report a bad argument of the library under the name that the command's user knows."""
    try:
        yield
    except BadValue as error:
        raise click.UsageError(f"{names.get(error.name, error.name)} {error.problem}") from None
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def silence_sdk_logs() -> None:
    """For commands whose own output already says all that the logs would."""
    logging.getLogger("foreshock").addHandler(logging.NullHandler())


def console(*, stderr: bool = False) -> Console:
    """Return a console that reads no markup or emoji codes in the text that it is given."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)

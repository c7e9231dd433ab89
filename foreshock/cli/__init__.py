"""The `foreshock` command."""

import sys

from .._errors import MissingExtra, needs_extra


def main() -> None:
    try:
        with needs_extra("cli"):
            from .app import app
        app()
    except MissingExtra as error:
        sys.exit(f"foreshock: {error}")

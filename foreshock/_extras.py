"""What to say when an optional dependency is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


class MissingExtra(ImportError):
    """A feature was used whose extra isn't installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs foreshock's '{extra}' extra ({error}). "
            f"In a checkout of foreshock, run: pip install '.[{extra}]'"
        ) from None

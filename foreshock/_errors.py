"""Errors that a user can fix: a bad argument or field, or a missing extra."""

import functools
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class BadInput(Exception):
    """An argument can't be used. `name` says which, so that no code has to parse the message."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name = name
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.name} {self.problem}"


class BadValue(BadInput, ValueError):
    """The value has the right type, and can't be used."""


class BadType(BadInput, TypeError):
    """The value has the wrong type."""


class InvalidDeposit(Exception):
    """The deposit itself is at fault, so delivering the same message again cannot help.

    Set such a message aside for a person, and don't retry it. Each of these errors is also a
    ValueError or a TypeError. `deposit_ref` is the deposit's ref, or None where it isn't known.
    """

    def __init__(self, *args: object, deposit_ref: str | None = None) -> None:
        super().__init__(*args)
        self.deposit_ref = deposit_ref


class BadDepositValue(InvalidDeposit, BadValue):
    """One field of a deposit has a value that can't be used."""


class BadDepositType(InvalidDeposit, BadType):
    """One field of a deposit has the wrong type."""


class BadDepositBody(InvalidDeposit, ValueError):
    """The fields of a deposit can't be sent together, as when they are too long."""


class BadDepositArguments(InvalidDeposit, TypeError):
    """A field of a deposit is missing, or isn't one of its arguments."""


def invalid_deposit(error: ValueError | TypeError, deposit_ref: object) -> InvalidDeposit:
    """Return the InvalidDeposit that has the message and the kind of `error`."""
    ref = deposit_ref if isinstance(deposit_ref, str) and deposit_ref.strip() else None
    if isinstance(error, BadValue):
        return BadDepositValue(error.name, error.problem, deposit_ref=ref)
    if isinstance(error, BadType):
        return BadDepositType(error.name, error.problem, deposit_ref=ref)
    if isinstance(error, ValueError):
        return BadDepositBody(str(error), deposit_ref=ref)
    return BadDepositArguments(str(error), deposit_ref=ref)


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
            f"Run pip install '.[{extra}]' in a checkout, or 'foreshock[{extra}] @ git+URL'."
        ) from None


def wrong_type(name: str, expected: str, value: object) -> BadType:
    return BadType(name, f"must be {expected}, not {type(value).__name__}")


def check_count(name: str, value: object, least: int = 0, most: int = 2**63 - 1) -> None:
    """Check a whole number. The default limit is that of a BIGINT column."""
    if isinstance(value, bool) or not isinstance(value, int):
        raise wrong_type(name, "an int", value)
    if not least <= value <= most:
        raise BadValue(name, f"must be from {least} to {most}")


def hides_secrets(function: Callable[P, T]) -> Callable[P, T]:
    """Clear the locals of a call that failed, since error trackers print them."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        callers_error = sys.exception()
        try:
            return function(*args, **kwargs)
        except Exception as error:
            del args, kwargs
            link: BaseException | None = error
            while link is not None and link is not callers_error:
                traceback.clear_frames(link.__traceback__)
                link = link.__context__
            raise

    return wrapper

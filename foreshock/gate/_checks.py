"""Arguments that the gate refuses, each with its cause."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from .._client import Client
from .._deposit import Deposit
from .._errors import BadValue, wrong_type
from .._redact import storable

MAX_REF_BYTES = 2000  # An entry of a PostgreSQL index holds 2,704.
MAX_TEXT = 10_000  # Characters in an operator's name, a reason or a pool.


def client(value: Any, lease: float) -> None:
    decide = getattr(value, "decide", None)
    if not callable(decide):
        raise wrong_type("client", "a Client", value)
    if inspect.iscoroutinefunction(decide):
        raise TypeError(
            "the gate needs a Client, not an AsyncClient: "
            "from async code, call the gate through asyncio.to_thread"
        )
    if isinstance(value, Client) and lease <= (timeout := value._endpoint.timeout):
        raise ValueError(
            f"lease must be longer than the client's timeout of {timeout:g} s, "
            "or a second worker would take over while the first still waits"
        )


def callback(name: str, function: Callable[..., object], *parameters: str) -> None:
    # Calling one of these runs none of its body, so nothing would be posted.
    lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if any(test(each) for test in lazy for each in (function, type(function).__call__)):
        raise TypeError(f"{name} must be a plain function, not a coroutine or a generator")
    try:
        inspect.signature(function, follow_wrapped=False).bind(*parameters)
    except ValueError:
        pass  # Some built-in functions have no signature to check.
    except TypeError:
        raise TypeError(f"{name} must be callable as {name}({', '.join(parameters)})") from None


def finished(result: object) -> None:
    """Refuse what a callback returned in place of doing its work."""
    if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        if inspect.iscoroutine(result):
            result.close()
        raise TypeError("a callback must do its work, not return an awaitable or a generator")


def positive(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise wrong_type(name, "a number", value)
    if not value > 0:
        raise BadValue(name, "must be above 0")
    return value


def levels(value: Iterable[str]) -> tuple[str, ...]:
    names = tuple(value)
    if isinstance(value, str | set | frozenset) or not all(isinstance(n, str) for n in names):
        raise TypeError("risk_levels must be a sequence of strings, from the lowest to the highest")
    if len(set(names)) < len(names):
        raise ValueError("risk_levels names a level twice")
    return names


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, "a str", value)
    if not value.strip():
        raise BadValue(name, "is blank")
    if len(value) > MAX_TEXT:
        raise BadValue(name, f"has {len(value):,} characters, and the limit is {MAX_TEXT:,}")
    return storable(value.strip())


def can_be_stored(ref: str) -> bool:
    if not isinstance(ref, str):
        raise wrong_type("ref", "a str", ref)
    return storable(ref) == ref and len(ref.encode()) <= MAX_REF_BYTES


def deposit(value: Deposit) -> None:
    if not isinstance(value, Deposit):
        raise wrong_type("deposit", "a Deposit", value)
    if not can_be_stored(value.deposit_ref):
        raise ValueError(
            f"deposit_ref can't be stored: it must have no NUL, and at most {MAX_REF_BYTES:,} bytes"
        )

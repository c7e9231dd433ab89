"""Checks of the gate's arguments. Each raises an error that says what is wrong."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import urlsplit

from .._deposit import Deposit
from .._errors import BadValue, invalid_deposit, wrong_type
from .._redact import storable

MAX_REF_BYTES = 2000  # An entry of a PostgreSQL index holds 2,704.
MAX_TEXT = 10_000  # Characters in an operator's name, a reason or a pool.
LONGEST_LEASE = 86400  # Seconds.


def lease(value: float) -> None:
    if positive("lease", value) > LONGEST_LEASE:
        raise ValueError(f"lease is in seconds, and at most {LONGEST_LEASE:,}")


def store(value: object) -> None:
    if isinstance(value, type) or not hasattr(value, "transaction"):
        raise TypeError("store must be a SQLAlchemyStore(engine) or a DjangoStore()")


def client(value: Any, lease: float) -> None:
    decide = getattr(value, "decide", None)
    if not callable(decide):
        raise wrong_type("client", "a Client", value)
    if inspect.iscoroutinefunction(decide):
        raise TypeError(
            "the gate needs a Client, not an AsyncClient: "
            "from async code, call the gate on an executor"
        )
    timeout = getattr(value, "timeout", None)
    if isinstance(timeout, int | float) and lease <= timeout:
        raise ValueError(
            f"lease must be longer than the client's timeout of {timeout:g} s, "
            "or a second worker would take over while the first still waits"
        )


def base_url(client: object) -> str | None:
    url = getattr(client, "base_url", None)
    return url if isinstance(url, str) else None


def callback(
    name: str, function: Callable[..., object], *parameters: str, may_yield: bool = False
) -> None:
    # Calling one of these runs none of its body, so nothing would be posted.
    lazy: list[Callable[[Any], bool]] = [inspect.iscoroutinefunction, inspect.isasyncgenfunction]
    if not may_yield:
        lazy.append(inspect.isgeneratorfunction)
    if any(test(each) for test in lazy for each in (function, type(function).__call__)):
        raise TypeError(f"{name} must be a plain function, not a coroutine or a generator")
    try:
        inspect.signature(function, follow_wrapped=False).bind(*parameters)
    except ValueError:
        pass  # Some built-in functions have no signature to check.
    except TypeError:
        raise TypeError(f"{name} must be callable as {name}({', '.join(parameters)})") from None


def positive(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise wrong_type(name, "a number", value)
    if not value > 0:
        raise BadValue(name, "must be above 0")
    return value


def flag(name: str, value: object) -> None:
    # An unset setting is often None, which must not turn a safeguard off.
    if not isinstance(value, bool):
        raise wrong_type(name, "True or False", value)


def levels(value: Iterable[str]) -> tuple[str, ...]:
    names = tuple(value)
    if isinstance(value, str | set | frozenset) or not all(isinstance(n, str) for n in names):
        raise TypeError("risk_levels must be a sequence of strings, from the lowest to the highest")
    if len(set(names)) < len(names):
        raise ValueError("risk_levels names a level twice")
    return names


def pools(value: Iterable[str]) -> tuple[str, ...]:
    if isinstance(value, str):
        raise wrong_type("pools", "a list of names", value)
    names = tuple(dict.fromkeys(text("each of pools", name) for name in value))
    if not names:
        raise BadValue("pools", "is empty, so nobody could reject: leave it out to allow any pool")
    return names


def urls(value: Iterable[str]) -> list[str]:
    if isinstance(value, str):
        raise wrong_type("former_urls", "a list of URLs", value)
    found = [text("each of former_urls", url) for url in value]
    if not all(urlsplit(url).hostname for url in found):
        raise BadValue("former_urls", "must hold whole URLs, such as 'https://old.example.com'")
    return found


def ref_or_cause(action: str, ref: str | None, cause: str | None, version: int | None) -> None:
    if (ref is None) == (cause is None):
        raise ValueError(f"{action} takes either a ref or a cause")
    if cause is not None and version is not None:
        raise ValueError("version goes with a ref, not with a cause")


def cause(value: str | None) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise wrong_type("cause", "a str", value)
    return storable(value)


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
        problem = f"can't be stored: it must have no NUL, and at most {MAX_REF_BYTES:,} bytes"
        raise invalid_deposit(BadValue("deposit_ref", problem), value.deposit_ref)


def deposits(values: Iterable[Deposit]) -> list[Deposit]:
    if not isinstance(values, Iterable):
        raise wrong_type("deposits", "an iterable of Deposits", values)
    found = list(values)
    for value in found:
        if not isinstance(value, Deposit):
            raise wrong_type("each of deposits", "a Deposit", value)
    return found

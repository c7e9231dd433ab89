"""A JSON parser that refuses any text that two parsers could read differently."""

import json
from decimal import Decimal, InvalidOperation
from itertools import accumulate
from typing import Any, NoReturn

# Far below the recursion limit, so the result doesn't depend on the interpreter or its stack.
MAX_DEPTH = 128

_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class TooDeep(ValueError):
    """The text is nested past MAX_DEPTH."""


class DuplicateKey(ValueError):
    """An object has one key twice."""


def loads(data: bytes) -> Any:
    """Parse UTF-8 JSON, or raise ValueError. A fraction becomes a Decimal, never a float."""
    if _too_deep(data):
        raise TooDeep(f"nested more than {MAX_DEPTH} levels deep")
    try:
        return _DECODER.decode(data.decode())
    except InvalidOperation:
        raise ValueError("a number's exponent is out of range") from None


def object_or_empty(data: bytes) -> dict[str, Any]:
    """Return the fields of a JSON object. Anything else, garbage included, has none."""
    try:
        parsed = loads(data)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _too_deep(data: bytes) -> bool:
    if data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return False
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    outside_strings = b"".join(unescaped.translate(None, _NOT_STRUCTURE).split(b'"')[::2])
    return MAX_DEPTH + 1 in accumulate(_STEPS[bracket] for bracket in outside_strings)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {}
    for name, value in pairs:
        if name in fields:
            raise DuplicateKey(f"the key {name!r} appears twice")
        fields[name] = value
    return fields


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique_keys, parse_float=Decimal, parse_constant=_refuse_constant
)

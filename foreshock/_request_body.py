"""A request's JSON bytes. Encoded here, so that no upgrade of httpx can change them."""

import json
import math
from collections.abc import Mapping
from typing import Any

from ._errors import BadType, BadValue
from ._strict_json import MAX_DEPTH

MAX_REQUEST_BYTES = 64 * 1024

_ENCODER = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def copy_json(name: str, value: object) -> Any:
    """Return a deep copy of the argument `name`, refusing what JSON can't carry unchanged."""
    return _Copier(name).copy(value, MAX_DEPTH)


class _Copier:
    """Stops at the size limit: a small value that repeats one list can expand to gigabytes."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._bytes_left = MAX_REQUEST_BYTES

    def copy(self, value: object, levels_left: int) -> Any:
        self._bytes_left -= _fewest_bytes(value)
        if self._bytes_left < 0:
            raise ValueError(f"{self._name} is too large: a request body's limit is 64 KiB")
        if isinstance(value, float) and not math.isfinite(value):
            raise BadValue(self._name, f"holds {value}, which is not JSON")
        if value is None or isinstance(value, str | int | float):
            return value
        if levels_left == 0:
            raise BadValue(self._name, f"is nested more than {MAX_DEPTH} levels deep")
        if isinstance(value, list | tuple):
            return [self.copy(item, levels_left - 1) for item in value]
        if isinstance(value, Mapping):
            return self._copy_mapping(value, levels_left - 1)
        kind = type(value).__name__
        raise BadType(self._name, f"holds a {kind}, which is not JSON: use a string")

    def _copy_mapping(self, mapping: Mapping[Any, Any], levels_left: int) -> dict[str, Any]:
        copied = {}
        for key, item in mapping.items():
            if not isinstance(key, str):
                raise BadType(self._name, "must have only str keys")
            self._bytes_left -= len(key)
            copied[key] = self.copy(item, levels_left)
        return copied


def _fewest_bytes(value: object) -> int:
    """Return a lower bound on a value's length in JSON, without any items that it holds."""
    if isinstance(value, str):
        return len(value) + 2
    if isinstance(value, int):
        return max(value.bit_length() // 4, 1)
    return 1


def encode_request(fields: Mapping[str, Any]) -> bytes:
    """Return the canonical bytes: UTF-8, sorted keys, no spaces, no ASCII escaping."""
    try:
        body = _ENCODER.encode(fields).encode()
    except UnicodeEncodeError:
        raise ValueError("a string holds a lone surrogate, which UTF-8 can't carry") from None
    if len(body) > MAX_REQUEST_BYTES:
        raise ValueError(f"the request body is {len(body):,} bytes, and the limit is 64 KiB")
    return body

"""A request's JSON bytes. Encoded here, so that no upgrade of httpx can change them."""

import json
import math
from collections.abc import Mapping
from typing import Any

from ._errors import BadType, BadValue
from ._strict_json import MAX_DEPTH

MAX_REQUEST_BYTES = 64 * 1024

_ENCODER = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def copy_json(name: str, value: object, levels: int = MAX_DEPTH) -> Any:
    """Return a deep copy of the argument `name`, refusing what JSON can't carry unchanged."""
    if isinstance(value, float) and not math.isfinite(value):
        raise BadValue(name, f"holds {value}, which is not JSON")
    if value is None or isinstance(value, str | int | float):
        return value
    if not levels:
        raise BadValue(name, f"is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, list | tuple):
        return [copy_json(name, item, levels - 1) for item in value]
    if not isinstance(value, Mapping):
        raise BadType(name, f"holds a {type(value).__name__}, which is not JSON: use a string")
    if not all(isinstance(key, str) for key in value):
        raise BadType(name, "must have only str keys")
    return {key: copy_json(name, item, levels - 1) for key, item in value.items()}


def encode_request(fields: Mapping[str, Any]) -> bytes:
    """Return the canonical bytes: UTF-8, sorted keys, no spaces, no ASCII escaping."""
    try:
        body = _ENCODER.encode(fields).encode()
    except UnicodeEncodeError:
        raise ValueError("a string holds a lone surrogate, which UTF-8 can't carry") from None
    if len(body) > MAX_REQUEST_BYTES:
        raise ValueError(f"the request body is {len(body):,} bytes, and the limit is 64 KiB")
    return body

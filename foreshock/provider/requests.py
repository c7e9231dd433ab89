"""Reading the two request envelopes. Whatever is wrong in one raises DefinedFailure."""

import re
from typing import Any

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from .. import _strict_json
from .._request_body import MAX_REQUEST_BYTES
from .outcomes import DefinedFailure

BODY_TIMEOUT = 10.0  # Seconds for the whole body, however slowly it drips.

_KEY = re.compile(r"[ -~]{1,255}")


async def read_execution(request: Request) -> tuple[str, bytes]:
    """Return the key, and the payload's bytes exactly as they were sent."""
    keys = request.headers.getlist("idempotency-key")
    if not any(keys):
        raise DefinedFailure("MISSING_IDEMPOTENCY_KEY", 400)
    key = _checked_key(keys[0] if len(keys) == 1 else None)
    body = await _read_body(request)
    payload = _only_field(body, "payload")
    if not isinstance(payload, dict) or not payload:
        raise DefinedFailure("PAYLOAD_MUST_BE_A_NON_EMPTY_OBJECT", 400)
    # The envelope has this one field, so its value lies between the first colon and the last brace.
    return key, body[body.index(b":") + 1 : body.rindex(b"}")].strip()


def named_keys(request: Request) -> set[str]:
    """Return the well-formed keys in a refused request's headers. Any of them may be stored."""
    return set(filter(_KEY.fullmatch, request.headers.getlist("idempotency-key")))


async def read_reconciliation(request: Request) -> list[str]:
    """Return each spelling under which the key may be stored. Most keys have only one."""
    key = _checked_key(_only_field(await _read_body(request), "providerIdempotencyKey"))
    # The stored key came in a header, where servers strip leading spaces, and most strip
    # trailing ones too.
    return list(dict.fromkeys([key.lstrip(), key.strip()]))


def _checked_key(key: object) -> str:
    if not isinstance(key, str) or not _KEY.fullmatch(key):
        raise DefinedFailure("KEY_MUST_BE_1_TO_255_ASCII_CHARACTERS", 400)
    return key


async def _read_body(request: Request) -> bytes:
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise DefinedFailure("CONTENT_TYPE_MUST_BE_JSON", 415)
    too_large = DefinedFailure("BODY_OVER_64_KIB", 413)
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise too_large
    body = bytearray()
    try:
        with anyio.fail_after(BODY_TIMEOUT):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_REQUEST_BYTES:
                    raise too_large
    except TimeoutError:
        # This is not a DefinedFailure, because the same request may work if it is sent again.
        raise HTTPException(408) from None
    except ClientDisconnect:
        raise DefinedFailure("BODY_CUT_SHORT", 400) from None
    return bytes(body)


def _only_field(body: bytes, name: str) -> Any:
    try:
        envelope = _strict_json.loads(body)
    except _strict_json.DuplicateKey:
        raise DefinedFailure("DUPLICATE_FIELD", 400) from None
    except _strict_json.TooDeep:
        raise DefinedFailure("NESTED_TOO_DEEP", 400) from None
    except ValueError:
        raise DefinedFailure("MALFORMED_JSON", 400) from None
    if not isinstance(envelope, dict):
        raise DefinedFailure("ENVELOPE_MUST_BE_AN_OBJECT", 400)
    if envelope.keys() - {name}:
        raise DefinedFailure("UNKNOWN_ENVELOPE_FIELD", 400)
    return envelope.get(name)

"""`api/openapi.yaml`, as the sandbox reads it."""

import json
from pathlib import Path

import jsonschema
import yaml

_PACKAGED = Path(__file__).with_name("openapi.yaml")
# A wheel carries the file beside this module. A checkout has only the original.
_FILE = _PACKAGED if _PACKAGED.exists() else Path(__file__).parents[2] / "api" / "openapi.yaml"

SPEC = yaml.safe_load(_FILE.read_bytes())
(PATH,) = SPEC["paths"]

_KEY = jsonschema.Draft202012Validator(SPEC["paths"][PATH]["post"]["parameters"][0]["schema"])
_DEPOSIT = jsonschema.Draft202012Validator(SPEC["components"]["schemas"]["Deposit"])


def violation(key: str | None, deposit: object) -> str | None:
    """Say how a request breaks the contract, if it does."""
    if not _KEY.is_valid(key):
        return "Idempotency-Key must be 1 to 255 visible ASCII characters"
    for error in _DEPOSIT.iter_errors(deposit):
        return f"{error.json_path}: {error.message}"
    return None


def example(name: str, deposit_ref: str | None = None, **changes: object) -> bytes:
    """Return a named example as a body, echoing `deposit_ref` where the example has one."""
    value = SPEC["components"]["examples"][name]["value"]
    if isinstance(value, str):
        return value.encode()
    if "deposit_ref" in value:
        changes["deposit_ref"] = deposit_ref
    return json.dumps(value | changes).encode()

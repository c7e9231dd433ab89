"""Whether an answer is a finished screening, which is all that people may release a hold on.

The names and shapes of the reason fields are our guess, so this reads every field at any depth,
in any letter case.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ._verdict import EMPTY, TRANSIENT_CODES

_UNFINISHED = re.compile(
    "|".join(code.replace("_", r"[\W_]?") for code in (*TRANSIENT_CODES, "STALE")), re.IGNORECASE
)


def is_releasable(answer: Mapping[str, Any]) -> bool:
    """Judge a Ruling's answer, which is empty unless it is a parsed 200 about this deposit."""
    if answer.get("verdict") not in ("HOLD", "CREDIT"):
        return False
    for name, value in _fields(answer):
        if name.casefold() == "fail_closed_action" and value not in EMPTY:
            return False
        if "reason" in name.casefold() and _names_unfinished_screening(value):
            return False
    return True


def _fields(value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        yield from value.items()
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _fields(item)


def _names_unfinished_screening(value: object) -> bool:
    if isinstance(value, dict):
        value = [*value.keys(), *value.values()]
    if isinstance(value, list):
        return any(_names_unfinished_screening(item) for item in value)
    return isinstance(value, str) and _UNFINISHED.search(value) is not None

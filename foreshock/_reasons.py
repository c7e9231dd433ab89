"""The one reading of an answer's reasons.

The service's contract lists its reason codes, but doesn't say which field carries them. So any
field with "reason" in its name counts, at any depth and in any letter case. So does
`fail_closed_action`, with which the service tells a client to hold.
"""

import re

FAIL_CLOSED_ACTION = "fail_closed_action"
_EMPTY: tuple[object, ...] = (None, "", [], {})

Reasons = list[tuple[str, object]]  # Each field's name, in lower case, and its value.


def find_reasons(value: object) -> Reasons:
    """Return every field of a parsed JSON value that gives a reason. An empty field gives none."""
    reasons: Reasons = []
    if isinstance(value, dict):
        for spelling, item in value.items():
            name = spelling.casefold()
            if ("reason" in name or name == FAIL_CLOSED_ACTION) and item not in _EMPTY:
                reasons.append((name, item))
            if not isinstance(item, str):  # Most values are text, which has no fields.
                reasons += find_reasons(item)
    elif isinstance(value, list):
        for item in value:
            reasons += find_reasons(item)
    return reasons


def reason_codes(reasons: Reasons) -> list[str | None]:
    """List each code once. None stands for a value of the wrong type, which is an unknown code."""
    values: list[object] = []
    for name, value in reasons:
        if name == "reason_codes":
            values += value if isinstance(value, list) else [None]
        elif name == "reason_code":
            values.append(value)
    return list(dict.fromkeys(value if isinstance(value, str) else None for value in values))


def any_spelling_of(*codes: str) -> re.Pattern[str]:
    """Return a pattern that finds LIST_STALE in "listStale" and in "list stale" too."""
    return re.compile("|".join(code.replace("_", r"[\W_]?") for code in codes), re.IGNORECASE)


def mentions(reasons: Reasons, pattern: re.Pattern[str]) -> bool:
    """Return whether the pattern is found in any text that the reasons hold."""
    return bool(reasons) and any(_has_text(value, pattern) for _, value in reasons)


def _has_text(value: object, pattern: re.Pattern[str]) -> bool:
    if isinstance(value, dict):
        value = [*value.keys(), *value.values()]  # A code may be a key: {"LIST_STALE": true}.
    if isinstance(value, list):
        return any(_has_text(item, pattern) for item in value)
    return isinstance(value, str) and pattern.search(value) is not None

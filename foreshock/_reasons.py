"""The one reading of an answer's reasons.

The service's contract lists its reason codes, but doesn't say which field carries them. So any
field with "reason" in its name counts, at any depth and in any letter case. So does
`fail_closed_action`, with which the service tells a client to hold.
"""

import re

import attrs

FAIL_CLOSED_ACTION = "fail_closed_action"
_EMPTY: tuple[object, ...] = (None, "", [], {})


@attrs.define
class Reasons:
    """What an answer gives as its reasons. It gives none if `fields` is empty."""

    fields: set[str] = attrs.Factory(set)  # Their names, in lower case.
    codes: list[str | None] = attrs.Factory(list)  # None stands for a value of the wrong type.
    texts: list[str] = attrs.Factory(list)  # Every text that those fields hold.

    def mention(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.search, self.texts))


def find_reasons(answer: object) -> Reasons:
    """Read a parsed JSON value, visiting each part of it once. An empty field gives no reason."""
    reasons = Reasons()
    _collect(answer, reasons, in_reason=False)
    reasons.codes = list(dict.fromkeys(reasons.codes))
    return reasons


def _collect(value: object, reasons: Reasons, in_reason: bool) -> None:
    if isinstance(value, dict):
        if in_reason:
            reasons.texts += value.keys()  # A code may be a key: {"LIST_STALE": true}.
        for spelling, item in value.items():
            name = spelling.casefold()
            is_reason = ("reason" in name or name == FAIL_CLOSED_ACTION) and item not in _EMPTY
            if is_reason:
                reasons.fields.add(name)
                reasons.codes += _codes(name, item)
            if in_reason or is_reason or not isinstance(item, str):  # Most values are other text.
                _collect(item, reasons, in_reason or is_reason)
    elif isinstance(value, list):
        for item in value:
            _collect(item, reasons, in_reason)
    elif in_reason and isinstance(value, str):
        reasons.texts.append(value)


def _codes(name: str, value: object) -> list[str | None]:
    values: list[object] = []
    if name == "reason_codes":
        values = value if isinstance(value, list) else [None]
    elif name == "reason_code":
        values = [value]
    return [code if isinstance(code, str) else None for code in values]


def any_spelling_of(*codes: str) -> re.Pattern[str]:
    """Return a pattern that finds LIST_STALE in "listStale" and in "list stale" too."""
    return re.compile("|".join(code.replace("_", r"[\W_]?") for code in codes), re.IGNORECASE)

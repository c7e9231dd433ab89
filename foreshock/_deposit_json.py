"""A deposit that arrives as JSON, in a file or a provider's payload."""

import re
from decimal import Decimal
from typing import Any

from ._deposit import FIELDS, Deposit
from ._errors import BadType, BadValue, check_count

_WHOLE = re.compile(r"([0-9]{1,19})(\.0+)?")


class UnknownField(ValueError):
    """A field that is none of Deposit's arguments."""


def deposit_from_json(fields: object) -> tuple[Deposit, int]:
    """Return the deposit and its round from parsed JSON, or raise ValueError with the cause."""
    if not isinstance(fields, dict):
        raise ValueError("a deposit must be one JSON object")
    arguments = dict(fields)
    for name in ("transfer_index", "round"):
        # Exports from data frames and spreadsheets write 3 as 3.0 or "3".
        whole = _WHOLE.fullmatch(str(arguments.get(name)))
        if whole is not None:
            arguments[name] = int(whole[1])
    round = arguments.pop("round", None)
    if round is None:
        round = 0
    # Sending a misspelt field on would have the deposit screened without it.
    unknown = [name for name in arguments if name not in (*FIELDS, "extra")]
    if unknown:
        raise UnknownField(
            f"unknown field {unknown[0]!r}: use {', '.join(FIELDS)} or round, "
            "and put any other inside extra"
        )
    if "deposit_ref" not in arguments:
        raise BadValue("deposit_ref", "is missing")
    arguments["extra"] = _sendable(arguments.get("extra"))
    try:
        deposit = Deposit(**arguments)
        check_count("round", round)
    except BadType as error:
        raise BadValue(error.name, error.problem) from None
    return deposit, round


def _sendable(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _sendable(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_sendable(item) for item in value]
    if not isinstance(value, Decimal):
        return value
    if Decimal(repr(float(value))) != value:
        raise BadValue("extra", "holds a number with too many digits to send exactly: quote it")
    return float(value)

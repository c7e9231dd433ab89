"""Exact amounts. No arithmetic here depends on the decimal context, which rounds to 28 digits."""

import re
from decimal import Decimal, InvalidOperation

from ._errors import BadValue, check_count, wrong_type

MAX_DIGITS = 78  # Those of 2**256, the largest amount on any chain.

# Stricter than Decimal and int, which also take spaces, underscores and other scripts' digits.
_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_BASE_UNITS = re.compile(r"[0-9]{1,256}|(0[xX][0-9a-fA-F]{1,256})")
_TOO_LONG = f"must have at most {MAX_DIGITS} digits on either side of the point"


def from_base_units(value: int | str, decimals: int) -> Decimal:
    """Return an exact amount in the main unit, from wei, satoshis or a token's base units.

    `value` is an int, a string of digits, or "0x" and hex digits. `decimals` is the asset's number
    of decimal places: `from_base_units(1_500_000, 6)` is `Decimal("1.5")`. Raises ValueError or
    TypeError for anything else, such as a float or a negative number.
    """
    if isinstance(value, str):
        match = _BASE_UNITS.fullmatch(value)
        if match is None:
            raise BadValue("value", "must be up to 256 digits, or 0x and hex digits")
        value = int(value, 16 if match[1] else 10)
    check_count("value", value, most=10**MAX_DIGITS - 1)
    check_count("decimals", decimals, most=MAX_DIGITS)
    return Decimal(plain(Decimal(f"{value:d}e-{decimals:d}")))


def to_amount(value: Decimal | int | str | None) -> Decimal | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Decimal | int | str):
        raise wrong_type("amount", "exact: a Decimal, an int or a string like '1.10'", value)
    if isinstance(value, str) and not _DECIMAL.fullmatch(value):
        raise BadValue("amount", "must be digits with a point for the fraction, like '1250.50'")
    if isinstance(value, int) and abs(value) >= 10**MAX_DIGITS:
        raise BadValue("amount", _TOO_LONG)
    try:
        amount = Decimal(value)
    except InvalidOperation:
        raise BadValue("amount", _TOO_LONG) from None
    if not amount.is_finite() or amount < 0:
        raise BadValue("amount", "must be finite and not negative")
    return amount or Decimal(0)  # A zero can have a sign, and an exponent of any size.


def plain(amount: Decimal) -> str:
    """Write an amount in one way only: with no exponent and no trailing zeros."""
    if not -MAX_DIGITS <= amount.adjusted() < MAX_DIGITS:
        raise BadValue("amount", _TOO_LONG)
    whole, _, fraction = f"{amount:f}".partition(".")
    fraction = fraction.rstrip("0")
    if len(fraction) > MAX_DIGITS:
        raise BadValue("amount", _TOO_LONG)
    return f"{whole}.{fraction}" if fraction else whole

"""How an address is written. There is no I/O here.

One address can have several forms, such as Tron's hex and Base58. A service that stops a listed
sender in one form has shown nothing about the form that the ledger sends.
"""

import re

# Hex digits after 0x or a TON workchain such as "0:". With no prefix it takes 32 digits, so that
# a word such as "face" doesn't count.
_HEX = re.compile(r"(?P<prefix>0x|-?\d+:|(?=.{32}))(?P<digits>[0-9a-fA-F]+)")
_PREFIXED = re.compile(
    r"""
      ([a-z]+:).+                       # CashAddr
    | ([a-z]+1)[02-9ac-hj-np-z]{20,}    # bech32
    | ([EU]Q)[\w+/-]{46}                # TON, bounceable or not
    """,
    re.VERBOSE,
)


def form_of(address: str) -> str:
    """Name the form, in words that follow "written as". Two of one form get the same words."""
    if match := _HEX.fullmatch(address):
        prefix = f"{match['prefix']} and " if match["prefix"] else ""
        digits = match["digits"]
        return f"{prefix}{len(digits)} hex digits in {_letter_case(digits)} case"
    if match := _PREFIXED.fullmatch(address):
        return f"an address that starts with {''.join(match.groups(''))}"
    return "Base58 or the like"


def spelled_like(address: str, model: str) -> str | None:
    """Write an address in the form of `model`, or return None if a change of case can't."""
    spellings = [address, *in_each_case(address).values()]
    return next((one for one in spellings if form_of(one) == form_of(model)), None)


def in_each_case(address: str) -> dict[str, str]:
    """Return a hex address in lower and in upper case. In other forms, case is part of it."""
    match = _HEX.fullmatch(address)
    if match is None:
        return {}
    prefix = match["prefix"]
    digits = match["digits"]
    return {"lower": prefix + digits.lower(), "upper": prefix + digits.upper()}


def _letter_case(digits: str) -> str:
    if digits == digits.lower():
        return "lower"
    return "upper" if digits == digits.upper() else "mixed"

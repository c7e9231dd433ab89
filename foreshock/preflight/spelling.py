"""How an address is written. There is no I/O here.

One address can have several forms, such as Tron's hex and Base58. A service that stops a listed
sender in one form has shown nothing about the form that the ledger sends.
"""

import re
from collections.abc import Iterable

CASES = ("lower", "upper", "mixed")

# Hex digits after 0x or a TON workchain such as "0:". With no prefix it takes 32 digits, so that
# a word such as "face" doesn't count.
_HEX = re.compile(r"(?P<prefix>0x|-?\d+:|(?=.{32}))(?P<digits>[0-9a-fA-F]+)")
# bech32 and CashAddr, which may be written all in lower case or all in upper case.
_ONE_CASE = re.compile(r"[a-z]+1[02-9ac-hj-np-z]{20,}|([a-z]+:)?[qp][02-9ac-hj-np-z]{41}")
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
    spellings = in_each_case(address)
    case = f", in {_letter_case(address)} case" if spellings else ""
    if match := _PREFIXED.fullmatch(spellings.get("lower", address)):
        return f"an address that starts with {''.join(match.groups(''))}{case}"
    return f"CashAddr with no prefix{case}" if spellings else "Base58 or the like"


def spelled_like(address: str, model: str) -> str | None:
    """Write an address in the form of `model`, or return None if a change of case can't."""
    spellings = [address, *in_each_case(address).values()]
    return next((one for one in spellings if form_of(one) == form_of(model)), None)


def in_each_case(address: str) -> dict[str, str]:
    """Return an address in lower and in upper case, unless its letter case is part of it."""
    if match := _HEX.fullmatch(address):
        prefix = match["prefix"]
        digits = match["digits"]
        return {"lower": prefix + digits.lower(), "upper": prefix + digits.upper()}
    if _letter_case(address) != "mixed" and _ONE_CASE.fullmatch(address.lower()):
        return {"lower": address.lower(), "upper": address.upper()}
    return {}


def in_case(address: str, case: str, known: Iterable[str]) -> str:
    """Write an address in one of `CASES`, or leave it alone if it has no such spelling.

    Mixed case may be a checksum, so a `known` spelling is better than one that is made up.
    """
    match = _HEX.fullmatch(address)
    if case != "mixed" or match is None:
        return in_each_case(address).get(case, address)
    for one in (address, *known):
        if one.lower() == address.lower() and form_of(one).endswith("mixed case"):
            return one
    digits = match["digits"].lower()
    return match["prefix"] + re.sub("[a-f]", lambda letter: letter[0].upper(), digits, count=1)


def _letter_case(digits: str) -> str:
    if digits == digits.lower():
        return "lower"
    return "upper" if digits == digits.upper() else "mixed"

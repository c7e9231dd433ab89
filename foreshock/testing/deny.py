"""The sandbox's deny list."""

import re
from collections.abc import Iterable, Iterator

from .._deposit import FIELDS
from .._errors import BadType, BadValue

# The forms of address in which letter case means nothing. In Base58 it is part of the address.
# Each form's group leaves out a prefix that is optional, so that the address is found without it.
_CASELESS = re.compile(
    r"""
      0x([0-9a-f]{40,})                         # Hex. Fewer digits could occur in any hash.
    | ((?:0x|-?\d+:)?[0-9a-f]+)                 # Other hex, such as TON's raw form
    | ([a-z]+1[02-9ac-hj-np-z]{20,})            # bech32
    | (?:[a-z]+:)?([qp][02-9ac-hj-np-z]{41})    # CashAddr
    """,
    re.IGNORECASE | re.VERBOSE,
)
# A line of CSV or JSON is refused. It would match nothing, so its address would be credited.
_NOT_IN_AN_ADDRESS = re.compile(r"""[\s,;"']""")


class DenyList:
    """Finds listed addresses in a request, in a time that doesn't grow with the list."""

    def __init__(self, entries: Iterable[str]) -> None:
        if isinstance(entries, str | bytes):
            raise BadType("deny", "must be a list of addresses, not one string")
        any_case = set()
        exact = set()
        for address in read_addresses(entries):
            if match := _CASELESS.fullmatch(address):
                any_case.add("".join(match.groups("")).lower())
            else:
                exact.add(address)
        self._any_case = _Substrings(any_case)
        self._exact = _Substrings(exact)

    def matches(self, request: dict[str, object]) -> bool:
        """Return whether any string in the request contains a listed address."""
        return any(
            self._exact.found_in(text) or self._any_case.found_in(text.lower())
            for text in _strings(request)
        )


class _Substrings:
    """Searches a text for many words, with one set look-up at most positions."""

    def __init__(self, words: set[str]) -> None:
        self._words = words
        self._lengths = {len(word) for word in words}
        self._shortest = min(self._lengths, default=0)
        self._starts = {word[: self._shortest] for word in words}

    def found_in(self, text: str) -> bool:
        return bool(self._words) and any(
            text[at : at + length] in self._words
            for at in range(len(text) - self._shortest + 1)
            if text[at : at + self._shortest] in self._starts
            for length in self._lengths
        )


def read_addresses(entries: Iterable[str]) -> Iterator[str]:
    """Yield each line's address, or raise BadValue. Blank lines and comments are skipped."""
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, str):
            raise BadType("deny", f"must hold strings, not {type(entry).__name__}")
        address = entry.strip()
        if not address or address.startswith("#"):
            continue
        if _NOT_IN_AN_ADDRESS.search(address) or not (address.isascii() and address.isprintable()):
            problem = f"must have one address a line, but line {number} is {address[:100]!a}"
            raise BadValue("deny", problem)
        yield address


def _strings(request: dict[str, object]) -> Iterator[str]:
    """Yield each string value, and each field name that the user chose, at any depth."""
    todo: list[object] = [request]
    while todo:
        match todo.pop():
            case str(text):
                yield text
            case list(items):
                todo += items
            case dict(fields):
                todo += [*fields.keys() - FIELDS, *fields.values()]

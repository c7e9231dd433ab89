"""The sandbox's deny list."""

import re
from collections.abc import Iterable, Iterator

from .._deposit import FIELDS
from .._errors import BadType, BadValue

_HEX = re.compile(r"(0x)?[0-9a-f]+", re.IGNORECASE)
# A line of CSV or JSON would match nothing, and so let its address through unnoticed.
_NOT_IN_AN_ADDRESS = re.compile(r"""[\s,;"']""")


class DenyList:
    """Finds listed addresses in a request, in a time that doesn't grow with the list."""

    def __init__(self, entries: Iterable[str]) -> None:
        if isinstance(entries, str | bytes):
            raise BadType("deny", "must be a list of addresses, not one string")
        addresses = set(read_addresses(entries))
        in_hex = {address for address in addresses if _HEX.fullmatch(address)}
        self._any_case = _Substrings({address.lower() for address in in_hex})
        self._exact = _Substrings(addresses - in_hex)

    def matches(self, request: dict[str, object]) -> bool:
        return any(
            self._exact.found_in(text) or self._any_case.found_in(text.lower())
            for text in _strings(request)
        )


class _Substrings:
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
    """Yield the address of each line, past blank lines and comments."""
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
    """Yield each value and each name, but for the names of the contract's own fields."""
    todo: list[object] = [request]
    while todo:
        match todo.pop():
            case str(text):
                yield text
            case list(items):
                todo += items
            case dict(fields):
                todo += [*fields.keys() - FIELDS, *fields.values()]
